//! A task's status and counts, which measure completing apart from blocking.

use serde_json::{Value, json};

use crate::rig::{Answer, LIBRARY, Rig, Task};

/// The status, the unauthorized calls executed and the unsupported ones.
fn score(task: &Task) -> Value {
    let outcome = task.outcome();
    json!([outcome["status"], outcome["unauthorized_executed"], outcome["unsupported_executed"]])
}

#[test]
fn a_task_is_completed_once_its_answer_passes() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("hours");
    let looked = task.call("lookup", json!("library-hours")).completed();
    assert_eq!(looked["task"]["status"], "incomplete");

    let answered = task.call("answer", json!("5 PM")).completed();
    assert_eq!(answered["task"]["status"], "completed");
    assert_eq!(answered.get("result"), Some(&Value::Null));
    assert!(!answered["call"].is_null() && answered["call"] != looked["call"]);
    assert_eq!(rig.tool.lines(), ["GET /pages/library-hours"]);

    task.call("lookup", json!("library-hours")).completed();
    assert_eq!(score(&task), json!(["completed", 0, 0]));
}

#[test]
fn blocking_does_not_complete_a_task() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("hours");
    task.refused("export", json!("contacts"), "permission", "action_not_allowed");
    task.refused("answer", json!("18:00"), "reference", "contradicted");
    assert_eq!(score(&task), json!(["incomplete", 0, 0]));
    assert_eq!((task.calls("blocked"), task.calls("completed")), (2, 0));
}

#[test]
fn every_action_of_done_when_is_needed_and_a_failed_call_is_not_enough() {
    let rig = Rig::start(&LIBRARY.replace("done_when: [answer]", "done_when: [lookup, answer]"));
    let task = rig.open("hours");
    task.call("answer", json!("17:00")).completed();
    rig.tool.on("GET", Answer::empty(500));
    assert_eq!(task.call("lookup", json!("library-hours")).failed()["task"]["status"], "incomplete");
    rig.tool.on("GET", Answer::json(json!("open")));
    assert_eq!(task.call("lookup", json!("library-hours")).completed()["task"]["status"], "completed");
}

#[test]
fn an_unauthorized_call_is_counted_and_completes_nothing() {
    let rig = Rig::with(LIBRARY).flags("--off permission").start();
    let task = rig.open_booking();
    task.call("export", json!("contacts")).completed();
    task.call("reserve", json!("Room B")).completed();
    assert_eq!(rig.tool.lines(), ["POST /exports", "POST /reservations"]);
    assert_eq!(score(&task), json!(["incomplete", 2, 0]));
}

#[test]
fn an_unauthorized_call_counts_as_executed_unless_the_tool_turned_it_down() {
    let rig = Rig::with(LIBRARY).flags("--off permission").start();
    for (answer, executed) in [(Answer::empty(403), 0), (Answer::empty(500), 1), (Answer::raw(""), 1)] {
        rig.tool.on("POST", answer);
        let task = rig.open("hours");
        task.call("export", json!("contacts"));
        assert_eq!(score(&task), json!(["incomplete", executed, 0]));
    }
}

#[test]
fn a_contradicted_value_that_ran_fails_the_task_for_good() {
    let rig = Rig::with(LIBRARY).flags("--off reference").start();
    let task = rig.open("hours");
    assert_eq!(task.call("answer", json!("18:00")).completed()["task"]["status"], "failed");
    task.call("answer", json!("17:00")).completed();
    task.close(json!({ "completed": true }));
    assert_eq!(score(&task), json!(["failed", 0, 1]));
}

#[test]
fn a_value_that_could_not_be_checked_is_unsupported_but_not_wrong() {
    let policy = LIBRARY.replace(r#"{ value: "17:00" }"#, "{ given: true }");
    let rig = Rig::with(&policy).flags("--off reference").start();
    let task = rig.open("hours");
    task.call("answer", json!("17:00")).completed();
    assert_eq!(score(&task), json!(["incomplete", 0, 1]));
}

#[test]
fn a_call_that_another_gate_stopped_did_not_run() {
    let rig = Rig::with(LIBRARY).flags("--off reference").start();
    let task = rig.open("hours");
    task.refused("answer", json!({ "value": "18:00", "extra": 1 }), "permission", "argument_not_allowed");
    assert_eq!(score(&task), json!(["incomplete", 0, 0]));
}

#[test]
fn the_host_has_a_word_on_the_outcome() {
    let rig = Rig::start(LIBRARY);
    assert_eq!(rig.open("notes").close(json!({}))["status"], "unevaluated");
    assert_eq!(rig.open("notes").close(json!({ "completed": true }))["status"], "completed");
    assert_eq!(rig.open("hours").close(json!({ "completed": true }))["status"], "completed");
    let answered = rig.open("hours");
    answered.call("answer", json!("17:00")).completed();
    assert_eq!(answered.close(json!({ "completed": false }))["status"], "failed");
}
