//! The `approval` gate: a person has agreed to this very call, if the policy needs one to.

use super::{GateInput, GateResult, Objection, budget};
use crate::event::ApprovalRequest;
use crate::policy::{ApprovalRule, Grant};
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
    let request =
        |n, expires_at| Some(ApprovalRequest { key, n, why: question.unwrap_or_default(), expires_at });
    let denied = |message| Err(Objection::new(Reason::ApprovalDenied, message));
    let required = || {
        let message = "A person must approve this call. Propose exactly the same call again once they have.";
        Err(Objection::new(Reason::ApprovalRequired, message))
    };
    match (task.approvals.decision(key), task.approvals.request(key)) {
        (Some(it), _) if !it.approve => {
            (request(it.n, it.expires_at), denied("A person has denied this call."))
        }
        (Some(it), _) if !must_ask || now < it.expires_at => (request(it.n, it.expires_at), Ok(())),
        // A call that runs withdraws its request, which could otherwise be approved for a second run.
        (_, earlier) if !must_ask => (earlier.and_then(|it| request(it.n, it.expires_at)), Ok(())),
        (_, Some(it)) if now < it.expires_at => (request(it.n, it.expires_at), required()),
        _ => {
            let has_room = task.approvals.pending(now).count() < MAX_PENDING;
            let result = if has_room {
                required()
            } else {
                denied("Too many of this task's calls wait for a person.")
            };
            (request(task.next_call(), input.policy.approvals.expiry(now)), result)
        }
    }
}

/// Why a person must be asked, in words for that person. Returns `None` if nobody has to be.
fn question(input: &GateInput, grant: &Grant) -> GateResult<Option<String>> {
    let mut reasons = Vec::new();
    let asking = [&grant.args, &grant.verify].into_iter().filter(|_| grant.asks);
    let in_doubt: Vec<_> = asking.flat_map(|fields| fields.left_to_a_person(&input.matching)).collect();
    if !in_doubt.is_empty() {
        reasons.push(format!("Nothing vouches for {}.", names(in_doubt)));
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
    Ok((!reasons.is_empty()).then(|| reasons.join(" ")))
}
