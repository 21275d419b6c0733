//! Why a call was held back, and which of its arguments were at fault.

use taskgate_core::event::CallRecord;
use taskgate_core::{Fate, FateKind, Gate, Reason};

use super::{quoted, reason, without_backticks};

/// What the record of a decision says beyond the call's fate.
#[derive(Clone, Debug, Default)]
pub(crate) struct Grounds {
    /// The names of the arguments for which the call was refused, or put to a person.
    pub(crate) arguments: Vec<String>,
    /// Those of `arguments` that the call does not have.
    missing: Vec<String>,
    /// What the approver is told, if the call needs one.
    question: String,
    /// A person approved this very call.
    is_approved: bool,
}

impl Grounds {
    pub(crate) fn of(record: &CallRecord) -> Self {
        let Some(call) = &record.proposal else { return Self::default() };
        let question = record.approval.as_ref().map_or("", |request| &request.why);
        let is_approved = record.refusal.is_none() && !question.is_empty() && record.verdicts.all_pass();
        let (named, message) = match &record.refusal {
            Some(refusal) if refusal.gate == Some(Gate::Approval) => (&[][..], question),
            Some(refusal) => (&refusal.arguments[..], refusal.message.as_str()),
            None if is_approved => (&[][..], question),
            None => return Self::default(),
        };
        // Where no single rule refused the call, the guard's message still names the arguments that it is about.
        let is_mentioned = |name: &&String| {
            let forms = [format!("`{name}`"), format!("at /{name},"), format!("at /{name}/")];
            **name != call.action && forms.iter().any(|form| message.contains(form))
        };
        let given = call.args.as_object();
        let mentioned = || given.into_iter().flat_map(|it| it.keys()).filter(is_mentioned).cloned().collect();
        let is_missing = |name: &&String| given.is_some_and(|given| !given.contains_key(*name));
        Self {
            missing: named.iter().filter(is_missing).cloned().collect(),
            arguments: if named.is_empty() { mentioned() } else { named.to_vec() },
            question: question.to_owned(),
            is_approved,
        }
    }

    /// Says why the call ended as it did. Returns `None` for a call that simply passed.
    pub(crate) fn sentence(&self, fate: Fate) -> Option<String> {
        let names = quoted(self.arguments.iter().map(String::as_str));
        let question = || {
            without_backticks(&self.question)
                .replace("Nothing vouches for", "The policy cannot confirm the value of")
        };
        Some(match fate.reason {
            _ if fate.outcome == FateKind::Undecided => {
                "Something that is needed to decide this call was not recorded.".to_owned()
            }
            None if self.is_approved => format!("A person approved it. {}", question()),
            None => return None,
            Some(Reason::ApprovalRequired) if !self.question.is_empty() => question(),
            Some(Reason::ApprovalDenied) => format!("Approval was denied. {}", question()),
            Some(Reason::ArgumentNotAllowed) if self.arguments.len() > 1 => {
                let missing = quoted(self.missing.iter().map(String::as_str));
                let lack = if missing.is_empty() { missing } else { format!(" The call lacks {missing}.") };
                format!(
                    "The task allows this action in several ways, and each fails on one of {names}.{lack}"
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
        })
    }
}

fn capitalized(text: &str) -> String {
    let mut chars = text.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).collect()
}
