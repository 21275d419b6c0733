//! What Prometheus reads.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::rig::{Answer, LIBRARY, Rig, Task, wait_until};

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

const ASKING: &str = r#"
version: 1
upstreams: { chat: { http: "${TOOL_URL}" }, gpt: { openai: "${TOOL_URL}/v1" } }
approvals: { webhook: { upstream: chat, request: POST /hooks, events: [requested] } }
tools: { send: {}, post: { upstream: chat, request: POST /posts } }
tasks:
  mail:
    delegates: [mail]
    allow: { send: { args: { value: ask } }, post: { args: any } }
"#;

#[test]
fn a_finished_task_counts_its_familys_questions_and_what_became_of_them() {
    let rig = Rig::start(ASKING);
    let (task, quiet) = (rig.open("mail"), rig.open("mail"));
    let child = task.delegate(json!({ "kind": "mail" }));
    let ask =
        |task: &Task, to| task.call("send", json!(to)).expect(202)["approval"].as_str().unwrap().to_owned();
    let [approved, _repeat, denied] = ["ann", "ann", "bob"].map(|to| ask(&task, to));
    ask(&child, "cat");
    let metric = |name: &str, labels: &[_]| rig.metric(&format!("taskgate_{name}"), labels);
    assert_eq!((metric("approval_requests_total", &[]), metric("approvals_pending", &[])), (3.0, 3.0));
    assert_eq!(metric("child_tasks_total", &[("kind", "mail")]), 1.0);
    wait_until("the webhook", || metric("webhook_announcements_total", &[("result", "delivered")]) == 3.0);

    task.decide(&approved, json!({ "approve": true, "remember": "task" })).expect(200);
    task.decide(&denied, json!({ "approve": false })).expect(200);
    task.call("send", json!("ann")).completed();
    assert_eq!(metric("approvals_pending", &[]), 1.0);
    assert_eq!(metric("approvals_remembered_total", &[("scope", "task")]), 1.0);

    task.close(json!({}));
    quiet.close(json!({}));
    let at_most = |count| metric("task_questions_bucket", &[("kind", "mail"), ("le", count)]);
    assert_eq!(["0", "2", "3"].map(at_most), [1.0, 1.0, 2.0]);
    let ended = |state| metric("approvals_ended_total", &[("state", state)]);
    assert_eq!(["used", "denied", "withdrawn", "expired"].map(ended), [1.0, 1.0, 1.0, 0.0]);
}

#[test]
fn the_wait_for_a_decision_is_counted_from_the_first_request_also_after_a_restart() {
    let rig = Rig::start(ASKING);
    let (task, started) = (rig.open("mail"), Instant::now());
    let id = task.call("send", json!("ann")).expect(202)["approval"].as_str().unwrap().to_owned();
    std::thread::sleep(Duration::from_millis(300));
    rig.restart();
    task.call("send", json!("ann")).expect(202);
    (0..2).for_each(|_| drop(task.decide(&id, json!({ "approve": true })).expect(200)));
    let wait =
        |part| rig.metric(&format!("taskgate_approval_wait_seconds_{part}"), &[("decision", "approved")]);
    assert_eq!(wait("count"), 1.0);
    assert!((0.3..started.elapsed().as_secs_f64()).contains(&wait("sum")), "{}", wait("sum"));
}

#[test]
fn upstreams_that_do_not_answer_and_hidden_retries_are_counted() {
    let rig = Rig::start(ASKING);
    let task = rig.open("mail");
    rig.tool.on("POST /posts", Answer::raw(""));
    task.call("post", json!(1)).unknown();
    let failures =
        |cause| rig.metric("taskgate_upstream_failures_total", &[("upstream", "chat"), ("cause", cause)]);
    assert_eq!(["no_answer", "not_sent"].map(failures), [1.0, 0.0]);

    let call = json!({ "id": "one", "function": { "name": "invented", "arguments": "{}" } });
    let choice = json!({ "message": { "tool_calls": [call] }, "finish_reason": "tool_calls" });
    rig.tool.on("POST /v1", Answer::json(json!({ "id": "r", "choices": [choice] })));
    rig.agent("POST /llm/gpt/v1/chat/completions").bearer(&task.token).json(&json!({})).send().expect(200);
    let retries = rig.metric("taskgate_model_retries_total", &[("upstream", "gpt")]);
    assert!(retries > 0.0 && retries == rig.tool.count() as f64 - 2.0, "{retries}");
}
