//! Looking a request up, waiting for it, running its stored call, and taking an approval back.

use serde_json::{Value, json};

use super::{POLICY, asks, decide, start};
use crate::replicas::replicas;
use crate::replicas::store::Store;
use crate::rig::{Request, Response, Rig, Task, in_parallel, wait_until};

fn look(rig: &Rig, task: &Task, id: &str, query: &str) -> Request {
    rig.agent(&format!("GET /v1/approvals/{id}{query}")).bearer(&task.token)
}

fn run(rig: &Rig, task: &Task, id: &str) -> Response {
    rig.agent(&format!("POST /v1/approvals/{id}/run")).bearer(&task.token).send()
}

fn answer(rig: &Rig, id: &str, body: Value) -> Response {
    rig.control(&format!("POST /v1/approvals/{id}")).json(&body).send()
}

fn take_back(rig: &Rig, id: &str) -> Response {
    rig.control(&format!("DELETE /v1/approvals/{id}")).send()
}

fn state(rig: &Rig, id: &str) -> Value {
    rig.control(&format!("GET /v1/approvals/{id}")).send().expect(200)["state"].clone()
}

fn ids(rig: &Rig, query: &str) -> (Vec<String>, Value) {
    let page = rig.control(&format!("GET /v1/approvals?{query}")).send().expect(200);
    let ids = page["approvals"].as_array().unwrap().iter().map(|it| it["id"].as_str().unwrap().to_owned());
    (ids.collect(), page["next"].clone())
}

fn replays_unchanged(rig: &Rig) {
    rig.stop();
    assert_eq!(rig.folder.run("replay data --policy policy.yaml --json").json()["changed"], json!([]));
}

#[test]
fn an_agent_waits_for_the_decision_and_runs_the_stored_call_once() {
    let rig = start("");
    let task = rig.open("work");
    let id = asks(&rig, &task, "send", json!("eve"));
    assert_eq!(look(&rig, &task, &id, "?wait=0.05").send().expect(200)["state"], "pending");
    assert_eq!(run(&rig, &task, &id).expect(202)["approval"], id);

    let waiting = look(&rig, &task, &id, "?wait=60").begin();
    // A remembered value would let the call pass again, so only the run itself can keep it to once.
    answer(&rig, &id, json!({ "approve": true, "remember": "task", "by": "kim", "reason": "Eve is fine" }))
        .expect(200);
    let seen = waiting.finish().unwrap().expect(200);
    assert_eq!(
        seen,
        json!({ "id": id, "state": "approved", "reason": null, "expires_at": seen["expires_at"] })
    );
    assert_eq!(rig.tool.count(), 0);

    rig.restart();
    let statuses = in_parallel(8, |_| run(&rig, &task, &id).status);
    assert!(statuses.contains(&200) && statuses.iter().all(|it| [200, 409].contains(it)), "{statuses:?}");
    assert_eq!(run(&rig, &task, &id).expect(200)["outcome"], "completed");
    assert_eq!((rig.tool.count(), state(&rig, &id)), (1, json!("used")));
    assert_eq!(rig.tool.last().json(), json!({ "value": "eve" }));
    replays_unchanged(&rig);
}

#[test]
fn a_run_passes_every_gate_and_serves_only_its_own_task() {
    let rig = start("");
    let (task, other) = (rig.open("work"), rig.open("work"));
    let [first, second] = [1, 2].map(|n| asks(&rig, &task, "drop", json!(n)));
    for id in [&first, &second] {
        decide(&rig, id, true).expect(200);
    }
    assert_eq!(run(&rig, &other, &first).expect(404)["error"], "unknown_approval");
    assert_eq!(look(&rig, &other, &first, "").send().expect(404)["error"], "unknown_approval");
    assert_eq!(look(&rig, &task, &first, "?wait=soon").send().expect(400)["error"], "malformed");
    assert_eq!(rig.tool.count(), 0);

    task.call("drop", json!(1)).completed();
    assert!(run(&rig, &task, &first).expect(409)["message"].as_str().unwrap().contains("is used"));
    assert_eq!(run(&rig, &task, &second).expect(403)["reason"], "budget_spent");
    assert_eq!((rig.tool.count(), state(&rig, &second)), (1, json!("approved")));
}

#[test]
fn a_call_with_redacted_arguments_is_not_run_from_its_placeholders() {
    let rig = start("journal: { redact: [$.value] }");
    let task = rig.open("work");
    let id = asks(&rig, &task, "wipe", json!("secret"));
    decide(&rig, &id, true).expect(200);
    rig.restart();
    assert!(run(&rig, &task, &id).expect(409)["message"].as_str().unwrap().contains("redacted"));
    assert_eq!(rig.tool.count(), 0);
    task.call("wipe", json!("secret")).completed();
}

#[test]
fn the_agent_is_told_the_reason_for_a_denial() {
    let rig = start("");
    let task = rig.open("work");
    let id = asks(&rig, &task, "wipe", json!(1));
    answer(&rig, &id, json!({ "approve": false, "reason": "x".repeat(1025) })).expect(422);
    answer(&rig, &id, json!({ "approve": false, "reason": "Wipe only the cache." })).expect(200);
    assert_eq!(look(&rig, &task, &id, "").send().expect(200)["reason"], "Wipe only the cache.");
    let refusal = run(&rig, &task, &id).expect(403);
    assert_eq!(refusal["reason"], "approval_denied");
    assert!(refusal["message"].as_str().unwrap().ends_with("They said: Wipe only the cache."));
    assert_eq!(rig.tool.count(), 0);
}

#[test]
fn an_unused_approval_is_taken_back_with_what_it_remembered() {
    let rig = start("");
    let task = rig.open("work");
    let id = asks(&rig, &task, "send", json!("eve"));
    take_back(&rig, &id).expect(409);
    answer(&rig, &id, json!({ "approve": true, "remember": "task" })).expect(200);
    for _ in 0..2 {
        assert_eq!(take_back(&rig, &id).expect(200)["state"], "withdrawn");
    }
    rig.restart();
    assert!(run(&rig, &task, &id).expect(409)["message"].as_str().unwrap().contains("is withdrawn"));
    let again = asks(&rig, &task, "send", json!("eve"));
    assert_ne!(again, id);
    decide(&rig, &again, true).expect(200);
    run(&rig, &task, &again).expect(200);
    take_back(&rig, &again).expect(409);
    assert_eq!(rig.tool.count(), 1);
    replays_unchanged(&rig);
}

#[test]
fn a_decision_on_an_old_revision_changes_nothing_and_a_second_approver_learns_of_the_first() {
    let rig = start("");
    let task = rig.open("work");
    let id = asks(&rig, &task, "wipe", json!(1));
    let revision = || rig.control(&format!("GET /v1/approvals/{id}")).send().expect(200)["revision"].clone();
    let shown = revision();
    rig.control(&format!("POST /v1/tasks/{}/prompt", task.id))
        .json(&json!({ "text": "STOP" }))
        .send()
        .expect(200);
    let stale = answer(&rig, &id, json!({ "approve": true, "revision": shown })).expect(409);
    assert!(stale["message"].as_str().unwrap().contains("has written again"));
    assert_eq!(asks(&rig, &task, "wipe", json!(1)), id);

    answer(&rig, &id, json!({ "approve": true, "revision": revision(), "by": "kim" })).expect(200);
    let second = answer(&rig, &id, json!({ "approve": true, "by": "lee" })).expect(200);
    assert_eq!([&second["already_decided"], &second["by"]], [&json!(true), &json!("kim")]);
    assert!(
        answer(&rig, &id, json!({ "approve": false })).expect(409)["message"]
            .as_str()
            .unwrap()
            .contains("kim")
    );
}

#[test]
fn requests_are_listed_by_state_and_kind_in_pages() {
    let rig = start("");
    let tasks = [rig.open("work"), rig.open("work")];
    let all: Vec<_> = (0..5).map(|n| asks(&rig, &tasks[n % 2], "wipe", json!(n))).collect();
    let (first, next) = ids(&rig, "limit=2");
    // The page goes on from an entry that is no longer listed.
    decide(&rig, &first[1], false).expect(200);
    let (rest, end) = ids(&rig, &format!("limit=3&after={}", next.as_str().unwrap()));
    assert_eq!(([first, rest].concat(), end), (all.clone(), Value::Null));
    assert_eq!(ids(&rig, "state=denied&kind=work").0, all[1..2]);
    assert!(ids(&rig, "kind=play").0.is_empty());
    for query in ["state=open", "limit=0", "after=7"] {
        rig.control(&format!("GET /v1/approvals?{query}")).send().expect(400);
    }
}

#[test]
fn an_expired_request_says_so_and_runs_nothing() {
    let rig = start("approvals: { expires: 300ms }");
    let task = rig.open("work");
    let id = asks(&rig, &task, "wipe", json!(1));
    look(&rig, &task, &id, "?wait=60").send().expect(200);
    wait_until("the request to expire", || state(&rig, &id) == "expired");
    assert!(run(&rig, &task, &id).expect(409)["message"].as_str().unwrap().contains("is expired"));
    asks(&rig, &task, "wipe", json!(1));
    assert_eq!((ids(&rig, "state=expired").0[0].clone(), rig.tool.count()), (id, 0));
}

#[test]
#[ignore = "needs valkey-server"]
fn a_call_is_asked_decided_and_run_once_on_different_replicas() {
    let store = Store::start("");
    let [first, second] = replicas(POLICY, [&store.url(); 2]);
    let task = first.open("work");
    let id = asks(&first, &task, "send", json!("eve"));
    let waiting = look(&first, &task, &id, "?wait=60").begin();
    answer(&second, &id, json!({ "approve": true, "remember": "task" })).expect(200);
    assert_eq!(waiting.finish().unwrap().expect(200)["state"], "approved");
    in_parallel(8, |n| run([&first, &second][n % 2], &task, &id).status);
    assert_eq!(first.tool.count(), 1);
    assert_eq!(ids(&second, "state=used").0, [id]);
}

#[test]
fn a_wait_ends_when_the_task_is_handed_off() {
    let rig = start("");
    let task = rig.open("work");
    let id = asks(&rig, &task, "wipe", json!(1));
    let waiting = rig.agent(&format!("GET /v1/approvals/{id}?wait=3600")).bearer(&task.token).begin();
    // The wait must have begun before the handoff, and nothing shows when it has.
    std::thread::sleep(std::time::Duration::from_millis(300));
    for _ in 0..5 {
        task.refused("other", json!(1), "permission", "unknown_action");
    }
    assert_eq!(waiting.finish().unwrap().expect(200)["state"], "withdrawn");
}
