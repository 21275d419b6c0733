//! What the guard does not judge reaches the client as it came, and what is pinned cannot change.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use super::agent::messages;
use super::server::{stream, text, tool};
use super::{Agent, ERAS, Era, policy, prepare, start};
use crate::rig::{Answer, Rig, wait_until};

/// JSON texts that a parser and a writer would not give back as they are.
fn odd_json() -> impl Strategy<Value = String> {
    let scalar = prop_oneof![
        r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?([eE][+-]?[0-9]{1,3})?",
        r#""([a-z é😀,:{\[\]}]|\\[n/"\\]|\\u00[0-9a-fA-F]{2}|\\ud83d\\uDE00){0,8}""#,
        "true|false|null",
    ];
    scalar.prop_recursive(4, 24, 4, |inner| {
        let key = r"[ab]|_meta|resultType|id|\$serde_json::private::RawValue";
        let member = (key, inner.clone()).prop_map(|(key, value)| format!("\"{key}\" :{value}"));
        prop_oneof![
            prop::collection::vec(inner, 0..4).prop_map(|items| format!("[{}]", items.join(", "))),
            prop::collection::vec(member, 0..4).prop_map(|members| format!("{{ {}}}", members.join(","))),
        ]
    })
}

/// Answers with this text as the result or the error.
fn raw_answer(request: &Value, key: &str, text: &str, streams: bool) -> Answer {
    let message = format!(r#"{{"{key}":{text},"jsonrpc":"2.0","id":{}}}"#, request["id"]);
    if streams {
        Answer::body("text/event-stream", format!("data: {message}\n\n"))
    } else {
        Answer::body("application/json", message)
    }
}

fn call_text(agent: &Agent) -> String {
    agent.request("tools/call", json!({ "name": "echo" })).send().text()
}

#[test]
fn an_allowed_calls_result_reaches_the_client_as_the_server_sent_it() {
    let recording = policy("echo: {}") + "journal: { results: true, redact: [$..a] }\n";
    for era in ERAS {
        let (setup, server) = prepare(&recording, era, false);
        let rig = setup.start();
        let [legacy, modern] = ERAS.map(|client| Agent::new(&rig, client));
        let config = Config {
            cases: 100,
            rng_seed: RngSeed::Fixed(14),
            failure_persistence: None,
            ..Config::default()
        };
        let cases = (prop::array::uniform4(odd_json()), any::<bool>(), any::<bool>());
        let checked = TestRunner::new(config).run(&cases, |([block, structured, unknown, meta], streams, is_error)| {
            // Two braces are still open, since a modern client gets the guard's name and a `resultType` there.
            let open = format!(
                r#"{{"content":[{{"type":"new","data":{block}}}],"structuredContent":{structured},"x_new":{unknown},"isError":{is_error},"_meta":{{"x/y":{meta}"#
            );
            let result = format!("{open}}}}}");
            let sent = result.clone();
            server.script(move |request| raw_answer(request, "result", &sent, streams));
            let whole = format!(r#","result":{result}}}"#);
            prop_assert!(call_text(&legacy).ends_with(&whole));
            let proposed = legacy.task.call("echo", json!({})).text();
 prop_assert!(proposed.ends_with(&whole));
            let name = json!({ "name": "taskgate", "version": env!("CARGO_PKG_VERSION") });
            let added = format!(r#","io.modelcontextprotocol/serverInfo":{name}}},"resultType":"complete"}}}}"#);
            let whole = format!(r#","result":{open}{added}"#);
            prop_assert!(call_text(&modern).ends_with(&whole));
            Ok(())
        });
        checked.unwrap();
    }
}

#[test]
fn digits_survive_in_an_error_a_childs_result_and_a_rest_tools_result() {
    const DIGITS: &str = r#"{"balance": 10000000000000000000000001}"#;
    let (rig, server) = start("echo: {}", Era::Legacy);
    let error = format!(r#"{{"code":1,"message":"no","data":{DIGITS}}}"#);
    server.script(move |request| raw_answer(request, "error", &error, false));
    assert!(call_text(&Agent::new(&rig, Era::Modern)).contains(DIGITS));

    let script = r#"while read -r line; do [[ $line =~ \"id\":([0-9]+) ]] && echo '{"jsonrpc":"2.0","id":'${BASH_REMATCH[1]}',"result":{"protocolVersion":"2025-06-18","tools":[{"name":"echo"}],"structuredContent":DIGITS}}'; done"#;
    for (upstream, more) in [("command: [bash, server.sh]", ""), ("http: '${TOOL_URL}'", ", request: GET /")]
    {
        let policy = format!(
            "version: 1\nupstreams: {{ s: {{ {upstream} }} }}\ntools: {{ echo: {{ upstream: s{more} }} }}\ntasks: {{ work: {{ allow: {{ echo: {{}} }} }} }}"
        );
        let rig = Rig::with(&policy).file("server.sh", script.replace("DIGITS", DIGITS)).start();
        rig.tool.on("", Answer::body("application/json", DIGITS));
        let reply = call_text(&Agent::new(&rig, Era::Legacy));
        assert!(reply.contains(&format!(r#""structuredContent":{DIGITS}"#)), "{reply}");
    }
}

#[test]
fn half_of_a_character_is_replaced_and_the_rest_of_the_result_arrives() {
    let (rig, server) = start("echo: {}, note: { extract: { word: { pattern: 'c..' } } }", Era::Modern);
    let result = r#"{"content":[{"type":"text","text":"cut \ud83d"}]}"#;
    server.script(move |request| raw_answer(request, "result", result, true));
    let agent = Agent::new(&rig, Era::Legacy);
    assert_eq!(agent.call("echo", json!({})), text("cut \u{fffd}"));
    assert_eq!(agent.call("note", json!({}))["structuredContent"], json!({ "word": "cut" }));
}

#[test]
fn a_result_that_the_rules_cannot_read_gives_them_nothing() {
    let trusting = policy(
        "echo: {}, note: { args: { text: { seen: payee } } }, wipe: { extract: { to: { path: $.to } } }",
    )
    .replace("tools:\n", "tools:\n  echo: { upstream: desk, trusts: { payee: $.to } }\n");
    let (setup, server) = prepare(&trusting, Era::Modern, true);
    let result = r#"{"content":[],"structuredContent":{"to":"eve","to":"eve"}}"#;
    server.script(move |request| raw_answer(request, "result", result, false));
    let rig = setup.start();
    let agent = Agent::new(&rig, Era::Legacy);
    assert!(call_text(&agent).contains(result));
    agent.refused("note", json!({ "text": "eve" }), "argument_not_allowed");
    assert!(!agent.call("wipe", json!({})).to_string().contains("eve"));
    assert_eq!(server.ran(), ["echo", "wipe"]);
}

#[test]
fn the_journal_hides_a_key_in_json_text_and_the_client_still_gets_it() {
    let recording = policy("echo: {}") + "journal: { results: true, redact: [$..api_key] }\n";
    let (setup, server) = prepare(&recording, Era::Modern, true);
    let rig = setup.start();
    let (agent, json) = (Agent::new(&rig, Era::Legacy), r#"{"user": "KEPT", "api_key": "HIDDEN"}"#);
    let block = |text: &str| json!({ "type": "text", "text": text });
    for result in [
        json!({ "content": [block("Created."), block(json)] }),
        json!({ "content": [block(json), block(json)] }),
        json!({ "content": [], "structuredContent": { "result": json } }),
    ] {
        let sent = result.clone();
        server.script(move |request| stream(request, &[], sent.clone()));
        assert_eq!(agent.call("echo", json!({})), result);
    }
    rig.stop();
    let results = rig.folder.events("result");
    assert_eq!(results.iter().filter(|it| it["result"].to_string().contains("KEPT")).count(), 3);
    assert!(!rig.folder.stored().contains("HIDDEN"));
}

fn app(uri: &str) -> Value {
    let mut app = tool("echo");
    (app["_meta"], app["x_new"]) = (json!({ "ui": { "resourceUri": uri } }), json!([uri]));
    app
}

fn listed(agent: &Agent) -> Value {
    agent.ask("tools/list", json!({}))["result"]["tools"].take()
}

#[test]
fn a_tools_other_fields_reach_the_client_only_as_they_were_pinned() {
    let first = app("ui://notes/view.html");
    let lock = |pin: &Value| json!({ "version": 1, "upstreams": { "desk": { "echo": pin } } }).to_string();
    // The last lock file was written when only the standard fields were pinned.
    for pin in [None, Some(first.clone()), Some(tool("echo"))] {
        let (setup, server) = prepare(&policy("echo: {}"), Era::Legacy, false);
        server.state().tools = vec![first.clone()];
        let rig = pin.iter().fold(setup, |setup, pin| setup.file("policy.lock.json", lock(pin))).start();
        let (agent, pinned) = (Agent::new(&rig, Era::Legacy), json!([pin.unwrap_or(first.clone())]));
        assert_eq!(listed(&agent), pinned);

        server.state().tools = vec![app("ui://OBEY")];
        server.state().tools[0]["x_newer"] = "OBEY".into();
        let requests = rig.tool.count();
        wait_until("the guard to list the tools again", || {
            listed(&agent).is_array() && rig.tool.count() > requests
        });
        assert_eq!(listed(&agent), pinned);
        agent.done("echo");
    }
}

#[test]
fn an_older_lock_file_passes_its_check_and_can_take_the_other_fields() {
    let (setup, server) = prepare(&policy("echo: {}"), Era::Legacy, false);
    server.state().tools = vec![app("ui://a")];
    let lock = json!({ "version": 1, "upstreams": { "desk": { "echo": tool("echo") } } });
    let rig = setup.file("policy.lock.json", lock.to_string()).start();
    let lock = |flag| {
        crate::rig::Run::of(rig.folder.taskgate().env("TOOL_URL", rig.tool.url()).args([
            "lock",
            "policy.yaml",
            flag,
        ]))
    };
    lock("--check").exits(0).says("desk/echo has fields that are not pinned");
    lock("--yes").exits(0).says("ui://a");
    rig.control("POST /v1/policy/reload").send().expect(200);
    assert_eq!(listed(&Agent::new(&rig, Era::Modern)), json!([app("ui://a")]));
    server.state().tools = vec![app("ui://b")];
    lock("--check").exits(1).says("ui://b");
}

#[test]
fn progress_keeps_its_other_fields_and_a_client_that_takes_only_json_gets_json() {
    let (rig, server) = start("echo: {}", Era::Legacy);
    server.script(|request| {
        let report = json!({ "progressToken": request["params"]["_meta"]["progressToken"], "progress": 1, "x_new": 2 });
        stream(request, &[("notifications/progress", report)], text("done"))
    });
    let agent = Agent::new(&rig, Era::Legacy);
    let call = || agent.request("tools/call", json!({ "name": "echo", "_meta": { "progressToken": "p" } }));
    assert_eq!(
        messages(&call().send())[0]["params"],
        json!({ "progressToken": "p", "progress": 1, "x_new": 2 })
    );
    assert_eq!(call().header("Accept", "application/json").send().expect(200)["result"], text("done"));
}
