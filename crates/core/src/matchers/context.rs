//! The inputs that matchers can read while one call is decided, and the work budget that they share.

use std::cell::RefCell;
use std::ptr;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use serde_json::Value;

use super::{MatchResult, NoMatch, require};
use crate::facts::{Fact, FactReadings};
use crate::state::{CapturedValues, Gap, TaskState};
use crate::values::{ListIndex, TextType, same};
use crate::verdict::{Reason, Verdict};
use crate::work::WorkBudget;
use crate::yaml::Named;

pub struct MatchContext<'a> {
    pub task: &'a TaskState,
    pub args: &'a Value,
    facts: &'a Named<Fact>,
    readings: &'a FactReadings,
    now: Timestamp,
    /// The addresses of the arguments whose values are unknown. A placeholder stands in each place, and
    /// it is known by its address because an agent could send the same text.
    unknown: HashSet<*const Value>,
    pub work: &'a WorkBudget,
    /// Lists that are indexed once for all the items of a loop, by the address of the matcher that reads them.
    indexes: RefCell<Option<HashMap<usize, IndexedList<'a>>>>,
}

type IndexedList<'a> = Result<(&'a Value, ListIndex), NoMatch>;

impl<'a> MatchContext<'a> {
    /// `unknown` holds a JSON Pointer to each part of `args` whose value is unknown.
    pub fn new(
        task: &'a TaskState,
        args: &'a Value,
        unknown: &[String],
        facts: &'a Named<Fact>,
        readings: &'a FactReadings,
        now: Timestamp,
        work: &'a WorkBudget,
    ) -> Self {
        let unknown = unknown.iter().filter_map(|pointer| args.pointer(pointer)).map(ptr::from_ref).collect();
        Self { task, args, facts, readings, now, unknown, work, indexes: RefCell::default() }
    }

    pub(super) fn spend(&self, steps: u64) -> MatchResult {
        self.work.spend(steps).map_err(|_| NoMatch::Unchecked(Verdict::Refuse(Reason::TooLarge)))
    }

    pub(super) fn is_unknown(&self, value: &Value) -> bool {
        self.unknown.contains(&ptr::from_ref(value))
    }

    pub fn has_unknown_part(&self, value: &Value) -> bool {
        !self.unknown.is_empty()
            && (self.is_unknown(value) || crate::json::children(value).any(|it| self.has_unknown_part(it)))
    }

    pub(super) fn param(&self, name: &str) -> Option<&'a Value> {
        self.task.opened.params.get(name).map(|param| &**param)
    }

    pub(super) fn fact(&self, name: &str, text_type: Option<TextType>) -> Result<&'a Value, NoMatch> {
        let fact = self.facts.get(name).ok_or(NoMatch::UNDECIDED)?;
        self.readings.value(fact, text_type, self.now).map_err(NoMatch::Unchecked)
    }

    /// Passes if `find` finds the value among those captured under this name.
    pub(super) fn find_captured(
        &self,
        name: &str,
        find: impl FnOnce(&CapturedValues) -> bool,
    ) -> MatchResult {
        match self.task.captures.get(name) {
            Some(captured) if find(captured) => Ok(()),
            Some(captured) if captured.gap == Some(Gap::Unknown) => Err(NoMatch::UNDECIDED),
            _ => Err(NoMatch::Differs),
        }
    }

    /// All the values captured under this name, for a check that depends on what is not among them.
    pub(super) fn all_captured(&self, name: &str, key: Option<&Value>) -> Result<Vec<&'a Value>, NoMatch> {
        let Some(captured) = self.task.captures.get(name) else { return Ok(Vec::new()) };
        match captured.gap {
            Some(Gap::Lost) => Err(NoMatch::Broken),
            Some(Gap::Unknown) => Err(NoMatch::UNDECIDED),
            None => Ok(captured.values(key).collect()),
        }
    }

    /// How many bytes are captured under this name.
    pub(super) fn captured_size(&self, name: &str) -> u64 {
        self.task.captures.get(name).map_or(0, |captured| captured.bytes as u64)
    }

    /// Announces that matchers will run for many items, so that lists are now worth indexing.
    pub(super) fn start_loop(&self) {
        self.indexes.borrow_mut().get_or_insert_default();
    }

    /// Passes if the value equals what `read` gives, or is in it if that is a list.
    pub(super) fn equals_or_is_in<T>(
        &self,
        matcher: &T,
        value: &Value,
        text_type: Option<TextType>,
        read: impl Fn() -> Result<&'a Value, NoMatch>,
    ) -> MatchResult {
        let items = |known: &'a Value| known.as_array().map_or(&[][..], Vec::as_slice);
        let test = |known, index: &ListIndex| {
            require(same(value, known, text_type) || index.finds(value, items(known), text_type))
        };
        let Some(indexes) = &mut *self.indexes.borrow_mut() else {
            return test(read()?, &ListIndex::default());
        };
        let build = || read().map(|known| (known, ListIndex::of(items(known), text_type)));
        let indexed = indexes.entry(ptr::from_ref(matcher).addr()).or_insert_with(build);
        indexed.as_ref().map_err(|why| *why).and_then(|(known, index)| test(known, index))
    }
}
