//! Extraction, which gives the agent the declared fields of a result and none of its other text.

use regex::Regex;
use serde_json::Value;

use crate::json::{self, JsonSelector};
use crate::work::{Price, WorkBudget};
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
    /// Returns an object with all the fields, or the name of the first field that the result lacks. Selected
    /// nodes can lie inside each other, so the work is bounded, and a field that goes past the bound is lacking.
    pub fn apply(&self, result: &Value) -> Result<Value, &str> {
        let work = WorkBudget::full();
        let fields = self
            .fields
            .iter()
            .map(|(name, field)| Ok((name.clone(), field.take(result, &work).ok_or(&**name)?)));
        fields.collect::<Result<_, _>>().map(Value::Object)
    }
}

impl ExtractedField {
    fn take(&self, result: &Value, work: &WorkBudget) -> Option<Value> {
        let Some(path) = &self.path else { return self.narrow(result, work) };
        let nodes = path.nodes_within(result, work).ok()?;
        let first = nodes.first()?;
        if path.is_singular() {
            self.narrow(first, work)
        } else {
            nodes.iter().map(|node| self.narrow(node, work)).collect()
        }
    }

    fn narrow(&self, node: &Value, work: &WorkBudget) -> Option<Value> {
        let Some(pattern) = &self.pattern else {
            return work.spend_on_value(node, Price::COPY).ok().map(|()| node.clone());
        };
        let text = json::scalar_text(node)?;
        work.spend_on_text(&text, Price::new(300, 6, 0)).ok()?;
        let group = usize::from(pattern.captures_len() > 1);
        Some(pattern.captures(&text)?.get(group)?.as_str().into())
    }
}
