//! Finds the flows that apply to a call. The `permission` gate acts on those that refuse, and the `approval` gate on
//! those that ask.

use super::{GateInput, GateResult, Objection};
use crate::matchers::{Check, CheckOutcome, CheckSubject, NoMatch, ValueInDoubt};
use crate::policy::{Flow, FlowEffect};
use crate::text::{names, shorten};
use crate::verdict::{Reason, Verdict};

/// A flow that applies, with the values in the call that keep its `unless` from exempting it.
pub(super) struct AppliedFlow<'p> {
    pub(super) flow: &'p Flow,
    pub(super) in_doubt: Vec<(&'p str, ValueInDoubt)>,
}

pub(super) fn applying<'p>(
    input: &GateInput<'_, 'p>,
    effect: FlowEffect,
) -> GateResult<Vec<AppliedFlow<'p>>> {
    let (task, mut applied) = (input.matching.task, Vec::new());
    let Some(tool) = input.tool else { return Ok(applied) };
    // The flows at the top of the policy are checked once, with the root's parameters. A child has to check only those
    // that the labels of its own grant lead to.
    let is_left_to_the_root = |(index, flow): &(usize, &Flow)| {
        task.number > 0
            && *index < input.policy.flows.len()
            && flow.leads_to(&input.call.action, tool.labels.iter())
    };
    let flows = input.policy.flows_of(&task.opened.kind).enumerate().filter(|it| !is_left_to_the_root(it));
    let flows = flows.map(|(_, flow)| flow);
    for flow in flows.filter(|it| it.effect == effect && it.leads_to(&input.call.action, input.labels())) {
        let entry = |outcome| Check::new(CheckSubject::Flow { after: flow.after.clone() }, flow.at, outcome);
        if !flow.has_started(task) {
            input.matching.log(|| entry(CheckOutcome::Skipped));
            continue;
        }
        // What a person lets pass for one flow says nothing about a flow that follows other labels.
        let place = format!("flow {effect:?} after {}", flow.after.join(" "));
        let exemption = input.matching.logged(
            || flow.unless.as_ref().map(|unless| unless.check_or_ask(&place, &input.matching)),
            |exemption, _| {
                entry(match exemption {
                    Some(Ok(in_doubt)) if in_doubt.is_empty() => CheckOutcome::Passed,
                    Some(Err(NoMatch::UNDECIDED)) => CheckOutcome::Undecided,
                    _ if effect == FlowEffect::Ask => CheckOutcome::Asks,
                    _ => CheckOutcome::Failed,
                })
            },
        );
        match exemption {
            Some(Ok(in_doubt)) if in_doubt.is_empty() => {}
            Some(Ok(in_doubt)) => applied.push(AppliedFlow { flow, in_doubt }),
            Some(Err(NoMatch::UNDECIDED)) => Objection::unless_passed(Verdict::Undecided)?,
            None | Some(Err(_)) => applied.push(AppliedFlow { flow, in_doubt: Vec::new() }),
        }
    }
    Ok(applied)
}

/// Refuses a call that a flow forbids.
pub(super) fn check(input: &GateInput) -> GateResult {
    let Some(applied) = applying(input, FlowEffect::Refuse)?.into_iter().next() else { return Ok(()) };
    let message = format!(
        "This task does not allow this call of `{}`, because it has {}.",
        shorten(&input.call.action, 64),
        applied.history(),
    );
    let at_fault = applied.in_doubt.iter().map(|(argument, _)| *argument);
    Err(at_fault.fold(Objection::new(Reason::FlowNotAllowed, message), Objection::about))
}

impl AppliedFlow<'_> {
    /// Completes the sentence "The task has …".
    pub(super) fn history(&self) -> String {
        format!(
            "already called tools that are labelled {}",
            names(self.flow.after.iter().map(String::as_str))
        )
    }
}
