//! Tells whether a path or a URL lies at or below a root, for the `under` matcher.
//!
//! The tool receives the agent's own text, so a text that tools could resolve to different places is never
//! accepted.

use percent_encoding::percent_decode_str;
use unicode_normalization::UnicodeNormalization;

use super::text_type::origin;

/// Whether `text` starts with the root's segments, and never climbs above them on the way.
pub fn is_under(text: &str, root: &str) -> bool {
    let (Some(location), Some(root)) = (Location::of(text), Location::root(root)) else { return false };
    let mut segments = location.segments();
    let step = |depth: usize, segment| match segment {
        "" | "." => Some(depth),
        ".." => depth.checked_sub(1),
        _ => Some(depth + 1),
    };
    location.origin == root.origin
        && root.segments().all(|segment| segments.next() == Some(segment))
        && segments.try_fold(0, step).is_some()
}

/// Whether anything could be under `text`.
pub fn is_root(text: &str) -> bool {
    Location::root(text).is_some()
}

struct Location<'a> {
    /// A URL's scheme and authority. A file path has none.
    origin: Option<String>,
    path: &'a str,
}

impl<'a> Location<'a> {
    fn of(text: &'a str) -> Option<Self> {
        if !text.starts_with('/') {
            return Self::url(text);
        }
        // Two slashes start a host's name on some systems.
        (!text.starts_with("//") && text.split('/').all(is_plain))
            .then_some(Self { origin: None, path: text })
    }

    fn url(text: &'a str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://")?;
        let scheme = scheme.to_ascii_lowercase();
        let (authority, tail) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        // In other schemes, some tools take a `?` as part of a name. Some do that with `#` in any scheme.
        let is_web = matches!(&*scheme, "http" | "https");
        let (path, query) = tail.split_once('?').filter(|_| is_web).unwrap_or((tail, ""));
        let is_clear = scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
            && text.chars().all(|c| !"\\#".contains(c) && (c.is_ascii_graphic() || c.is_alphanumeric()))
            && !path.contains('?')
            && !path.starts_with("//")
            && path.split('/').all(is_plain_in_url)
            && !percent_decode_str(query).decode_utf8_lossy().split(['/', '\\']).any(|part| part == "..");
        let origin = match &*scheme {
            "file" => (authority.is_empty() && !path.is_empty()).then(|| "file://".to_owned()),
            _ => origin(&scheme, authority),
        };
        is_clear.then_some(Self { origin: Some(origin?), path })
    }

    fn root(text: &'a str) -> Option<Self> {
        Self::of(text).filter(|root| {
            (root.origin.is_none() || !text.contains('?'))
                && root.segments().all(|segment| !matches!(segment, "" | "." | ".."))
        })
    }

    /// A file system skips empty and `.` segments. A server may not, so a URL keeps them.
    fn segments(&self) -> impl Iterator<Item = &'a str> {
        let is_url = self.origin.is_some();
        self.path.split_terminator('/').skip(1).filter(move |segment| is_url || !matches!(*segment, "" | "."))
    }
}

/// Whether a segment keeps its meaning when a tool trims it, unquotes it or normalizes its Unicode.
fn is_plain(segment: &str) -> bool {
    let is_trimmed = |c: char| c.is_whitespace() || ".'\"\u{feff}".contains(c);
    matches!(segment, "" | "." | "..")
        || (!segment.nfkc().any(|c| c.is_control() || c == '/' || c == '\\')
            && !segment.nfkc().all(is_trimmed))
}

fn is_plain_in_url(segment: &str) -> bool {
    let is_harmless = |escape: &str| {
        let byte = escape.get(..2).and_then(|digits| const_hex::decode_to_array::<_, 1>(digits).ok());
        byte.is_some_and(|[byte]| !b"./%".contains(&byte))
    };
    segment.split('%').skip(1).all(is_harmless)
        && percent_decode_str(segment).decode_utf8().is_ok_and(|name| {
            // Java's servers drop what follows a semicolon, and so read `..;x` as `..`.
            let bare = name.split_once(';').map(|(bare, _)| bare);
            is_plain(&name) && bare.is_none_or(|bare| is_plain(bare) && !matches!(bare, "" | "." | ".."))
        })
}

#[cfg(test)]
mod tests;
