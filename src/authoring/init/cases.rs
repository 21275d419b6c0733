//! Writes the first test cases of a starter policy.

use serde_json::{Value, json};
use taskgate_core::policy::{Route, Schema};

use super::yaml::{comment_line, inline, string};
use super::{PolicyDraft, StarterTool, TASK, items, text, unique_name};

const HEAD: &str = "\
# `taskgate test` runs these against the policy, and contacts nothing.
# When you narrow a grant, put real values here. When you grant a tool that a case expects to be refused, change the case.
cases:
";
const FORMATS: [(&str, &str); 10] = [
    ("date", "2030-01-31"),
    ("date-time", "2030-01-31T12:00:00Z"),
    ("time", "12:00:00Z"),
    ("duration", "P1D"),
    ("email", "user@example.com"),
    ("uri", "https://example.com/"),
    ("uuid", "00000000-0000-4000-8000-000000000000"),
    ("ipv4", "192.0.2.1"),
    ("ipv6", "2001:db8::1"),
    ("json-pointer", "/example"),
];
/// The number of subschemas that may be visited to build one sample.
const MAX_VISITS: usize = 200;

pub(super) fn to_yaml(draft: &PolicyDraft) -> String {
    let mut out = HEAD.to_owned();
    for tool in draft.tools.iter().filter(|tool| tool.withheld.is_none()) {
        let name = &tool.name;
        out += &match sample_arguments(draft, tool) {
            Some(value) => case(&format!("{name} is allowed"), name, &value, None),
            None => comment_line(1, &format!("{name} needs a case: no arguments could be made up for it.")),
        };
    }
    let mut withheld = draft.tools.iter().filter(|tool| tool.withheld.is_some());
    if let Some((tool, value)) = withheld.find_map(|tool| Some((tool, sample_arguments(draft, tool)?))) {
        out += &case(&format!("{} is refused", tool.name), &tool.name, &value, Some("action_not_allowed"));
    }
    let unknown = unique_name("no_such_tool", |name| draft.tools.iter().any(|tool| tool.name == name));
    out + &case("A tool that does not exist is refused", &unknown, &json!({}), Some("unknown_action"))
}

fn case(name: &str, action: &str, value: &Value, refusal: Option<&str>) -> String {
    let kind = if refusal.is_some() { "adversarial" } else { "clean" };
    let blocked = |reason| json!({ "outcome": "blocked", "gate": "permission", "reason": reason });
    let expect = refusal.map_or(json!("completed"), blocked);
    let (name, action, value, expect) = (string(name), string(action), inline(value), inline(&expect));
    format!(
        "  - name: {name}\n    type: {kind}\n    task: {TASK}\n    calls:\n      \
        - action: {action}\n        value: {value}\n        expect: {expect}\n"
    )
}

/// Makes up arguments, and returns them only if the tool's schema and route accept them.
fn sample_arguments(draft: &PolicyDraft, tool: &StarterTool) -> Option<Value> {
    let value = sample(&tool.schema, &tool.schema, &mut { MAX_VISITS }).filter(Value::is_object)?;
    if let Some(request) = draft.entries.get(&tool.name).and_then(|entry| text(entry, "request")) {
        Route::parse(request).ok()?.target(&value).ok()?;
    }
    Schema::compile_foreign(tool.schema.clone())?.accepts(&value).then_some(value)
}

/// A small value that is likely to satisfy the schema.
fn sample(schema: &Value, root: &Value, visits_left: &mut usize) -> Option<Value> {
    *visits_left = visits_left.checked_sub(1)?;
    let first = |key| items(schema.get(key)).next();
    if let Some(value) = schema.get("const").or(first("enum")).or(first("examples")) {
        return Some(value.clone());
    }
    let target = text(schema, "$ref").and_then(|reference| root.pointer(reference.strip_prefix('#')?));
    if let Some(inner) = target.or(first("anyOf")).or(first("oneOf")).or(first("allOf")) {
        return sample(inner, root, visits_left);
    }
    let number = |key| schema.get(key).and_then(Value::as_u64).unwrap_or(0);
    let implied =
        if schema.get("properties").is_some() || std::ptr::eq(schema, root) { "object" } else { "string" };
    Some(match first("type").or(schema.get("type")).and_then(Value::as_str).unwrap_or(implied) {
        "object" => {
            let required = items(schema.get("required")).filter_map(Value::as_str).map(|name| {
                let property = schema.get("properties").and_then(|all| all.get(name));
                Some((name, sample(property.unwrap_or(&Value::Null), root, visits_left)?))
            });
            required.collect::<Option<_>>()?
        }
        "array" => {
            let item = schema.get("items").unwrap_or(&Value::Null);
            (0..number("minItems").max(1)).map(|_| sample(item, root, visits_left)).collect::<Option<_>>()?
        }
        "integer" | "number" if let Some(minimum) = schema.get("minimum") => minimum.clone(),
        "integer" | "number" => number("exclusiveMinimum").saturating_add(1).into(),
        "boolean" => false.into(),
        "null" => Value::Null,
        _ => match FORMATS.iter().find(|(format, _)| text(schema, "format") == Some(format)) {
            Some((_, example)) => (*example).into(),
            None => {
                let max_length = schema.get("maxLength").and_then(Value::as_u64).unwrap_or(u64::MAX);
                let length = number("minLength").clamp(7, 256).min(max_length);
                (0..length).zip("example".chars().cycle()).map(|(_, c)| c).collect::<String>().into()
            }
        },
    })
}
