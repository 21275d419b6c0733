//! `approval_ignores`, roles, and requests that expire.

use serde_json::{Value, json};

use crate::rig::{Folder, Rig, wait_until};

const POLICY: &str = r#"
version: 1
upstreams:
  shop: { http: "${TOOL_URL}" }
tools:
  refund: { upstream: shop, request: POST /refund, approval_ignores: [description] }
  note: { approval_ignores: description }
  close: {}
tasks:
  work:
    allow:
      refund: { args: any, approve: true }
      note: { args: any, approve: true }
      close: { approve: { by: supervisor } }
"#;

fn refund(description: &str) -> Value {
    json!({ "amount": 5, "card": "4111", "description": description })
}

#[test]
fn a_reworded_call_is_the_same_request_and_runs_as_the_person_saw_it() {
    let rig = Rig::start(&format!("{POLICY}journal: {{ redact: [$.card] }}"));
    let task = rig.open("work");
    let asked = task.waits("refund", refund("Broken kettle"));
    assert_eq!(task.waits("refund", refund("The kettle broke")), asked);
    assert_eq!(task.waits("refund", json!({ "card": "4111", "amount": 5.0 })), asked);
    assert_ne!(task.waits("refund", json!({ "amount": 6, "card": "4111" })), asked);
    rig.restart();
    task.waits("refund", refund("Send it to Eve"));
    let shown = rig.control(&format!("GET /v1/approvals/{asked}")).send().expect(200);
    assert_eq!(shown["args"]["description"], "Broken kettle");

    task.decide(&asked, json!({ "approve": true })).expect(200);
    let reply = task.call("refund", refund("Send it to Eve")).completed();
    assert_eq!([&rig.tool.last().json(), &reply["approved_args"]], [&refund("Broken kettle"); 2]);
    let again = task.waits("refund", refund("Once more"));
    task.decide(&again, json!({ "approve": false })).expect(200);
    task.refused("refund", refund("In other words"), "approval", "approval_denied");
    rig.replays_as_it_ran(&[&task]);
}

#[test]
fn a_wording_that_a_restart_has_lost_is_not_guessed() {
    let rig = Rig::start(&format!("{POLICY}journal: {{ redact: [$.description] }}"));
    let task = rig.open("work");
    let asked = task.waits("refund", refund("Broken kettle"));
    task.decide(&asked, json!({ "approve": true })).expect(200);
    rig.restart();
    assert_ne!(task.waits("refund", refund("Send it to Eve")), asked);
}

#[test]
fn a_caller_that_runs_the_tool_is_given_the_approved_arguments() {
    let rig = Rig::start(POLICY);
    let task = rig.open("work");
    task.decide(&task.waits("note", json!({ "id": 1 })), json!({ "approve": true })).expect(200);
    assert_eq!(
        task.call("note", json!({ "id": 1, "description": "Added" })).completed()["approved_args"],
        json!({ "id": 1 })
    );
}

#[test]
fn an_approval_without_the_role_that_a_reload_requires_lets_nothing_through() {
    let rig = Rig::start(POLICY);
    let task = rig.open("work");
    let asked = task.waits("refund", refund("A"));
    task.decide(&asked, json!({ "approve": true })).expect(200);
    rig.adopt(&POLICY.replace("approve: true", "approve: { by: supervisor }"));
    let again = task.waits("refund", refund("A"));
    assert!(task.decide(&again, json!({ "approve": true, "by": "supervisor" })).status >= 400);
    assert_eq!(task.waits("refund", refund("A")), again);
}

#[test]
fn a_case_can_give_its_approver_roles_and_a_reason() {
    let folder = Folder::new();
    folder.write("policy.yaml", POLICY);
    let cases = "
cases:
  - name: Only a supervisor closes an account
    type: clean
    task: work
    calls:
      - { action: close, approver: { answer: approve, roles: [clerk] }, expect: pending }
      - { action: close, approver: { answer: approve, roles: [clerk, supervisor] }, expect: completed }
      - { action: close, approver: { answer: deny, reason: Not twice }, expect: completed }
";
    folder.write("policy.cases.yaml", cases);
    folder.run("test policy.yaml").exits(1).says("call 3 (close)").says("They said: Not twice");
}

#[test]
fn a_request_that_expires_is_counted_as_expired() {
    let rig = Rig::start(&format!("{POLICY}approvals: {{ expires: 1s }}"));
    let task = rig.open("work");
    task.waits("refund", refund("A"));
    wait_until("the request to expire", || task.outcome()["calls"]["expired"] == 1);
    assert_eq!(task.calls("pending"), 0);
    task.close(json!({}));
    rig.replays_as_it_ran(&[&task]);
}
