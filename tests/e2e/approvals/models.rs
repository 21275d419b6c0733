//! A model's call that waits for a person. `tests/llm` covers each API with the providers' own SDKs.

use serde_json::{Value, json};

use super::waiting::asked;
use super::{decide, listed};
use crate::replicas::replicas;
use crate::replicas::store::Store;
use crate::rig::{Answer, Request, Rig, Task, wait_until};

pub(super) const POLICY: &str = r#"version: 1
upstreams: { bank: { http: "${TOOL_URL}" }, gpt: { openai: "${TOOL_URL}/v1" } }
tools: { wipe: { upstream: bank, request: POST /wipe }, refund: {}, shell: {} }
tasks:
  work:
    allow:
      wipe: { args: any, approve: true }
      refund: { args: any, approve: true }
      shell:
        - { args: { command: { is: ls -l }, folder: any } }
        - { args: any, approve: true }
"#;

pub(super) fn calling(calls: &[(&str, Value)]) -> Answer {
    let call = |(n, (name, args)): (usize, &(&str, Value))| json!({ "id": format!("call_{n}"), "function": { "name": name, "arguments": args.to_string() } });
    let calls: Value = calls.iter().enumerate().map(call).collect();
    Answer::json(
        json!({ "choices": [{ "message": { "tool_calls": calls }, "finish_reason": "tool_calls" }] }),
    )
}

/// The user and the model take turns in `said`.
pub(super) fn chat(rig: &Rig, task: &Task, said: &[&str]) -> Request {
    let roles = ["user", "assistant"].into_iter().cycle();
    let messages: Value = roles.zip(said).map(|(role, it)| json!({ "role": role, "content": it })).collect();
    let tools =
        ["refund", "wipe", "shell"].map(|name| json!({ "type": "function", "function": { "name": name } }));
    let body = json!({ "messages": messages, "tools": tools });
    rig.agent("POST /llm/gpt/v1/chat/completions").bearer(&task.token).json(&body)
}

/// The arguments of the calls that the client gets when the model makes these.
fn released(rig: &Rig, task: &Task, calls: &[(&str, Value)]) -> Vec<Value> {
    rig.tool.on("POST /v1/chat", calling(calls));
    arguments(&chat(rig, task, &["Do it."]).send().expect(200))
}

fn arguments(reply: &Value) -> Vec<Value> {
    let calls = reply["choices"][0]["message"]["tool_calls"].as_array().into_iter().flatten();
    calls.map(|call| call["function"]["arguments"].as_str().unwrap().parse().unwrap()).collect()
}

fn refund(order: u64, note: &str) -> (&'static str, Value) {
    ("refund", json!({ "order": order, "note": note }))
}

#[test]
fn the_approved_call_outlasts_a_restart() {
    let rig = Rig::start(POLICY);
    let (task, shown) = (rig.open("work"), refund(1, "The mug broke"));
    assert!(released(&rig, &task, std::slice::from_ref(&shown)).is_empty());
    decide(&rig, &asked(&rig), true).expect(200);
    rig.kill();
    rig.restart();
    assert_eq!(released(&rig, &task, &[refund(1, "A broken mug")]), [shown.1]);
    assert!(rig.tool.last().text().contains("The mug broke"));
    assert_eq!((task.calls("completed"), listed(&rig).len()), (1, 0));
    rig.replays_as_it_ran(&[&task]);
}

#[test]
#[ignore = "needs valkey-server"]
fn another_replica_releases_the_approved_call() {
    let store = Store::start("");
    let [a, b] = replicas(POLICY, [&store.url(); 2]);
    let (task, shown) = (a.open("work"), refund(1, "The mug broke"));
    assert!(released(&a, &task, std::slice::from_ref(&shown)).is_empty());
    decide(&a, &asked(&a), true).expect(200);
    a.tool.on("POST /v1/chat", calling(&[refund(1, "A broken mug")]));
    assert_eq!(arguments(&chat(&b, &task, &["Do it."]).send().expect(200)), [shown.1]);
    assert!(released(&a, &task, &[refund(1, "A broken mug")]).is_empty());
}

#[test]
fn a_call_that_is_not_a_rewording_is_decided_as_itself() {
    let rig = Rig::start(POLICY);
    let task = rig.open("work");
    let shell = |command| ("shell", json!({ "command": command, "folder": "tmp" }));
    assert!(released(&rig, &task, &[refund(1, "The mug broke"), shell("rm -r old")]).is_empty());
    for request in listed(&rig) {
        decide(&rig, request["id"].as_str().unwrap(), true).expect(200);
    }
    assert_eq!(released(&rig, &task, &[refund(2, "The mug broke"), shell("ls -l")]), [shell("ls -l").1]);
    let both = [refund(1, "The plate too"), refund(1, "The mug broke")];
    assert_eq!(released(&rig, &task, &both), [both[1].1.clone()]);
    let waiting: Vec<_> = listed(&rig).iter().map(|it| it["args"].clone()).collect();
    assert_eq!(waiting, [refund(2, "The mug broke").1, both[0].1.clone()]);
}

#[test]
fn approval_ignores_says_exactly_what_may_be_reworded() {
    let rig = Rig::start(&POLICY.replace("refund: {}", "refund: { approval_ignores: [tag] }"));
    let (task, call) =
        (rig.open("work"), |tag, note| ("refund", json!({ "order": 1, "tag": tag, "note": note })));
    assert!(released(&rig, &task, &[call("mug", "It broke")]).is_empty());
    decide(&rig, &asked(&rig), true).expect(200);
    assert!(released(&rig, &task, &[call("mug", "It is broken")]).is_empty());
    assert_eq!(released(&rig, &task, &[call("cup", "It broke")]), [call("mug", "It broke").1]);
    assert!(released(&rig, &task, &[call("cup", "It broke")]).is_empty());
}

#[test]
fn a_tool_behind_the_guard_uses_the_approval_when_the_client_sends_the_call() {
    let rig = Rig::start(POLICY);
    let (task, wipe) = (rig.open("work"), |why| ("wipe", json!({ "disk": 1, "why": why })));
    assert!(released(&rig, &task, &[wipe("It is full")]).is_empty());
    decide(&rig, &asked(&rig), true).expect(200);
    let [args] = released(&rig, &task, &[wipe("No room is left")]).try_into().unwrap();
    task.call("wipe", args).completed();
    assert_eq!(rig.tool.last().json(), wipe("It is full").1);
}

#[test]
fn a_held_reply_asks_about_all_of_its_calls_at_once_and_holds_no_released_call() {
    let rig = Rig::start(&format!("{POLICY}approvals: {{ wait: 10m }}"));
    let (task, calls) = (rig.open("work"), [refund(1, ""), refund(2, "")]);
    rig.tool.on("POST /v1/chat", calling(&calls));
    let held = chat(&rig, &task, &["Do it."]).begin();
    wait_until("both requests", || listed(&rig).len() == 2);
    decide(&rig, &asked(&rig), true).expect(200);
    assert_eq!(task.calls("completed"), 0);
    decide(&rig, &asked(&rig), false).expect(200);
    assert_eq!(arguments(&held.finish().unwrap().expect(200)), [calls[0].1.clone()]);

    let listing = ("shell", json!({ "command": "ls -l", "folder": "tmp" }));
    assert_eq!(released(&rig, &task, &[listing.clone(), refund(3, "")]), [listing.1]);
    assert_eq!(listed(&rig).len(), 1);
}
