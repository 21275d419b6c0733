//! Extraction, which gives the agent the declared fields of a result and none of its other text.

use serde_json::Value;

use crate::json::{self, JsonSelector};
use crate::pattern::Pattern;
use crate::work::{Price, WorkBudget};
use crate::yaml::Named;

pub struct Extract {
    pub fields: Named<ExtractedField>,
    /// Whether it applies only once one of the task's calls has been blocked.
    pub after_block: bool,
}

pub struct ExtractedField {
    pub path: Option<JsonSelector>,
    pub pattern: Option<Pattern>,
}

impl Extract {
    /// Whether it can take long even for a small result.
    pub(crate) fn may_take_long(&self) -> bool {
        let is_dear =
            |it: &ExtractedField| it.pattern.is_some() || it.path.iter().any(JsonSelector::may_take_long);
        self.fields.values().any(is_dear)
    }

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
        let first = pattern.matches(&text, work).ok()?.next()?;
        first.ok()?.map(Value::from)
    }
}
