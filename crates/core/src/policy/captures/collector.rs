//! Gathers what one result gives under one name, within the limits on captures.

use foldhash::HashSet;
use serde_json::Value;

use super::{CaptureRule, TooMuch};
use crate::digest::Digest;
use crate::event::Capture;
use crate::json::{self, SharedJson, canonical_digest, heap_size};
use crate::state::CaptureSize;
use crate::work::{Price, WorkBudget};

/// Looking a selected value up among those that the result has already given.
const LOOKUP_STEPS: u64 = 150;

/// It fails as soon as a limit is passed, and copies a value only once that is known to be new and to fit.
pub(super) struct Collector<'a> {
    work: &'a WorkBudget,
    /// The size of the result's captures under all names. It is `None` once it has passed a limit.
    size: &'a mut Option<CaptureSize>,
    /// The digests of each capture's key and value.
    known: HashSet<(Option<Digest>, Digest)>,
    pub(super) captures: Vec<Capture>,
    /// Whether a condition needed an input that is unknown.
    pub(super) may_lack_values: bool,
}

/// The key of one record.
struct RecordKey<'r> {
    value: &'r Value,
    digest: Digest,
    bytes: usize,
    /// The copy that the record's captures share.
    copy: Option<SharedJson>,
}

impl<'a> Collector<'a> {
    pub(super) fn new(work: &'a WorkBudget, size: &'a mut Option<CaptureSize>) -> Self {
        Self { work, size, known: HashSet::default(), captures: Vec::new(), may_lack_values: false }
    }

    /// Captures from the nodes that were selected in one record. A list stands for its items.
    pub(super) fn add_record(
        &mut self,
        rule: &CaptureRule,
        nodes: Vec<&Value>,
        key: Option<&Value>,
    ) -> Result<(), TooMuch> {
        let key = key.map(|value| {
            self.digest(value).map(|(digest, bytes)| RecordKey { value, digest, bytes, copy: None })
        });
        let mut key = key.transpose()?;
        self.work.spend_each(nodes.iter().map(|node| json::items(node).len()).sum(), Price::READ.each)?;
        let mut items = nodes.into_iter().flat_map(json::items).filter(|item| !item.is_null());
        let Some(finder) = &rule.finder else {
            if rule.only_one && !self.are_all_equal(items.clone())? {
                return Ok(());
            }
            return items.try_for_each(|item| self.add(item, key.as_mut()));
        };
        let mut found = Vec::new();
        items.try_for_each(|item| finder.search(item, self.work, &mut found))?;
        if rule.only_one && !self.are_all_equal(found.iter().filter_map(|forms| forms.first()))? {
            return Ok(());
        }
        found.iter().flatten().try_for_each(|value| self.add(value, key.as_mut()))
    }

    fn are_all_equal<'v>(&self, mut values: impl Iterator<Item = &'v Value>) -> Result<bool, TooMuch> {
        let first = values.next().map(|value| self.digest(value)).transpose()?;
        values.try_fold(true, |are_equal, value| Ok(are_equal && Some(self.digest(value)?) == first))
    }

    fn add(&mut self, value: &Value, key: Option<&mut RecordKey>) -> Result<(), TooMuch> {
        let size = self.size.ok_or(TooMuch)?;
        let (digest, bytes) = self.digest(value)?;
        if !self.known.insert((key.as_ref().map(|key| key.digest), digest)) {
            return Ok(());
        }
        let key_bytes = key.as_ref().map_or(0, |key| key.bytes);
        let key_memory = key.as_ref().filter(|key| key.copy.is_none()).map_or(0, |key| heap_size(key.value));
        *self.size = size.with(bytes + key_bytes, heap_size(value) + key_memory);
        self.size.ok_or(TooMuch)?;
        let key = key.map(|key| key.copy.get_or_insert_with(|| key.value.clone().into()).clone());
        self.captures.push(Capture { value: value.clone().into(), key });
        Ok(())
    }

    fn digest(&self, value: &Value) -> Result<(Digest, usize), TooMuch> {
        self.work.spend(LOOKUP_STEPS)?;
        self.work.spend_on_value(value, Price::DIGEST)?;
        Ok(canonical_digest(value))
    }
}
