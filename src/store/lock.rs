//! Keeps a second guard out of a data folder.

use std::fs::{self, File, Metadata, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

pub(super) const LOCK: &str = "lock";

/// A lock on the folder itself, which cannot be deleted without the journal, and one on its lock file. The
/// file is what other commands and earlier releases look at.
#[derive(Debug)]
pub(super) struct FolderLock {
    pub(super) folder: File,
    _file: File,
    name: FileName,
}

impl FolderLock {
    /// Creates the folder if necessary, and locks it. Returns `None` if another process holds the lock.
    pub(super) fn take(path: &Path) -> io::Result<Option<Self>> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let folder = File::open(path)?;
        // Some network file systems cannot lock a folder. There, the file's lock has to do.
        if let Err(TryLockError::WouldBlock) = folder.try_lock() {
            return Ok(None);
        }
        let path = path.join(LOCK);
        let file = File::create(&path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { name: FileName::of(&file, path)?, folder, _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    pub(super) fn is_taken(folder: &Path) -> bool {
        File::open(folder.join(LOCK))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Whether the lock file has been neither removed nor replaced.
    pub(super) fn is_intact(&self) -> io::Result<bool> {
        Ok(self.name.metadata()?.is_some())
    }
}

/// The path of a file that this process holds open. It can tell whether the path still leads to that file.
#[derive(Debug)]
pub(super) struct FileName {
    pub(super) path: PathBuf,
    device: u64,
    inode: u64,
}

impl FileName {
    pub(super) fn of(file: &File, path: PathBuf) -> io::Result<Self> {
        let metadata = file.metadata()?;
        Ok(Self { path, device: metadata.dev(), inode: metadata.ino() })
    }

    /// Returns `None` if the path leads to another file, or to none.
    pub(super) fn metadata(&self) -> io::Result<Option<Metadata>> {
        match self.path.metadata() {
            Ok(found) => Ok(Some(found).filter(|it| (it.dev(), it.ino()) == (self.device, self.inode))),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            Err(error) => Err(error),
        }
    }
}
