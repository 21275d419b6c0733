//! JSONPath (RFC 9535) as a policy uses it.

use serde_json::Value;
use serde_json_path::{JsonPath, ParseError};

#[derive(Clone, Debug)]
pub struct JsonSelector {
    path: JsonPath,
    /// Whether the path has only names and indices, so that it never selects more than one node.
    singular: bool,
}

impl JsonSelector {
    pub fn parse(text: &str) -> Result<Self, ParseError> {
        let mut outside_quotes = text.split(['\'', '"']).step_by(2);
        let singular = !outside_quotes.any(|part| part.contains(['*', '?', ',', ':']) || part.contains(".."));
        Ok(Self { path: JsonPath::parse(text)?, singular })
    }

    pub fn is_singular(&self) -> bool {
        self.singular
    }

    /// Returns the selected nodes that are not null.
    pub fn nodes<'a>(&self, root: &'a Value) -> Vec<&'a Value> {
        self.path.query(root).into_iter().filter(|node| !node.is_null()).collect()
    }

    /// Returns the JSON Pointer of each selected node.
    pub fn pointers(&self, root: &Value) -> Vec<String> {
        self.path.query_located(root).locations().map(|at| at.to_json_pointer()).collect()
    }
}
