//! The user on whose behalf a task runs.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::{SharedJson, text_length};

const MAX_ID_BYTES: usize = 256;
const MAX_BYTES: u64 = 16 << 10;

/// A string `id`, and any other attributes that the host gave.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Subject(pub IndexMap<String, SharedJson>);

impl Subject {
    pub fn id(&self) -> &str {
        self.attribute("id").and_then(Value::as_str).unwrap_or_default()
    }

    /// An attribute that is null counts as absent.
    pub fn attribute(&self, name: &str) -> Option<&Value> {
        self.0.get(name).map(|value| &**value).filter(|value| !value.is_null())
    }

    /// Says what is wrong with a subject that a host has sent.
    pub(crate) fn check(&self) -> Result<(), String> {
        if self.id().trim().is_empty() || self.id().len() > MAX_ID_BYTES {
            return Err(format!("`subject` needs an `id`, which is a string of 1 to {MAX_ID_BYTES} bytes"));
        }
        if text_length(self) > MAX_BYTES {
            return Err(format!("`subject` may have {MAX_BYTES} bytes of JSON"));
        }
        Ok(())
    }
}
