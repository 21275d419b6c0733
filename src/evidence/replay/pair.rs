//! Keeps a task's calls and replies with their outcome in each run, so that two runs can be compared.

use taskgate_core::event::CallRecord;
use taskgate_core::text::shorten;
use taskgate_core::{ReplyRecord, Verdicts};

use super::Fate;

/// This many steps are kept from the start of a task, and from each point where a run first differs from
/// the first run.
const KEPT_STEPS: u64 = 25;
const MAX_TEXT: usize = 600;

#[derive(Clone, Debug)]
pub(crate) struct ReplayStep {
    /// The step's position among the task's calls and replies, starting at 1.
    pub(crate) place: u64,
    pub(crate) content: StepContent,
    /// One for each run.
    pub(crate) runs: Vec<Decided>,
}

/// What the agent sent. Long text is shortened.
#[derive(Clone, Debug)]
pub(crate) enum StepContent {
    /// The action and its arguments as JSON; `None` if it did not parse.
    Call { n: u64, proposal: Option<(String, String)> },
    /// The first and last line, where they were recorded.
    Reply { n: u64, lines: [Option<String>; 2] },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Decided {
    pub(crate) fate: Fate,
    /// What each gate found, enforced or not.
    pub(crate) verdicts: Verdicts,
    /// The call was never forwarded in the recording, so the replay assumes that it completes.
    pub(crate) assumed: bool,
}

#[derive(Default)]
pub(super) struct Steps {
    kept: Vec<ReplayStep>,
    /// The runs that have differed from the first run so far.
    diverged_runs: Vec<usize>,
    last_divergence: u64,
    pub(super) length: u64,
}

impl Steps {
    pub(super) fn call(&mut self, called: &CallRecord, runs: Vec<Decided>) {
        let proposal = || {
            called.proposal.as_ref().map(|call| (shortened(&call.action), shortened(&call.args.to_string())))
        };
        self.add(runs, || StepContent::Call { n: called.n, proposal: proposal() });
    }

    pub(super) fn reply(&mut self, ReplyRecord { n, lines, .. }: &ReplyRecord, runs: Vec<Decided>) {
        let lines = [&lines.first_line, &lines.last_line];
        self.add(runs, || StepContent::Reply {
            n: *n,
            lines: lines.map(|line| line.as_deref().map(shortened)),
        });
    }

    fn add(&mut self, runs: Vec<Decided>, content: impl FnOnce() -> StepContent) {
        self.length += 1;
        for (index, run) in runs.iter().enumerate() {
            if runs.first().is_some_and(|first| first.fate.outcome != run.fate.outcome)
                && !self.diverged_runs.contains(&index)
            {
                self.diverged_runs.push(index);
                self.last_divergence = self.length;
            }
        }
        if self.length <= self.last_divergence + KEPT_STEPS {
            self.kept.push(ReplayStep { place: self.length, content: content(), runs });
        }
    }

    pub(super) fn result(&mut self, n: u64, run: usize, fate: Fate) {
        let is_the_call = |step: &&mut ReplayStep| matches!(step.content, StepContent::Call { n: number, .. } if number == n);
        if let Some(decided) =
            self.kept.iter_mut().rev().find(is_the_call).and_then(|step| step.runs.get_mut(run))
        {
            decided.fate = fate;
        }
    }

    pub(super) fn into_vec(self) -> Vec<ReplayStep> {
        self.kept
    }
}

fn shortened(text: &str) -> String {
    shorten(text, MAX_TEXT).into_owned()
}
