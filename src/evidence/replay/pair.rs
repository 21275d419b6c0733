//! Keeps a task's calls and replies with their outcome in each run, so that two runs can be compared.

use taskgate_core::event::{CallRecord, Event};
use taskgate_core::text::shorten;
use taskgate_core::{ApprovalAnswer, ApprovalDecision, FateKind, ReplyRecord, Verdicts};

use super::Fate;
use crate::evidence::wording::{self, Grounds, ShownValue};

/// This many steps are kept from the start of a task, and from each point where a run first differs from
/// the first run. Any other step is kept only if the runs differ in it.
const KEPT_STEPS: u64 = 25;
/// The values of a call that passes in every run are cut to this length. All others are kept whole.
const MAX_TEXT: usize = 300;

#[derive(Clone, Debug)]
pub(crate) struct ReplayStep {
    /// The step's position among the task's calls and replies, starting at 1.
    pub(crate) place: u64,
    /// Names the child task that took this step, unless the root did.
    pub(crate) child: Option<String>,
    pub(crate) content: StepContent,
    /// One for each run.
    pub(crate) runs: Vec<Decided>,
}

/// What the agent sent.
#[derive(Clone, Debug)]
pub(crate) enum StepContent {
    /// `action` is `None` if the call did not parse.
    Call { n: u64, action: Option<String>, arguments: Vec<ShownValue> },
    /// The first and last line, where they were recorded.
    Reply { lines: [Option<String>; 2] },
}

#[derive(Clone, Debug)]
pub(crate) struct Decided {
    pub(crate) fate: Fate,
    /// What each gate found, enforced or not.
    pub(crate) verdicts: Verdicts,
    pub(crate) grounds: Grounds,
    /// The call was never forwarded in the recording, so the replay assumes that it completes.
    pub(crate) assumed: bool,
}

#[derive(Default)]
pub(super) struct Steps {
    pub(super) kept: Vec<ReplayStep>,
    pub(super) later_messages: Vec<(u64, String)>,
    /// The runs that have differed from the first run so far.
    diverged_runs: Vec<usize>,
    last_divergence: u64,
    pub(super) length: u64,
}

impl Steps {
    pub(super) fn call(&mut self, called: &CallRecord, child: Option<String>, runs: Vec<Decided>) {
        let is_questioned = |run: &Decided| {
            run.fate.is_held_back()
                || run.fate.outcome == FateKind::Undecided
                || !run.grounds.arguments.is_empty()
        };
        let keeps_whole = runs.iter().any(is_questioned);
        self.add(child, runs, || {
            let mut arguments = wording::arguments(called);
            for argument in arguments.iter_mut().filter(|_| !keeps_whole) {
                argument.text = shorten(&argument.text, MAX_TEXT).into_owned();
            }
            let action = called.proposal.as_ref().map(|call| call.action.clone());
            StepContent::Call { n: called.n, action, arguments }
        });
    }

    pub(super) fn reply(
        &mut self,
        ReplyRecord { lines, .. }: &ReplyRecord,
        child: Option<String>,
        runs: Vec<Decided>,
    ) {
        self.add(child, runs, || StepContent::Reply {
            lines: [lines.first_line.clone(), lines.last_line.clone()],
        });
    }

    /// Keeps what a person said: a later message of the user, or an approver's answer.
    pub(super) fn host_event(&mut self, event: &Event) {
        match event {
            Event::Prompt(prompt) => self.later_messages.push((self.length, prompt.text.clone())),
            Event::Approval(ApprovalDecision { n, approve, remember, withdrawn: false, .. }) => {
                let approval = remember.map_or(ApprovalAnswer::Approve, ApprovalAnswer::ApproveAndRemember);
                let answer = if *approve { approval } else { ApprovalAnswer::Deny };
                let runs =
                    self.decisions_on(*n).iter_mut().filter(|run| run.fate.outcome == FateKind::Pending);
                runs.for_each(|run| run.grounds.answer = Some(answer));
            }
            _ => {}
        }
    }

    fn add(&mut self, child: Option<String>, runs: Vec<Decided>, content: impl FnOnce() -> StepContent) {
        self.length += 1;
        let mut differs = false;
        for (index, run) in runs.iter().enumerate() {
            if runs.first().is_some_and(|first| first.fate.outcome != run.fate.outcome) {
                differs = true;
                if !self.diverged_runs.contains(&index) {
                    self.diverged_runs.push(index);
                    self.last_divergence = self.length;
                }
            }
        }
        if differs || self.length <= self.last_divergence + KEPT_STEPS {
            self.kept.push(ReplayStep { place: self.length, child, content: content(), runs });
        }
    }

    pub(super) fn result(&mut self, n: u64, run: usize, fate: Fate) {
        if let Some(decided) = self.decisions_on(n).get_mut(run) {
            decided.fate = fate;
        }
    }

    /// Each run's decision on call `n`. There are none if that step is not kept.
    fn decisions_on(&mut self, n: u64) -> &mut [Decided] {
        let is_the_call = |step: &&mut ReplayStep| matches!(step.content, StepContent::Call { n: number, .. } if number == n);
        self.kept.iter_mut().rev().find(is_the_call).map_or(&mut [], |step| &mut step.runs)
    }
}
