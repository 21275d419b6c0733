//! Reads a whole journal, and checks what the chain alone cannot: where it starts and ends.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use taskgate_core::Digest;
use taskgate_core::event::Event;

use super::{ChainHead, DataFolder, JournalError, JournalRecord, Records};

/// The records of a data folder or of one journal file, each checked. It takes no lock, so a guard
/// may be writing.
pub(crate) struct Verifier {
    path: PathBuf,
    records: Records,
    /// A folder holds the chain from its start or its anchor; a file may be any one segment.
    is_folder: bool,
    stored_head: Option<ChainHead>,
    /// The last record that was pruned.
    anchor: Option<ChainHead>,
    /// A hash that the chain must hold, until it has been seen.
    sought: Option<Digest>,
    first: Option<u64>,
    /// Of all its files, in bytes.
    size: u64,
}

/// Why a journal's reading could not begin.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unopened {
    #[error(transparent)]
    NoJournal(JournalError),
    #[error(transparent)]
    Damaged(JournalError),
}

/// A journal that passed every check.
pub(crate) struct Verified {
    pub(crate) first: u64,
    pub(crate) head: ChainHead,
    /// It ends in part of a line, which no head covers.
    pub(crate) torn: bool,
    /// Its end was compared with `head.json`.
    pub(crate) has_stored_head: bool,
    /// `log prune` accounts for any records before the first.
    pub(crate) pruned: bool,
}

impl Verifier {
    pub(crate) fn open(path: &Path) -> Result<Self, Unopened> {
        let no_journal = |why: &dyn std::fmt::Display| Unopened::NoJournal(JournalError::of(path, why));
        let is_folder = path.metadata().map_err(|error| no_journal(&error))?.is_dir();
        let (stored_head, anchor, files) = if is_folder {
            // A running guard moves the head only over records that it has written, so the
            // segments, read later, must reach it.
            let folder = DataFolder::new(path);
            let head = folder.head();
            let segments = folder.segments().map_err(Unopened::NoJournal)?;
            let head = head.map_err(Unopened::Damaged)?;
            if segments.is_empty() && head.is_none() {
                return Err(no_journal(
                    &"this folder holds no journal; name the one given to `serve --data`",
                ));
            }
            // Read last, as a prune writes it before it deletes anything.
            let anchor = folder.anchor().map_err(Unopened::Damaged)?;
            (head, anchor, segments.into_iter().map(|(_, file)| file).collect())
        } else if starts_like_a_journal(path).map_err(|error| no_journal(&error))? {
            (None, None, vec![path.to_owned()])
        } else {
            let why = "this file holds no taskgate journal, or a reformatted one; `taskgate import` reads other tools' transcripts";
            return Err(Unopened::NoJournal(JournalError::at(path, 1, why)));
        };
        let size = files.iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum();
        let records = Records::new(files);
        Ok(Self {
            path: path.to_owned(),
            records,
            is_folder,
            stored_head,
            anchor,
            sought: None,
            first: None,
            size,
        })
    }

    /// Also requires a record with this hash, which was noted where the journal's writer cannot reach.
    pub(crate) fn containing(self, sought: Option<Digest>) -> Self {
        Self { sought, ..self }
    }

    /// The next record. Call [`finish`](Self::finish) after the last.
    pub(crate) fn read(&mut self) -> Result<Option<JournalRecord>, JournalError> {
        let Some(record) = self.records.next().transpose()? else { return Ok(None) };
        let first = *self.first.get_or_insert(record.seq);
        if self.is_folder && first - 1 > self.anchor.unwrap_or_default().seq {
            let why =
                format!("the journal starts at record {first}: the segments before this one are missing");
            return Err(self.records.damage(why));
        }
        let follows = if let Event::Segment(segment) = &record.event { Some(segment.prev) } else { None };
        if self.anchor.is_some_and(|anchor| anchor.seq == record.seq - 1 && follows != Some(anchor.hash)) {
            let why = "this record does not follow the one that pruned.json names: the journal was rewritten";
            return Err(self.records.damage(why));
        }
        if self.stored_head.is_some_and(|head| head.seq == record.seq && head.hash != record.hash) {
            let why = "this is not the record that head.json names: the journal was rewritten";
            return Err(self.records.damage(why));
        }
        self.sought.take_if(|hash| *hash == record.hash);
        Ok(Some(record))
    }

    /// The stored text of the record that was read last.
    pub(crate) fn text(&self) -> &[u8] {
        self.records.text()
    }

    /// The folder or the file that was opened.
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// The file of the record that was read last.
    pub(crate) fn file(&self) -> &Path {
        self.records.file()
    }

    /// How much of the journal has been read, from 0 to 1.
    pub(crate) fn progress(&self) -> f64 {
        (self.records.bytes_read() as f64 / self.size.max(1) as f64).min(1.0)
    }

    /// A complaint about the record that was read last.
    pub(crate) fn damage(&self, why: impl ToString) -> JournalError {
        self.records.damage(why)
    }

    /// Checks the records that are still unread, and then the journal's end.
    pub(crate) fn finish(mut self) -> Result<Verified, JournalError> {
        while self.read()?.is_some() {}
        let Some((first, head)) = self.first.zip(self.records.head()) else {
            return Err(JournalError::of(&self.path, "head.json is here, but every segment is missing"));
        };
        if let Some(stored) = self.stored_head.filter(|stored| stored.seq > head.seq) {
            return Err(self.records.damage(format!(
                "the journal ends at record {}, but head.json says that it reached {}: the rest is missing",
                head.seq, stored.seq
            )));
        }
        if let Some(anchor) = self.anchor.filter(|anchor| anchor.seq >= head.seq) {
            return Err(self.records.damage(format!(
                "the journal ends at record {}, but pruned.json says that it went on after {}: the rest is missing",
                head.seq, anchor.seq
            )));
        }
        if let Some(hash) = self.sought.filter(|hash| self.anchor.is_none_or(|anchor| anchor.hash != *hash)) {
            let pruned = if self.anchor.is_some() { ", or that record was pruned" } else { "" };
            return Err(self.records.damage(format!(
                "the journal ends at record {}, and none has the hash {hash}: it was cut or rewritten, or is another journal{pruned}",
                head.seq
            )));
        }
        Ok(Verified {
            first,
            head,
            torn: self.records.is_torn(),
            has_stored_head: self.stored_head.is_some(),
            pruned: self.anchor.is_some(),
        })
    }
}

/// Tells a file of another kind, which is the wrong input, from a damaged journal.
fn starts_like_a_journal(file: &Path) -> std::io::Result<bool> {
    let mut start = Vec::new();
    File::open(file)?.take(4096).read_to_end(&mut start)?;
    Ok(super::reader::unpadded(&start).starts_with(br#"{"v":"#))
}
