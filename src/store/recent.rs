//! Reads a journal backwards from its end, while it is being written.

use std::fs::File;
use std::io;
use std::ops::ControlFlow;
use std::os::unix::fs::FileExt;

use super::segment::Segment;
use super::{DataFolder, JournalError, JournalRecord};

const BLOCK: u64 = 128 << 10;

impl DataFolder {
    /// Visits the records in the last `bytes` of the journal, newest first. Nothing is verified: hashes are
    /// not checked, and a line that is not a complete record is skipped. Large facts are left as
    /// digests, because their values may lie much further back.
    pub(crate) fn newest_first(
        &self,
        mut bytes: u64,
        mut visit: impl FnMut(JournalRecord) -> ControlFlow<()>,
    ) -> Result<(), JournalError> {
        for Segment { path, .. } in self.segments()?.iter().rev() {
            let read = File::open(path).and_then(|file| read_backwards(&file, &mut bytes, &mut visit));
            match read {
                Ok(ControlFlow::Continue(())) => {}
                // A file that is gone has just been pruned, and so have the older ones.
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(JournalError::new(path, error));
                }
                _ => break,
            }
        }
        Ok(())
    }
}

fn read_backwards(
    file: &File,
    bytes_left: &mut u64,
    visit: &mut impl FnMut(JournalRecord) -> ControlFlow<()>,
) -> io::Result<ControlFlow<()>> {
    // `rest` is the end of a line whose start has not been read yet.
    let (mut position, mut rest) = (file.metadata()?.len(), Vec::new());
    while position > 0 {
        let size = BLOCK.max(rest.len() as u64).min(position).min(*bytes_left);
        if size == 0 {
            return Ok(ControlFlow::Break(()));
        }
        (position, *bytes_left) = (position - size, *bytes_left - size);
        let mut block = vec![0; size as usize];
        file.read_exact_at(&mut block, position)?;
        block.append(&mut rest);
        let mut lines = block.split(|byte| *byte == b'\n');
        if position > 0 {
            rest = lines.next().unwrap_or_default().to_vec();
        }
        let mut records = lines.rev().filter_map(|line| serde_json::from_slice(line).ok());
        if records.try_for_each(&mut *visit).is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(ControlFlow::Continue(()))
}
