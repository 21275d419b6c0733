//! A task's calls with their fate in each run, for setting two runs side by side.

use super::Fate;
use crate::engine::Verdicts;
use crate::engine::event::Called;
use crate::text::shorten;

/// A task keeps this many calls from its start, and this many from each place where a run first
/// parts from the first run.
const SPAN: u64 = 25;
const MAX_TEXT: usize = 600;

#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub(crate) n: u64,
    /// The action and its arguments as JSON, each cut if long; `None` if it did not parse. This is
    /// the agent's text.
    pub(crate) proposal: Option<(String, String)>,
    /// One for each run.
    pub(crate) runs: Vec<Decided>,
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
}

impl Steps {
    pub(super) fn call(&mut self, called: &Called, runs: Vec<Decided>) {
        for (index, run) in runs.iter().enumerate() {
            if runs.first().is_some_and(|first| first.fate.outcome != run.fate.outcome)
                && !self.parted.contains(&index)
            {
                self.parted.push(index);
                self.last_parting = called.n;
            }
        }
        if called.n <= self.last_parting + SPAN {
            let cut = |text: &str| shorten(text, MAX_TEXT).into_owned();
            let proposal =
                called.proposal.as_ref().map(|call| (cut(&call.action), cut(&call.args.to_string())));
            self.kept.push(Step { n: called.n, proposal, runs });
        }
    }

    pub(super) fn result(&mut self, n: u64, run: usize, fate: Fate) {
        if let Some(decided) =
            self.kept.iter_mut().rev().find(|step| step.n == n).and_then(|step| step.runs.get_mut(run))
        {
            decided.fate = fate;
        }
    }

    pub(super) fn into_vec(self) -> Vec<Step> {
        self.kept
    }
}
