//! The keys that a mapping may have. The same table refuses unknown keys and gives editors their JSON Schema,
//! so the two cannot disagree.

use serde_json::{Map, Value, json};

use super::{MapKey, Node, Position, Problem};
use crate::text::{nearest, suggest};

pub struct Syntax {
    /// What such a mapping is called in a message, and in the schema's `$defs`.
    name: &'static str,
    entries: &'static [SyntaxEntry],
    /// Further keys, which other files define.
    joined: &'static [&'static [SyntaxEntry]],
    /// Whether keys that start with `x-` are ignored, so that authors can keep YAML anchors under them.
    extensions: bool,
}

pub struct SyntaxEntry {
    pub key: &'static str,
    /// Another key that this one modifies, and without which it is an error.
    pub beside: Option<&'static str>,
    shape: Shape,
    doc: &'static str,
}

pub const fn entry(key: &'static str, shape: Shape, doc: &'static str) -> SyntaxEntry {
    SyntaxEntry { key, beside: None, shape, doc }
}

impl SyntaxEntry {
    pub const fn beside(self, key: &'static str) -> Self {
        Self { beside: Some(key), ..self }
    }
}

pub const TEXT: Shape = Shape::Type("string");
pub const FLAG: Shape = Shape::Type("boolean");
pub const NUMBER: Shape = Shape::Type("number");
pub const WHOLE: Shape = Shape::Type("integer");
pub const SCHEMA: Shape = Shape::Either(&[Shape::Type("object"), FLAG]);

/// What an editor should accept as a key's value. The loader checks more than this.
pub enum Shape {
    Any,
    /// A JSON Schema `type`.
    Type(&'static str),
    Words(&'static [&'static str]),
    Of(&'static Syntax),
    Like(&'static Shape),
    ListOf(&'static Shape),
    MapOf(&'static Shape),
    Either(&'static [Shape]),
}

/// A mapping whose keys are all known.
#[derive(Clone, Copy)]
pub struct Section<'a> {
    pub at: Position,
    syntax: &'static Syntax,
    entries: &'a [(MapKey, Node)],
}

impl Syntax {
    pub const fn new(name: &'static str, entries: &'static [SyntaxEntry]) -> Self {
        Self { name, entries, joined: &[], extensions: false }
    }

    pub const fn joined(name: &'static str, joined: &'static [&'static [SyntaxEntry]]) -> Self {
        Self { joined, ..Self::new(name, &[]) }
    }

    pub const fn with_extensions(self) -> Self {
        Self { extensions: true, ..self }
    }

    fn entries(&self) -> impl Iterator<Item = &SyntaxEntry> + Clone {
        self.entries.iter().chain(self.joined.iter().copied().flatten())
    }

    pub fn read<'a>(&'static self, node: &'a Node) -> Result<Section<'a>, Problem> {
        let entries = node.entries()?;
        let known = || self.entries().map(|entry| entry.key);
        let is_known =
            |name: &str| known().any(|key| key == name) || (self.extensions && name.starts_with("x-"));
        let Some((key, _)) = entries.iter().find(|(key, _)| !is_known(&key.name)) else {
            let section = Section { at: node.at, syntax: self, entries };
            for entry in self.entries() {
                if let Some(needed) = entry.beside.filter(|needed| section.get(needed).is_none()) {
                    section.forbid(&[entry.key], &format!("goes beside `{needed}`"))?;
                }
            }
            return Ok(section);
        };
        let problem = key.at.problem(format!("unknown key `{}` in this {}", key.name, self.name));
        Err(match key.name.split_once(':') {
            Some((name, _)) if nearest(name, known()).is_some() => {
                problem.help("put a space after the colon")
            }
            _ => problem.help(suggest(&key.name, known())),
        })
    }
}

impl<'a> Section<'a> {
    pub fn get(&self, name: &str) -> Option<&'a Node> {
        debug_assert!(self.syntax.entries().any(|entry| entry.key == name), "`{name}` is not in the table");
        self.entries.iter().find(|(key, _)| key.name == name).map(|(_, node)| node)
    }

    pub fn require(&self, name: &str) -> Result<&'a Node, Problem> {
        self.get(name).ok_or_else(|| {
            let problem = self.at.problem(format!("this {} needs `{name}`", self.syntax.name));
            match self.syntax.entries().find(|entry| entry.key == name) {
                Some(entry) => problem.help(entry.doc),
                None => problem,
            }
        })
    }

    /// Reads a key that may be left out.
    pub fn read<T>(
        &self,
        name: &str,
        read: impl FnOnce(&'a Node) -> Result<T, Problem>,
    ) -> Result<Option<T>, Problem> {
        self.get(name).map(read).transpose()
    }

    /// Returns the entries of a mapping that may be left out.
    pub fn map(&self, name: &str) -> Result<&'a [(MapKey, Node)], Problem> {
        Ok(self.read(name, Node::entries)?.unwrap_or_default())
    }

    /// Returns the items of a list that may be left out.
    pub fn list(&self, name: &str) -> Result<&'a [Node], Problem> {
        Ok(self.read(name, Node::list)?.unwrap_or_default())
    }

    /// Refuses the first of `names` that is present, with a message that ends in `why`.
    pub fn forbid(&self, names: &[&str], why: &str) -> Result<(), Problem> {
        match self.entries.iter().find(|(key, _)| names.contains(&key.name.as_str())) {
            Some((key, _)) => Err(key.at.problem(format!("`{}` {why}", key.name))),
            None => Ok(()),
        }
    }

    pub fn entries(&self) -> &'a [(MapKey, Node)] {
        self.entries
    }
}

/// Returns the JSON Schema of a file whose top level is `root`.
pub fn json_schema(title: &str, root: &'static Syntax) -> Value {
    let mut definitions = Map::new();
    let top = describe(&Shape::Of(root), &mut definitions);
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": title,
        "allOf": [top],
        "$defs": definitions,
    })
}

fn describe(shape: &Shape, definitions: &mut Map<String, Value>) -> Value {
    match shape {
        Shape::Any => json!({}),
        Shape::Type(name) => json!({ "type": name }),
        Shape::Words(words) => json!({ "enum": words }),
        Shape::Like(shape) => describe(shape, definitions),
        Shape::ListOf(item) => json!({ "type": "array", "items": describe(item, definitions) }),
        Shape::MapOf(item) => {
            json!({ "type": ["object", "null"], "additionalProperties": describe(item, definitions) })
        }
        Shape::Either(shapes) => {
            json!({ "anyOf": shapes.iter().map(|it| describe(it, definitions)).collect::<Value>() })
        }
        Shape::Of(syntax) => {
            let name = syntax.name.replace(' ', "_");
            if !definitions.contains_key(&name) {
                // The placeholder stops the recursion if a syntax contains itself.
                definitions.insert(name.clone(), Value::Null);
                let mut properties = Map::new();
                for SyntaxEntry { key, shape, doc, .. } in syntax.entries() {
                    let mut property = Map::from_iter([("description".to_owned(), Value::from(*doc))]);
                    property.extend(describe(shape, definitions).as_object().cloned().unwrap_or_default());
                    properties.insert((*key).to_owned(), property.into());
                }
                let extensions = if syntax.extensions { json!({ "^x-": {} }) } else { json!({}) };
                let definition = json!({
                    "type": ["object", "null"],
                    "properties": properties,
                    "patternProperties": extensions,
                    "additionalProperties": false,
                });
                definitions.insert(name.clone(), definition);
            }
            json!({ "$ref": format!("#/$defs/{name}") })
        }
    }
}
