//! Makes up the arguments of a call, for a starter case.

use serde_json::Value;
use taskgate_core::policy::{Route, Schema};

use super::guess::{Argument, Role, Shape};
use super::{StarterTool, items, text};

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

/// Returns arguments only if the tool's schema and route accept them. It prefers values that suit their roles.
pub(super) fn arguments(tool: &StarterTool) -> Option<Value> {
    let plain = sample(&tool.schema, &tool.schema, &mut { MAX_VISITS }).filter(Value::is_object)?;
    let mut fitting = plain.clone();
    fit_fields(&mut fitting, &tool.guess.arguments);
    let schema = Schema::compile_foreign(tool.schema.clone())?;
    let mut route = tool.entry.get("request").and_then(Value::as_str).map(Route::parse).transpose().ok()?;
    if let Some(route) = route.as_mut().filter(|_| tool.entry.contains_key("content_type")) {
        route.declare_body(Vec::new(), None).ok()?;
    }
    [fitting, plain]
        .into_iter()
        .find(|it| schema.accepts(it) && route.as_ref().is_none_or(|route| route.target(it).is_ok()))
}

fn fit_fields(object: &mut Value, fields: &[Argument]) {
    for field in fields {
        object.get_mut(&field.name).into_iter().for_each(|value| fit(value, &field.shape));
    }
}

fn fit(value: &mut Value, shape: &Shape) {
    match shape {
        Shape::Object(fields) => fit_fields(value, fields),
        Shape::List(item) => value.as_array_mut().into_iter().flatten().for_each(|value| fit(value, item)),
        Shape::Single(Role::Amount, _) => *value = 25.into(),
        Shape::Single(Role::Quantity, _) => *value = 1.into(),
        Shape::Single(role, _) if value == "example" => {
            *value = match role {
                Role::Recipient => "user@example.com",
                Role::Url => "https://example.com/",
                Role::Path | Role::NewPath => "/srv/example.txt",
                Role::Secret => "example-2030",
                Role::Time => "2030-01-31",
                _ => return,
            }
            .into();
        }
        Shape::Single(..) => {}
    }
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
