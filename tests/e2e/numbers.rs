//! `150` and `150.0` are the same call for approvals, denials and `Idempotency-Key`.
//!
//! `fixtures/v1/numbers` holds a journal in which calls are keyed by the spelling of their numbers. Only its
//! task's expiry was edited, so that the task stays open. It is never written anew.

use serde_json::{Value, json};

use crate::rig::{Request, Rig, Task};

const POLICY: &str = include_str!("../fixtures/v1/numbers/policy.yaml");
const JOURNAL: &str = include_str!("../fixtures/v1/numbers/journal.jsonl");
const TASK: &str = include_str!("../fixtures/v1/numbers/task.json");

/// Pairs of arguments that are equal, and are spelt differently.
fn spellings() -> [[Value; 2]; 4] {
    [
        [json!({ "amount": 150 }), json!({ "amount": 150.0 })],
        [json!({ "amount": 160.0 }), json!({ "amount": 160 })],
        [json!({ "lines": [{ "a": 1, "b": -0.0 }] }), json!({ "lines": [{ "b": 0, "a": 1.0 }] })],
        [json!({ "amount": 170.0, "pin": 4.0 }), json!({ "amount": 170, "pin": 4 })],
    ]
}

/// Requires that the refund waits for a person, and returns the id of its approval request.
#[track_caller]
fn ask(task: &Task, args: &Value) -> String {
    task.call("refund", args.clone()).expect(202)["approval"].as_str().unwrap().into()
}

fn decide(rig: &Rig, id: &str, approve: bool) {
    rig.control(&format!("POST /v1/approvals/{id}")).json(&json!({ "approve": approve })).send().expect(200);
}

fn pay(task: &Task, args: &Value, key: &str) -> Request {
    task.proposal("pay", args.clone()).header("Idempotency-Key", key)
}

fn start_on_stored_journal() -> (Rig, Value) {
    (Rig::with(POLICY).file("data/journal-0000000000000001.jsonl", JOURNAL).start(), TASK.parse().unwrap())
}

#[test]
fn an_approval_covers_either_spelling_once() {
    let rig = Rig::start(POLICY);
    let task = rig.open("work");
    for [first, second] in spellings() {
        let id = ask(&task, &first);
        assert_eq!(ask(&task, &second), id);
        decide(&rig, &id, true);
        task.call("refund", second).completed();
        assert_ne!(ask(&task, &first), id);
    }
    assert_eq!(rig.tool.count(), spellings().len());
    rig.replays_as_it_ran(&[&task]);
}

#[test]
fn a_denial_covers_either_spelling_after_a_restart() {
    let rig = Rig::start(POLICY);
    let task = rig.open("work");
    spellings().iter().for_each(|[first, _]| decide(&rig, &ask(&task, first), false));
    rig.restart();
    for [_, second] in spellings() {
        task.refused("refund", second, "approval", "approval_denied");
    }
    rig.replays_as_it_ran(&[&task]);
}

#[test]
fn an_idempotency_key_covers_either_spelling() {
    let rig = Rig::start(POLICY);
    let task = rig.open("work");
    for ([first, second], key) in spellings().iter().zip(["a", "b", "c", "d"]) {
        assert_eq!(pay(&task, first, key).send().completed(), pay(&task, second, key).send().completed());
    }
    assert_eq!(rig.tool.count(), spellings().len());
}

#[test]
fn a_value_that_is_only_close_is_another_call() {
    let rig = Rig::start(POLICY);
    let task = rig.open("work");
    for (first, close, key) in [
        (json!(150), json!(150.000_000_1), "a"),
        (json!(160), json!("160"), "b"),
        (json!(9_007_199_254_740_993_u64), json!(9_007_199_254_740_992.0), "c"),
    ] {
        decide(&rig, &ask(&task, &first), true);
        ask(&task, &close);
        pay(&task, &first, key).send().completed();
        assert_eq!(pay(&task, &close, key).send().expect(422)["error"], "key_reused");
    }
    assert_eq!(rig.tool.lines(), ["POST /pay"; 3]);
}

#[test]
fn a_trace_that_is_keyed_by_spelling_replays_with_no_change() {
    let (rig, stored) = start_on_stored_journal();
    let task = Task::new(&rig, &stored);
    assert_eq!(task.outcome(), stored["outcome"]);
    rig.replays_as_it_ran(&[&task]);
}

#[test]
fn stored_decisions_that_are_keyed_by_spelling_still_apply() {
    let (rig, stored) = start_on_stored_journal();
    let task = Task::new(&rig, &stored);
    // A call with a redacted argument and a stored `7.0` is known only by its digest, so it must be spelt the same.
    let approved = [
        json!({ "amount": 1.0 }),
        json!({ "amount": 2 }),
        json!({ "lines": [{ "amount": 3 }] }),
        json!({ "amount": 6.0, "pin": "0417" }),
        json!({ "amount": 7.0, "pin": "0417" }),
    ];
    ask(&task, &json!({ "amount": 6, "pin": "9999" }));
    for args in &approved {
        task.call("refund", args.clone()).completed();
        ask(&task, args);
    }
    for amount in [json!(4), json!(4.0), json!(5), json!(5.0)] {
        task.refused("refund", json!({ "amount": amount }), "approval", "approval_denied");
    }
    task.refused("refund", json!({ "amount": 8.0, "pin": "0417" }), "approval", "approval_denied");

    let waiting = ask(&task, &json!({ "amount": 9 }));
    assert_eq!(waiting, format!("{}-a9", task.id));
    decide(&rig, &waiting, true);
    task.call("refund", json!({ "amount": 9 })).completed();
    assert_eq!(rig.tool.count(), approved.len() + 1);
    rig.replays_as_it_ran(&[&task]);
}

#[test]
fn stored_idempotency_keys_that_are_bound_to_a_spelling_still_apply() {
    let (rig, stored) = start_on_stored_journal();
    let task = Task::new(&rig, &stored);
    for (amount, key) in [(json!(1), "whole"), (json!(1.0), "whole"), (json!(2.0), "fraction")] {
        pay(&task, &json!({ "amount": amount }), key).send().completed();
    }
    pay(&task, &json!({ "amount": 3.0, "pin": "0417" }), "hidden").send().completed();
    for (args, key) in [
        (json!({ "amount": 3 }), "fraction"),
        (json!({ "amount": 3.0, "pin": "9999" }), "hidden"),
        (json!({ "amount": 3.0, "pin": "[redacted]" }), "hidden"),
    ] {
        assert_eq!(pay(&task, &args, key).send().expect(422)["error"], "key_reused");
    }
    assert_eq!(rig.tool.count(), 0);
}
