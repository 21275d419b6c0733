//! Rewrites a text with few distinct characters, so that the pattern for links stays fast on it.
//!
//! That pattern has large Unicode classes. A text with thousands of different characters would take its automaton
//! through more states than it keeps, and each byte would then cost a hundred times as much.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex_syntax::hir::{Class, ClassUnicodeRange, HirKind};

/// The characters of a host name's label.
pub(super) const LABEL_CLASS: &str = r"[\w\-\p{So}\p{No}\p{Default_Ignorable_Code_Point}]";
/// The characters, other than ASCII, that a browser reads as a dot.
pub(super) const DOT_CHARACTERS: &str = "。．｡․﹒";

/// Each character becomes one of the same length that the pattern treats alike, so every offset stays the same.
pub(super) fn with_stand_ins(text: &str) -> Cow<'_, str> {
    if text.is_ascii() { text.into() } else { text.chars().map(stand_in).collect() }
}

fn stand_in(c: char) -> char {
    if c.is_ascii() || DOT_CHARACTERS.contains(c) {
        return c;
    }
    let [two_bytes, three_bytes, four_bytes] = if regex_syntax::is_word_character(c) {
        ['é', '发', '𐐀']
    } else if is_in_label(c) {
        ['©', '❤', '😀']
    } else {
        ['¡', '–', '\u{f0000}']
    };
    match c.len_utf8() {
        2 => two_bytes,
        3 => three_bytes,
        _ => four_bytes,
    }
}

fn is_in_label(c: char) -> bool {
    static RANGES: LazyLock<Vec<ClassUnicodeRange>> =
        LazyLock::new(|| match regex_syntax::parse(LABEL_CLASS).map(|class| class.into_kind()) {
            Ok(HirKind::Class(Class::Unicode(class))) => class.ranges().to_vec(),
            _ => Vec::new(),
        });
    RANGES.get(RANGES.partition_point(|range| range.end() < c)).is_some_and(|range| range.start() <= c)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::values::prose::pattern;

    #[test]
    fn a_stand_in_has_the_length_and_the_classes_of_its_character() {
        let (word, label) = (pattern(r"\w"), pattern(LABEL_CLASS));
        let traits = |c: char| (c.len_utf8(), word.is_match(&c.to_string()), label.is_match(&c.to_string()));
        for c in ('\u{80}'..'\u{3100}').chain(('\u{3100}'..'\u{e1000}').step_by(97)) {
            assert_eq!(traits(stand_in(c)), traits(c), "{c:?}");
        }
    }
}
