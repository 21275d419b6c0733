//! Reads a whole journal. Besides the hash chain, it checks where the journal starts and ends.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use taskgate_core::Digest;
use taskgate_core::event::Event;

use super::checkpoint::Checkpoint;
use super::unfinished::UnfinishedTasks;
use super::{ChainHead, DataFolder, JournalError, JournalReader, JournalRecord};

/// Reads and checks the records of a data folder or of one journal file. It takes no lock, so a guard may
/// be writing at the same time.
#[derive(Default)]
pub(crate) struct Verifier {
    pub(crate) path: PathBuf,
    pub(crate) reader: JournalReader,
    /// A folder must hold every record that was not pruned, but a file may be any single segment.
    is_folder: bool,
    stored_head: Option<ChainHead>,
    last_pruned: Option<ChainHead>,
    /// A hash that the chain must contain. It becomes `None` once it has been seen.
    required_hash: Option<Digest>,
    first: Option<u64>,
    total_bytes: u64,
    /// These two are kept only for a folder that has been pruned.
    tasks: UnfinishedTasks<()>,
    pruned_tasks: BTreeSet<String>,
}

/// A journal that passed every check.
pub(crate) struct VerifiedJournal {
    pub(crate) first: u64,
    pub(crate) head: ChainHead,
    /// It ends with an incomplete line, which is not part of the chain.
    pub(crate) has_partial_line: bool,
    /// Its end was compared with `head.json`.
    pub(crate) has_stored_head: bool,
    /// Any records before the first were deleted by `log prune` or by retention.
    pub(crate) pruned: bool,
    /// The tasks whose `open` record was pruned, and that have later records or are still unfinished.
    pub(crate) pruned_tasks: BTreeSet<String>,
}

impl Verifier {
    /// A damaged journal fails with a [`JournalError`]. A path that holds no journal fails with another error.
    pub(crate) fn open(path: &Path) -> anyhow::Result<Self> {
        let name = || path.display().to_string();
        let is_folder = path.metadata().with_context(name)?.is_dir();
        let mut verifier = Self { path: path.to_owned(), is_folder, ..Self::default() };
        let mut files = vec![path.to_owned()];
        if is_folder {
            // The order of these reads matters. A running guard writes records before it moves the head,
            // and a prune writes its marker before it deletes segments.
            let folder = DataFolder::new(path);
            let head = folder.head();
            let segments = folder.segments().map_err(|error| anyhow!("{error}"))?;
            verifier.stored_head = head?;
            let why = "this folder holds no journal; name the one given to `serve --data`";
            ensure!(!segments.is_empty() || verifier.stored_head.is_some(), "{}: {why}", name());
            verifier.last_pruned = folder.last_pruned()?;
            files = segments.into_iter().map(|segment| segment.path).collect();
        } else {
            let why = "this file holds no taskgate journal, or a reformatted one; `taskgate import` reads other tools' transcripts";
            ensure!(starts_like_a_journal(path).with_context(name)?, "{}:1: {why}", name());
        }
        let total_bytes = files.iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum();
        Ok(Self { reader: JournalReader::new(files), total_bytes, ..verifier })
    }

    /// Also requires a record with this hash, which the user kept out of reach of the journal's writer.
    pub(crate) fn require_hash(self, required_hash: Option<Digest>) -> Self {
        Self { required_hash, ..self }
    }

    /// Returns the next record. Call [`finish`](Self::finish) after the last one.
    pub(crate) fn read(&mut self) -> Result<Option<JournalRecord>, JournalError> {
        let Some(record) = self.reader.next().transpose()? else { return Ok(None) };
        let first = *self.first.get_or_insert(record.seq);
        if self.is_folder && first - 1 > self.last_pruned.unwrap_or_default().seq {
            let why =
                format!("the journal starts at record {first}: the segments before this one are missing");
            return Err(self.reader.error(why));
        }
        let follows = if let Event::Segment(segment) = &record.event { Some(segment.prev) } else { None };
        if self.last_pruned.is_some_and(|pruned| pruned.seq == record.seq - 1 && follows != Some(pruned.hash))
        {
            let why = "this record does not follow the one that pruned.json names: the journal was rewritten";
            return Err(self.reader.error(why));
        }
        self.reader.check_stored_head(self.stored_head.unwrap_or_default())?;
        self.required_hash.take_if(|hash| *hash == record.hash);
        // A task in the shared store may have been opened in another replica's journal.
        if self.last_pruned.is_some() && record.step.is_none() && self.tasks.track(&record, |_| ()).is_none()
        {
            self.pruned_tasks.extend(record.task.clone());
        }
        Ok(Some(record))
    }

    /// How much of the journal has been read, from 0 to 1.
    pub(crate) fn progress(&self) -> f64 {
        (self.reader.bytes_read as f64 / self.total_bytes.max(1) as f64).min(1.0)
    }

    /// Checks the records that are still unread, and then the journal's end.
    pub(crate) fn finish(mut self) -> Result<VerifiedJournal, JournalError> {
        while self.read()?.is_some() {}
        let Some((first, head)) = self.first.zip(self.reader.head) else {
            return Err(JournalError::new(&self.path, "head.json is here, but every segment is missing"));
        };
        let fail = |why| Err(self.reader.error(format!("the journal ends at record {}, {why}", head.seq)));
        if let Some(ChainHead { seq, .. }) = self.stored_head.filter(|stored| stored.seq > head.seq) {
            return fail(format!("but head.json says that it reached {seq}: the rest is missing"));
        }
        if let Some(ChainHead { seq, .. }) = self.last_pruned.filter(|pruned| pruned.seq >= head.seq) {
            return fail(format!("but pruned.json says that it went on after {seq}: the rest is missing"));
        }
        if let Some(hash) =
            self.required_hash.filter(|hash| self.last_pruned.is_none_or(|it| it.hash != *hash))
        {
            let pruned = if self.last_pruned.is_some() { ", or that record was pruned" } else { "" };
            let causes = "it was cut or rewritten, or is another journal";
            return fail(format!("and none has the hash {hash}: {causes}{pruned}"));
        }
        if self.last_pruned.is_some() {
            // The records do not depend on the checkpoint, so damage to it is left for `log verify` to report.
            let _ = Checkpoint::open(&DataFolder::new(&self.path)).map(|checkpoint| {
                let records = checkpoint.iter().flat_map(Checkpoint::records).map_while(Result::ok);
                let openings =
                    records.take_while(|it| it.seq < first).filter(|it| matches!(it.event, Event::Open(_)));
                self.pruned_tasks.extend(openings.filter_map(|record| record.task));
            });
        }
        Ok(VerifiedJournal {
            first,
            head,
            has_partial_line: self.reader.has_partial_line,
            has_stored_head: self.stored_head.is_some(),
            pruned: self.last_pruned.is_some(),
            pruned_tasks: self.pruned_tasks,
        })
    }
}

impl VerifiedJournal {
    /// A sentence that names the first few tasks whose start was pruned, if there are any.
    pub(crate) fn describe_pruned_tasks(&self) -> Option<String> {
        const NAMED: usize = 5;
        let count = self.pruned_tasks.len();
        let named: Vec<_> = self.pruned_tasks.iter().take(NAMED).map(String::as_str).collect();
        let (named, more) = (named.join(", "), if count > NAMED { ", …" } else { "" });
        (count > 0).then(|| {
            format!("the start of {count} task(s) was pruned, so they cannot be replayed or exported: {named}{more}")
        })
    }
}

/// Distinguishes a file of another kind, which is bad input, from a damaged journal.
fn starts_like_a_journal(file: &Path) -> std::io::Result<bool> {
    let mut start = Vec::new();
    File::open(file)?.take(4096).read_to_end(&mut start)?;
    Ok(super::reader::trim_line(&start).starts_with(br#"{"v":"#))
}
