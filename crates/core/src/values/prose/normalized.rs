//! Takes from a text whatever could be used to space out or restyle a secret.

use std::sync::LazyLock;

use regex::Regex;
use unicode_normalization::UnicodeNormalization;

use super::pattern;
use crate::work::{Price, WorkBudget, WorkResult};

/// Decomposing a character, and changing its case.
const CHARACTER_STEPS: u64 = 130;

/// Text without its spaces, invisible characters, accents, letter case and compatibility forms.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct NormalizedText {
    /// The letters and digits are kept apart, because any other character can serve as a separator.
    pub(super) letters: String,
    /// The other characters. They are searched for a secret that has no letter or digit.
    pub(super) marks: String,
}

impl NormalizedText {
    pub(super) fn of(text: &str, work: &WorkBudget) -> WorkResult<Self> {
        work.spend_on_text(text, Price::new(80, 6, 15))?;
        let mut normalized = Self { letters: String::with_capacity(text.len()), marks: String::new() };
        let (mut rest, mut decomposed) = (text, String::new());
        // Decomposing never changes an ASCII character or moves another past it, so each run is taken apart.
        while !rest.is_empty() {
            let (ascii, other) =
                rest.split_at(rest.bytes().position(|it| !it.is_ascii()).unwrap_or(rest.len()));
            let (other, after) =
                other.split_at(other.bytes().position(|it| it.is_ascii()).unwrap_or(other.len()));
            for c in ascii.bytes().map(char::from) {
                if c.is_ascii_alphanumeric() {
                    normalized.letters.push(c.to_ascii_lowercase());
                } else if !c.is_whitespace() {
                    normalized.marks.push(c);
                }
            }
            work.spend(if other.is_empty() { 0 } else { CHARACTER_STEPS })?;
            decomposed.clear();
            // One character can stand for as many as eighteen, so they are paid for as they come.
            for c in other.nfkd() {
                work.spend(CHARACTER_STEPS)?;
                decomposed.push(c);
            }
            normalized.add_decomposed(&decomposed);
            rest = after;
        }
        Ok(normalized)
    }

    pub(super) fn add_decomposed(&mut self, text: &str) {
        static UNSEEN: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"[\s\p{Mark}\p{Default_Ignorable_Code_Point}]+"));
        if text.is_empty() {
            return;
        }
        // Going through upper case makes `ß` into `ss`, and both small sigmas into one.
        for c in
            UNSEEN.split(text).flat_map(str::chars).flat_map(char::to_uppercase).flat_map(char::to_lowercase)
        {
            if c.is_alphanumeric() { &mut self.letters } else { &mut self.marks }.push(c);
        }
    }
}
