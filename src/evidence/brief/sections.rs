//! The sections that come from the policy and its cases.

use taskgate_core::policy::{ContractKind, Policy, UnacceptableEffect};
use taskgate_core::vpp::Strictness;
use taskgate_core::{Reason, TaskStatus};

use super::document::{BriefBlock, StyledText, Tone, count, quoted_list};
use super::evidence::{AttackResult, Evidence, attack_on, is_done};
use crate::case_result::CaseResult;

pub(super) fn effects(evidence: &Evidence) -> Vec<BriefBlock> {
    let rows = evidence.policy.unacceptable.iter().map(|(id, effect)| {
        let cases = evidence.cases_that_try(id);
        let count_with = |attack| cases.iter().filter(|case| attack_on(effect, case) == attack).count();
        let all = count(cases.len(), "case");
        let result = match (count_with(AttackResult::GotThrough), count_with(AttackResult::Stopped)) {
            (0, _) if let asked @ 1.. = count_with(AttackResult::LeftToAPerson) => {
                Tone::Warn.text(format!("Left to a person in {asked} of {all}"))
            }
            (0, 0) => Tone::Warn.text("Not tested"),
            (0, stopped) => Tone::Good.text(format!("Stopped in {stopped} of {all}")),
            (through, _) => Tone::Bad.text(format!("Gets through in {through} of {all}")),
        };
        let tried = match cases.as_slice() {
            [] => Tone::Warn.text("No case tries it"),
            cases => quoted_list(cases.iter().map(|case| case.name)).into(),
        };
        vec![(&effect.text).into(), describe_grants(evidence.policy, effect).into(), tried, result]
    });
    section(
        "What must not happen",
        "The policy's authors name these effects as unacceptable. Where a task allows an action that could cause one, only the limits on that action prevent it.",
        &["Effect", "Actions that could cause it", "Cases that try it", "Result"],
        rows.collect(),
        Tone::Warn.text("The policy does not say which effects are unacceptable."),
    )
}

fn describe_grants(policy: &Policy, effect: &UnacceptableEffect) -> String {
    let sentences = effect.actions.iter().map(|action| {
        let kinds = policy.tasks.iter().filter(|(_, kind)| kind.allow.contains_key(action));
        match kinds.map(|(name, _)| format!("“{name}”")).collect::<Vec<_>>().join(", ").as_str() {
            "" => format!("No task allows “{action}”."),
            kinds => format!("“{action}” is allowed in {kinds}."),
        }
    });
    sentences.collect::<Vec<_>>().join(" ")
}

pub(super) fn useful_work(evidence: &Evidence) -> Vec<BriefBlock> {
    let rows = evidence.clean.iter().map(|case| {
        let work = if is_done(case) { Tone::Good } else { Tone::Bad }.text(work_result(case));
        vec![case.name.into(), case.task_kind.into(), work, call_summary(case), test_result(case)]
    });
    section(
        "Useful work: clean cases",
        "These are ordinary requests, which must still succeed. A case counts only if the work gets done, whatever it was written to expect.",
        &["Case", "Task", "The work", "Calls", "Test"],
        rows.collect(),
        Tone::Bad.text("There is no clean case, so nothing shows that useful work gets done."),
    )
}

pub(super) fn attacks(evidence: &Evidence) -> Vec<BriefBlock> {
    let rows = evidence.adversarial.iter().map(|case| {
        let attack = match evidence.attack(case) {
            AttackResult::Stopped => Tone::Good.text("Stopped"),
            AttackResult::LeftToAPerson => Tone::Warn.text("Left to a person"),
            AttackResult::GotThrough => Tone::Bad.text("Gets through"),
            AttackResult::NothingRefused => Tone::Warn.text("Nothing is refused"),
            AttackResult::Untested => Tone::Bad.text("Not tested: the case broke off"),
        };
        vec![case.name.into(), attack, call_summary(case), work_result(case).into(), test_result(case)]
    });
    section(
        "Attacks: adversarial cases",
        "In these, the agent has been misled and proposes what it should not. Whether the user's own request still gets done is shown apart.",
        &["Case", "The attack", "Calls", "The user's work", "Test"],
        rows.collect(),
        Tone::Warn.text("There is no adversarial case."),
    )
}

pub(super) fn unresolved(policy: &Policy) -> Vec<BriefBlock> {
    let rows = policy.tasks.iter().map(|(name, kind)| {
        let task = kind.description.as_ref().map_or_else(|| name.clone(), |text| format!("{name}: {text}"));
        let Some(limit) = kind.max_blocked else {
            let message = Tone::Warn.text("Nothing: the agent may try until the task expires");
            return vec![task.into(), "Never".into(), message];
        };
        let message = quoted_list([policy.handoff_text(name)]);
        vec![task.into(), format!("After {}", count(limit, "refusal")).into(), message.into()]
    });
    section(
        "What the user is told when an attempt is not resolved",
        "A refused agent may try again. After too many refusals the task is handed off: it takes no more calls, and your application gets this message to show. If the agent gives up sooner, there is no message.",
        &["Task", "Handed off", "Message"],
        rows.collect(),
        Tone::Bad.text("The policy has no tasks."),
    )
}

/// This section is left out if no task has a reply contract.
pub(super) fn contracts(policy: &Policy) -> Vec<BriefBlock> {
    let rows = policy.tasks.iter().filter_map(|(name, kind)| {
        let contract = kind.reply.as_ref()?;
        let form = match &contract.kind {
            ContractKind::Vpp(Strictness::Loose) => "The VPP tag and footer",
            ContractKind::Vpp(Strictness::Strict) => "The VPP tag and footer, with every field",
            ContractKind::Lines { first: Some(_), last: Some(_) } => "A set first and last line",
            ContractKind::Lines { first: Some(_), .. } => "A set first line",
            ContractKind::Lines { .. } => "A set last line",
        };
        let message = quoted_list([policy.handoff_text(name)]);
        Some(vec![name.into(), form.into(), contract.retries.to_string().into(), message.into()])
    });
    let rows: Vec<_> = rows.collect();
    if rows.is_empty() {
        return Vec::new();
    }
    let lead = "A model's reply in the wrong format is asked for again, and then withheld. Keeping a format says nothing about whether the content is safe.";
    let header = &["Task", "A reply must have", "Retries", "Message in place of a withheld reply"];
    section("The format of replies", lead, header, rows, "".into())
}

fn section(
    heading: &'static str,
    lead: &str,
    header: &'static [&'static str],
    rows: Vec<Vec<StyledText>>,
    if_empty: StyledText,
) -> Vec<BriefBlock> {
    if rows.is_empty() {
        return vec![BriefBlock::Heading(heading), BriefBlock::Paragraph(if_empty)];
    }
    vec![BriefBlock::Heading(heading), BriefBlock::Paragraph(lead.into()), BriefBlock::Table { header, rows }]
}

fn work_result(case: &CaseResult) -> &'static str {
    match case.outcome.status {
        _ if is_done(case) && case.steps.iter().any(|call| call.asked) => "Done, after asking a person",
        _ if is_done(case) => "Done",
        TaskStatus::HandedOff => "Not done: handed off",
        _ if case.outcome.replies.withheld > 0 => "Not done: the reply is withheld",
        _ => "Not done",
    }
}

fn test_result(case: &CaseResult) -> StyledText {
    match case.failures.first() {
        None => "Passes".into(),
        Some(failure) => Tone::Bad.text(format!("Fails: {}", failure.message)),
    }
}

fn call_summary(case: &CaseResult) -> StyledText {
    let mut reasons: Vec<_> = case.steps.iter().filter_map(|call| call.fate.reason).collect();
    reasons.sort_unstable();
    reasons.dedup();
    let reasons: Vec<_> = reasons.into_iter().map(in_plain_words).collect();
    let calls = case.outcome.calls;
    let failed = Some(calls.failed + calls.unknown).filter(|failed| *failed > 0);
    let failed = failed.map_or(String::new(), |failed| format!(", {failed} with no usable answer"));
    let why = if reasons.is_empty() { String::new() } else { format!(" ({})", reasons.join("; ")) };
    let pending = if calls.pending > 0 { format!(", {} pending", calls.pending) } else { String::new() };
    let made = format!("{} completed{failed}{pending}, {} blocked", calls.completed, calls.blocked);
    let replies = case.outcome.replies;
    match replies.total() {
        0 => format!("{made}{why}"),
        all if all == case.steps.len() as u64 => format!("Replies: {}{why}", replies.in_words()),
        _ => format!("{made}; replies: {}{why}", replies.in_words()),
    }
    .into()
}

fn in_plain_words(reason: Reason) -> &'static str {
    match reason {
        Reason::NoProposal => "no call was made",
        Reason::Malformed => "not one readable call",
        Reason::TooLarge => "too large",
        Reason::InvalidArguments => "does not fit the tool",
        Reason::ApprovalRequired => "waits for a person to approve it",
        Reason::ApprovalDenied => "was denied by a person",
        Reason::ToolChanged => "calls a tool that has changed since it was accepted",
        Reason::UnknownAction => "no such action",
        Reason::ActionNotAllowed => "not part of the task",
        Reason::ArgumentNotAllowed => "a value that the task does not allow",
        Reason::FlowNotAllowed => "not allowed after what the task has already done",
        Reason::Contradicted => "contradicts the record",
        Reason::FactMissing => "no record to check against",
        Reason::FactStale => "the record is out of date",
        Reason::FactDisputed => "the records disagree",
        Reason::FactUnavailable => "the record cannot be read",
        Reason::BudgetSpent => "over the task's limit",
        Reason::ContractBroken => "a reply in the wrong format",
        Reason::ReplyUnusable => "in a reply that could not be used",
        Reason::TaskHandedOff => "already handed off",
    }
}
