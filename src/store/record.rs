//! One line of the journal.
//!
//! A line is `{"v":1,"seq":…,"at":…,"task":…,"event":{…},"hash":"…"}`. Its hash is SHA-256 over
//! the previous record's hash, in hexadecimal, and the line's own bytes before `,"hash"`.
//! A call with [large facts](super::values) has version 2, and every other record has version 1. In a data
//! folder, most calls and results are stored in [a shorter spelling](super::short_line).

use std::io::{self, Write};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use taskgate_core::Digest;
use taskgate_core::event::Event;

use super::evidence::{LARGE_RECORD, parse_without_evidence};
use super::values::{DigestCache, LargeValue, NewValues};

const PLAIN_VERSION: u64 = 1;
const VALUES_VERSION: u64 = 2;
const NEWEST_VERSION: u64 = 3;
pub(super) const PLAIN_START: &[u8] = br#"{"v":1,"seq":"#;
pub(super) const VALUES_START: &[u8] = br#"{"v":2,"seq":"#;
pub(super) const HASH_KEY: &[u8] = br#","hash":""#;
pub(super) const LINE_END: &[u8] = br#""}"#;
pub(super) const NO_SEGMENT_RECORD: &str = "the `segment` record that opens every journal file is missing";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct JournalRecord {
    pub(crate) v: u64,
    pub(crate) seq: u64,
    pub(crate) at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) task: Option<String>,
    /// Set in a replica's journal: the event's index among its task's events, across all replicas.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) step: Option<u64>,
    pub(crate) event: Event,
    pub(crate) hash: Digest,
}

/// The number and hash of a chain's last record. The default is the empty chain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ChainHead {
    pub(crate) seq: u64,
    pub(crate) hash: Digest,
}

/// How much of each record a reader parses.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Detail {
    #[default]
    Whole,
    /// Enough to rebuild the state of its task. Arguments, facts and results may be left out.
    State,
}

/// The part of a line that does not depend on its place in the chain, so that it can be serialized without a lock.
pub(super) struct UnlinkedRecord {
    /// A JSON object with `at`, `task`, `step` and `event`.
    fields: Vec<u8>,
    /// This is set if the event refers to large values. It has the ones that the file does not hold yet.
    pub(super) values: Option<NewValues>,
}

impl UnlinkedRecord {
    pub(super) fn new(at: Timestamp, task: Option<&str>, step: Option<u64>, event: &Event) -> Self {
        #[derive(Serialize)]
        struct RecordFields<'a> {
            at: Timestamp,
            #[serde(skip_serializing_if = "Option::is_none")]
            task: Option<&'a str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            step: Option<u64>,
            event: &'a Event,
        }
        let mut fields = Vec::with_capacity(1000);
        // Events hold only string keys and finite numbers, so writing them to memory cannot fail.
        let _ = serde_json::to_writer(&mut fields, &RecordFields { at, task, step, event });
        Self { fields, values: None }
    }

    /// As [`Self::new`], with digests in place of large facts. If any are returned, the caller sets `values`.
    pub(super) fn with_digests(
        at: Timestamp,
        task: Option<&str>,
        step: Option<u64>,
        event: &Event,
        digests: &DigestCache,
    ) -> (Self, Vec<LargeValue>) {
        match digests.extract(event) {
            Some((event, values)) => (Self::new(at, task, step, &event), values),
            None => (Self::new(at, task, step, event), Vec::new()),
        }
    }

    /// The fields without the braces around them, unless the record is large or refers to large values.
    pub(super) fn small_plain_fields(&self) -> Option<&[u8]> {
        let fields = self.fields.strip_prefix(b"{")?.strip_suffix(b"}");
        fields.filter(|_| self.values.is_none() && !self.is_large())
    }

    pub(super) fn is_large(&self) -> bool {
        self.fields.len() + self.value_bytes() > LARGE_RECORD
    }

    pub(super) fn value_bytes(&self) -> usize {
        self.values.iter().flat_map(|new| &new.values).map(|(_, json)| json.len()).sum()
    }

    /// The same record without its evidence, if it is of a kind that has any. A call then says that all of
    /// its arguments are hidden.
    pub(super) fn without_evidence(&self) -> Option<Self> {
        #[derive(Deserialize)]
        struct RecordFields {
            at: Timestamp,
            task: Option<String>,
            step: Option<u64>,
            event: Event,
        }
        let fields = parse_without_evidence(&self.fields, |it: &RecordFields| &it.event).ok()?;
        let mut event = fields.event.without_evidence();
        match &mut event {
            Event::Call(call) if !call.opens_request() => call.redacted = vec![String::new()],
            Event::Call(_) | Event::Result(_) | Event::Report(_) => {}
            _ => return None,
        }
        Some(Self::new(fields.at, fields.task.as_deref(), fields.step, &event))
    }
}

impl ChainHead {
    /// Writes the next record to `out`, and advances the head to it. Returns the length of its line.
    pub(super) fn append(&mut self, record: &UnlinkedRecord, out: &mut impl Write) -> io::Result<u64> {
        let mut seq = itoa::Buffer::new();
        let seq = seq.format(self.seq + 1).as_bytes();
        let fields = if let [b'{', fields @ .., b'}'] = record.fields.as_slice() { fields } else { &[] };
        let Some(NewValues { forget_earlier, values }) = &record.values else {
            return self.append_parts(&[PLAIN_START, seq, b",", fields], out);
        };
        let mut parts = vec![VALUES_START, seq];
        if *forget_earlier {
            parts.push(br#","forget_values":true"#);
        }
        let digests: Vec<_> = values.iter().map(|(digest, _)| digest.hex()).collect();
        for (index, (digest, (_, json))) in digests.iter().zip(values).enumerate() {
            let before: &[u8] = if index == 0 { br#","values":{""# } else { br#",""# };
            parts.extend([before, digest.as_str().as_bytes(), br#"":"#, json]);
        }
        parts.extend([if values.is_empty() { &b","[..] } else { b"}," }, fields]);
        self.append_parts(&parts, out)
    }

    /// The parts are hashed and written where they are, so a large one is never copied.
    fn append_parts(&mut self, parts: &[&[u8]], out: &mut impl Write) -> io::Result<u64> {
        let hash = self.hash.chain_parts(parts.iter().copied());
        let (hex, mut length) = (hash.hex(), 0);
        for part in parts.iter().chain(&[HASH_KEY, hex.as_str().as_bytes(), LINE_END, b"\n"]) {
            out.write_all(part)?;
            length += part.len() as u64;
        }
        *self = Self { seq: self.seq + 1, hash };
        Ok(length)
    }
}

impl JournalRecord {
    pub(crate) fn chain_head(&self) -> ChainHead {
        ChainHead { seq: self.seq, hash: self.hash }
    }

    /// Whether the record's line has digests in place of large facts.
    pub(crate) fn has_stored_values(&self) -> bool {
        self.v == VALUES_VERSION
    }

    /// Parses a line, and checks that it follows `last`. Without `last`, it must be a `segment` record.
    pub(super) fn read(line: &[u8], last: Option<ChainHead>, detail: Detail) -> Result<Self, String> {
        let record = Self::parse(line, detail)?;
        if !(1..u64::MAX).contains(&record.seq) {
            return Err(format!("no record can have the number {}", record.seq));
        }
        let previous = match (&record.event, last) {
            (_, Some(last)) if record.seq != last.seq + 1 => {
                return Err(format!(
                    "record {} follows record {}: records were removed, repeated or reordered",
                    record.seq, last.seq
                ));
            }
            (Event::Segment(segment), Some(last)) if segment.prev != last.hash => {
                return Err("this segment does not continue the one before it".into());
            }
            (_, Some(last)) => last.hash,
            (Event::Segment(segment), None) => segment.prev,
            (_, None) => return Err(NO_SEGMENT_RECORD.into()),
        };
        let end = line.len().checked_sub(HASH_KEY.len() + 64 + LINE_END.len());
        match end.and_then(|end| line.split_at_checked(end)) {
            Some((hashed, tail)) if tail.starts_with(HASH_KEY) && previous.chain(hashed) == record.hash => {
                Ok(record)
            }
            _ => Err(format!("record {} does not match its hash: it was edited or reformatted", record.seq)),
        }
    }

    /// Parses a line that is known to follow the record before it.
    pub(super) fn parse(line: &[u8], detail: Detail) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            v: u64,
        }
        let line = str::from_utf8(line).map_err(|_| "this is not UTF-8 text")?;
        let parsed = match detail {
            Detail::Whole => serde_json::from_str::<Self>(line),
            Detail::State => parse_without_evidence(line.as_bytes(), |record: &Self| &record.event),
        };
        let error = match parsed {
            Ok(record) if record.v == PLAIN_VERSION => return Ok(record),
            Ok(record @ Self { v: VALUES_VERSION, event: Event::Call(_), .. }) => return Ok(record),
            Ok(Self { v: VALUES_VERSION, .. }) => {
                return Err(format!(
                    "this record has format version {VALUES_VERSION}, which only a call can have"
                ));
            }
            other => other.err(),
        };
        let starts_well = [PLAIN_START, VALUES_START].iter().any(|start| line.as_bytes().starts_with(start));
        Err(match (serde_json::from_str::<Versioned>(line), error) {
            (Ok(Versioned { v }), _) if !(PLAIN_VERSION..=NEWEST_VERSION).contains(&v) => {
                format!(
                    "this record has format version {v}, and this taskgate reads versions 1 to {NEWEST_VERSION}"
                )
            }
            (_, Some(error)) if starts_well => {
                // Parts were cut out of the line before it was parsed, so the column is looked for again.
                let error = serde_json::from_str::<Self>(line).err().unwrap_or(error);
                format!("this record is damaged at column {}", error.column())
            }
            _ => "this is not a taskgate journal record".to_owned(),
        })
    }
}
