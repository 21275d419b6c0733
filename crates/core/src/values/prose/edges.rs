//! Finds where a value can start and end in prose, without being part of a longer one.

use crate::work::{Price, WorkBudget, WorkResult};

/// Spaces that group a number's digits.
const GROUPING: [char; 3] = ['\u{a0}', '\u{2009}', '\u{202f}'];
/// How many opening or closing marks may come in a row.
const MAX_MARKS: usize = 6;
/// One test of [`can_start`] or [`can_end`].
pub(super) const EDGE_STEPS: u64 = 40;
/// Going through a text one character at a time.
pub(super) const SCAN_PRICE: Price = Price::new(30, 6, 8);

pub(super) fn can_start(text: &str, at: usize) -> bool {
    let Some((before, after)) = text.split_at_checked(at) else { return false };
    let first = after.chars().next();
    // A value may follow the colon of a label, as in "IBAN:DE89…".
    let labelled = before.strip_suffix(':').is_some_and(|label| label.ends_with(char::is_alphabetic));
    (labelled && first.is_some_and(char::is_alphabetic))
        || is_boundary(first, before.chars().rev(), is_opener)
}

pub(super) fn can_end(text: &str, at: usize) -> bool {
    let Some((before, after)) = text.split_at_checked(at) else { return false };
    let after = after.strip_prefix("'s").or_else(|| after.strip_prefix("’s")).unwrap_or(after);
    is_boundary(before.chars().next_back(), after.chars(), is_closer)
}

/// Whether a word stops at `inner`, given the characters that lead away from it.
fn is_boundary(inner: Option<char>, outward: impl Iterator<Item = char>, is_mark: fn(char) -> bool) -> bool {
    let is_digit = |c: Option<char>| c.is_some_and(char::is_numeric);
    let mut outward = outward.peekable();
    for _ in 0..=MAX_MARKS {
        let Some(c) = outward.next() else { return true };
        if c == ',' || GROUPING.contains(&c) {
            return !(is_digit(inner) && is_digit(outward.peek().copied()));
        }
        let changes_script = is_unspaced(c) && inner.is_some_and(|inner| inner.is_ascii());
        if c.is_whitespace() || c == ';' || is_delimiter(c) || changes_script {
            return true;
        }
        if !is_mark(c) {
            return false;
        }
    }
    false
}

/// Thai, kana and Han are written with no spaces between words.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e01}'..='\u{e3a}' | '\u{3041}'..='\u{30fa}' | '\u{4e00}'..='\u{9fff}')
}

/// Marks that are never inside a name, an address or a number.
#[rustfmt::skip]
fn is_delimiter(c: char) -> bool {
    matches!(
        c,
        '"' | '`' | '(' | ')' | '[' | ']' | '{' | '}' | '<' | '>' | '|' | '“' | '”' | '„' | '‘' | '«' | '»' | '‹' | '›'
            | '「' | '」' | '『' | '』' | '（' | '）' | '【' | '】' | '，' | '、' | '；' | '：' | '！' | '？' | '…' | '—'
    )
}

/// Marks that may come before a word. Inside a word they join its parts.
fn is_opener(c: char) -> bool {
    matches!(c, '\'' | '*' | '#' | '@' | '¿' | '¡' | '$' | '€' | '£' | '¥' | '₹')
}

/// Marks that may come after a word. Inside a word they join its parts.
fn is_closer(c: char) -> bool {
    matches!(c, '\'' | '’' | '*' | '.' | ',' | ';' | ':' | '!' | '?' | '。' | '$' | '€' | '£' | '¥' | '₹')
}

/// Returns the tokens of a text, with their offsets. They are its words without the marks around them, and each
/// character of a script that has no spaces. Wherever a value stands whole, its tokens are tokens of the text.
pub(super) fn tokens(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let separates = |c: char| {
        !c.is_ascii_alphanumeric()
            && (c.is_whitespace()
                || matches!(c, ',' | ';' | ':' | '\'' | '’')
                || is_delimiter(c)
                || is_unspaced(c))
    };
    let is_mark = |c| is_opener(c) || is_closer(c);
    let mut offset = 0;
    text.split_inclusive(separates).flat_map(move |piece| {
        let (word, separator) = piece.split_at(piece.strip_suffix(separates).map_or(piece.len(), str::len));
        let (trimmed, word_end) = (word.trim_start_matches(is_mark), offset + word.len());
        offset += piece.len();
        let unspaced = separator.starts_with(is_unspaced).then_some((word_end, separator));
        let word =
            (!trimmed.is_empty()).then(|| (word_end - trimmed.len(), trimmed.trim_end_matches(is_mark)));
        word.into_iter().chain(unspaced)
    })
}

/// Visits each piece of text that starts and ends at a boundary, crosses at most `reach` boundaries, and passes
/// the quick test `might_fit`. They come with their offsets, from left to right, and the longest comes first.
///
/// If a piece fails `might_fit`, so must every shorter piece with the same start.
pub(super) fn visit_spans<'t>(
    text: &'t str,
    reach: usize,
    might_fit: impl Fn(&str) -> bool,
    work: &WorkBudget,
    mut visit: impl FnMut(usize, &'t str) -> WorkResult,
) -> WorkResult {
    let boundaries = boundaries(text, work)?;
    for (index, boundary) in boundaries.iter().enumerate() {
        let Boundary::Start(start) = *boundary else { continue };
        for boundary in boundaries.iter().skip(index + 1).take(reach).rev() {
            let Boundary::End(end) = *boundary else { continue };
            let span = text.get(start..end).unwrap_or_default();
            work.spend_on_text(span, Price::new(30, 0, 0))?;
            if !might_fit(span) {
                break;
            }
            visit(start, span)?;
        }
    }
    Ok(())
}

enum Boundary {
    Start(usize),
    End(usize),
}

fn boundaries(text: &str, work: &WorkBudget) -> WorkResult<Vec<Boundary>> {
    work.spend_on_text(text, SCAN_PRICE)?;
    let mut boundaries = Vec::new();
    let mut previous = None::<(char, bool)>;
    // A space after the text lets its last character be looked at like the others.
    for (at, c) in text.char_indices().chain([(text.len(), ' ')]) {
        // No value starts right after a letter or a digit of a spaced script, or ends right before one.
        let joins = c.is_alphanumeric() && !is_unspaced(c);
        if !joins && previous.is_some_and(|(previous, _)| !previous.is_whitespace()) {
            work.spend(EDGE_STEPS)?;
            boundaries.extend(can_end(text, at).then_some(Boundary::End(at)));
        }
        if !previous.is_some_and(|(_, joins)| joins) && !c.is_whitespace() {
            work.spend(EDGE_STEPS)?;
            boundaries.extend(can_start(text, at).then_some(Boundary::Start(at)));
        }
        previous = Some((c, joins));
    }
    Ok(boundaries)
}
