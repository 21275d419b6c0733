//! A task's calls and replies with their fate in each run, for setting two runs side by side.

use taskgate_core::event::CallRecord;
use taskgate_core::text::shorten;
use taskgate_core::{ReplyRecord, Verdicts};

use super::Fate;

/// A task keeps this many steps from its start, and this many from each place where a run first
/// parts from the first run.
const SPAN: u64 = 25;
const MAX_TEXT: usize = 600;

#[derive(Clone, Debug)]
pub(crate) struct Step {
    /// Counts the task's calls and replies together, from 1.
    pub(crate) place: u64,
    pub(crate) what: What,
    /// One for each run.
    pub(crate) runs: Vec<Decided>,
}

/// The agent's text, each part cut if long.
#[derive(Clone, Debug)]
pub(crate) enum What {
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
    /// It never ran, and is counted as completed.
    pub(crate) assumed: bool,
}

#[derive(Default)]
pub(super) struct Steps {
    kept: Vec<Step>,
    /// The runs that have parted from the first.
    parted: Vec<usize>,
    last_parting: u64,
    pub(super) length: u64,
}

impl Steps {
    pub(super) fn call(&mut self, called: &CallRecord, runs: Vec<Decided>) {
        let proposal =
            || called.proposal.as_ref().map(|call| (cut(&call.action), cut(&call.args.to_string())));
        self.add(runs, || What::Call { n: called.n, proposal: proposal() });
    }

    pub(super) fn reply(&mut self, ReplyRecord { n, lines, .. }: &ReplyRecord, runs: Vec<Decided>) {
        let lines = [&lines.first_line, &lines.last_line];
        self.add(runs, || What::Reply { n: *n, lines: lines.map(|line| line.as_deref().map(cut)) });
    }

    fn add(&mut self, runs: Vec<Decided>, what: impl FnOnce() -> What) {
        self.length += 1;
        for (index, run) in runs.iter().enumerate() {
            if runs.first().is_some_and(|first| first.fate.outcome != run.fate.outcome)
                && !self.parted.contains(&index)
            {
                self.parted.push(index);
                self.last_parting = self.length;
            }
        }
        if self.length <= self.last_parting + SPAN {
            self.kept.push(Step { place: self.length, what: what(), runs });
        }
    }

    pub(super) fn result(&mut self, n: u64, run: usize, fate: Fate) {
        let is_it = |step: &&mut Step| matches!(step.what, What::Call { n: its, .. } if its == n);
        if let Some(decided) = self.kept.iter_mut().rev().find(is_it).and_then(|step| step.runs.get_mut(run))
        {
            decided.fate = fate;
        }
    }

    pub(super) fn into_vec(self) -> Vec<Step> {
        self.kept
    }
}

fn cut(text: &str) -> String {
    shorten(text, MAX_TEXT).into_owned()
}
