//! A checkpoint holds what a restart needs from the segments up to some record, so that they need not be read
//! or kept: the ledgers, and the records of the unfinished tasks without their evidence.
//!
//! Its first line is `{"v":1,"seq":…,"hash":…}`, which names the last record that it covers. Each ledger
//! follows as `{"ledger":…,"state":…}`, and then each kept record with its own number and hash.
//! The last line is `{"digest":…}`, a hash chain over the other lines.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use taskgate_core::{Digest, Ledger, Ledgers};

use super::folder::CHECKPOINT;
use super::reader::MAX_FIRST_LINE;
use super::segment::{self, Segment};
use super::unfinished::UnfinishedTasks;
use super::{ChainHead, DataFolder, JournalError, JournalReader, JournalRecord, reserve};

const VERSION: u64 = 1;
/// The checkpoint that is being written. Only the holder of the prune lock uses this name.
const UNFINISHED_FILE: &str = "checkpoint.tmp";
const LEDGER_START: &[u8] = br#"{"ledger":"#;
const LAST_LINE_START: &[u8] = br#"{"digest":"#;

pub(super) struct Checkpoint {
    /// The last record that it covers, which is the last one of a segment.
    pub(super) head: ChainHead,
    /// The first record that changed a ledger, if any has.
    pub(super) ledgers_since: Option<u64>,
    pub(super) size: u64,
    pub(super) path: PathBuf,
    file: File,
}

#[derive(Serialize, Deserialize)]
struct FirstLine {
    v: u64,
    seq: u64,
    hash: Digest,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    ledgers_since: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct LedgerLine<L> {
    ledger: Digest,
    state: L,
}

#[derive(Serialize, Deserialize)]
struct LastLine {
    digest: Digest,
}

impl Checkpoint {
    /// Reads only its first line. Returns `None` if the folder has no checkpoint.
    pub(super) fn open(folder: &DataFolder) -> Result<Option<Self>, JournalError> {
        let path = folder.path().join(CHECKPOINT);
        let failed = |error: io::Error| JournalError::new(&path, error);
        let file = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            opened => opened.map_err(failed)?,
        };
        let mut line = Vec::new();
        BufReader::new((&file).take(MAX_FIRST_LINE)).read_until(b'\n', &mut line).map_err(failed)?;
        let FirstLine { v, seq, hash, ledgers_since } = serde_json::from_slice(&line)
            .map_err(|_| JournalError::at_line(&path, 1, "this is not the start of a checkpoint"))?;
        if v != VERSION {
            let why = format!("this file has format version {v}, and this taskgate reads version {VERSION}");
            return Err(JournalError::new(&path, why));
        }
        let size = file.metadata().map_err(failed)?.len();
        Ok(Some(Self { head: ChainHead { seq, hash }, ledgers_since, size, path, file }))
    }

    pub(super) fn error(&self, why: impl ToString) -> JournalError {
        JournalError::new(&self.path, why)
    }

    /// Checks the whole file against the digest on its last line.
    pub(super) fn verify(&self) -> Result<(), JournalError> {
        let (mut digest, mut matches) = (Digest::default(), false);
        for line in self.lines() {
            let line = line?;
            matches = line.starts_with(LAST_LINE_START)
                && serde_json::from_slice(&line).is_ok_and(|last: LastLine| last.digest == digest);
            digest = digest.chain(&line);
        }
        matches
            .then_some(())
            .ok_or_else(|| self.error("it does not match its digest: it was edited or cut short"))
    }

    /// Streams its records, without verifying them. Only one such stream can be read at a time.
    pub(super) fn records(&self) -> impl Iterator<Item = Result<JournalRecord, JournalError>> {
        let is_record =
            |line: &Result<Vec<u8>, _>| !line.as_ref().is_ok_and(|it| it.starts_with(LAST_LINE_START));
        let parse =
            |line: Vec<u8>| serde_json::from_slice(&line).map_err(|_| self.error("a record is damaged"));
        self.lines().skip(1).skip_while(is_ledger).take_while(is_record).map(move |line| parse(line?))
    }

    /// The ledgers as they were after the last record that it covers, so its own records are already in them.
    pub(super) fn ledgers(&self) -> Result<Ledgers, JournalError> {
        let mut ledgers = Ledgers::default();
        for line in self.lines().skip(1).take_while(|line| line.is_err() || is_ledger(line)) {
            let LedgerLine::<Ledger> { ledger, state } =
                serde_json::from_slice(&line?).map_err(|_| self.error("a ledger is damaged"))?;
            ledgers.set(ledger, Some(state.into()), Timestamp::MIN);
        }
        Ok(ledgers)
    }

    fn lines(&self) -> impl Iterator<Item = Result<Vec<u8>, JournalError>> {
        let rewind_error = (&self.file).rewind().err().map(Err);
        let lines = rewind_error.into_iter().chain(BufReader::new(&self.file).split(b'\n'));
        lines.map(|line| line.map_err(|error| self.error(error)))
    }

    /// Replaces the folder's checkpoint with one that covers `previous` and the `segments` after it, except the
    /// newest. Those must be on the disk, and the caller must hold the prune lock.
    ///
    /// The input is streamed twice: first to learn which tasks are unfinished, and then to copy their records.
    pub(super) fn write(
        folder: &DataFolder,
        previous: Option<&Self>,
        segments: &[Segment],
    ) -> Result<(), JournalError> {
        let Some((newest, closed @ [_, ..])) = segments.split_last() else { return Ok(()) };
        let head = newest.header()?.previous;
        let records = |segments| {
            let later = JournalReader::for_state(segment::paths(segments));
            previous.into_iter().flat_map(Self::records).chain(later)
        };
        let mut tasks = UnfinishedTasks::default();
        let mut ledgers = previous.map(Self::ledgers).transpose()?.unwrap_or_default();
        let (mut ledgers_since, covered) =
            (previous.and_then(|it| it.ledgers_since), previous.map_or(0, |it| it.head.seq));
        for record in records(segments) {
            let record = record?;
            if record.step.is_some() {
                continue;
            }
            tasks.track(&record, |_| ());
            if (covered + 1..=head.seq).contains(&record.seq) && !record.event.ledger_changes().is_empty() {
                ledgers.apply(&record.event, record.at);
                ledgers_since.get_or_insert(record.seq);
            }
        }
        ledgers.drop_expired(Timestamp::now());
        // A task that has finished in the newest segment is left out too, so its end must not be lost.
        let synced = File::open(&newest.path).and_then(|file| file.sync_data());
        synced.map_err(|error| JournalError::new(&newest.path, error))?;
        let is_needed = |record: &JournalRecord| {
            record.step.is_none() && record.task.as_deref().is_some_and(|task| tasks.has(task))
        };
        let temp = folder.path().join(UNFINISHED_FILE);
        let written = reserve::use_if_full(folder.path(), || {
            let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&temp)?;
            folder.give_to_guard(&file);
            let mut writer = LineWriter { out: BufWriter::new(&file), digest: Digest::default() };
            writer.write(&FirstLine { v: VERSION, seq: head.seq, hash: head.hash, ledgers_since })?;
            ledgers.iter().try_for_each(|(ledger, state)| writer.write(&LedgerLine { ledger, state }))?;
            for record in records(closed) {
                let record = record.map_err(io::Error::other)?;
                if is_needed(&record) {
                    writer.write(&JournalRecord {
                        v: 1,
                        event: record.event.without_evidence(),
                        ..record
                    })?;
                }
            }
            writer.write(&LastLine { digest: writer.digest })?;
            writer.out.flush()?;
            file.sync_data()?;
            fs::rename(&temp, folder.path().join(CHECKPOINT))?;
            folder.sync()
        });
        written.map_err(|error| {
            let _ = fs::remove_file(&temp);
            JournalError::new(folder.path(), format!("the checkpoint cannot be written: {error}"))
        })
    }

    /// Deletes the folder's checkpoint, and what a crash left of an unfinished one.
    pub(super) fn remove(folder: &DataFolder) {
        for name in [CHECKPOINT, UNFINISHED_FILE] {
            let _ = fs::remove_file(folder.path().join(name));
        }
    }
}

fn is_ledger(line: &Result<Vec<u8>, JournalError>) -> bool {
    line.as_ref().is_ok_and(|line| line.starts_with(LEDGER_START))
}

struct LineWriter<'f> {
    out: BufWriter<&'f File>,
    digest: Digest,
}

impl LineWriter<'_> {
    fn write(&mut self, value: &impl Serialize) -> io::Result<()> {
        let line = serde_json::to_vec(value)?;
        self.digest = self.digest.chain(&line);
        self.out.write_all(&line)?;
        self.out.write_all(b"\n")
    }
}
