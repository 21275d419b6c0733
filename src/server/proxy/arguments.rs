//! Collects a call's arguments from a path, a query and a body. Each argument may come from only one of them.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde_json::{Map, Value};
use taskgate_core::ParseError;
use taskgate_core::json::fold;
use taskgate_core::policy::Schema;
use taskgate_core::text::shorten;

use super::argument_type::ArgumentType;
use super::body::RestBody;
use super::target::{FormPairs, MatchedTool, RequestTarget, parse_pairs};

pub(super) fn collect_arguments(
    tool: &MatchedTool,
    target: &RequestTarget,
    body: RestBody,
) -> Result<Value, ParseError> {
    let route = tool.route;
    let reserved = route.placeholders().chain(route.query.iter().map(|pair| &*pair.name));
    let used_names = reserved.map(|name| fold(name).collect()).collect();
    let mut args = ArgumentCollector { schema: tool.schema, values: Map::new(), used_names };
    for (template, segment) in route.align(&target.segments) {
        for (name, text) in template.capture(&segment).unwrap_or_default() {
            args.add_placeholder(name, &[text])?;
        }
    }
    for (name, texts) in group_by_name(&parse_pairs(&target.query)?) {
        let declared: Vec<_> = route.query.iter().filter(|pair| pair.name == name).collect();
        match declared.as_slice() {
            [] if route.has_body() => {
                return Err(bad_argument(name, "is not in the query of this tool's route"));
            }
            [] => args.add(name, args.convert(name, &texts)?)?,
            [pair] if let Some(slot) = pair.value.lone_placeholder() => args.add_placeholder(slot, &texts)?,
            _ => {
                let differs = || bad_argument(name, "differs from the query of this tool's route");
                if declared.len() != texts.len() {
                    return Err(differs());
                }
                for (pair, text) in declared.iter().zip(texts) {
                    for (slot, text) in pair.value.capture(text).ok_or_else(differs)? {
                        args.add_placeholder(slot, &[text])?;
                    }
                }
            }
        }
    }
    match body {
        RestBody::Json(fields) => fields.into_iter().try_for_each(|(name, value)| args.add(&name, value))?,
        RestBody::Form(pairs) => group_by_name(&pairs)
            .into_iter()
            .try_for_each(|(name, texts)| args.add(name, args.convert(name, &texts)?))?,
    }
    Ok(Value::Object(args.values))
}

struct ArgumentCollector<'a> {
    schema: Option<&'a Schema>,
    values: Map<String, Value>,
    /// The names are case-folded, because some servers ignore letter case.
    used_names: HashSet<String>,
}

impl ArgumentCollector<'_> {
    /// A route may use the same placeholder twice, and then both values must be equal.
    fn add_placeholder(&mut self, name: &str, texts: &[&str]) -> Result<(), ParseError> {
        let value = self.convert(name, texts)?;
        let agrees = *self.values.entry(name).or_insert_with(|| value.clone()) == value;
        agrees.then_some(()).ok_or_else(|| bad_argument(name, "has two values"))
    }

    fn add(&mut self, name: &str, value: Value) -> Result<(), ParseError> {
        if name.eq_ignore_ascii_case("_method") {
            return Err(bad_argument(name, "would make some servers run another method"));
        }
        if !self.used_names.insert(fold(name).collect()) {
            return Err(bad_argument(name, "repeats a name of the path, the query or the body"));
        }
        self.values.insert(name.to_owned(), value);
        Ok(())
    }

    fn convert(&self, name: &str, texts: &[&str]) -> Result<Value, ParseError> {
        let value = ArgumentType::of(self.schema, name).convert(texts);
        value.ok_or_else(|| bad_argument(name, "is repeated, and the tool's schema does not make it a list"))
    }
}

fn group_by_name(pairs: &FormPairs) -> IndexMap<&str, Vec<&str>> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    pairs.iter().for_each(|(name, value)| groups.entry(name.as_str()).or_default().push(value.as_str()));
    groups
}

fn bad_argument(name: &str, why: &str) -> ParseError {
    ParseError::malformed(format!("`{}` {why}", shorten(name, 64)))
}
