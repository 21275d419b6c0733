//! Evaluates matchers against a call's arguments.

use std::cmp::Ordering;

use serde_json::{Number, Value};

use super::index::Index;
use super::meaning::TextType;
use super::under::is_under;
use super::{Case, Verdict};
use crate::engine::Reason;
use crate::json;
use crate::policy::{Bound, Fields, Matcher, Others, Root, Test};

/// Why a value did not match.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Miss {
    /// It was checked, and is not what the matcher asks for.
    Differs,
    /// It could not be checked, for the reason in the verdict.
    Unchecked(Verdict),
    /// Its rule failed, as an expression may.
    Broken,
    /// It matches if a person agrees, which is for the `approval` gate.
    Ask,
}

impl Miss {
    /// Of two misses among matchers that must all hold, the one that counts.
    fn graver(self, other: Self) -> Self {
        if self == Self::Ask { other } else { self }
    }
}

/// The argument that an object's matchers tripped on.
pub(super) struct Mismatch<'a> {
    pub(super) name: &'a str,
    pub(super) how: How,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum How {
    Unnamed,
    Absent,
    Value(Miss),
}

impl Mismatch<'_> {
    pub(super) fn miss(&self) -> Miss {
        match self.how {
            How::Value(miss) => miss,
            How::Unnamed | How::Absent => Miss::Differs,
        }
    }
}

/// What the `param` and `fact` matchers under `each` compare with, made ready once for all items.
#[derive(Default)]
struct Memo<'a>(Option<foldhash::HashMap<*const Matcher, Known<'a>>>);

type Known<'a> = Result<(&'a Value, Index), Miss>;

impl<'a> Memo<'a> {
    /// Whether the value equals what `read` gives, or is in it if that is a list.
    fn holds(
        &mut self,
        matcher: &Matcher,
        value: &Value,
        read: impl Fn() -> Result<&'a Value, Miss>,
    ) -> Result<(), Miss> {
        let meaning = matcher.meaning;
        let items = |known: &'a Value| known.as_array().map_or(&[][..], Vec::as_slice);
        let test = |known, index: &Index| {
            require(same(value, known, meaning) || index.finds(value, items(known), meaning))
        };
        let Some(memo) = &mut self.0 else { return test(read()?, &Index::default()) };
        let prepare = || read().map(|known| (known, Index::of(items(known), meaning)));
        let (known, index) = memo.entry(matcher).or_insert_with(prepare).as_ref().map_err(|miss| *miss)?;
        test(known, index)
    }
}

impl<'a> Case<'a> {
    /// A field that certainly differs is reported before one that could not be checked.
    pub(super) fn fields(&self, fields: &'a Fields, object: &'a Value) -> Result<(), Mismatch<'a>> {
        self.object(fields, object, &mut Memo::default())
            .or_else(|it| if it.miss() == Miss::Ask { Ok(()) } else { Err(it) })
    }

    /// The arguments that only `ask` matches.
    pub(super) fn left_to_a_person(&self, fields: &'a Fields, args: &'a Value) -> Vec<&'a str> {
        let asks = |name: &String, matcher| {
            args.get(name).is_some_and(|it| self.matches(matcher, it, &mut Memo::default()) == Err(Miss::Ask))
        };
        fields
            .named
            .iter()
            .filter(|(name, matcher)| asks(name, matcher))
            .map(|(name, _)| name.as_str())
            .collect()
    }

    fn object(&self, fields: &'a Fields, object: &'a Value, memo: &mut Memo<'a>) -> Result<(), Mismatch<'a>> {
        let Value::Object(object) = object else { return Err(Mismatch { name: "", how: How::Absent }) };
        let (mut unchecked, mut present) = (Ok::<_, Mismatch>(()), 0);
        for (name, matcher) in &fields.named {
            let Some(value) = json::member(object, name) else {
                if matcher.optional {
                    continue;
                }
                return Err(Mismatch { name, how: How::Absent });
            };
            present += 1;
            match self.matches(matcher, value, memo) {
                Ok(()) => {}
                Err(miss @ Miss::Differs) => return Err(Mismatch { name, how: How::Value(miss) }),
                Err(_) if unchecked.as_ref().is_err_and(|it| it.miss() != Miss::Ask) => {}
                Err(miss) => unchecked = Err(Mismatch { name, how: How::Value(miss) }),
            }
        }
        if present < object.len() {
            // A tool that ignores letter case would take `Amount` for the `amount` that was checked.
            let passes_for_named =
                |name: &str| fields.named.keys().any(|named| json::same_folded(named, name));
            let mut unnamed = object.keys().filter(|name| !fields.named.contains_key(*name));
            if let Some(name) =
                unnamed.find(|name| fields.others == Others::Refused || passes_for_named(name))
            {
                return Err(Mismatch { name, how: How::Unnamed });
            }
        }
        unchecked
    }

    fn matches(&self, matcher: &'a Matcher, value: &'a Value, memo: &mut Memo<'a>) -> Result<(), Miss> {
        if matcher.optional && value.is_null() {
            return Ok(());
        }
        if self.hidden.is_some_and(|hidden| hidden.obscures(matcher, value)) {
            return Err(Miss::Unchecked(Verdict::Undecided));
        }
        let meaning = matcher.meaning;
        let has_type =
            || meaning.is_none_or(|meaning| value.as_str().and_then(|it| meaning.canonical(it)).is_some());
        match &matcher.test {
            Test::Any => require(has_type()),
            Test::In(constants, index) => require(index.finds(value, constants, meaning)),
            Test::Param(name) => memo.holds(matcher, value, || self.param(name).ok_or(Miss::Differs)),
            Test::Fact(name) => memo.holds(matcher, value, || self.fact(name, meaning)),
            Test::AtMost(bound) => require(self.compare(value.as_number(), bound)?.is_le()),
            Test::AtLeast(bound) => require(self.compare(value.as_number(), bound)?.is_ge()),
            Test::Schema(schema) => require(has_type() && schema.accepts(value)),
            Test::Under(root) => require(has_type() && value.as_str().is_some_and(|it| self.under(it, root))),
            Test::Each(each) => {
                let items = value.as_array().ok_or(Miss::Differs)?;
                if items.len() > 1 {
                    memo.0.get_or_insert_default();
                }
                all(items.iter().map(|it| self.matches(each, it, memo)))
            }
            Test::Fields(fields) => self.object(fields, value, memo).map_err(|mismatch| mismatch.miss()),
            Test::Prompt => self.in_prompt(value, meaning),
            Test::Seen { name, key } => self.was_seen(name, key.as_deref(), value, meaning),
            Test::Within(name) => self.is_within(name, value, meaning),
            Test::Without(named) => self.is_without(named, value),
            Test::Cel(expression) => require(has_type()).and_then(|()| self.satisfies(expression, value)),
            Test::Ask => Err(Miss::Ask),
            Test::Links(each) => {
                let mut links = super::prose::links(value.as_str().ok_or(Miss::Differs)?);
                links.sort_unstable();
                links.dedup();
                let links: Vec<Value> = links.into_iter().map(Value::from).collect();
                let (case, mut memo): (Case, _) = (*self, Memo(Some(Default::default())));
                all(links.iter().map(|link| case.matches(each, link, &mut memo)))
            }
            Test::AllOf(matchers) => all(matchers.iter().map(|matcher| self.matches(matcher, value, memo))),
            Test::AnyOf(matchers) => {
                let mut why = Miss::Differs;
                for matcher in matchers {
                    match self.matches(matcher, value, memo) {
                        Ok(()) => return Ok(()),
                        // A check that could not be made is no reason to ask.
                        Err(miss) if why == Miss::Differs || (why == Miss::Ask && miss != Miss::Differs) => {
                            why = miss
                        }
                        Err(_) => {}
                    }
                }
                Err(why)
            }
        }
    }

    /// Where `number` stands to a bound.
    fn compare(&self, number: Option<&Number>, bound: &'a Bound) -> Result<Ordering, Miss> {
        let bound = self.bound(bound)?;
        number.and_then(|number| json::order(number, bound)).ok_or(Miss::Differs)
    }

    fn under(&self, text: &str, root: &Root) -> bool {
        let holds = |root: &Value| root.as_str().is_some_and(|root| is_under(text, root));
        match root {
            Root::Is(root) => is_under(text, root),
            Root::Param(name) => self
                .param(name)
                .is_some_and(|it| it.as_array().map_or_else(|| holds(it), |all| all.iter().any(holds))),
        }
    }

    pub(super) fn bound(&self, bound: &'a Bound) -> Result<&'a Number, Miss> {
        match bound {
            Bound::Is(constant) => Ok(constant),
            Bound::Param(name) => self.param(name).and_then(Value::as_number).ok_or(Miss::Differs),
            // A record that holds no number neither supports the value nor contradicts it.
            Bound::Fact(name) => self
                .fact(name, None)?
                .as_number()
                .ok_or(Miss::Unchecked(Verdict::Refuse(Reason::FactUnavailable))),
        }
    }

    pub(super) fn param(&self, name: &str) -> Option<&'a Value> {
        self.task.opened.params.get(name).map(|param| &**param)
    }

    pub(super) fn fact(&self, name: &str, meaning: Option<TextType>) -> Result<&'a Value, Miss> {
        let fact = self.policy.facts.get(name).ok_or(Miss::Unchecked(Verdict::Undecided))?;
        self.facts.value(fact, meaning, self.now).map_err(Miss::Unchecked)
    }
}

pub(super) fn require(holds: bool) -> Result<(), Miss> {
    if holds { Ok(()) } else { Err(Miss::Differs) }
}

fn all(results: impl Iterator<Item = Result<(), Miss>>) -> Result<(), Miss> {
    let mut gravest = None::<Miss>;
    for miss in results.filter_map(Result::err) {
        if miss == Miss::Differs {
            return Err(miss);
        }
        gravest = Some(gravest.map_or(miss, |it| it.graver(miss)));
    }
    gravest.map_or(Ok(()), Err)
}

/// Equality, by meaning if there is one: then both are text of that type, or lists of such text.
pub(super) fn same(a: &Value, b: &Value, meaning: Option<TextType>) -> bool {
    match (meaning, a, b) {
        (None, ..) => json::equal(a, b),
        (Some(meaning), Value::String(a), Value::String(b)) => {
            meaning.canonical(a).is_some_and(|a| meaning.canonical(b).is_some_and(|b| a == b))
        }
        (Some(_), Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b, meaning))
        }
        _ => false,
    }
}
