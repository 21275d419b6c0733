//! The turns that a client did not see are stored with the task, and nowhere in the clear.

use serde_json::{Value, json};

use super::{CHAT, ask};
use crate::replicas::store::Store;
use crate::replicas::{at, replicas};
use crate::rig::{Answer, Rig, Task};

const POLICY: &str = r#"
version: 1
upstreams:
  gpt: { openai: "${TOOL_URL}/v1" }
tools: { send: {} }
tasks:
  mail:
    allow:
      send: { args: { to: { any_of: [{ is: ann }, { all_of: [{ is: bob }, ask] }] }, text: any } }
    max_blocked: none
journal: { redact: [$.text] }
"#;
const SECRET: &str = "the PIN is 4711";

/// The model calls `send` unless it has just had a result. Each request takes 100 tokens, and 15 for each later message.
fn script(rig: &Rig, to: &'static str) {
    rig.tool.script("POST", move |request| {
        let messages = request.json()["messages"].as_array().unwrap().clone();
        let function =
            json!({ "name": "send", "arguments": json!({ "to": to, "text": SECRET }).to_string() });
        let message = match messages.last().unwrap()["content"].as_str().unwrap() {
            "Write." => json!({ "tool_calls": [{ "id": "call_0", "function": function }] }),
            _ => json!({ "content": "Not yet." }),
        };
        let usage = json!({ "prompt_tokens": 85 + 15 * messages.len(), "completion_tokens": 7 });
        Answer::json(json!({ "choices": [{ "message": message }], "usage": usage }))
    });
}

/// Sends a history of this many turns, in each of which the model said the same.
fn converse(rig: &Rig, task: &Task, turns: usize) -> Value {
    let turn = [
        json!({ "role": "assistant", "content": "Not yet." }),
        json!({ "role": "user", "content": "Go on." }),
    ];
    let later = turn.iter().cycle().take(2 * turns).cloned();
    let messages: Value =
        std::iter::once(json!({ "role": "user", "content": "Write." })).chain(later).collect();
    let tools = json!([{ "type": "function", "function": { "name": "send" } }]);
    ask(rig, task, CHAT, json!({ "messages": messages, "tools": tools })).send().expect(200)
}

fn last_seen(rig: &Rig) -> Vec<Value> {
    rig.tool.last().json()["messages"].as_array().unwrap().clone()
}

/// Runs a conversation with a call that waits and a note about its denial. Returns what the provider last saw.
fn converse_until_noted(rig: &Rig, task: &Task) -> Vec<Value> {
    script(rig, "bob");
    converse(rig, task, 0);
    let waiting = rig.control("GET /v1/approvals").send().expect(200);
    task.decide(waiting["approvals"][0]["id"].as_str().unwrap(), json!({ "approve": false })).expect(200);
    converse(rig, task, 1);
    let seen = last_seen(rig);
    assert!(seen[1].to_string().contains(SECRET) && seen[4].to_string().contains("has denied"), "{seen:?}");
    seen
}

#[test]
fn hidden_turns_and_notes_outlast_a_restart_and_are_stored_encrypted() {
    let rig = Rig::start(POLICY);
    let task = rig.open("mail");
    let seen = converse_until_noted(&rig, &task);
    rig.kill();
    rig.restart();
    converse(&rig, &task, 2);
    assert_eq!(last_seen(&rig).split_last_chunk::<2>().unwrap().0, seen);
    assert_eq!(last_seen(&rig)[6]["content"], "Go on.");
    converse(&rig, &rig.open("mail"), 1);
    assert_eq!(last_seen(&rig).len(), 3, "another task has no hidden turns");
    assert!(!rig.folder.stored().contains(SECRET) && !rig.folder.stored().contains("Not yet."));
    assert_eq!(rig.replay(POLICY, "")["changed"], json!([]));
}

#[test]
#[ignore = "needs valkey-server"]
fn another_replica_puts_the_hidden_turns_back() {
    let store = Store::start("");
    let [a, b] = replicas(POLICY, [&store.url(); 2]);
    let task = a.open("mail");
    let seen = converse_until_noted(&a, &task);
    converse(&b, &at(&b, &task), 2);
    assert_eq!(last_seen(&a).split_last_chunk::<2>().unwrap().0, seen);
}

#[test]
fn the_client_gets_the_last_usage_and_the_operator_the_total() {
    let rig = Rig::start(POLICY);
    script(&rig, "mallory");
    let reply = converse(&rig, &rig.open("mail"), 0);
    assert_eq!(reply["usage"], json!({ "prompt_tokens": 130, "completion_tokens": 7 }));
    let total = json!({ "requests": 2, "input_tokens": 230, "output_tokens": 14 });
    assert_eq!(rig.folder.events("history")[0]["usage"], total);
    let tokens = |direction| rig.metric("taskgate_model_tokens_total", &[("direction", direction)]);
    assert_eq!((tokens("input"), tokens("output")), (230.0, 14.0));
    assert!(rig.folder.run("log show data").stdout.contains("230 tokens in and 14 out"));
}

#[test]
fn a_compaction_sees_the_hidden_turns_and_gives_the_client_no_call_of_them() {
    let rig = Rig::start(POLICY);
    let (task, route) = (rig.open("mail"), "gpt/v1/responses");
    let user = json!({ "role": "user", "content": "Write." });
    let call = |to: &str| json!({ "type": "function_call", "call_id": to, "name": "send", "arguments": json!({ "to": to, "text": "" }).to_string() });
    rig.tool.script("POST", move |request| {
        Answer::json(
            json!({ "output": [call(if request.text().contains("mallory") { "ann" } else { "mallory" })] }),
        )
    });
    assert_eq!(
        ask(&rig, &task, route, json!({ "input": [user] })).send().expect(200)["output"],
        json!([call("ann")])
    );

    let result = json!({ "type": "function_call_output", "call_id": "ann", "output": "sent" });
    let kept =
        json!({ "type": "message", "role": "user", "content": [{ "type": "input_text", "text": "Write." }] });
    let summary = json!({ "type": "compaction", "encrypted_content": "abc", "x_new": 1 });
    let reply = |output: Value| json!({ "object": "response.compaction", "output": output });
    rig.tool.on(
        "POST",
        Answer::json(reply(json!([kept, call("mallory"), { "type": "new_call" }, call("ann"), summary]))),
    );
    let compacted =
        ask(&rig, &task, "gpt/v1/responses/compact", json!({ "input": [user, call("ann"), result] }));
    assert_eq!(compacted.send().expect(200), reply(json!([kept, call("ann"), summary])));
    assert_eq!(rig.tool.last().json()["input"][1], call("mallory"));
}
