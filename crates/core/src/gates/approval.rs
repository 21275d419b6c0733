//! The `approval` gate: a person has agreed to this very call, if the policy needs one to.

use std::borrow::Cow;

use jiff::Timestamp;

use super::{GateInput, GateResult, Objection, Question, budget, flows};
use crate::call::Call;
use crate::digest::Digest;
use crate::event::{ApprovalDecision, ApprovalRequest, Doubt, MAX_DOUBTS};
use crate::matchers::ValueInDoubt;
use crate::policy::{Across, ApprovalRule, FlowEffect, Grant, Policy};
use crate::state::TaskState;
use crate::text::{names, shorten};
use crate::verdict::Reason;

/// How many of one family's calls may wait at once, so that an agent cannot bury its approver.
const MAX_PENDING: usize = 32;

/// Also returns the call's request, if it needs a person or has asked for one before.
pub(super) fn check(inputs: &[GateInput]) -> (Option<ApprovalRequest>, GateResult) {
    let Some(input) = inputs.first().filter(|_| inputs.iter().any(|it| it.grant.get().is_some())) else {
        return (None, Ok(()));
    };
    let (task, now, approvals) = (input.matching.task, input.now, input.matching.task.approvals());
    let question = match input.run(|known| &known.question, || joint_question(inputs)) {
        Ok(None) if approvals.is_empty() => return (None, Ok(())),
        Ok(question) => question,
        Err(objection) => return (None, Err(objection)),
    };
    let folder = input.matching.disk.folder();
    let keys = RequestKeys::of(input.policy, task, input.call, folder);
    let key = input.known.and_then(|known| known.approval_key).unwrap_or_else(|| keys.of_task(task.number));
    let must_ask = question.is_some();
    let Question { why, doubts, roles } = question.unwrap_or_default();
    // The person saw this very call, and had the roles that it needs now.
    let is_covered = approvals.approved(key).is_none_or(|seen| {
        let is_unknown = input.matching.has_unknown_part(&input.call.args);
        (is_unknown || seen.request.call.is_none_or(|seen| Some(seen) == keys.whole_call))
            && roles.iter().all(|role| seen.request.roles.contains(role))
    });
    let call = keys.whole_call;
    let request = |key, n, expires_at| {
        Some(ApprovalRequest { key, call, roles, n, why, expires_at, doubts: Vec::new() })
    };
    let denied = |message: &str| Err(Objection::new(Reason::ApprovalDenied, message));
    let required = || {
        let message = "A person must approve this call. Propose exactly the same call again once they have.";
        Err(Objection::new(Reason::ApprovalRequired, message))
    };
    match (keys.denial().or(approvals.decision(key)), approvals.request(key)) {
        (Some(it), _) if !it.approve => {
            let reason = it.reason.as_ref().map_or(String::new(), |reason| format!(" They said: {reason}"));
            (request(it.key, it.n, it.expires_at), denied(&format!("A person has denied this call.{reason}")))
        }
        (Some(it), _) if !must_ask || (now < it.expires_at && is_covered) => {
            (request(key, it.n, it.expires_at), Ok(()))
        }
        // A call that runs withdraws its request, which could otherwise be approved for a second run.
        (_, earlier) if !must_ask => (earlier.and_then(|it| request(key, it.n, it.expires_at)), Ok(())),
        (_, Some(it)) if approvals.pending(now).any(|waiting| waiting.request.key == key) => {
            (request(key, it.n, it.expires_at), required())
        }
        _ => {
            let has_room = approvals.pending(now).count() < MAX_PENDING;
            let result = if has_room {
                required()
            } else {
                denied("Too many of this task's calls wait for a person.")
            };
            let request = request(key, task.next_call(), input.policy.approvals.expiry(now));
            (request.map(|it| if has_room { ApprovalRequest { doubts, ..it } } else { it }), result)
        }
    }
}

/// The keys under which the members of a family know one call's request.
struct RequestKeys<'a> {
    task: &'a TaskState,
    /// The root's key, which leaves out the arguments in `approval_ignores`.
    base: Digest,
    /// See [`ApprovalRequest::call`].
    whole_call: Option<Digest>,
}

impl<'a> RequestKeys<'a> {
    /// The same command does something else in another `folder`, so there it is another request.
    fn of(policy: &Policy, task: &'a TaskState, call: &Call, folder: Option<&str>) -> Self {
        let (ignored, mut essential) = (ignored_arguments(policy, call), Cow::Borrowed(call));
        if let Some(args) = (!ignored.is_empty()).then(|| essential.to_mut().args.as_object_mut()).flatten() {
            args.retain(|name, _| !ignored.contains(name));
        }
        let whole_call = (!ignored.is_empty() || task.number > 0 || folder.is_some()).then(|| call.digest());
        let key = task.approvals().key_of(&essential);
        Self { task, base: folder.map_or(key, |folder| key.chain(folder.as_bytes())), whole_call }
    }

    fn of_task(&self, number: usize) -> Digest {
        if number == 0 { self.base } else { self.base.chain(&(number as u64).to_be_bytes()) }
    }

    /// A denial holds for the whole family, or else an agent could ask again through a new child.
    fn denial(&self) -> Option<&'a ApprovalDecision> {
        let keys = (0..=self.task.family().parents.len()).map(|number| self.of_task(number));
        let mut decisions = keys.chain(self.whole_call).filter_map(|key| self.task.approvals().decision(key));
        decisions.find(|decision| !decision.approve)
    }
}

fn ignored_arguments<'p>(policy: &'p Policy, call: &Call) -> &'p [String] {
    policy.tools.get(&call.action).map_or(&[], |tool| &tool.approval_ignores)
}

/// The call that a person has approved, if `call` differs from it, and only in arguments that may be reworded.
pub(crate) fn approved_wording(
    policy: &Policy,
    task: &TaskState,
    call: &Call,
    folder: Option<&str>,
    now: Timestamp,
) -> Option<Call> {
    let (ignored, approvals) = (ignored_arguments(policy, call), task.approvals());
    if ignored.is_empty() || !approvals.decisions().any(|decision| decision.approve) {
        return None;
    }
    let keys = RequestKeys::of(policy, task, call, folder);
    let key = keys.of_task(task.number);
    approvals.decision(key).filter(|decision| now < decision.expires_at)?;
    let seen = approvals.approved(key).filter(|seen| seen.request.call != keys.whole_call)?;
    // The other arguments are equal, and the stored ones may be redacted, so they are taken from the new call.
    let (mut args, stored) = (call.args.as_object()?.clone(), seen.args.to_value());
    for name in ignored {
        match stored.get(name) {
            Some(value) => args.insert(name.clone(), value.clone()),
            None => args.shift_remove(name),
        };
    }
    Some(Call { action: call.action.clone(), args: args.into() })
        .filter(|it| seen.request.call == Some(it.digest()))
}

/// One request covers what the caller and all its ancestors would ask.
fn joint_question(inputs: &[GateInput]) -> GateResult<Option<Question>> {
    let mut joint: Option<Question> = None;
    for input in inputs {
        let Some(Question { why, doubts, roles }) =
            input.grant.get().map_or(Ok(None), |it| question(input, it))?
        else {
            continue;
        };
        let joint = joint.get_or_insert_default();
        if !joint.why.contains(&why) {
            joint.why = format!("{} {why}", joint.why).trim_start().to_owned();
        }
        add_missing(&mut joint.doubts, doubts);
        joint.doubts.truncate(MAX_DOUBTS);
        add_missing(&mut joint.roles, roles);
    }
    Ok(joint)
}

fn add_missing<T: PartialEq>(list: &mut Vec<T>, items: Vec<T>) {
    for item in items {
        if !list.contains(&item) {
            list.push(item);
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
        let arguments = names(in_doubt.iter().map(|(argument, _)| *argument));
        reasons.push(format!("Nothing vouches for {arguments}.{}", input.matching.take_causes()));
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
                    let total = match limit.across {
                        Across::Task => "the total",
                        Across::Subject => "this user's total",
                        Across::All => "everyone's total",
                    };
                    reasons
                        .push(format!("It takes {total} of `{amount}` past what may go without a person."));
                }
            }
        }
    }
    if let Some(folder) = input.matching.disk.folder().filter(|_| !reasons.is_empty()) {
        reasons.push(format!("The call starts in `{}`.", shorten(folder, 200)));
    }
    Ok((!reasons.is_empty()).then(|| Question {
        why: reasons.join(" "),
        doubts,
        roles: Vec::from_iter(grant.role.clone()),
    }))
}
