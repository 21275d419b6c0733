//! Everything that expires, at the last second before it does and the first after. No test here sleeps.

use serde_json::{Value, json};

use crate::testing::{APPROVALS_EXPIRE, CallStep, FACT_MAX_AGE, TASK_TTL, World, WorldStep};
use crate::{ApprovalAnswer, Enforcement, Session, SessionContext, SessionError, TaskRequest};

const APPROVE: WorldStep = WorldStep::Decide { answer: ApprovalAnswer::Approve };
const DENY: WorldStep = WorldStep::Decide { answer: ApprovalAnswer::Deny };

fn send() -> WorldStep {
    WorldStep::Call(CallStep::new("send", json!({"x": 1})))
}

fn wait(seconds: u64) -> WorldStep {
    WorldStep::Wait { seconds }
}

/// The reason, or else the outcome, of each step that is not a wait.
fn verdicts(grant: Value, steps: &[WorldStep]) -> Vec<String> {
    let allow = [("send".to_owned(), vec![grant])].into();
    let world = World { allow, fact: Some(json!(1)), steps: steps.to_vec(), ..World::default() };
    let verdicts = world.run(Enforcement::default()).verdicts.into_iter().zip(steps);
    let verdicts =
        verdicts.filter(|(_, step)| !matches!(step, WorldStep::Wait { .. })).flat_map(|(it, _)| it);
    verdicts.map(|it| it.get("reason").unwrap_or(&it["outcome"]).as_str().unwrap().to_owned()).collect()
}

fn with_approval(steps: &[WorldStep]) -> Vec<String> {
    verdicts(json!({"args": "any", "approve": true}), steps)
}

/// Nothing closes this task, so it is the time alone that ends it.
#[test]
fn a_task_takes_no_step_once_it_has_expired() {
    let allow = [("send".to_owned(), vec![json!({"args": "any", "approve": true})])].into();
    let world = World { allow, ..World::default() };
    let policy = world.policy();
    let at = |second| SessionContext::new(&policy, jiff::Timestamp::from_second(second).unwrap());
    let request = TaskRequest { ttl_seconds: Some(60), ..serde_json::from_value(world.request(0)).unwrap() };
    let mut task = Session::new(request.open(&policy, at(0).now).unwrap(), at(0).now);

    let asked = task.decide(at(59), send().proposal_for(&task, &Default::default(), at(59))).unwrap().record;
    task.apply(&crate::event::Event::Call(asked));
    assert!(task.add_message(at(59), "Hello", false).is_ok());
    assert!(task.decide_approval(at(59), 1, true, Default::default()).is_ok());

    assert_eq!(
        task.decide(at(60), send().proposal_for(&task, &Default::default(), at(60))).err(),
        Some(SessionError::Ended)
    );
    assert_eq!(task.add_message(at(60), "Hello", false).err(), Some(SessionError::Ended));
    assert_eq!(task.report(at(60), 1, true, &Value::Null).err(), Some(SessionError::Ended));
    assert_eq!(
        task.decide_approval(at(60), 1, true, Default::default()).err(),
        Some(SessionError::NoApproval)
    );
    assert_eq!(task.pending_approvals(at(60).now).count(), 0);
}

#[test]
fn a_task_lives_for_an_hour_by_default() {
    let steps = [wait(TASK_TTL - 1), send(), wait(1), send()];
    assert_eq!(verdicts(json!({"args": "any"}), &steps), ["completed", "turned_down"]);
}

#[test]
fn a_request_can_be_decided_until_it_expires() {
    let in_time = [send(), wait(APPROVALS_EXPIRE - 1), APPROVE, send()];
    assert_eq!(with_approval(&in_time), ["approval_required", "accepted", "completed"]);

    // The call then asks anew, and that request can be decided.
    let too_late = [send(), wait(APPROVALS_EXPIRE), APPROVE, send(), APPROVE, send()];
    assert_eq!(
        with_approval(&too_late),
        ["approval_required", "turned_down", "approval_required", "accepted", "completed"]
    );
}

#[test]
fn repeating_a_call_does_not_extend_its_request() {
    let steps = [send(), wait(APPROVALS_EXPIRE - 1), send(), wait(1), APPROVE];
    assert_eq!(with_approval(&steps), ["approval_required", "approval_required", "turned_down"]);
}

#[test]
fn an_unused_approval_expires_counting_from_the_decision() {
    let used_after =
        |seconds| with_approval(&[send(), wait(APPROVALS_EXPIRE - 1), APPROVE, wait(seconds), send()]);
    assert_eq!(used_after(APPROVALS_EXPIRE - 1), ["approval_required", "accepted", "completed"]);
    assert_eq!(used_after(APPROVALS_EXPIRE), ["approval_required", "accepted", "approval_required"]);
}

#[test]
fn a_denial_does_not_expire() {
    let steps = [send(), DENY, wait(TASK_TTL - 1), send()];
    assert_eq!(with_approval(&steps), ["approval_required", "accepted", "approval_denied"]);
}

#[test]
fn a_fact_is_stale_once_it_is_older_than_max_age() {
    let steps = [wait(FACT_MAX_AGE), send(), wait(1), send()];
    for grant in [
        json!({"args": {"x": {"fact": "given"}}}),
        json!({"args": "any", "verify": {"x": {"at_most": {"fact": "given"}}}}),
        json!({"args": "any", "max_calls": {"fact": "given"}}),
    ] {
        assert_eq!(verdicts(grant, &steps), ["completed", "fact_stale"]);
    }
}
