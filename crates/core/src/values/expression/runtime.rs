//! The functions that a [rewritten](super::metering) expression calls to pay for its work.

use std::cell::RefCell;

use cel::common::types::{
    CelBool, CelBytes, CelDouble, CelInt, CelList, CelMap, CelNull, CelString, CelUInt,
};
use cel::common::value::{CowVal, Val};
use cel::{ExecutionError, FunctionContext};
use foldhash::HashMap;

use super::re2::Pattern;
use crate::values::hash_index::{ENTRY_STEPS, HashIndex, LOOKUP_STEPS, hash, hash_number};
use crate::values::list_index::SHORT_LIST;
use crate::work::{OutOfSteps, Price, WorkBudget, WorkResult};

pub(super) const READ: &str = "@read";
pub(super) const COPY: &str = "@copy";
pub(super) const TEXT: &str = "@text";
pub(super) const FORMAT: &str = "@format";
pub(super) const SIZE: &str = "@size";
pub(super) const KEY: &str = "@key";
pub(super) const LOOP: &str = "@loop";
pub(super) const IN: &str = "@contains";
pub(super) const MATCHES: &str = "@matches";
pub(super) const MATCHES_LITERAL: &str = "@matches_literal";

/// An operator that fails puts a copy of its operands into the error, so reading costs as much as one copy.
const READ_PRICE: Price = Price::new(60, 2, 0);
const COPY_PRICE: Price = Price::new(150, 4, 0);
/// Going through a text one character at a time, and making another that is up to twice as long.
pub(super) const TEXT_PRICE: Price = Price::new(60, 8, 0);
/// A number can be written with 400 exact digits, and a text in hexadecimal.
const FORMAT_PRICE: Price = Price::new(20_000, 100, 0);
const COMPARE_PRICE: Price = Price::new(35, 0, 0);

/// What the evaluations of one expression share while one call is decided.
#[derive(Default)]
pub struct EvaluationCache {
    /// The patterns that are not literals. One that is not valid is `None`.
    patterns: HashMap<String, Option<Pattern>>,
    /// The lists of `in`, by their numbers. A list has no index until it is searched a second time.
    lists: HashMap<i64, Option<HashIndex<usize>>>,
}

thread_local! {
    // The interpreter's functions cannot borrow from its caller, so `run` puts what they need here.
    static WORK: WorkBudget = const { WorkBudget::new(0) };
    static CACHE: RefCell<EvaluationCache> = RefCell::default();
}

/// Runs an evaluation. It fails if the budget ran out, even if the expression went on to ignore that error.
pub(super) fn run<T>(
    cache: &mut EvaluationCache,
    work: &WorkBudget,
    evaluate: impl FnOnce() -> T,
) -> WorkResult<T> {
    WORK.with(|lent| {
        lent.reset(work.left());
        CACHE.with_borrow_mut(|lent| std::mem::swap(lent, cache));
        let output = evaluate();
        CACHE.with_borrow_mut(|lent| std::mem::swap(lent, cache));
        work.take_over(lent).map(|()| output)
    })
}

/// The operands are valid, or the function fails. It fails in the same way if the budget runs out.
pub(super) struct Failure;

impl From<OutOfSteps> for Failure {
    fn from(_: OutOfSteps) -> Self {
        Self
    }
}

impl From<Failure> for ExecutionError {
    fn from(_: Failure) -> Self {
        Self::InternalError(String::new())
    }
}

pub(super) type Outcome<'b, 'v> = Result<CowVal<'b, 'v>, Failure>;
pub(super) type Function = Box<
    dyn for<'b, 'v> Fn(&mut FunctionContext<'b, 'v>) -> Result<CowVal<'b, 'v>, ExecutionError> + Send + Sync,
>;

/// `patterns` are the expression's literal patterns.
pub(super) fn functions(patterns: Vec<Pattern>) -> impl IntoIterator<Item = (&'static str, Function)> {
    let payment = |price| function(move |value, _, work| Ok(pay(&*value, price, work).map(|()| value)?));
    [
        (READ, payment(READ_PRICE)),
        (COPY, payment(COPY_PRICE)),
        (TEXT, payment(TEXT_PRICE)),
        (FORMAT, payment(FORMAT_PRICE)),
        (
            SIZE,
            function(|value, _, work| {
                Ok(work.spend_on_text(text(&*value).unwrap_or_default(), Price::READ).map(|()| value)?)
            }),
        ),
        (KEY, function(key)),
        (LOOP, function(start_loop)),
        (IN, function(contains)),
        (MATCHES, function(matches)),
        (
            MATCHES_LITERAL,
            function(move |value, rest, work| {
                let pattern = patterns.get(number(rest.first())? as usize).ok_or(Failure)?;
                Ok(flag(pattern.is_match(text(&*value)?, work)?))
            }),
        ),
    ]
}

/// `body` is given the first operand, and the others.
pub(super) fn function<F>(body: F) -> Function
where
    F: for<'b, 'v> Fn(CowVal<'b, 'v>, &[CowVal<'b, 'v>], &WorkBudget) -> Outcome<'b, 'v>
        + Send
        + Sync
        + 'static,
{
    Box::new(move |call| {
        let first = (!call.args.is_empty()).then(|| call.args.remove(0)).ok_or(Failure);
        Ok(first.and_then(|first| WORK.with(|work| body(first, &call.args, work)))?)
    })
}

fn pay(value: &dyn Val, price: Price, work: &WorkBudget) -> WorkResult {
    if let Some(list) = value.downcast_ref::<CelList>() {
        work.spend(price.each)?;
        list.iter().try_for_each(|item| pay(item.as_ref(), price, work))
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        work.spend_each(map.len() + 2, price.each + 70)?;
        map.inner().iter().try_for_each(|(key, item)| {
            pay(key.inner(), Price { byte: price.byte.max(1), ..price }, work)?;
            pay(item.as_ref(), price, work)
        })
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        work.spend(price.each + (price.byte + 1) * bytes.len() as u64)
    } else {
        work.spend_on_text(text(value).unwrap_or_default(), price)
    }
}

/// Pays for hashing a key. A list that is given a fraction as an index copies itself into the error, so a number
/// that no list or map can have becomes null, which fails at no cost.
fn key<'b, 'v>(key: CowVal<'b, 'v>, _: &[CowVal<'b, 'v>], work: &WorkBudget) -> Outcome<'b, 'v> {
    work.spend_on_text(text(&*key).unwrap_or_default(), READ_PRICE)?;
    Ok(match key.downcast_ref::<CelDouble>().map(|number| *number.inner()) {
        Some(number) if number.fract() == 0.0 && number.abs() < i64::MAX as f64 => key,
        Some(number) if (i64::MAX as f64..u64::MAX as f64).contains(&number) => {
            CowVal::owned(CelUInt::from(number as u64))
        }
        Some(_) => CowVal::owned(CelNull),
        None => key,
    })
}

/// Pays for every turn of a loop, each of which copies its item. A map's keys come in a random order, so they are
/// sorted, or else a loop that ends early would cost more steps on one run than on another.
fn start_loop<'b, 'v>(range: CowVal<'b, 'v>, rest: &[CowVal<'b, 'v>], work: &WorkBudget) -> Outcome<'b, 'v> {
    let turn = number(rest.first())?.cast_unsigned();
    if let Some(map) = range.downcast_ref::<CelMap>() {
        work.spend_each(map.len(), turn + 3 * ENTRY_STEPS)?;
        map.keys().try_for_each(|key| pay(key.inner(), COPY_PRICE, work))?;
        let mut keys: Vec<_> = map.keys().collect();
        keys.sort_unstable();
        let keys: Vec<_> = keys.into_iter().map(|key| key.inner().clone_as_boxed()).collect();
        return Ok(CowVal::owned(CelList::from(keys)));
    }
    work.spend_each(range.downcast_ref::<CelList>().ok_or(Failure)?.len(), turn)?;
    pay(&*range, READ_PRICE, work)?;
    Ok(range)
}

/// The operator `in`. Its last operand is the list's number, or zero if the list may change.
fn contains<'b, 'v>(wanted: CowVal<'b, 'v>, rest: &[CowVal<'b, 'v>], work: &WorkBudget) -> Outcome<'b, 'v> {
    let (container, number) = (rest.first().ok_or(Failure)?, number(rest.get(1))?);
    pay(&*wanted, READ_PRICE, work)?;
    let Some(list) = container.downcast_ref::<CelList>() else {
        return container.as_container().and_then(|it| it.contains(&*wanted).ok()).map(flag).ok_or(Failure);
    };
    let is_among = |positions: &mut dyn Iterator<Item = usize>| {
        for item in positions.filter_map(|position| list.inner().get(position)) {
            pay(item.as_ref(), COMPARE_PRICE, work)?;
            if item.equals(&*wanted) {
                return Ok(flag(true));
            }
        }
        Ok(flag(false))
    };
    if number == 0 || list.len() <= SHORT_LIST {
        return is_among(&mut (0..list.len()));
    }
    CACHE.with_borrow_mut(|cache| {
        let Some(index) = cache.lists.get_mut(&number) else {
            cache.lists.insert(number, None);
            return is_among(&mut (0..list.len()));
        };
        if index.is_none() {
            work.spend_each(list.len(), ENTRY_STEPS)?;
            pay(&**container, COMPARE_PRICE, work)?;
            *index = Some(HashIndex::new(list.iter().map(|item| hash_of(item.as_ref())).zip(0..).collect()));
        }
        work.spend(LOOKUP_STEPS)?;
        is_among(&mut index.iter().flat_map(|index| index.get(hash_of(&*wanted))).copied())
    })
}

/// Values that are equal have the same hash.
fn hash_of(value: &dyn Val) -> u64 {
    if let Some(list) = value.downcast_ref::<CelList>() {
        return list.iter().fold(1, |all, item| hash((all, hash_of(item.as_ref()))));
    }
    if let Some(map) = value.downcast_ref::<CelMap>() {
        let entries =
            map.inner().iter().map(|(key, item)| hash((hash_of(key.inner()), hash_of(item.as_ref()))));
        return entries.fold(2, u64::wrapping_add);
    }
    as_double(value).map_or_else(|| hash(text(value).ok()), hash_number)
}

/// The function `matches`, with a pattern that is not a literal.
fn matches<'b, 'v>(value: CowVal<'b, 'v>, rest: &[CowVal<'b, 'v>], work: &WorkBudget) -> Outcome<'b, 'v> {
    let (value, source) = (text(&*value)?, text(&**rest.first().ok_or(Failure)?)?);
    work.spend_on_text(source, READ_PRICE)?;
    CACHE.with_borrow_mut(|cache| {
        if !cache.patterns.contains_key(source) {
            cache.patterns.insert(source.to_owned(), Pattern::of_call(source, work)?);
        }
        let pattern = cache.patterns.get(source).and_then(Option::as_ref).ok_or(Failure)?;
        Ok(flag(pattern.is_match(value, work)?))
    })
}

/// Returns a number of any type as the nearest double.
pub(super) fn as_double(value: &dyn Val) -> Option<f64> {
    (value.downcast_ref::<CelInt>().map(|number| *number.inner() as f64))
        .or_else(|| value.downcast_ref::<CelUInt>().map(|number| *number.inner() as f64))
        .or_else(|| value.downcast_ref::<CelDouble>().map(|number| *number.inner()))
}

pub(super) fn text<'b>(value: &'b (dyn Val + '_)) -> Result<&'b str, Failure> {
    value.downcast_ref::<CelString>().map(CelString::inner).ok_or(Failure)
}

pub(super) fn number(value: Option<&CowVal>) -> Result<i64, Failure> {
    value.and_then(|it| it.downcast_ref::<CelInt>()).map(|number| *number.inner()).ok_or(Failure)
}

fn flag<'b, 'v>(holds: bool) -> CowVal<'b, 'v> {
    CowVal::owned(CelBool::from(holds))
}
