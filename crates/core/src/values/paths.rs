//! Tells whether a path or a URL lies at or below a root, for the `under` matcher.
//!
//! The tool receives the agent's own text, so a text that tools could resolve to different places is never
//! accepted.

use foldhash::HashSet;
use percent_encoding::percent_decode_str;
use unicode_normalization::UnicodeNormalization;

use super::text_type::origin;
use crate::work::{Price, WorkBudget, WorkResult};

const PATH_PRICE: Price = Price::new(100, 22, 0);
const URL_PRICE: Price = Price::new(400, 45, 0);
const NORMALIZING_PRICE: Price = Price::new(0, 50, 120);

/// A set of roots, in which a path is looked up one segment at a time.
#[derive(Default)]
pub struct Roots {
    /// Each root's origin and segments, with a slash before each segment.
    keys: HashSet<String>,
    longest_key: usize,
}

impl Roots {
    /// A text that is not a root is left out, since nothing is under it.
    pub fn new<'a>(texts: impl IntoIterator<Item = &'a str>, work: &WorkBudget) -> WorkResult<Self> {
        let mut roots = Self::default();
        for text in texts {
            pay_to_read(text, work)?;
            work.spend(150)?;
            let Some(root) = Location::root(text) else { continue };
            let mut key = root.origin.clone().unwrap_or_default();
            key.extend(root.segments().flat_map(|segment| ["/", segment]));
            roots.longest_key = roots.longest_key.max(key.len());
            roots.keys.insert(key);
        }
        Ok(roots)
    }

    /// Whether `text` starts with the segments of one of the roots, and never climbs above them on the way.
    pub fn contain(&self, text: &str, work: &WorkBudget) -> WorkResult<bool> {
        pay_to_read(text, work)?;
        let Some(mut location) = Location::of(text) else { return Ok(false) };
        let mut segments = location.segments();
        let mut key = location.origin.take().unwrap_or_default();
        // The shortest root that fits leaves the most room to climb, so no other needs to be tried.
        while !self.keys.contains(&key) {
            let Some(segment) = segments.next().filter(|_| key.len() < self.longest_key) else {
                return Ok(false);
            };
            key.extend(["/", segment]);
            work.spend_on_text(&key, Price::new(40, 0, 0))?;
        }
        let step = |depth: usize, segment| match segment {
            "" | "." => Some(depth),
            ".." => depth.checked_sub(1),
            _ => Some(depth + 1),
        };
        Ok(segments.try_fold(0, step).is_some())
    }
}

fn pay_to_read(text: &str, work: &WorkBudget) -> WorkResult {
    work.spend_on_text(text, if text.starts_with('/') { PATH_PRICE } else { URL_PRICE })?;
    // Normalizing is slow, and one character that is not ASCII has its whole segment normalized.
    if text.is_ascii() && !text.contains('%') { Ok(()) } else { work.spend_on_text(text, NORMALIZING_PRICE) }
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
        // In other schemes, some tools take a `?` or a `#` as part of a name.
        let is_web = matches!(&*scheme, "http" | "https");
        let (target, fragment) = rest.split_once('#').filter(|_| is_web).unwrap_or((rest, ""));
        let (target, query) = target.split_once('?').filter(|_| is_web).unwrap_or((target, ""));
        let (authority, path) = split_at_slash(target);
        // Some parsers end the authority only at a slash, so they may take in some of a query or a fragment.
        let (up_to_slash, from_slash) = split_at_slash(rest);
        let is_clear = scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
            && text.chars().all(|c| c != '\\' && (c.is_ascii_graphic() || c.is_alphanumeric()))
            && up_to_slash.strip_prefix(authority).is_some_and(names_no_other_host)
            && !from_slash.starts_with("//")
            && !path.contains(['?', '#'])
            && path.split('/').all(is_plain_in_url)
            && !percent_decode_str(query).decode_utf8_lossy().split(['/', '\\']).any(|part| part == "..")
            // A tool that does not know about fragments sends one as more of the path.
            && fragment.split(['/', '?', '#']).all(|part| part != ".." && is_plain_in_url(part));
        let origin = match &*scheme {
            "file" => (authority.is_empty() && !path.is_empty()).then(|| "file://".to_owned()),
            _ => origin(&scheme, authority),
        };
        is_clear.then_some(Self { origin: Some(origin?), path })
    }

    fn root(text: &'a str) -> Option<Self> {
        Self::of(text).filter(|root| {
            (root.origin.is_none() || !text.contains(['?', '#']))
                && root.segments().all(|segment| !matches!(segment, "" | "." | ".."))
        })
    }

    /// A file system skips empty and `.` segments. A server may not, so a URL keeps them.
    fn segments(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let is_url = self.origin.is_some();
        self.path.split_terminator('/').skip(1).filter(move |segment| is_url || !matches!(*segment, "" | "."))
    }
}

fn split_at_slash(text: &str) -> (&str, &str) {
    text.split_at(text.find('/').unwrap_or(text.len()))
}

/// Whether a host with this text after it can be no other host. `a.co#@b.co`, `a.co#.b.co` and `a.co#:81` can.
fn names_no_other_host(after_host: &str) -> bool {
    after_host.chars().all(|c| c.is_ascii_alphanumeric() || "?#=&-_+,~!".contains(c))
}

/// Whether a segment keeps its meaning when a tool trims it, unquotes it or normalizes its Unicode.
fn is_plain(segment: &str) -> bool {
    let is_trimmed = |c: char| c.is_whitespace() || ".'\"\u{feff}".contains(c);
    let is_separator = |c: char| c.is_control() || c == '/' || c == '\\';
    match segment {
        "" | "." | ".." => true,
        _ if segment.is_ascii() => !segment.contains(is_separator) && !segment.chars().all(is_trimmed),
        _ => !segment.nfkc().any(is_separator) && !segment.nfkc().all(is_trimmed),
    }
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
