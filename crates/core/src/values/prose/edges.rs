//! Where a value can start and end in prose without being part of a longer one.

/// Marks that are never inside a name, an address or a number.
const FENCES: &str = "\"`()[]{}<>|“”„‘«»‹›「」『』（）【】，、；：！？…—";
/// Marks that may stand before a word, and after one. Inside a word they join its parts.
const OPENERS: &str = "'*#@¿¡$€£¥₹";
const CLOSERS: &str = "'’*.,;:!?。$€£¥₹";
/// Spaces that group a number's digits.
const GROUPING: [char; 3] = ['\u{a0}', '\u{2009}', '\u{202f}'];
/// How many openers or closers may stand in a row.
const MAX_MARKS: usize = 6;

pub(super) fn can_start(text: &str, at: usize) -> bool {
    let Some((before, after)) = text.split_at_checked(at) else { return false };
    let first = after.chars().next();
    // The colon of a label, as in "IBAN:DE89…".
    let labelled = before.strip_suffix(':').is_some_and(|label| label.ends_with(char::is_alphabetic));
    (labelled && first.is_some_and(char::is_alphabetic)) || is_edge(first, before.chars().rev(), OPENERS)
}

pub(super) fn can_end(text: &str, at: usize) -> bool {
    let Some((before, after)) = text.split_at_checked(at) else { return false };
    let after = after.strip_prefix("'s").or_else(|| after.strip_prefix("’s")).unwrap_or(after);
    is_edge(before.chars().next_back(), after.chars(), CLOSERS)
}

/// Whether a word stops at `inner`, given the characters that lead away from it.
fn is_edge(inner: Option<char>, outward: impl Iterator<Item = char>, marks: &str) -> bool {
    let is_digit = |c: Option<char>| c.is_some_and(char::is_numeric);
    let mut outward = outward.peekable();
    for _ in 0..=MAX_MARKS {
        let Some(c) = outward.next() else { return true };
        if c == ',' || GROUPING.contains(&c) {
            return !(is_digit(inner) && is_digit(outward.peek().copied()));
        }
        let changes_script = is_unspaced(c) && inner.is_some_and(|inner| inner.is_ascii());
        if c.is_whitespace() || c == ';' || FENCES.contains(c) || changes_script {
            return true;
        }
        if !marks.contains(c) {
            return false;
        }
    }
    false
}

/// Thai, kana and Han, which are written with no spaces between words.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e01}'..='\u{e3a}' | '\u{3041}'..='\u{30fa}' | '\u{4e00}'..='\u{9fff}')
}

/// Each stretch that stands whole and crosses at most `reach` edges, with its offset: from the left,
/// and the longest first.
pub(super) fn spans(text: &str, reach: usize) -> impl Iterator<Item = (usize, &str)> {
    let mut edges = Vec::new();
    for (at, c) in text.char_indices().filter(|(_, c)| !c.is_whitespace()) {
        let end = at + c.len_utf8();
        edges.extend(can_start(text, at).then_some(Edge::Start(at)));
        edges.extend(can_end(text, end).then_some(Edge::End(end)));
    }
    (0..edges.len()).flat_map(move |index| match edges.get(index..) {
        Some([Edge::Start(start), rest @ ..]) => (rest.iter().take(reach).rev())
            .filter_map(|edge| match edge {
                Edge::End(end) => Some((*start, text.get(*start..*end)?)),
                Edge::Start(_) => None,
            })
            .collect(),
        _ => Vec::new(),
    })
}

enum Edge {
    Start(usize),
    End(usize),
}
