//! Finding a secret in text that may have been spaced out or restyled to hide it.

use std::sync::LazyLock;

use regex::Regex;
use unicode_normalization::UnicodeNormalization;

use super::pattern;

/// Text without its spaces, invisible characters, accents, letter case and compatibility forms.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NormalizedText {
    /// Only the letters and digits, since any mark can serve as a separator.
    letters: String,
    /// The other characters, by which a secret that has no letter or digit is found.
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
            // By way of capitals, so that `ß` is `ss` and both small sigmas are one.
            .flat_map(char::to_uppercase)
            .flat_map(char::to_lowercase)
            .partition(|c| c.is_alphanumeric());
        Self { letters, marks }
    }

    /// Whether `secret` is somewhere in this text. An empty secret is held by nothing.
    pub fn holds(&self, secret: &NormalizedText) -> bool {
        if secret.letters.is_empty() {
            !secret.marks.is_empty() && self.marks.contains(&secret.marks)
        } else {
            self.letters.contains(&secret.letters)
        }
    }
}
