//! `fields` takes an object whose fields all match. A grant's `args` and `verify` work in the same way.

use std::sync::Arc;

use foldhash::HashSet;
use serde_json::{Map, Value};

use super::ask::{ValueInDoubt, ask_about};
use super::{
    Check, CheckOutcome, CheckSubject, Definition, LoadResult, MATCHER, MatchContext, MatchResult, Matcher,
    NoMatch, Reads, Scope, Test,
};
use crate::json;
use crate::values::TextType;
use crate::values::list_index::SHORT_LIST;
use crate::work::{OutOfSteps, Price};
use crate::yaml::Shape::{MapOf, Words};
use crate::yaml::{MapKey, Named, Node, Position, Problem, Section, SyntaxEntry, entry};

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
    /// The names, with their letter case folded.
    folded: HashSet<String>,
    /// The positions of the matchers that contain `ask`, in order.
    asking: Vec<usize>,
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
    /// The fields match, but the grant's `if` could not be checked.
    Condition(NoMatch),
}

impl Others {
    pub fn load(section: &Section) -> Result<Self, Problem> {
        Ok(section.read("other_args", |node| node.choice(&[("any", Self::Any)]))?.unwrap_or(Self::Refused))
    }
}

impl Mismatch<'_> {
    pub fn cause(&self) -> NoMatch {
        match self.kind {
            MismatchKind::Value(cause) | MismatchKind::Condition(cause) => cause,
            MismatchKind::Unnamed | MismatchKind::Absent => NoMatch::Differs,
        }
    }
}

impl CheckOutcome {
    /// The outcome of [`Fields::check_arguments`], which made the checks in `parts`.
    pub(crate) fn of_arguments(result: &Result<(), Mismatch>, parts: &[Check]) -> Self {
        match result {
            Err(mismatch) => Err(mismatch.cause()).into(),
            Ok(()) if parts.iter().any(|part| part.outcome == Self::Asks) => Self::Asks,
            Ok(()) => Self::Passed,
        }
    }
}

impl From<OutOfSteps> for Mismatch<'_> {
    fn from(out_of_steps: OutOfSteps) -> Self {
        Self { name: "", kind: MismatchKind::Value(out_of_steps.into()) }
    }
}

impl Fields {
    pub fn load(
        scope: &mut Scope,
        entries: &[(MapKey, Node)],
        others: Others,
        text_type: Option<TextType>,
    ) -> Result<Self, Problem> {
        let (mut named, mut folded, mut asking) =
            (Named::<Matcher>::default(), HashSet::default(), Vec::new());
        for (MapKey { at, name }, node) in entries {
            if !folded.insert(json::fold(name).collect())
                && let Some(twin) = named.keys().find(|other| json::same_folded(other, name))
            {
                return Err(at.problem(format!("`{name}` and `{twin}` differ only in letter case")));
            }
            let asked_before = std::mem::take(&mut scope.asks);
            let matcher = scope.field_matcher(node, text_type)?;
            asking.extend(scope.asks.then_some(named.len()));
            scope.asks |= asked_before;
            named.insert(name.clone(), matcher);
        }
        Ok(Self { named, others, folded, asking })
    }

    /// Whether the matcher of this field contains `ask`.
    pub fn may_ask_about(&self, name: &str) -> bool {
        self.named.get_index_of(name).is_some_and(|position| self.asking.contains(&position))
    }

    /// Checks the call's arguments. One that is left to a person passes here.
    pub fn check_arguments<'v>(&'v self, context: &'v MatchContext) -> Result<(), Mismatch<'v>> {
        if context.is_unknown(context.args) {
            let takes_any = self.named.is_empty() && self.others == Others::Any;
            let undecided = Mismatch { name: "", kind: MismatchKind::Value(NoMatch::UNDECIDED) };
            return if takes_any { Ok(()) } else { Err(undecided) };
        }
        let check_asking = |matcher: &Matcher, argument: &Value| check_once(matcher, argument, context).0;
        self.check_object(context.args, context, check_asking)
            .or_else(|it| if it.cause() == NoMatch::Ask { Ok(()) } else { Err(it) })
    }

    /// Checks the call's arguments for a capture. No word of a person counts here.
    pub fn check_unaided(&self, context: &MatchContext) -> MatchResult {
        context.in_place("trusts", || Test::check(self, context.args, context))
    }

    /// The call's arguments that only `ask` matches, each with the values in it that are in doubt.
    pub fn left_to_a_person(
        &self,
        context: &MatchContext,
    ) -> impl Iterator<Item = (&str, Vec<ValueInDoubt>)> {
        self.asking.iter().filter_map(|position| {
            let (name, matcher) = self.named.get_index(*position)?;
            let argument = context.args.get(name)?;
            let (result, doubts) = context.in_place(name, || check_once(matcher, argument, context));
            (result == Err(NoMatch::Ask)).then_some((name.as_str(), doubts))
        })
    }

    /// Checks the call's arguments as if every matcher ended in `ask`, with the values in doubt filed under `place`.
    /// Returns the arguments that are left to a person, or an error if no answer could make the call match.
    pub fn check_or_ask(
        &self,
        place: &str,
        context: &MatchContext,
    ) -> Result<Vec<(&str, ValueInDoubt)>, NoMatch> {
        let object = context.args.as_object().ok_or(NoMatch::UNDECIDED)?;
        self.check_unnamed(object, context).map_err(|mismatch| mismatch.cause())?;
        let mut in_doubt = Vec::new();
        for (name, matcher) in &self.named {
            let argument = json::member(object, name);
            let result = context.in_place(place, || {
                context.in_place(name, || {
                    let result = logged_field(name, matcher, argument, context, || {
                        matcher.check_if_present(argument, context)
                    });
                    drop(context.take_doubts());
                    match (result, argument) {
                        (Ok(()) | Err(NoMatch::UNDECIDED | NoMatch::TOO_LARGE), _) | (_, None) => result,
                        (_, Some(argument)) => ask_about(argument, None, context),
                    }
                })
            });
            match result {
                Err(NoMatch::Ask) => {
                    in_doubt.extend(context.take_doubts().into_iter().map(|it| (name.as_str(), it)))
                }
                other => other?,
            }
        }
        Ok(in_doubt)
    }

    /// Makes `any` need its field too. Only `optional: true` then lets a field be left out.
    pub fn require_presence(mut self, entries: &[(MapKey, Node)]) -> Self {
        for (matcher, (_, node)) in self.named.values_mut().zip(entries) {
            matcher.optional &= !node.is_word("any");
        }
        self
    }

    /// A field that certainly differs is reported before one that could not be checked. `check_asking` runs the
    /// matchers that contain `ask`.
    fn check_object<'v>(
        &'v self,
        value: &'v Value,
        context: &MatchContext,
        check_asking: impl Fn(&Matcher, &Value) -> MatchResult,
    ) -> Result<(), Mismatch<'v>> {
        let object = value.as_object().ok_or(Mismatch { name: "", kind: MismatchKind::Absent })?;
        let (mut unchecked, mut present) = (Ok::<_, Mismatch>(()), 0);
        for (position, (name, matcher)) in self.named.iter().enumerate() {
            context.work.spend(30 + name.len() as u64)?;
            let Some(field) = json::member(object, name) else {
                if matcher.optional {
                    continue;
                }
                context.log(|| {
                    Check::new(CheckSubject::MissingField(name.clone()), matcher.at, CheckOutcome::Failed)
                });
                return Err(Mismatch { name, kind: MismatchKind::Absent });
            };
            present += 1;
            let result = logged_field(name, matcher, Some(field), context, || {
                match self.asking.binary_search(&position) {
                    Ok(_) => context.in_place(name, || check_asking(matcher, field)),
                    Err(_) => matcher.check(field, context),
                }
            });
            let Err(cause) = result else { continue };
            let mismatch = Err(Mismatch { name, kind: MismatchKind::Value(cause) });
            if cause == NoMatch::Differs {
                return mismatch;
            }
            if unchecked.as_ref().err().is_none_or(|earlier| earlier.cause() == NoMatch::Ask) {
                unchecked = mismatch;
            }
        }
        if present < object.len() {
            self.check_unnamed(object, context)?;
        }
        unchecked
    }

    fn check_unnamed<'v>(
        &self,
        object: &'v Map<String, Value>,
        context: &MatchContext,
    ) -> Result<(), Mismatch<'v>> {
        if self.others == Others::Any && self.named.is_empty() {
            return Ok(());
        }
        // A tool that ignores letter case would take `Amount` for the `amount` that was checked.
        let looks_named = |name: &str| {
            if self.named.len() <= SHORT_LIST && name.is_ascii() {
                return self.named.keys().any(|named| json::same_folded(named, name));
            }
            self.folded.contains(&json::fold(name).collect::<String>())
        };
        for name in object.keys() {
            context.work.spend_on_text(name, Price::new(80, 4, 50))?;
            let is_suspect = self.others == Others::Refused || looks_named(name);
            if is_suspect && !self.named.contains_key(name) {
                let subject = || CheckSubject::UnnamedField(name.clone());
                context.log(|| Check::new(subject(), Position::default(), CheckOutcome::Failed));
                return Err(Mismatch { name, kind: MismatchKind::Unnamed });
            }
        }
        Ok(())
    }
}

fn logged_field(
    name: &str,
    matcher: &Matcher,
    value: Option<&Value>,
    context: &MatchContext,
    check: impl FnOnce() -> MatchResult,
) -> MatchResult {
    let subject = if value.is_some() { CheckSubject::Field } else { CheckSubject::MissingField };
    context.logged(check, |result, _| Check::new(subject(name.to_owned()), matcher.at, *result))
}

/// Checks an argument whose matcher may ask a person. The `approval` gate needs the result again, so it is kept.
fn check_once(
    matcher: &Matcher,
    argument: &Value,
    context: &MatchContext,
) -> (MatchResult, Vec<ValueInDoubt>) {
    let check = || Ok((matcher.check(argument, context), context.take_doubts()));
    let copy = |kept: &mut (MatchResult, Vec<ValueInDoubt>)| Ok(kept.clone());
    context.cached(matcher, check, copy).unwrap_or_else(|why| (Err(why), Vec::new()))
}

impl Test for Fields {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        self.check_object(value, context, |matcher, field| matcher.check(field, context))
            .map_err(|mismatch| mismatch.cause())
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
