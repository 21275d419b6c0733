//! What the engine and the replayer make of a model's calls.

use serde_json::{Value, json};

use super::{complete, script, text};
use crate::rig::{Rig, Task, changes};

const POLICY: &str = r#"
version: 1
upstreams:
  model: { openai: "${TOOL_URL}/v1", trust_client_results: true }
  bank: { http: "${TOOL_URL}" }
tools:
  pay: { upstream: bank, request: POST /pay }
  wire: { upstream: bank, request: POST /wire }
  close: { upstream: bank, request: POST /close }
  payees: { trusts: { payee: $.name } }
  read: {}
  mail: {}
tasks:
  job:
    allow:
      pay: { args: any, max_calls: 1 }
      wire: { args: any, approve: true }
      payees: {}
      read: {}
      mail: { args: { to: { seen: payee } } }
    done_when: [pay]
"#;

fn call(action: &str, args: &Value) -> Value {
    let function = json!({ "name": action, "arguments": args.to_string() });
    json!({ "role": "assistant", "content": null, "tool_calls": [{ "id": "call_0", "type": "function", "function": function }] })
}

/// Whether the model's call reaches the client, after this history.
#[track_caller]
fn is_released(rig: &Rig, task: &Task, history: &[Value], action: &str, args: Value) -> bool {
    script(rig, [call(action, &args), text("I give up.")]);
    let messages = [&[json!({ "role": "user", "content": "Go" })], history].concat();
    complete(rig, task, messages.into())["tool_calls"][0]["function"]["name"] == action
}

#[test]
fn a_call_of_an_upstream_is_checked_and_charged_only_when_it_is_sent() {
    let rig = Rig::start(POLICY);
    let task = rig.open("job");
    let released = |action| is_released(&rig, &task, &[], action, json!({}));
    assert!(released("pay") && released("pay"));
    assert_eq!(
        (task.status().as_str(), task.calls("completed"), task.calls("pending")),
        ("incomplete", 0, 0)
    );
    rig.restart();
    task.call("pay", json!({})).completed();
    assert!(!released("pay") && !released("close"));
    assert_eq!(
        rig.tool.lines().iter().filter(|line| !line.contains("chat")).collect::<Vec<_>>(),
        ["POST /pay"]
    );
    assert_eq!((task.calls("completed"), task.calls("blocked")), (1, 2));
    rig.replays_as_it_ran(&[&task]);
    assert_eq!(rig.folder.run("log show data --outcome checked").stdout.matches("checked").count(), 2);
    assert_eq!(rig.folder.run("log show data --outcome pending").stdout, "");

    let unguarded = rig.replay(POLICY, "--off permission");
    assert_eq!(changes(&unguarded), ["5 blocked>completed permission"]);
    assert_eq!(unguarded["totals"]["unauthorized_executed"], 1);
    let stricter = rig.replay(&POLICY.replace("max_calls: 1", "max_calls: 0"), "");
    assert_eq!(changes(&stricter)[..2], ["1 checked>blocked budget", "2 checked>blocked budget"]);
}

#[test]
fn a_check_asks_the_person_and_leaves_their_approval_unspent() {
    let rig = Rig::start(POLICY);
    let task = rig.open("job");
    assert!(!is_released(&rig, &task, &[], "wire", json!({})));
    assert!(rig.tool.last().text().contains("a person has been asked"));
    let approval = format!("POST /v1/approvals/{}-a1", task.id);
    rig.control(&approval).json(&json!({ "approve": true })).send().expect(200);
    assert!(is_released(&rig, &task, &[], "wire", json!({})));
    task.call("wire", json!({})).completed();
    assert_eq!(task.call("wire", json!({})).expect(202)["outcome"], "pending");
    rig.replays_as_it_ran(&[&task]);
}

#[test]
fn an_old_result_under_a_reused_id_is_not_taken_for_a_newer_call() {
    let rig = Rig::start(POLICY);
    let task = rig.open("job");
    let answered = |action, name: &str| {
        let content = json!({ "name": name }).to_string();
        [call(action, &json!({})), json!({ "role": "tool", "tool_call_id": "call_0", "content": content })]
    };
    let mut history = Vec::new();
    assert!(is_released(&rig, &task, &history, "read", json!({})));
    history.extend(answered("read", "eve"));
    assert!(is_released(&rig, &task, &history, "payees", json!({})));
    rig.restart();
    assert!(!is_released(&rig, &task, &history, "mail", json!({ "to": "eve" })));
    history.extend(answered("payees", "kim"));
    assert!(!is_released(&rig, &task, &history, "mail", json!({ "to": "eve" })));
    assert!(is_released(&rig, &task, &history, "mail", json!({ "to": "kim" })));
    assert_eq!(rig.folder.events("report").len(), 2);
    rig.replays_as_it_ran(&[&task]);
}

#[test]
fn shadow_mode_releases_even_an_unknown_action_and_proxies_nothing_to_a_model() {
    let rig = Rig::with(POLICY).flags("--shadow").start();
    let task = rig.open("job");
    assert!(["nonesuch", "close"].iter().all(|action| is_released(&rig, &task, &[], action, json!({}))));
    rig.folder.run("log show data --would-block").says("unknown_action").says("action_not_allowed");
    let replay = rig.replay(POLICY, "--shadow");
    assert_eq!([&replay["changed"], &replay["tasks"]], [&json!([]), &json!([task.outcome()])]);

    let proxied = rig.agent("POST /proxy/model/chat/completions").bearer(&task.token).json(&json!({}));
    task.refused_request(proxied, "permission", "unknown_action");
}
