//! Streams TRACES, which are data folders and exported files, through a replay.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::progress::Progress;
use crate::engine::event::Event;
use crate::replay::{Observer, ReplayError, Replayer, Setup, Summary};
use crate::store::Verifier;
use crate::text::visible;

pub(super) fn replay<O: Observer>(
    traces: &[PathBuf],
    setup: Setup,
    observer: O,
) -> anyhow::Result<(Summary, O)> {
    let (mut replayer, mut progress, mut records) = (Replayer::new(setup, observer), Progress::new(), 0_u64);
    let mut last = None;
    for (index, path) in traces.iter().enumerate() {
        let mut trace = Verifier::open(path)?;
        while let Some(record) = trace.read()? {
            // A file that goes on from an earlier segment keeps that one's tasks open.
            if matches!(&record.event, Event::Segment(segment) if Some(segment.prev) != last) {
                replayer.end_of_trace()?;
            }
            last = Some(record.hash);
            match replayer.feed(record) {
                Err(ReplayError::OutOfPlace(why)) => return Err(trace.damage(why).into()),
                fed => fed?,
            }
            records += 1;
            progress.tick(|| {
                format!(
                    "trace {} of {}: {:.0}%, {records} records",
                    index + 1,
                    traces.len(),
                    trace.progress() * 100.0
                )
            });
        }
        finish(trace, path)?;
    }
    Ok(replayer.finish()?)
}

/// Checks the end of a trace that was read through, and warns if its last line could not be used.
pub(super) fn finish(trace: Verifier, path: &Path) -> anyhow::Result<()> {
    if trace.finish()?.torn {
        let path = path.to_string_lossy();
        writeln!(io::stderr(), "warning: {}: the last line is cut short, and is left out", visible(&path))?;
    }
    Ok(())
}
