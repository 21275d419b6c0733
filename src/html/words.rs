//! The words that the console and the reports share. Their readers do not program, so a text from here has no
//! backticks and no name of a gate or a reason.

use taskgate_core::{Call, Gate, Reason};

/// In the guard's messages, these words come before a list of labels.
const LABELS: &str = "tools that are labelled";

/// Rewords one of the guard's own messages.
pub(crate) fn plain_message(message: &str) -> String {
    without_backticks(message)
        .replace("Nothing vouches for", "The policy cannot confirm the value of")
        .replace(LABELS, "tools that the policy marks as")
}

/// Where no single rule refused the call, the guard's message still names the arguments that it is about.
pub(crate) fn mentioned_arguments<'a>(call: &'a Call, message: &'a str) -> impl Iterator<Item = &'a String> {
    let sentences = move || message.split(". ").filter(|sentence| !sentence.contains(LABELS));
    call.args.as_object().into_iter().flat_map(|given| given.keys()).filter(move |name| {
        let forms = [format!("`{name}`"), format!("at /{name},"), format!("at /{name}/")];
        **name != call.action && sentences().any(|sentence| forms.iter().any(|form| sentence.contains(form)))
    })
}

/// Turns the backticks in one of the guard's own messages into quotation marks.
pub(crate) fn without_backticks(message: &str) -> String {
    let mut marks = ['“', '”'].into_iter().cycle();
    message.chars().map(|c| if c == '`' { marks.next().unwrap_or(c) } else { c }).collect()
}

/// The question that a gate asks.
pub(crate) fn gate_question(gate: Gate) -> &'static str {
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

/// Completes the sentence "It is held back because …", and also "It is let through although …".
pub(crate) fn reason(reason: Reason) -> &'static str {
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

pub(crate) fn capitalized(text: &str) -> String {
    let mut chars = text.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).collect()
}
