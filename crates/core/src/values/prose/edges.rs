//! Finds where a value can start and end in prose, without being part of a longer one.

/// Marks that are never inside a name, an address or a number.
const DELIMITERS: &str = "\"`()[]{}<>|“”„‘«»‹›「」『』（）【】，、；：！？…—";
/// Marks that may come before a word, and after one. Inside a word they join its parts.
const OPENERS: &str = "'*#@¿¡$€£¥₹";
const CLOSERS: &str = "'’*.,;:!?。$€£¥₹";
/// Spaces that group a number's digits.
const GROUPING: [char; 3] = ['\u{a0}', '\u{2009}', '\u{202f}'];
/// How many opening or closing marks may come in a row.
const MAX_MARKS: usize = 6;

pub(super) fn can_start(text: &str, at: usize) -> bool {
    let Some((before, after)) = text.split_at_checked(at) else { return false };
    let first = after.chars().next();
    // A value may follow the colon of a label, as in "IBAN:DE89…".
    let labelled = before.strip_suffix(':').is_some_and(|label| label.ends_with(char::is_alphabetic));
    (labelled && first.is_some_and(char::is_alphabetic)) || is_boundary(first, before.chars().rev(), OPENERS)
}

pub(super) fn can_end(text: &str, at: usize) -> bool {
    let Some((before, after)) = text.split_at_checked(at) else { return false };
    let after = after.strip_prefix("'s").or_else(|| after.strip_prefix("’s")).unwrap_or(after);
    is_boundary(before.chars().next_back(), after.chars(), CLOSERS)
}

/// Whether a word stops at `inner`, given the characters that lead away from it.
fn is_boundary(inner: Option<char>, outward: impl Iterator<Item = char>, marks: &str) -> bool {
    let is_digit = |c: Option<char>| c.is_some_and(char::is_numeric);
    let mut outward = outward.peekable();
    for _ in 0..=MAX_MARKS {
        let Some(c) = outward.next() else { return true };
        if c == ',' || GROUPING.contains(&c) {
            return !(is_digit(inner) && is_digit(outward.peek().copied()));
        }
        let changes_script = is_unspaced(c) && inner.is_some_and(|inner| inner.is_ascii());
        if c.is_whitespace() || c == ';' || DELIMITERS.contains(c) || changes_script {
            return true;
        }
        if !marks.contains(c) {
            return false;
        }
    }
    false
}

/// Thai, kana and Han are written with no spaces between words.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e01}'..='\u{e3a}' | '\u{3041}'..='\u{30fa}' | '\u{4e00}'..='\u{9fff}')
}

/// Returns each piece of text that starts and ends at a boundary and crosses at most `reach` boundaries, with
/// its offset. They come from left to right, and the longest comes first.
pub(super) fn spans(text: &str, reach: usize) -> impl Iterator<Item = (usize, &str)> {
    let mut boundaries = Vec::new();
    for (at, c) in text.char_indices().filter(|(_, c)| !c.is_whitespace()) {
        let end = at + c.len_utf8();
        boundaries.extend(can_start(text, at).then_some(Boundary::Start(at)));
        boundaries.extend(can_end(text, end).then_some(Boundary::End(end)));
    }
    (0..boundaries.len()).flat_map(move |index| match boundaries.get(index..) {
        Some([Boundary::Start(start), rest @ ..]) => (rest.iter().take(reach).rev())
            .filter_map(|boundary| match boundary {
                Boundary::End(end) => Some((*start, text.get(*start..*end)?)),
                Boundary::Start(_) => None,
            })
            .collect(),
        _ => Vec::new(),
    })
}

enum Boundary {
    Start(usize),
    End(usize),
}
