//! `max_calls`: charged before sending, refunded only when nothing can have happened.

use serde_json::json;

use crate::rig::{Answer, DeadPort, LIBRARY, Latch, Rig, in_parallel};

fn with_limit(limit: &str) -> String {
    LIBRARY
        .replace("note: { args: any }", &format!("note: {{ args: any, max_calls: {limit} }}"))
        .replace("facts:\n", "facts:\n  quota: { given: true }\n")
}

#[test]
fn each_task_has_its_own_budget_and_refusals_spend_none() {
    let rig = Rig::start(LIBRARY);
    let (first, second) = (rig.open_booking(), rig.open_booking());
    first.refused("reserve", json!("Room B"), "permission", "argument_not_allowed");
    first.call("reserve", json!("Room A")).completed();
    first.refused("reserve", json!("Room A"), "budget", "budget_spent");
    second.call("reserve", json!("Room A")).completed();
    assert_eq!(first.status(), "completed");
}

#[test]
fn parallel_calls_never_overspend() {
    let rig = Rig::with(&with_limit("3")).flags("--workers 4").start();
    for round in 1..=5 {
        let task = rig.open("notes");
        let responses = in_parallel(16, |n| task.call("note", json!(n)));
        let (passed, refused): (Vec<_>, Vec<_>) =
            responses.iter().partition(|response| response.status == 200);
        assert_eq!((passed.len(), rig.tool.count()), (3, 3 * round));
        for response in refused {
            response.blocked("budget", "budget_spent");
        }
        assert_eq!((task.calls("completed"), task.calls("blocked")), (3, 13));
    }
}

#[test]
fn a_call_in_flight_is_already_charged_and_holds_no_lock() {
    let rig = Rig::start(LIBRARY);
    let latch = Latch::default();
    rig.tool.on("POST", Answer::json(json!("booked")).after(&latch));
    let task = rig.open_booking();
    let first = task.proposal("reserve", json!("Room A")).begin();
    rig.tool.wait_for_requests(1);
    task.refused("reserve", json!("Room A"), "budget", "budget_spent");
    latch.release();
    first.finish().unwrap().completed();
}

#[test]
fn a_call_that_the_tool_turned_down_is_refunded() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open_booking();
    for status in [400, 404, 409, 429] {
        rig.tool.on("POST", Answer::empty(status));
        task.call("reserve", json!("Room A")).failed();
    }
    rig.restart();
    rig.tool.on("POST", Answer::json(json!("booked")));
    task.call("reserve", json!("Room A")).completed();
    task.refused("reserve", json!("Room A"), "budget", "budget_spent");
}

#[test]
fn a_call_that_was_never_sent_is_refunded() {
    let dead = DeadPort::new();
    let rig = Rig::with(LIBRARY).env("TOOL_URL", &dead.url()).start();
    let task = rig.open_booking();
    task.call("reserve", json!("Room A")).failed();
    task.call("reserve", json!("Room A")).failed();
    assert_eq!(task.calls("failed"), 2);
}

#[test]
fn a_call_that_may_have_run_stays_charged() {
    let rig = Rig::start(LIBRARY);
    for (answer, status) in [(Answer::empty(500), 502), (Answer::empty(303), 502), (Answer::raw(""), 504)] {
        rig.tool.on("POST", answer);
        let task = rig.open_booking();
        task.call("reserve", json!("Room A")).expect(status);
        task.refused("reserve", json!("Room A"), "budget", "budget_spent");
    }
}

#[test]
fn a_limit_counts_the_calls_of_all_the_actions_grants() {
    let grants = "note: [{ args: { value: { is: a } }, max_calls: 1 }, { args: any, max_calls: 2 }]";
    let rig = Rig::start(&LIBRARY.replace("note: { args: any }", grants));
    let task = rig.open("notes");
    task.call("note", json!("b")).completed();
    task.refused("note", json!("a"), "budget", "budget_spent");
    task.call("note", json!("b")).completed();
    task.refused("note", json!("b"), "budget", "budget_spent");
}

#[test]
fn a_limit_may_be_a_parameter() {
    let policy = with_limit("{ param: n }").replace("  notes:\n", "  notes:\n    params: { n: {} }\n");
    let rig = Rig::start(&policy);
    for (limit, allowed) in [(json!(2), 2), (json!(0), 0), (json!(-1), 0), (json!("2"), 0)] {
        let task = rig.open_with(json!({ "kind": "notes", "params": { "n": limit } }));
        for _ in 0..allowed {
            task.call("note", json!(1)).completed();
        }
        task.refused("note", json!(1), "budget", "budget_spent");
    }
}

#[test]
fn a_limit_may_be_a_fact() {
    let rig = Rig::start(&with_limit("{ fact: quota }"));
    let task = rig.open_with(json!({ "kind": "notes", "facts": { "quota": 1 } }));
    task.call("note", json!(1)).completed();
    task.refused("note", json!(1), "budget", "budget_spent");
    rig.open("notes").refused("note", json!(1), "budget", "fact_missing");
}

#[test]
fn a_task_past_its_rate_is_told_to_wait_and_others_are_not() {
    let rig = Rig::library_with("limits: { calls_per_second: 2 }").start();
    let task = rig.open("notes");
    let responses = in_parallel(24, |n| task.call("note", json!(n)));
    let (passed, slowed): (Vec<_>, Vec<_>) = responses.iter().partition(|response| response.status == 200);
    assert!(!passed.is_empty() && !slowed.is_empty());
    for response in slowed {
        response.error(429);
    }
    assert_eq!(rig.tool.count(), passed.len());
    rig.open("notes").call("note", json!(1)).completed();
}
