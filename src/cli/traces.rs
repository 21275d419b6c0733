//! Reads traces, which are data folders and exported files, for a replay or an export.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use taskgate_core::event::Event;
use taskgate_core::policy::Policy;
use taskgate_core::{Enforcement, Family};

use super::hook;
use super::progress::Progress;
use crate::authoring::recording::{RecordedTask, ReplayMode};
use crate::evidence::replay::{ReplayError, ReplayObserver, ReplaySetup, ReplaySummary, Replayer};
use crate::server::hook::HookFolder;
use crate::store::{JournalMerger, JournalRecord, ReplayedCall, Verifier};

/// The arguments that `replay`, `ablate` and `suggest` share.
#[derive(clap::Args)]
pub(super) struct ReplayArgs {
    /// Data folders, or traces from `log export` or `import` [default: the folder of `taskgate hook`]
    #[arg(value_name = "TRACES")]
    traces: Vec<PathBuf>,
    /// The policy to replay under [default for a hook's folder: that hook's policy]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl ReplayArgs {
    pub(super) fn with_defaults(&self) -> Result<ReplayInputs> {
        ReplayInputs::new(&self.traces, self.policy.clone(), self.json)
    }
}

pub(super) struct ReplayInputs {
    pub(super) traces: Vec<PathBuf>,
    pub(super) policy: PathBuf,
    pub(super) json: bool,
}

impl ReplayInputs {
    pub(super) fn new(traces: &[PathBuf], policy: Option<PathBuf>, json: bool) -> Result<Self> {
        let traces = or_default(traces)?;
        let policy = policy.or_else(|| Some(HookFolder::new(traces.first()?).setup()?.policy));
        Ok(Self { policy: policy.context("name the policy with --policy")?, traces, json })
    }
}

/// The traces that were named, or else the data folder of `taskgate hook`.
pub(super) fn or_default(traces: &[PathBuf]) -> Result<Vec<PathBuf>> {
    Ok(if traces.is_empty() { vec![hook::journal_or_default(None)?] } else { traces.to_vec() })
}

pub(super) fn replay<O: ReplayObserver>(
    traces: &[PathBuf],
    setup: ReplaySetup,
    observer: O,
) -> Result<(ReplaySummary, O)> {
    let mut replayer = Replayer::new(setup, observer);
    read(traces, |record, starts_trace| {
        if starts_trace {
            replayer.end_of_trace()?;
        }
        replayer.feed(record)
    })?;
    let (summary, observer) = replayer.finish()?;
    summary.coverage.warnings().iter().try_for_each(|warning| errln!("warning: {warning}"))?;
    Ok((summary, observer))
}

/// Reads the chosen root tasks into memory, each with its children. One whose opening is not in the traces is left out.
pub(super) fn read_tasks(traces: &[PathBuf], is_chosen: impl Fn(&str) -> bool) -> Result<Vec<RecordedTask>> {
    let (mut tasks, mut positions) = (Vec::new(), HashMap::new());
    read(traces, |record, starts_trace| {
        if starts_trace {
            positions.clear();
        }
        let Some(id) = record.task.as_deref().map(Family::root_id).filter(|id| is_chosen(id)) else {
            return Ok(());
        };
        if record.event.opens_a_root() {
            positions.insert(id.to_owned(), tasks.len());
            tasks.push(RecordedTask { id: id.to_owned(), records: Vec::new() });
        }
        if let Some(task) = positions.get(id).and_then(|position| tasks.get_mut(*position)) {
            task.records.push(record);
        }
        Ok(())
    })?;
    Ok(tasks)
}

/// Replays one task for `explain` or `suggest`.
pub(super) fn replay_task(
    task: &RecordedTask,
    policy: &Policy,
    mode: ReplayMode,
    visit: &mut dyn FnMut(&ReplayedCall),
) -> Result<()> {
    struct Visitor<'a>(&'a mut dyn FnMut(&ReplayedCall));
    impl ReplayObserver for Visitor<'_> {
        fn call(&mut self, call: &ReplayedCall) {
            (self.0)(call);
        }
    }
    let (runs, is_whole) = match mode {
        ReplayMode::Whole(enforcement) => ([enforcement], true),
        ReplayMode::EachCallAlone => ([Enforcement::shadow()], false),
    };
    let setup = ReplaySetup { assumes_runs: is_whole, ..ReplaySetup::new(policy, &runs) };
    let mut replayer = Replayer::new(setup, Visitor(visit));
    let mut records = task.records.iter().filter(|it| is_whole || !matches!(it.event, Event::Approval(_)));
    records
        .try_for_each(|record| replayer.feed(record.clone()))
        .with_context(|| format!("task `{}`", task.id))
}

/// Calls `visit` with each record, and with whether it starts a trace that shares no task with the earlier
/// ones. Traces are read in order. The journals of replicas are merged, and come last.
pub(super) fn read(
    traces: &[PathBuf],
    mut visit: impl FnMut(JournalRecord, bool) -> Result<(), ReplayError>,
) -> Result<()> {
    let (mut progress, mut records) = (Progress::new(), 0_u64);
    let mut visit = |record, starts_trace, trace: &Verifier, position: &dyn Fn() -> String| {
        records += 1;
        progress.tick(|| format!("{}: {:.0}%, {records} records", position(), trace.progress() * 100.0));
        match visit(record, starts_trace) {
            Err(ReplayError::OutOfPlace(why)) => Err(trace.reader.error(why).into()),
            taken => anyhow::Ok(taken?),
        }
    };
    let (mut last_hash, mut merger) = (None, JournalMerger::default());
    'traces: for (index, path) in traces.iter().enumerate() {
        let mut trace = Verifier::open(path)?;
        while let Some(record) = trace.read()? {
            if record.step.is_some() {
                merger.add(trace, record);
                continue 'traces;
            }
            // A file that continues the previous segment keeps that segment's tasks open.
            let is_new = matches!(&record.event, Event::Segment(segment) if Some(segment.prev) != last_hash);
            last_hash = Some(record.hash);
            let position = || format!("trace {} of {}", index + 1, traces.len());
            visit(record, is_new && merger.is_empty(), &trace, &position)?;
        }
        finish(trace)?;
    }
    while let Some((record, trace)) = merger.read()?.zip(merger.journal()) {
        visit(record, false, trace, &|| "the replicas' journals".to_owned())?;
    }
    let (journals, left_out) = merger.finish();
    journals.into_iter().try_for_each(finish)?;
    if left_out > 0 {
        errln!(
            "warning: {left_out} record(s) are left out, as the record before them is missing or they are \
            there twice; name each replica's journal, once"
        )?;
    }
    Ok(())
}

/// Checks the end of a trace that has been read, and warns of what it does not hold whole.
pub(super) fn finish(trace: Verifier) -> Result<()> {
    let (path, verified) = (trace.path.clone(), trace.finish()?);
    if let Some(tasks) = verified.describe_pruned_tasks() {
        errln!("warning: {}: {tasks}", path.display())?;
    }
    if verified.has_partial_line {
        errln!("warning: {}: the last line is cut short, and is left out", path.display())?;
    }
    Ok(())
}
