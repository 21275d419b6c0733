//! A replayed call between its decision and its recorded result.

use taskgate_core::Gate;
use taskgate_core::event::{CallOutcome, ResultRecord};
use taskgate_core::policy::Extract;

use super::{Caveat, Change, Fate, RunSummary, Subject};

/// A call that was allowed at the time, and whose recorded result is still to come.
pub(super) struct Awaited<'p> {
    pub(super) n: u64,
    pub(super) action: Option<String>,
    pub(super) now: Fate,
    pub(super) gate: Option<Gate>,
    pub(super) extract: Option<&'p Extract>,
    /// The same extraction, or none, was applied at the time.
    pub(super) extracted_alike: bool,
    pub(super) same_policy: bool,
}

impl Awaited<'_> {
    /// A tool's success completes a call only if this run's extraction, if any, works on it.
    pub(super) fn ending(&self, settled: &ResultRecord, summary: &mut RunSummary) -> CallOutcome {
        if self.extracted_alike
            || !(settled.outcome == CallOutcome::Completed || settled.status.is_some_and(|it| it / 100 == 2))
        {
            return settled.outcome;
        }
        match (self.extract, &settled.result) {
            (None, _) => CallOutcome::Completed,
            (Some(extract), Some(result)) => {
                extract.apply(result).map_or(CallOutcome::Failed, |_| CallOutcome::Completed)
            }
            (Some(_), None) => {
                summary.caveats.note(Caveat::ResultNotRecorded);
                settled.outcome
            }
        }
    }

    pub(super) fn change<'a>(&'a self, task: &'a str, was: Fate) -> Change<'a> {
        Change {
            task,
            subject: Subject::Call { call: self.n, action: self.action.as_deref() },
            gate: self.gate,
            was,
            now: self.now,
            assumed: false,
        }
    }
}
