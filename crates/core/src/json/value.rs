//! Helpers for walking and sharing JSON values.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The size of a `Value` on a 64-bit machine. Limits depend on it, so it is the same number on every machine.
const VALUE_SIZE: usize = 72;

/// Returns the items of a list, or the values of an object.
pub fn children(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|it| it.values()))
}

/// Returns the items of a list. Any other value is taken as a list of one.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// Estimates the bytes that a value holds on the heap, with the room that its lists and objects have to grow.
/// The estimate depends only on what the value is, so it is the same after a restart.
pub fn heap_size(value: &Value) -> usize {
    let text = |text: &str| text.len().next_multiple_of(16);
    let room = |length: usize| if length == 0 { 0 } else { length.next_power_of_two().max(4) };
    match value {
        Value::String(string) => text(string),
        Value::Array(items) => room(items.len()) * VALUE_SIZE + items.iter().map(heap_size).sum::<usize>(),
        Value::Object(fields) => {
            // An entry has a key, a hash, and a place in a table that is at most seven eighths full.
            let entries = room((fields.len() * 8).div_ceil(7)) * (VALUE_SIZE + 41);
            entries + fields.iter().map(|(key, field)| text(key) + heap_size(field)).sum::<usize>()
        }
        _ => 0,
    }
}

/// A JSON value that is cheap to share.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct SharedJson(pub Arc<Value>);

impl From<Value> for SharedJson {
    fn from(value: Value) -> Self {
        Self(Arc::new(value))
    }
}

impl std::ops::Deref for SharedJson {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl<'de> Deserialize<'de> for SharedJson {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        super::verbatim(deserializer).map(Self::from)
    }
}

/// For the counts that a record leaves out while they are zero.
pub(crate) fn is_zero<T: Default + PartialEq>(count: &T) -> bool {
    *count == T::default()
}
