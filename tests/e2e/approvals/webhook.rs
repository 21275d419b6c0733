//! What the webhook is told. `tests/test_webhook.py` checks its signature.

use serde_json::{Value, json};

use super::{POLICY, decide, pending, start};
use crate::replicas::store::{Line, Store};
use crate::replicas::{replicas, wait_until_ready};
use crate::rig::{Rig, wait_until};

const HOOK: &str = "upstream: bank, request: POST /hook";
const ALL_EVENTS: &str = "events: [requested, approved, denied, withdrawn, expired]";

fn heard(rig: &Rig) -> Vec<Value> {
    rig.tool.received().iter().filter(|it| it.line == "POST /hook").map(|it| it.json()).collect()
}

/// Waits for as many messages about this request as there are events, and requires that they are those.
#[track_caller]
fn hears(rig: &Rig, id: &str, events: &[&str]) {
    let about = || heard(rig).into_iter().filter(|it| it["id"] == id);
    wait_until("the announcements", || about().count() >= events.len());
    let mut types: Vec<_> = about().map(|it| it["type"].as_str().unwrap().to_owned()).collect();
    types.sort();
    assert_eq!(types, events.iter().map(|event| format!("approval.{event}")).collect::<Vec<_>>());
}

#[test]
fn a_webhook_that_names_no_events_hears_only_of_requests() {
    let rig = start(&format!("approvals: {{ webhook: {{ {HOOK} }} }}"));
    let task = rig.open("work");
    let first = pending(&task.call("wipe", json!(1)));
    decide(&rig, &first, true).expect(200);
    hears(&rig, &pending(&task.call("wipe", json!(2))), &["requested"]);
    hears(&rig, &first, &["requested"]);
    assert_eq!(rig.tool.last().header("webhook-signature"), None);
}

#[test]
fn each_decision_and_withdrawal_is_announced_once() {
    let rig = start(&format!("approvals: {{ webhook: {{ {HOOK}, {ALL_EVENTS} }} }}"));
    let task = rig.open_with(json!({ "kind": "work", "subject": { "id": "u1", "plan": "classified" } }));
    let [approved, denied, closed] = [1, 2, 3].map(|disk| pending(&task.call("wipe", json!(disk))));
    for _ in 0..2 {
        decide(&rig, &approved, true).expect(200);
    }
    for _ in 0..2 {
        rig.control(&format!("DELETE /v1/approvals/{approved}")).send().expect(200);
    }
    let denial = json!({ "approve": false, "by": "kim", "reason": "Too risky" });
    rig.control(&format!("POST /v1/approvals/{denied}")).json(&denial).send().expect(200);
    let unneeded = pending(&task.call("send", json!("classified")));
    task.add_message(json!({ "text": "Send classified" })).expect(200);
    task.call("send", json!("classified")).completed();
    hears(&rig, &unneeded, &["requested", "withdrawn"]);
    task.close(json!({}));
    hears(&rig, &closed, &["requested", "withdrawn"]);
    hears(&rig, &approved, &["approved", "requested", "withdrawn"]);
    hears(&rig, &denied, &["denied", "requested"]);
    let denial = heard(&rig).into_iter().find(|it| it["type"] == "approval.denied").unwrap();
    assert_eq!(
        json!([denial["task"], denial["subject"], denial["action"], denial["by"], denial["reason"]]),
        json!([task.id, "u1", "wipe", "kim", "Too risky"])
    );
    assert!(!json!(heard(&rig)).to_string().contains("classified"));
}

#[test]
#[ignore = "needs valkey-server"]
fn a_decision_at_another_replica_is_announced_once_and_does_not_expire() {
    let store = Store::start("");
    let policy = format!("{POLICY}approvals: {{ expires: 3s, webhook: {{ {HOOK}, {ALL_EVENTS} }} }}");
    let [a, b] = replicas(&policy, [&store.url(); 2]);
    let task = a.open("work");
    let [decided, ignored] = [1, 2].map(|disk| pending(&task.call("wipe", json!(disk))));
    decide(&b, &decided, false).expect(200);
    decide(&a, &decided, false).expect(200);
    hears(&a, &ignored, &["expired", "requested"]);
    hears(&a, &decided, &["denied", "requested"]);
}

#[test]
#[ignore = "needs valkey-server"]
fn a_decision_whose_outcome_was_unknown_is_announced_if_the_store_has_it() {
    let store = Store::start("");
    let line = Line::to(&store);
    let policy = format!("{POLICY}approvals: {{ webhook: {{ {HOOK}, {ALL_EVENTS} }} }}");
    let [rig] = replicas(&policy, [&line.url]);
    let task = rig.open("work");
    let [stored, unsent] = [1, 2].map(|disk| pending(&task.call("wipe", json!(disk))));
    line.break_at_next_decision();
    for id in [&stored, &unsent] {
        assert_eq!(decide(&rig, id, true).expect(503)["error"], "outcome_unknown");
    }
    line.mend();
    wait_until_ready(&rig);
    hears(&rig, &stored, &["approved", "requested"]);
    hears(&rig, &unsent, &["requested"]);
}

#[test]
fn a_request_that_nobody_decides_is_announced_as_expired() {
    let rig = start(&format!("approvals: {{ expires: 100ms, webhook: {{ {HOOK}, events: [expired] }} }}"));
    hears(&rig, &pending(&rig.open("work").call("wipe", json!(1))), &["expired"]);
}

#[test]
fn a_bad_setting_stops_the_start_and_no_error_shows_the_secret() {
    let with_secret = "secret: '${HOOK_SECRET}'";
    for (setting, secret, error) in [
        (with_secret, "whsec_dG9vIHNob3J0", "at least 24 bytes"),
        (with_secret, "whsec_this-is-not-base64-although-it-is-long-enough", "at least 24 bytes"),
        (with_secret, " ", "at least 24 bytes"),
        ("secret: '${NO_SUCH_SECRET}'", "whsec_unused", "`NO_SUCH_SECRET` is not set"),
        ("events: [aproved]", "whsec_unused", "`approved`"),
        ("events: []", "whsec_unused", "at least one event"),
    ] {
        let policy = format!("{POLICY}approvals: {{ webhook: {{ {HOOK}, {setting} }} }}");
        let run = Rig::with(&policy).env("HOOK_SECRET", secret).start_fails();
        assert!(run.stderr.contains(error), "{}", run.stderr);
        assert!(secret.strip_prefix("whsec_").is_none_or(|key| !run.stderr.contains(key)), "{}", run.stderr);
    }
}
