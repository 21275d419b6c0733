//! Walks a tool's schema, and gives each value in it a role.

use serde_json::Value;

use super::role::{self, GuessBasis, Property, Role};
use super::schema::{has_twins, has_type, simplify};
use super::{Effect, ToolDefinition};
use crate::authoring::init::{items, members, text};

/// An object or a list that lies deeper than this is checked as one value, and so asks a person.
const MAX_DEPTH: usize = 4;
/// The number of fields of nested objects that one tool's grant may name.
const MAX_NESTED_FIELDS: usize = 40;

pub(in crate::authoring::init) struct Argument {
    pub(in crate::authoring::init) name: String,
    /// Whether it may be absent or null.
    pub(in crate::authoring::init) is_optional: bool,
    /// Passing this value is the same as leaving the argument out.
    pub(in crate::authoring::init) default: Option<Value>,
    pub(in crate::authoring::init) shape: Shape,
}

pub(in crate::authoring::init) enum Shape {
    Single(Role, GuessBasis),
    List(Box<Shape>),
    Object(Vec<Argument>),
}

impl Argument {
    /// Each single value in the argument, with the name of its field.
    pub(in crate::authoring::init) fn leaves(&self) -> Vec<(&str, &Role, GuessBasis)> {
        match self.shape.item() {
            Shape::Single(role, evidence) => vec![(&self.name, role, *evidence)],
            Shape::Object(fields) => fields.iter().flat_map(Self::leaves).collect(),
            Shape::List(_) => Vec::new(),
        }
    }

    /// Whether a call must have a value with such a role in this argument.
    pub(in crate::authoring::init) fn requires(&self, test: &dyn Fn(&Role) -> bool) -> bool {
        !self.is_optional
            && match self.shape.item() {
                Shape::Single(role, _) => test(role),
                Shape::Object(fields) => fields.iter().any(|field| field.requires(test)),
                Shape::List(_) => false,
            }
    }

    /// Makes a required text share a word with the request.
    pub(super) fn require_topic(&mut self) {
        if let (false, Shape::Single(role @ Role::Text, _)) = (self.is_optional, &mut self.shape) {
            *role = Role::Title;
        }
    }
}

impl Shape {
    /// The shape inside any lists.
    fn item(&self) -> &Self {
        if let Self::List(item) = self { item.item() } else { self }
    }
}

pub(super) fn guess(tool: &ToolDefinition, effect: &Effect) -> Vec<Argument> {
    SchemaWalker { tool, effect, fields_left: MAX_NESTED_FIELDS }.fields(tool.schema, None, 0)
}

struct SchemaWalker<'a> {
    tool: &'a ToolDefinition<'a>,
    effect: &'a Effect,
    fields_left: usize,
}

impl SchemaWalker<'_> {
    fn fields(&mut self, object: &Value, parent: Option<&str>, depth: usize) -> Vec<Argument> {
        let field = |(name, outer): (&String, &Value)| {
            let (schema, is_nullable) = simplify(self.tool.schema, outer);
            let is_required = items(object.get("required")).any(|it| it == name);
            let description = text(outer, "description").or(text(schema, "description")).unwrap_or_default();
            let is_useful = |it: &&Value| !is_required && (it.is_string() || it.is_number()) && *it != "";
            Argument {
                name: name.clone(),
                is_optional: is_nullable || !is_required,
                default: outer.get("default").filter(is_useful).cloned(),
                shape: self.shape(Property { name, parent, description, schema }, depth),
            }
        };
        members(object.get("properties")).map(field).collect()
    }

    fn shape(&mut self, property: Property, depth: usize) -> Shape {
        let Property { name, schema, .. } = property;
        let count = members(schema.get("properties")).count();
        if depth < MAX_DEPTH && has_type(schema, "array") && !has_type(schema, "string") {
            let (schema, _) = simplify(self.tool.schema, schema.get("items").unwrap_or(&Value::Null));
            return Shape::List(Box::new(self.shape(Property { schema, ..property }, depth + 1)));
        }
        if depth < MAX_DEPTH && (1..=self.fields_left).contains(&count) && !has_twins(schema) {
            self.fields_left -= count;
            return Shape::Object(self.fields(schema, Some(name), depth + 1));
        }
        let (role, evidence) = role::guess(&property, self.tool, self.effect);
        Shape::Single(role, evidence)
    }
}
