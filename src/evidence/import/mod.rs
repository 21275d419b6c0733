//! Turns other tools' transcripts into a trace: one task for each conversation.

mod conversation;
mod formats;
mod selection;
mod sources;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::io::{self, Write};

use jiff::{SignedDuration, Timestamp};
use taskgate_core::TaskStatus;
use taskgate_core::event::{CallOutcome, CloseRecord, Event, OpenRecord};
use taskgate_core::text::{names, shorten, visible};

pub(crate) use self::formats::TranscriptFormat;
pub(crate) use self::selection::TranscriptFilter;
pub(crate) use self::sources::{ImportInput, read};
use crate::store::TraceWriter;

pub(crate) struct Importer<'a, W: Write> {
    trace: TraceWriter<W>,
    kind: &'a str,
    format: TranscriptFormat,
    /// Transcripts carry no times, so every record has the time of the import.
    now: Timestamp,
    /// How many times each name has been requested as a task id.
    names: HashMap<String, u64>,
    counts: ImportCounts,
}

#[derive(Default)]
pub(crate) struct ImportCounts {
    tasks: u64,
    completed: u64,
    failed: u64,
    unknown: u64,
    unparsed: u64,
    not_chosen: u64,
    suites: BTreeSet<String>,
    left_out: BTreeMap<String, u64>,
}

impl<'a, W: Write> Importer<'a, W> {
    pub(crate) fn new(out: W, kind: &'a str, format: TranscriptFormat) -> io::Result<Self> {
        let (trace, now) = (TraceWriter::new(out)?, Timestamp::now());
        Ok(Self { trace, kind, format, now, names: HashMap::new(), counts: ImportCounts::default() })
    }

    pub(crate) fn add(&mut self, input: ImportInput) -> anyhow::Result<()> {
        match input {
            ImportInput::Document { name, value } => return self.add_conversation(name, &value),
            ImportInput::Skipped => self.counts.leave_out("file(s) that are not .json or .jsonl".to_owned()),
            ImportInput::NotChosen => self.counts.not_chosen += 1,
        }
        Ok(())
    }

    fn add_conversation(&mut self, name: String, document: &serde_json::Value) -> anyhow::Result<()> {
        let mut conversation = formats::read(document, self.format)?;
        self.counts.suites.extend(conversation.suite.take().map(|suite| shorten(&suite, 40).into_owned()));
        let id = self.unique_id(conversation.name.take().unwrap_or(name));
        let (prompt, completed) = (conversation.prompt.take(), conversation.completed);
        let opened = OpenRecord {
            kind: self.kind.to_owned(),
            prompt,
            expires_at: self.now.checked_add(SignedDuration::from_hours(1))?,
            ..OpenRecord::default()
        };
        let status = match completed {
            Some(true) => TaskStatus::Completed,
            Some(false) => TaskStatus::Failed,
            None => TaskStatus::Unevaluated,
        };
        let (events, left_out) = conversation.finish();
        left_out.into_iter().for_each(|what| self.counts.leave_out(what));
        let close = Event::Close(CloseRecord { expired: false, completed, status, unrecorded: 0 });
        for event in [Event::Open(opened)].into_iter().chain(events).chain([close]) {
            self.counts.count(&event);
            self.trace.write(self.now, Some(&id), &event)?;
        }
        Ok(())
    }

    pub(crate) fn task_count(&self) -> u64 {
        self.counts.tasks
    }

    /// How many transcripts have been met, whether or not they were chosen.
    pub(crate) fn found_count(&self) -> u64 {
        self.counts.tasks + self.counts.not_chosen
    }

    pub(crate) fn finish(self) -> io::Result<ImportCounts> {
        self.trace.finish().map(|_| self.counts)
    }

    fn unique_id(&mut self, mut name: String) -> String {
        loop {
            let uses = self.names.entry(name.clone()).or_default();
            *uses += 1;
            if *uses == 1 {
                return name;
            }
            name = format!("{name}#{uses}");
        }
    }
}

impl ImportCounts {
    fn count(&mut self, event: &Event) {
        match event {
            Event::Open(_) => self.tasks += 1,
            Event::Call(call) => self.unparsed += u64::from(call.proposal.is_none()),
            Event::Result(result) => match result.outcome {
                CallOutcome::Completed => self.completed += 1,
                CallOutcome::Failed => self.failed += 1,
                CallOutcome::Unknown => self.unknown += 1,
            },
            _ => {}
        }
    }

    fn leave_out(&mut self, what: String) {
        *self.left_out.entry(what).or_default() += 1;
    }
}

impl fmt::Display for ImportCounts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { tasks, completed, failed, unknown, unparsed, not_chosen, suites, left_out } = self;
        let calls = completed + failed + unknown + unparsed;
        write!(f, "Imported {tasks} task(s) with {calls} call(s): {completed} completed, {failed} failed, ")?;
        write!(f, "{unknown} with no result, {unparsed} refused by the parser.")?;
        if *not_chosen > 0 {
            write!(f, "\nLeft out: {not_chosen} file(s) that --only or --skip rules out.")?;
        }
        if suites.len() > 1 {
            let (count, names) = (suites.len(), names(suites.iter().map(String::as_str)));
            write!(f, "\nThe runs come from {count} suites: {}. ", visible(&names))?;
            write!(f, "If each needs its own policy, import one at a time with --only.")?;
        }
        left_out
            .iter()
            .try_for_each(|(what, count)| write!(f, "\nLeft out: {count} {}.", visible(&shorten(what, 100))))
    }
}
