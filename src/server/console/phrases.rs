//! Names, times, statuses and gates in plain words.

use jiff::Timestamp;
use maud::{Markup, html};
use taskgate_core::event::{ApprovalDecision, ApprovalState, Remember};
use taskgate_core::policy::Policy;
use taskgate_core::text::shorten;
use taskgate_core::{Gate, Session, TaskStatus};

use crate::html::untrusted;
use crate::html::words::{capitalized, plain_message};

const MAX_TITLE: usize = 120;

/// Turns `reply_to` or `replyTo` into "Reply to". Any other kind of name is quoted as it is.
pub(super) fn label(name: &str) -> String {
    let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric());
    if !name.split(['_', '-']).all(is_word) {
        return format!("“{name}”");
    }
    let (mut words, mut previous) = (String::new(), ' ');
    for c in name.chars() {
        match c {
            '_' | '-' => words.push(' '),
            'A'..='Z' if previous.is_ascii_lowercase() => words.extend([' ', c.to_ascii_lowercase()]),
            _ => words.push(c),
        }
        previous = c;
    }
    capitalized(&words)
}

/// What a tool does: the first sentence of its description in the policy, or else its name.
pub(super) fn action(policy: &Policy, name: &str) -> String {
    // The description of a glob is that of many tools, so it does not say which one this is.
    let tool = policy.tools.iter().find(|(key, _)| *key == name);
    title(tool.and_then(|(_, tool)| tool.description.as_deref()), name)
}

pub(super) fn task_kind(policy: &Policy, kind: &str) -> String {
    title(policy.tasks.get(kind).and_then(|it| it.description.as_deref()), kind)
}

fn title(description: Option<&str>, name: &str) -> String {
    let first = description.and_then(|text| text.trim().lines().next()?.split(". ").next());
    let title = first.map_or_else(|| label(name), |it| capitalized(it.trim_end_matches('.')));
    shorten(&title, MAX_TITLE).into_owned()
}

/// What a call does, and for whom.
pub(super) fn headline(policy: &Policy, name: &str, person: Option<&str>) -> Markup {
    html! {
        (untrusted(&action(policy, name)))
        @if let Some(person) = person { span.for { ", for " } (untrusted(person)) }
    }
}

/// Rewords one of the guard's messages about a call, with the names that the page gives to its action and values.
pub(super) fn message(policy: &Policy, name: &str, message: &str) -> String {
    let every = format!("The policy has a person approve every `{name}`.");
    let message = message
        .replace(&every, "This always needs a person's approval.")
        .replace("It takes ", "This would take ")
        .replace("past what may go without a person", "over what is allowed without approval");
    let parts = message.split('`').enumerate().map(|(index, part)| match part {
        _ if index % 2 == 0 => part.to_owned(),
        _ if part == name => action(policy, name).trim_matches(['“', '”']).to_owned(),
        _ => label(part).trim_matches(['“', '”']).to_owned(),
    });
    plain_message(&parts.collect::<Vec<_>>().join("`"))
}

/// The script rewrites this in the reader's own time zone.
pub(super) fn time(at: Timestamp) -> Markup {
    html! { time datetime=(format!("{at:.0}")) { (at.strftime("on %F at %H:%M UTC")) } }
}

pub(super) fn tag(tone: &str, text: &str) -> Markup {
    html! { span class={ "tag " (tone) } { (text) } }
}

pub(super) fn check(gate: Gate) -> &'static str {
    match gate {
        Gate::Parse => "readability",
        Gate::Schema => "form",
        Gate::Permission => "permission",
        Gate::Reference => "records",
        Gate::Budget => "limits",
        Gate::Approval => "approval",
        Gate::Format => "reply format",
    }
}

pub(super) fn task_status(policy: &Policy, task: &Session, now: Timestamp) -> Markup {
    let status = task.closed.as_ref().map_or_else(|| task.status(policy), |closed| closed.status);
    match status {
        _ if task.pending_approvals(now).next().is_some() => tag("warn", "Needs a decision"),
        TaskStatus::Completed => tag("good", "Done"),
        TaskStatus::Failed => tag("bad", "Failed"),
        TaskStatus::HandedOff => tag("bad", "Agent stopped"),
        _ if task.is_open(now) => tag("", "In progress"),
        _ if task.lineage().find_map(|it| it.closed.as_ref()).is_none_or(|closed| closed.expired) => {
            tag("", "Ran out of time")
        }
        TaskStatus::Incomplete => tag("", "Not completed"),
        TaskStatus::Unevaluated => tag("", "Ended"),
    }
}

pub(super) fn decision_tag(decision: &ApprovalDecision) -> Markup {
    let tone = if decision.approve { "good" } else { "bad" };
    tag(if decision.withdrawn { "" } else { tone }, decision_word(decision))
}

pub(super) fn decision_word(decision: &ApprovalDecision) -> &'static str {
    match (decision.withdrawn, decision.approve) {
        (true, _) => "Taken back",
        (_, true) => "Approved",
        _ => "Denied",
    }
}

/// Who decided, and why.
pub(super) fn decision(decision: &ApprovalDecision) -> Markup {
    html! {
        strong { (decision_word(decision)) @if let Some(by) = &decision.by { " by " (untrusted(by)) } }
        @if decision.by.is_some() && !decision.verified { " (name not checked)" }
        @if let Some(reason) = &decision.reason { ": “" (untrusted(reason)) "”" } @else { "." }
        @match decision.remember {
            Some(Remember::Task) => " Remembered for this task.",
            Some(Remember::Subject) => " Remembered for this person.",
            None => {}
        }
    }
}

/// What has become of a request, beyond what a person decided.
pub(super) fn aftermath(state: ApprovalState, decision: Option<&ApprovalDecision>) -> &'static str {
    match (state, decision) {
        (ApprovalState::Pending | ApprovalState::Denied, _) => "",
        (ApprovalState::Approved, _) => "The agent has not gone ahead yet.",
        (ApprovalState::Used, _) => "The agent has gone ahead.",
        (ApprovalState::Expired, None) => "Nobody decided in time.",
        (ApprovalState::Expired, Some(_)) => "The agent did not go ahead in time.",
        (ApprovalState::Withdrawn, None) => "This no longer needs a decision.",
        (ApprovalState::Withdrawn, Some(it)) if it.withdrawn => "The agent would have to ask again.",
        (ApprovalState::Withdrawn, Some(_)) => {
            "It no longer holds, because the task ended or the user replaced their request."
        }
    }
}
