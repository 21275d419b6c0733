//! Converts one operation to a `request` line and a schema that allows no extra arguments.

use indexmap::IndexMap;
use serde_json::{Map, Value, json};
use taskgate_core::json::same_folded;

use super::body::{Body, BodyShape, PAYLOAD};
use super::path;
use super::schema::{SchemaConverter, is_flat, resolve_refs};
use crate::authoring::init::{is_one_of, items, text, words};

/// The fixed headers that the guard adds to every request.
pub(super) type FixedHeaders = Map<String, Value>;

/// An operation's parameters, by location and name.
pub(super) type Parameters<'a> = IndexMap<(&'a str, &'a str), &'a Value>;

pub(super) struct Operation<'a> {
    pub(super) root: &'a Value,
    pub(super) path: &'a str,
    /// The path item, which holds what all the operations of the path share.
    pub(super) item: &'a Value,
    pub(super) method: &'a str,
    pub(super) spec: &'a Value,
}

/// An operation in a policy's terms.
pub(super) struct Translation {
    /// The tool's `request`, with its `content_type` and `body` if it needs them.
    pub(super) request: Map<String, Value>,
    pub(super) schema: Value,
    /// A note on each optional value or check that was left out.
    pub(super) omitted: Vec<String>,
}

impl<'a> Operation<'a> {
    pub(super) fn request_line(&self) -> String {
        format!("{} {}", self.method.to_uppercase(), self.path)
    }

    pub(super) fn tags(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        items(self.spec.get("tags")).filter_map(Value::as_str)
    }

    /// The `operationId`, without the path and method that FastAPI appends to it.
    pub(super) fn name(&self) -> String {
        let plain = |text: &str| text.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        let id = plain(text(self.spec, "operationId").unwrap_or_default());
        let suffix = format!("{}_{}", plain(self.path).replace('-', "_"), self.method);
        let name = match id.strip_suffix(&suffix).unwrap_or(&id) {
            id if id.contains(char::is_alphanumeric) => id.to_owned(),
            _ => words(&self.request_line()).join("_"),
        };
        name.chars().take(60).collect()
    }

    pub(super) fn translate(&self, headers: &FixedHeaders) -> Result<Translation, String> {
        let servers = self.spec.get("servers").or(self.item.get("servers"));
        if items(servers).next().is_some() && servers != self.root.get("servers") {
            return Err("it has a server of its own".into());
        }
        let (parameters, mut omitted) = (self.parameters()?, Vec::new());
        let in_url = parameters.keys().filter(|(place, _)| is_one_of(place, "path query"));
        let body = Body::of(self, &in_url.map(|(_, name)| *name).collect::<Vec<_>>(), &mut omitted)?;
        let has_body = body.is_some() || is_one_of(self.method, "post put patch");
        let mut converter = SchemaConverter::new(self.root);
        let (mut properties, mut required) = (Map::new(), Vec::new());
        let mut add = |name: &'a str, schema: Value, is_required: bool| {
            if properties.keys().any(|known| same_folded(known, name)) {
                return Err(format!("two of its values are named `{name}`"));
            }
            properties.insert(name.to_owned(), schema);
            required.extend(is_required.then_some(name));
            Ok(())
        };
        let mut target = path::template(self, &parameters);
        for (&(place, name), parameter) in &parameters {
            let is_supplied = match place {
                "header" => {
                    headers.keys().any(|known| known.eq_ignore_ascii_case(name))
                        || is_one_of(&name.to_lowercase(), "accept content-type authorization")
                }
                _ => place == "query" && path::has_in_query(self.path, name),
            };
            if is_supplied {
                continue;
            }
            let is_required = place == "path" || is_set(parameter, "required");
            match self.parameter_schema(place, parameter) {
                Ok(schema) => {
                    let mut schema = converter.convert(schema)?;
                    if let (Some(schema), Some(about)) =
                        (schema.as_object_mut(), text(parameter, "description"))
                    {
                        schema.insert("description".into(), about.into());
                    }
                    add(name, schema, is_required)?;
                    if has_body && place == "query" {
                        path::add_to_query(&mut target, name);
                    }
                }
                Err(why) if is_required => return Err(format!("it needs `{name}`, and {why}")),
                Err(why) => omitted.push(format!("the optional `{name}`: {why}")),
            }
        }
        let line = format!("{} {target}", self.method.to_uppercase());
        let mut request = Map::from_iter([("request".to_owned(), line.into())]);
        if let Some(body) = body {
            request.extend(body.settings(self.method));
            match body.shape {
                BodyShape::Fields(fields) => {
                    for (name, schemas) in fields.properties {
                        let schemas = schemas.into_iter().map(|it| converter.convert(it));
                        let schemas = schemas.collect::<Result<Vec<_>, _>>()?;
                        let schema =
                            if let [one] = &*schemas { one.clone() } else { json!({ "allOf": schemas }) };
                        add(name, schema, fields.required.contains(&name))?;
                    }
                }
                BodyShape::Whole { schema, is_required } => {
                    add(PAYLOAD, schema.map_or(Ok(json!({})), |it| converter.convert(it))?, is_required)?;
                }
            }
        }
        let mut schema =
            Map::from_iter([("type".into(), "object".into()), ("properties".into(), properties.into())]);
        schema.extend((!required.is_empty()).then(|| ("required".into(), required.into())));
        schema.insert("additionalProperties".into(), false.into());
        schema.extend(converter.definitions()?.map(|all| ("$defs".into(), all)));
        if converter.has_dropped_pattern {
            omitted.push("a `pattern`: the guard cannot run it".to_owned());
        }
        Ok(Translation { request, schema: schema.into(), omitted })
    }

    /// The operation's own parameters override those of its path.
    fn parameters(&self) -> Result<Parameters<'a>, String> {
        let all = items(self.item.get("parameters")).chain(items(self.spec.get("parameters")));
        all.map(|parameter| {
            let parameter = resolve_refs(self.root, parameter)?;
            let key = text(parameter, "in").zip(text(parameter, "name"));
            let key =
                key.map(|(place, name)| (place, if place == "path" { path::bare_name(name) } else { name }));
            Ok((key.ok_or("a parameter has no `name` or no `in`")?, parameter))
        })
        .collect()
    }

    /// Returns the parameter's schema, or the reason that the guard cannot send it in the required form.
    fn parameter_schema(&self, place: &str, parameter: &'a Value) -> Result<&'a Value, String> {
        if !is_one_of(place, "path query") {
            return Err(format!("an argument cannot go into a {place}"));
        }
        let schema = resolve_refs(self.root, parameter.get("schema").ok_or("it has no `schema`")?)?;
        let is_repeated = place == "query" && parameter.get("explode") != Some(&Value::Bool(false));
        let is_plain = is_one_of(text(parameter, "style").unwrap_or("form"), "form simple");
        if !is_plain || !is_flat(self.root, schema, is_repeated, &mut 100) {
            return Err("a URL cannot hold it in that form".into());
        }
        Ok(schema)
    }
}

pub(super) fn is_set(value: &Value, flag: &str) -> bool {
    value.get(flag) == Some(&Value::Bool(true))
}
