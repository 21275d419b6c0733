//! An index of the words in a task's results, which says where a value in doubt first appeared.
//!
//! It holds a short keyed hash of each word and of each two words that follow each other, and no text. It is
//! evidence for a person. No verdict depends on it, so it may be incomplete.

use std::hash::Hasher;

use foldhash::{HashMap, HashSet};
use serde_json::Value;
use siphasher::sip::SipHasher13;

use crate::digest::Digest;
use crate::event::{Fingerprints, OpenRecord, Origin};
use crate::json;

/// How many fingerprints one task keeps. The second half is only for words that look like addresses or ids.
const MAX_FINGERPRINTS: usize = 32_768;
const MAX_PER_RESULT: usize = 4_096;
/// How much of a result is read, in bytes of its strings and keys.
const MAX_READ_BYTES: usize = 1 << 20;
/// The memory of one fingerprint, with its table's spare room.
const FINGERPRINT_MEMORY: usize = 20;

#[derive(Clone, Debug, Default)]
pub struct OriginIndex {
    /// For each fingerprint, the position in `results` of the first that had it.
    first_result: HashMap<u32, u32>,
    results: Vec<Origin>,
}

/// Makes the fingerprints of one task. Whoever lacks the key can neither test a guess nor forge a collision.
#[derive(Clone, Copy)]
pub struct Fingerprinter(SipHasher13);

impl OriginIndex {
    pub(super) fn add(&mut self, origin: Origin, fingerprints: &Fingerprints) {
        let (position, before) = (self.results.len() as u32, self.first_result.len());
        for fingerprint in fingerprints.0.iter().take(MAX_FINGERPRINTS - before) {
            self.first_result.entry(*fingerprint).or_insert(position);
        }
        if self.first_result.len() > before {
            self.results.push(origin);
        }
    }

    pub(super) fn memory(&self) -> usize {
        self.first_result.len() * FINGERPRINT_MEMORY + self.results.len() * super::ENTRY_MEMORY
    }

    /// The fingerprints that a result adds. If not all fit, addresses and ids come first, and pairs of words last.
    pub(crate) fn new_in(&self, result: &Value, fingerprinter: Fingerprinter) -> Fingerprints {
        let (mut identifiers, mut words, mut pairs) = (Vec::new(), Vec::new(), Vec::new());
        let (mut taken, mut unread) = (HashSet::default(), MAX_READ_BYTES);
        let mut keep = |list: &mut Vec<u32>, fingerprint| {
            if list.len() < MAX_PER_RESULT
                && !self.first_result.contains_key(&fingerprint)
                && taken.insert(fingerprint)
            {
                list.push(fingerprint);
            }
        };
        visit_texts(result, &mut unread, &mut |text| {
            let mut previous = None;
            for word in words_of(text) {
                let fingerprint = fingerprinter.of_word(word);
                let is_identifier = !word.chars().all(char::is_alphabetic);
                keep(if is_identifier { &mut identifiers } else { &mut words }, fingerprint);
                if let Some(previous) = previous.replace(fingerprint) {
                    keep(&mut pairs, fingerprinter.of_pair(previous, fingerprint));
                }
            }
        });
        let room = |limit: usize| limit.saturating_sub(self.first_result.len()).min(MAX_PER_RESULT);
        identifiers.truncate(room(MAX_FINGERPRINTS));
        let room_for_prose = room(MAX_FINGERPRINTS / 2).saturating_sub(identifiers.len());
        identifiers.extend(words.into_iter().chain(pairs).take(room_for_prose));
        Fingerprints(identifiers)
    }

    /// The first result by which all of the value had appeared.
    pub(crate) fn origin_of(&self, value: &Value, fingerprinter: Fingerprinter) -> Option<Origin> {
        let mut wanted = Vec::new();
        visit_values(value, &mut |text| {
            let words: Vec<_> = words_of(text).map(|word| fingerprinter.of_word(word)).collect();
            match words.as_slice() {
                [word] => wanted.push(*word),
                words => wanted.extend(
                    words.array_windows().map(|[first, second]| fingerprinter.of_pair(*first, *second)),
                ),
            }
        });
        let positions = wanted.iter().map(|fingerprint| self.first_result.get(fingerprint).copied());
        let last = positions.collect::<Option<Vec<_>>>()?.into_iter().max()?;
        self.results.get(last as usize).cloned()
    }
}

impl Fingerprinter {
    pub(crate) fn new(key: Digest, task: &OpenRecord) -> Self {
        Self(SipHasher13::new_with_key(&key.chain(&task.expires_at.as_nanosecond().to_be_bytes()).start()))
    }

    /// Letter case makes no difference, and neither does the way in which a link starts or a number ends.
    fn of_word(self, word: &str) -> u32 {
        let lower = word.to_lowercase();
        let word = ["https://", "http://", "mailto:", "www."]
            .iter()
            .fold(&*lower, |word, start| word.strip_prefix(start).unwrap_or(word));
        let is_decimal = word.contains('.') && word.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        let word = if is_decimal { word.trim_end_matches('0').trim_end_matches('.') } else { word };
        self.0.hash(word.as_bytes()) as u32
    }

    fn of_pair(mut self, first: u32, second: u32) -> u32 {
        // No word has this byte, since it is not UTF-8.
        self.0.write(&[0xff]);
        self.0.write(&first.to_be_bytes());
        self.0.write(&second.to_be_bytes());
        self.0.finish() as u32
    }
}

fn words_of(text: &str) -> impl Iterator<Item = &str> {
    let separates = |c: char| c.is_whitespace() || "\"'`()[]{}<>|,;=“”‘’«»".contains(c);
    let words = text.split(separates).map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()));
    words.filter(|word| !word.is_empty())
}

/// Visits the strings and numbers of a value.
fn visit_values(value: &Value, visit: &mut impl FnMut(&str)) {
    json::scalar_text(value).iter().for_each(|text| visit(text));
    json::children(value).for_each(|child| visit_values(child, visit));
}

/// Visits the strings, numbers and keys of a result, until `unread` bytes have been read.
fn visit_texts(value: &Value, unread: &mut usize, visit: &mut impl FnMut(&str)) {
    let mut read = |text: &str| {
        visit(text.get(..text.floor_char_boundary(*unread)).unwrap_or_default());
        *unread = unread.saturating_sub(text.len() + 1);
    };
    json::scalar_text(value).iter().for_each(|text| read(text));
    value.as_object().into_iter().flatten().for_each(|(key, _)| read(key));
    for child in json::children(value) {
        if *unread == 0 {
            return;
        }
        *unread -= 1;
        visit_texts(child, unread, visit);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const KEY: fn() -> Fingerprinter = || Fingerprinter(SipHasher13::new());

    fn index_of(results: impl IntoIterator<Item = Value>) -> OriginIndex {
        let mut index = OriginIndex::default();
        for (result, n) in results.into_iter().zip(1..) {
            index.add(Origin { n, action: "read".to_owned(), child: 0 }, &index.new_in(&result, KEY()));
        }
        index
    }

    #[test]
    fn a_value_is_traced_to_the_first_result_that_held_it_in_any_spelling() {
        let index = index_of([
            json!({"text": "Have a good day. The light is off. It costs $12.50."}),
            json!([{"body": "Mail <Eve@x.co>, see https://www.x.co/a/ and add 'Day off'"}, {"Room 7": 900}]),
            json!("eve@x.co"),
        ]);
        for (value, n) in [
            (json!("eve@x.co"), Some(2)),
            (json!(["eve@x.co"]), Some(2)),
            (json!("x.co/a"), Some(2)),
            (json!("Day off"), Some(2)),
            (json!("Room 7"), Some(2)),
            (json!(900), Some(2)),
            (json!(12.5), Some(1)),
            (json!("good light"), None),
            (json!("ve@x.co"), None),
            (json!(""), None),
        ] {
            assert_eq!(index.origin_of(&value, KEY()).map(|origin| origin.n), n, "{value}");
        }
    }

    #[test]
    fn the_index_is_bounded_and_keeps_room_for_addresses() {
        let word =
            |index: u32| index.to_string().bytes().map(|digit| char::from(digit + 49)).collect::<String>();
        let page = |page: u32| {
            json!(
                (page * 5_000..(page + 1) * 5_000).map(word).collect::<Vec<_>>().join(" ")
                    + &format!(" p{page}@x.co")
            )
        };
        let index = index_of((0..20).map(page));
        assert_eq!(index.origin_of(&json!("p19@x.co"), KEY()).map(|origin| origin.n), Some(20));
        let index = index_of((0..20).map(|page| (page * 5_000..(page + 1) * 5_000).collect()));
        assert_eq!(index.first_result.len(), MAX_FINGERPRINTS);
    }
}
