//! A YAML tree that remembers where each part was written.

use std::fmt;

use jiff::{SignedDuration, Span, SpanRelativeTo};
use serde::Deserialize;
use serde::de::{self, DeserializeOwned, MapAccess, SeqAccess, Visitor};
use serde_json::{Number, Value};
use serde_saphyr::Spanned;

use super::{Position, Problem};
use crate::json::JsonSelector;
use crate::text::suggest;

#[derive(Clone, Debug)]
pub struct Node {
    pub at: Position,
    pub kind: NodeKind,
}

#[derive(Clone, Debug)]
pub enum NodeKind {
    Null,
    Bool(bool),
    Number(Number),
    Text(String),
    List(Vec<Node>),
    Map(Vec<(MapKey, Node)>),
}

#[derive(Clone, Debug)]
pub struct MapKey {
    pub at: Position,
    pub name: String,
}

/// Reads a YAML file of data, by the same rules as a policy.
pub fn value(text: &str) -> Result<Value, Problem> {
    Node::parse(text).map(|node| node.to_value())
}

/// Reads YAML into any type, within the limits that hold for a policy.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Problem> {
    // `no` and `01234` stay text. The budget grows with the text, so it limits only what aliases add.
    let room = 250_000 + 4 * text.len();
    let options = serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        allow_numeric_underscores: false,
        reject_unsupported_tags: true,
        with_snippet: false,
        budget: serde_saphyr::budget! { max_nodes: room, max_events: 2 * room, max_aliases: room, max_anchors: room, max_merge_keys: room, max_total_scalar_bytes: (64 << 20) + text.len(), max_depth: 48, enforce_alias_anchor_ratio: false },
    };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let at = error.location().map(Position::from).unwrap_or_default();
        let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        let problem =
            at.problem(format!("not valid YAML: {}", message.split(" at line ").next().unwrap_or_default()));
        let line =
            text.lines().nth(usize::try_from(at.line.saturating_sub(1)).unwrap_or(0)).unwrap_or_default();
        if let Some(at) = text.lines().position(|line| line.contains(":\u{a0}") || line.starts_with('\u{a0}'))
        {
            problem.help(format!("line {} has a no-break space; type a plain one", at + 1))
        } else if line.trim_start_matches(' ').starts_with('\t') {
            problem.help("indent with spaces")
        } else if line.contains('{')
            && (line.contains("/{") || line.contains("${") || line.contains("$.") || line.contains("$["))
        {
            problem.help("inside `{ … }`, put quotes round a value that holds braces, brackets or commas")
        } else {
            problem
        }
    })
}

impl Node {
    pub fn parse(text: &str) -> Result<Self, Problem> {
        parse(text)
    }

    /// Marks every position in the tree as lying in this included file.
    pub fn set_file(&mut self, file: usize) {
        self.at.file = file;
        match &mut self.kind {
            NodeKind::List(items) => items.iter_mut().for_each(|item| item.set_file(file)),
            NodeKind::Map(entries) => entries.iter_mut().for_each(|(key, node)| {
                key.at.file = file;
                node.set_file(file);
            }),
            _ => {}
        }
    }

    /// Returns the items of a list. Anything else is taken as a list of one.
    pub fn items(&self) -> &[Node] {
        self.list().unwrap_or(std::slice::from_ref(self))
    }

    pub fn expected(&self, what: &str) -> Problem {
        let found = match self.kind {
            NodeKind::Null => "nothing",
            NodeKind::Bool(_) => "true or false",
            NodeKind::Number(_) => "a number",
            NodeKind::Text(_) => "text",
            NodeKind::List(_) => "a list",
            NodeKind::Map(_) => "a mapping",
        };
        self.at.problem(format!("expected {what}, found {found}"))
    }

    pub fn is_word(&self, word: &str) -> bool {
        matches!(&self.kind, NodeKind::Text(text) if text == word)
    }

    pub fn text(&self) -> Result<&str, Problem> {
        if let NodeKind::Text(text) = &self.kind { Ok(text) } else { Err(self.expected("text")) }
    }

    pub fn flag(&self) -> Result<bool, Problem> {
        if let NodeKind::Bool(flag) = self.kind { Ok(flag) } else { Err(self.expected("`true` or `false`")) }
    }

    pub fn list(&self) -> Result<&[Node], Problem> {
        if let NodeKind::List(items) = &self.kind {
            Ok(items)
        } else {
            Err(self.expected("a list, such as `[a, b]`"))
        }
    }

    /// Reads a mapping. A key with nothing after it counts as an empty one.
    pub fn entries(&self) -> Result<&[(MapKey, Node)], Problem> {
        match &self.kind {
            NodeKind::Map(entries) => Ok(entries),
            NodeKind::Null => Ok(&[]),
            _ => Err(self.expected("a mapping of `key: value`")),
        }
    }

    pub fn get(&self, name: &str) -> Option<&Node> {
        self.entries().ok()?.iter().find(|(key, _)| key.name == name).map(|(_, node)| node)
    }

    pub fn whole(&self, range: std::ops::RangeInclusive<u64>) -> Result<u64, Problem> {
        let NodeKind::Number(number) = &self.kind else { return Err(self.expected("a whole number")) };
        number.as_u64().filter(|whole| range.contains(whole)).ok_or_else(|| {
            let end = if *range.end() == u64::MAX { "up".to_owned() } else { format!("to {}", range.end()) };
            self.at.problem(format!("expected a whole number from {} {end}", range.start()))
        })
    }

    /// Reads one of the given words, and returns the value that goes with it.
    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T, Problem> {
        let word = self.text()?;
        choices.iter().find(|(name, _)| *name == word).map(|(_, choice)| *choice).ok_or_else(|| {
            self.at
                .problem(format!("`{word}` means nothing here"))
                .help(suggest(word, choices.iter().map(|it| it.0)))
        })
    }

    /// Reads a name that must be one of `known`. An error calls it a `what`, such as "tool".
    pub fn name_in<'a>(
        &self,
        what: &str,
        known: impl Iterator<Item = &'a str> + Clone,
    ) -> Result<&str, Problem> {
        self.at.resolve(self.text()?, what, known)
    }

    pub fn duration(&self) -> Result<SignedDuration, Problem> {
        let span = self.text().ok().and_then(|text| text.trim().to_lowercase().parse::<Span>().ok());
        span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
            .filter(SignedDuration::is_positive)
            .ok_or_else(|| {
                self.at
                    .problem("expected a length of time")
                    .help("write it like `500ms`, `30s`, `5m`, `2h` or `7d`")
            })
    }

    pub fn selector(&self) -> Result<JsonSelector, Problem> {
        let text = self.text()?;
        JsonSelector::parse(text).map_err(|error| {
            let problem = self.at.problem(format!("not a JSONPath: {error}"));
            problem.help("it starts with `$`, as in `$.name`, `$['other name']` or `$.items[*].id`")
        })
    }

    pub fn to_value(&self) -> Value {
        match &self.kind {
            NodeKind::Null => Value::Null,
            NodeKind::Bool(flag) => Value::Bool(*flag),
            NodeKind::Number(number) => Value::Number(number.clone()),
            NodeKind::Text(text) => Value::String(text.clone()),
            NodeKind::List(items) => items.iter().map(Self::to_value).collect(),
            NodeKind::Map(entries) => {
                entries.iter().map(|(key, node)| (key.name.clone(), node.to_value())).collect()
            }
        }
    }
}

impl Position {
    /// Checks that the name written here is one of `known`. An error calls it a `what`, such as "tool".
    pub fn resolve<'a, 'n>(
        self,
        name: &'n str,
        what: &str,
        known: impl Iterator<Item = &'a str> + Clone,
    ) -> Result<&'n str, Problem> {
        if known.clone().any(|known| known == name) {
            return Ok(name);
        }
        Err(self.problem(format!("no {what} named `{name}`")).help(suggest(name, known)))
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value, defined, .. } = Spanned::<NodeKind>::deserialize(deserializer)?;
        Ok(Self { at: defined.into(), kind: value })
    }
}

impl<'de> Deserialize<'de> for NodeKind {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeKindVisitor)
    }
}

struct NodeKindVisitor;

impl<'de> Visitor<'de> for NodeKindVisitor {
    type Value = NodeKind;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<NodeKind, E> {
        Ok(NodeKind::Null)
    }

    fn visit_none<E>(self) -> Result<NodeKind, E> {
        Ok(NodeKind::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<NodeKind, E> {
        Ok(NodeKind::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<NodeKind, E> {
        Ok(NodeKind::Number(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<NodeKind, E> {
        Ok(NodeKind::Number(value.into()))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<NodeKind, E> {
        Number::from_f64(value).map(NodeKind::Number).ok_or_else(|| E::custom("a number must be finite"))
    }

    fn visit_str<E>(self, value: &str) -> Result<NodeKind, E> {
        Ok(NodeKind::Text(value.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<NodeKind, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(NodeKind::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<NodeKind, A::Error> {
        let mut map = Vec::new();
        while let Some(Spanned { value: name, defined, .. }) = entries.next_key::<Spanned<String>>()? {
            map.push((MapKey { at: defined.into(), name }, entries.next_value()?));
        }
        // To YAML, `1` and `"1"` are two keys. Here they are one, so the second would hide the first.
        let mut names = foldhash::HashSet::default();
        if let Some((key, _)) = map.iter().find(|(key, _)| !names.insert(&key.name)) {
            return Err(de::Error::custom(format!("the key `{}` is given twice", key.name)));
        }
        Ok(NodeKind::Map(map))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_key_spelt_in_two_ways_is_refused_and_a_merged_one_may_be_overridden() {
        assert!(value("17: 5\n'17': 900").unwrap_err().message.contains("`17` is given twice"));
        assert_eq!(value("a: &a {x: 1, y: 1}\nb: {<<: *a, x: 2}").unwrap()["b"], json!({"x": 2, "y": 1}));
    }

    #[test]
    fn a_pasted_no_break_space_is_named() {
        let help = value("a:\u{a0}1\nb:\n  - 2").unwrap_err().help.unwrap();
        assert!(help.starts_with("line 1 has a no-break space"), "{help}");
    }

    #[test]
    fn a_tab_is_not_blamed_on_the_braces_after_it() {
        let help = value("a:\n  b:\n\tc: ${URL}").unwrap_err().help;
        assert_eq!(help.as_deref(), Some("indent with spaces"));
    }

    #[test]
    fn a_long_file_may_merge_in_every_row() {
        let rows = value(&format!("- &a {{x: 1}}\n{}", "- <<: *a\n".repeat(10_001))).unwrap();
        assert_eq!(rows[10_001], json!({"x": 1}));
    }
}
