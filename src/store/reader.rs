//! Streams the records of journal files, checking the chain as it goes.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use super::{ChainHead, JournalRecord};

/// A file's first line is short, so a file of another kind is refused at once.
const MAX_FIRST_LINE: u64 = 64 << 10;
const MAX_LINE: u64 = 1 << 30;

/// Where a journal stops making sense.
#[derive(Debug, thiserror::Error)]
#[error("{}{}: {why}", .file.display(), .line.map_or(String::new(), |line| format!(":{line}")))]
pub(crate) struct JournalError {
    file: PathBuf,
    line: Option<u64>,
    why: String,
}

impl JournalError {
    pub(super) fn at(file: &Path, line: u64, why: impl ToString) -> Self {
        Self { line: Some(line), ..Self::of(file, why) }
    }

    pub(crate) fn of(file: &Path, why: impl ToString) -> Self {
        Self { file: file.to_owned(), line: None, why: why.to_string() }
    }
}

/// The records of one chain, which may span files. It ends after the first [`JournalError`].
pub(crate) struct Records {
    waiting: VecDeque<PathBuf>,
    reader: Option<BufReader<File>>,
    file: PathBuf,
    line: u64,
    text: Vec<u8>,
    last: Option<ChainHead>,
    /// The bytes of whole records in the current file.
    intact: u64,
    in_file: u64,
    bytes_read: u64,
    torn: bool,
}

impl Records {
    pub(crate) fn new(files: impl IntoIterator<Item = PathBuf>) -> Self {
        Self {
            waiting: files.into_iter().collect(),
            reader: None,
            file: PathBuf::new(),
            line: 0,
            text: Vec::new(),
            last: None,
            intact: 0,
            in_file: 0,
            bytes_read: 0,
            torn: false,
        }
    }

    /// The last record that was read.
    pub(crate) fn head(&self) -> Option<ChainHead> {
        self.last
    }

    /// Whether the last file ended in part of a line, as a crash or a write under way leaves it.
    pub(crate) fn is_torn(&self) -> bool {
        self.torn
    }

    /// The length of the current file up to its last whole record.
    pub(super) fn intact_len(&self) -> u64 {
        self.intact
    }

    /// The line that was read last.
    pub(super) fn text(&self) -> &[u8] {
        unpadded(&self.text)
    }

    /// The file that is being read.
    pub(super) fn file(&self) -> &Path {
        &self.file
    }

    /// How many bytes have been read, over all files.
    pub(crate) fn bytes_read(&self) -> u64 {
        self.bytes_read
    }

    /// A complaint about the line that was read last.
    pub(crate) fn damage(&self, why: impl ToString) -> JournalError {
        JournalError::at(&self.file, self.line.max(1), why)
    }

    fn advance(&mut self) -> Result<Option<JournalRecord>, JournalError> {
        loop {
            let Some(reader) = &mut self.reader else {
                let Some(file) = self.waiting.pop_front() else { return Ok(None) };
                let opened = File::open(&file).map_err(|error| JournalError::of(&file, error))?;
                self.reader = Some(BufReader::with_capacity(256 << 10, opened));
                (self.file, self.line, self.intact, self.in_file) = (file, 0, 0, 0);
                continue;
            };
            self.text.clear();
            let limit = if self.in_file == 0 { MAX_FIRST_LINE } else { MAX_LINE };
            let read = reader.take(limit).read_until(b'\n', &mut self.text);
            let read = read.map_err(|error| JournalError::of(&self.file, error))? as u64;
            if read == 0 {
                if self.in_file == 0 {
                    return Err(self.damage("the file holds no record"));
                }
                self.reader = None;
                continue;
            }
            self.line += 1;
            self.bytes_read += read;
            let line = unpadded(&self.text);
            if line.is_empty() {
                self.intact += read;
                continue;
            }
            match JournalRecord::read(line, self.last) {
                Ok(record) => {
                    (self.last, self.intact, self.in_file) =
                        (Some(record.link()), self.intact + read, self.in_file + 1);
                    return Ok(Some(record));
                }
                Err(_)
                    if self.in_file > 0
                        && read < limit
                        && self.waiting.is_empty()
                        && is_cut_short(&self.text) =>
                {
                    (self.torn, self.reader) = (true, None);
                }
                Err(why) => return Err(self.damage(why)),
            }
        }
    }
}

/// An editor or a transfer may add a byte order mark, CRs and blank lines; no hash covers them.
pub(super) fn unpadded(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii()
}

/// A whole record that fails its check was edited, whether or not a line break ends it.
fn is_cut_short(line: &[u8]) -> bool {
    !line.ends_with(b"\n") && serde_json::from_slice::<serde::de::IgnoredAny>(line).is_err()
}

impl Iterator for Records {
    type Item = Result<JournalRecord, JournalError>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.advance();
        if next.is_err() {
            self.waiting.clear();
            self.reader = None;
        }
        next.transpose()
    }
}
