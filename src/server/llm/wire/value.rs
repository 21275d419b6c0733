//! Reading and building the APIs' JSON, in which `null` is the same as absent.

use serde_json::{Map, Value};

pub(super) fn field<'a>(object: &'a Value, key: &str) -> Option<&'a Value> {
    object.get(key).filter(|value| !value.is_null())
}

/// Empty unless there is a string.
pub(super) fn text<'a>(object: &'a Value, key: &str) -> &'a str {
    object.get(key).and_then(Value::as_str).unwrap_or_default()
}

/// Empty unless there is a list.
pub(super) fn list<'a>(object: &'a Value, key: &str) -> &'a [Value] {
    object.get(key).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

pub(super) fn number(object: &Value, key: &str) -> Option<u64> {
    object.get(key)?.as_u64()
}

pub(super) fn set(object: &mut Value, key: &str, value: impl Into<Value>) {
    if let Value::Object(object) = object {
        object.insert(key.to_owned(), value.into());
    }
}

/// A new object with only the members that `keys` names. The names are separated by spaces.
pub(super) fn pick(object: &Value, keys: &str) -> Value {
    let members = object.as_object().into_iter().flatten();
    let picked = members.filter(|(key, _)| is_among(key, keys));
    Value::Object(picked.map(|(key, value)| (key.clone(), value.clone())).collect())
}

pub(super) fn is_among(word: &str, words: &str) -> bool {
    words.split_ascii_whitespace().any(|known| known == word)
}

/// Copies the members of `newer` over those of `object`; a null replaces nothing.
pub(super) fn update(object: &mut Value, newer: Value) {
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
pub(super) fn grow(whole: &mut Value, delta: Value) {
    match (whole, delta) {
        (Value::String(whole), Value::String(delta)) => whole.push_str(&delta),
        (Value::Array(whole), Value::Array(delta)) => whole.extend(delta),
        (Value::Object(whole), Value::Object(delta)) => {
            delta.into_iter().for_each(|(key, value)| grow(whole.entry(key).or_insert(Value::Null), value));
        }
        (_, Value::Null) => {}
        (whole, delta) => *whole = delta,
    }
}

/// Adds one reply's usage figures to those of the replies before it.
pub(super) fn add_usage(total: &mut Value, usage: Value) {
    match (total, usage) {
        (Value::Number(total), Value::Number(more)) => {
            let whole = total.as_u64().zip(more.as_u64()).map(|(a, b)| a.saturating_add(b).into());
            let sum = whole.or_else(|| serde_json::Number::from_f64(total.as_f64()? + more.as_f64()?));
            *total = sum.unwrap_or(more);
        }
        (Value::Object(total), Value::Object(more)) => {
            more.into_iter()
                .for_each(|(key, value)| add_usage(total.entry(key).or_insert(Value::Null), value));
        }
        (Value::Array(total), Value::Array(more)) => total.extend(more),
        (_, Value::Null) => {}
        (total, more) => *total = more,
    }
}

/// A message's content, which is a string or a list of parts, as text.
pub(super) fn prose(content: Option<&Value>) -> String {
    match content {
        Some(Value::String(text)) => text.clone(),
        Some(Value::Array(parts)) => {
            let texts =
                parts.iter().filter(|part| is_among(text(part, "type"), "text input_text output_text"));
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

/// About the length of the value's JSON text.
pub(super) fn weight(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + 2,
        Value::Array(items) => 2 + items.iter().map(weight).sum::<usize>(),
        Value::Object(members) => 2 + members.iter().map(|(key, it)| key.len() + weight(it)).sum::<usize>(),
        _ => 4,
    }
}

/// A key that some parsers would read as one of `keys`, though it is none of them.
pub(super) fn lookalike<'a>(object: &'a Value, keys: &str) -> Option<&'a str> {
    let resembles = |key: &&str| {
        keys.split_ascii_whitespace()
            .any(|known| known != *key && taskgate_core::json::same_folded(known, key))
    };
    object.as_object()?.keys().map(String::as_str).find(resembles)
}
