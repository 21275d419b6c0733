//! A few values by name, such as a task's parameters.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize, Serializer};

use super::SharedJson;

/// Every open task holds two of these, so it is a plain list, which takes far less memory than a hash table. The
/// policy declares each name, so the list is short.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "IndexMap<String, SharedJson>")]
pub struct NamedValues(Box<[(String, SharedJson)]>);

impl NamedValues {
    pub fn get(&self, name: &str) -> Option<&SharedJson> {
        self.iter().find_map(|(own, value)| (own == name).then_some(value))
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&String, &SharedJson)> + Clone {
        self.0.iter().map(|(name, value)| (name, value))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl From<IndexMap<String, SharedJson>> for NamedValues {
    fn from(values: IndexMap<String, SharedJson>) -> Self {
        Self(values.into_iter().collect())
    }
}

impl Serialize for NamedValues {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}
