//! Copies whole tasks from a journal to a trace.

use std::io::{self, Write};

use jiff::Timestamp;
use taskgate_core::event::{Event, OpenRecord};

use super::unfinished::Unfinished;
use super::{ChainHead, JournalRecord, TraceWriter};

pub(crate) struct Exporter<W: Write> {
    trace: TraceWriter<W>,
    /// Each is marked with whether it is exported.
    tasks: Unfinished<bool>,
    /// The last `policy` record, until an exported record comes under it.
    policy: Option<JournalRecord>,
    exported: Exported,
}

#[derive(Default)]
pub(crate) struct Exported {
    pub(crate) tasks: u64,
    /// Those of the tasks that the journal leaves open, or with a call under way.
    pub(crate) unfinished: usize,
    /// Records that were left out because their task's opening is not in the journal.
    pub(crate) without_opening: u64,
    pub(crate) head: ChainHead,
}

impl<W: Write> Exporter<W> {
    pub(crate) fn new(out: W) -> io::Result<Self> {
        let trace = TraceWriter::new(out)?;
        Ok(Self { trace, tasks: Unfinished::default(), policy: None, exported: Exported::default() })
    }

    /// Takes the journal's next record. `wanted` is asked once for each task, at its opening.
    pub(crate) fn feed(
        &mut self,
        mut record: JournalRecord,
        wanted: impl FnOnce(&str, &OpenRecord, Timestamp) -> bool,
    ) -> io::Result<()> {
        let wanted = |id: &str| matches!(&record.event, Event::Open(opened) if wanted(id, opened, record.at));
        match self.tasks.follow(&record, wanted) {
            Some(true) => {
                if let Event::Open(opened) = &mut record.event {
                    opened.token_hash = None;
                    self.exported.tasks += 1;
                }
                for record in self.policy.take().into_iter().chain([record]) {
                    self.trace.write(record.at, record.task.as_deref(), &record.event)?;
                }
            }
            Some(false) => {}
            None if matches!(record.event, Event::Policy(_)) => self.policy = Some(record),
            None => self.exported.without_opening += u64::from(record.task.is_some()),
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> io::Result<Exported> {
        let unfinished = self.tasks.marks().filter(|exported| *exported).count();
        Ok(Exported { unfinished, head: self.trace.finish()?.1, ..self.exported })
    }
}
