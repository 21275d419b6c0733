//! One line of the journal.
//!
//! A line is `{"v":1,"seq":…,"at":…,"task":…,"event":{…},"hash":"…"}`. Its hash is SHA-256 over
//! the previous record's hash, in hexadecimal, and the line's own bytes before `,"hash"`.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use taskgate_core::Digest;
use taskgate_core::event::Event;

const VERSION: u64 = 1;
const LINE_START: &[u8] = br#"{"v":1,"seq":"#;
const HASH_KEY: &[u8] = br#","hash":""#;
const LINE_END: &[u8] = br#""}"#;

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

/// The part of a line that does not depend on its place in the chain. It can be serialized before the
/// journal's lock is taken.
pub(crate) struct UnlinkedRecord(Vec<u8>);

impl UnlinkedRecord {
    pub(crate) fn new(at: Timestamp, task: Option<&str>, step: Option<u64>, event: &Event) -> Self {
        #[derive(Serialize)]
        struct RecordFields<'a> {
            at: Timestamp,
            #[serde(skip_serializing_if = "Option::is_none")]
            task: Option<&'a str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            step: Option<u64>,
            event: &'a Event,
        }
        let mut bytes = Vec::with_capacity(1000);
        // Events hold only string keys and finite numbers, so writing them to memory cannot fail.
        let _ = serde_json::to_writer(&mut bytes, &RecordFields { at, task, step, event });
        Self(bytes)
    }
}

impl ChainHead {
    /// Writes the next record to `out`, and advances the head to it.
    pub(crate) fn append(&mut self, record: &UnlinkedRecord, out: &mut Vec<u8>) {
        let start = out.len();
        self.seq += 1;
        out.extend_from_slice(LINE_START);
        out.extend_from_slice(itoa::Buffer::new().format(self.seq).as_bytes());
        out.push(b',');
        if let [b'{', fields @ .., b'}'] = record.0.as_slice() {
            out.extend_from_slice(fields);
        }
        self.hash = self.hash.chain(out.get(start..).unwrap_or_default());
        for part in [HASH_KEY, self.hash.hex().as_str().as_bytes(), LINE_END, b"\n"] {
            out.extend_from_slice(part);
        }
    }
}

impl JournalRecord {
    pub(crate) fn chain_head(&self) -> ChainHead {
        ChainHead { seq: self.seq, hash: self.hash }
    }

    /// Parses a line, and checks that it follows `last`. Without `last`, it must be a `segment` record.
    pub(super) fn read(line: &[u8], last: Option<ChainHead>) -> Result<Self, String> {
        let record = Self::parse(std::str::from_utf8(line).map_err(|_| "this is not UTF-8 text")?)?;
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
            (_, None) => return Err("the `segment` record that opens every journal file is missing".into()),
        };
        let end = line.len().checked_sub(HASH_KEY.len() + 64 + LINE_END.len());
        match end.and_then(|end| line.split_at_checked(end)) {
            Some((hashed, tail)) if tail.starts_with(HASH_KEY) && previous.chain(hashed) == record.hash => {
                Ok(record)
            }
            _ => Err(format!("record {} does not match its hash: it was edited or reformatted", record.seq)),
        }
    }

    fn parse(line: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            v: u64,
        }
        let error = match serde_json::from_str::<Self>(line) {
            Ok(record) if record.v == VERSION => return Ok(record),
            other => other.err(),
        };
        Err(match (serde_json::from_str::<Versioned>(line), error) {
            (Ok(Versioned { v }), _) if v != VERSION => {
                format!("this record has format version {v}, and this taskgate reads version {VERSION}")
            }
            (_, Some(error)) if line.as_bytes().starts_with(LINE_START) => {
                format!("this record is damaged at column {}", error.column())
            }
            _ => "this is not a taskgate journal record".to_owned(),
        })
    }
}
