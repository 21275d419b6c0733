//! The inputs that matchers can read while one call is decided, and what they keep for the rest of that call.

use std::any::{Any, TypeId};
use std::cell::{Cell, RefCell};
use std::ptr;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use serde_json::Value;

use super::log::{Check, CheckLog};
use super::{MatchResult, NoMatch, ValueInDoubt, require};
use crate::call::Call;
use crate::disk::DiskReader;
use crate::event::MAX_DOUBTS;
use crate::facts::{Fact, FactReadings};
use crate::ledger::LedgerReader;
use crate::state::{CapturedPart, CapturedValues, Gap, TaskState};
use crate::values::list_index::{SHORT_LIST, is_among};
use crate::values::prose::TextSearch;
use crate::values::{List, ListIndex, TextType};
use crate::work::{Price, WorkBudget};
use crate::yaml::Named;

/// How many sentences may say why a call does not match.
const MAX_CAUSES: usize = 4;

pub struct MatchContext<'a> {
    pub task: &'a TaskState,
    pub action: &'a str,
    pub args: &'a Value,
    /// The call's work budget.
    pub work: &'a WorkBudget,
    pub(crate) shared: &'a LedgerReader<'a>,
    pub(crate) disk: &'a DiskReader<'a>,
    /// How many steps `task` is above the one that makes the call.
    pub(crate) distance: usize,
    facts: &'a Named<Fact>,
    readings: &'a FactReadings,
    /// Whether the captures that were made on the authority of replaced messages are read too.
    reads_replaced: Cell<bool>,
    /// The time of the call.
    pub now: Timestamp,
    /// The addresses of the arguments whose values are unknown. A placeholder stands in each place, and
    /// it is known by its address because an agent could send the same text.
    unknown: HashSet<*const Value>,
    /// The addresses of the lists and objects around those.
    around_unknown: HashSet<*const Value>,
    /// What matchers have built, by its type and the address of its owner.
    caches: RefCell<HashMap<(TypeId, usize), Box<dyn Any>>>,
    /// The facts with several sources whose agreement has been checked.
    agreed_facts: RefCell<Vec<(Source, Result<&'a Value, NoMatch>)>>,
    text_searches: RefCell<Vec<(Source, TextSearch<'a>)>>,
    /// The names of the argument and of the fields that lead to the value which is being checked.
    place: RefCell<Vec<String>>,
    /// The values that `ask` has left to a person, in the checks that are under way.
    doubts: RefCell<Vec<ValueInDoubt>>,
    /// Sentences that say which part of a value did not match, for matchers that take a value apart. They repeat parts
    /// of the call, so this is `None` under a policy that redacts.
    causes: Option<RefCell<Vec<String>>>,
    log: Option<CheckLog>,
}

/// The inputs that are read only when a check asks for them. The record of the call keeps what was read.
pub struct CallReaders<'a> {
    pub ledgers: LedgerReader<'a>,
    pub disk: DiskReader<'a>,
}

/// The address of an input, and the type that it is read as.
type Source = (usize, Option<TextType>);

impl<'a> MatchContext<'a> {
    /// `unknown_pointers` holds a JSON Pointer to each part of `args` whose value is unknown.
    pub fn new(
        task: &'a TaskState,
        Call { action, args }: &'a Call,
        unknown_pointers: &[String],
        facts: &'a Named<Fact>,
        readings: &'a FactReadings,
        CallReaders { ledgers: shared, disk }: &'a CallReaders<'a>,
        work: &'a WorkBudget,
    ) -> Self {
        let (mut unknown, mut around_unknown) = (HashSet::default(), HashSet::default());
        for (pointer, value) in unknown_pointers.iter().filter_map(|it| Some((it, args.pointer(it)?))) {
            unknown.insert(ptr::from_ref(value));
            let around = pointer.match_indices('/').filter_map(|(end, _)| args.pointer(pointer.get(..end)?));
            around_unknown.extend(around.map(ptr::from_ref));
        }
        let (caches, agreed_facts, text_searches, place, doubts) = Default::default();
        Self {
            task,
            args,
            work,
            facts,
            readings,
            shared,
            disk,
            causes: None,
            distance: 0,
            reads_replaced: Cell::new(false),
            now: shared.now,
            unknown,
            around_unknown,
            caches,
            agreed_facts,
            text_searches,
            place,
            doubts,
            action,
            log: None,
        }
    }

    /// Makes this the context of an ancestor, which has facts of its own.
    pub(crate) fn at_distance(self, distance: usize) -> Self {
        Self { distance, ..self }
    }

    /// Runs `read` on all that the task has ever captured. A value that stops vouching does not stop being a secret.
    pub(super) fn with_replaced_captures<T>(&self, read: impl FnOnce() -> T) -> T {
        let before = self.reads_replaced.replace(true);
        let output = read();
        self.reads_replaced.set(before);
        output
    }

    pub(super) fn captured(&self, name: &str) -> Option<&'a CapturedValues> {
        self.task.captures(self.reads_replaced.get()).get(name)
    }

    /// Has every check noted, if `keeps_log` is true.
    pub(crate) fn with_log(self, keeps_log: bool) -> Self {
        Self { log: keeps_log.then(CheckLog::default), ..self }
    }

    pub(crate) fn with_causes(self, gives_causes: bool) -> Self {
        Self { causes: gives_causes.then(RefCell::default), ..self }
    }

    pub(super) fn cause_count(&self) -> usize {
        self.causes.as_ref().map_or(0, |causes| causes.borrow().len())
    }

    pub(super) fn add_cause(&self, sentence: impl FnOnce() -> String) {
        let Some(causes) = self.causes.as_ref().filter(|_| self.cause_count() < 2 * MAX_CAUSES) else {
            return;
        };
        let sentence = sentence();
        if !causes.borrow().contains(&sentence) {
            causes.borrow_mut().push(sentence);
        }
    }

    /// Returns the causes that it drops.
    pub(super) fn drop_causes_after(&self, count: usize) -> Vec<String> {
        let count = count.min(self.cause_count());
        self.causes.as_ref().map(|causes| causes.borrow_mut().split_off(count)).unwrap_or_default()
    }

    /// The causes so far, each after a space, to end a message with.
    pub(crate) fn take_causes(&self) -> String {
        self.drop_causes_after(0).iter().take(MAX_CAUSES).flat_map(|it| [" ", it]).collect()
    }

    /// Runs a check. If there is a log, `entry` describes it there, given its output and the checks inside it.
    pub(crate) fn logged<T>(&self, run: impl FnOnce() -> T, entry: impl FnOnce(&T, &[Check]) -> Check) -> T {
        match &self.log {
            None => run(),
            Some(log) => log.record(run, entry),
        }
    }

    /// Logs a finding that takes no further check.
    pub(crate) fn log(&self, entry: impl FnOnce() -> Check) {
        self.logged(|| (), |(), _| entry());
    }

    pub(crate) fn keeps_log(&self) -> bool {
        self.log.is_some()
    }

    pub(crate) fn take_log(&self) -> Vec<Check> {
        self.log.as_ref().map(CheckLog::take).unwrap_or_default()
    }

    /// Runs a check of the field or the argument of this name.
    pub(super) fn in_place<T>(&self, name: &str, check: impl FnOnce() -> T) -> T {
        self.place.borrow_mut().push(name.to_owned());
        let output = check();
        self.place.borrow_mut().pop();
        output
    }

    pub(super) fn read_place<T>(&self, read: impl FnOnce(&[String]) -> T) -> T {
        read(&self.place.borrow())
    }

    pub(super) fn doubt_count(&self) -> usize {
        self.doubts.borrow().len()
    }

    pub(super) fn add_doubt(&self, doubt: ValueInDoubt) {
        if self.doubt_count() < MAX_DOUBTS {
            self.doubts.borrow_mut().push(doubt);
        }
    }

    pub(super) fn drop_doubts_after(&self, count: usize) {
        self.doubts.borrow_mut().truncate(count);
    }

    pub(crate) fn take_doubts(&self) -> Vec<ValueInDoubt> {
        self.doubts.take()
    }

    pub fn is_unknown(&self, value: &Value) -> bool {
        !self.unknown.is_empty() && self.unknown.contains(&ptr::from_ref(value))
    }

    pub fn has_unknown_part(&self, value: &Value) -> bool {
        !self.unknown.is_empty()
            && (self.is_unknown(value) || self.around_unknown.contains(&ptr::from_ref(value)))
    }

    pub(super) fn param(&self, name: &str) -> Option<&'a Value> {
        self.task.opened.params.get(name).map(|param| &**param)
    }

    pub(super) fn fact(&self, name: &str, text_type: Option<TextType>) -> Result<&'a Value, NoMatch> {
        self.work.spend(40)?;
        let fact = self.facts.get(name).ok_or(NoMatch::UNDECIDED)?;
        let read = || {
            self.readings
                .value(fact, self.distance, text_type, self.now, self.work)?
                .map_err(NoMatch::Unchecked)
        };
        if fact.sources.len() == 1 {
            return read();
        }
        let (source, mut agreed) = ((ptr::from_ref(fact).addr(), text_type), self.agreed_facts.borrow_mut());
        if let Some((_, value)) = agreed.iter().find(|(known, _)| *known == source) {
            return *value;
        }
        let value = read();
        agreed.push((source, value));
        value
    }

    /// Passes if `find` finds the value among those captured under this name.
    pub(super) fn find_captured(
        &self,
        name: &str,
        find: impl FnOnce(&'a CapturedValues) -> Result<bool, NoMatch>,
    ) -> MatchResult {
        self.work.spend(30)?;
        match self.captured(name) {
            Some(captured) if find(captured)? => Ok(()),
            Some(captured) if captured.gap == Some(Gap::Unknown) => Err(NoMatch::UNDECIDED),
            _ => Err(NoMatch::Differs),
        }
    }

    /// Gives `list` what was captured under this name. It fails afterwards if more may have been.
    pub(super) fn list_captured(
        &self,
        name: &str,
        list: impl FnOnce(&'a CapturedValues) -> MatchResult,
    ) -> MatchResult {
        let Some(captured) = self.captured(name) else { return Ok(()) };
        self.work.spend_each(captured.list(CapturedPart::All).count(), Price::READ.each)?;
        list(captured)?;
        if captured.gap == Some(Gap::Unknown) { Err(NoMatch::UNDECIDED) } else { Ok(()) }
    }

    /// The values captured under this name, for a check that depends on what is not among them.
    pub(super) fn all_captured(&self, name: &str) -> Result<Option<&'a CapturedValues>, NoMatch> {
        let captured = self.captured(name);
        match captured.and_then(|captured| captured.gap) {
            Some(Gap::Lost) => Err(NoMatch::Broken),
            Some(Gap::Unknown) => Err(NoMatch::UNDECIDED),
            None => Ok(captured),
        }
    }

    /// Gives `use_it` what `build` makes. That is built once for each owner, which is usually the matcher itself,
    /// and kept until the call is decided. So a matcher inside `each` need not read its other inputs for each item.
    pub(super) fn cached<Owner, T: 'static, Output>(
        &self,
        owner: &Owner,
        build: impl FnOnce() -> Result<T, NoMatch>,
        use_it: impl FnOnce(&mut T) -> Result<Output, NoMatch>,
    ) -> Result<Output, NoMatch> {
        self.work.spend(60)?;
        // It is taken out while in use, so that the closures can use other caches.
        let key = (TypeId::of::<T>(), ptr::from_ref(owner).addr());
        let kept = self.caches.borrow_mut().remove(&key).and_then(|kept| kept.downcast::<T>().ok());
        let mut cache = kept.map_or_else(|| build().map(Box::new), Ok)?;
        let output = use_it(&mut cache);
        self.caches.borrow_mut().insert(key, cache);
        output
    }

    /// Whether the value stands whole in one of the texts of `owner`. All matchers share one search of those.
    pub(super) fn stands_in<Owner>(
        &self,
        value: &Value,
        text_type: Option<TextType>,
        owner: &Owner,
        texts: impl Iterator<Item = &'a str>,
    ) -> Result<bool, NoMatch> {
        let (source, mut searches) =
            ((ptr::from_ref(owner).addr(), text_type), self.text_searches.borrow_mut());
        if let Some((_, search)) = searches.iter_mut().find(|(known, _)| *known == source) {
            return Ok(search.finds(value, self.work)?);
        }
        let mut search = TextSearch::new(texts, text_type, self.work)?;
        let is_found = search.finds(value, self.work)?;
        searches.push((source, search));
        Ok(is_found)
    }

    /// Passes if the value equals `known`, or is in it if that is a list.
    pub(super) fn equals_or_is_in<Owner>(
        &self,
        matcher: &Owner,
        value: &Value,
        known: &Value,
        text_type: Option<TextType>,
    ) -> MatchResult {
        let equals = || is_among(value, [known], text_type, self.work);
        let Value::Array(items) = known else { return require(equals()?) };
        if value.as_array().is_some_and(|own| own.len() == items.len()) && equals()? {
            return Ok(());
        }
        if items.len() <= SHORT_LIST {
            return require(is_among(value, items, text_type, self.work)?);
        }
        let search =
            |index: &mut ListIndex| require(index.search(value, items.as_slice(), text_type, self.work)?);
        self.cached(matcher, || Ok(ListIndex::default()), search)
    }
}
