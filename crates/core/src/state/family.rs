//! What a root task shares with all its children. Only the root's copy is used.

use super::RunningCall;
use super::approvals::Approvals;
use super::captures::Captures;
use super::origins::OriginIndex;
use crate::event::{CallRecord, Origin, PromptRecord, ResultRecord};

#[derive(Clone, Debug, Default)]
pub(crate) struct FamilyState {
    pub(crate) approvals: Approvals,
    /// This is made when it is first needed, as many kinds of task never ask about a value.
    pub(crate) origins: Option<Box<OriginIndex>>,
    /// For each child in turn, the number of its parent.
    pub(crate) parents: Vec<usize>,
    /// The captures that vouch.
    pub(super) captures: Captures,
    /// Every capture, once some have stopped vouching.
    pub(super) all_captures: Option<Box<Captures>>,
    pub(super) labels: Vec<String>,
    pub(super) later_prompts: Vec<String>,
    /// The place in `later_prompts` of the latest message that replaced all before it.
    pub(super) replaced_at: Option<usize>,
}

impl FamilyState {
    /// `child` is the number of the task that made the call.
    pub(super) fn apply_call(&mut self, record: &CallRecord, child: usize) {
        if !record.is_only_checked() {
            self.approvals.apply_call(record, child);
        }
        for label in &record.labels {
            if !self.labels.contains(label) {
                self.labels.push(label.clone());
            }
        }
    }

    pub(super) fn apply_contents(&mut self, result: &ResultRecord, call: &RunningCall) {
        // A call that was allowed before the messages were replaced had its authority from the old ones.
        let is_outdated = call.replaced_at != self.replaced_at;
        self.captures.apply_result(result, &call.lasting, is_outdated);
        self.all_captures.iter_mut().for_each(|all| all.apply_result(result, &[], false));
        if !result.fingerprints.is_empty() {
            let origin = Origin { n: result.n, action: call.action.clone(), child: call.child };
            self.origins.get_or_insert_default().add(origin, &result.fingerprints);
        }
    }

    pub(super) fn apply_prompt(&mut self, prompt: &PromptRecord) {
        if prompt.replace {
            self.replaced_at = Some(self.later_prompts.len());
            let lasting = self.captures.lasting();
            let before = std::mem::replace(&mut self.captures, lasting);
            self.all_captures.get_or_insert_with(|| Box::new(before));
            self.approvals.withdraw_unused();
        }
        self.later_prompts.push(prompt.text.clone());
    }

    /// Whether the task with the number `child` is the task `ancestor`, or descends from it.
    pub(crate) fn is_within(&self, child: usize, ancestor: usize) -> bool {
        let parent = |child: &usize| self.parents.get(child.checked_sub(1)?).copied();
        std::iter::successors(Some(child), parent).any(|number| number == ancestor)
    }

    pub(super) fn memory(&self) -> usize {
        self.captures.memory()
            + self.all_captures.as_ref().map_or(0, |all| all.memory())
            + self.approvals.memory()
            + self.origins.as_ref().map_or(0, |origins| origins.memory())
    }
}
