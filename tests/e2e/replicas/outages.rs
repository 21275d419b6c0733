//! A store that is lost, full, or has lost data; and a replica that does not learn what the store did.

use serde_json::json;

use super::store::{Line, Store};
use super::{POLICY, at, pay, replay_as_one, replicas, wait_until_ready};
use crate::rig::{Answer, Latch, wait_until};

#[test]
#[ignore = "needs valkey-server"]
fn a_lost_store_gives_503_and_the_guard_recovers_by_itself() {
    let store = Store::start("--appendfsync always");
    let [rig] = replicas(POLICY, [&store.url()]);
    let (task, latch) = (rig.open("bill"), Latch::default());
    rig.tool.on("POST", Answer::empty(200).after(&latch));
    let under_way = pay(&task, "ann", 60.0).begin();
    rig.tool.wait_for_requests(1);
    store.kill();
    latch.release();
    under_way.finish().unwrap().completed();

    assert_eq!(pay(&task, "ann", 1.0).send().expect(503)["error"], "unrecorded");
    rig.control("POST /v1/tasks").json(&json!({ "kind": "bill" })).send().expect(503);
    rig.control("GET /v1/approvals").send().expect(503);
    assert_eq!(rig.control("GET /readyz").send().expect(503)["message"], "the shared store does not answer");
    assert_eq!((rig.metric("taskgate_store_up", &[]), rig.tool.count()), (0.0, 1));

    store.restart();
    wait_until_ready(&rig);
    wait_until("the late result", || task.calls("completed") == 1);
    pay(&task, "ann", 60.0).send().blocked("budget", "budget_spent");
    pay(&task, "ann", 40.0).send().completed();
    assert_eq!((rig.metric("taskgate_store_up", &[]), rig.tool.count()), (1.0, 2));
    replay_as_one(&[&rig], &[&task]);
}

#[test]
#[ignore = "needs valkey-server"]
fn a_store_that_hangs_or_is_full_lets_nothing_through() {
    let store = Store::start("");
    let [rig] = replicas(POLICY, [&store.url()]);
    let task = rig.open("bill");
    for (fault, cure) in
        [("CLIENT PAUSE 20000 WRITE", "CLIENT UNPAUSE"), ("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0")]
    {
        store.ask::<()>(&fault.split(' ').collect::<Vec<_>>());
        pay(&task, "ann", 1.0).send().expect(503);
        store.ask::<()>(&cure.split(' ').collect::<Vec<_>>());
        wait_until_ready(&rig);
    }
    assert_eq!(rig.tool.count(), 0);
    wait_until("nothing to be under way", || task.calls("pending") == 0);
    pay(&task, "ann", 100.0).send().completed();
}

#[test]
#[ignore = "needs valkey-server"]
fn a_call_whose_append_got_no_answer_is_never_sent_and_is_refunded() {
    let store = Store::start("");
    let line = Line::to(&store);
    let [a, b] = replicas(POLICY, [&line.url, &store.url()]);
    let task = a.open("bill");
    line.break_at_next_call();
    pay(&task, "ann", 100.0).send().expect(503);
    let there = at(&b, &task);
    wait_until("the charge", || there.calls("pending") == 1);
    line.mend();
    wait_until("the refund", || there.calls("failed") == 1 && a.folder.events("result").len() == 1);
    assert_eq!(a.folder.events("call")[0]["proposal"]["args"]["to"], "ann", "the journal has the arguments");
    assert_eq!(a.tool.count(), 0);
    pay(&there, "ann", 100.0).send().completed();
    replay_as_one(&[&a, &b], &[&there]);
}

#[test]
#[ignore = "needs valkey-server"]
fn a_decision_that_the_store_does_not_confirm_is_unknown_until_it_is_repeated() {
    let store = Store::start("");
    let [a, b] = replicas(POLICY, [&store.url(); 2]);
    let task = a.open("bill");
    let id = pay(&task, "eve", 1.0).send().expect(202)["approval"].as_str().unwrap().to_owned();
    for (method, state) in [("POST", "approved"), ("DELETE", "withdrawn")] {
        let request = || a.control(&format!("{method} /v1/approvals/{id}")).json(&json!({ "approve": true }));
        store.ask::<()>(&["CLIENT", "PAUSE", "20000", "WRITE"]);
        for _ in 0..2 {
            assert_eq!(request().send().expect(503)["error"], "outcome_unknown");
        }
        store.ask::<()>(&["CLIENT", "UNPAUSE"]);
        [&a, &b].into_iter().for_each(wait_until_ready);
        request().send().expect(200);
        assert_eq!(b.control(&format!("GET /v1/approvals/{id}")).send().expect(200)["state"], state);
    }
    pay(&task, "eve", 1.0).send().expect(202);
    assert_eq!((a.folder.events("approval").len(), a.tool.count()), (2, 0));
}

#[test]
#[ignore = "needs valkey-server"]
fn a_decision_whose_answer_is_lost_is_not_reported_as_failed() {
    let store = Store::start("");
    let line = Line::to(&store);
    let [a, b] = replicas(POLICY, [&line.url, &store.url()]);
    let task = a.open("bill");
    let id = pay(&task, "eve", 1.0).send().expect(202)["approval"].as_str().unwrap().to_owned();
    let approve =
        || a.control(&format!("POST /v1/approvals/{id}")).json(&json!({ "approve": true, "by": "Ann" }));
    line.break_at_next_decision();
    assert_eq!(approve().send().expect(503)["error"], "outcome_unknown");
    assert_eq!(b.control(&format!("GET /v1/approvals/{id}?wait=20")).send().expect(200)["state"], "approved");
    pay(&at(&b, &task), "eve", 1.0).send().completed();
    assert_eq!(approve().send().expect(503)["error"], "outcome_unknown");
    line.mend();
    wait_until_ready(&a);
    let repeated = approve().send().expect(404);
    assert_eq!([&repeated["state"], &repeated["by"]], ["used", "Ann"]);
    assert_eq!((a.folder.events("approval").len(), a.tool.count()), (1, 1));
}

#[test]
#[ignore = "needs valkey-server"]
fn a_restart_adds_to_the_journal_what_only_the_store_has() {
    let store = Store::start("");
    let line = Line::to(&store);
    let [a, b] = replicas(POLICY, [&line.url, &store.url()]);
    let task = a.open("bill");
    line.break_at_next_call();
    pay(&task, "ann", 60.0).send().expect(503);
    a.kill();
    let there = at(&b, &task);
    wait_until("the charge", || there.calls("pending") + there.calls("unknown") == 1);
    pay(&there, "ann", 60.0).send().blocked("budget", "budget_spent");
    assert_eq!(a.folder.events("call").len(), 0);
    line.mend();
    a.restart();
    a.restart();
    assert_eq!((a.folder.events("open").len(), a.folder.events("call").len()), (1, 1));
    assert_eq!(a.folder.events("call")[0]["redacted"], json!([""]), "the store did not have the arguments");
    wait_until("the call to be given up", || there.calls("unknown") == 1);
    wait_until("its record", || a.folder.events("result").len() + b.folder.events("result").len() == 1);
    assert_eq!(a.tool.count(), 0);
    replay_as_one(&[&a, &b], &[&there]);
}

#[test]
#[ignore = "needs valkey-server"]
fn a_task_whose_events_the_store_has_lost_is_ended() {
    let store = Store::start("--appendonly no");
    let [a, b] = replicas(POLICY, [&store.url(); 2]);
    assert!(a.log().contains("appendonly no"));
    let (cut, flushed) = (a.open("bill"), a.open("bill"));
    pay(&cut, "ann", 100.0).send().completed();
    store.ask::<()>(&["LTRIM", &format!("taskgate:v1:task:{}", cut.id), "0", "0"]);
    pay(&cut, "ann", 100.0).send().expect(401);
    pay(&at(&b, &cut), "ann", 100.0).send().expect(401);
    store.ask::<()>(&["FLUSHALL"]);
    pay(&flushed, "ann", 1.0).send().expect(401);
    assert_eq!(a.tool.count(), 1);
}

#[test]
#[ignore = "needs valkey-server"]
fn an_event_of_a_later_format_stops_only_its_own_task() {
    let store = Store::start("");
    let [rig] = replicas(POLICY, [&store.url()]);
    let (newer, plain) = (rig.open("bill"), rig.open("bill"));
    store.ask::<()>(&["RPUSH", &format!("taskgate:v1:task:{}", newer.id), r#"{"v":2}"#]);
    pay(&newer, "ann", 1.0).send().expect(503);
    assert_eq!(rig.tool.count(), 0);
    pay(&plain, "ann", 1.0).send().completed();
}

#[test]
#[ignore = "needs valkey-server"]
fn an_error_on_one_key_fails_only_its_task() {
    let store = Store::start("");
    let [a, b] = replicas(POLICY, [&store.url(); 2]);
    let brief = json!({ "kind": "bill", "ttl_seconds": 3 });
    // The second broken task is due first, so expiry has to get past it.
    let (broken, plain) = ([a.open("bill"), a.open_with(brief.clone())], a.open("bill"));
    pay(&broken[0], "eve", 1.0).send().expect(202);
    for task in &broken {
        store.ask::<()>(&["SET", &format!("taskgate:v1:task:{}", task.id), "not a list"]);
    }
    let expiring = a.open_with(brief);
    let is_closed = |rig: &crate::rig::Rig| !rig.folder.events("close").is_empty();
    wait_until("a task to expire", || is_closed(&a) || is_closed(&b));
    assert_eq!(expiring.status(), "incomplete");

    for (served, rig) in [&a, &b].into_iter().enumerate() {
        assert_eq!(pay(&at(rig, &broken[0]), "ann", 1.0).send().expect(503)["error"], "unrecorded");
        assert_eq!(a.tool.count(), served);
        rig.control("GET /readyz").send().expect(200);
        assert_eq!(rig.control("GET /v1/tasks").send().expect(200)["tasks"], json!([plain.outcome()]));
        rig.control("GET /v1/approvals").send().expect(200);
        pay(&at(rig, &plain), "ann", 1.0).send().completed();
        assert!(!rig.log().contains("the store is lost"));
    }
}
