//! A table from hashes to places, which is built once and then only searched.

use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;
use serde_json::Value;

use super::TextType;

/// Adding one entry, with its share of the sorting.
pub const ENTRY_STEPS: u64 = 100;
pub const LOOKUP_STEPS: u64 = 250;

/// A hash only picks the places to compare, so a collision cannot cause a match. The hashes have no random
/// seed, because a call must cost the same steps each time. Callers pay for each place that they compare.
pub struct HashIndex<T> {
    entries: Vec<(u64, T)>,
    /// The range of hashes is cut into equal buckets, one for every few entries. This says where each bucket's
    /// entries start, so that a search of a large index waits for memory only once or twice.
    bucket_starts: Vec<u32>,
}

impl<T: Ord> HashIndex<T> {
    pub fn new(mut entries: Vec<(u64, T)>) -> Self {
        entries.sort_unstable();
        let buckets = entries.len() / 2 + 1;
        let mut bucket_starts = Vec::with_capacity(buckets + 1);
        for (position, (hash, _)) in (0..).zip(&entries) {
            bucket_starts.resize(bucket(*hash, buckets) + 1, position);
        }
        bucket_starts.resize(buckets + 1, entries.len() as u32);
        Self { entries, bucket_starts }
    }

    /// The places that have this hash, in order.
    pub fn get(&self, wanted: u64) -> impl ExactSizeIterator<Item = &T> {
        let in_bucket = match self.bucket_starts.get(bucket(wanted, self.bucket_starts.len() - 1)..) {
            Some([start, end, ..]) => self.entries.get(*start as usize..*end as usize).unwrap_or_default(),
            _ => &[],
        };
        let start = in_bucket.partition_point(|(hash, _)| *hash < wanted);
        let end = in_bucket.partition_point(|(hash, _)| *hash <= wanted);
        in_bucket.get(start..end).unwrap_or_default().iter().map(|(_, place)| place)
    }

    /// Each run of entries that share a hash.
    pub fn groups(&self) -> impl Iterator<Item = &[(u64, T)]> {
        self.entries.chunk_by(|a, b| a.0 == b.0)
    }
}

fn bucket(hash: u64, buckets: usize) -> usize {
    ((u128::from(hash) * buckets as u128) >> 64) as usize
}

pub fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

/// Numbers that are equal have the same hash, whatever their types.
pub fn hash_number(number: f64) -> u64 {
    // Adding zero turns `-0` into `0`.
    hash((number + 0.0).to_bits())
}

/// Values that are the [`same`](super::same) have the same hash.
pub fn hash_value(value: &Value, text_type: Option<TextType>) -> u64 {
    match (value, text_type) {
        (Value::String(text), Some(text_type)) => hash(text_type.canonical(text)),
        (Value::String(text), None) => hash(text),
        (Value::Number(number), _) => number.as_f64().map_or(0, hash_number),
        (Value::Array(items), _) => {
            items.iter().fold(1, |all, item| hash((all, hash_value(item, text_type))))
        }
        (Value::Object(object), _) => object
            .iter()
            .map(|(key, item)| hash((key, hash_value(item, text_type))))
            .fold(2, u64::wrapping_add),
        (Value::Null | Value::Bool(_), _) => hash(value.as_bool()),
    }
}
