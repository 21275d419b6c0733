//! Helpers to read and build the APIs' JSON, in which `null` means the same as a missing field.
//!
//! A list of keys or types is written as one string, with spaces between the names.

use serde::de::IgnoredAny;
use serde_json::{Map, Value};
use taskgate_core::json::same_folded;

use super::lossless;

pub(super) fn field<'a>(object: &'a Value, key: &str) -> Option<&'a Value> {
    object.get(key).filter(|value| !value.is_null())
}

/// Returns null if the field is missing.
pub(super) fn member<'a>(object: &'a Value, key: &str) -> &'a Value {
    object.get(key).unwrap_or(&Value::Null)
}

/// Returns an empty string unless the field is a string.
pub(super) fn text<'a>(object: &'a Value, key: &str) -> &'a str {
    object.get(key).and_then(Value::as_str).unwrap_or_default()
}

/// Returns an empty list unless the field is a list.
pub(super) fn list<'a>(object: &'a Value, key: &str) -> &'a [Value] {
    object.get(key).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

pub(super) fn number(object: &Value, key: &str) -> Option<u64> {
    let value = object.get(key)?;
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}

/// Returns true for each of the ways in which servers and clients say that there is nothing.
pub(super) fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.iter().all(is_blank),
        Value::Object(members) => members.values().all(is_blank),
        other => other == 0,
    }
}

/// Returns a field, and leaves null in its place.
pub(super) fn take(object: &mut Value, key: &str) -> Value {
    object.get_mut(key).map(Value::take).unwrap_or_default()
}

/// Returns the items of a list, and leaves null in its place.
pub(super) fn take_list(object: &mut Value, key: &str) -> Vec<Value> {
    if let Value::Array(items) = take(object, key) { items } else { Vec::new() }
}

pub(super) fn list_mut<'a>(object: &'a mut Value, key: &str) -> Option<&'a mut Vec<Value>> {
    object.get_mut(key)?.as_array_mut()
}

pub(super) fn remove(object: &mut Value, key: &str) -> Value {
    object.as_object_mut().and_then(|members| members.shift_remove(key)).unwrap_or_default()
}

pub(super) fn retain(object: &mut Value, keep: impl Fn(&str, &Value) -> bool) {
    object.as_object_mut().into_iter().for_each(|members| members.retain(|key, value| keep(key, value)));
}

/// Sets a field that a client needs, unless the provider has given it.
pub(super) fn set_default(object: &mut Value, key: &str, value: impl Into<Value>) {
    if field(object, key).is_none() {
        set(object, key, value);
    }
}

pub(super) fn merged(mut base: Value, more: Value) -> Value {
    merge(&mut base, more);
    base
}

pub(super) fn set(object: &mut Value, key: &str, value: impl Into<Value>) {
    if let Value::Object(object) = object {
        object.insert(key.to_owned(), value.into());
    }
}

/// Returns a new object with only the fields that `keys` names.
pub(super) fn pick(object: &Value, keys: &str) -> Value {
    let members = object.as_object().into_iter().flatten();
    let picked = members.filter(|(key, _)| is_one_of(key, keys));
    Value::Object(picked.map(|(key, value)| (key.clone(), value.clone())).collect())
}

pub(super) fn is_one_of(word: &str, words: &str) -> bool {
    words.split_ascii_whitespace().any(|known| known == word)
}

/// Copies the fields of `newer` into `object`. A null does not replace an existing value.
pub(super) fn merge(object: &mut Value, newer: Value) {
    if !object.is_object() {
        *object = Map::new().into();
    }
    let (Value::Object(object), Value::Object(newer)) = (object, newer) else { return };
    for (key, value) in newer {
        if !value.is_null() || !object.contains_key(&key) {
            object.insert(key, value);
        }
    }
}

/// Adds a stream's delta to what came before: strings and lists grow, and other values are replaced.
pub(super) fn apply_delta(whole: &mut Value, delta: Value) {
    match (whole, delta) {
        (Value::String(whole), Value::String(delta)) if !lossless::is_marked_number(whole) => {
            whole.push_str(&delta)
        }
        (Value::Array(whole), Value::Array(delta)) => whole.extend(delta),
        (Value::Object(whole), Value::Object(delta)) => {
            for (key, value) in delta {
                apply_delta(whole.entry(key).or_insert(Value::Null), value);
            }
        }
        (_, Value::Null) => {}
        (whole, delta) => *whole = delta,
    }
}

/// Returns the text of a message's content, which is a string or a list of parts.
pub(super) fn content_text(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(parts) => {
            let texts =
                parts.iter().filter(|part| is_one_of(text(part, "type"), "text input_text output_text"));
            texts.map(|part| text(part, "text")).collect::<Vec<_>>().join("\n")
        }
        _ => String::new(),
    }
}

/// Adds to the list under `key`.
pub(super) fn append(object: &mut Value, key: &str, items: impl IntoIterator<Item = Value>) {
    match object.get_mut(key) {
        Some(Value::Array(list)) => list.extend(items),
        _ => set(object, key, Vec::from_iter(items)),
    }
}

/// Returns roughly the length of the value's JSON text.
pub(super) fn approximate_size(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + 2,
        Value::Array(items) => 2 + items.iter().map(approximate_size).sum::<usize>(),
        Value::Object(members) => {
            2 + members.iter().map(|(key, it)| key.len() + approximate_size(it)).sum::<usize>()
        }
        _ => 4,
    }
}

/// Finds a key that some parsers would read as one of `keys`, though it is none of them.
pub(super) fn lookalike_key<'a>(object: &'a Value, keys: &str) -> Option<&'a str> {
    object.as_object()?.keys().map(String::as_str).find(|key| is_lookalike(key, keys))
}

/// Removes such keys, because a client could find a call under one where the guard saw none. `__proto__` can stand
/// for any key, since an object in JavaScript inherits the fields of what is copied there.
pub(super) fn remove_lookalikes(object: &mut Value, keys: &str) {
    let is_misleading = |key: &str| key == "__proto__" || is_lookalike(key, keys);
    if object.as_object().is_some_and(|members| members.keys().any(|key| is_misleading(key))) {
        retain(object, |key, _| !is_misleading(key));
    }
}

/// Every one of `keys` is in lower case.
pub(super) fn is_lookalike(key: &str, keys: &str) -> bool {
    key.bytes().any(|byte| byte.is_ascii_uppercase() || !byte.is_ascii())
        && keys.split_ascii_whitespace().any(|known| same_folded(known, key))
}

/// Parses as much as it can of JSON that may be cut off or invalid, by closing what is still open after
/// the last good value. The result is only used to find the calls in a reply that is being refused.
pub(super) fn parse_truncated(bytes: &[u8]) -> Option<Value> {
    const MAX_NESTING: usize = 100;
    // The reader stops just after the first byte that is not valid JSON.
    let mut unread = bytes;
    let has_bad_byte = serde_json::from_reader::<_, IgnoredAny>(&mut unread).is_err_and(|it| it.is_syntax());
    let valid = (bytes.len() - unread.len()).saturating_sub(usize::from(has_bad_byte));
    let (mut closers, mut end, mut in_string, mut escaped) = (Vec::new(), 0, false, false);
    for (at, byte) in bytes.iter().take(valid).enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b',' => end = at,
            b'{' | b'[' if closers.len() == MAX_NESTING => break,
            b'{' | b'[' => {
                closers.push(if *byte == b'{' { b'}' } else { b']' });
                end = at + 1;
            }
            b'}' | b']' => {
                closers.pop();
                end = at + 1;
            }
            _ => {}
        }
    }
    closers.reverse();
    serde_json::from_str(&String::from_utf8_lossy(&[bytes.get(..end)?, &closers].concat())).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_that_is_cut_anywhere_still_parses() {
        let whole = r#"{"a": [{"b": "é\"}],\\", "c": 12}, {"d": [true, null]}], "e": "f"}"#;
        for end in 1..whole.len() {
            assert!(parse_truncated(&whole.as_bytes()[..end]).is_some(), "{end}");
        }
        assert_eq!(parse_truncated(whole.as_bytes()), serde_json::from_str(whole).ok());
        for broken in [r#"{"a": [1, {"b": "c"#, r#"{"a": [1, {"b": "c"]}"#, r#"{"a": [1, {}{"b": 2}]}"#] {
            assert_eq!(parse_truncated(broken.as_bytes()), Some(serde_json::json!({ "a": [1, {}] })));
        }
    }
}
