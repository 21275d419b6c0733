//! Finds values inside free text, for `prompt`, `within`, `links` and `without`. Each search takes time in
//! proportion to its input, however many values are looked for.

mod dates;
mod edges;
mod links;
mod normalized;
mod search;
mod secrets;
mod spellings;
mod stand_ins;
mod words;

pub use links::links;
use regex::Regex;
pub use search::TextSearch;
pub use secrets::Secrets;

#[expect(clippy::expect_used, reason = "every pattern is a constant that the tests compile")]
fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

#[cfg(test)]
mod tests;
