//! Labels and flows.

use serde_json::json;

use super::{asks, open, policy, remember};
use crate::rig::{Answer, Latch, Rig, changes};

fn with_flow(flow: &str) -> String {
    let tools =
        [("secret", "labels: [private]"), ("page", "labels: [untrusted]"), ("send", "labels: outbound")];
    policy(&tools, &format!("flows: [{flow}]\ntasks: {{ work: {{ allow: {{ '*': {{ args: any }} }} }} }}"))
}

#[test]
fn after_reading_a_secret_nothing_is_sent_out_and_the_secret_is_not_journaled() {
    let text = with_flow("{ after: private, to: outbound, then: refuse }");
    let (rig, latch) = (Rig::start(&text), Latch::default());
    rig.tool.on("POST /secret", Answer::json(json!("hunter2")).status(404).after(&latch));
    let (task, other) = (open(&rig, ""), open(&rig, ""));
    task.call("send", json!({})).completed();
    // The label comes with the admission, before any result, and stays although the call fails.
    let reading = task.proposal("secret", json!({})).begin();
    rig.tool.wait_for_requests(2);
    task.refused("send", json!({}), "permission", "flow_not_allowed");
    latch.release();
    reading.finish().unwrap().failed();
    rig.restart();
    task.refused("send", json!({}), "permission", "flow_not_allowed");
    other.call("send", json!({})).completed();
    assert_eq!(task.outcome()["labels"], json!(["outbound", "private"]));
    assert!(!rig.folder.stored().contains("hunter2"));

    rig.replays_as_it_ran(&[&task, &other]);
    assert_eq!(rig.replay(&text, "--off permission")["tasks"][0]["unauthorized_executed"], 2);
    let relabelled = rig.replay(&text.replace("after: private", "after: untrusted"), "");
    assert_eq!(changes(&relabelled).len(), 2);
}

#[test]
fn a_flow_asks_once_the_task_has_every_label_unless_all_its_exempting_arguments_match() {
    let unless = "{ to: prompt, via: any, cc: { any_of: [prompt], optional: true } }";
    let rig = Rig::start(&with_flow(&format!(
        "{{ after: [untrusted, private], to: send, then: ask, unless: {unless} }}"
    )));
    let task = open(&rig, "Tell kim");
    task.call("page", json!({})).completed();
    task.call("send", json!({ "to": "eve" })).completed();
    task.call("secret", json!({})).completed();
    task.call("send", json!({ "to": "kim", "via": "mail", "text": "hello" })).completed();
    for args in
        [json!({ "to": "kim" }), json!({ "via": "mail" }), json!({ "to": "kim", "via": "mail", "CC": "eve" })]
    {
        assert_eq!(asks(&rig, &task, "send", args)["doubts"], json!([]));
    }
    let waiting = asks(&rig, &task, "send", json!({ "to": "bob", "via": "mail" }));
    assert_eq!(waiting["doubts"], json!([{ "arg": "to", "origin": null }]));
    assert!(waiting["why"].as_str().unwrap().contains("`untrusted`, `private`"), "{waiting}");
    remember(&rig, &waiting);
    task.call("send", json!({ "to": "bob", "via": "chat" })).completed();
    asks(&rig, &task, "send", json!({ "to": "kim", "via": "chat", "cc": "bob" }));
    rig.replays_as_it_ran(&[&task]);
}
