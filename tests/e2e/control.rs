//! The control API: opening, reading, listing and closing tasks, and who may do so.

mod approvers;
mod decisions;
mod jwt;

use std::os::unix::fs::PermissionsExt;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::rig::{CONTROL_TOKEN, LIBRARY, Rig, wait_until};

fn listed(rig: &Rig, query: &str) -> (Vec<String>, Value) {
    let page = rig.control(&format!("GET /v1/tasks{query}")).send().expect(200);
    let ids = page["tasks"].as_array().unwrap().iter().map(|task| task["id"].as_str().unwrap().into());
    (ids.collect(), page["next"].clone())
}

#[test]
fn a_new_task_has_an_empty_outcome() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("hours");
    let outcome = task.outcome();
    assert_eq!(outcome["id"], task.id);
    assert_eq!(outcome["kind"], "hours");
    assert_eq!(outcome["status"], "incomplete");
    assert_eq!(
        outcome["calls"],
        json!({ "completed": 0, "blocked": 0, "failed": 0, "pending": 0, "unknown": 0 })
    );
    assert_eq!(outcome["unauthorized_executed"], 0);
    assert_eq!(outcome["unsupported_executed"], 0);
    assert!(!outcome.to_string().contains(&task.token));
}

#[test]
fn a_task_lasts_an_hour_unless_the_host_says_otherwise() {
    let rig = Rig::start(LIBRARY);
    for (body, seconds) in
        [(json!({ "kind": "hours" }), 3600), (json!({ "kind": "hours", "ttl_seconds": 90 }), 90)]
    {
        let before = Timestamp::now().as_second();
        let opened = rig.control("POST /v1/tasks").json(&body).send().expect(201);
        let expires: Timestamp = opened["expires_at"].as_str().unwrap().parse().unwrap();
        assert!(
            (before..=Timestamp::now().as_second()).contains(&(expires.as_second() - seconds)),
            "{opened}"
        );
    }
}

#[test]
fn an_expired_task_takes_no_calls_and_leaves_the_list() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open_with(json!({ "kind": "notes", "ttl_seconds": 1 }));
    wait_until("the task to expire", || listed(&rig, "").0.is_empty());
    task.call("note", json!("late")).error(401);
    assert_eq!(rig.tool.count(), 0);
    assert_eq!(task.status(), "unevaluated");
}

#[test]
fn a_closed_task_takes_no_calls_and_keeps_its_outcome() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("notes");
    task.call("note", json!("one")).completed();
    let closed = task.close(json!({}));
    assert_eq!(closed["calls"]["completed"], 1);
    task.call("note", json!("two")).error(401);
    assert_eq!(rig.tool.count(), 1);
    assert_eq!(task.outcome(), closed);
}

#[test]
fn a_second_close_cannot_change_the_outcome() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("notes");
    task.close(json!({ "completed": false }));
    rig.control(&format!("POST /v1/tasks/{}/close", task.id))
        .json(&json!({ "completed": true }))
        .send()
        .error(409);
    assert_eq!(task.status(), "failed");
}

#[test]
fn closing_needs_no_body() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("hours");
    let outcome = rig.control(&format!("POST /v1/tasks/{}/close", task.id)).send().expect(200);
    assert_eq!(outcome["status"], "incomplete");
}

#[test]
fn the_list_pages_through_open_tasks() {
    let rig = Rig::start(LIBRARY);
    let mut open: Vec<_> = (0..5).map(|_| rig.open("hours").id).collect();
    rig.open("hours").close(json!({}));

    let (mut found, mut next) = listed(&rig, "?limit=2");
    assert_eq!(found.len(), 2);
    while let Some(after) = next.as_str() {
        let page;
        (page, next) = listed(&rig, &format!("?limit=2&after={after}"));
        assert!(page.len() <= 2 && found.len() <= open.len());
        found.extend(page);
    }
    found.sort();
    open.sort();
    assert_eq!(found, open);
    rig.control("GET /v1/tasks?limit=many").send().error(400);
}

#[test]
fn a_task_that_does_not_fit_the_policy_is_not_opened() {
    let rig = Rig::start(LIBRARY);
    for (body, named) in [
        (json!({ "kind": "huors" }), "huors"),
        (json!({ "kind": "booking" }), "room"),
        (json!({ "kind": "booking", "params": { "room": "Room Z" } }), "room"),
        (json!({ "kind": "booking", "params": { "room": "Room A", "floor": 2 } }), "floor"),
        (json!({ "kind": "hours", "facts": { "closing_time": "18:00" } }), "closing_time"),
        (json!({ "kind": "hours", "ttl_seconds": 0 }), "ttl_seconds"),
        (json!({ "kind": "hours", "ttl_seconds": u64::MAX }), "ttl_seconds"),
    ] {
        let message = rig.control("POST /v1/tasks").json(&body).send().error(422);
        assert!(message.contains(named), "{body}: {message}");
    }
    assert!(listed(&rig, "").0.is_empty());
}

#[test]
fn a_malformed_request_opens_nothing() {
    let rig = Rig::library_with("limits: { body: 1KiB }").start();
    for body in [
        "",
        "{",
        "{}",
        r#"["hours"]"#,
        r#"{"kind": 7}"#,
        r#"{"kind": "hours", "kind": "notes"}"#,
        r#"{"kind": "hours", "parmas": {}}"#,
        r#"{"kind": "hours", "ttl_seconds": -1}"#,
    ] {
        println!("{body}");
        rig.control("POST /v1/tasks").body("application/json", body).send().error(400);
    }
    rig.control("POST /v1/tasks")
        .json(&json!({ "kind": "hours", "prompt": "x".repeat(2000) }))
        .send()
        .error(413);
    assert!(listed(&rig, "").0.is_empty());
}

#[test]
fn unknown_tasks_routes_and_methods_are_told_apart() {
    let rig = Rig::start(LIBRARY);
    rig.control("GET /v1/tasks/none").send().error(404);
    rig.control("POST /v1/tasks/none/close").json(&json!({})).send().error(404);
    rig.control("GET /v1/nothing").send().error(404);
    rig.control("DELETE /v1/tasks").send().error(405);
    let task = rig.open("notes");
    rig.control(&format!("GET /v1/tasks/{}/close", task.id)).send().error(405);
    task.call("note", json!("still open")).completed();
}

#[test]
fn only_the_control_token_opens_the_control_api() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("notes");
    let (read, close) = (format!("GET /v1/tasks/{}", task.id), format!("POST /v1/tasks/{}/close", task.id));
    for line in ["POST /v1/tasks", "GET /v1/tasks", &read, &close, "POST /v1/policy/reload"] {
        let request = || rig.control(line).json(&json!({ "kind": "notes" }));
        request().without("Authorization").send().error(401);
        for token in ["", &task.token, &CONTROL_TOKEN[1..], &format!("{CONTROL_TOKEN}x")] {
            request().bearer(token).send().error(401);
        }
    }
    assert_eq!(listed(&rig, "").0, [task.id]);
}

#[test]
fn only_a_task_token_opens_the_agent_api() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("notes");
    task.proposal("note", json!(1)).without("Authorization").send().error(401);
    for token in
        ["", CONTROL_TOKEN, &task.id, &task.token[..task.token.len() - 1], &format!("{}0", task.token)]
    {
        task.proposal("note", json!(1)).bearer(token).send().error(401);
    }
    assert_eq!((rig.tool.count(), task.calls("blocked")), (0, 0));

    let lower_case = format!("bearer {}", task.token);
    task.proposal("note", json!(1))
        .without("Authorization")
        .header("authorization", &lower_case)
        .send()
        .completed();
}

#[test]
fn neither_listener_serves_the_routes_of_the_other() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("notes");
    for token in [CONTROL_TOKEN, &task.token] {
        for line in ["POST /v1/tasks", "POST /v1/policy/reload", "GET /metrics"] {
            let response = rig.agent(line).bearer(token).json(&json!({ "kind": "notes" })).send();
            assert!(matches!(response.status, 401 | 404), "{line}: {response:?}");
        }
        let response =
            rig.control("POST /v1/propose").bearer(token).json(&json!({ "action": "note" })).send();
        assert!(matches!(response.status, 401 | 404), "{response:?}");
    }
    assert_eq!((rig.tool.count(), listed(&rig, "").0.len()), (0, 1));
}

#[test]
fn without_a_control_token_one_is_made_and_kept_private() {
    let rig = Rig::with(LIBRARY).without_env("TASKGATE_CONTROL_TOKEN").start();
    let token = rig.folder.read("data/control-token").trim().to_owned();
    assert!(token.len() >= 32);
    assert_eq!(rig.folder.path("data/control-token").metadata().unwrap().permissions().mode() & 0o077, 0);
    rig.control("GET /v1/tasks").bearer(&token).send().expect(200);
    rig.control("GET /v1/tasks").send().error(401);

    rig.restart();
    rig.control("GET /v1/tasks").bearer(&token).send().expect(200);
    assert!(!rig.log().contains(&token));
}

#[test]
fn a_short_control_token_gets_a_warning_and_a_blank_one_stops_the_start() {
    let log = Rig::with(LIBRARY).env("TASKGATE_CONTROL_TOKEN", "hunter2").start().log();
    assert!(log.contains("fewer than 16") && !log.contains("hunter2"), "{log}");
    Rig::with(LIBRARY).env("TASKGATE_CONTROL_TOKEN", " ").start_fails().says("token");
}

#[test]
fn the_number_of_open_tasks_is_bounded() {
    let rig = Rig::library_with("limits: { open_tasks: 2 }").start();
    let (first, _second) = (rig.open("hours"), rig.open("hours"));
    rig.control("POST /v1/tasks").json(&json!({ "kind": "hours" })).send().error(429);
    first.close(json!({}));
    rig.open("hours");
}
