//! The files of a data folder.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use taskgate_core::Digest;
use taskgate_core::event::{Event, SegmentRecord};

use super::{ChainHead, JournalError, JournalReader, JournalRecord};

const HEAD: &str = "head.json";
const PRUNED: &str = "pruned.json";
const PRUNED_VERSION: u64 = 1;
const TOKEN: &str = "control-token";
const REPLICA: &str = "replica";
const LOCK: &str = "lock";
const ADDRESSES: &str = "addresses.json";

#[derive(Clone, Debug)]
pub(crate) struct DataFolder {
    path: PathBuf,
    lock: Option<std::sync::Arc<File>>,
}

/// Where the running guard listens, so that commands can find it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Addresses {
    pub(crate) agent: String,
    pub(crate) control: String,
}

/// The contents of `pruned.json`: the last record that was pruned.
#[derive(Serialize, Deserialize)]
struct PruneMarker {
    v: u64,
    seq: u64,
    hash: Digest,
}

impl DataFolder {
    pub(crate) fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), lock: None }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Whether this is the name of one of a data folder's own files.
    pub(crate) fn owns(file: &Path) -> bool {
        let name = file.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        [HEAD, PRUNED, TOKEN, ADDRESSES, REPLICA, LOCK].contains(&name) || segment_number(name).is_some()
    }

    /// Locks the folder for this process, until this value and all its clones are dropped.
    pub(super) fn lock(&mut self) -> Result<(), JournalError> {
        let taken = "another taskgate has locked this folder; give each its own with --data";
        if self.try_lock()? { Ok(()) } else { Err(JournalError::new(&self.path, taken)) }
    }

    /// Creates the folder if necessary, and locks it. Returns `false` if another process holds the lock.
    pub(crate) fn try_lock(&mut self) -> Result<bool, JournalError> {
        if self.lock.is_some() {
            return Ok(true);
        }
        let created = fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.path);
        let file = created.and_then(|()| File::create(self.path.join(LOCK)));
        let file = file.map_err(|error| JournalError::new(&self.path, error))?;
        match file.try_lock() {
            Ok(()) => {
                // Addresses left by a crash must not be mistaken for this process's.
                let _ = self.set_addresses(None);
                Ok(self.lock.replace(file.into()).is_none())
            }
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(JournalError::new(&self.path, error)),
        }
    }

    pub(crate) fn is_locked(&self) -> bool {
        File::open(self.path.join(LOCK))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// The journal's files, oldest first, each with the sequence number of its first record.
    pub(crate) fn segments(&self) -> Result<Vec<(u64, PathBuf)>, JournalError> {
        let entries = fs::read_dir(&self.path).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let entries = entries.map_err(|error| JournalError::new(&self.path, error))?;
        let numbered =
            |entry: &fs::DirEntry| Some((segment_number(entry.file_name().to_str()?)?, entry.path()));
        let mut segments: Vec<_> = entries.iter().filter_map(numbered).collect();
        segments.sort();
        Ok(segments)
    }

    /// The segments that a restart must read, starting with the one that opened the oldest unfinished task.
    pub(super) fn live_segments(&self) -> Result<Vec<PathBuf>, JournalError> {
        let segments = self.segments()?;
        let Some((_, newest)) = segments.last() else { return Ok(Vec::new()) };
        let since = Self::header(newest)?.1.open_since;
        let gone = format!("the segment with record {since}, which an open task needs, is gone");
        let start = segments.iter().rposition(|(first, _)| *first <= since);
        let start = start.ok_or_else(|| JournalError::new(&self.path, gone))?;
        Ok(segments.into_iter().skip(start).map(|(_, path)| path).collect())
    }

    /// The time and the contents of a segment's first record.
    pub(super) fn header(segment: &Path) -> Result<(Timestamp, SegmentRecord), JournalError> {
        match JournalReader::new([segment.to_owned()]).next().transpose()? {
            Some(JournalRecord { at, event: Event::Segment(header), .. }) => Ok((at, header)),
            _ => Err(JournalError::new(segment, "the file holds no record")),
        }
    }

    /// Creates a segment atomically, so that it never exists without its first line.
    pub(super) fn create_segment(&self, first_seq: u64, first_line: &[u8]) -> io::Result<File> {
        let file = self.replace_file(&format!("journal-{first_seq:016}.jsonl"), first_line, true)?;
        // The segment exists now, so it must be used even if its name could not be synced.
        let _ = self.sync();
        Ok(file)
    }

    /// The last record that is known to have reached the disk.
    pub(crate) fn head(&self) -> Result<Option<ChainHead>, JournalError> {
        // After a power cut the file may exist and be empty.
        let is_empty = self.path.join(HEAD).metadata().is_ok_and(|file| file.is_file() && file.len() == 0);
        if is_empty { Ok(None) } else { self.read_json(HEAD) }
    }

    pub(super) fn set_head(&self, head: ChainHead) -> io::Result<()> {
        self.replace_file(HEAD, &serde_json::to_vec(&head)?, false).map(drop)
    }

    /// The last record that `log prune` deleted, or began to delete.
    pub(super) fn last_pruned(&self) -> Result<Option<ChainHead>, JournalError> {
        let Some(PruneMarker { v, seq, hash }) = self.read_json(PRUNED)? else { return Ok(None) };
        if v != PRUNED_VERSION {
            let why =
                format!("this file has format version {v}, and this taskgate reads version {PRUNED_VERSION}");
            return Err(JournalError::new(&self.path.join(PRUNED), why));
        }
        Ok(Some(ChainHead { seq, hash }))
    }

    pub(super) fn set_last_pruned(&self, ChainHead { seq, hash }: ChainHead) -> io::Result<()> {
        self.replace_file(PRUNED, &serde_json::to_vec(&PruneMarker { v: PRUNED_VERSION, seq, hash })?, true)?;
        self.sync()
    }

    /// Syncs the folder itself, which makes the names of its files durable.
    pub(super) fn sync(&self) -> io::Result<()> {
        File::open(&self.path)?.sync_all()
    }

    pub(crate) fn token_path(&self) -> PathBuf {
        self.path.join(TOKEN)
    }

    pub(crate) fn control_token(&self) -> io::Result<String> {
        Ok(crate::files::read_text(&self.token_path(), 4096)?.trim().to_owned())
    }

    pub(crate) fn set_control_token(&self, token: &str) -> io::Result<()> {
        self.replace_file(TOKEN, token.as_bytes(), true).map(drop)
    }

    /// This guard's name in the shared store. If the folder has none yet, `new` is saved and returned.
    pub(crate) fn replica(&self, new: &str) -> io::Result<String> {
        match crate::files::read_text(&self.path.join(REPLICA), 4096) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                self.replace_file(REPLICA, new.as_bytes(), true)?;
                self.sync().map(|()| new.to_owned())
            }
            read => Ok(read?.trim().to_owned()),
        }
    }

    pub(crate) fn addresses(&self) -> io::Result<Addresses> {
        Ok(serde_json::from_slice(&fs::read(self.path.join(ADDRESSES))?)?)
    }

    pub(crate) fn set_addresses(&self, addresses: Option<&Addresses>) -> io::Result<()> {
        match addresses {
            Some(addresses) => self.replace_file(ADDRESSES, &serde_json::to_vec(addresses)?, false).map(drop),
            None => fs::remove_file(self.path.join(ADDRESSES)),
        }
    }

    /// Returns `None` if the file does not exist.
    fn read_json<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, JournalError> {
        let path = self.path.join(name);
        match fs::read(&path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(|error| JournalError::new(&path, error)),
        }
    }

    /// Replaces a file atomically. Only its owner can read it.
    fn replace_file(&self, name: &str, bytes: &[u8], durable: bool) -> io::Result<File> {
        let mut temp = tempfile::NamedTempFile::new_in(&self.path)?;
        temp.write_all(bytes)?;
        if durable {
            temp.as_file().sync_data()?;
        }
        temp.persist(self.path.join(name)).map_err(|error| error.error)
    }
}

fn segment_number(name: &str) -> Option<u64> {
    name.strip_prefix("journal-")?.strip_suffix(".jsonl")?.parse().ok()
}
