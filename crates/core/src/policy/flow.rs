//! A flow says what a task may no longer do freely, once it has called tools with certain labels.

use super::Glob;
use crate::matchers::Fields;
use crate::state::TaskState;
use crate::yaml::Position;

pub struct Flow {
    /// Where the policy has this flow.
    pub at: Position,
    /// The task must have all of these labels.
    pub after: Vec<String>,
    /// Labels and names of tools, as the policy has them.
    pub to: Vec<String>,
    pub(super) globs: Vec<Glob>,
    pub effect: FlowEffect,
    pub unless: Option<Fields>,
    /// The facts that `unless` uses.
    pub(super) facts: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlowEffect {
    Ask,
    Refuse,
}

impl Flow {
    /// Whether `to` covers a call of this action that has these labels.
    pub fn leads_to<'a>(&self, action: &str, mut labels: impl Iterator<Item = &'a String>) -> bool {
        self.to.iter().any(|target| target == action)
            || labels.any(|label| self.to.contains(label))
            || self.globs.iter().any(|glob| glob.matches(action))
    }

    /// Whether the task has all the labels of `after`.
    pub fn has_started(&self, task: &TaskState) -> bool {
        self.after.iter().all(|label| task.has_label(label))
    }
}
