//! `seen` takes a value that the task captured from a trusted field of a tool's result.

use std::sync::Arc;

use serde_json::Value;

use super::{Definition, LoadResult, MatchContext, MatchResult, NoMatch, Scope, Sources, Test};
use crate::digest::Digest;
use crate::json::canonical_digest;
use crate::state::{CapturedPart, CapturedValues, IndexedBy};
use crate::values::{List, ListIndex, TextType};
use crate::work::Price;
use crate::yaml::{SyntaxEntry, TEXT, entry};

pub(super) static KEYS: [SyntaxEntry; 2] = [
    entry("seen", TEXT, "was captured in this task under this name"),
    entry("key", TEXT, "beside `seen`: the argument that names the record it must be of").beside("seen"),
];

pub(super) fn load(scope: &mut Scope, definition: &Definition) -> LoadResult {
    let Definition { node, section, text_type, .. } = *definition;
    let name = scope.vouching_capture(node.at, node.text()?)?;
    let key_argument = section.read("key", |key| {
        if scope.declared.unkeyed_captures.contains(&name.as_str()) {
            let help = "capture it with a `key`, as in `{ each: …, key: …, value: … }`";
            return Err(key.at.problem(format!("`{name}` is captured with no keys")).help(help));
        }
        scope.argument(key.at, key.text()?)
    })?;
    Ok(Arc::new(Seen { name, key_argument, text_type }))
}

struct Seen {
    name: String,
    /// The argument that names the record which the value must belong to.
    key_argument: Option<String>,
    text_type: Option<TextType>,
}

impl Seen {
    fn key<'v>(&self, context: &'v MatchContext) -> Result<Option<&'v Value>, NoMatch> {
        let Some(argument) = &self.key_argument else { return Ok(None) };
        let key = context.args.get(argument).ok_or(NoMatch::Differs)?;
        if context.has_unknown_part(key) { Err(NoMatch::UNDECIDED) } else { Ok(Some(key)) }
    }

    /// The values of the record that `key` names, or with no key, all of them.
    fn part(
        &self,
        captured: &CapturedValues,
        key: Option<&Value>,
        context: &MatchContext,
    ) -> Result<CapturedPart, NoMatch> {
        let Some(key) = key else { return Ok(CapturedPart::All) };
        context.cached(self, || Ok(captured.record(digest(key, context)?)), |part| Ok(*part))
    }
}

fn digest(value: &Value, context: &MatchContext) -> Result<Digest, NoMatch> {
    context.work.spend(200)?;
    context.work.spend_on_value(value, Price::DIGEST)?;
    Ok(canonical_digest(value).0)
}

impl Test for Seen {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        let key = self.key(context)?;
        context.find_captured(&self.name, |captured| {
            let list = captured.list(self.part(captured, key, context)?);
            let Some(text_type) = self.text_type else { return Ok(list.contains(digest(value, context)?)) };
            if let Some(text) = value.as_str().filter(|_| key.is_none() && captured.is_indexed()) {
                context.work.spend_on_text(text, text_type.price())?;
                let Some(spelling) = text_type.canonical(text) else { return Ok(false) };
                return Ok(captured.index_has(IndexedBy::Spelling(text_type), &spelling, context.work)?);
            }
            let search =
                |index: &mut ListIndex| Ok(index.search(value, &list, self.text_type, context.work)?);
            context.cached(self, || Ok(ListIndex::default()), search)
        })
    }

    fn describe(&self) -> String {
        let record = self.key_argument.as_ref().map_or(String::new(), |key| format!(" for this `{key}`"));
        format!("have been captured as `{}`{record}", self.name)
    }

    fn has_values(&self) -> bool {
        true
    }

    fn list_values<'v>(&'v self, context: &'v MatchContext, values: &mut Vec<&'v Value>) -> MatchResult {
        let key = self.key(context)?;
        if let Some(captured) = context.all_captured(&self.name)? {
            let list = captured.list(self.part(captured, key, context)?);
            context.work.spend_each(list.count(), Price::READ.each)?;
            values.extend(list.values());
        }
        Ok(())
    }

    fn list_sources<'v>(&'v self, context: &'v MatchContext, sources: &mut Sources<'v>) -> MatchResult {
        let key = self.key(context)?;
        context.list_captured(&self.name, |captured| {
            if sources.uses_indexes && key.is_none() && captured.is_indexed() {
                sources.indexed_captures.push(self.name.clone());
            } else {
                sources.values.extend(captured.list(self.part(captured, key, context)?).values());
            }
            Ok(())
        })
    }
}
