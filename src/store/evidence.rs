//! Parses a record without its arguments, facts and result. Parsed JSON can take fifty times the memory of
//! its text, so they are cut out of a large record before it is parsed.

use std::ops::Range;

use serde::de::{DeserializeOwned, IgnoredAny};
use taskgate_core::event::Event;

/// A record of more bytes than this is large.
pub(super) const LARGE_RECORD: usize = 16 << 10;

/// The keys that lead to a part of a record, and the JSON that takes its place.
type Cut = (&'static [&'static str], &'static str);

const ARGUMENTS: Cut = (&["event", "call", "proposal", "args"], "{}");
const OTHER_EVIDENCE: [Cut; 4] = [
    (&["values"], "{}"),
    (&["event", "call", "facts"], "[]"),
    (&["event", "result", "result"], "null"),
    (&["event", "report", "result"], "null"),
];

/// Parses a record whose event keeps at least what [`Event::without_evidence`] keeps.
pub(super) fn parse_without_evidence<T: DeserializeOwned>(
    json: &[u8],
    event: impl Fn(&T) -> &Event,
) -> serde_json::Result<T> {
    if json.len() <= LARGE_RECORD {
        return serde_json::from_slice(json);
    }
    let record = parse_without(json, [ARGUMENTS].into_iter().chain(OTHER_EVIDENCE))?;
    match event(&record) {
        Event::Call(call) if call.opens_request() => parse_without(json, OTHER_EVIDENCE),
        _ => Ok(record),
    }
}

fn parse_without<T: DeserializeOwned>(
    json: &[u8],
    cuts: impl IntoIterator<Item = Cut>,
) -> serde_json::Result<T> {
    let mut shortened: Option<Vec<u8>> = None;
    for (path, replacement) in cuts {
        let text = shortened.as_deref().unwrap_or(json);
        let around = find(text, path).and_then(|part| text.get(..part.start).zip(text.get(part.end..)));
        if let Some((before, after)) = around {
            shortened = Some([before, replacement.as_bytes(), after].concat());
        }
    }
    serde_json::from_slice(shortened.as_deref().unwrap_or(json))
}

/// Finds the value under these keys, in JSON that has no spaces between its tokens.
pub(super) fn find(json: &[u8], path: &[&str]) -> Option<Range<usize>> {
    let end_of_value = |start: usize| {
        let mut values = serde_json::Deserializer::from_slice(json.get(start..)?).into_iter::<IgnoredAny>();
        values.next()?.ok().map(|_| start + values.byte_offset())
    };
    let mut at = 0;
    for wanted in path {
        let mut separator = b'{';
        loop {
            json.get(at).filter(|byte| **byte == separator)?;
            let key_end = end_of_value(at + 1)?;
            let key = json.get(at + 2..key_end - 1)?;
            at = key_end + 1;
            if key == wanted.as_bytes() {
                break;
            }
            (at, separator) = (end_of_value(at)?, b',');
        }
    }
    Some(at..end_of_value(at)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_found_only_at_its_own_depth() {
        let json = r#"{"n":1,"a":"\"b\":{\"c\":1}","c":{"b":{"c":2}},"b":{"x":null,"c":[3,{"c":4}]}}"#;
        let found = |path| find(json.as_bytes(), path).map(|range| &json[range]);
        assert_eq!(found(&["b", "c"]), Some(r#"[3,{"c":4}]"#));
        assert_eq!(found(&["n"]), Some("1"));
        for missing in [&["b", "x", "c"][..], &["a", "b"], &["b", "c", "c"], &["x"]] {
            assert_eq!(found(missing), None);
        }
    }
}
