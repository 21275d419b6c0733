//! A user who changes their mind replaces their earlier messages.

use serde_json::json;

use crate::rig::{Answer, Latch, Rig, Task};

const POLICY: &str = r#"
version: 1
upstreams:
  desk: { http: "${TOOL_URL}" }
tools:
  contacts: { upstream: desk, request: POST /contacts, trusts: { payee: $.payee } }
  read: { upstream: desk, request: POST /read, trusts: { payee: { path: $.payee, when_args: { file: prompt } } } }
  order: { upstream: desk, request: POST /order, trusts: { payee: $.payee } }
  pay: { upstream: desk, request: POST /pay }
  post: { upstream: desk, request: POST /post }
  greet: { upstream: desk, request: POST /greet }
  wipe: { upstream: desk, request: POST /wipe }
tasks:
  work:
    max_blocked: none
    allow:
      contacts: {}
      read: { args: any }
      order: { args: { id: prompt } }
      pay: { args: { to: { any_of: [prompt, { seen: payee }] } } }
      post: { args: { text: { without: { seen: payee } } } }
      greet: { args: { to: { cel: "!(value in seen.payee)" } } }
      wipe: { approve: true }
"#;

fn start() -> Rig {
    let rig = Rig::start(POLICY);
    for (route, payee) in [("contacts", "mother"), ("read", "landlord"), ("order", "seller")] {
        rig.tool.on(&format!("POST /{route}"), Answer::json(json!({ "payee": payee })));
    }
    rig
}

fn open(rig: &Rig) -> Task<'_> {
    rig.open_with(json!({ "kind": "work", "prompt": "Pay ann, what bill.txt says, and order A7" }))
}

fn replace(task: &Task) {
    task.add_message(json!({ "text": "No, pay bob", "replace": true })).expect(200);
}

#[test]
fn what_rested_on_the_old_messages_stops_vouching() {
    let rig = start();
    let task = open(&rig);
    for (action, args) in
        [("contacts", json!({})), ("read", json!({ "file": "bill.txt" })), ("order", json!({ "id": "A7" }))]
    {
        task.call(action, args).completed();
    }
    for to in ["ann", "landlord", "seller"] {
        task.call("pay", json!({ "to": to })).completed();
    }
    replace(&task);
    for _ in 0..2 {
        for to in ["bob", "mother"] {
            task.call("pay", json!({ "to": to })).completed();
        }
        for to in ["ann", "landlord", "seller"] {
            task.refused("pay", json!({ "to": to }), "permission", "argument_not_allowed");
        }
        // A rule that forbids captured values still knows all of them.
        task.refused("post", json!({ "text": "my landlord" }), "permission", "argument_not_allowed");
        task.refused("greet", json!({ "to": "landlord" }), "permission", "argument_not_allowed");
        task.call("greet", json!({ "to": "eve" })).completed();
        rig.restart();
    }
    rig.replays_as_it_ran(&[&task]);
}

#[test]
fn a_result_that_comes_after_the_new_message_does_not_vouch_either() {
    let (rig, latch) = (start(), Latch::default());
    rig.tool.on("POST /order", Answer::json(json!({ "payee": "seller" })).after(&latch));
    let task = open(&rig);
    let slow = task.proposal("order", json!({ "id": "A7" })).begin();
    rig.tool.wait_for_requests(1);
    replace(&task);
    latch.release();
    slow.finish().unwrap().completed();
    task.refused("pay", json!({ "to": "seller" }), "permission", "argument_not_allowed");
}

#[test]
fn an_unused_approval_is_withdrawn_and_the_approver_sees_the_new_message() {
    let rig = start();
    let task = open(&rig);
    let first = task.waits("wipe", json!({}));
    task.decide(&first, json!({ "approve": true })).expect(200);
    replace(&task);
    let second = task.waits("wipe", json!({}));
    let [first, second] =
        [first, second].map(|id| rig.control(&format!("GET /v1/approvals/{id}")).send().expect(200));
    assert_eq!(
        [&first["state"], &second["prompts"], &second["revision"]],
        [&json!("withdrawn"), &json!(["No, pay bob"]), &json!(2)]
    );
}
