//! A file of zeros that is deleted when the disk fills up. That makes room to record the calls under way, to
//! close tasks and to prune. New calls are admitted only while the file is in place.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::time::{Duration, Instant};

pub(super) const RESERVE: &str = "reserve";
/// On a very small file system, the reserve is a sixteenth of it.
const MAX_RESERVE: u64 = 1 << 20;
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub(super) fn is_disk_full(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

/// Deletes the reserve. Returns `false` if there was none.
pub(super) fn give_up(folder: &Path) -> bool {
    fs::remove_file(folder.join(RESERVE)).is_ok()
}

/// Runs `write`. If the disk is full, it gives up the reserve and runs `write` again.
pub(super) fn use_if_full<T>(folder: &Path, mut write: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    match write() {
        Err(error) if is_disk_full(&error) && give_up(folder) => write(),
        written => written,
    }
}

/// Puts the reserve back when there is room for it.
#[derive(Default)]
pub(super) struct ReserveKeeper {
    /// When the file could last not be written, and whether that was for lack of room.
    last_failure: Option<(Instant, bool)>,
}

impl ReserveKeeper {
    /// Creates the reserve if it is missing. Returns `false` if the disk has no room for it and as much again.
    pub(super) fn has_room(&mut self, folder: &Path) -> bool {
        let path = folder.join(RESERVE);
        if path.exists() {
            return true;
        }
        let (total, free) = disk_space(folder).unwrap_or((u64::MAX, u64::MAX));
        let size = MAX_RESERVE.min(total / 16);
        if free < 2 * size {
            return false;
        }
        if let Some((_, was_full)) = self.last_failure.filter(|(at, _)| at.elapsed() < RETRY_INTERVAL) {
            return !was_full;
        }
        // A quota does not show in the free space, so only a write proves that there is room.
        let created = File::create(&path).and_then(|mut file| {
            io::copy(&mut io::repeat(0).take(2 * size), &mut file).and(file.set_len(size))
        });
        self.last_failure = created.err().map(|error| (Instant::now(), is_disk_full(&error)));
        let Some((_, is_full)) = self.last_failure else { return true };
        give_up(folder);
        !is_full
    }
}

/// The size of the folder's file system and the part that this process may still use, in bytes.
fn disk_space(folder: &Path) -> Option<(u64, u64)> {
    let disk = rustix::fs::statvfs(folder).ok().filter(|disk| disk.f_blocks > 0)?;
    let free = if rustix::process::geteuid().is_root() { disk.f_bfree } else { disk.f_bavail };
    Some((disk.f_blocks.saturating_mul(disk.f_frsize), free.saturating_mul(disk.f_frsize)))
}
