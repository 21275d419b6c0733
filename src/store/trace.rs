//! Writes a trace: a journal of one file, with a chain of its own.

use std::io::{self, Write};

use jiff::Timestamp;
use taskgate_core::Digest;
use taskgate_core::event::{Event, Segment};

use super::ChainHead;
use super::record::Draft;

pub(crate) struct TraceWriter<W: Write> {
    out: W,
    last: ChainHead,
    line: Vec<u8>,
}

impl<W: Write> TraceWriter<W> {
    pub(crate) fn new(out: W) -> io::Result<Self> {
        let mut writer = Self { out, last: ChainHead::default(), line: Vec::new() };
        writer.write(
            Timestamp::now(),
            None,
            &Event::Segment(Segment { prev: Digest::default(), open_since: 1 }),
        )?;
        Ok(writer)
    }

    pub(crate) fn write(&mut self, at: Timestamp, task: Option<&str>, event: &Event) -> io::Result<()> {
        self.line.clear();
        self.last.extend(&Draft::new(at, task, None, event), &mut self.line);
        self.out.write_all(&self.line)
    }

    /// Flushes the trace, and gives back the output and the chain's head.
    pub(crate) fn finish(mut self) -> io::Result<(W, ChainHead)> {
        self.out.flush().map(|()| (self.out, self.last))
    }
}
