//! A list that is kept in a temporary file until it is printed. A long list then costs no memory, and a
//! damaged trace does not leave a half-written report.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};

#[derive(Default)]
pub(crate) struct Spool {
    file: Option<BufWriter<File>>,
}

impl Spool {
    /// Adds an item, after `separator` unless it is the first.
    pub(crate) fn push(&mut self, separator: &str, item: &str) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file.write_all(separator.as_bytes()).map(|()| file)?,
            None => self.file.insert(BufWriter::with_capacity(64 << 10, tempfile::tempfile()?)),
        };
        file.write_all(item.as_bytes())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.file.is_none()
    }

    pub(crate) fn copy_to(self, out: &mut impl Write) -> io::Result<()> {
        let Some(file) = self.file else { return Ok(()) };
        let mut file = file.into_inner()?;
        file.rewind()?;
        io::copy(&mut file, out).map(drop)
    }
}
