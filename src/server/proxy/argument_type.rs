//! Converts text from a URL or a form to the number, boolean or list that the tool's schema expects.

use serde_json::Value;
use taskgate_core::json::StrictParser;
use taskgate_core::policy::Schema;

/// Limits how many references and alternatives are followed, because references can form a loop.
const MAX_BRANCHES: usize = 64;

/// All the parts of a schema that apply to one value.
pub(super) struct ArgumentType<'a> {
    root: &'a Value,
    branches: Vec<&'a Value>,
}

impl<'a> ArgumentType<'a> {
    pub(super) fn of(schema: Option<&'a Schema>, argument: &str) -> Self {
        let root = schema.map_or(&Value::Null, Schema::source);
        Self::new(root, vec![root]).descend(|it| {
            it.get("properties").and_then(|all| all.get(argument)).or(it.get("additionalProperties"))
        })
    }

    /// Returns `None` if there are several texts and the schema does not allow a list.
    pub(super) fn convert(&self, texts: &[&str]) -> Option<Value> {
        let is_list = self.allows("array", Value::is_array);
        match texts {
            [text] if !is_list || self.allows("string", Value::is_string) => Some(self.scalar(text)),
            _ => is_list.then(|| {
                let items = self.descend(|it| it.get("items"));
                texts.iter().map(|text| items.scalar(text)).collect()
            }),
        }
    }

    /// Text that cannot be converted stays a string, which the `schema` gate then refuses.
    fn scalar(&self, text: &str) -> Value {
        let number = || StrictParser { depth: 1 }.parse(text).ok().filter(Value::is_number);
        // Letter case is ignored because Python clients send `True`.
        let boolean = || text.to_ascii_lowercase().parse().ok().map(Value::Bool);
        let is_numeric = self.allows("number", Value::is_number) || self.allows("integer", Value::is_number);
        let typed = is_numeric
            .then(number)
            .flatten()
            .or_else(|| boolean().filter(|_| self.allows("boolean", Value::is_boolean)));
        typed.filter(|_| !self.allows("string", Value::is_string)).unwrap_or_else(|| text.into())
    }

    fn allows(&self, name: &str, has_type: fn(&Value) -> bool) -> bool {
        self.branches.iter().any(|schema| {
            values_of(schema, "type").iter().any(|it| it == name)
                || values_of(schema, "enum").iter().chain(schema.get("const")).any(has_type)
        })
    }

    fn descend(&self, pick: impl Fn(&'a Value) -> Option<&'a Value>) -> Self {
        Self::new(self.root, self.branches.iter().copied().filter_map(pick).collect())
    }

    fn new(root: &'a Value, mut branches: Vec<&'a Value>) -> Self {
        for at in 0..MAX_BRANCHES {
            let Some(&schema) = branches.get(at) else { break };
            branches.extend(schema.get("$ref").and_then(|it| root.pointer(it.as_str()?.strip_prefix('#')?)));
            branches.extend(["anyOf", "oneOf", "allOf"].into_iter().flat_map(|key| values_of(schema, key)));
        }
        Self { root, branches }
    }
}

fn values_of<'a>(schema: &'a Value, key: &str) -> &'a [Value] {
    schema.get(key).map_or(&[], |it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice))
}
