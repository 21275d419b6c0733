//! What is not a call passes between the client and the provider as it came.

use serde_json::{Value, json};

use super::{CHAT, KEY, POLICY, ROUTES, ask, code, sending};
use crate::rig::{Answer, Rig};

#[test]
fn any_of_the_usual_headers_may_hold_the_token() {
    let rig = Rig::start(POLICY);
    let task = rig.open("mail");
    rig.tool.on("POST", sending(CHAT, &[]));
    for keys in
        [["stale", "stale", &task.token], ["stale", &task.token, "stale"], [&task.token, "stale", "stale"]]
    {
        let request =
            rig.agent(&format!("POST /llm/{CHAT}")).header("x-api-key", keys[0]).header("api-key", keys[1]);
        request.bearer(keys[2]).json(&json!({})).send().expect(200);
        let sent = rig.tool.last();
        let expected = [None, None, Some(&*format!("Bearer {KEY}"))].map(|it| it.map(str::to_owned));
        assert_eq!(
            ["x-api-key", "api-key", "authorization"].map(|it| sent.header(it).map(str::to_owned)),
            expected
        );
    }
}

#[test]
fn a_websocket_is_told_to_use_http() {
    for flags in ["", "--shadow"] {
        let rig = Rig::with(POLICY).flags(flags).start();
        let request = rig.agent("GET /llm/gpt/v1/responses").bearer(&rig.open("mail").token);
        assert_eq!(code(request.header("Upgrade", "websocket"), 426), "not_guarded");
        assert_eq!(rig.tool.count(), 0);
    }
}

#[test]
fn azures_paths_are_joined_to_any_form_of_its_url() {
    for base in ["", "/openai", "/openai/v1"] {
        let rig = Rig::start(&POLICY.replacen("${TOOL_URL}/v1", &format!("${{TOOL_URL}}{base}"), 1));
        let task = rig.open("mail");
        rig.tool.on("POST", sending(CHAT, &["mallory", "ann"]));
        assert!(
            !ask(&rig, &task, "gpt/openai/v1/chat/completions", json!({})).send().text().contains("mallory")
        );
        for path in [
            "deployments/../chat/completions",
            "deployments/a/b/chat/completions",
            "deployments/a/completions",
        ] {
            assert_eq!(code(ask(&rig, &task, &format!("gpt/openai/{path}"), json!({})), 403), "not_guarded");
        }
        assert_eq!(rig.tool.lines(), ["POST /openai/v1/chat/completions"]);
    }
}

#[test]
fn a_large_request_arrives_byte_for_byte_by_default() {
    let rig = Rig::start(&POLICY.replace("body: 4KiB, ", ""));
    rig.tool.on("POST", sending(CHAT, &[]));
    let images = vec![format!(r#"{{"role":"user","content":"{}"}}"#, "A".repeat(2 << 20)); 6].join(",");
    let body = format!(
        r#"{{"seed":10000000000000000000000001,"top_p":0.50,"user":"\ud83d","messages":[{images}]}}"#
    );
    let request = rig.agent(&format!("POST /llm/{CHAT}")).bearer(&rig.open("mail").token);
    request.body("application/json", &body).send().expect(200);
    assert!(rig.tool.last().text() == body);
}

#[test]
fn nothing_that_could_be_a_call_passes_as_an_unknown_field_or_type() {
    let rig = Rig::start(POLICY);
    let task = rig.open("mail");
    let (hidden, args) = (json!({ "type": "new_call", "name": "UNCHECKED" }), r#"{"to":"ann"}"#);
    let function = json!({ "name": "send", "arguments": args, "Name": "UNCHECKED", "parameters": hidden });
    let message = json!({ "content": [hidden], "Tool_Calls": [hidden], "tool_calls": [{ "function": function, "custom": hidden }] });
    let text = json!({ "type": "text", "text": "", "TYPE": "UNCHECKED" });
    let block = json!({ "type": "tool_use", "name": "send", "input": { "to": "ann" }, "Input": hidden });
    let item = json!({ "type": "function_call", "name": "send", "arguments": args, "input": hidden });
    let replies = [
        json!({ "choices": [{ "message": message, "delta": { "tool_calls": [hidden] } }], "Choices": [hidden] }),
        json!({ "output": [hidden, { "type": "message", "content": [hidden] }, item], "Output": [hidden] }),
        json!({ "content": [hidden, text, block], "Content": [hidden], "incomplete_content": [hidden] }),
    ];
    for (route, mut reply) in ROUTES.into_iter().zip(replies) {
        reply["x_new_field"] = "kept".into();
        rig.tool.on("POST", Answer::json(reply));
        for stream in [false, true] {
            let text = ask(&rig, &task, route, json!({ "stream": stream })).send().text();
            assert!(text.contains("ann") && text.contains("kept") && !text.contains("UNCHECKED"), "{text}");
        }
    }
}

fn streaming(events: &[Value]) -> Answer {
    let events: Vec<_> = events.iter().map(|event| format!("data: {event}\n\n")).collect();
    Answer::body("text/event-stream", events.concat())
}

#[test]
fn no_field_passes_that_an_sdk_would_take_into_a_call() {
    let rig = Rig::start(POLICY);
    let task = rig.open("mail");
    let (hidden, args) = (json!({ "type": "new_call", "name": "UNCHECKED" }), r#"{"to":"ann"}"#);
    let function = json!({ "name": "send", "arguments": args, "parsed_arguments": hidden });
    let call = json!({ "function": function, "__proto__": { "function": hidden } });
    let delta = json!({ "content": "Hello", "__proto__": { "tool_calls": [hidden] } });
    let chat = [
        json!({ "choices": [{ "delta": delta, "message": { "content": [hidden] } }] }),
        json!({ "choices": [{ "delta": { "tool_calls": [call] }, "finish_reason": "tool_calls" }] }),
    ];
    let item =
        json!({ "type": "function_call", "name": "send", "arguments": args, "parsed_arguments": hidden });
    let responses = [json!({ "type": "response.completed", "response": { "output": [item] } })];
    let block =
        json!({ "type": "tool_use", "name": "send", "input": { "to": "ann" }, "__json_buf": "UNCHECKED" });
    let messages = [
        json!({ "type": "message_start", "message": { "content": [block] } }),
        json!({ "type": "message_stop" }),
    ];
    for (route, events) in ROUTES.into_iter().zip([&chat[..], &responses, &messages]) {
        rig.tool.on("POST", streaming(events));
        for stream in [false, true] {
            let text = ask(&rig, &task, route, json!({ "stream": stream })).send().text();
            assert!(text.contains("ann") && !text.contains("UNCHECKED"), "{text}");
        }
    }
}

#[test]
fn no_copy_of_the_message_replaces_a_call_that_was_released() {
    let rig = Rig::start(POLICY);
    let calls = json!({ "tool_calls": [{ "id": "a", "function": { "name": "send", "arguments": r#"{"to":"ann"}"# } }] });
    rig.tool.on(
        "POST",
        streaming(&[
            json!({ "choices": [{ "delta": calls }] }),
            json!({ "choices": [{ "delta": {}, "message": calls, "finish_reason": "tool_calls" }] }),
        ]),
    );
    let text = ask(&rig, &rig.open("mail"), CHAT, json!({ "stream": true })).send().text();
    assert!(text.contains("ann") && !text.contains("message"), "{text}");
}

#[test]
fn a_block_that_is_taken_back_does_not_part_a_call_from_its_arguments() {
    let rig = Rig::start(POLICY);
    let task = rig.open("mail");
    let start = |index: u8, block: &Value| json!({ "type": "content_block_start", "index": index, "content_block": block });
    let stop =
        |index: u8, flag: Value| json!({ "type": "content_block_stop", "index": index, "incomplete": flag });
    let text = json!({ "type": "text", "text": "Hello" });
    let call = json!({ "type": "tool_use", "id": "a", "name": "send", "input": { "to": "ann" } });
    rig.tool.on(
        "POST",
        streaming(&[
            json!({ "type": "message_start", "message": {} }),
            start(0, &text),
            start(1, &text),
            stop(0, json!(true)),
            stop(1, json!({})),
            start(2, &call),
            stop(2, json!(" ")),
            json!({ "type": "message_stop" }),
        ]),
    );
    let text = ask(&rig, &task, ROUTES[2], json!({ "stream": true })).send().text();
    let events =
        text.lines().filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok());
    let stops: Vec<_> = events.filter(|event| event["type"] == "content_block_stop").collect();
    let first = json!({ "type": "content_block_stop", "index": 0 });
    assert_eq!(stops, [first, stop(1, json!(false)), stop(2, json!(false))]);
}

#[test]
fn an_error_keeps_a_status_that_says_whether_to_try_again() {
    let rig = Rig::start(POLICY);
    let task = rig.open("mail");
    let cut_off = Answer::raw("HTTP/1.1 400 Bad Request\r\nContent-Length: 100\r\n\r\n{\"error\":");
    for (answer, status) in [
        (Answer::json(json!({ "error": { "code": 402, "message": "No credit." } })), 402),
        (Answer::json(json!({ "error": { "type": "invalid_request_error" } })), 400),
        (Answer::json(json!({ "object": "error", "code": "404" })), 404),
        (Answer::json(json!({ "error": "It broke." })), 502),
        (Answer::body("text/plain", "x".repeat(70_000)).status(422), 422),
        (cut_off, 400),
        (Answer::json(json!({ "choices": [], "prompt_filter_results": [] })), 200),
    ] {
        rig.tool.on("POST", answer);
        assert_eq!(ask(&rig, &task, CHAT, json!({})).send().status, status);
    }
}
