//! Brings a model back to a call that waited for a person. The client's history holds nothing of that call, so
//! all of this works from the task's requests for approval, which outlast a restart and which replicas share.

use jiff::Timestamp;
use serde_json::{Value, json};
use taskgate_core::event::ApprovalState;
use taskgate_core::text::{shorten, visible};
use taskgate_core::{ApprovalStatus, Call, Proposal, Reason, Session};

use crate::server::guard::{Caller, Guard, Task};

/// Larger arguments are neither repeated to the model nor compared with its new wording.
const MAX_ARGUMENT_BYTES: usize = 64 << 10;
/// How many of a task's requests one reply is compared with.
const MAX_COMPARED: usize = 64;
/// How many decisions the model is told of at once. The others follow in later requests.
const MAX_TOLD: usize = 8;
/// This much of a denied call's arguments is enough to say which call it was.
const DENIED_ARGUMENT_CHARACTERS: usize = 200;

/// The unused approvals and the denials that `is_wanted` picks by number and action, each with a sentence for
/// the model.
pub(crate) fn decisions(task: &Task, is_wanted: impl Fn(u64, &str) -> bool) -> Vec<(u64, String)> {
    let describe = |ApprovalStatus { asked, state, decision }: ApprovalStatus| {
        let (action, args) = (visible(&asked.action), asked.args.as_str());
        let text = if state == ApprovalState::Denied {
            let reason = decision.and_then(|it| it.reason.as_ref());
            let reason = reason.map_or(String::new(), |reason| format!(" They said: {}.", json!(reason)));
            let args = if args == "null" { "".into() } else { shorten(args, DENIED_ARGUMENT_CHARACTERS) };
            format!(
                "A person has denied your earlier call `{action}({args})`, so it was not made.{reason} Do not \
                 make it again. Tell the user, unless you already have."
            )
        } else {
            let is_known = !asked.redacted && args.len() <= MAX_ARGUMENT_BYTES;
            let args =
                if is_known { format!("these arguments: {args}") } else { "the same arguments.".into() };
            format!(
                "A person has approved your earlier call to `{action}`, which has not been made yet. Unless the \
                 user no longer wants it, make it now, once, with exactly {args}"
            )
        };
        (asked.request.n, text)
    };
    task.read(|session| {
        let decided = in_states(session, [ApprovalState::Approved, ApprovalState::Denied]);
        decided
            .filter(|it| is_wanted(it.asked.request.n, &it.asked.action))
            .take(MAX_TOLD)
            .map(describe)
            .collect()
    })
}

/// Replaces each call that would only ask a person the same thing in other words with the call that they were
/// shown. This grants nothing, because the calls are decided afterwards.
pub(crate) async fn restore_wording(
    guard: &Guard,
    Caller { task, lease, .. }: &Caller,
    mut calls: Vec<&mut Call>,
) {
    let active = guard.active();
    // Where the policy says which arguments may be reworded, the core does the replacing and nothing else counts.
    calls.retain(|call| {
        active.policy.tools.get(&call.action).is_none_or(|tool| tool.approval_ignores.is_empty())
    });
    let mut requests: Vec<_> = task.read(|session| {
        let open = in_states(session, [ApprovalState::Approved, ApprovalState::Pending]).map(|it| it.asked);
        let comparable = open.filter(|asked| {
            asked.args.as_str().len() <= MAX_ARGUMENT_BYTES
                && calls.iter().any(|it| it.action == asked.action)
        });
        comparable.take(MAX_COMPARED).cloned().collect()
    });
    calls.retain(|call| requests.iter().any(|asked| asked.action == call.action));
    if calls.is_empty() {
        return;
    }
    let _on_worker = lease.stay_on_worker().await;
    let mut asking = Vec::new();
    for call in calls {
        let context = guard.context(&active.policy, Timestamp::now());
        let trial = Proposal { ledgers: Some(guard.store.ledgers(task)), ..Proposal::new(Ok(call.clone())) };
        let record = task.read_in_turn(|session| session.run_gates(context, trial).record).await;
        // The trial reads no facts, so a call that needs one may well go on to ask.
        if record.opens_request()
            || record.refusal.as_ref().is_some_and(|it| it.reason == Reason::FactUnavailable)
        {
            asking.push(call);
        } else if let Some(own) = record.approval {
            requests.retain(|asked| asked.request.n != own.n);
        }
    }
    for asked in requests {
        let Some(shown) = asked.call() else { continue };
        let is_in_doubt = |name: &str| asked.request.doubts.iter().any(|doubt| doubt.arg == name);
        let exact = asking.iter().position(|call| **call == shown);
        if let Some(at) = exact.or_else(|| asking.iter().position(|it| is_rewording(it, &shown, is_in_doubt)))
        {
            *asking.remove(at) = shown;
        }
    }
}

/// The requests of the model's calls that are in the first state, and then those in the second. A request that was
/// opened at another front door is resumed there.
fn in_states(session: &Session, states: [ApprovalState; 2]) -> impl Iterator<Item = ApprovalStatus<'_>> {
    let now = Timestamp::now();
    states.into_iter().flat_map(move |state| {
        session.approval_statuses(now).filter(move |it| it.asked.from_model && it.state == state)
    })
}

/// Whether two calls share an argument, and otherwise differ only in prose. Another amount, id or address makes
/// another call, and so does another value where the person was asked about that very value.
fn is_rewording(call: &Call, shown: &Call, is_in_doubt: impl Fn(&str) -> bool) -> bool {
    let (Some(new), Some(old)) = (call.args.as_object(), shown.args.as_object()) else { return false };
    let is_prose = |value: Option<&Value>| match value {
        Some(Value::String(text)) => text.is_empty() || text.trim().contains(char::is_whitespace),
        other => other.is_none_or(Value::is_null),
    };
    let may_differ = |name: &str| !is_in_doubt(name) && is_prose(new.get(name)) && is_prose(old.get(name));
    call.action == shown.action
        && new.iter().any(|(name, value)| !value.is_null() && old.get(name) == Some(value))
        && new.keys().chain(old.keys()).all(|name| new.get(name) == old.get(name) || may_differ(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_other_prose_beside_the_same_arguments_is_a_rewording() {
        let call = |args| Call { action: "refund".to_owned(), args };
        let shown = call(json!({ "order": "A-1", "amount": 5, "note": "The mug broke", "to": "Ann Lee" }));
        for (changes, expected) in [
            (json!({ "note": "A broken mug" }), true),
            (json!({ "note": null, "remark": "It is urgent" }), true),
            (json!({ "note": "A broken mug", "amount": 6 }), false),
            (json!({ "order": "A-2" }), false),
            (json!({ "order": "A-1 and A-2" }), false),
            (json!({ "urgent": true }), false),
            (json!({ "to": "Eve Lee" }), false),
        ] {
            let mut new = shown.clone();
            new.args.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
            assert_eq!(is_rewording(&new, &shown, |name| name == "to"), expected, "{changes}");
        }
        let [push, status] = ["git push", "git status"].map(|it| call(json!({ "command": it })));
        assert!(!is_rewording(&push, &status, |_| false));
    }
}
