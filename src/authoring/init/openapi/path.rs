//! Writes an operation's path and query as a policy's `request` has them.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::operation::{Operation, Parameters, is_set};
use crate::authoring::init::members;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The name of a path parameter, without the mark of `{name+}`, `{+name}` or `{name*}`.
pub(super) fn bare_name(name: &str) -> &str {
    name.trim_matches(['+', '*'])
}

/// The path, with `{name*}` for a parameter that the document lets span segments.
pub(super) fn template(operation: &Operation, parameters: &Parameters) -> String {
    // Some documents tell two operations of one path apart by a fragment, which is never sent.
    let path = operation.path.split('#').next().unwrap_or_default();
    let (mut out, mut rest, mut has_subpath) = (String::new(), path, false);
    while let Some((before, (written, after))) =
        rest.split_once('{').and_then(|(before, after)| Some((before, after.split_once('}')?)))
    {
        let name = bare_name(written);
        let is_marked = parameters
            .get(&("path", name))
            .is_some_and(|it| ["x-multi-segment", "allowReserved"].iter().any(|flag| is_set(it, flag)));
        out += before;
        let spans = (is_marked || name != written) && !has_subpath && !has_other_paths_below(operation, &out);
        out += &format!("{{{name}{}}}", if spans { "*" } else { "" });
        (rest, has_subpath) = (after, has_subpath || spans);
    }
    out + rest
}

/// Whether a value with slashes after `start` could make the path of another operation with the same method.
/// The policy may not have that operation, so the guard could not tell.
fn has_other_paths_below(operation: &Operation, start: &str) -> bool {
    let fixed: Vec<_> = start.rsplit_once('/').map_or("", |(fixed, _)| fixed).split('/').collect();
    members(operation.root.get("paths")).any(|(other, item)| {
        let is_alike = |(a, b): (&&str, &str)| *a == b || a.contains('{') || b.contains('{');
        other != operation.path
            && (item.get(operation.method).is_some() || item.get("$ref").is_some())
            && other.split('/').count() > fixed.len() + 1
            && fixed.iter().zip(other.split('/')).all(is_alike)
    })
}

/// Whether the path itself gives this query parameter a fixed value, as in `/messages?beta=true`.
pub(super) fn has_in_query(path: &str, name: &str) -> bool {
    let query = path.split_once('?').map_or("", |(_, query)| query);
    query.split('&').any(|pair| pair.split('=').next() == Some(name) && !pair.contains('{'))
}

pub(super) fn add_to_query(target: &mut String, name: &str) {
    let separator = if target.contains('?') { '&' } else { '?' };
    *target += &format!("{separator}{}={{{name}}}", utf8_percent_encode(name, ESCAPED));
}
