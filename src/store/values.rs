//! Stores each large fact once in each file.
//!
//! The first record of a file that needs a large value holds it in its `values` field, under the digest of
//! its JSON. That record's event and the later ones have only the digest, as [`SourceValue::Stored`].

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use taskgate_core::Digest;
use taskgate_core::event::{CallRecord, Event};
use taskgate_core::facts::SourceValue;
use taskgate_core::json::SharedJson;

/// A value with at most this many bytes of JSON stays in its event.
const MAX_INLINE: usize = 256;
/// These two limit the values that a reader has to remember. Past either one, the writer starts afresh.
const MAX_VALUES: usize = 1024;
const MAX_VALUE_BYTES: usize = 64 << 20;

/// A large value that one record refers to.
pub(super) struct LargeValue {
    pub(super) digest: Digest,
    value: SharedJson,
    /// This is made only if the value may have to be written.
    json: Option<Vec<u8>>,
}

/// The values that one record adds to its file.
#[derive(Default)]
pub(super) struct NewValues {
    /// The values of the records before this one are not referred to again.
    pub(super) forget_earlier: bool,
    pub(super) values: Vec<(Digest, Vec<u8>)>,
}

/// The digests of recent large values, by their address, so that a shared value is hashed only once. The
/// weak reference keeps the address from being reused, and does not keep the value's contents in memory.
#[derive(Default)]
pub(super) struct DigestCache(Mutex<HashMap<usize, (Weak<Value>, Digest)>>);

impl DigestCache {
    /// Returns a copy of the event with digests in place of its large facts, and those facts. Returns `None`
    /// if it has none.
    pub(super) fn extract(&self, event: &Event) -> Option<(Event, Vec<LargeValue>)> {
        let Event::Call(record) = event else { return None };
        let (mut copy, mut values) = (None::<CallRecord>, Vec::<LargeValue>::new());
        for (fact, reading) in record.facts.0.iter().enumerate() {
            for (source, said) in reading.sources.iter().enumerate() {
                let SourceValue::Found { value, as_of } = said else { continue };
                let Some(large) = self.identify(value) else { continue };
                let reading = copy.get_or_insert_with(|| record.clone()).facts.0.get_mut(fact)?;
                *reading.sources.get_mut(source)? =
                    SourceValue::Stored { digest: large.digest, as_of: *as_of };
                if values.iter().all(|other| other.digest != large.digest) {
                    values.push(large);
                }
            }
        }
        Some((Event::Call(copy?), values))
    }

    fn identify(&self, value: &SharedJson) -> Option<LargeValue> {
        if !(value.is_array() || value.is_object() || value.as_str()?.len() > MAX_INLINE) {
            return None;
        }
        let address = Arc::as_ptr(&value.0).addr();
        let known = self.0.lock().get(&address).map(|(_, digest)| *digest);
        if let Some(digest) = known {
            return Some(LargeValue { digest, value: value.clone(), json: None });
        }
        let json = serde_json::to_vec(value).ok().filter(|json| json.len() > MAX_INLINE)?;
        let (digest, mut cache) = (Digest::of(&json), self.0.lock());
        if cache.len() >= MAX_VALUES {
            cache.retain(|_, (value, _)| value.strong_count() > 0);
            if cache.len() >= MAX_VALUES / 2 {
                cache.clear();
            }
        }
        cache.insert(address, (Arc::downgrade(&value.0), digest));
        Some(LargeValue { digest, value: value.clone(), json: Some(json) })
    }
}

impl LargeValue {
    /// Makes the value ready to be written. This takes time, so no lock should be held.
    pub(super) fn serialize(&mut self) {
        // A JSON value can always be written to memory.
        self.json.get_or_insert_with(|| serde_json::to_vec(&self.value).unwrap_or_default());
    }
}

/// The values that the file which is being written holds.
#[derive(Default)]
pub(super) struct WrittenValues {
    digests: HashSet<Digest>,
    bytes: usize,
    must_forget: bool,
}

impl WrittenValues {
    /// Takes the values of the file's next record, and returns those that it has to hold. If one of those is
    /// not serialized, this changes nothing and returns `None`.
    pub(super) fn admit(&mut self, values: &mut [LargeValue]) -> Option<NewValues> {
        let is_full = self.digests.len() >= MAX_VALUES || self.bytes >= MAX_VALUE_BYTES;
        let forget_earlier =
            self.must_forget || (is_full && values.iter().any(|it| !self.digests.contains(&it.digest)));
        let is_new = |value: &&mut LargeValue| forget_earlier || !self.digests.contains(&value.digest);
        if values.iter_mut().filter(is_new).any(|value| value.json.is_none()) {
            return None;
        }
        let new = values.iter_mut().filter(is_new).filter_map(|it| Some((it.digest, it.json.take()?)));
        let values: Vec<_> = new.collect();
        if forget_earlier {
            *self = Self::default();
        }
        self.digests.extend(values.iter().map(|(digest, _)| *digest));
        self.bytes += values.iter().map(|(_, json)| json.len()).sum::<usize>();
        Some(NewValues { forget_earlier, values })
    }

    /// Makes the next record with large values start afresh, because some earlier ones were not written.
    pub(super) fn forget(&mut self) {
        self.must_forget = true;
    }
}

/// The values that the file which is being read has held so far.
#[derive(Default)]
pub(super) struct ValueResolver(HashMap<Digest, SharedJson>);

impl ValueResolver {
    /// Takes a record of version 2 as a line and as its parsed event, and puts the large facts back in the event.
    pub(super) fn resolve(&mut self, line: &[u8], event: &mut Event) -> Result<(), String> {
        #[derive(Deserialize)]
        struct Fields {
            #[serde(default)]
            forget_values: bool,
            #[serde(default)]
            values: HashMap<Digest, SharedJson>,
        }
        let fields: Fields =
            serde_json::from_slice(line).map_err(|_| "this record's `values` are damaged")?;
        if fields.forget_values {
            self.0.clear();
        }
        self.0.extend(fields.values);
        let Event::Call(record) = event else { return Ok(()) };
        for said in record.facts.0.iter_mut().flat_map(|reading| &mut reading.sources) {
            if let SourceValue::Stored { digest, as_of } = *said {
                let missing =
                    || format!("this record refers to the value {digest}, which its file does not hold");
                *said = SourceValue::Found { value: self.0.get(&digest).ok_or_else(missing)?.clone(), as_of };
            }
        }
        Ok(())
    }
}
