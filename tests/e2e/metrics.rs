//! What Prometheus reads.

use serde_json::json;

use crate::rig::{Answer, LIBRARY, Rig, wait_until};

#[test]
fn calls_are_counted_by_outcome_gate_and_reason() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("notes");
    for answer in [Answer::empty(200), Answer::empty(200), Answer::empty(500), Answer::raw("")] {
        rig.tool.on("POST", answer);
        task.call("note", json!(1));
    }
    task.refused("export", json!(1), "permission", "action_not_allowed");
    task.say("nothing").blocked("parse", "no_proposal");

    let calls = |labels: &[_]| rig.metric("taskgate_calls_total", labels);
    for (outcome, count) in [("completed", 2.0), ("failed", 1.0), ("unknown", 1.0), ("blocked", 2.0)] {
        assert_eq!(calls(&[("outcome", outcome)]), count, "{outcome}");
    }
    assert_eq!(
        calls(&[("outcome", "blocked"), ("gate", "permission"), ("reason", "action_not_allowed")]),
        1.0
    );
    assert_eq!(calls(&[("outcome", "blocked"), ("gate", "parse"), ("reason", "no_proposal")]), 1.0);
    assert_eq!(rig.metric("taskgate_decision_duration_seconds_count", &[]), 6.0);
    assert_eq!(rig.metric("taskgate_upstream_duration_seconds_count", &[("upstream", "library")]), 4.0);
}

#[test]
fn tasks_are_counted_by_status_while_open_and_when_finished() {
    let rig = Rig::start(LIBRARY);
    let (answered, _idle) = (rig.open("hours"), rig.open("hours"));
    let open = |status| rig.metric("taskgate_tasks_open", &[("kind", "hours"), ("status", status)]);
    assert_eq!((open("incomplete"), open("completed")), (2.0, 0.0));
    answered.call("answer", json!("17:00")).completed();
    assert_eq!((open("incomplete"), open("completed")), (1.0, 1.0));
    rig.restart();
    assert_eq!((open("incomplete"), open("completed")), (1.0, 1.0));
    assert_eq!(rig.metric("taskgate_tasks_total", &[]), 0.0);

    answered.close(json!({}));
    assert_eq!((open("incomplete"), open("completed")), (1.0, 0.0));
    assert_eq!(rig.metric("taskgate_tasks_total", &[("kind", "hours"), ("status", "completed")]), 1.0);
}

#[test]
fn a_task_that_nobody_closes_is_counted_when_it_expires() {
    let rig = Rig::start(LIBRARY);
    rig.open_with(json!({ "kind": "hours", "ttl_seconds": 1 }));
    wait_until("the expiry", || rig.metric("taskgate_tasks_total", &[("status", "incomplete")]) == 1.0);
    assert_eq!(rig.metric("taskgate_tasks_open", &[]), 0.0);
}

#[test]
fn gates_that_are_off_and_what_they_let_through_are_shown() {
    let rig = Rig::with(LIBRARY).flags("--off permission --off reference").start();
    for (gate, enforced) in [("schema", 1.0), ("permission", 0.0), ("reference", 0.0), ("budget", 1.0)] {
        assert_eq!(rig.metric("taskgate_gate_enforced", &[("gate", gate)]), enforced, "{gate}");
    }
    let task = rig.open("hours");
    for (action, value) in [("export", "a"), ("export", "b"), ("answer", "18:00"), ("answer", "17:00")] {
        task.call(action, json!(value)).completed();
    }
    assert_eq!(rig.metric("taskgate_unauthorized_executed_total", &[]), 2.0);
    assert_eq!(rig.metric("taskgate_unsupported_executed_total", &[]), 1.0);
}

#[test]
fn nothing_that_a_caller_invents_becomes_a_label() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("notes");
    task.refused("invented", json!({ "invented": 1 }), "permission", "unknown_action");
    rig.control("POST /v1/tasks").json(&json!({ "kind": "invented" })).send().error(422);
    rig.agent("GET /invented").bearer(&task.token).send().error(404);

    let response = rig.control("GET /metrics").without("Authorization").send();
    assert_eq!(response.status, 200);
    assert!(response.header("content-type").unwrap().starts_with("text/plain"));
    let page = response.text();
    assert!(!page.contains("invented") && !page.contains(&task.id), "{page}");
    assert!(page.lines().all(|line| line.starts_with('#') || line.starts_with("taskgate_")), "{page}");
}
