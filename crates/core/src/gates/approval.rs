//! The `approval` gate: a person has agreed to this very call, if the policy needs one to.

use super::{GateInput, GateResult, Objection, Question, budget, flows};
use crate::event::{ApprovalRequest, Doubt, MAX_DOUBTS};
use crate::matchers::ValueInDoubt;
use crate::policy::{ApprovalRule, FlowEffect, Grant};
use crate::text::names;
use crate::verdict::Reason;

/// How many of one task's calls may wait at once, so that an agent cannot bury its approver.
const MAX_PENDING: usize = 32;

/// Also returns the call's request, if it needs a person or has asked for one before.
pub(super) fn check(input: &GateInput, grant: &Grant) -> (Option<ApprovalRequest>, GateResult) {
    let (task, now) = (input.matching.task, input.now);
    let question = match input.run(|known| &known.question, || question(input, grant)) {
        Ok(None) if task.approvals.is_empty() => return (None, Ok(())),
        Ok(question) => question,
        Err(objection) => return (None, Err(objection)),
    };
    let key =
        input.known.and_then(|known| known.approval_key).unwrap_or_else(|| task.approvals.key_of(input.call));
    let must_ask = question.is_some();
    let Question { why, doubts } = question.unwrap_or_default();
    let request = |n, expires_at| Some(ApprovalRequest { key, n, why, expires_at, doubts: Vec::new() });
    let denied = |message: &str| Err(Objection::new(Reason::ApprovalDenied, message));
    let required = || {
        let message = "A person must approve this call. Propose exactly the same call again once they have.";
        Err(Objection::new(Reason::ApprovalRequired, message))
    };
    match (task.approvals.decision(key), task.approvals.request(key)) {
        (Some(it), _) if !it.approve => {
            let reason = it.reason.as_ref().map_or(String::new(), |reason| format!(" They said: {reason}"));
            (request(it.n, it.expires_at), denied(&format!("A person has denied this call.{reason}")))
        }
        (Some(it), _) if !must_ask || now < it.expires_at => (request(it.n, it.expires_at), Ok(())),
        // A call that runs withdraws its request, which could otherwise be approved for a second run.
        (_, earlier) if !must_ask => (earlier.and_then(|it| request(it.n, it.expires_at)), Ok(())),
        (_, Some(it)) if task.approvals.pending(now).any(|waiting| waiting.request.key == key) => {
            (request(it.n, it.expires_at), required())
        }
        _ => {
            let has_room = task.approvals.pending(now).count() < MAX_PENDING;
            let result = if has_room {
                required()
            } else {
                denied("Too many of this task's calls wait for a person.")
            };
            let request = request(task.next_call(), input.policy.approvals.expiry(now));
            (request.map(|it| if has_room { ApprovalRequest { doubts, ..it } } else { it }), result)
        }
    }
}

/// Why a person must be asked, in words for that person. Returns `None` if nobody has to be.
fn question(input: &GateInput, grant: &Grant) -> GateResult<Option<Question>> {
    let (mut reasons, mut doubts) = (Vec::new(), Vec::new());
    let mut doubt = |argument: &str, ValueInDoubt { key, value }| {
        if doubts.len() < MAX_DOUBTS && !doubts.iter().any(|it: &Doubt| it.key == key && it.arg == argument) {
            doubts.push(Doubt {
                arg: argument.to_owned(),
                key,
                origin: value.and_then(|it| input.origin_of(&it)),
            });
        }
    };
    let asking = [&grant.args, &grant.verify].into_iter().filter(|_| grant.asks);
    let in_doubt: Vec<_> = asking.flat_map(|fields| fields.left_to_a_person(&input.matching)).collect();
    if !in_doubt.is_empty() {
        reasons
            .push(format!("Nothing vouches for {}.", names(in_doubt.iter().map(|(argument, _)| *argument))));
    }
    for (argument, values) in in_doubt {
        values.into_iter().for_each(|value| doubt(argument, value));
    }
    for applied in flows::applying(input, FlowEffect::Ask)? {
        reasons.push(format!(
            "The task has {}, and the policy has a person decide this call after that.",
            applied.history()
        ));
        applied.in_doubt.into_iter().for_each(|(argument, value)| doubt(argument, value));
    }
    match &grant.approve {
        ApprovalRule::Never => {}
        ApprovalRule::Always => {
            reasons.push(format!("The policy has a person approve every `{}`.", input.call.action))
        }
        ApprovalRule::OverTotal(limits) => {
            for limit in limits {
                if budget::exceeds(input, limit)? {
                    let amount = limit.meter.of.as_deref().unwrap_or_default();
                    reasons
                        .push(format!("It takes the total of `{amount}` past what may go without a person."));
                }
            }
        }
    }
    Ok((!reasons.is_empty()).then(|| Question { why: reasons.join(" "), doubts }))
}
