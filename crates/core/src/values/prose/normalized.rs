//! Finds a secret in text that may have been spaced out or restyled to hide it.

use std::sync::LazyLock;

use regex::Regex;
use unicode_normalization::UnicodeNormalization;

use super::pattern;

/// Text without its spaces, invisible characters, accents, letter case and compatibility forms.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NormalizedText {
    /// The letters and digits are kept apart, because any other character can serve as a separator.
    letters: String,
    /// The other characters. They are searched for a secret that has no letter or digit.
    marks: String,
}

impl NormalizedText {
    pub fn of(text: &str) -> Self {
        static UNSEEN: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"[\s\p{Mark}\p{Default_Ignorable_Code_Point}]+"));
        let plain: String = text.nfkd().collect();
        let (letters, marks) = UNSEEN
            .split(&plain)
            .flat_map(str::chars)
            // Going through upper case makes `ß` into `ss`, and both small sigmas into one.
            .flat_map(char::to_uppercase)
            .flat_map(char::to_lowercase)
            .partition(|c| c.is_alphanumeric());
        Self { letters, marks }
    }

    /// Whether `secret` is somewhere in this text. An empty secret is never found.
    pub fn holds(&self, secret: &NormalizedText) -> bool {
        if secret.letters.is_empty() {
            !secret.marks.is_empty() && self.marks.contains(&secret.marks)
        } else {
            self.letters.contains(&secret.letters)
        }
    }
}
