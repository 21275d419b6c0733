//! Copies whole tasks from a journal to a trace.

use std::io::{self, Write};

use jiff::Timestamp;
use taskgate_core::event::{Event, OpenRecord};

use super::unfinished::UnfinishedTasks;
use super::{ChainHead, JournalRecord, TraceWriter};

pub(crate) struct Exporter<W: Write> {
    trace: TraceWriter<W>,
    /// Each task is marked with whether it is exported.
    tasks: UnfinishedTasks<bool>,
    /// The latest `policy` record. It is written just before the next exported record.
    policy: Option<JournalRecord>,
    summary: ExportSummary,
}

#[derive(Default)]
pub(crate) struct ExportSummary {
    pub(crate) tasks: u64,
    /// How many of those tasks are still open, or have a call in progress.
    pub(crate) unfinished: usize,
    /// How many records were left out because their task's `open` record is not in the journal.
    pub(crate) without_opening: u64,
    pub(crate) head: ChainHead,
}

impl<W: Write> Exporter<W> {
    pub(crate) fn new(out: W) -> io::Result<Self> {
        let trace = TraceWriter::new(out)?;
        Ok(Self { trace, tasks: UnfinishedTasks::default(), policy: None, summary: ExportSummary::default() })
    }

    /// Takes the journal's next record. `wanted` is called once for each root task, with its `open` record.
    pub(crate) fn feed(
        &mut self,
        mut record: JournalRecord,
        wanted: impl FnOnce(&str, &OpenRecord, Timestamp) -> bool,
    ) -> io::Result<()> {
        let wanted = |id: &str| matches!(&record.event, Event::Open(opened) if wanted(id, opened, record.at));
        match self.tasks.track(&record, wanted) {
            Some(true) => {
                if let Event::Open(opened) = &mut record.event {
                    (opened.token_hash, opened.sealed_secrets) = (None, None);
                    self.summary.tasks += u64::from(opened.parent.is_none());
                }
                for record in self.policy.take().into_iter().chain([record]) {
                    self.trace.write(record.at, record.task.as_deref(), &record.event)?;
                }
            }
            Some(false) => {}
            None if matches!(record.event, Event::Policy(_)) => self.policy = Some(record),
            None => self.summary.without_opening += u64::from(record.task.is_some()),
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> io::Result<ExportSummary> {
        let unfinished = self.tasks.marks().filter(|exported| *exported).count();
        Ok(ExportSummary { unfinished, head: self.trace.finish()?.1, ..self.summary })
    }
}
