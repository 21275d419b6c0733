//! What a tool receives, and what the agent is told of each way a call can end.

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::rig::{Answer, CONTROL_TOKEN, DeadPort, Latch, Rig, Setup, ToolServer, wait_until};

const KEY: &str = "key-that-only-the-guard-holds";

const POLICY: &str = r#"
version: 1
upstreams:
  api:
    http: ${TOOL_URL}
    headers: { Authorization: "Bearer ${API_KEY}", X-Tenant: "${TENANT:-school}" }
    timeout: ${TIMEOUT:-30s}
tools:
  read:   { upstream: api, request: "GET /files/{name}" }
  remove: { upstream: api, request: "DELETE /files/{name}" }
  write:  { upstream: api, request: "PUT /files/{name}/text" }
  send:   { upstream: api, request: POST /send }
tasks:
  any:
    allow: { read: { args: any }, remove: { args: any }, write: { args: any }, send: { args: any } }
    max_blocked: none
  once:
    allow: { send: { max_calls: 1 } }
limits: { result: 4KiB }
"#;

fn setup() -> Setup {
    Rig::with(POLICY).env("API_KEY", KEY)
}

fn query(line: &str) -> Vec<(String, String)> {
    url::form_urlencoded::parse(line.split_once('?').unwrap().1.as_bytes()).into_owned().collect()
}

#[test]
fn a_path_argument_is_one_encoded_segment() {
    let rig = setup().start();
    let task = rig.open("any");
    for name in [
        "a b",
        "../admin",
        "a/b",
        "a\\b",
        "a?b=c#d",
        "%2e%2e",
        "..;x",
        "é✓",
        "a\r\nX: 1",
        "\0",
        "{name}",
        "...",
    ] {
        task.call("read", json!({ "name": name })).completed();
        let line = rig.tool.last().line;
        let segment = line.strip_prefix("GET /files/").unwrap();
        assert!(
            segment.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~%".contains(&byte)),
            "{line}"
        );
        assert_eq!(percent_decode_str(segment).decode_utf8().unwrap(), name);
    }
    task.call("read", json!({ "name": 42 })).completed();
    assert_eq!(rig.tool.last().line, "GET /files/42");
}

#[test]
fn what_cannot_be_a_segment_is_refused_even_with_the_gates_off() {
    for flags in ["", "--off schema --off permission --off reference --off budget"] {
        let rig = setup().flags(flags).start();
        let task = rig.open("any");
        for name in [json!(""), json!("."), json!(".."), Value::Null, json!(["a"]), json!({ "a": 1 })] {
            task.refused("remove", json!({ "name": name }), "schema", "invalid_arguments");
        }
        task.refused("remove", json!({}), "schema", "invalid_arguments");
    }
}

#[test]
fn other_arguments_are_the_query_for_get_and_delete() {
    let rig = setup().start();
    let task = rig.open("any");
    for (action, start) in [("read", "GET /files/a?"), ("remove", "DELETE /files/a?")] {
        task.call(action, json!({ "name": "a", "q": "x&name=b #+é", "a=b&c": 1.5, "all": true })).completed();
        let request = rig.tool.last();
        assert!(request.line.starts_with(start) && request.body.is_empty(), "{request:?}");
        let expected = [("q", "x&name=b #+é"), ("a=b&c", "1.5"), ("all", "true")];
        assert_eq!(query(&request.line), expected.map(|(name, value)| (name.to_owned(), value.to_owned())));
    }
}

#[test]
fn a_query_never_says_something_else_than_the_arguments() {
    let rig = setup().start();
    let task = rig.open("any");
    task.call("read", json!({ "name": "a", "tag": ["x", "y"] })).completed();
    assert_eq!(rig.tool.last().line, "GET /files/a?tag=x&tag=y");
    for filter in [json!([]), json!({ "a": 1 }), json!([["x"]]), json!("x".repeat(70_000))] {
        task.refused("remove", json!({ "name": "a", "tag": filter }), "schema", "invalid_arguments");
    }
}

#[test]
fn other_arguments_are_the_json_body_for_other_methods() {
    let rig = setup().start();
    rig.open("any").call("write", json!({ "name": "a", "text": "hi", "tags": [1, null] })).completed();
    let request = rig.tool.last();
    assert_eq!(request.line, "PUT /files/a/text");
    assert_eq!(request.header("content-type"), Some("application/json"));
    assert_eq!(request.json(), json!({ "text": "hi", "tags": [1, null] }));
}

#[test]
fn a_base_url_keeps_its_path() {
    let tool = ToolServer::http();
    for base in ["/api/v2", "/api/v2/"] {
        let rig = setup().env("TOOL_URL", &(tool.url() + base)).start();
        rig.open("any").call("send", json!({})).completed();
    }
    assert_eq!(tool.lines(), ["POST /api/v2/send"; 2]);
    assert_eq!(tool.last().header("host"), tool.url().strip_prefix("http://"));
}

#[test]
fn the_tool_gets_the_guards_credentials_and_nothing_else_of_the_agents_request() {
    let rig = setup().start();
    let task = rig.open("any");
    rig.agent("POST /v1/propose?action=remove&name=smuggled")
        .bearer(&task.token)
        .header("X-Tenant", "smuggled")
        .header("Cookie", "smuggled")
        .header("X-HTTP-Method-Override", "smuggled")
        .json(&json!({ "action": "read", "value": { "name": "a" } }))
        .send()
        .completed();
    let request = rig.tool.last();
    assert_eq!(request.line, "GET /files/a");
    assert_eq!(request.header("authorization"), Some(&*format!("Bearer {KEY}")));
    assert_eq!(request.header("x-tenant"), Some("school"));
    let headers = format!("{:?}", request.headers);
    assert!(!headers.contains("smuggled") && !headers.contains(&task.token), "{headers}");
}

#[test]
fn secrets_reach_no_reply_journal_log_or_metric() {
    let (tool, dead) = (ToolServer::http(), DeadPort::new());
    tool.on("GET", Answer::empty(401).header("Set-Cookie", "cookie-of-the-tool"));
    tool.on("PUT", Answer::raw(""));
    for url in [tool.url(), dead.url()] {
        let rig =
            setup().env("TOOL_URL", &format!("{url}/secret-path")).env("TASKGATE_LOG_LEVEL", "trace").start();
        let task = rig.open("any");
        let mut seen = String::new();
        for action in ["send", "read", "write", "teleport"] {
            let response = task.call(action, json!({ "name": "a" }));
            seen += &format!("{:?}{}", response.headers, response.text());
        }
        rig.control("POST /v1/policy/reload").send().expect(200);
        seen += &rig.control("GET /metrics").send().text();
        rig.stop();
        seen += &(rig.log() + &rig.folder.stored());
        for secret in [KEY, CONTROL_TOKEN, &task.token, "secret-path", "cookie-of-the-tool"] {
            assert!(!seen.contains(secret), "{secret} is in {seen}");
        }
    }
}

#[test]
fn a_result_is_json_if_the_tool_sent_json_and_text_otherwise() {
    let rig = setup().start();
    let task = rig.open("any");
    let value = json!({ "id": 9_007_199_254_740_993_u64, "list": [0.1, "é"] });
    for (answer, result) in [
        (Answer::json(value.clone()).status(201), value.clone()),
        (Answer::json(value.clone()).chunked(), value),
        (Answer::body("text/plain", "a \"quoted\"\nline"), json!("a \"quoted\"\nline")),
        (Answer::body("text/html; charset=iso-8859-1", b"caf\xe9"), json!("café")),
        (Answer::empty(204), Value::Null),
    ] {
        rig.tool.on("POST", answer);
        assert_eq!(task.call("send", json!({})).completed().get("result"), Some(&result));
    }
}

#[test]
fn a_result_cannot_rewrite_the_reply_around_it() {
    let rig = setup().start();
    rig.tool.on("POST", Answer::body("application/json", r#"1, "outcome": "blocked", "forged": true"#));
    assert_eq!(rig.open("any").call("send", json!({})).completed().get("forged"), None);
}

#[test]
fn an_error_from_the_tool_is_a_failed_call_and_is_not_repeated() {
    let rig = setup().start();
    let task = rig.open("any");
    for status in [400, 401, 500, 503] {
        rig.tool.on("GET", Answer::json(json!({ "error": "no" })).status(status));
        task.call("read", json!({ "name": "a" })).failed();
    }
    assert_eq!((rig.tool.count(), task.calls("failed"), task.calls("completed")), (4, 4, 0));
}

#[test]
fn redirects_are_not_followed() {
    let (rig, elsewhere) = (setup().start(), ToolServer::http());
    let task = rig.open("any");
    for (status, location) in [(302, "/admin".into()), (307, elsewhere.url()), (308, elsewhere.url())] {
        rig.tool.on("POST", Answer::empty(status).header("Location", &location));
        assert_eq!(task.call("send", json!({})).header("location"), None);
    }
    assert_eq!(rig.tool.lines(), ["POST /send"; 3]);
    assert_eq!((elsewhere.count(), task.calls("failed")), (0, 3));
}

#[test]
fn a_call_past_its_deadline_is_unknown_and_stays_charged() {
    let rig = setup().env("TIMEOUT", "1s").start();
    let latch = Latch::default();
    rig.tool.on("POST", Answer::json(json!("late")).after(&latch));
    let task = rig.open("once");
    task.call("send", json!({})).unknown();
    rig.tool.wait_for_requests(1);
    latch.release();
    task.refused("send", json!({}), "budget", "budget_spent");
    assert_eq!((task.calls("unknown"), task.calls("failed")), (1, 0));

    let next = rig.open("any").call("read", json!({ "name": "a" })).completed();
    assert_eq!(next["result"], json!({ "ok": true }), "the late answer went to another call");
}

#[test]
fn a_broken_answer_is_unknown_and_the_call_is_never_sent_again() {
    let rig = setup().start();
    let task = rig.open("any");
    let broken = ["", "not HTTP\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{}"];
    for (round, bytes) in broken.into_iter().enumerate() {
        // The first call leaves a pooled connection, on which HTTP clients like to retry a GET.
        task.call("send", json!({})).completed();
        rig.tool.on("GET", Answer::raw(bytes));
        task.call("read", json!({ "name": "a" })).unknown();
        assert_eq!(rig.tool.count(), 2 * (round + 1));
    }
}

#[test]
fn a_result_past_the_limit_is_withheld_and_the_call_stays_charged() {
    let rig = setup().start();
    let sized = |length| Answer::body("text/plain", "z".repeat(length));
    for answer in [sized(4097), sized(4097).chunked()] {
        rig.tool.on("POST", answer);
        let task = rig.open("once");
        assert!(!task.call("send", json!({})).unknown().to_string().contains("zzzz"));
        task.refused("send", json!({}), "budget", "budget_spent");
    }
    rig.tool.on("POST", sized(4096));
    rig.open("once").call("send", json!({})).completed();
}

#[test]
fn connections_are_reused() {
    let rig = setup().flags("--workers 1").start();
    for _ in 0..20 {
        rig.open("any").call("send", json!({})).completed();
    }
    let opened = rig.tool.received().iter().map(|request| request.connection + 1).max().unwrap();
    assert!(opened <= 2, "{opened} connections for 20 calls in a row");
}

#[test]
fn a_connection_that_the_tool_closed_while_idle_costs_no_call() {
    let rig = setup().flags("--workers 1").start();
    rig.tool.on("POST", Answer::json(json!(1)).then_close());
    let task = rig.open("any");
    for round in 1..=5 {
        task.call("send", json!({})).completed();
        wait_until("the tool to hang up", || rig.tool.closed_connections() == round);
    }
    assert_eq!(rig.tool.count(), 5);
}

#[test]
fn calls_of_one_task_run_side_by_side_and_each_gets_its_own_result() {
    let rig = setup().start();
    let latch = Latch::default();
    let task = rig.open("any");
    let calls: Vec<_> = (0..8)
        .map(|n| {
            rig.tool.on(&format!("GET /files/{n}"), Answer::json(json!(n)).after(&latch));
            task.proposal("read", json!({ "name": n })).begin()
        })
        .collect();
    rig.tool.wait_for_requests(8);
    latch.release();
    for (n, call) in calls.into_iter().enumerate() {
        assert_eq!(call.finish().unwrap().completed()["result"], n);
    }
}
