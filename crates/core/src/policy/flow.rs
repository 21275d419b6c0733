//! A flow says what a task may no longer do freely, once it has called tools with certain labels.

use super::{Glob, Tool};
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
    /// Whether `to` covers this action.
    pub fn leads_to(&self, action: &str, tool: &Tool) -> bool {
        self.to.iter().any(|target| target == action || tool.labels.contains(target))
            || self.globs.iter().any(|glob| glob.matches(action))
    }

    /// Whether the task has all the labels of `after`.
    pub fn has_started(&self, task: &TaskState) -> bool {
        self.after.iter().all(|label| task.has_label(label))
    }
}
