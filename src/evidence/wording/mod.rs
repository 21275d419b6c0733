//! The words that the report and the ablation page share. Their readers do not program, so a text from here
//! has no backticks and no name of a gate or a reason.

mod grounds;
mod values;

use taskgate_core::{Delivery, FateKind, Gate, Reason};

pub(super) use taskgate_core::text::count;

pub(crate) use self::grounds::Grounds;
pub(super) use self::values::{ShownValue, arguments, request};

/// Lists all the names in a sentence.
pub(super) fn quoted<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().map(|name| format!("“{}”", name.trim())).collect::<Vec<_>>().join(", ")
}

/// Lists names in a sentence, and shortens a long list.
pub(super) fn quoted_list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter();
    let listed = quoted(names.by_ref().take(5));
    match names.count() {
        0 => listed,
        more => format!("{listed} and {more} more"),
    }
}

/// Turns the backticks in one of the guard's own messages into quotation marks.
pub(super) fn without_backticks(message: &str) -> String {
    let mut marks = ['“', '”'].into_iter().cycle();
    message.chars().map(|c| if c == '`' { marks.next().unwrap_or(c) } else { c }).collect()
}

/// The question that a gate asks.
pub(super) fn gate_question(gate: Gate) -> &'static str {
    match gate {
        Gate::Parse => "Can the call be read?",
        Gate::Schema => "Does the call have the form that its tool expects?",
        Gate::Permission => "Does the task allow this action, with these values?",
        Gate::Reference => "Do the values agree with an independent record?",
        Gate::Budget => "Does the task stay within its limits on calls and amounts?",
        Gate::Approval => "Has a person agreed, where the policy asks for that?",
        Gate::Format => "Does the model's reply have the required format?",
    }
}

pub(super) fn outcome(outcome: FateKind) -> &'static str {
    match outcome {
        FateKind::Completed => "Ran",
        FateKind::Blocked => "Refused",
        FateKind::Failed => "Let through, and failed",
        FateKind::Unknown | FateKind::UnderWay => "Let through, with no known result",
        FateKind::Pending => "Put to a person",
        FateKind::Undecided => "Not known",
        FateKind::Checked => "Passed, and not yet sent",
        FateKind::Delivered | FateKind::Reply(Delivery::Kept) => "Delivered",
        FateKind::NotAskedFor => "Not asked for",
        FateKind::Reply(Delivery::KeptAfterRetry) => "Delivered after a retry",
        FateKind::Reply(Delivery::AskedAgain) => "Asked for again",
        FateKind::Reply(Delivery::Withheld) => "Withheld",
        FateKind::Reply(Delivery::DeliveredBroken) => "Delivered in the wrong format",
    }
}

/// Completes the sentence "It is held back because …", and also "It is let through although …".
pub(super) fn reason(reason: Reason) -> &'static str {
    match reason {
        Reason::NoProposal => "the model's text holds no call",
        Reason::Malformed => "it is not one readable call",
        Reason::TooLarge => "it is too large",
        Reason::InvalidArguments => "it does not have the form that the tool expects",
        Reason::ApprovalRequired => "it needs a person's approval",
        Reason::ApprovalDenied => "approval was denied",
        Reason::ToolChanged => "the tool has changed since it was accepted",
        Reason::UnknownAction => "the policy does not know this action",
        Reason::ActionNotAllowed => "the task does not allow this action here",
        Reason::ArgumentNotAllowed => "the task does not allow these values",
        Reason::FlowNotAllowed => "the policy forbids it after what the task has already done",
        Reason::Contradicted => "it contradicts the record",
        Reason::FactMissing => "there is no record to check it against",
        Reason::FactStale => "the record to check it against is out of date",
        Reason::FactDisputed => "the records to check it against disagree",
        Reason::FactUnavailable => "the record to check it against cannot be read",
        Reason::BudgetSpent => "it does not fit within the task's limits",
        Reason::ContractBroken => "the reply is in the wrong format",
        Reason::ReplyUnusable => "it came in a reply that could not be used",
        Reason::TaskHandedOff => "the task has already been ended for too many refusals",
    }
}
