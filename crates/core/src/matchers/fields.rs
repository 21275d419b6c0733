//! `fields` takes an object whose fields all match. A grant's `args` and `verify` work in the same way.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Definition, LoadResult, MATCHER, MatchContext, MatchResult, Matcher, NoMatch, Reads, Scope, Test,
};
use crate::json;
use crate::values::TextType;
use crate::yaml::Shape::{MapOf, Words};
use crate::yaml::{MapKey, Named, Node, Problem, Section, SyntaxEntry, entry};

pub(super) static KEYS: [SyntaxEntry; 2] = [
    entry("fields", MapOf(&MATCHER), "is an object with these fields and no others"),
    entry("other_args", Words(&["any"]), "`any` takes the fields that `fields` does not name")
        .beside("fields"),
];

pub(super) fn load(scope: &mut Scope, definition: &Definition) -> LoadResult {
    let others = Others::load(&definition.section)?;
    Ok(Arc::new(Fields::load(scope, definition.node.entries()?, others, definition.text_type)?))
}

pub struct Fields {
    pub named: Named<Matcher>,
    pub others: Others,
}

/// What happens to the fields that are not named.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Others {
    Refused,
    Any,
}

/// The field that kept an object from matching.
pub struct Mismatch<'a> {
    pub name: &'a str,
    pub kind: MismatchKind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum MismatchKind {
    Unnamed,
    Absent,
    Value(NoMatch),
}

impl Others {
    pub fn load(section: &Section) -> Result<Self, Problem> {
        Ok(section.read("other_args", |node| node.choice(&[("any", Self::Any)]))?.unwrap_or(Self::Refused))
    }
}

impl Mismatch<'_> {
    pub fn cause(&self) -> NoMatch {
        if let MismatchKind::Value(cause) = self.kind { cause } else { NoMatch::Differs }
    }
}

impl Fields {
    pub fn load(
        scope: &mut Scope,
        entries: &[(MapKey, Node)],
        others: Others,
        text_type: Option<TextType>,
    ) -> Result<Self, Problem> {
        let mut named = Named::<Matcher>::default();
        for (MapKey { at, name }, node) in entries {
            if let Some(twin) = named.keys().find(|other| json::same_folded(other, name)) {
                return Err(at.problem(format!("`{name}` and `{twin}` differ only in letter case")));
            }
            named.insert(name.clone(), scope.field_matcher(node, text_type)?);
        }
        Ok(Self { named, others })
    }

    /// Checks the call's arguments. One that is left to a person passes here.
    pub fn check_arguments<'v>(&'v self, context: &'v MatchContext) -> Result<(), Mismatch<'v>> {
        self.check_object(context.args, context)
            .or_else(|it| if it.cause() == NoMatch::Ask { Ok(()) } else { Err(it) })
    }

    /// The names of the call's arguments that only `ask` matches.
    pub fn left_to_a_person(&self, context: &MatchContext) -> impl Iterator<Item = &str> {
        self.named.iter().filter_map(|(name, matcher)| {
            (matcher.check(context.args.get(name)?, context) == Err(NoMatch::Ask)).then_some(name.as_str())
        })
    }

    /// A field that certainly differs is reported before one that could not be checked.
    fn check_object<'v>(&'v self, value: &'v Value, context: &MatchContext) -> Result<(), Mismatch<'v>> {
        let object = value.as_object().ok_or(Mismatch { name: "", kind: MismatchKind::Absent })?;
        let (mut unchecked, mut present) = (Ok::<_, Mismatch>(()), 0);
        for (name, matcher) in &self.named {
            let Some(field) = json::member(object, name) else {
                if matcher.optional {
                    continue;
                }
                return Err(Mismatch { name, kind: MismatchKind::Absent });
            };
            present += 1;
            let Err(cause) = matcher.check(field, context) else { continue };
            let mismatch = Err(Mismatch { name, kind: MismatchKind::Value(cause) });
            if cause == NoMatch::Differs {
                return mismatch;
            }
            if unchecked.as_ref().err().is_none_or(|earlier| earlier.cause() == NoMatch::Ask) {
                unchecked = mismatch;
            }
        }
        if present < object.len() {
            // A tool that ignores letter case would take `Amount` for the `amount` that was checked.
            let looks_named = |name: &str| self.named.keys().any(|named| json::same_folded(named, name));
            let mut unnamed = object.keys().filter(|name| !self.named.contains_key(*name));
            if let Some(name) = unnamed.find(|name| self.others == Others::Refused || looks_named(name)) {
                return Err(Mismatch { name, kind: MismatchKind::Unnamed });
            }
        }
        unchecked
    }
}

impl Test for Fields {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        self.check_object(value, context).map_err(|mismatch| mismatch.cause())
    }

    fn describe(&self) -> String {
        let fields: Vec<_> =
            self.named.iter().map(|(name, it)| format!("`{name}` must {}", it.describe())).collect();
        format!("be an object in which {}", fields.join(", and "))
    }

    fn reads(&self) -> Reads {
        Reads::Structure
    }
}
