//! The files of a data folder.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use taskgate_core::Digest;

use super::lock::{FolderLock, LOCK};
use super::reserve::{self, RESERVE};
use super::segment::Segment;
use super::{ChainHead, JournalError};

pub(super) const CHECKPOINT: &str = "checkpoint.jsonl";
const HEAD: &str = "head.json";
const PRUNED: &str = "pruned.json";
const PRUNED_VERSION: u64 = 1;
const PRUNE_LOCK: &str = "prune.lock";
const TOKEN: &str = "control-token";
const REPLICA: &str = "replica";
const ADDRESSES: &str = "addresses.json";

#[derive(Clone, Debug)]
pub(crate) struct DataFolder {
    path: PathBuf,
    lock: Option<Arc<FolderLock>>,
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
        [HEAD, PRUNED, TOKEN, ADDRESSES, REPLICA, LOCK, PRUNE_LOCK, CHECKPOINT, RESERVE].contains(&name)
            || Segment::at(file.to_owned()).is_some()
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
        let lock = FolderLock::take(&self.path).map_err(|error| JournalError::new(&self.path, error))?;
        self.lock = lock.map(Arc::new);
        if self.lock.is_some() {
            // Addresses left by a crash must not be mistaken for this process's.
            let _ = self.set_addresses(None);
        }
        Ok(self.lock.is_some())
    }

    pub(crate) fn is_locked(&self) -> bool {
        FolderLock::is_taken(&self.path)
    }

    /// Whether the lock file is still the one that this value locked.
    pub(super) fn holds_lock(&self) -> io::Result<bool> {
        self.lock.as_ref().map_or(Ok(false), |lock| lock.is_intact())
    }

    /// Opens the file that is locked by whoever deletes segments or writes a checkpoint, and by a guard while
    /// it reads them at its start.
    pub(super) fn prune_lock(&self) -> io::Result<File> {
        let path = self.path.join(PRUNE_LOCK);
        File::open(&path).or_else(|_| File::create(&path).inspect(|file| self.give_to_guard(file)))
    }

    /// Waits until nobody prunes, and keeps it so until the file is dropped. It creates nothing.
    pub(super) fn pause_pruning(&self) -> Option<File> {
        File::open(self.path.join(PRUNE_LOCK)).ok().filter(|file| file.lock_shared().is_ok())
    }

    /// If root prunes a folder, the guard's user must still be able to read the files that this creates.
    pub(super) fn give_to_guard(&self, file: &File) {
        if self.lock.is_none()
            && let Ok(lock) = self.path.join(LOCK).metadata()
        {
            let _ = fchown(file, Some(lock.uid()), Some(lock.gid()));
        }
    }

    /// The journal's files, oldest first.
    pub(super) fn segments(&self) -> Result<Vec<Segment>, JournalError> {
        let entries = fs::read_dir(&self.path).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let entries = entries.map_err(|error| JournalError::new(&self.path, error))?;
        let mut segments: Vec<_> = entries.iter().filter_map(|entry| Segment::at(entry.path())).collect();
        segments.sort_by_key(|segment| segment.first);
        Ok(segments)
    }

    /// The last record that is known to have reached the disk.
    pub(crate) fn head(&self) -> Result<Option<ChainHead>, JournalError> {
        // After a power cut the file may exist and be empty.
        let is_empty = self.path.join(HEAD).metadata().is_ok_and(|file| file.is_file() && file.len() == 0);
        if is_empty { Ok(None) } else { self.read_json(HEAD) }
    }

    pub(super) fn set_head(&self, head: ChainHead) -> io::Result<()> {
        self.replace_file(HEAD, &serde_json::to_vec(&head)?, true)
    }

    /// The last record that pruning deleted, or began to delete.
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

    /// As [`Self::sync`], for the guard. It needs no free file descriptor, and it cannot fail, because some file
    /// systems cannot sync a folder at all.
    pub(super) fn sync_names(&self) {
        let _ = self.lock.as_ref().map(|lock| lock.folder.sync_all());
    }

    pub(crate) fn token_path(&self) -> PathBuf {
        self.path.join(TOKEN)
    }

    pub(crate) fn control_token(&self) -> io::Result<String> {
        Ok(crate::files::read_text(&self.token_path(), 4096)?.trim().to_owned())
    }

    pub(crate) fn set_control_token(&self, token: &str) -> io::Result<()> {
        self.replace_file(TOKEN, token.as_bytes(), true)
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
            Some(addresses) => self.replace_file(ADDRESSES, &serde_json::to_vec(addresses)?, false),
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
    fn replace_file(&self, name: &str, bytes: &[u8], durable: bool) -> io::Result<()> {
        reserve::use_if_full(&self.path, || {
            let mut temp = tempfile::NamedTempFile::new_in(&self.path)?;
            self.give_to_guard(temp.as_file());
            temp.write_all(bytes)?;
            if durable {
                temp.as_file().sync_data()?;
            }
            temp.persist(self.path.join(name)).map(drop).map_err(|error| error.error)
        })
    }
}
