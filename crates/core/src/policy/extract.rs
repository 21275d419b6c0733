//! Extraction, which gives the agent the declared fields of a result and none of its other text.

use regex::Regex;
use serde_json::Value;

use crate::json::{self, JsonSelector};
use crate::yaml::Named;

pub struct Extract {
    pub fields: Named<ExtractedField>,
    /// Whether it applies only once one of the task's calls has been blocked.
    pub after_block: bool,
}

pub struct ExtractedField {
    pub path: Option<JsonSelector>,
    pub pattern: Option<Regex>,
}

impl Extract {
    /// Returns an object with all the fields, or the name of the first field that the result lacks.
    pub fn apply(&self, result: &Value) -> Result<Value, &str> {
        let fields =
            self.fields.iter().map(|(name, field)| Ok((name.clone(), field.take(result).ok_or(&**name)?)));
        fields.collect::<Result<_, _>>().map(Value::Object)
    }
}

impl ExtractedField {
    fn take(&self, result: &Value) -> Option<Value> {
        let Some(path) = &self.path else { return self.narrow(result) };
        let nodes = path.nodes(result);
        let first = nodes.first()?;
        if path.is_singular() {
            self.narrow(first)
        } else {
            nodes.iter().map(|node| self.narrow(node)).collect()
        }
    }

    fn narrow(&self, node: &Value) -> Option<Value> {
        let Some(pattern) = &self.pattern else { return Some(node.clone()) };
        let text = json::scalar_text(node)?;
        let group = usize::from(pattern.captures_len() > 1);
        Some(pattern.captures(&text)?.get(group)?.as_str().into())
    }
}
