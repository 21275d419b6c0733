//! Finds values inside free text, for the matchers and for `find`. Each search takes time in
//! proportion to its input, however many values are looked for.

mod dates;
mod edges;
mod find;
mod keywords;
mod links;
mod normalized;
mod people;
mod search;
mod secrets;
mod spellings;
mod stand_ins;
mod words;

pub use find::{ValueKind, find_values};
pub use keywords::{Keywords, is_small_word};
pub use links::links;
pub use people::People;
use regex::Regex;
pub use search::TextSearch;
pub use secrets::SecretScanner;

#[expect(clippy::expect_used, reason = "every pattern is a constant that the tests compile")]
fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

#[cfg(test)]
mod tests;
