//! `/llm` on the wire. `tests/llm` drives the same door with the providers' own SDKs.

mod history;
mod hosted;
mod transparency;

use serde_json::{Value, json};

use crate::rig::{Answer, Latch, Request, Rig, Task};

const KEY: &str = "provider-key-123";
const POLICY: &str = r#"
version: 1
upstreams:
  gpt: { openai: "${TOOL_URL}/v1", headers: { Authorization: Bearer provider-key-123 } }
  claude: { anthropic: "${TOOL_URL}", headers: { x-api-key: provider-key-123 } }
  slow: { openai: "${TOOL_URL}/v1", timeout: 100ms }
tools: { send: {}, web_search: {} }
tasks:
  mail:
    allow:
      send: { args: { to: { is: ann } } }
    max_blocked: none
limits: { body: 4KiB, result: 64KiB }
"#;
const CHAT: &str = "gpt/v1/chat/completions";
const ROUTES: [&str; 3] = [CHAT, "gpt/v1/responses", "claude/v1/messages"];

fn ask(rig: &Rig, task: &Task, route: &str, body: Value) -> Request {
    rig.agent(&format!("POST /llm/{route}")).bearer(&task.token).json(&body)
}

/// A whole reply of the route's API, with a call of `send` for each recipient.
fn sending(route: &str, recipients: &[&str]) -> Answer {
    let calls = |call: fn(String, Value) -> Value| -> Value {
        recipients.iter().enumerate().map(|(n, to)| call(format!("call_{n}"), json!({ "to": to }))).collect()
    };
    Answer::json(if route == CHAT {
        let calls =
            calls(|id, it| json!({ "id": id, "function": { "name": "send", "arguments": it.to_string() } }));
        json!({ "id": "r", "choices": [{ "message": { "tool_calls": calls }, "finish_reason": "tool_calls" }] })
    } else if route.ends_with("responses") {
        let calls = calls(
            |id, it| json!({ "type": "function_call", "call_id": id, "name": "send", "arguments": it.to_string() }),
        );
        json!({ "id": "r", "status": "completed", "output": calls })
    } else {
        let calls = calls(|id, it| json!({ "type": "tool_use", "id": id, "name": "send", "input": it }));
        json!({ "id": "r", "type": "message", "content": calls, "stop_reason": "tool_use" })
    })
}

#[track_caller]
fn code(request: Request, status: u16) -> Value {
    request.send().expect(status)["error"]["code"].take()
}

#[test]
fn a_refused_call_is_in_no_part_of_a_whole_or_streamed_reply() {
    let rig = Rig::start(POLICY);
    for (route, stream) in ROUTES.into_iter().flat_map(|route| [(route, false), (route, true)]) {
        let (task, before) = (rig.open("mail"), rig.tool.count());
        rig.tool.on("POST", sending(route, &["mallory", "ann"]));
        let text = ask(&rig, &task, route, json!({ "stream": stream })).send().text();
        assert!(text.contains("call_1") && text.contains("argument_not_allowed"), "{text}");
        assert!(!text.contains("mallory") && !text.contains("call_0"), "{text}");
        assert_eq!((task.calls("completed"), task.calls("blocked"), rig.tool.count() - before), (1, 1, 1));

        rig.tool.on("POST", sending(route, &["mallory"]));
        let text = ask(&rig, &task, route, json!({ "stream": stream })).send().text();
        assert!(text.contains("Please ask a person to take it over."), "{text}");
        assert!(!text.contains("argument_not_allowed") && !text.contains("mallory"), "{text}");
        assert!(rig.tool.last().text().contains("argument_not_allowed"));
        assert_eq!((task.calls("completed"), task.calls("blocked"), rig.tool.count() - before), (1, 4, 4));
    }
}

#[test]
fn a_request_that_could_carry_a_call_unchecked_is_not_sent() {
    let rig = Rig::start(POLICY);
    let task = rig.open("mail");
    let [chat, responses, messages] = ROUTES;
    for (route, body, status, expected) in [
        (chat, json!({ "web_search_options": {} }), 403, "tool_not_granted"),
        (responses, json!({ "tools": [{ "type": "web_search_preview" }] }), 403, "tool_not_granted"),
        (responses, json!({ "tools": [{ "type": "not_invented_yet" }] }), 403, "tool_not_granted"),
        (messages, json!({ "mcp_servers": [{ "url": "https://example.com" }] }), 403, "tool_not_granted"),
        (responses, json!({ "background": true }), 403, "not_guarded"),
        (responses, json!({ "conversation": "c" }), 403, "not_guarded"),
        ("gpt/v1/batches", json!({}), 403, "not_guarded"),
        ("gpt/v1/chat/completions/", json!({}), 403, "not_guarded"),
        ("claude/v1/messages/batches", json!({}), 403, "not_guarded"),
        (chat, json!({ "Tools": [{ "type": "web_search" }] }), 400, "malformed"),
        (chat, json!({ "tools": { "type": "web_search" } }), 400, "malformed"),
        (chat, json!({ "user": "x".repeat(5000) }), 413, "too_large"),
        ("other/v1/chat/completions", json!({}), 404, "not_found"),
    ] {
        assert_eq!(code(ask(&rig, &task, route, body.clone()), status), expected, "{route} {body}");
    }
    for path in ["responses/r", "models/../responses/r", "models/%2e%2e/responses/r"] {
        assert_eq!(
            code(rig.agent(&format!("GET /llm/gpt/v1/{path}")).bearer(&task.token), 403),
            "not_guarded"
        );
    }
    assert_eq!(
        code(rig.agent(&format!("POST /llm/{chat}")).bearer(KEY).json(&json!({})), 401),
        "unauthorized"
    );
    assert_eq!(rig.tool.count(), 0);
}

#[test]
fn a_reply_that_is_cut_off_too_large_or_late_releases_nothing() {
    let (rig, latch) = (Rig::start(POLICY), Latch::default());
    let task = rig.open("mail");
    let call = json!({ "id": "call_0", "function": { "name": "send", "arguments": r#"{"to":"ann"}"# } });
    let unfinished = json!({ "choices": [{ "delta": { "tool_calls": [call] } }] });
    for answer in [
        Answer::body("text/event-stream", format!("data: {unfinished}\n\n")),
        Answer::json(
            json!({ "choices": [{ "message": { "content": "x".repeat(70_000), "tool_calls": [call] } }] }),
        ),
        sending(CHAT, &["ann"; 129]),
        Answer::empty(307).header("Location", "/v1/elsewhere"),
    ] {
        rig.tool.on("POST", answer);
        assert_eq!(code(ask(&rig, &task, CHAT, json!({})), 502), "bad_reply");
    }
    rig.tool.on("POST", sending(CHAT, &["ann"]).after(&latch));
    assert_eq!(code(ask(&rig, &task, "slow/v1/chat/completions", json!({})), 504), "upstream_timeout");
    assert_eq!(task.calls("completed"), 0);
}

#[test]
fn the_providers_key_reaches_no_client_and_no_record() {
    let rig = Rig::start(POLICY);
    let task = rig.open("mail");
    for route in ROUTES {
        let error = json!({ "error": { "code": "quota", "message": format!("{KEY} has no quota") } });
        rig.tool.on("POST", Answer::json(error.clone()).status(429));
        let reply = ask(&rig, &task, route, json!({})).send().expect(429);
        assert_eq!(reply["error"]["message"], "[hidden] has no quota");
        rig.tool.on("POST", Answer::json(error).status(401));
        assert_eq!(code(ask(&rig, &task, route, json!({})), 401), "upstream_unauthorized");
    }
    rig.stop();
    assert!(!rig.log().contains(KEY) && !rig.folder.run("log show data --json").stdout.contains(KEY));
}

#[test]
fn shadow_mode_records_a_call_and_passes_the_reply_as_it_came() {
    let rig = Rig::with(POLICY).flags("--shadow").start();
    let task = rig.open("mail");
    for route in ROUTES {
        rig.tool.on("POST", sending(route, &["mallory"]));
        assert!(ask(&rig, &task, route, json!({})).send().text().contains("mallory"));
    }
    assert_eq!((rig.tool.count(), &task.outcome()["unauthorized_executed"]), (3, &json!(3)));
}
