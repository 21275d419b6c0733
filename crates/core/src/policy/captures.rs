//! A tool's `trusts`: the fields of its results that an outsider cannot write.

use std::borrow::Cow;

use foldhash::HashSet;
use indexmap::IndexMap;
use serde_json::Value;

use crate::digest::Digest;
use crate::event::Capture;
use crate::json::{self, JsonSelector, SharedJson, canonical_digest, heap_size};
use crate::state::CaptureSize;
use crate::work::{Price, WorkBudget};
use crate::yaml::Named;

/// Looking a selected value up among those that the result has already given.
const LOOKUP_STEPS: u64 = 150;

/// The rules for each name under which values are captured.
pub type TrustedFields = Named<Vec<CaptureRule>>;

pub enum CaptureRule {
    Values(JsonSelector),
    /// Captures the keys of the selected objects.
    Keys(JsonSelector),
    /// Captures a value of each record, together with the key that names the record.
    Keyed {
        each: JsonSelector,
        key: JsonSelector,
        value: JsonSelector,
    },
}

/// Reads the trusted fields of a successful result. `result` is `None` if it could not be parsed. A name gets
/// `None` if its values are past the limits on captures, or take more than a call's work budget to find.
pub fn capture(trusts: &TrustedFields, result: Option<&Value>) -> IndexMap<String, Option<Vec<Capture>>> {
    let (work, mut size) = (WorkBudget::full(), Some(CaptureSize::default()));
    let mut gather = |rules: &[CaptureRule]| {
        let mut collector =
            Collector { work: &work, size: &mut size, known: HashSet::default(), captures: Vec::new() };
        rules.iter().try_for_each(|rule| collector.apply(rule, result?))?;
        Some(collector.captures)
    };
    trusts.iter().map(|(name, rules)| (name.clone(), gather(rules))).collect()
}

/// Gathers the captures of one name. Its methods return `None` as soon as a limit is passed, and copy a value
/// only once it is known to be new and to fit.
struct Collector<'a> {
    work: &'a WorkBudget,
    /// The size of the result's captures under all names. It is `None` once it has passed a limit.
    size: &'a mut Option<CaptureSize>,
    /// The digests of each capture's key and value.
    known: HashSet<(Option<Digest>, Digest)>,
    captures: Vec<Capture>,
}

/// The key of one record.
struct RecordKey<'r> {
    value: &'r Value,
    digest: Digest,
    bytes: usize,
    /// The copy that the record's captures share.
    copy: Option<SharedJson>,
}

impl Collector<'_> {
    fn apply(&mut self, rule: &CaptureRule, result: &Value) -> Option<()> {
        let work = self.work;
        match rule {
            CaptureRule::Values(path) => self.add_all(path.nodes_within(result, work).ok()?, None),
            CaptureRule::Keys(path) => {
                let objects = path.nodes_within(result, work).ok()?.into_iter().filter_map(Value::as_object);
                objects.flatten().try_for_each(|(key, _)| self.add(Cow::Owned(key.as_str().into()), None))
            }
            CaptureRule::Keyed { each, key, value } => {
                each.nodes_within(result, work).ok()?.into_iter().try_for_each(|record| {
                    let [key] = key.nodes_within(record, work).ok()?[..] else { return Some(()) };
                    let (digest, bytes) = self.digest(key)?;
                    let key = RecordKey { value: key, digest, bytes, copy: None };
                    self.add_all(value.nodes_within(record, work).ok()?, Some(key))
                })
            }
        }
    }

    /// A selected list stands for its items.
    fn add_all(&mut self, nodes: Vec<&Value>, mut key: Option<RecordKey>) -> Option<()> {
        nodes.into_iter().flat_map(json::items).try_for_each(|item| match item {
            Value::Null => self.work.spend(Price::READ.each).ok(),
            _ => self.add(Cow::Borrowed(item), key.as_mut()),
        })
    }

    fn add(&mut self, value: Cow<Value>, key: Option<&mut RecordKey>) -> Option<()> {
        let size = (*self.size)?;
        let (digest, bytes) = self.digest(&value)?;
        if !self.known.insert((key.as_ref().map(|key| key.digest), digest)) {
            return Some(());
        }
        let key_bytes = key.as_ref().map_or(0, |key| key.bytes);
        let key_memory = key.as_ref().filter(|key| key.copy.is_none()).map_or(0, |key| heap_size(key.value));
        *self.size = size.with(bytes + key_bytes, heap_size(&value) + key_memory);
        (*self.size)?;
        let key = key.map(|key| key.copy.get_or_insert_with(|| key.value.clone().into()).clone());
        self.captures.push(Capture { value: value.into_owned().into(), key });
        Some(())
    }

    fn digest(&self, value: &Value) -> Option<(Digest, usize)> {
        self.work.spend(LOOKUP_STEPS).and_then(|()| self.work.spend_on_value(value, Price::DIGEST)).ok()?;
        Some(canonical_digest(value))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn path(text: &str) -> JsonSelector {
        JsonSelector::parse(text).unwrap()
    }

    fn count(rule: CaptureRule, result: &Value) -> Option<usize> {
        let trusts = TrustedFields::from_iter([("name".to_owned(), vec![rule])]);
        capture(&trusts, Some(result))["name"].as_ref().map(Vec::len)
    }

    #[test]
    fn a_result_whose_captures_multiply_gives_none() {
        let keyed = || CaptureRule::Keyed { each: path("$"), key: path("$.id"), value: path("$.values") };
        let record = |key: String| json!({"id": key, "values": (0..1_000).collect::<Value>()});
        assert_eq!(count(keyed(), &record("short".to_owned())), Some(1_000));
        assert_eq!(count(keyed(), &record("long".repeat(10_000))), None);

        let nested =
            |depth| (0..depth).fold(json!({"b": "x".repeat(200_000)}), |inner, _| json!({"a": inner}));
        assert_eq!(count(CaptureRule::Values(path("$..a")), &nested(3)), Some(3));
        assert_eq!(count(CaptureRule::Values(path("$..a")), &nested(90)), None);
    }

    #[test]
    fn a_short_text_that_takes_much_memory_is_not_captured() {
        let lists = |count| json!([vec![[0]; count]]);
        assert_eq!(count(CaptureRule::Values(path("$")), &lists(1_000)), Some(1));
        assert_eq!(count(CaptureRule::Values(path("$")), &lists(100_000)), None);
    }
}
