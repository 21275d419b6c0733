//! The span of a call at each front door. `tests/telemetry` has a real SDK and a real collector.

mod collector;
mod export;

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use self::collector::{Collector, Span};
use crate::rig::{Answer, Folder, Request, Rig, Setup, Task, ToolServer};

const POLICY: &str = r#"
version: 1
upstreams:
  shop: { http: "${TOOL_URL}", headers: { x-user-key: "{secrets.key}" } }
  desk: { mcp: "${TOOL_URL}/mcp" }
  gpt: { openai: "${TOOL_URL}/v1" }
tools:
  order: { upstream: shop, request: POST /orders }
  refund: { upstream: shop, request: POST /refunds }
  echo: { upstream: desk }
  "resources/list": { upstream: desk }
  note: {}
tasks:
  work:
    max_blocked: none
    allow:
      order: { args: { value: { in: [tea, secret-argument] }, password: any } }
      refund: { args: any, approve: true }
      echo: { args: any }
      "resources/list": {}
      note: { args: any }
journal: { redact: [$.password] }
"#;
const TRACE_ID: &str = "0123456789abcdef0123456789abcdef";
const PARENT_ID: &str = "00000000000000a1";
const TRACEPARENT: &str = "00-0123456789abcdef0123456789abcdef-00000000000000a1-01";

/// The tool server is also a stateless MCP server, whose tool fails if it is given `fail`.
fn prepare() -> Setup {
    let tool = ToolServer::http();
    tool.script("POST /mcp", |request| {
        let request = request.json();
        let result = match request["method"].as_str().unwrap() {
            "server/discover" => {
                json!({ "supportedVersions": ["2026-07-28"], "capabilities": { "tools": {}, "resources": {} } })
            }
            "tools/list" => json!({ "tools": [{ "name": "echo", "inputSchema": { "type": "object" } }] }),
            "resources/list" => json!({ "resources": [] }),
            "tools/call" => json!({ "content": [], "isError": request["params"]["arguments"]["fail"] == true }),
            _ => return Answer::empty(400),
        };
        Answer::json(json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }))
    });
    Rig::with(POLICY).tool(tool)
}

fn start(more: impl FnOnce(Setup) -> Setup) -> (Rig, Collector) {
    let collector = Collector::new();
    (more(collector.watch(prepare())).start(), collector)
}

fn open(rig: &Rig) -> Task<'_> {
    rig.open_with(json!({
        "kind": "work", "prompt": "secret-prompt", "secrets": { "key": "secret-key" },
        "subject": { "id": "secret-id", "email": "secret-email" },
    }))
}

fn traced(request: Request) -> Request {
    request
        .header("traceparent", TRACEPARENT)
        .header("tracestate", "team=unchecked")
        .header("baggage", "a=unchecked")
}

fn order(task: &Task, value: &str) -> Request {
    task.propose()
        .json(&json!({ "action": "order", "value": { "value": value, "password": "secret-password" } }))
}

fn mcp(rig: &Rig, task: &Task, method: &str, params: Value) -> Request {
    let message = json!({ "jsonrpc": "2.0", "id": 7, "method": method, "params": params });
    rig.agent("POST /mcp").bearer(&task.token).json(&message)
}

#[track_caller]
fn assert_under_caller(span: &Span, name: &str) {
    assert_eq!((&*span.name, &*span.trace_id, &*span.parent_id), (name, TRACE_ID, PARENT_ID));
}

#[test]
fn a_calls_span_is_a_child_of_the_callers_and_the_parent_of_the_tools() {
    let (rig, collector) = start(|it| it);
    let task = open(&rig);
    let reply = traced(order(&task, "tea")).send().completed();
    let [span] = collector.expect();
    assert_under_caller(&span, "execute_tool order");
    let expected = json!({
        "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "order", "taskgate.front_door": "propose",
        "taskgate.task.id": task.id, "taskgate.task.kind": "work", "taskgate.call.id": reply["call"],
        "taskgate.outcome": "completed", "taskgate.shadow": false,
        "taskgate.upstream.name": "shop", "taskgate.upstream.status": 200,
    });
    assert_eq!((&span.attributes, &*span.tracestate, span.is_error), (&expected, "team=unchecked", false));
    assert_eq!(rig.tool.last().header("traceparent"), Some(&*span.traceparent()));
}

#[test]
fn a_refusal_is_no_error_and_a_failure_is() {
    let (rig, collector) = start(|it| it);
    let task = open(&rig);
    task.refused_request(order(&task, "gold"), "permission", "argument_not_allowed");
    task.say("nothing").blocked("parse", "no_proposal");
    for answer in [Answer::empty(500), Answer::raw("")] {
        rig.tool.on("POST /orders", answer);
        order(&task, "tea").send();
    }
    let [blocked, unparsed, failed, unknown] = collector.expect();
    blocked.has(json!({
        "taskgate.outcome": "blocked", "taskgate.gate": "permission", "taskgate.reason": "argument_not_allowed",
    }));
    unparsed.has(json!({ "taskgate.gate": "parse", "gen_ai.tool.name": null, "error.type": null }));
    failed.has(json!({ "taskgate.outcome": "failed", "error.type": "500" }));
    unknown.has(json!({ "taskgate.outcome": "unknown", "error.type": "no_answer" }));
    assert_eq!([&blocked, &unparsed, &failed, &unknown].map(|it| it.is_error), [false, false, true, true]);
}

#[test]
fn an_approvals_id_joins_the_question_to_its_run() {
    let (rig, collector) = start(|it| it);
    let task = open(&rig);
    let id = task.waits("refund", json!(5));
    task.decide(&id, json!({ "approve": true })).expect(200);
    for _ in 0..2 {
        traced(rig.agent(&format!("POST /v1/approvals/{id}/run")).bearer(&task.token)).send().completed();
    }
    let [asked, run, repeat] = collector.expect();
    asked.has(
        json!({ "taskgate.outcome": "pending", "taskgate.gate": "approval", "taskgate.approval.id": id }),
    );
    assert_under_caller(&run, "execute_tool refund");
    run.has(
        json!({ "taskgate.front_door": "approval", "taskgate.approval.id": id, "taskgate.repeat": null }),
    );
    repeat.has(json!({ "taskgate.repeat": true, "taskgate.call.id": run.attributes["taskgate.call.id"] }));
}

#[test]
fn a_request_that_gets_no_decision_says_why() {
    let (rig, collector) = start(|it| it);
    let task = open(&rig);
    order(&task, "tea").header("Idempotency-Key", "one").send().completed();
    order(&task, "gold").header("Idempotency-Key", "one").send().error(422);
    let [_, rejected] = collector.expect();
    rejected.has(json!({ "taskgate.outcome": "rejected", "error.type": "key_reused" }));
}

#[test]
fn shadow_mode_shows_what_would_have_been_refused_but_not_an_unlisted_path() {
    let (rig, collector) = start(|it| it.flags("--shadow"));
    let task = open(&rig);
    let body = json!({ "value": "gold", "password": "" });
    traced(rig.agent("POST /proxy/shop/orders").bearer(&task.token).json(&body)).send().expect(200);
    let sent = rig.tool.last();
    rig.agent("GET /proxy/shop/users/secret-path").bearer(&task.token).send().expect(200);
    let [listed, unlisted] = collector.expect();
    assert_under_caller(&listed, "execute_tool order");
    listed.has(json!({
        "taskgate.front_door": "proxy", "taskgate.shadow": true, "taskgate.outcome": "completed",
        "taskgate.unenforced.gate": "permission", "taskgate.unenforced.reason": "argument_not_allowed",
    }));
    assert_eq!(sent.header("traceparent"), Some(&*listed.traceparent()));
    unlisted.has(json!({ "taskgate.unenforced.reason": "unknown_action", "taskgate.upstream.name": "shop" }));
    assert!(!collector.text().contains("secret"));
}

#[test]
fn mcp_takes_its_context_from_meta_or_else_the_header_and_passes_it_on_in_meta() {
    let (rig, collector) = start(|it| it);
    let task = open(&rig);
    let params = json!({ "name": "echo", "_meta": { "traceparent": TRACEPARENT } });
    mcp(&rig, &task, "tools/call", params)
        .header("traceparent", &TRACEPARENT.replace('a', "b"))
        .send()
        .expect(200);
    let sent = rig.tool.last().json();
    traced(mcp(&rig, &task, "tools/call", json!({ "name": "echo", "arguments": { "fail": true } }))).send();
    traced(mcp(&rig, &task, "resources/list", json!({}))).send().expect(200);

    let [call, failed, method] = collector.expect();
    assert_under_caller(&call, "tools/call echo");
    call.has(json!({
        "mcp.method.name": "tools/call", "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "echo",
        "jsonrpc.request.id": "7", "network.transport": "tcp", "taskgate.front_door": "mcp",
        "taskgate.upstream.name": "desk", "taskgate.outcome": "completed",
    }));
    assert_eq!(sent["params"]["_meta"]["traceparent"], call.traceparent());
    assert_under_caller(&failed, "tools/call echo");
    failed.has(json!({ "error.type": "tool_error" }));
    assert_under_caller(&method, "resources/list");
    method.has(json!({ "mcp.method.name": "resources/list", "gen_ai.operation.name": null }));
}

#[test]
fn a_models_calls_have_spans_and_its_provider_gets_the_callers_context() {
    let (rig, collector) = start(|it| it);
    let task = open(&rig);
    let calls =
        ["note", "echo"].map(|name| json!({ "id": name, "function": { "name": name, "arguments": "{}" } }));
    let choice = json!({ "message": { "tool_calls": calls }, "finish_reason": "tool_calls" });
    rig.tool.on("POST /v1", Answer::json(json!({ "id": "r", "choices": [choice] })));
    traced(rig.agent("POST /llm/gpt/v1/chat/completions").bearer(&task.token).json(&json!({})))
        .send()
        .expect(200);
    let [note, echo] = collector.expect();
    assert_under_caller(&note, "execute_tool note");
    note.has(json!({ "taskgate.front_door": "llm", "taskgate.outcome": "completed" }));
    echo.has(json!({ "taskgate.outcome": "checked" }));
    let sent = rig.tool.received().into_iter().find(|it| it.line.starts_with("POST /v1")).unwrap();
    assert_eq!((sent.header("traceparent"), sent.header("tracestate")), (Some(TRACEPARENT), None));
}

#[test]
fn a_hooks_call_starts_a_trace() {
    let (folder, collector) = (Folder::new(), Collector::new());
    folder.write("project/app.py", "");
    let project = folder.path("project").canonicalize().unwrap();
    for name in ["SessionStart", "PreToolUse"] {
        let mut hook = folder.taskgate();
        hook.env_clear().env("HOME", project.parent().unwrap()).args(["hook", "claude-code"]);
        hook.env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.server.url()).env("OTEL_BSP_SCHEDULE_DELAY", "10");
        let mut hook = hook.current_dir(&project).stdin(Stdio::piped()).spawn().unwrap();
        let event = json!({
            "hook_event_name": name, "session_id": "one", "cwd": project, "source": "startup",
            "tool_name": "Bash", "tool_input": { "command": "ls" },
        });
        hook.stdin.take().unwrap().write_all(event.to_string().as_bytes()).unwrap();
        assert!(hook.wait().unwrap().success());
    }
    let [span] = collector.expect();
    assert_eq!((&*span.name, &*span.parent_id), ("execute_tool Bash", ""));
    span.has(json!({ "taskgate.front_door": "hook", "taskgate.outcome": "completed" }));
}

#[test]
fn a_span_has_no_argument_result_or_secret_and_little_of_the_agents_text() {
    let (rig, collector) = start(|it| it);
    let task = open(&rig);
    for status in [200, 500] {
        rig.tool.on("POST /orders", Answer::json(json!("secret-result")).status(status));
        order(&task, "secret-argument").send();
    }
    order(&task, "secret-refused").send().blocked("permission", "argument_not_allowed");
    let name = format!("\u{1b}{}", "x".repeat(200));
    mcp(&rig, &task, "tools/call", json!({ "name": name })).send().expect(200);
    let [.., invented] = collector.expect::<4>();
    assert!(!collector.text().contains("secret") && !collector.text().contains(&task.token));
    assert_eq!(invented.name, "tools/call");
    invented.has(json!({ "gen_ai.tool.name": format!("\\u001b{}…", "x".repeat(127)) }));
}

#[test]
fn arguments_are_included_on_request_as_the_policy_redacts_them() {
    let (rig, collector) = start(|it| it.env("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true"));
    let task = open(&rig);
    order(&task, "tea").send().completed();
    task.call("note", json!("x".repeat(5000))).completed();
    let [small, large] = collector.expect();
    small.has(json!({ "gen_ai.tool.call.arguments": r#"{"value":"tea","password":"[redacted]"}"# }));
    large.has(json!({ "gen_ai.tool.call.arguments": null }));
}

#[test]
fn tracestate_baggage_and_an_invalid_traceparent_reach_no_tool() {
    let (rig, collector) = start(|it| it);
    let task = open(&rig);
    let meta = json!({ "traceparent": TRACEPARENT, "tracestate": "a=unchecked", "baggage": "a=unchecked" });
    traced(mcp(&rig, &task, "tools/call", json!({ "name": "echo", "_meta": meta }))).send().expect(200);
    traced(order(&task, "tea")).send().completed();
    order(&task, "tea").header("traceparent", &format!("{TRACEPARENT}-unchecked")).send().completed();
    for request in rig.tool.received() {
        assert!(!format!("{:?} {}", request.headers, request.text()).contains("unchecked"), "{request:?}");
    }
    let [.., fresh] = collector.expect::<3>();
    assert!(fresh.trace_id != TRACE_ID && fresh.parent_id.is_empty());
    assert_eq!(rig.tool.last().header("traceparent"), Some(&*fresh.traceparent()));
}

#[test]
fn a_trace_that_is_not_sampled_is_passed_on_and_not_exported() {
    let (rig, collector) = start(|it| it);
    order(&open(&rig), "tea")
        .header("traceparent", &format!("00-{TRACE_ID}-{PARENT_ID}-00"))
        .send()
        .completed();
    rig.stop();
    let sent = rig.tool.last().header("traceparent").unwrap().to_owned();
    assert!(sent.contains(TRACE_ID) && sent.ends_with("-00") && collector.server.count() == 0, "{sent}");
}

#[test]
fn no_context_reaches_a_tool_while_telemetry_or_propagation_is_off() {
    for (name, value, requests) in [("OTEL_SDK_DISABLED", "true", 0), ("OTEL_PROPAGATORS", "none", 1)] {
        let (rig, collector) = start(|it| it.env(name, value));
        traced(order(&open(&rig), "tea")).send().completed();
        rig.stop();
        assert_eq!((rig.tool.last().header("traceparent"), collector.server.count()), (None, requests));
    }
}
