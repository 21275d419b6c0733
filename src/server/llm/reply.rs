//! A model's reply in the terms that all three APIs share, and the rules that depend only on those terms.

use taskgate_core::text::{shorten, visible};
use taskgate_core::{Call, ParseError, Reason};

use crate::server::guard::model::{ModelCallVerdict, NotReleased};

/// A reply that has arrived in full. The client has not seen any of its calls yet.
pub(super) struct ModelReply {
    pub(super) text: String,
    pub(super) calls: Vec<ProposedCall>,
    pub(super) stop: StopReason,
    /// Chat Completions can return several alternative replies.
    pub(super) has_alternatives: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum StopReason {
    Finished,
    /// The provider paused the turn, and continues it on the client's next request.
    Paused,
    /// The provider stopped the model early, so even a call that parses may lack its end.
    CutShort,
    /// The reply itself says that it failed.
    Failed,
}

pub(super) struct ProposedCall {
    /// The id that the client's result will refer to.
    pub(super) id: String,
    pub(super) action: String,
    pub(super) parsed: Result<Call, ParseError>,
    /// Set if the call must be refused whatever the policy allows.
    pub(super) withheld: Option<WithholdCause>,
}

#[derive(Clone, Copy)]
pub(super) enum WithholdCause {
    CutShort,
    TooLarge,
    Unusable,
    ContractBroken,
    /// Only the first of several alternatives is checked against a reply contract.
    UncheckedAlternative,
    /// The request ended first, usually because the client disconnected.
    Abandoned,
}

pub(super) struct DecidedCall {
    pub(super) proposed: ProposedCall,
    pub(super) released: ModelCallVerdict,
}

pub(super) enum NextStep {
    Deliver(ClientReply),
    AskAgain(Feedback),
}

pub(super) enum ClientReply {
    /// The model's reply, with a decision for each of its calls.
    Model(Vec<DecidedCall>),
    /// This text replaces the model's reply.
    Handoff(String),
}

/// What the model is told when it is asked again.
pub(super) enum Feedback {
    /// Every call of the reply, each with its refusal.
    Refusals(Vec<DecidedCall>),
    /// How the text broke the reply contract.
    Correction(String),
}

impl ModelReply {
    /// Returns the text that a reply contract applies to, or `None` if the model did not address the user.
    pub(super) fn text_for_user(&self) -> Option<&str> {
        let is_silent = match self.stop {
            StopReason::Failed => true,
            StopReason::Paused if self.text.is_empty() => true,
            _ => !self.calls.is_empty() && self.text.trim().is_empty(),
        };
        (!is_silent).then_some(&self.text)
    }

    /// Returns the calls. If the model did not get to finish, they are all marked as withheld.
    pub(super) fn take_calls(&mut self) -> Vec<ProposedCall> {
        let cause = match self.stop {
            StopReason::Finished | StopReason::Paused => None,
            StopReason::CutShort => Some(WithholdCause::CutShort),
            StopReason::Failed => Some(WithholdCause::Unusable),
        };
        self.calls.drain(..).map(|call| ProposedCall { withheld: call.withheld.or(cause), ..call }).collect()
    }

    /// Asking again helps if the policy refused a call and the client would get none. A choice of
    /// replies has no single turn to continue from.
    pub(super) fn is_worth_retrying(&self, decided: &[DecidedCall]) -> bool {
        !self.has_alternatives
            && decided.iter().all(|call| call.released.is_err())
            && decided.iter().any(|call| call.proposed.withheld.is_none())
    }
}

impl ProposedCall {
    /// Returns what the guard decides on. A withheld call is refused at the `parse` gate, so that no
    /// enforcement setting and no replay can let it through.
    pub(super) fn proposal(&self) -> Result<Call, ParseError> {
        let Some(cause) = self.withheld else { return self.parsed.clone() };
        let message = match self.display_name() {
            name if name.is_empty() => format!("{} Any call in it was withheld.", cause.explanation()),
            name => format!("{} The call to `{name}` was withheld.", cause.explanation()),
        };
        Err(ParseError { reason: Reason::ReplyUnusable, message })
    }

    fn display_name(&self) -> String {
        visible(&shorten(&self.action, 128)).replace('`', "'")
    }
}

impl WithholdCause {
    pub(super) fn explanation(self) -> &'static str {
        match self {
            Self::CutShort => "The reply was cut short, so the call may be incomplete.",
            Self::TooLarge => "The reply is larger than `limits.result`.",
            Self::Unusable => "The reply broke off, ended in an error or could not be read.",
            Self::ContractBroken => "The reply broke the task's reply contract.",
            Self::UncheckedAlternative => {
                "A task with a reply contract gets only the first choice of a reply."
            }
            Self::Abandoned => "The request ended before the reply was decided.",
        }
    }
}

impl DecidedCall {
    pub(super) fn refusal(&self) -> &str {
        self.released.as_ref().err().map_or("", |it| &it.for_model)
    }

    pub(super) fn waits_for(&self) -> Option<u64> {
        self.released.as_ref().err()?.waits_for
    }
}

/// Returns the text that replaces a reply's refused calls. A reply that is left with no call ends the turn, so
/// the user reads it. Otherwise the client sends the text back in its history, and the model does.
pub(super) fn notice_for_client(decided: &[DecidedCall]) -> Option<String> {
    let refused: Option<Vec<&NotReleased>> =
        decided.iter().map(|call| call.released.as_ref().err()).collect();
    let Some(refused) = refused else { return refusal_notice(decided) };
    // While a call waits, the task may still get done.
    let foremost = refused.iter().find(|it| it.waits_for.is_some()).or(refused.first())?;
    Some(foremost.for_user.clone())
}

/// Tells the model which of its calls were not made, and why.
pub(super) fn refusal_notice(decided: &[DecidedCall]) -> Option<String> {
    let line = |call: &DecidedCall| {
        format!("[taskgate] The call to `{}` was not made. {}", call.proposed.display_name(), call.refusal())
    };
    let lines: Vec<_> = decided.iter().filter(|call| call.released.is_err()).map(line).collect();
    (!lines.is_empty()).then(|| lines.join("\n"))
}
