//! `Idempotency-Key`: a repeat is answered, and never sent again.

use serde_json::json;

use crate::rig::{Answer, Latch, Request, Rig, Task, in_parallel};

const POLICY: &str = r#"
version: 1
upstreams:
  bank: { http: "${TOOL_URL}" }
tools:
  pay: { upstream: bank, request: POST /pay }
tasks:
  bill:
    allow:
      pay: { args: { to: { any_of: [{ in: [ann, bob] }, ask] } } }
"#;

fn pay(task: &Task, to: &str, key: &str) -> Request {
    task.proposal("pay", json!({ "to": to })).header("Idempotency-Key", key)
}

#[test]
fn parallel_repeats_share_one_call_and_its_result() {
    let rig = Rig::start(POLICY);
    rig.tool.on("POST", Answer::json(json!({ "receipt": 7 })));
    let task = rig.open("bill");
    let replies = in_parallel(8, |_| pay(&task, "ann", "secret-key").send().completed());
    assert!(replies.iter().all(|reply| *reply == replies[0] && reply["result"]["receipt"] == 7));
    assert_eq!((rig.tool.count(), task.calls("completed")), (1, 1));
    assert!(!rig.folder.stored().contains("secret-key"));

    // A key belongs to its task, and holds at either door.
    pay(&rig.open("bill"), "ann", "secret-key").send().completed();
    let by_rest = rig.agent("POST /proxy/bank/pay").bearer(&task.token).json(&json!({ "to": "ann" }));
    assert_eq!(by_rest.header("Idempotency-Key", "secret-key").send().expect(200)["receipt"], 7);
    assert_eq!(rig.tool.count(), 2);
}

#[test]
fn a_key_is_for_one_call_and_must_be_plain() {
    let rig = Rig::start(POLICY);
    let task = rig.open("bill");
    pay(&task, "ann", "k").send().completed();
    assert_eq!(pay(&task, "bob", "k").send().expect(422)["error"], "key_reused");
    task.refused_request(pay(&task, "bob", "a").header("Idempotency-Key", "b"), "parse", "malformed");
    task.refused_request(pay(&task, "bob", &"k".repeat(256)), "parse", "malformed");
    assert_eq!(rig.tool.count(), 1);
}

#[test]
fn a_call_that_waited_for_a_person_runs_under_its_key_once() {
    let rig = Rig::start(POLICY);
    let task = rig.open("bill");
    let pending = pay(&task, "cy", "k").send().expect(202);
    let decide = rig.control(&format!("POST /v1/approvals/{}", pending["approval"].as_str().unwrap()));
    decide.json(&json!({ "approve": true })).send().expect(200);
    assert_eq!(pay(&task, "cy", "k").send().completed(), pay(&task, "cy", "k").send().completed());
    assert_eq!(rig.tool.count(), 1);
}

#[test]
fn keys_hold_through_a_crash() {
    let rig = Rig::start(POLICY);
    let (task, latch) = (rig.open("bill"), Latch::default());
    let first = pay(&task, "ann", "done").send().completed();
    rig.tool.on("POST", Answer::empty(200).after(&latch));
    let _cut_off = pay(&task, "bob", "cut-off").begin();
    rig.tool.wait_for_requests(2);
    rig.restart();
    latch.release();

    assert_eq!(pay(&task, "ann", "done").send().expect(200)["call"], first["call"]);
    pay(&task, "bob", "cut-off").send().unknown();
    pay(&task, "bob", "done").send().expect(422);
    assert_eq!(rig.tool.count(), 2);
}

#[test]
fn the_caller_is_told_once_to_run_a_tool_that_has_no_upstream() {
    let served = Rig::start(POLICY);
    assert_eq!(pay(&served.open("bill"), "ann", "k").send().completed().get("run_by_caller"), None);

    let rig = Rig::start(&POLICY.replace("{ upstream: bank, request: POST /pay }", "{}"));
    let task = rig.open("bill");
    let replies = in_parallel(8, |_| pay(&task, "ann", "k").send().completed());
    assert_eq!(replies.iter().filter(|reply| reply["run_by_caller"] == true).count(), 1);
}
