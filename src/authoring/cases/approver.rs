//! What a person says in a case, when a call asks for approval.

use taskgate_core::event::Remember;
use taskgate_core::yaml::{Node, NodeKind, Problem};
use taskgate_core::{ApprovalAnswer, DecisionDetails};

use super::syntax;

/// Each word with its answer, and whether the approval is then taken back.
const ANSWERS: [(&str, (ApprovalAnswer, bool)); 5] = [
    ("approve", (ApprovalAnswer::Approve, false)),
    ("remember", (ApprovalAnswer::ApproveAndRemember(Remember::Task), false)),
    ("remember_subject", (ApprovalAnswer::ApproveAndRemember(Remember::Subject), false)),
    ("deny", (ApprovalAnswer::Deny, false)),
    ("withdraw", (ApprovalAnswer::Approve, true)),
];

pub(super) struct CannedApprover {
    pub(super) answer: ApprovalAnswer,
    pub(super) withdraws: bool,
    reason: Option<String>,
    roles: Option<Vec<String>>,
}

impl CannedApprover {
    pub(super) fn read(node: &Node) -> Result<Self, Problem> {
        if !matches!(node.kind, NodeKind::Map(_)) {
            let (answer, withdraws) = node.choice(&ANSWERS)?;
            return Ok(Self { answer, withdraws, reason: None, roles: None });
        }
        let section = syntax::APPROVER.read(node)?;
        let (answer, withdraws) = section.require("answer")?.choice(&ANSWERS)?;
        let roles = section
            .read("roles", |list| list.list()?.iter().map(|it| Ok(it.text()?.to_owned())).collect())?;
        Ok(Self { answer, withdraws, reason: section.read("reason", Node::text)?.map(str::to_owned), roles })
    }

    /// `needed` has the roles that the request asks for.
    pub(super) fn details<'a>(&'a self, needed: &'a [String]) -> DecisionDetails<'a> {
        let roles = Some(self.roles.as_deref().unwrap_or(needed));
        DecisionDetails { reason: self.reason.as_deref(), roles, ..DecisionDetails::default() }
    }
}
