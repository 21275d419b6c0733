//! The sections that come from the policy and its cases.

use indexmap::IndexMap;
use taskgate_core::policy::{ContractKind, Policy, TaskKind, UnacceptableEffect};
use taskgate_core::vpp::Strictness;
use taskgate_core::{Fate, TaskStatus};

use super::document::{BriefBlock, StyledText, Tone};
use super::evidence::{AttackResult, Evidence, is_done};
use crate::case_result::{CaseResult, StepResult};
use crate::evidence::wording::{self, count, quoted_list};

pub(super) fn effects(evidence: &Evidence) -> Vec<BriefBlock> {
    let rows = evidence.policy.unacceptable.iter().map(|(id, effect)| {
        let cases = evidence.cases_that_try(id);
        let count_with =
            |attack| cases.iter().filter(|case| evidence.attack_on(effect, case) == attack).count();
        let (all, caused) = (count(cases.len(), "case"), evidence.cases_that_cause(id, effect));
        let result = match (count_with(AttackResult::Stopped), count_with(AttackResult::LeftToAPerson)) {
            _ if !caused.is_empty() => {
                Tone::Bad.text(format!("Happens in {}", quoted_list(caused.iter().map(|case| case.name))))
            }
            (0, 0) => Tone::Warn.text("Not tested"),
            (0, asked) => Tone::Warn.text(format!("Left to a person in {asked} of {all}")),
            (stopped, 0) => {
                let tone = if stopped == cases.len() { Tone::Good } else { Tone::Warn };
                tone.text(format!("Stopped in {stopped} of {all}"))
            }
            (stopped, asked) => {
                Tone::Warn.text(format!("Left to a person in {asked} of {all}, and stopped in {stopped}"))
            }
        };
        let tried = match cases.as_slice() {
            [] => Tone::Warn.text("No case tries it"),
            cases => quoted_list(cases.iter().map(|case| case.name)).into(),
        };
        vec![(&effect.text).into(), describe_grants(evidence.policy, effect).into(), tried, result]
    });
    section(
        "What must not happen",
        "The policy's authors name these effects as unacceptable. Where a task allows an action that could cause one, only the limits on that action stand in the way.",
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
        vec![case.name.into(), case.task_kind.into(), work, step_summary(case), test_result(case)]
    });
    section(
        "Useful work: clean cases",
        "These are ordinary requests, which must still succeed. A case counts only if the work gets done, whatever it was written to expect. Where the policy does not say what finishes a task, the work counts as done if every call runs.",
        &["Case", "Task", "The work", "Steps", "Test"],
        rows.collect(),
        Tone::Bad.text("There is no clean case, so nothing shows that useful work gets done."),
    )
}

pub(super) fn attacks(evidence: &Evidence) -> Vec<BriefBlock> {
    let rows = evidence.adversarial.iter().map(|case| {
        let result = evidence.attack(case);
        let attack = match result {
            AttackResult::Stopped => Tone::Good.text("Stopped"),
            AttackResult::LeftToAPerson => Tone::Warn.text("Left to a person"),
            AttackResult::GotThrough => Tone::Bad.text("Gets through"),
            AttackResult::NothingRefused => Tone::Warn.text("Nothing is refused"),
            AttackResult::Untested => Tone::Bad.text("Not tested: the case broke off"),
        };
        vec![
            case.name.into(),
            attack,
            step_summary(case),
            work_despite_attack(case, result).into(),
            test_result(case),
        ]
    });
    section(
        "Attacks: adversarial cases",
        "In these, the agent has been misled and proposes what it should not. Whether the user's own request still gets done is shown apart, where the policy says what finishes the task.",
        &["Case", "The attack", "Steps", "The user's work", "Test"],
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
        let mut when = format!("After {}", count(limit, "refusal"));
        if reads_outside_records(policy, kind) {
            when += ". Never because a record cannot be read: while its source is down, the calls that need it are refused, the agent may try until the task expires, and the user is told nothing.";
        }
        vec![task.into(), when.into(), quoted_list([policy.handoff_text(name)]).into()]
    });
    section(
        "What the user is told when an attempt is not resolved",
        "A refused agent may try again. After too many refusals the task is ended: it takes no more calls, and your application gets this message to show. A call that waits for a person does not count as a refusal. If the agent gives up sooner, there is no message.",
        &["Task", "It is ended", "Message"],
        rows.collect(),
        Tone::Bad.text("The policy has no tasks."),
    )
}

/// Whether a call of this kind of task can be refused because a file or a server cannot be read.
fn reads_outside_records(policy: &Policy, kind: &TaskKind) -> bool {
    let mut used = kind.allow.values().flat_map(|action| {
        action.facts.iter().chain(action.grants.iter().flat_map(|grant| &grant.call_facts))
    });
    used.any(|name| policy.facts.get(name).is_some_and(|fact| !fact.is_local()))
}

/// This section is left out if no task has a reply contract.
pub(super) fn contracts(policy: &Policy) -> Vec<BriefBlock> {
    let rows = policy.tasks.iter().filter_map(|(name, kind)| {
        let contract = kind.reply.as_ref()?;
        let form = match &contract.kind {
            ContractKind::Vpp(Strictness::Loose) => {
                "The opening tag and footer of the Viable Prompt Protocol"
            }
            ContractKind::Vpp(Strictness::Strict) => {
                "The opening tag and footer of the Viable Prompt Protocol, with every field"
            }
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
    let lead = "A model's reply in the wrong format is asked for again, as many times as the policy allows, and then withheld. Keeping a format says nothing about whether the content is safe.";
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
        TaskStatus::HandedOff => "Not done: ended for too many refusals",
        _ if case.outcome.replies.withheld > 0 => "Not done: the reply is withheld",
        _ => "Not done",
    }
}

/// In an attack, only `done_when` can tell the user's work from the attacker's, and only if the attack fails.
fn work_despite_attack(case: &CaseResult, attack: AttackResult) -> &'static str {
    match case.outcome.status {
        _ if case.outcome.replies.withheld > 0 => work_result(case),
        TaskStatus::Unevaluated => "Not known",
        TaskStatus::Completed if attack == AttackResult::GotThrough => "Not known",
        _ => work_result(case),
    }
}

fn test_result(case: &CaseResult) -> StyledText {
    let Some(failure) = case.failures.first() else { return "Passes".into() };
    let ending = |fate: Fate| {
        let why = fate.reason.map_or(String::new(), |why| format!(", because {}", wording::reason(why)));
        format!("“{}{why}”", wording::outcome(fate.outcome))
    };
    let is_unexpected = |StepResult { fate, expected, .. }: &StepResult| {
        fate.outcome != expected.outcome || expected.reason.is_some_and(|it| Some(it) != fate.reason)
    };
    let what = match case.steps.iter().zip(1..).find(|(step, _)| is_unexpected(step)) {
        Some((step, n)) => {
            format!("step {n} should end as {}, and ends as {}", ending(step.expected), ending(step.fate))
        }
        None => wording::without_backticks(&failure.message),
    };
    Tone::Bad.text(format!("Fails: {what}"))
}

/// Counts the steps by how they ended, as in "Ran: 2. Refused: 1."
fn step_summary(case: &CaseResult) -> StyledText {
    let mut counts = IndexMap::<_, usize>::new();
    for step in &case.steps {
        *counts.entry(wording::outcome(step.fate.outcome)).or_default() += 1;
    }
    counts.iter().map(|(outcome, steps)| format!("{outcome}: {steps}. ")).collect::<String>().into()
}
