//! Converts one operation to a `request` line and a schema that allows no extra arguments.

use indexmap::IndexMap;
use serde_json::{Map, Value, json};
use taskgate_core::json::same_folded;

use super::schema::{SchemaConverter, is_flat, resolve_refs};
use crate::authoring::init::{is_one_of, items, members, text, words};

/// The fixed headers that the guard adds to every request.
pub(super) type FixedHeaders = Map<String, Value>;

pub(super) struct Operation<'a> {
    pub(super) root: &'a Value,
    pub(super) path: &'a str,
    /// The path item, which holds what all the operations of the path share.
    pub(super) item: &'a Value,
    pub(super) method: &'a str,
    pub(super) spec: &'a Value,
}

/// The members of a request body, collected from all parts of its schema.
#[derive(Default)]
struct BodyFields<'a> {
    properties: IndexMap<&'a str, Vec<&'a Value>>,
    required: Vec<&'a str>,
}

impl<'a> Operation<'a> {
    pub(super) fn request_line(&self) -> String {
        format!("{} {}", self.method.to_uppercase(), self.path)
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

    /// Returns the request line, the schema, and a note on each optional parameter that was left out.
    pub(super) fn translate(&self, headers: &FixedHeaders) -> Result<(String, Value, Vec<String>), String> {
        let servers = self.spec.get("servers").or(self.item.get("servers"));
        if servers.is_some() && servers != self.root.get("servers") {
            return Err("it has a server of its own".into());
        }
        let has_body = is_one_of(self.method, "post put patch");
        let mut converter = SchemaConverter::new(self.root);
        let (mut properties, mut required, mut query, mut omitted) =
            (Map::new(), Vec::new(), Vec::new(), Vec::new());
        let mut add = |name: &'a str, schema: Value, is_required: bool| {
            if properties.keys().any(|known| same_folded(known, name)) {
                return Err(format!("two of its values are named `{name}`"));
            }
            properties.insert(name.to_owned(), schema);
            required.extend(is_required.then_some(name));
            Ok(())
        };
        for ((place, name), parameter) in self.parameters()? {
            let is_supplied = headers.keys().any(|known| known.eq_ignore_ascii_case(name))
                || is_one_of(&name.to_lowercase(), "accept content-type authorization");
            if place == "header" && is_supplied {
                continue;
            }
            let is_required = place == "path" || is_set(parameter, "required");
            match self.parameter_schema(place, parameter, has_body, is_required) {
                Ok(schema) => {
                    let mut schema = converter.convert(schema)?;
                    if let (Some(schema), Some(about)) =
                        (schema.as_object_mut(), text(parameter, "description"))
                    {
                        schema.insert("description".into(), about.into());
                    }
                    add(name, schema, is_required)?;
                    query.extend((has_body && place == "query").then(|| format!("{name}={{{name}}}")));
                }
                Err(why) if is_required => return Err(format!("it needs `{name}`, and {why}")),
                Err(why) => omitted.push(format!("the optional `{name}`: {why}")),
            }
        }
        let body = self.body(has_body)?;
        for (name, schemas) in body.properties {
            if schemas.iter().any(|it| is_set(it, "readOnly")) {
                continue;
            }
            let schemas =
                schemas.into_iter().map(|it| converter.convert(it)).collect::<Result<Vec<_>, _>>()?;
            let schema = if let [one] = &*schemas { one.clone() } else { json!({ "allOf": schemas }) };
            add(name, schema, body.required.contains(&name))?;
        }
        let mut schema =
            Map::from_iter([("type".into(), "object".into()), ("properties".into(), properties.into())]);
        schema.extend((!required.is_empty()).then(|| ("required".into(), required.into())));
        schema.insert("additionalProperties".into(), false.into());
        schema.extend(converter.definitions()?.map(|all| ("$defs".into(), all)));
        let query = if query.is_empty() { String::new() } else { format!("?{}", query.join("&")) };
        Ok((self.request_line() + &query, schema.into(), omitted))
    }

    /// The parameters by location and name. The operation's own override those of its path.
    fn parameters(&self) -> Result<IndexMap<(&'a str, &'a str), &'a Value>, String> {
        let all = items(self.item.get("parameters")).chain(items(self.spec.get("parameters")));
        all.map(|parameter| {
            let parameter = resolve_refs(self.root, parameter)?;
            let key = text(parameter, "in").zip(text(parameter, "name"));
            Ok((key.ok_or("a parameter has no `name` or no `in`")?, parameter))
        })
        .collect()
    }

    /// Returns the parameter's schema, or the reason that the guard cannot send it in the required form.
    fn parameter_schema(
        &self,
        place: &str,
        parameter: &'a Value,
        has_body: bool,
        is_required: bool,
    ) -> Result<&'a Value, String> {
        if !is_one_of(place, "path query") {
            return Err(format!("an argument cannot go into a {place}"));
        }
        let schema = resolve_refs(self.root, parameter.get("schema").ok_or("it has no `schema`")?)?;
        let is_repeated =
            place == "query" && !has_body && parameter.get("explode") != Some(&Value::Bool(false));
        let is_plain = is_one_of(text(parameter, "style").unwrap_or("form"), "form simple");
        if !is_plain || !is_flat(self.root, schema, is_repeated, &mut 100) {
            return Err("a URL cannot hold it in that form".into());
        }
        if has_body && !is_required {
            return Err("a query beside a body holds only required values".into());
        }
        Ok(schema)
    }

    fn body(&self, has_body: bool) -> Result<BodyFields<'a>, String> {
        let mut fields = BodyFields::default();
        let Some(body) = self.spec.get("requestBody") else { return Ok(fields) };
        let body = resolve_refs(self.root, body)?;
        if !has_body {
            let is_required = is_set(body, "required");
            return if is_required { Err("this method is sent without a body".into()) } else { Ok(fields) };
        }
        let is_json =
            |label: &str| is_one_of(label.split(';').next().unwrap_or(label).trim(), "application/json */*");
        let content = members(body.get("content")).find(|(label, _)| is_json(label));
        let (_, content) = content.ok_or("its body is not application/json")?;
        self.collect_fields(content.get("schema").unwrap_or(&Value::Null), &mut fields, &mut 100)?;
        if fields.properties.is_empty() {
            return Err("its body is not an object with named members".into());
        }
        Ok(fields)
    }

    fn collect_fields(
        &self,
        schema: &'a Value,
        fields: &mut BodyFields<'a>,
        visits_left: &mut usize,
    ) -> Result<(), String> {
        *visits_left = visits_left.checked_sub(1).ok_or("its body's schema has too many parts")?;
        let schema = resolve_refs(self.root, schema)?;
        let choices = items(schema.get("anyOf")).chain(items(schema.get("oneOf")));
        let choices = choices.filter(|choice| text(choice, "type") != Some("null"));
        if choices.clone().count() > 1 {
            return Err("its body has several shapes".into());
        }
        for (name, property) in members(schema.get("properties")) {
            fields.properties.entry(name).or_default().push(property);
        }
        fields.required.extend(items(schema.get("required")).filter_map(Value::as_str));
        let mut parts = choices.chain(items(schema.get("allOf")));
        parts.try_for_each(|part| self.collect_fields(part, fields, visits_left))
    }
}

fn is_set(value: &Value, flag: &str) -> bool {
    value.get(flag) == Some(&Value::Bool(true))
}
