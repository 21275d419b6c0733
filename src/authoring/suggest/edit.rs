//! Changes the text of a policy in one place, and keeps its comments, anchors and layout.
//!
//! Whatever is added goes through [`inline`], so an agent's value cannot become YAML structure.

use serde_json::{Value, json};
use taskgate_core::yaml::{MapKey, Node, NodeKind, Position};

use super::offsets::{
    after_anchor, after_colon, flow_length, indent_at, offset, skip_spaces, value_after_key,
};
use crate::authoring::init::yaml::inline;

/// The way to a value in one of a policy's files. Unlike a line, it stays right when text is added elsewhere.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub(super) file: usize,
    pub(super) path: Vec<Step>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Step {
    Key(String),
    Index(usize),
}

#[derive(Clone)]
pub(super) struct Edit {
    pub(super) place: Place,
    pub(super) form: Form,
    pub(super) additions: Vec<Value>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Form {
    /// The place is the list of an `any_of`, which gains the additions.
    Alternatives,
    /// The place is a matcher, and becomes an `any_of` of the additions and itself.
    Or { optional: bool },
    /// The same for a list, whose items must each match an addition or else this rule.
    OrEach { optional: bool, rule: Option<String> },
    /// The place is a key that the policy does not have yet.
    NewKey,
    /// The place is a list that extends one in the built-in policy for coding agents. It may not exist yet.
    Extension,
}

impl From<&str> for Step {
    fn from(key: &str) -> Self {
        Self::Key(key.to_owned())
    }
}

impl Step {
    pub(super) fn take<'n>(&self, node: &'n Node) -> Option<&'n Node> {
        match self {
            Self::Key(key) => node.get(key),
            Self::Index(index) => node.list().ok()?.get(*index),
        }
    }
}

impl Place {
    pub(super) fn join(&self, keys: &[&str]) -> Self {
        Self {
            file: self.file,
            path: self.path.iter().cloned().chain(keys.iter().map(|key| Step::from(*key))).collect(),
        }
    }

    pub(super) fn parent(&self) -> Option<Self> {
        Some(Self { file: self.file, path: self.path.split_last()?.1.to_vec() })
    }
}

impl Edit {
    /// Joins the edits of one place, and puts those inside a matcher before those that wrap it.
    pub(super) fn merged<'e>(edits: impl IntoIterator<Item = &'e Self>) -> Vec<Self> {
        let mut merged: Vec<Self> = Vec::new();
        for edit in edits {
            match merged.iter_mut().find(|it| it.place == edit.place && it.form == edit.form) {
                Some(same) => same.additions.extend(edit.additions.iter().cloned()),
                None => merged.push(edit.clone()),
            }
        }
        merged.sort_by_key(|edit| std::cmp::Reverse(edit.place.path.len()));
        merged
    }

    pub(super) fn wraps(&self) -> bool {
        matches!(self.form, Form::Or { .. } | Form::OrEach { .. })
    }

    pub(super) fn apply(&self, text: &str) -> Option<String> {
        let root = Node::parse(text).ok()?;
        let (mut node, mut key_at, mut steps) = (&root, None, self.place.path.as_slice());
        while let Some((step, rest)) = steps.split_first()
            && let Some(child) = step.take(node)
        {
            let mut entries = node.entries().into_iter().flatten();
            key_at = entries.find(|(_, value)| std::ptr::eq(value, child)).map(|(key, _)| key.at);
            (node, steps) = (child, rest);
        }
        match (&self.form, steps.is_empty()) {
            (Form::NewKey, false) => add_key(text, node, key_at, steps, any_of(self.additions.clone())),
            (Form::Extension, false) => add_key(text, node, key_at, steps, self.additions.clone().into()),
            (Form::Alternatives | Form::Extension, true) => add_items(text, node, &self.additions),
            (Form::Or { optional }, true) => wrap(text, node, key_at, &self.additions, *optional),
            (Form::OrEach { optional, rule }, true) => {
                let choices =
                    self.additions.iter().cloned().chain(rule.iter().map(|name| json!({ "rule": name })));
                wrap(text, node, key_at, &[json!({ "each": any_of(choices.collect()) })], *optional)
            }
            _ => None,
        }
    }
}

pub(super) fn any_of(matchers: Vec<Value>) -> Value {
    <[Value; 1]>::try_from(matchers).map_or_else(|several| json!({ "any_of": several }), |[only]| only)
}

fn wrap(
    text: &str,
    node: &Node,
    key_at: Option<Position>,
    additions: &[Value],
    optional: bool,
) -> Option<String> {
    let start = key_at.map_or_else(|| offset(text, node.at), |key_at| value_after_key(text, key_at))?;
    let rest = text.get(start..)?;
    let only_chooses = |entries: &[(MapKey, Node)]| {
        entries.iter().all(|(key, _)| key.name == "any_of" || key.name == "optional")
    };
    if let Some(list) = node.get("any_of")
        && node.entries().is_ok_and(only_chooses)
        && !rest.starts_with(['*', '&'])
    {
        return add_items(text, list, additions);
    }
    let additions = additions.iter().map(inline);
    if rest.starts_with(['{', '*', '&']) || node.text().is_ok() {
        let (old, after) = rest.split_at_checked(flow_length(rest)?)?;
        let (additions, optional) =
            (additions.collect::<Vec<_>>().join(", "), if optional { ", optional: true" } else { "" });
        return Some(format!("{}{{ any_of: [{additions}, {old}]{optional} }}{after}", text.get(..start)?));
    }
    let indent = indent_at(text, start)?;
    let mut new = text.get(..start)?.to_owned();
    new += &if optional { format!("optional: true\n{indent}any_of:\n") } else { "any_of:\n".to_owned() };
    new.extend(additions.map(|addition| format!("{indent}  - {addition}\n")));
    let mut lines = rest.split_inclusive('\n').peekable();
    new += &format!("{indent}  - {}", lines.next()?);
    let is_inside =
        |line: &&str| line.starts_with(&indent) || line.trim().is_empty() || line.trim().starts_with('#');
    while let Some(line) = lines.next_if(is_inside) {
        new.extend([if line.starts_with(&indent) { "    " } else { "" }, line]);
    }
    new.extend(lines);
    Some(new)
}

/// Adds items before a list's closing `ask`, or else before its first item.
fn add_items(text: &str, list: &Node, items: &[Value]) -> Option<String> {
    let start = after_anchor(text, offset(text, list.at)?)?;
    let is_flow = text.get(start..)?.starts_with('[');
    let ask = list.list().ok()?.last().filter(|last| last.is_word("ask") && last.at > list.at);
    let at = match ask {
        Some(ask) => offset(text, ask.at)?,
        None if text.get(start..)?.starts_with(['[', '-']) => skip_spaces(text, start + 1)?,
        None => start,
    };
    let separator = match is_flow {
        true => ", ".to_owned(),
        false => format!("\n{}- ", indent_at(text, text.get(..at)?.rfind('-')?)?),
    };
    insert(text, at, &items.iter().map(|item| inline(item) + &separator).collect::<String>())
}

/// Adds `value` under `keys`, the first of which the mapping lacks.
fn add_key(
    text: &str,
    mapping: &Node,
    key_at: Option<Position>,
    keys: &[Step],
    value: Value,
) -> Option<String> {
    let nest =
        |value, step: &Step| if let Step::Key(key) = step { Some(json!({ key: value })) } else { None };
    let whole = inline(&keys.iter().rev().try_fold(value, nest)?);
    let entry = whole.strip_prefix("{ ")?.strip_suffix(" }")?;
    if matches!(mapping.kind, NodeKind::Null) {
        return insert(text, after_colon(text, key_at?)?, &format!(" {whole}"));
    }
    let start = after_anchor(text, offset(text, mapping.at)?)?;
    let rest = text.get(start..)?;
    if !rest.starts_with('{') {
        return insert(text, start, &format!("{entry}\n{}", indent_at(text, start)?));
    }
    let inside = rest.get(1..flow_length(rest)? - 1)?;
    match inside.trim_end() {
        "" => insert(text, start + 1, &format!(" {entry} ")),
        entries if inside.contains('\n') || entries.ends_with(',') => {
            insert(text, start + 1, &format!(" {entry},"))
        }
        entries => insert(text, start + 1 + entries.len(), &format!(", {entry}")),
    }
}

fn insert(text: &str, at: usize, new: &str) -> Option<String> {
    text.split_at_checked(at).map(|(before, after)| [before, new, after].concat())
}

#[cfg(test)]
mod tests {
    use taskgate_core::yaml::value;

    use super::*;

    fn edited(text: &str, keys: &[&str], form: Form) -> Value {
        let place = Place { file: 0, path: Vec::new() }.join(keys);
        let new = Edit { place, form, additions: vec![json!({ "is": "a, b" })] }.apply(text).expect(text);
        value(&new).unwrap_or_else(|problem| panic!("{new}: {problem:?}"))
    }

    #[test]
    fn a_matcher_is_wrapped_however_it_is_written() {
        for text in [
            "a: { b: prompt, c: 1 }",
            "a: { é: ü, 'b': { in: [\"}\\\"\", 'it''s ]', don't] }, c: 1 }",
            "a:\n  b: &x { rule: r }\n  c: *x",
            "x: &x { rule: r }\na: { b: *x }",
            "a:\n  b: { in: [1, # }\n    2] }\n  c: 1",
            "a:\n  b: # note\n    rule: r\n\n  # note\n    as: url\n  c: 1\n",
            "a:\r\n  b:\r\n    all_of:\r\n    - prompt\r\n  c: 1\r\n",
            r#"{"a":{"b":{"rule":"r"}}}"#,
        ] {
            let mut expected = value(text).unwrap();
            expected["a"]["b"] =
                json!({ "any_of": [{ "is": "a, b" }, expected["a"]["b"]], "optional": true });
            assert_eq!(edited(text, &["a", "b"], Form::Or { optional: true }), expected, "{text}");
        }
    }

    #[test]
    fn an_alternative_goes_before_ask_or_else_first() {
        for (text, position) in [
            ("a: [prompt, ask]", 1),
            ("a: &x [prompt]", 0),
            ("a:\n  - prompt\n  - ask # last", 1),
            ("a:\n  - rule: r\n    as: url", 0),
            ("a:\n- rule: r\n- prompt", 0),
        ] {
            let mut expected = value(text).unwrap();
            expected["a"].as_array_mut().unwrap().insert(position, json!({ "is": "a, b" }));
            assert_eq!(edited(text, &["a"], Form::Alternatives), expected, "{text}");
        }
    }

    #[test]
    fn a_key_is_added_to_any_mapping() {
        for text in
            ["a: {}", "a:\nz: 1", "a: { x: 1 }", "a: &a { x: 1, }", "a: &a\n  x: 1", "a:\n  b:\n    x: 1"]
        {
            let mut expected = value(text).unwrap();
            expected["a"]["b"]["c"] = json!({ "is": "a, b" });
            assert_eq!(edited(text, &["a", "b", "c"], Form::NewKey), expected, "{text}");
        }
    }
}
