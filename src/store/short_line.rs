//! Version 3 of the journal's format, which is a shorter spelling of a small `call` or `result` record.
//!
//! A short line is `{"v":3,"at":…,"task":…,"call":{…},"sum":"…"}`. It stands for exactly one line of version 1,
//! and the hash chain covers that full line. So only the writer of a segment and the readers of its lines know
//! about this spelling, and `log show --json` prints the full lines.

use std::io::{self, Write};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use memchr::memmem;
use taskgate_core::Digest;

use super::ChainHead;
use super::record::{HASH_KEY, LINE_END, PLAIN_START, UnlinkedRecord};

const START: &[u8] = br#"{"v":3,"#;
const EVENT_KEY: &[u8] = br#""event":{"#;
const CALL_KEY: &[u8] = br#""call":{"#;
const RESULT_KEY: &[u8] = br#""result":{"#;
const SUM_KEY: &[u8] = br#","sum":""#;
/// A line's `sum` is this many characters of its hash. It only shows where damage is: the whole hash goes on into
/// the next record's, and into `head.json`.
const SUM_LENGTH: usize = 6;
const DIGEST_KEY: &[u8] = br#""digest":""#;
const SHORT_DIGEST_KEY: &[u8] = br#""sha":""#;
const BASE64_DIGEST_LENGTH: usize = 43;

// A short line leaves out the first fields of its event, for as long as they have these usual values. The texts
// are part of the format, and never change.
const PASSING_VERDICTS: &[u8] = br#""verdicts":{"parse":"pass","schema":"pass","permission":"pass","reference":"pass","budget":"pass","approval":"pass"},"#;
const FIRST_GRANT: &[u8] = br#""grant":0,"#;
const ONE_CALL: &[u8] = br#""charge":{"calls":1},"#;
const USUAL_RESULT: [&[u8]; 3] = [br#""outcome":"completed","#, br#""ran":true,"#, br#""status":200,"#];
const NO_POLICY: [u8; 76] =
    *br#""policy":"0000000000000000000000000000000000000000000000000000000000000000","#;

/// What the short lines of one file have said so far.
#[derive(Clone, Copy)]
pub(super) struct ShortLines {
    /// The `policy` field of the last call, which is the usual one for the next.
    policy: [u8; NO_POLICY.len()],
}

impl Default for ShortLines {
    fn default() -> Self {
        Self { policy: NO_POLICY }
    }
}

/// A record's fields, split around the name of its event.
struct Parts<'a> {
    /// The fields before the event, with a comma at the end.
    envelope: &'a [u8],
    /// Either [`CALL_KEY`] or [`RESULT_KEY`].
    event_key: &'static [u8],
    /// The event's fields, with their closing brace.
    fields: &'a [u8],
}

impl<'a> Parts<'a> {
    fn new(envelope: &'a [u8], event: &'a [u8]) -> Option<Self> {
        let split = |event_key| Some(Self { envelope, event_key, fields: event.strip_prefix(event_key)? });
        split(CALL_KEY).or_else(|| split(RESULT_KEY))
    }

    /// A quotation mark inside a string is escaped, so the first match of a key is the key itself.
    fn of_full_record(record: &'a UnlinkedRecord) -> Option<Self> {
        let fields = record.small_plain_fields()?.strip_suffix(b"}")?;
        let (envelope, event) = fields.split_at_checked(memmem::find(fields, EVENT_KEY)?)?;
        Self::new(envelope, event.strip_prefix(EVENT_KEY)?)
    }

    fn of_short_line(line: &'a [u8]) -> Option<Self> {
        let fields = line.strip_prefix(START)?;
        let fields = fields.get(..fields.len().checked_sub(SUM_KEY.len() + SUM_LENGTH + LINE_END.len())?)?;
        let before_event = fields.get(..memchr::memchr(b'{', fields)?)?;
        let (envelope, event) = fields.split_at_checked(memchr::memrchr(b',', before_event)? + 1)?;
        Self::new(envelope, event)
    }
}

pub(super) fn is_short(line: &[u8]) -> bool {
    line.starts_with(START)
}

/// Whether the text ends with the last bytes of a record that has this hash, in either spelling.
pub(super) fn ends_with_hash(text: &[u8], hash: Digest) -> bool {
    let ends_with = |key: &[u8], value: &[u8]| {
        text.strip_suffix(LINE_END).and_then(|it| it.strip_suffix(value)).is_some_and(|it| it.ends_with(key))
    };
    ends_with(SUM_KEY, &to_base64(hash)[..SUM_LENGTH]) || ends_with(HASH_KEY, hash.hex().as_str().as_bytes())
}

impl ShortLines {
    /// Works like [`ChainHead::append`], but writes a short line if the record can have one.
    pub(super) fn append(
        &mut self,
        head: &mut ChainHead,
        record: &UnlinkedRecord,
        out: &mut impl Write,
    ) -> io::Result<u64> {
        let parts = Parts::of_full_record(record);
        let shortened = parts.and_then(|parts| Some((self.without_usual_fields(&parts)?, parts)));
        let Some((unusual, parts)) = shortened else { return head.append(record, out) };
        head.append(record, &mut io::sink())?;
        self.note_policy(&parts);
        let digest = unusual.strip_prefix(DIGEST_KEY).and_then(|text| {
            let (hex, rest) = text.split_at_checked(64)?;
            Some((to_base64(str::from_utf8(hex).ok()?.parse().ok()?), rest))
        });
        let fields: [&[u8]; 3] = match &digest {
            Some((digest, rest)) => [SHORT_DIGEST_KEY, digest, rest],
            None => [&[], &[], unusual],
        };
        let end = [SUM_KEY, &to_base64(head.hash)[..SUM_LENGTH], LINE_END, b"\n"];
        let mut length = 0;
        for part in [START, parts.envelope, parts.event_key].into_iter().chain(fields).chain(end) {
            out.write_all(part)?;
            length += part.len() as u64;
        }
        Ok(length)
    }

    /// Returns the line of version 1 that a short line stands for if it follows `last`, and that line's hash.
    /// Returns `None` if the line does not have the shape of a short one. Its `sum` is not checked.
    pub(super) fn expand(&mut self, line: &[u8], last: ChainHead) -> Option<(Vec<u8>, Digest)> {
        let parts = Parts::of_short_line(line)?;
        let mut full = Vec::with_capacity(line.len() + 400);
        let mut seq = itoa::Buffer::new();
        let seq = seq.format(last.seq.checked_add(1)?).as_bytes();
        let start = [PLAIN_START, seq, b",", parts.envelope, EVENT_KEY, parts.event_key];
        let left_out = self.usual_fields(&parts).take_while(|usual| !has_same_key(parts.fields, usual));
        start.into_iter().chain(left_out).for_each(|part| full.extend_from_slice(part));
        let mut fields = parts.fields;
        if let Some(text) = fields.strip_prefix(SHORT_DIGEST_KEY) {
            let (digest, rest) = text.split_at_checked(BASE64_DIGEST_LENGTH)?;
            full.extend_from_slice(DIGEST_KEY);
            full.extend_from_slice(const_hex::encode(BASE64.decode(digest).ok()?).as_bytes());
            fields = rest;
        }
        full.extend_from_slice(fields);
        full.push(b'}');
        let hash = last.hash.chain(&full);
        for part in [HASH_KEY, hash.hex().as_str().as_bytes(), LINE_END] {
            full.extend_from_slice(part);
        }
        self.note_policy(&parts);
        Some((full, hash))
    }

    fn usual_fields(&self, parts: &Parts) -> impl Iterator<Item = &[u8]> {
        let call = [&self.policy[..], PASSING_VERDICTS, FIRST_GRANT, ONE_CALL];
        let is_call = parts.event_key == CALL_KEY;
        (0..).map_while(move |index| if is_call { call.get(index) } else { USUAL_RESULT.get(index) }.copied())
    }

    /// A reader puts the usual fields back until it meets the key of one of them. So if the event lacks one of those
    /// fields altogether, the field before that one is kept, and the reader stops there: a result with no `status`
    /// starts with `"ran":true`. Returns `None` if the event lacks the very first, and so needs a full line.
    fn without_usual_fields<'a>(&self, parts: &Parts<'a>) -> Option<&'a [u8]> {
        let (mut rest, mut from_last_key) = (parts.fields, None);
        for usual in self.usual_fields(parts) {
            if !has_same_key(rest, usual) {
                return from_last_key;
            }
            let Some(after) = rest.strip_prefix(usual) else { return Some(rest) };
            (from_last_key, rest) = (Some(rest), after);
        }
        Some(rest)
    }

    fn note_policy(&mut self, parts: &Parts) {
        if let Some(policy) = parts.fields.first_chunk().filter(|start| has_same_key(*start, &NO_POLICY)) {
            self.policy = *policy;
        }
    }
}

/// Whether the fields start with the key of this one.
fn has_same_key(fields: &[u8], field: &[u8]) -> bool {
    field.split_inclusive(|byte| *byte == b':').next().is_some_and(|key| fields.starts_with(key))
}

fn to_base64(digest: Digest) -> [u8; BASE64_DIGEST_LENGTH] {
    let mut text = [0; BASE64_DIGEST_LENGTH];
    // The buffer has exactly the length that is needed.
    let _ = BASE64.encode_slice(digest.bytes(), &mut text);
    text
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use jiff::Timestamp;
    use serde_json::json;
    use taskgate_core::event::{CallOutcome, CallRecord, Charge, Event, ResultRecord};
    use taskgate_core::{Call, Verdicts};

    use super::*;

    /// Every way in which the first fields of a call or of a result can be usual, unusual or absent.
    fn events() -> Vec<Event> {
        let passing: Verdicts =
            serde_json::from_slice(&PASSING_VERDICTS[r#""verdicts":"#.len()..PASSING_VERDICTS.len() - 1])
                .unwrap();
        let args = json!({"event": {"call": {"grant": 0}}, "sum": "\"result\":{", "sha": "x", "policy": 1});
        let proposal = Some(Arc::new(Call { action: "a".into(), args }));
        let (mut events, some_digest) = (Vec::new(), Some(Digest::of("x")));
        for policy in [Digest::default(), Digest::of("a"), Digest::of("b")] {
            for verdicts in [passing, Verdicts::default()] {
                for grant in [None, Some(0), Some(1), Some(10)] {
                    for (calls, digest) in [(None, some_digest), (Some(1), some_digest), (Some(2), None)] {
                        let charge = calls.map(|calls| Charge { calls, ..Charge::default() });
                        let call = CallRecord { proposal: proposal.clone(), digest, ..CallRecord::default() };
                        events.push(Event::Call(CallRecord { policy, verdicts, grant, charge, ..call }));
                    }
                }
            }
        }
        for (outcome, ran) in CallOutcome::ALL.iter().flat_map(|it| [(*it, true), (*it, false)]) {
            for status in [None, Some(200), Some(201)] {
                let result = |digest| ResultRecord { status, digest, ..ResultRecord::new(1, outcome, ran) };
                events.extend([None, some_digest].map(result).map(Event::Result));
            }
        }
        events
    }

    #[test]
    fn a_short_line_stands_for_exactly_the_full_one() {
        let (mut writer, mut reader, mut head) = <(ShortLines, ShortLines, ChainHead)>::default();
        for (event, step) in events().iter().zip([None, Some(7)].into_iter().cycle()) {
            let record = UnlinkedRecord::new(Timestamp::now(), Some("t_1~2"), step, event);
            let (last, mut full, mut short) = (head, Vec::new(), Vec::new());
            { last }.append(&record, &mut full).unwrap();
            assert_eq!(writer.append(&mut head, &record, &mut short).unwrap(), short.len() as u64);
            let short = short.trim_ascii();
            assert!(is_short(short) && ends_with_hash(short, head.hash) && !ends_with_hash(short, last.hash));
            serde_json::from_slice::<serde_json::Value>(short).unwrap();
            let (expanded, hash) = reader.expand(short, last).unwrap();
            assert_eq!((str::from_utf8(&expanded), hash), (str::from_utf8(full.trim_ascii()), head.hash));
        }
    }
}
