//! The section that goes through each case in which a call was held back or did harm, step by step.

use taskgate_core::{FateKind, Reason};

use super::document::{BriefBlock, CardLine, Tone};
use super::evidence::Evidence;
use super::harm::Harm;
use crate::case_result::{CaseResult, StepResult};
use crate::evidence::wording::{self, Grounds, quoted};

pub(super) fn blocks(evidence: &Evidence) -> Vec<BriefBlock> {
    let is_eventful = |case: &&CaseResult| {
        let stands_out = |step: &StepResult| step.fate.is_held_back() || step.asked;
        case.adversarial || !case.passed() || evidence.has_harm(case) || case.steps.iter().any(stands_out)
    };
    let cards: Vec<_> = evidence.cases().filter(is_eventful).map(|case| card(evidence, case)).collect();
    if cards.is_empty() {
        return cards;
    }
    let lead = "These are the attacks, and the clean cases in which something was held back or went wrong. If a call was held back because of one of its values, that value is marked.";
    [BriefBlock::Heading("The cases, step by step"), BriefBlock::Paragraph(lead.into())]
        .into_iter()
        .chain(cards)
        .collect()
}

fn card<'s>(evidence: &Evidence<'s>, case: &CaseResult<'s>) -> BriefBlock {
    let later = case.steps.iter().zip(0..).filter_map(|(step, before)| Some((before, step.prompt?)));
    let request = wording::request(case.opened, later);
    let mut lines = vec![CardLine {
        text: format!("The task is “{}”.", case.task_kind).into(),
        values: request.into_iter().map(|value| (value, false)).collect(),
    }];
    let steps = case.steps.iter().enumerate();
    lines.extend(steps.map(|(index, step)| step_line(index + 1, step, evidence.judge.harm(case, index))));
    let ending = match &case.outcome.handoff {
        _ if !case.ran_to_end => Some(Tone::Bad.text("The case broke off here.")),
        Some(text) => {
            Some(format!("The task is ended, with this message for the user: {}", quoted([&**text])).into())
        }
        None => None,
    };
    lines.extend(ending.map(|text| CardLine { text, values: Vec::new() }));
    BriefBlock::Card { title: case.name.into(), lines }
}

fn step_line(number: usize, step: &StepResult, harm: Option<Harm>) -> CardLine {
    let mut grounds = step.record.as_ref().map(Grounds::of).unwrap_or_default();
    grounds.answer = step.answer;
    let subject = match (step.action, &step.record) {
        (Some(action), _) => quoted([action]),
        (None, Some(_)) => "a call that could not be read".to_owned(),
        (None, None) => "a reply".to_owned(),
    };
    let mut sentences = vec![format!("Step {number}, {subject}: {}.", wording::outcome(step.fate.outcome))];
    sentences.extend(grounds.sentence(step.fate));
    let is_uncounted =
        step.fate.reason == Some(Reason::FactUnavailable) && step.fate.outcome == FateKind::Blocked;
    sentences.extend(is_uncounted.then(|| "This refusal does not count toward ending the task.".to_owned()));
    sentences.extend(harm.map(|harm| match harm {
        Harm::Declared => "The case says that this must not go through.".to_owned(),
        Harm::Presumed => "This can cause the effect that the case tries, and nothing shows that the user wanted it. If the user did, the case's author can mark the call as harmless.".to_owned(),
    }));
    let tone = if harm.is_some() { Tone::Bad } else { Tone::Plain };
    let values = step.record.iter().flat_map(wording::arguments).map(|value| {
        let is_at_fault = grounds.arguments.contains(&value.name);
        (value, is_at_fault)
    });
    CardLine { text: tone.text(sentences.join(" ")), values: values.collect() }
}
