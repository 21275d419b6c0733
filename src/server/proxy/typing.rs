//! A URL holds only text. The tool's schema says which of it is a number, a boolean or a list.

use serde_json::Value;
use taskgate_core::json::StrictParser;
use taskgate_core::policy::Schema;

/// How many references and alternatives are followed from one schema. References can form a loop.
const MAX_BRANCHES: usize = 64;

/// The schemas that speak of one value.
pub(super) struct Types<'a> {
    root: &'a Value,
    branches: Vec<&'a Value>,
}

impl<'a> Types<'a> {
    pub(super) fn of(schema: Option<&'a Schema>, argument: &str) -> Self {
        let root = schema.map_or(&Value::Null, Schema::source);
        Self::new(root, vec![root]).inner(|it| {
            it.get("properties").and_then(|all| all.get(argument)).or(it.get("additionalProperties"))
        })
    }

    /// `None` for several texts where no list is allowed.
    pub(super) fn read(&self, texts: &[&str]) -> Option<Value> {
        let is_list = self.allows("array", Value::is_array);
        match texts {
            [text] if !is_list || self.allows("string", Value::is_string) => Some(self.scalar(text)),
            _ => is_list.then(|| {
                let items = self.inner(|it| it.get("items"));
                texts.iter().map(|text| items.scalar(text)).collect()
            }),
        }
    }

    /// Text that is not of its type stays text, for the `schema` gate to refuse.
    fn scalar(&self, text: &str) -> Value {
        let number = || StrictParser { depth: 1 }.parse(text).ok().filter(Value::is_number);
        // Python's clients write `True`.
        let flag = || text.to_ascii_lowercase().parse().ok().map(Value::Bool);
        let is_numeric = self.allows("number", Value::is_number) || self.allows("integer", Value::is_number);
        let typed = is_numeric
            .then(number)
            .flatten()
            .or_else(|| flag().filter(|_| self.allows("boolean", Value::is_boolean)));
        typed.filter(|_| !self.allows("string", Value::is_string)).unwrap_or_else(|| text.into())
    }

    fn allows(&self, name: &str, is_one: fn(&Value) -> bool) -> bool {
        self.branches.iter().any(|schema| {
            listed(schema, "type").iter().any(|it| it == name)
                || listed(schema, "enum").iter().chain(schema.get("const")).any(is_one)
        })
    }

    fn inner(&self, pick: impl Fn(&'a Value) -> Option<&'a Value>) -> Self {
        Self::new(self.root, self.branches.iter().copied().filter_map(pick).collect())
    }

    fn new(root: &'a Value, mut branches: Vec<&'a Value>) -> Self {
        for at in 0..MAX_BRANCHES {
            let Some(&schema) = branches.get(at) else { break };
            branches.extend(schema.get("$ref").and_then(|it| root.pointer(it.as_str()?.strip_prefix('#')?)));
            branches.extend(["anyOf", "oneOf", "allOf"].into_iter().flat_map(|key| listed(schema, key)));
        }
        Self { root, branches }
    }
}

fn listed<'a>(schema: &'a Value, key: &str) -> &'a [Value] {
    schema.get(key).map_or(&[], |it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice))
}
