//! A model's reply in the terms that all three APIs share, and the rules that depend only on those terms.

use serde_json::Value;
use taskgate_core::event::TokenUsage;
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
    pub(super) usage: TokenUsage,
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

#[derive(Clone, Copy, PartialEq)]
pub(super) enum WithholdCause {
    CutShort,
    /// The provider itself left the call out of its reply, so neither the client nor the model is told of it.
    Retracted,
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
    /// The model is told why each of its calls was refused, and how its text broke the reply contract if it did.
    AskAgain {
        decided: Vec<DecidedCall>,
        correction: Option<String>,
    },
}

pub(super) struct ClientReply {
    /// A decision for each of the model's calls.
    pub(super) decided: Vec<DecidedCall>,
    /// If this is set, the client gets it in place of the model's reply.
    pub(super) handoff: Option<String>,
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
            Self::Retracted => "The provider marked the call as incomplete.",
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

    /// Tells the model that this call was not made, and why.
    pub(super) fn refusal_notice(&self) -> String {
        format!("[taskgate] The call to `{}` was not made. {}", self.proposed.display_name(), self.refusal())
    }

    pub(super) fn waits_for(&self) -> Option<u64> {
        self.released.as_ref().err()?.waits_for
    }
}

/// Returns the text that replaces a reply's refused calls. A reply that is left with no call ends the turn, so
/// the user reads it. Otherwise it says which calls were not made, and why.
pub(super) fn notice_for_client(decided: &[DecidedCall]) -> Option<String> {
    let refused: Option<Vec<&NotReleased>> =
        decided.iter().map(|call| call.released.as_ref().err()).collect();
    let Some(refused) = refused else {
        let lines: Vec<_> =
            decided.iter().filter(|it| it.released.is_err()).map(DecidedCall::refusal_notice).collect();
        return (!lines.is_empty()).then(|| lines.join("\n"));
    };
    // While a call waits, the task may still get done.
    let foremost = refused.iter().find(|it| it.waits_for.is_some()).or(refused.first())?;
    Some(foremost.for_user.clone())
}

/// Reads one request's usage. Each figure is the sum of the fields that its list names.
pub(super) fn token_usage(usage: &Value, input_keys: &str, output_keys: &str) -> TokenUsage {
    let sum =
        |keys: &str| keys.split(' ').filter_map(|key| usage.get(key)?.as_u64()).fold(0, u64::saturating_add);
    TokenUsage { requests: 1, input_tokens: sum(input_keys), output_tokens: sum(output_keys) }
}
