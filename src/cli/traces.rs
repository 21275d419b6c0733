//! Streams TRACES, which are data folders and exported files, through a replay or an export.

use std::io::{self, Write};
use std::path::PathBuf;

use taskgate_core::event::Event;
use taskgate_core::text::visible;

use super::progress::Progress;
use crate::evidence::replay::{Observer, ReplayError, Replayer, Setup, Summary};
use crate::store::{JournalMerger, JournalRecord, Verifier};

pub(super) fn replay<O: Observer>(
    traces: &[PathBuf],
    setup: Setup,
    observer: O,
) -> anyhow::Result<(Summary, O)> {
    let mut replayer = Replayer::new(setup, observer);
    read(traces, |record, starts_anew| {
        if starts_anew {
            replayer.end_of_trace()?;
        }
        replayer.feed(record)
    })?;
    Ok(replayer.finish()?)
}

/// Gives `take` each record, and whether it starts a trace that shares no task with the earlier ones.
/// Traces are read one after another, but replicas' journals together, and last.
pub(super) fn read(
    traces: &[PathBuf],
    mut take: impl FnMut(JournalRecord, bool) -> Result<(), ReplayError>,
) -> anyhow::Result<()> {
    let (mut progress, mut records) = (Progress::new(), 0_u64);
    let mut take = |record, starts_anew, trace: &Verifier, place: &dyn Fn() -> String| {
        records += 1;
        progress.tick(|| format!("{}: {:.0}%, {records} records", place(), trace.progress() * 100.0));
        match take(record, starts_anew) {
            Err(ReplayError::OutOfPlace(why)) => Err(trace.damage(why).into()),
            taken => anyhow::Ok(taken?),
        }
    };
    let (mut last, mut weave) = (None, JournalMerger::default());
    'traces: for (index, path) in traces.iter().enumerate() {
        let mut trace = Verifier::open(path)?;
        while let Some(record) = trace.read()? {
            if record.step.is_some() {
                weave.add(trace, record);
                continue 'traces;
            }
            // A file that goes on from an earlier segment keeps that one's tasks open.
            let is_new = matches!(&record.event, Event::Segment(segment) if Some(segment.prev) != last);
            last = Some(record.hash);
            let place = || format!("trace {} of {}", index + 1, traces.len());
            take(record, is_new && weave.is_empty(), &trace, &place)?;
        }
        finish(trace)?;
    }
    while let Some((record, trace)) = weave.read()?.zip(weave.journal()) {
        take(record, false, trace, &|| "the replicas' journals".to_owned())?;
    }
    let (journals, left_out) = weave.finish();
    journals.into_iter().try_for_each(finish)?;
    if left_out > 0 {
        writeln!(
            io::stderr(),
            "warning: {left_out} record(s) are left out, as the record before them is missing or they are \
            there twice; name each replica's journal, once"
        )?;
    }
    Ok(())
}

/// Checks the end of a trace that was read through, and warns if its last line could not be used.
pub(super) fn finish(trace: Verifier) -> anyhow::Result<()> {
    let path = trace.path().to_string_lossy().into_owned();
    if trace.finish()?.torn {
        writeln!(io::stderr(), "warning: {}: the last line is cut short, and is left out", visible(&path))?;
    }
    Ok(())
}
