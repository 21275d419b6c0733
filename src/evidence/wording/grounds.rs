//! Why a call was held back, which of its arguments were at fault, and what a person said to it.

use indexmap::IndexSet;
use taskgate_core::event::{CallRecord, Doubt};
use taskgate_core::{ApprovalAnswer, Fate, FateKind, Gate, Reason};

use super::quoted;
use crate::html::words::{capitalized, mentioned_arguments, plain_message, reason};

/// What the record of a decision says beyond the call's fate.
#[derive(Clone, Debug, Default)]
pub(crate) struct Grounds {
    /// The names of the arguments for which the call was refused, or put to a person.
    pub(crate) arguments: Vec<String>,
    /// What a person said, when this call was put to them.
    pub(crate) answer: Option<ApprovalAnswer>,
    /// Those of `arguments` that the call does not have.
    missing: Vec<String>,
    /// What the approver is told if the call needs one, and otherwise what the agent is told.
    message: String,
    doubts: Vec<Doubt>,
    /// The call passed because a person had approved this very call.
    is_approved: bool,
}

impl Grounds {
    pub(crate) fn of(record: &CallRecord) -> Self {
        let Some(call) = &record.proposal else { return Self::default() };
        let (question, doubts) = record.approval.as_ref().map_or(("", &[][..]), |it| (&it.why, &it.doubts));
        let is_approved = record.refusal.is_none() && !question.is_empty() && record.verdicts.all_pass();
        let (refused, message, doubts) = match &record.refusal {
            Some(refusal) if refusal.gate != Some(Gate::Approval) => {
                (&refusal.arguments[..], refusal.message.as_str(), &[][..])
            }
            None if !is_approved => return Self::default(),
            _ => (&[][..], question, doubts),
        };
        let mut arguments: IndexSet<_> = refused.iter().collect();
        if arguments.is_empty() {
            arguments.extend(mentioned_arguments(call, message).chain(doubts.iter().map(|doubt| &doubt.arg)));
        }
        let is_missing =
            |name: &&String| call.args.as_object().is_some_and(|given| !given.contains_key(*name));
        Self {
            arguments: arguments.into_iter().cloned().collect(),
            answer: None,
            missing: refused.iter().filter(is_missing).cloned().collect(),
            message: message.to_owned(),
            doubts: doubts.to_vec(),
            is_approved,
        }
    }

    /// Says why the call ended as it did. Returns `None` for a call that simply passed.
    pub(crate) fn sentence(&self, fate: Fate) -> Option<String> {
        let (names, message) =
            (quoted(self.arguments.iter().map(String::as_str)), plain_message(&self.message));
        let words = match fate.reason {
            _ if fate.outcome == FateKind::Undecided => {
                "Something that is needed to decide this call was not recorded.".to_owned()
            }
            // A call whose values were remembered passes with no question of its own.
            None if self.is_approved || self.answer.is_some() => {
                format!("{message} {}", answer_words(self.answer.unwrap_or(ApprovalAnswer::Approve)))
            }
            None => return None,
            Some(Reason::ApprovalRequired) if !message.is_empty() => {
                format!("{message}{} {}", self.origins(), self.answer.map_or("", answer_words))
            }
            Some(Reason::ApprovalDenied) => format!("{message} Approval was denied."),
            Some(Reason::FlowNotAllowed) if !names.is_empty() => {
                format!("{message} The policy's exception does not cover this value of {names}.")
            }
            // The message says which earlier calls rule this one out, or that a condition does not hold.
            Some(Reason::FlowNotAllowed | Reason::ActionNotAllowed) if !message.is_empty() => message,
            Some(Reason::ArgumentNotAllowed) if self.arguments.len() > 1 => {
                let missing = quoted(self.missing.iter().map(String::as_str));
                let lack = if missing.is_empty() { missing } else { format!("The call lacks {missing}.") };
                format!(
                    "The task allows this action in several ways, and none fits because of {names}. {lack}"
                )
            }
            Some(_) if !self.missing.is_empty() => {
                format!("The call lacks {names}, which the policy requires.")
            }
            Some(Reason::ArgumentNotAllowed) if !names.is_empty() => {
                format!("The task does not allow this value of {names}.")
            }
            Some(Reason::Contradicted) if !names.is_empty() => {
                format!("The value of {names} does not agree with the record.")
            }
            Some(why) if names.is_empty() => capitalized(reason(why)) + ".",
            Some(why) => format!("Because of {names}: {}.", reason(why)),
        };
        Some(words.trim().to_owned())
    }

    /// Says where the values in doubt came from, as far as the guard knows.
    fn origins(&self) -> String {
        let sentences = self.doubts.iter().filter_map(|Doubt { arg, origin, .. }| {
            Some(format!(
                " What is in doubt in “{arg}” first appeared in a result of “{}”.",
                origin.as_ref()?.action
            ))
        });
        sentences.collect::<IndexSet<_>>().into_iter().collect()
    }
}

fn answer_words(answer: ApprovalAnswer) -> &'static str {
    match answer {
        ApprovalAnswer::Approve => "A person approved it.",
        ApprovalAnswer::ApproveAndRemember(_) => {
            "A person approved it, and had any value in doubt remembered: for the rest of the task, this action may use that value in the same place without a new question about it."
        }
        ApprovalAnswer::Deny => "A person denied it.",
    }
}
