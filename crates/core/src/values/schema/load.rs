//! Loads a JSON Schema inside a policy. A validator ignores a keyword that it does not know, so a misspelt
//! one would silently turn its check off. Here it is an error.

use super::Schema;
use crate::text::nearest;
use crate::yaml::{Node, NodeKind, Problem};

/// Keywords whose value is a schema, or a list of them.
pub const NESTING: &str = "items prefixItems additionalItems unevaluatedItems contains additionalProperties \
    unevaluatedProperties propertyNames allOf anyOf oneOf not if then else contentSchema";
/// Keywords whose value maps names to schemas.
pub const NAMING: &str = "properties patternProperties dependentSchemas $defs definitions";
const PLAIN: &str = "$schema $id $ref $anchor $dynamicRef $dynamicAnchor $comment $vocabulary type enum const \
    multipleOf maximum exclusiveMaximum minimum exclusiveMinimum maxLength minLength pattern maxItems minItems \
    uniqueItems maxContains minContains maxProperties minProperties required dependentRequired dependencies format \
    contentEncoding contentMediaType title description default deprecated readOnly writeOnly examples example \
    discriminator";
pub const FORMATS: &str =
    "date date-time duration email hostname ipv4 ipv6 json-pointer regex time uri uri-reference uuid";
/// Real formats that are a letter or two from one of the above.
const OTHER_FORMATS: &str = "iri iri-reference uuid1 uuid3 uuid4 uuid5";

impl Schema {
    pub fn load(node: &Node) -> Result<Self, Problem> {
        if !matches!(node.kind, NodeKind::Map(_) | NodeKind::Bool(_)) {
            return Err(node.expected("a JSON Schema, such as `{ type: string }`"));
        }
        keywords(node)?;
        Schema::compile(node.to_value()).map_err(|error| {
            let at = descend(node, &error.pointer).at;
            let problem = at.problem(format!("not a usable JSON Schema: {}", error.message));
            if error.pointer.ends_with("pattern") || error.message.contains("regex") {
                problem
                    .help("patterns run in linear time, so they have no look-around and no back-references")
            } else if error.pointer.ends_with("type") {
                problem.help("the types are object, array, string, number, integer, boolean and \"null\"")
            } else {
                problem
            }
        })
    }
}

fn keywords(node: &Node) -> Result<(), Problem> {
    let entries = match &node.kind {
        NodeKind::List(schemas) => return schemas.iter().try_for_each(keywords),
        NodeKind::Map(entries) => entries,
        _ => return Ok(()),
    };
    for (key, inner) in entries {
        let is_in = |words: &str| words.split(' ').any(|word| word == key.name);
        if is_in(NESTING) {
            keywords(inner)?;
        } else if is_in(NAMING) {
            inner.entries()?.iter().try_for_each(|(_, schema)| keywords(schema))?;
        } else if key.name == "format" {
            format(inner)?;
        } else if !is_in(PLAIN) && !key.name.starts_with("x-") {
            let known = [NESTING, NAMING, PLAIN].into_iter().flat_map(|words| words.split(' '));
            let help = match nearest(&key.name.replace('_', ""), known) {
                Some(keyword) => format!("try `{keyword}`"),
                None => {
                    "an object's fields go under `properties`, and a note's key starts with `x-`".to_owned()
                }
            };
            return Err(key.at.problem(format!("`{}` is not a JSON Schema keyword", key.name)).help(help));
        }
    }
    Ok(())
}

/// A custom format such as `int32` is only a note. One that is close to a real format is a misspelling.
fn format(node: &Node) -> Result<(), Problem> {
    let name = node.text()?;
    match nearest(name, FORMATS.split(' ')) {
        Some(near) if near != name && !OTHER_FORMATS.split(' ').any(|other| other == name) => Err(node
            .at
            .problem(format!("the format `{name}` would check nothing"))
            .help(format!("try `{near}`"))),
        _ => Ok(()),
    }
}

/// Returns the node at a JSON Pointer, or the last one that exists on the way to it.
fn descend<'a>(mut node: &'a Node, pointer: &str) -> &'a Node {
    for step in pointer.split('/').skip(1) {
        let item = || node.list().ok()?.get(step.parse::<usize>().ok()?);
        match node.get(&step.replace("~1", "/").replace("~0", "~")).or_else(item) {
            Some(inner) => node = inner,
            None => break,
        }
    }
    node
}
