//! The disk of the machine on which the guard runs, for the matchers that follow links and expand wildcards.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use taskgate_core::{Disk, FileSystem, Unreadable};

/// A folder with more entries is not listed.
const MAX_ENTRIES: usize = 100_000;

/// The disk for a call whose relative paths start at `folder`, and whose `~` is `home`.
pub(crate) fn local_disk(folder: &Path, home: Option<&Path>) -> Arc<Disk> {
    let text = |path: &Path| path.to_str().filter(|_| path.is_absolute()).map(str::to_owned);
    Arc::new(Disk::new(Arc::new(LocalFiles), text(folder), home.and_then(text)))
}

struct LocalFiles;

fn is_absent(error: &std::io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename)
}

impl FileSystem for LocalFiles {
    fn link_target(&self, path: &str) -> Result<Option<String>, Unreadable> {
        match std::fs::read_link(path) {
            Ok(target) => target.into_os_string().into_string().map(Some).map_err(|_| Unreadable),
            // The last is what the system says of anything that is not a link.
            Err(error) if is_absent(&error) || error.kind() == ErrorKind::InvalidInput => Ok(None),
            Err(_) => Err(Unreadable),
        }
    }

    fn names_in(&self, folder: &str) -> Result<Vec<String>, Unreadable> {
        let entries = match std::fs::read_dir(folder) {
            Ok(entries) => entries,
            Err(error) => return if is_absent(&error) { Ok(Vec::new()) } else { Err(Unreadable) },
        };
        let names = entries.take(MAX_ENTRIES + 1).map(|entry| entry.ok()?.file_name().into_string().ok());
        names.collect::<Option<Vec<_>>>().filter(|names| names.len() <= MAX_ENTRIES).ok_or(Unreadable)
    }
}
