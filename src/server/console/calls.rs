//! Joins each call with its result and with what people decided, folds its repeats, and says what became of it.

use std::collections::HashMap;

use jiff::Timestamp;
use maud::{Markup, html};
use taskgate_core::event::{ApprovalDecision, CallOutcome, CallRecord, Event, ResultRecord};
use taskgate_core::policy::Policy;
use taskgate_core::text::count;

use super::phrases::{self, tag};
use super::values;
use crate::html::words::{capitalized, gate_question, reason};
use crate::store::PastEvent;

/// An event, together with the later ones that belong to it if it is a call.
pub(super) struct Step<'a> {
    pub(super) past: &'a PastEvent,
    result: Option<&'a ResultRecord>,
    decisions: Vec<(Timestamp, &'a ApprovalDecision)>,
    /// How often the agent sent the call again while it waited for a person.
    repeats: usize,
}

/// The number under which a call is listed. Repeats of a waiting call have that of the first.
pub(super) fn listed_number(record: &CallRecord) -> u64 {
    record.approval.as_ref().filter(|_| record.is_pending()).map_or(record.n, |request| request.n)
}

/// Takes events oldest first.
pub(super) fn steps(events: &[PastEvent]) -> Vec<Step<'_>> {
    let (mut steps, mut places) = (Vec::<Step>::new(), HashMap::<_, usize>::new());
    for past in events {
        let n = match &past.event {
            Event::Call(record) => Some(listed_number(record)),
            Event::Result(result) | Event::Report(result) => Some(result.n),
            Event::Approval(decision) => Some(decision.n),
            _ => None,
        };
        let earlier = places.get(&(&past.task, n)).filter(|_| n.is_some()).and_then(|at| steps.get_mut(*at));
        match (&past.event, earlier) {
            (Event::Call(_), Some(step)) => step.repeats += 1,
            (Event::Result(result) | Event::Report(result), Some(step)) => step.result = Some(result),
            (Event::Approval(decision), Some(step)) => step.decisions.push((past.at, decision)),
            (Event::Call(_) | Event::Open(_) | Event::Prompt(_) | Event::Close(_), _) => {
                places.insert((&past.task, n), steps.len());
                steps.push(Step { past, result: None, decisions: Vec::new(), repeats: 0 });
            }
            _ => {}
        }
    }
    steps
}

/// One row of a list of calls, decisions or tasks.
pub(super) fn entry(key: &str, tag: &Markup, body: &Markup, at: Timestamp) -> Markup {
    html! { li data-entry=(key) { (tag) div { (body) } span.when { (phrases::time(at)) } } }
}

impl Step<'_> {
    pub(super) fn tag(&self, record: &CallRecord) -> Markup {
        match (self.decisions.last(), self.result.map(|it| it.outcome)) {
            (Some((_, decision)), _) => phrases::decision_tag(decision),
            _ if record.is_pending() => tag("warn", "Asked a person"),
            _ if record.refusal.is_some() => tag("bad", "Refused"),
            (_, Some(CallOutcome::Completed)) => tag("good", "Done"),
            (_, Some(CallOutcome::Failed)) => tag("warn", "Failed"),
            (_, Some(CallOutcome::Unknown)) => tag("warn", "May have run"),
            _ if record.is_only_checked() => tag("", "Checked only"),
            _ => tag("", "Under way"),
        }
    }

    /// Which check stopped the call and why, and what happened next.
    pub(super) fn explanation(&self, policy: &Policy, record: &CallRecord) -> Markup {
        let action = record.proposal.as_ref().map_or("", |call| &call.action);
        let reworded = |message| values::text(&phrases::message(policy, action, message));
        let question = record.approval.as_ref().map(|it| &it.why).filter(|why| !why.is_empty());
        html! {
            @match (&record.refusal, question) {
                (Some(_), Some(why)) if record.is_pending() => div.why { (reworded(why)) },
                (Some(refusal), _) => div.why {
                    @if let Some(gate) = refusal.gate {
                        strong title=(gate_question(gate)) { "Stopped by the " (phrases::check(gate)) " check. " }
                    }
                    @if refusal.message.is_empty() { (capitalized(reason(refusal.reason))) "." }
                    @else { (reworded(&refusal.message)) }
                },
                (None, Some(_)) if record.verdicts.all_pass() => p.muted { "A person had approved this." },
                (None, _) => {}
            }
            @for (gate, why) in record.verdicts.refusals().filter(|(gate, _)| record.shadow || record.off.contains(*gate)) {
                p.warn { "The " (phrases::check(gate)) " check is switched off. It would have stopped this, because " (reason(why)) "." }
            }
            @if self.repeats > 0 { p.muted.repeats { "The agent asked " (count(self.repeats, "more time")) " while it waited." } }
            @for (at, decision) in &self.decisions {
                p { (phrases::decision(decision)) " " span.when { "(" (phrases::time(*at)) ")" } }
            }
            @if let Some(error) = self.result.and_then(|it| it.error.as_ref()) { p { (values::one_line(&capitalized(error))) } }
        }
    }
}
