//! Chooses the media types of an operation's body, and the arguments that make it up.

use indexmap::IndexMap;
use serde_json::{Map, Value};
use taskgate_core::json::same_folded;
use taskgate_core::policy::{BodyEncoding, ContentType};
use taskgate_core::text::names;

use super::operation::{Operation, is_set};
use super::schema::{is_flat, resolve_refs};
use crate::authoring::init::{is_one_of, items, members, text};

/// The name of the argument that is a whole body.
pub(super) const PAYLOAD: &str = "payload";
const JSON: &str = "application/json";
/// The number of subschemas that may be visited to answer one question about a schema.
const MAX_VISITS: usize = 100;

pub(super) struct Body<'a> {
    content_types: Vec<ContentType>,
    pub(super) shape: BodyShape<'a>,
}

pub(super) enum BodyShape<'a> {
    /// Each member is an argument.
    Fields(BodyFields<'a>),
    /// The body is the one argument [`PAYLOAD`], because its members cannot be arguments.
    Whole { schema: Option<&'a Value>, is_required: bool },
}

/// The members of a request body, collected from all parts of its schema.
#[derive(Default)]
pub(super) struct BodyFields<'a> {
    pub(super) properties: IndexMap<&'a str, Vec<&'a Value>>,
    pub(super) required: Vec<&'a str>,
}

impl<'a> Body<'a> {
    /// `in_url` has the names of the operation's other arguments. A note on each optional field that is left out
    /// is added to `omitted`.
    pub(super) fn of(
        operation: &Operation<'a>,
        in_url: &[&str],
        omitted: &mut Vec<String>,
    ) -> Result<Option<Self>, String> {
        let root = operation.root;
        let Some(body) = operation.spec.get("requestBody") else { return Ok(None) };
        let body = resolve_refs(root, body)?;
        let (offered, is_required) = (members(body.get("content")), is_set(body, "required"));
        if offered.clone().next().is_none() {
            return Ok(None);
        }
        if !is_one_of(operation.method, "post put patch delete") {
            return if is_required { Err("this method is sent without a body".into()) } else { Ok(None) };
        }
        let usable = offered.clone().filter_map(|(label, content)| Some((content_type(label)?, content)));
        let mut usable: Vec<_> = usable.collect();
        usable
            .sort_by_key(|(it, _)| (it.encoding, it.essence() != JSON, it.essence().contains("json-patch")));
        let Some((first, content)) = usable.first().cloned() else {
            return Err(format!("its body is {}", names(offered.map(|(label, _)| &**label))));
        };
        let (schema, mut fields) = (content.get("schema"), BodyFields::default());
        let is_one_shape = fields.collect(root, schema.unwrap_or(&Value::Null), &mut { MAX_VISITS })?;
        fields.properties.retain(|_, schemas| !schemas.iter().any(|it| is_set(it, "readOnly")));
        let repeats = |name: &&str| in_url.iter().any(|other| same_folded(other, name));
        let is_json = first.encoding == BodyEncoding::Json;
        let shape = if is_json
            && (!is_one_shape || fields.properties.is_empty() || fields.properties.keys().any(repeats))
        {
            BodyShape::Whole { schema, is_required }
        } else if !is_one_shape {
            return Err("its form has several shapes".into());
        } else {
            if !is_json {
                fields.keep_text(root, content, omitted)?;
            }
            BodyShape::Fields(fields)
        };
        let mut content_types = Vec::new();
        for (other, content) in usable {
            let fits = other.encoding == BodyEncoding::Json || matches!(shape, BodyShape::Fields(_));
            if fits && content.get("schema") == schema && !content_types.contains(&other) {
                content_types.push(other);
            }
        }
        Ok(Some(Self { content_types, shape }))
    }

    /// The tool's `content_type` and `body`, as far as they say more than the defaults do.
    pub(super) fn settings(&self, method: &str) -> Map<String, Value> {
        let content_type = match &*self.content_types {
            [one] => Some(one.as_str().into()).filter(|it| *it != JSON || method == "delete"),
            all => Some(all.iter().map(ContentType::as_str).collect::<Value>()),
        };
        let body = matches!(self.shape, BodyShape::Whole { .. }).then(|| ("body".to_owned(), PAYLOAD.into()));
        content_type.map(|it| ("content_type".to_owned(), it)).into_iter().chain(body).collect()
    }
}

impl<'a> BodyFields<'a> {
    /// Returns false if the body has several shapes, or a schema of too many parts.
    fn collect(
        &mut self,
        root: &'a Value,
        schema: &'a Value,
        visits_left: &mut usize,
    ) -> Result<bool, String> {
        let schema = resolve_refs(root, schema)?;
        // A choice that only says which members are required leaves the members as they are.
        let has_shape = |choice: &&Value| {
            text(choice, "type") != Some("null")
                && members(Some(choice)).any(|(key, _)| !is_one_of(key, "required title description"))
        };
        let choices = items(schema.get("anyOf")).chain(items(schema.get("oneOf"))).filter(has_shape);
        if choices.clone().count() > 1 || *visits_left == 0 {
            return Ok(false);
        }
        *visits_left -= 1;
        for (name, property) in members(schema.get("properties")) {
            self.properties.entry(name).or_default().push(property);
        }
        self.required.extend(items(schema.get("required")).filter_map(Value::as_str));
        let mut parts = choices.chain(items(schema.get("allOf")));
        parts.try_fold(true, |is_one_shape, part| Ok(is_one_shape && self.collect(root, part, visits_left)?))
    }

    /// Leaves out the fields of a form that are not text. `content` says how the form is encoded.
    fn keep_text(&mut self, root: &Value, content: &Value, omitted: &mut Vec<String>) -> Result<(), String> {
        let (mut notes, required) = (Vec::new(), &self.required);
        let mut needed = None;
        self.properties.retain(|name, schemas| {
            let encoding = content.get("encoding").and_then(|all| all.get(name)).unwrap_or(&Value::Null);
            let is_repeated = text(encoding, "style").is_none_or(|style| style == "form")
                && encoding.get("explode") != Some(&Value::Bool(false));
            let why = if schemas.iter().any(|it| is_file(root, it, &mut { MAX_VISITS })) {
                "it is a file"
            } else if !schemas.iter().all(|it| is_flat(root, it, is_repeated, &mut { MAX_VISITS })) {
                "a form cannot hold it as text"
            } else {
                return true;
            };
            if required.contains(name) {
                needed.get_or_insert(format!("it needs `{name}`, and {why}"));
            }
            notes.push(format!("the optional `{name}`: {why}"));
            false
        });
        let is_emptied = self.properties.is_empty() && !notes.is_empty();
        if let Some(why) = needed.or(is_emptied.then(|| "its form has no field of text".into())) {
            return Err(why);
        }
        omitted.extend(notes);
        Ok(())
    }
}

/// A range of types that includes JSON is taken as JSON.
fn content_type(label: &str) -> Option<ContentType> {
    let is_range = is_one_of(label, "*/* application/* application/*+json");
    ContentType::parse(if is_range { JSON } else { label }).ok()
}

/// Whether the schema allows a file, or a list of files.
fn is_file(root: &Value, schema: &Value, visits_left: &mut usize) -> bool {
    let (Ok(schema), Some(left)) = (resolve_refs(root, schema), visits_left.checked_sub(1)) else {
        return true;
    };
    *visits_left = left;
    let branches = ["allOf", "anyOf", "oneOf"].into_iter().flat_map(|key| items(schema.get(key)));
    text(schema, "format") == Some("binary")
        || text(schema, "type") == Some("file")
        || schema.get("contentMediaType").is_some() && schema.get("contentEncoding").is_none()
        || branches.chain(schema.get("items")).any(|inner| is_file(root, inner, visits_left))
}
