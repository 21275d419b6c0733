//! What a task holds in memory, and for how long.

use serde_json::{Value, json};

use super::{MIB, policy, reserved, text};
use crate::rig::{Answer, Latch, Request, Rig, ToolServer, wait_for, wait_until};

#[test]
fn a_request_counts_until_its_call_ends_even_if_its_client_has_gone() {
    let (rig, latch) = (policy("limits: { task_requests: 2 }").start(), Latch::default());
    rig.tool.on("POST", Answer::empty(200).after(&latch));
    let mcp_call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "note" } });
    let doors: [&dyn Fn(Request) -> Request; 3] = [
        &|request| request.json(&json!({ "action": "note", "value": text(MIB / 2) })),
        &|request| request.json(&json!({})),
        &|request| request.json(&mcp_call),
    ];
    let tasks = [(); 3].map(|()| rig.open("work"));
    for ((path, with_body), task) in
        ["/v1/propose", "/proxy/shop/notes", "/mcp"].iter().zip(doors).zip(&tasks)
    {
        let request = || with_body(rig.agent(&format!("POST {path}")).bearer(&task.token));
        for _ in 0..2 {
            let (before, call) = (rig.tool.count(), request().begin());
            rig.tool.wait_for_requests(before + 1);
            call.hang_up();
        }
        request().send().busy(429, "too_many_requests");
    }
    assert_eq!(rig.tool.count(), 6);
    assert!(reserved(&rig) >= 4 * MIB);

    latch.release();
    for task in &tasks {
        wait_for("a slot", || Some(task.call("note", json!({}))).filter(|it| it.status != 429)).completed();
        wait_until("the results", || task.calls("completed") == 3);
    }
    wait_until("the memory", || reserved(&rig) == 0);
}

#[test]
fn waiting_calls_are_held_as_text_and_freed_when_they_expire() {
    let rig = policy("approvals: { expires: 4s }").start();
    let task = rig.open("work");
    let ask = |disk: usize| task.call("wipe", json!({ "disk": disk, "zeros": vec![0; 100_000] })).expect(202);
    ask(0);
    let held = reserved(&rig);
    assert!((100_000..400_000).contains(&held), "{held}");
    wait_until("the expiry", || reserved(&rig) == 0);
    assert_eq!(rig.control("GET /v1/approvals").send().expect(200)["approvals"], json!([]));
    assert_ne!(ask(0)["approval"], format!("{}-a1", task.id));
}

#[test]
fn captures_count_against_the_budget_after_a_restart_too_until_their_task_ends() {
    let rig = policy("").start();
    let task = rig.open("work");
    rig.tool.on("GET /list", Answer::json((0..5000).map(|item| format!("item {item}")).collect()));
    task.call("list", json!({})).completed();
    rig.restart();
    assert!(reserved(&rig) > 200_000);
    task.close(json!({}));
    wait_until("the memory", || reserved(&rig) == 0);
}

#[test]
fn a_webhook_that_hangs_gets_only_a_few_connections_and_later_every_announcement() {
    let (hook, latch) = (ToolServer::http(), Latch::default());
    hook.on("POST", Answer::empty(200).after(&latch));
    let text = super::POLICY.replace("upstreams:", "upstreams:\n  hook: { http: '${HOOK_URL}' }");
    let text = format!("{text}approvals: {{ webhook: {{ upstream: hook, request: POST /asked }} }}\n");
    let rig = Rig::with(&text).env("HOOK_URL", &hook.url()).start();
    for task in [(); 3].map(|()| rig.open("work")) {
        (0..20).for_each(|disk| drop(task.call("wipe", json!({ "disk": disk })).expect(202)));
    }
    hook.wait_for_requests(16);
    rig.open("work").call("note", json!({})).completed();
    assert_eq!(hook.count(), 16);
    latch.release();
    hook.wait_for_requests(60);
}

#[test]
fn a_models_reply_that_would_parse_into_a_huge_tree_is_withheld_unparsed() {
    let rig = policy("").after_shell("ulimit -d 393216").env("TASKGATE_WORKERS", "2").start();
    let task = rig.open("work");
    let call = json!({ "id": "a", "function": { "name": "note", "arguments": format!("{{\"a\":[{}0]}}", "0,".repeat(MIB)) } });
    let reply =
        json!({ "choices": [{ "message": { "tool_calls": [call] }, "finish_reason": "tool_calls" }] });
    rig.tool.on("POST /v1/chat", Answer::json(reply));
    let request = rig.agent("POST /llm/gpt/v1/chat/completions").bearer(&task.token);
    let error: Value = request.json(&json!({ "model": "m", "messages": [] })).send().expect(502);
    assert_eq!((&error["error"]["code"], task.calls("blocked")), (&json!("bad_reply"), 1));
    assert_eq!(rig.tool.lines(), ["POST /v1/chat/completions"]);
}
