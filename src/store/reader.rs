//! Streams the records of journal files, checking the chain as it goes.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};

use super::record::{Detail, NO_SEGMENT_RECORD};
use super::short_line::{self, ShortLines};
use super::values::ValueResolver;
use super::{ChainHead, JournalRecord};

/// A segment's first line is short, so this limit rejects other kinds of file quickly.
pub(super) const MAX_FIRST_LINE: u64 = 64 << 10;
const MAX_LINE: u64 = 1 << 30;

/// A journal is damaged or unreadable, at this file and line.
#[derive(Debug, thiserror::Error)]
#[error("{}{}: {why}", .file.display(), .line.map_or(String::new(), |line| format!(":{line}")))]
pub(crate) struct JournalError {
    file: PathBuf,
    line: Option<u64>,
    why: String,
}

impl JournalError {
    pub(super) fn at_line(file: &Path, line: u64, why: impl ToString) -> Self {
        Self { line: Some(line), ..Self::new(file, why) }
    }

    pub(crate) fn new(file: &Path, why: impl ToString) -> Self {
        Self { file: file.to_owned(), line: None, why: why.to_string() }
    }
}

/// Iterates over the records of one chain, which may span files. It stops after the first error.
#[derive(Default)]
pub(crate) struct JournalReader {
    remaining_files: VecDeque<PathBuf>,
    reader: Option<BufReader<File>>,
    pub(crate) file: PathBuf,
    line: u64,
    text: Vec<u8>,
    records_in_file: u64,
    detail: Detail,
    values: ValueResolver,
    pub(super) short_lines: ShortLines,
    /// The last record that was read.
    pub(super) head: Option<ChainHead>,
    /// The length of the current file up to the end of its last complete record.
    pub(super) valid_len: u64,
    /// Counted over all files.
    pub(super) bytes_read: u64,
    /// The last file ended in the middle of a line, as it may after a crash or during a write.
    pub(super) has_partial_line: bool,
}

impl JournalReader {
    pub(crate) fn new(files: impl IntoIterator<Item = PathBuf>) -> Self {
        Self { remaining_files: files.into_iter().collect(), ..Self::default() }
    }

    /// A reader that is quicker and takes less memory, and whose events are good only for a task's state.
    pub(super) fn for_state(files: impl IntoIterator<Item = PathBuf>) -> Self {
        Self { detail: Detail::State, ..Self::new(files) }
    }

    /// The full line of the last record that was read.
    pub(crate) fn text(&self) -> &[u8] {
        trim_line(&self.text)
    }

    /// Fails if the last record that was read has the number in `head.json`, but another hash.
    pub(super) fn check_stored_head(&self, stored: ChainHead) -> Result<(), JournalError> {
        if self.head.is_some_and(|head| head.seq == stored.seq && head.hash != stored.hash) {
            return Err(self.error("this is not the record that head.json names: the journal was rewritten"));
        }
        Ok(())
    }

    /// An error that points at the last line that was read.
    pub(crate) fn error(&self, why: impl ToString) -> JournalError {
        JournalError::at_line(&self.file, self.line.max(1), why)
    }

    /// A short line is replaced by the full one that it stands for.
    fn parse_line(&mut self) -> Result<JournalRecord, String> {
        let line = trim_line(&self.text);
        if !short_line::is_short(line) {
            return JournalRecord::read(line, self.head, self.detail);
        }
        let last = self.head.filter(|_| self.records_in_file > 0).ok_or(NO_SEGMENT_RECORD)?;
        // A line that a crash has cut short must change nothing, because the guard goes on without it.
        let mut short_lines = self.short_lines;
        match short_lines.expand(line, last) {
            Some((full, hash)) if short_line::ends_with_hash(line, hash) => {
                let record = JournalRecord::parse(&full, self.detail)?;
                (self.text, self.short_lines) = (full, short_lines);
                Ok(record)
            }
            _ => Err(format!(
                "record {} does not match its hash: it was edited or reformatted, or records were removed, repeated or reordered",
                last.seq + 1
            )),
        }
    }

    fn advance(&mut self) -> Result<Option<JournalRecord>, JournalError> {
        loop {
            let Some(reader) = &mut self.reader else {
                let Some(file) = self.remaining_files.pop_front() else { return Ok(None) };
                let opened = File::open(&file).map_err(|error| match error.kind() {
                    ErrorKind::NotFound => {
                        JournalError::new(&file, "this file is gone; if it was just pruned, try again")
                    }
                    _ => JournalError::new(&file, error),
                })?;
                (self.values, self.short_lines) = Default::default();
                self.reader = Some(BufReader::with_capacity(256 << 10, opened));
                (self.file, self.line, self.valid_len, self.records_in_file) = (file, 0, 0, 0);
                continue;
            };
            self.text.clear();
            let limit = if self.records_in_file == 0 { MAX_FIRST_LINE } else { MAX_LINE };
            let read = reader.take(limit).read_until(b'\n', &mut self.text);
            let read = read.map_err(|error| JournalError::new(&self.file, error))? as u64;
            if read == 0 {
                if self.records_in_file == 0 {
                    return Err(self.error("the file holds no record"));
                }
                self.reader = None;
                continue;
            }
            self.line += 1;
            self.bytes_read += read;
            if self.text().is_empty() {
                self.valid_len += read;
                continue;
            }
            let may_be_partial = self.records_in_file > 0 && read < limit && self.remaining_files.is_empty();
            match self.parse_line() {
                Ok(mut record) => {
                    if record.has_stored_values() && self.detail == Detail::Whole {
                        self.values
                            .resolve(trim_line(&self.text), &mut record.event)
                            .map_err(|why| self.error(why))?;
                    }
                    self.head = Some(record.chain_head());
                    self.valid_len += read;
                    self.records_in_file += 1;
                    return Ok(Some(record));
                }
                Err(_) if may_be_partial && is_cut_short(&self.text) => {
                    (self.has_partial_line, self.reader) = (true, None);
                }
                Err(why) => return Err(self.error(why)),
            }
        }
    }
}

/// Removes what an editor or a file transfer may add, and no hash covers: a byte order mark and whitespace.
pub(super) fn trim_line(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii()
}

/// A complete JSON value that fails its check was edited, even if no line break follows it.
fn is_cut_short(line: &[u8]) -> bool {
    !line.ends_with(b"\n") && serde_json::from_slice::<serde::de::IgnoredAny>(line).is_err()
}

impl Iterator for JournalReader {
    type Item = Result<JournalRecord, JournalError>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.advance();
        if next.is_err() {
            self.remaining_files.clear();
            self.reader = None;
        }
        next.transpose()
    }
}
