//! Calls that need a person.

mod doors;
mod leaving;
mod listing;
mod models;
mod resuming;
mod waiting;
mod webhook;

use serde_json::{Value, json};

use crate::rig::{Answer, Response, Rig, Task, changes, in_parallel, wait_until};

const POLICY: &str = r#"version: 1
upstreams: { bank: { http: "${TOOL_URL}" } }
tools:
  wipe: { upstream: bank, request: POST /wipe }
  drop: { upstream: bank, request: POST /drop }
  send: { upstream: bank, request: POST /send }
  pay: { upstream: bank, request: POST /pay }
tasks:
  work:
    max_blocked: 5
    allow:
      wipe: { args: any, approve: true }
      drop: { args: any, approve: true, max_calls: 1 }
      send: { args: { value: { any_of: [prompt, ask] } } }
      pay: { args: any, approve: { over_total: { value: 200 } }, max_total: { value: 500 } }
"#;

fn start(extra: &str) -> Rig {
    Rig::start(&format!("{POLICY}{extra}"))
}

/// Requires that the call is pending and that the tool got nothing. Gives the approval's id.
#[track_caller]
fn asks(rig: &Rig, task: &Task, action: &str, value: Value) -> String {
    let before = rig.tool.count();
    let id = pending(&task.call(action, value));
    assert_eq!(rig.tool.count(), before);
    id
}

#[track_caller]
fn pending(response: &Response) -> String {
    let reply = response.expect(202);
    assert_eq!(
        [&reply["outcome"], &reply["gate"], &reply["reason"]],
        ["pending", "approval", "approval_required"]
    );
    reply["approval"].as_str().unwrap().into()
}

fn decide(rig: &Rig, id: &str, approve: bool) -> Response {
    rig.control(&format!("POST /v1/approvals/{id}")).json(&json!({ "approve": approve, "by": "kim" })).send()
}

fn listed(rig: &Rig) -> Vec<Value> {
    rig.control("GET /v1/approvals").send().expect(200)["approvals"].as_array().unwrap().clone()
}

#[test]
fn an_approval_binds_the_task_the_action_and_the_exact_arguments() {
    let rig = start("");
    let (task, other) = (rig.open_with(json!({ "kind": "work", "prompt": "Tidy up" })), rig.open("work"));
    let (args, reordered) = (json!({ "a": 1, "b": "x" }), json!({ "b": "x", "a": 1 }));
    let id = asks(&rig, &task, "wipe", args.clone());
    assert_eq!(asks(&rig, &task, "wipe", reordered.clone()), id);
    let [shown] = listed(&rig).try_into().unwrap();
    assert_eq!(
        json!([shown["id"], shown["task"], shown["action"], shown["args"], shown["prompts"]]),
        json!([id, task.id, "wipe", args, ["Tidy up"]])
    );
    let by_agent = rig.control(&format!("POST /v1/approvals/{id}")).bearer(&task.token);
    by_agent.json(&json!({ "approve": true })).send().error(401);
    decide(&rig, &format!("{id}0"), true).error(404);
    decide(&rig, &id, true).expect(200);
    decide(&rig, &id, true).expect(200);
    decide(&rig, &id, false).error(409);

    assert_ne!(asks(&rig, &other, "wipe", args.clone()), id);
    assert_ne!(asks(&rig, &task, "drop", args.clone()), id);
    for near in
        [json!({ "a": "1", "b": "x" }), json!({ "a": 1, "b": "X" }), json!({ "a": 1, "b": "x", "c": null })]
    {
        assert_ne!(asks(&rig, &task, "wipe", near), id);
    }
    assert_eq!(task.call("wipe", reordered).completed()["task"]["attempts_left"], 5);
    assert_eq!(rig.tool.last().json(), args);
    decide(&rig, &id, true).error(404);
    assert_eq!([task.calls("pending"), task.calls("blocked")], [4, 0]);
    rig.replays_as_it_ran(&[&task, &other]);
}

#[test]
fn an_approval_passes_one_of_many_parallel_calls() {
    let rig = start("");
    let task = rig.open("work");
    let id = asks(&rig, &task, "wipe", json!(1));
    decide(&rig, &id, true).expect(200);
    let replies = in_parallel(16, |_| task.call("wipe", json!(1)));
    let again: Vec<_> = replies.iter().filter(|reply| reply.status != 200).map(pending).collect();
    assert_eq!((again.len(), rig.tool.count()), (15, 1));
    assert!(again.iter().all(|it| *it == again[0] && *it != id));
    rig.replays_as_it_ran(&[&task]);
}

#[test]
fn an_approved_call_meets_every_gate_again_and_a_refused_one_asks_nobody() {
    let rig = start("");
    let task = rig.open("work");
    for value in [1, 2] {
        decide(&rig, &asks(&rig, &task, "drop", json!(value)), true).expect(200);
    }
    task.call("drop", json!(1)).completed();
    task.refused("drop", json!(2), "budget", "budget_spent");
    task.refused("drop", json!(3), "budget", "budget_spent");
    assert!(listed(&rig).is_empty());
}

#[test]
fn a_denial_lasts_for_the_task_and_a_call_that_is_vouched_for_withdraws_its_request() {
    let rig = start("journal: { redact: [$.value] }");
    let task = rig.open("work");
    let [eve, bob, cy] = ["eve", "bob", "cy"].map(|to| asks(&rig, &task, "send", json!(to)));
    decide(&rig, &eve, false).expect(200);
    decide(&rig, &eve, true).error(409);
    decide(&rig, &cy, true).expect(200);
    let denied = || task.refused("send", json!("eve"), "approval", "approval_denied");
    assert_eq!(denied()["task"]["attempts_left"], 4);

    let text = json!({ "text": "To bob and cy, and not to eve" });
    rig.control(&format!("POST /v1/tasks/{}/prompt", task.id)).json(&text).send().expect(200);
    denied();
    task.call("send", json!("bob")).completed();
    task.call("send", json!("cy")).completed();
    decide(&rig, &bob, true).error(404);
    assert_eq!((listed(&rig).len(), task.calls("pending")), (0, 0));
    rig.replays_as_it_ran(&[&task]);
}

#[test]
fn a_request_expires_and_so_does_an_unused_approval() {
    let rig = start("");
    let task = rig.open("work");
    let approved = asks(&rig, &task, "wipe", json!(1));
    rig.adopt(&format!("{POLICY}approvals: {{ expires: 50ms }}"));
    decide(&rig, &approved, true).expect(200);
    let ignored = asks(&rig, &task, "wipe", json!(2));
    wait_until("the expiry", || listed(&rig).is_empty());
    decide(&rig, &ignored, true).error(404);
    assert_ne!(asks(&rig, &task, "wipe", json!(1)), approved);
    assert_ne!(asks(&rig, &task, "wipe", json!(2)), ignored);
}

#[test]
fn a_person_is_asked_only_past_the_total() {
    let rig = start("");
    let task = rig.open("work");
    task.call("pay", json!(199.9)).completed();
    task.call("pay", json!(0.1)).completed();
    let id = asks(&rig, &task, "pay", json!(0.01));
    assert!(listed(&rig)[0]["why"].as_str().unwrap().contains("total of `value`"));
    task.refused("pay", json!(301), "budget", "budget_spent");
    task.refused("pay", json!(-1), "budget", "budget_spent");
    decide(&rig, &id, true).expect(200);
    task.call("pay", json!(0.01)).completed();
    asks(&rig, &task, "pay", json!(0.01));
    rig.replays_as_it_ran(&[&task]);
}

#[test]
fn an_agent_cannot_bury_its_approver_and_a_closed_task_asks_nothing() {
    let rig = start("");
    let task = rig.open("work");
    let ids: Vec<_> = (0..32).map(|value| asks(&rig, &task, "wipe", json!(value))).collect();
    task.refused("wipe", json!(32), "approval", "approval_denied");
    decide(&rig, &ids[0], false).expect(200);
    asks(&rig, &task, "wipe", json!(32));
    task.close(json!({}));
    assert!(listed(&rig).is_empty());
    decide(&rig, &ids[1], true).error(404);
}

#[test]
fn requests_decisions_and_uses_outlast_a_restart() {
    let rig = start("journal: { redact: [$.value] }");
    let task = rig.open("work");
    let [_, used, unused, denied] = [0, 1, 2, 3].map(|value| asks(&rig, &task, "wipe", json!(value)));
    for (id, approve) in [(&used, true), (&unused, true), (&denied, false)] {
        decide(&rig, id, approve).expect(200);
    }
    task.call("wipe", json!(1)).completed();
    rig.restart();

    let shown =
        || listed(&rig).iter().map(|it| json!([it["redacted"], it["args"]["value"]])).collect::<Value>();
    assert_eq!(shown(), json!([[true, "[redacted]"]]));
    asks(&rig, &task, "wipe", json!(0));
    assert_eq!(shown(), json!([[false, 0]]));
    assert_ne!(asks(&rig, &task, "wipe", json!(1)), used);
    task.call("wipe", json!(2)).completed();
    task.refused("wipe", json!(3), "approval", "approval_denied");
    rig.replays_as_it_ran(&[&task]);
}

#[test]
fn the_webhook_hears_of_each_request_without_its_arguments_and_is_tried_again() {
    let rig = start("approvals: { webhook: { upstream: bank, request: POST /hook } }");
    rig.tool.on("POST /hook", Answer::empty(500));
    let task = rig.open("work");
    let id = pending(&task.call("send", json!("classified")));
    rig.tool.wait_for_requests(1);
    rig.tool.on("POST /hook", Answer::empty(204));
    pending(&task.call("send", json!("classified")));
    rig.tool.wait_for_requests(2);
    let next = pending(&task.call("wipe", json!("classified")));
    rig.tool.wait_for_requests(3);
    let heard = rig.tool.received();
    assert!(heard.iter().all(|it| it.line == "POST /hook" && !it.text().contains("classified")));
    assert_eq!(heard.iter().map(|it| it.json()["id"].take()).collect::<Value>(), json!([id, id, next]));
}

#[test]
fn with_the_gate_off_nobody_is_asked_and_the_verdict_is_kept() {
    for flags in ["--shadow", "--off approval"] {
        let rig = Rig::with(POLICY).flags(flags).start();
        let task = rig.open("work");
        task.call("send", json!("eve")).completed();
        assert_eq!((listed(&rig).len(), task.calls("pending"), rig.tool.count()), (0, 0, 1));
        assert_eq!(rig.metric("taskgate_unenforced_refusals_total", &[("gate", "approval")]), 1.0);
        rig.folder.run("log show data --would-block").exits(0).says("approval_required");
        assert_eq!(rig.replay(POLICY, flags)["changed"], json!([]));
        assert_eq!(changes(&rig.replay(POLICY, "")), ["1 completed>pending approval"]);
    }
}

#[test]
fn metrics_the_log_and_a_replay_tell_pending_from_blocked() {
    let rig = start("");
    let task = rig.open("work");
    decide(&rig, &asks(&rig, &task, "wipe", json!(1)), false).expect(200);
    task.refused("wipe", json!(1), "approval", "approval_denied");
    for outcome in ["pending", "blocked"] {
        assert_eq!(rig.metric("taskgate_calls_total", &[("outcome", outcome), ("gate", "approval")]), 1.0);
        let shown = rig.folder.run(&format!("log show data --outcome {outcome}"));
        assert_eq!(shown.says(&format!("}}  {outcome}")).stdout.lines().count(), 1);
    }
    let decisions =
        ["approved", "denied"].map(|it| rig.metric("taskgate_approvals_total", &[("decision", it)]));
    assert_eq!(decisions, [0.0, 1.0]);
    rig.folder.run("log show data").says("#1 denied by");

    let ungated = ["1 pending>completed approval", "2 blocked>completed approval"];
    assert_eq!(changes(&rig.replay(POLICY, "--off approval")), ungated);
    assert_eq!(changes(&rig.replay(&POLICY.replace("approve: true", "approve: false"), "")), ungated);
}

#[test]
fn a_task_that_was_handed_off_takes_no_decision() {
    let rig = Rig::start(&POLICY.replace("max_blocked: 5", "max_blocked: 1"));
    let task = rig.open("work");
    let id = asks(&rig, &task, "wipe", json!(1));
    task.refused("pay", json!(501), "budget", "budget_spent");
    assert!(listed(&rig).is_empty());
    decide(&rig, &id, true).error(404);
    task.refused("wipe", json!(1), "", "task_handed_off");
}
