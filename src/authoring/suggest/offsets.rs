//! Finds where a value starts and ends in the text of a YAML file, which the parser says only in part.

use taskgate_core::yaml::Position;

pub(super) fn offset(text: &str, at: Position) -> Option<usize> {
    let before = |count: u64| usize::try_from(count.checked_sub(1)?).ok();
    let line_start: usize = text.split_inclusive('\n').take(before(at.line)?).map(str::len).sum();
    Some(line_start + text.get(line_start..)?.char_indices().nth(before(at.column)?)?.0)
}

/// The spaces that reach the column of this offset.
pub(super) fn indent_at(text: &str, at: usize) -> Option<String> {
    Some(" ".repeat(text.get(..at)?.rsplit('\n').next()?.chars().count()))
}

pub(super) fn after_colon(text: &str, key_at: Position) -> Option<usize> {
    let start = offset(text, key_at)?;
    let rest = text.get(start..)?;
    let key_length = if rest.starts_with(['"', '\'']) { quoted_length(rest)? } else { 0 };
    let is_end = |at: &usize| {
        key_length > 0
            || rest.get(at + 1..).is_some_and(|it| it.is_empty() || it.starts_with(char::is_whitespace))
    };
    rest.match_indices(':')
        .map(|(at, _)| at)
        .find(|at| *at >= key_length && is_end(at))
        .map(|at| start + at + 1)
}

/// Where a key's value is written, which for an alias is not where its node says. An anchor on the value's own line
/// counts as part of it, so that its aliases keep the old value.
pub(super) fn value_after_key(text: &str, key_at: Position) -> Option<usize> {
    let start = skip_spaces(text, after_colon(text, key_at)?)?;
    let value = after_anchor(text, start)?;
    Some(if text.get(start..value)?.contains('\n') { value } else { start })
}

pub(super) fn after_anchor(text: &str, at: usize) -> Option<usize> {
    let rest = text.get(at..)?;
    if rest.starts_with('&') { skip_spaces(text, at + rest.find(char::is_whitespace)?) } else { Some(at) }
}

/// Skips line breaks and comments too.
pub(super) fn skip_spaces(text: &str, at: usize) -> Option<usize> {
    let mut rest = text.get(at..)?.trim_start();
    while rest.starts_with('#') {
        rest = rest.split_once('\n')?.1.trim_start();
    }
    Some(text.len() - rest.len())
}

/// The length of the word, the alias or the bracketed value at the start of the text, with its anchor.
pub(super) fn flow_length(text: &str) -> Option<usize> {
    let mut at = after_anchor(text, 0)?;
    if !text.get(at..)?.starts_with(['{', '[']) {
        let word = text.get(at..)?;
        return Some(at + word.find(|c: char| c.is_whitespace() || ",]}".contains(c)).unwrap_or(word.len()));
    }
    let (mut depth, mut starts_value) = (0_usize, true);
    loop {
        let rest = text.get(at..)?;
        let next = rest.chars().next()?;
        at = match next {
            '"' | '\'' if starts_value => at + quoted_length(rest)?,
            '&' if starts_value => after_anchor(text, at)?,
            _ if next.is_whitespace() => skip_spaces(text, at)?,
            _ => at + next.len_utf8(),
        };
        match next {
            '{' | '[' => depth += 1,
            '}' | ']' if depth == 1 => return Some(at),
            '}' | ']' => depth -= 1,
            _ => {}
        }
        starts_value =
            "{[,:".contains(next) || (starts_value && (next.is_whitespace() || "&'".contains(next)));
    }
}

/// A doubled `'` reads as two quoted texts in a row, which ends in the same place.
fn quoted_length(text: &str) -> Option<usize> {
    let mut chars = text.char_indices();
    let (_, quote) = chars.next()?;
    while let Some((at, next)) = chars.next() {
        if next == quote {
            return Some(at + 1);
        } else if next == '\\' && quote == '"' {
            chars.next();
        }
    }
    None
}
