//! The values that one task has captured from the fields that its policy trusts.

use std::collections::{BTreeMap, HashMap};

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::capture_index::{CaptureIndexes, IndexedBy, MAX_INDEXED_BYTES, MAX_INDEXED_VALUES};
use crate::digest::Digest;
use crate::event::{Capture, ResultRecord};
use crate::json::{self, SharedJson, canonical_digest, heap_size};
use crate::values::List;
use crate::values::hash_index::LOOKUP_STEPS;
use crate::work::{WorkBudget, WorkResult};

/// How much one task, and so one result, may capture.
const MAX_CAPTURED_VALUES: usize = 50_000;
const MAX_CAPTURED_BYTES: usize = 8 << 20;
/// Lists and objects take far more memory than their text does, so memory has a limit of its own.
const MAX_CAPTURED_MEMORY: usize = 24 << 20;

/// The memory of a value's shared box and its entry in a table.
const VALUE_MEMORY: usize = 190;
/// The memory of a key's entry in a table, and of the list of its values.
const KEY_MEMORY: usize = 110;
/// The memory that files a value under a key.
const PAIR_MEMORY: usize = 24;

#[derive(Clone, Debug, Default)]
pub struct Captures {
    by_name: HashMap<String, CapturedValues>,
    size: CaptureSize,
}

/// How much has been captured, in each of the measures that have a limit.
#[derive(Clone, Copy, Debug, Default)]
pub struct CaptureSize {
    count: usize,
    bytes: usize,
    memory: usize,
}

/// The values under one name. Values and keys are known by the digests of their canonical texts.
#[derive(Clone, Debug, Default)]
pub struct CapturedValues {
    values: IndexMap<Digest, SharedJson, RandomState>,
    /// For each key, the positions of its record's values.
    records: IndexMap<Digest, Vec<u32>, RandomState>,
    /// The same, as pairs of a record's position and a value's.
    pairs: HashSet<(u32, u32)>,
    /// The captures that outlast the user's messages, as the position of a record, if any, and of a value.
    lasting: IndexSet<(Option<u32>, u32), RandomState>,
    pub gap: Option<Gap>,
    /// The length of the values' canonical texts.
    bytes: usize,
    /// The number of the values, in which a list counts with all its items.
    items: usize,
    indexes: CaptureIndexes,
}

/// Some of the values under one name.
#[derive(Clone, Copy)]
pub struct CapturedList<'a> {
    captured: &'a CapturedValues,
    part: CapturedPart,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CapturedPart {
    All,
    /// The values of the record at this position.
    Record(usize),
    Nothing,
}

/// Why some values that the task's results held may be missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gap {
    /// The result that would have given them is unknown.
    Unknown,
    /// They were past the limits, or in a result that could not be read.
    Lost,
}

impl Captures {
    /// The captures under the names in `lasting` outlast the user's messages. With `only_lasting`, no others count.
    pub(super) fn apply_result(&mut self, result: &ResultRecord, lasting: &[String], only_lasting: bool) {
        for name in &result.unknown_captures {
            let values = self.by_name.entry(name.clone()).or_default();
            values.gap = values.gap.max(Some(Gap::Unknown));
        }
        for (name, captures) in result.captured.iter().filter(|it| !only_lasting || lasting.contains(it.0)) {
            let (values, is_lasting) =
                (self.by_name.entry(name.clone()).or_default(), lasting.contains(name));
            let mut add = |Capture { value, key }: &Capture| {
                values.add(value, key.as_deref().map(canonical_digest), is_lasting, &mut self.size)
            };
            let are_all_kept = captures.as_ref().is_some_and(|all| all.iter().all(&mut add));
            values.gap = values.gap.max((!are_all_kept).then_some(Gap::Lost));
        }
    }

    /// Only the captures that outlast the user's messages.
    pub(super) fn lasting(&self) -> Self {
        let mut kept = Self::default();
        for (name, all) in &self.by_name {
            let values = kept.by_name.entry(name.clone()).or_default();
            values.gap = all.gap;
            for &(record, position) in &all.lasting {
                let key = record.and_then(|it| all.records.get_index(it as usize)).map(|(key, _)| (*key, 0));
                let value = all.values.get_index(position as usize);
                value.map(|(_, value)| values.add(value, key, true, &mut kept.size));
            }
        }
        kept
    }

    pub fn get(&self, name: &str) -> Option<&CapturedValues> {
        self.by_name.get(name)
    }

    /// Each name that has any values, with their number, in order of name.
    pub fn counts(&self) -> BTreeMap<&str, usize> {
        let counts = self.by_name.iter().map(|(name, captured)| (name.as_str(), captured.values.len()));
        counts.filter(|(_, count)| *count > 0).collect()
    }

    /// An estimate of the bytes that the captures hold on the heap. It is at most [`MAX_CAPTURED_MEMORY`].
    pub fn memory(&self) -> usize {
        self.size.memory
    }
}

impl CaptureSize {
    /// The size with one more capture, whose value and key have `bytes` of canonical text and need so much more
    /// memory. Returns `None` if that is past a limit.
    pub fn with(self, bytes: usize, memory: usize) -> Option<Self> {
        let next = Self { count: self.count + 1, bytes: self.bytes + bytes, memory: self.memory + memory };
        (next.count <= MAX_CAPTURED_VALUES
            && next.bytes <= MAX_CAPTURED_BYTES
            && next.memory <= MAX_CAPTURED_MEMORY)
            .then_some(next)
    }
}

impl CapturedValues {
    /// `key` has the digest and the length of a record's key. Returns false if the capture is new and has no room.
    fn add(
        &mut self,
        value: &SharedJson,
        key: Option<(Digest, usize)>,
        is_lasting: bool,
        size: &mut CaptureSize,
    ) -> bool {
        let (digest, value_bytes) = canonical_digest(value);
        let (key, key_bytes) = key.unzip();
        let part = key.map_or(CapturedPart::All, |key| self.record(key));
        if !self.list(part).contains(digest) {
            let for_value =
                if self.values.contains_key(&digest) { 0 } else { VALUE_MEMORY + heap_size(value) };
            let for_key = match part {
                CapturedPart::All => 0,
                CapturedPart::Record(_) => PAIR_MEMORY,
                CapturedPart::Nothing => KEY_MEMORY + PAIR_MEMORY,
            };
            let Some(next) = size.with(value_bytes + key_bytes.unwrap_or(0), for_value + for_key) else {
                return false;
            };
            *size = next;
            let entry = self.values.entry(digest);
            let position = entry.index() as u32;
            entry.or_insert_with(|| {
                self.bytes += value_bytes;
                self.items += json::items(value).len().max(1);
                value.clone()
            });
            if let Some(record) = key.map(|key| self.records.entry(key)) {
                self.pairs.insert((record.index() as u32, position));
                record.or_default().push(position);
            }
        }
        if let Some(position) = is_lasting.then(|| self.values.get_index_of(&digest)).flatten() {
            let record = key.and_then(|key| self.records.get_index_of(&key));
            self.lasting.insert((record.map(|it| it as u32), position as u32));
        }
        true
    }

    /// Whether there are few enough values for [`Self::index_has`].
    pub fn is_indexed(&self) -> bool {
        self.items <= MAX_INDEXED_VALUES && self.bytes <= MAX_INDEXED_BYTES
    }

    /// Whether one of the values has this spelling, or is on this site.
    pub fn index_has(&self, by: IndexedBy, key: &str, work: &WorkBudget) -> WorkResult<bool> {
        work.spend(LOOKUP_STEPS)?;
        self.indexes.has(by, key, &self.list(CapturedPart::All), work)
    }

    /// The record whose key has this digest.
    pub fn record(&self, key: Digest) -> CapturedPart {
        self.records.get_index_of(&key).map_or(CapturedPart::Nothing, CapturedPart::Record)
    }

    pub fn list(&self, part: CapturedPart) -> CapturedList<'_> {
        CapturedList { captured: self, part }
    }
}

impl<'a> CapturedList<'a> {
    /// Whether it has the value with this digest.
    pub fn contains(self, value: Digest) -> bool {
        self.captured.values.get_index_of(&value).is_some_and(|position| match self.part {
            CapturedPart::All => true,
            CapturedPart::Record(record) => self.captured.pairs.contains(&(record as u32, position as u32)),
            CapturedPart::Nothing => false,
        })
    }

    pub fn values(self) -> impl Iterator<Item = &'a Value> {
        (0..self.count()).filter_map(move |position| self.get(position))
    }

    fn get(self, position: usize) -> Option<&'a Value> {
        let position =
            if self.part == CapturedPart::All { position } else { *self.of_record().get(position)? as usize };
        self.captured.values.get_index(position).map(|(_, value)| &**value)
    }

    fn of_record(self) -> &'a [u32] {
        let CapturedPart::Record(record) = self.part else { return &[] };
        self.captured.records.get_index(record).map_or(&[], |(_, positions)| positions)
    }
}

impl List for CapturedList<'_> {
    fn count(&self) -> usize {
        if self.part == CapturedPart::All { self.captured.values.len() } else { self.of_record().len() }
    }

    fn item(&self, position: usize) -> Option<&Value> {
        self.get(position)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::event::CallOutcome;
    use crate::values::TextType;

    fn add(captures: &mut Captures, pairs: impl IntoIterator<Item = (Option<Value>, Value)>) {
        let all =
            pairs.into_iter().map(|(key, value)| Capture { value: value.into(), key: key.map(Into::into) });
        let mut result = ResultRecord::new(1, CallOutcome::Completed, true);
        result.captured.insert("name".to_owned(), Some(all.collect()));
        captures.apply_result(&result, &[], false);
    }

    #[test]
    fn memory_stops_at_its_limit_and_counts_a_value_once() {
        let (mut captures, large) = (Captures::default(), |index| (None, json!([index, vec![0; 100_000]])));
        add(&mut captures, [large(0)]);
        let one = captures.memory();
        assert!(one > 100_000 * size_of::<Value>());
        add(&mut captures, [large(0)]);
        assert_eq!((captures.memory(), captures.get("name").unwrap().gap), (one, None));
        add(&mut captures, (1..4).map(large));
        assert!(captures.memory() <= MAX_CAPTURED_MEMORY);
        assert_eq!(captures.get("name").unwrap().gap, Some(Gap::Lost));
    }

    #[test]
    fn the_most_values_with_keys_of_their_own_fit() {
        let mut captures = Captures::default();
        add(
            &mut captures,
            (0..MAX_CAPTURED_VALUES).map(|index| (Some(json!(index)), json!(format!("{index:0>150}")))),
        );
        assert_eq!(captures.get("name").unwrap().gap, None);
    }

    #[test]
    fn an_index_follows_new_captures_and_costs_the_same_whether_it_is_built_or_not() {
        let (mut captures, by_email) = (Captures::default(), IndexedBy::Spelling(TextType::Email));
        let look = |captures: &Captures, by, key| {
            let work = WorkBudget::full();
            (captures.get("name").unwrap().index_has(by, key, &work).unwrap(), work.spent())
        };
        add(&mut captures, (0..5_000).map(|index| (None, json!(format!("P{index}@Example.com")))));
        let quick = captures.get("name").unwrap().index_has(by_email, "p1@example.com", &WorkBudget::quick());
        assert!(quick.is_err());
        let (_, steps) = look(&captures, by_email, "p4999@example.com");
        assert_eq!(look(&captures, by_email, "p4999@example.com"), (true, steps));
        assert_eq!(look(&captures, IndexedBy::Site, "b.org"), (false, steps));

        add(&mut captures, [(None, json!(["bob@b.org"])), (None, json!("ann@a.org"))]);
        for captures in [&captures, &captures.clone()] {
            assert_eq!(look(captures, by_email, "ann@a.org"), (true, steps));
            assert_eq!(look(captures, by_email, "bob@b.org"), (false, steps));
            assert_eq!(look(captures, IndexedBy::Site, "b.org"), (true, steps));
        }
        add(&mut captures, [(None, (0..5_000).collect())]);
        assert!(!captures.get("name").unwrap().is_indexed());
    }
}
