//! A task runs for a user, who has attributes, secrets, and budgets that outlast the task.

mod ledgers;
mod racing;
mod secrets;
mod stored;

use serde_json::{Value, json};

use crate::rig::{Answer, Rig, Task};

const POLICY: &str = r#"
version: 1
upstreams:
  shop: { http: "${TOOL_URL}" }
facts:
  orders: { upstream: shop, request: "GET /customers/{subject.id}/orders" }
tools:
  refund: { upstream: shop, request: POST /refund }
  mail: { upstream: shop, request: POST /mail }
  track: { upstream: shop, request: POST /track }
  save: {}
  credit: { upstream: shop, request: POST /credit }
tasks:
  support:
    max_blocked: none
    delegates: [support]
    allow:
      refund:
        args: { amount: any }
        max_total: { amount: { is: 500, across: subject, window: 24h } }
      mail: { args: { to: { any_of: [{ subject: email }, ask], as: email } } }
      track: { args: { order: { fact: orders } } }
      save: { args: { path: { under: { subject: home } } } }
      credit: { if: { cel: "subject.tier == 'gold'" }, args: { amount: { at_most: { subject: credit } } } }
"#;

fn open<'a>(rig: &'a Rig, subject: &str) -> Task<'a> {
    rig.open_with(json!({ "kind": "support", "subject": { "id": subject } }))
}

fn amount(amount: impl Into<Value>) -> Value {
    json!({ "amount": amount.into() })
}

#[test]
fn matchers_conditions_and_facts_read_the_subject() {
    let rig = Rig::start(POLICY);
    let subject = json!({ "id": "ann/1", "email": "ann@example.com", "tier": "gold", "credit": 20, "home": "/home/ann" });
    let (ann, bob) = (rig.open_with(json!({ "kind": "support", "subject": subject })), open(&rig, "bob"));
    ann.call("mail", json!({ "to": "Ann@Example.com" })).completed();
    ann.call("credit", amount(20)).completed();
    ann.refused("credit", amount(21), "permission", "argument_not_allowed");
    ann.call("save", json!({ "path": "/home/ann/notes" })).completed();
    bob.refused("save", json!({ "path": "/home/ann/notes" }), "permission", "argument_not_allowed");
    bob.waits("mail", json!({ "to": "ann@example.com" }));
    bob.waits("mail", json!({ "to": null }));
    bob.refused("credit", amount(1), "permission", "argument_not_allowed");

    rig.tool.on("GET /customers/bob/orders", Answer::json(json!([7])));
    bob.call("track", json!({ "order": 7 })).completed();
    let nobody = rig.open("support");
    nobody.refused("track", json!({ "order": 7 }), "permission", "fact_missing");
    assert_eq!(ann.outcome()["subject"], subject);
    rig.replays_as_it_ran(&[&ann, &bob, &nobody]);
}

#[test]
fn a_bad_subject_opens_no_task() {
    let rig = Rig::start(POLICY);
    let open = |subject: Value| {
        rig.control("POST /v1/tasks").json(&json!({ "kind": "support", "subject": subject })).send()
    };
    for subject in [json!({}), json!({ "id": 7 }), json!({ "id": " " }), json!({ "id": "x".repeat(257) })] {
        assert!(open(subject).error(422).contains("`subject` needs an `id`"));
    }
    assert!(open(json!({ "id": "a", "notes": "x".repeat(17_000) })).error(422).contains("16384 bytes"));
    open(json!("ann")).error(400);
    assert_eq!(rig.folder.events("open"), [json!(null); 0]);
}

#[test]
fn the_log_and_the_requests_can_be_filtered_by_subject() {
    let rig = Rig::start(POLICY);
    let (ann, bob) = (open(&rig, "ann"), open(&rig, "bob"));
    let child = ann.delegate(json!({ "kind": "support" }));
    let asked = child.waits("mail", json!({ "to": "x@example.com" }));
    bob.waits("mail", json!({ "to": "y@example.com" }));

    let listed = rig.control("GET /v1/approvals?subject=ann").send().expect(200);
    let [approval] = &listed["approvals"].as_array().unwrap()[..] else { panic!("{listed}") };
    assert_eq!([&approval["id"], &approval["subject"]], [&json!(asked), &json!({ "id": "ann" })]);
    let shown = rig.folder.run("log show data --subject ann");
    shown.exits(0).says("open support for ann").says("x@example.com");
    assert!(!shown.stdout.contains(&bob.id), "{}", shown.stdout);
    rig.folder.run("log export data --subject ann -o ann.jsonl").exits(0).says("tasks: 1");
    let trace = rig.folder.read("ann.jsonl");
    assert!(trace.contains(&child.id) && !trace.contains(&bob.id));
}

#[test]
fn a_value_that_is_remembered_for_a_subject_passes_in_their_other_tasks_only() {
    let rig = Rig::start(POLICY);
    let (to, remember) =
        (|| json!({ "to": "x@example.com" }), || json!({ "approve": true, "remember": "subject" }));
    let first = open(&rig, "ann");
    let taken_back = first.waits("mail", to());
    first.decide(&taken_back, remember()).expect(200);
    rig.control(&format!("DELETE /v1/approvals/{taken_back}")).send().expect(200);
    let second = open(&rig, "ann");
    second.decide(&second.waits("mail", to()), remember()).expect(200);
    second.close(json!({}));
    rig.restart();

    let (third, bob, nobody) = (open(&rig, "ann"), open(&rig, "bob"), rig.open("support"));
    third.call("mail", to()).completed();
    third.waits("mail", json!({ "to": "y@example.com" }));
    bob.waits("mail", to());
    assert!(nobody.decide(&nobody.waits("mail", to()), remember()).error(409).contains("has no subject"));
    rig.folder.run(&format!("log export data --task {} -o one.jsonl", third.id)).exits(0);
    let alone = rig.folder.run("replay one.jsonl --policy policy.yaml --json").json();
    assert_eq!([&alone["changed"], &alone["tasks"]], [&json!([]), &json!([third.outcome()])]);
}

#[test]
fn what_an_unused_approval_remembered_can_be_taken_back_after_the_messages_are_replaced() {
    let to = || json!({ "to": "x@example.com" });
    for remember in ["task", "subject"] {
        let rig = Rig::start(POLICY);
        let task = open(&rig, "ann");
        let id = task.waits("mail", to());
        task.decide(&id, json!({ "approve": true, "remember": remember })).expect(200);
        task.add_message(json!({ "text": "Stop", "replace": true })).expect(200);
        let card = || rig.control(&format!("GET /console/view/request?id={id}")).send().expect(200);
        assert!(card().to_string().contains("Take back"));
        for _ in 0..2 {
            rig.control(&format!("DELETE /v1/approvals/{id}")).send().expect(200);
        }
        assert!(!card().to_string().contains("Take back"));
        rig.restart();
        task.waits("mail", to());
        let other = open(&rig, "ann");
        other.waits("mail", to());
        rig.replays_as_it_ran(&[&task, &other]);
    }
}
