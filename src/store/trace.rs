//! Writes a trace, which is a journal in a single file with its own hash chain.

use std::io::{self, Write};

use jiff::Timestamp;
use taskgate_core::Digest;
use taskgate_core::event::{Event, SegmentRecord};

use super::ChainHead;
use super::record::UnlinkedRecord;
use super::values::{DigestCache, LargeValue, WrittenValues};

pub(crate) struct TraceWriter<W: Write> {
    out: W,
    last: ChainHead,
    line: Vec<u8>,
    digests: DigestCache,
    values: WrittenValues,
}

impl<W: Write> TraceWriter<W> {
    pub(crate) fn new(out: W) -> io::Result<Self> {
        let (last, line, digests, values) = Default::default();
        let mut writer = Self { out, last, line, digests, values };
        let header = Event::Segment(SegmentRecord { prev: Digest::default(), open_since: 1 });
        writer.write(Timestamp::now(), None, &header)?;
        Ok(writer)
    }

    pub(crate) fn write(&mut self, at: Timestamp, task: Option<&str>, event: &Event) -> io::Result<()> {
        let (mut record, mut values) = UnlinkedRecord::with_digests(at, task, None, event, &self.digests);
        if !values.is_empty() {
            record.values = self.values.admit(&mut values).or_else(|| {
                values.iter_mut().for_each(LargeValue::serialize);
                self.values.admit(&mut values)
            });
        }
        self.line.clear();
        self.last.append(&record, &mut self.line)?;
        self.out.write_all(&self.line)
    }

    /// Flushes the trace, and returns the output and the chain's head.
    pub(crate) fn finish(mut self) -> io::Result<(W, ChainHead)> {
        self.out.flush().map(|()| (self.out, self.last))
    }
}
