//! The files of a data folder.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use taskgate_core::Digest;
use taskgate_core::event::{Event, Segment};

use super::{ChainHead, JournalError, Records};

const HEAD: &str = "head.json";
const ANCHOR: &str = "pruned.json";
const ANCHOR_VERSION: u64 = 1;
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

/// The last record that was pruned.
#[derive(Serialize, Deserialize)]
struct Anchor {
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

    /// Whether a data folder keeps a file of its own under this name.
    pub(crate) fn owns(file: &Path) -> bool {
        let name = file.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        [HEAD, ANCHOR, TOKEN, ADDRESSES, REPLICA, LOCK].contains(&name) || segment_number(name).is_some()
    }

    /// Holds the folder for this process, for as long as this value or a copy of it lives.
    pub(super) fn lock(&mut self) -> Result<(), JournalError> {
        let taken = "another taskgate has locked this folder; give each its own with --data";
        if self.try_lock()? { Ok(()) } else { Err(JournalError::of(&self.path, taken)) }
    }

    /// Creates the folder if need be, and locks it. `false` if another process has.
    pub(crate) fn try_lock(&mut self) -> Result<bool, JournalError> {
        if self.lock.is_some() {
            return Ok(true);
        }
        let created = fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.path);
        let file = created
            .and_then(|()| File::create(self.path.join(LOCK)))
            .map_err(|error| JournalError::of(&self.path, error))?;
        match file.try_lock() {
            Ok(()) => {
                // Addresses that a crash left must not pass for this process's.
                let _ = self.set_addresses(None);
                Ok(self.lock.replace(file.into()).is_none())
            }
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(JournalError::of(&self.path, error)),
        }
    }

    /// Whether a process holds the folder now.
    pub(crate) fn is_locked(&self) -> bool {
        File::open(self.path.join(LOCK))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// The journal's files, oldest first, each with the sequence number of its first record.
    pub(crate) fn segments(&self) -> Result<Vec<(u64, PathBuf)>, JournalError> {
        let entries = fs::read_dir(&self.path).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let numbered = entries
            .map_err(|error| JournalError::of(&self.path, error))?
            .into_iter()
            .filter_map(|entry| Some((segment_number(entry.file_name().to_str()?)?, entry.path())));
        let mut segments: Vec<_> = numbered.collect();
        segments.sort();
        Ok(segments)
    }

    /// The files that a restart needs: from the one in which the oldest unfinished task was opened.
    pub(super) fn live_segments(&self) -> Result<Vec<PathBuf>, JournalError> {
        let segments = self.segments()?;
        let Some((_, newest)) = segments.last() else { return Ok(Vec::new()) };
        let since = Self::header(newest)?.1.open_since;
        let Some(start) = segments.iter().rposition(|(first, _)| *first <= since) else {
            return Err(JournalError::of(
                &self.path,
                format!("the segment with record {since}, which an open task needs, is gone"),
            ));
        };
        Ok(segments.into_iter().skip(start).map(|(_, path)| path).collect())
    }

    /// When a segment began, and its first record.
    pub(super) fn header(segment: &Path) -> Result<(Timestamp, Segment), JournalError> {
        match Records::new([segment.to_owned()]).next().transpose()?.map(|record| (record.at, record.event)) {
            Some((at, Event::Segment(header))) => Ok((at, header)),
            _ => Err(JournalError::of(segment, "the file holds no record")),
        }
    }

    /// Starts a segment. It appears with its first line or not at all.
    pub(super) fn create_segment(&self, first_seq: u64, first_line: &[u8]) -> io::Result<File> {
        let file = self.put(&format!("journal-{first_seq:016}.jsonl"), first_line, true)?;
        // The segment exists now, so it must be used even if its name is not yet sure to last.
        let _ = self.sync();
        Ok(file)
    }

    /// The last record that is known to have reached the disk.
    pub(crate) fn head(&self) -> Result<Option<ChainHead>, JournalError> {
        let path = self.path.join(HEAD);
        match fs::read(&path) {
            // A power cut may leave the file's name without its text.
            Ok(bytes) if bytes.is_empty() => Ok(None),
            Ok(bytes) => {
                serde_json::from_slice(&bytes).map(Some).map_err(|error| JournalError::of(&path, error))
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(JournalError::of(&path, error)),
        }
    }

    pub(super) fn set_head(&self, head: ChainHead) -> io::Result<()> {
        self.put(HEAD, &serde_json::to_vec(&head)?, false).map(drop)
    }

    /// The last record that `log prune` deleted, or set out to.
    pub(super) fn anchor(&self) -> Result<Option<ChainHead>, JournalError> {
        let path = self.path.join(ANCHOR);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|error| JournalError::of(&path, error))?,
        };
        match serde_json::from_slice(&bytes).map_err(|error| JournalError::of(&path, error))? {
            Anchor { v: ANCHOR_VERSION, seq, hash } => Ok(Some(ChainHead { seq, hash })),
            Anchor { v, .. } => Err(JournalError::of(
                &path,
                format!("this file has format version {v}, and this taskgate reads version {ANCHOR_VERSION}"),
            )),
        }
    }

    pub(super) fn set_anchor(&self, ChainHead { seq, hash }: ChainHead) -> io::Result<()> {
        self.put(ANCHOR, &serde_json::to_vec(&Anchor { v: ANCHOR_VERSION, seq, hash })?, true)?;
        self.sync()
    }

    /// Puts the names of the folder's files on the disk.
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
        self.put(TOKEN, token.as_bytes(), true).map(drop)
    }

    /// The name under which this folder's guard is known to the shared store; `new` if it has none yet.
    pub(crate) fn replica(&self, new: &str) -> io::Result<String> {
        match crate::files::read_text(&self.path.join(REPLICA), 4096) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                self.put(REPLICA, new.as_bytes(), true).and_then(|_| self.sync()).map(|()| new.to_owned())
            }
            read => Ok(read?.trim().to_owned()),
        }
    }

    pub(crate) fn addresses(&self) -> io::Result<Addresses> {
        Ok(serde_json::from_slice(&fs::read(self.path.join(ADDRESSES))?)?)
    }

    pub(crate) fn set_addresses(&self, addresses: Option<&Addresses>) -> io::Result<()> {
        match addresses {
            Some(addresses) => self.put(ADDRESSES, &serde_json::to_vec(addresses)?, false).map(drop),
            None => fs::remove_file(self.path.join(ADDRESSES)),
        }
    }

    /// Replaces a file in one step. Only its owner can read it.
    fn put(&self, name: &str, bytes: &[u8], durable: bool) -> io::Result<File> {
        let mut draft = tempfile::NamedTempFile::new_in(&self.path)?;
        draft.write_all(bytes)?;
        if durable {
            draft.as_file().sync_data()?;
        }
        draft.persist(self.path.join(name)).map_err(|error| error.error)
    }
}

fn segment_number(name: &str) -> Option<u64> {
    name.strip_prefix("journal-")?.strip_suffix(".jsonl")?.parse().ok()
}
