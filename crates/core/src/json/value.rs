//! Helpers for walking and sharing JSON values.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Returns the items of a list, or the values of an object.
pub fn children(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|it| it.values()))
}

/// Returns the items of a list. Any other value is taken as a list of one.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// Estimates the size of a value in bytes.
pub fn size(value: &Value) -> u64 {
    1 + value.as_str().map_or_else(|| children(value).map(size).sum(), |text| text.len() as u64)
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
