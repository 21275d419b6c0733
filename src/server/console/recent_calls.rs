//! Reads the latest calls from the end of the journal, so that the path of a call does no work for the console.

use std::collections::HashMap;
use std::ops::ControlFlow;

use jiff::Timestamp;
use taskgate_core::event::{ApprovalDecision, CallRecord, Event, ResultRecord};

use crate::store::{DataFolder, JournalError};

/// How far back in the journal recent calls are looked for.
const RECENT_BYTES: u64 = 8 << 20;

/// A call, and what the journal says of it later.
pub(crate) struct RecentCall {
    pub(crate) at: Timestamp,
    pub(crate) task: String,
    pub(crate) called: CallRecord,
    pub(crate) settled: Option<ResultRecord>,
    pub(crate) ruling: Option<ApprovalDecision>,
}

/// The last `limit` calls, newest first. This blocks.
pub(crate) fn recent_calls(folder: &DataFolder, limit: usize) -> Result<Vec<RecentCall>, JournalError> {
    let (mut calls, mut endings, mut rulings) = (Vec::new(), HashMap::new(), HashMap::new());
    folder.newest_first(RECENT_BYTES, |record| {
        let task = record.task.unwrap_or_default();
        match record.event {
            Event::Result(settled) | Event::Report(settled) => {
                endings.entry((task, settled.n)).or_insert(settled);
            }
            Event::Approval(ruling) => drop(rulings.insert((task, ruling.n), ruling)),
            Event::Call(called) => calls.push(RecentCall {
                at: record.at,
                settled: endings.remove(&(task.clone(), called.n)),
                ruling: called.approval.as_ref().and_then(|it| rulings.get(&(task.clone(), it.n)).cloned()),
                task,
                called,
            }),
            _ => {}
        }
        if calls.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    Ok(calls)
}
