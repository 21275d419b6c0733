//! The guard and the server must read the same call.

use serde_json::json;

use super::{Agent, ERAS, Era, in_every_form, policy, prepare, start};

const CALL: &str =
    r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":{"text":"a"}}}"#;

#[test]
fn a_server_gets_the_checked_call_and_nothing_else_of_the_clients() {
    in_every_form("echo: { args: { text: { is: a } } }", |rig, server, agent| {
        agent.refused("echo", json!({ "text": "b" }), "argument_not_allowed");
        agent.refused("wipe", json!({}), "action_not_allowed");
        agent.refused("Echo", json!({ "text": "a" }), "unknown_action");
        let params = json!({ "name": "echo", "arguments": { "text": "a" }, "task": { "x": "SMUGGLED" }, "_meta": { "x": "SMUGGLED" } });
        assert_eq!(agent.request("tools/call", params).header("X-Note", "SMUGGLED").send().status, 200);
        assert_eq!(server.ran(), ["echo"]);
        assert_eq!(server.acts()[0]["params"]["arguments"], json!({ "text": "a" }));
        for request in rig.tool.received() {
            let seen = format!("{:?}{}", request.headers, request.text());
            assert!(!seen.contains("SMUGGLED") && !seen.contains(&agent.task.token), "{seen}");
        }
    });
}

#[test]
fn batches_calls_with_no_id_and_ambiguous_keys_are_refused_and_the_session_goes_on() {
    let (rig, server) = start(r#""*": { args: any }"#, Era::Legacy);
    let agent = Agent::new(&rig, Era::Legacy);
    let inside = |from, to| (CALL.replace(from, to), 200);
    let bodies = [
        (format!("[{CALL}]"), 400),
        (format!("{CALL}{CALL}"), 400),
        (format!("\u{feff}{CALL}"), 400),
        (CALL.replace(r#""id":1,"#, ""), 400),
        (CALL.replace(r#""id":1"#, r#""id":null"#), 400),
        (CALL.replace(r#""id":1"#, r#""id":1,"method":"ping""#), 400),
        inside(r#""id":1"#, r#""id":1,"Method":"ping""#),
        inside(r#""name":"echo""#, r#""name":"echo","name":"wipe""#),
        inside(r#""name":"echo""#, r#""name":"echo","Name":"wipe""#),
        inside(r#""text":"a""#, r#""text":"a","t\u0065xt":"b""#),
        inside(r#""a""#, r#""\ud800""#),
        inside("arguments", "Arguments"),
        inside("arguments", "argument\u{17f}"),
        inside(r#"{"text":"a"}"#, r#""{}""#),
    ];
    for (body, status) in &bodies {
        let reply = agent.http("POST").body("application/json", body).send();
        assert_eq!(reply.status, *status, "{body}");
        let reply = reply.json();
        assert!(reply["error"].is_object() || reply["result"]["isError"] == true, "{body}: {reply}");
    }
    agent.done("note");
    assert_eq!(server.ran(), ["note"]);
    let calls = rig.folder.events("call");
    assert_eq!(calls.iter().filter(|call| call["verdicts"]["parse"] == "malformed").count(), bodies.len());
}

#[test]
fn an_odd_label_is_checked_as_usual_and_what_cannot_be_inspected_is_refused() {
    let (setup, server) =
        prepare(&(policy("echo: { args: any }") + "limits: { body: 1KiB }\n"), Era::Legacy, false);
    let rig = setup.start();
    let agent = Agent::new(&rig, Era::Legacy);
    let post = |label, body: &str| agent.http("POST").body(label, body);
    for label in ["application/json; charset=utf-7", "application/json; charset=utf-16le", "text/plain"] {
        post(label, CALL).send().expect(400);
    }
    post("application/json", CALL).header("Content-Encoding", "gzip").send().expect(400);
    post("application/json", &format!("{CALL}{}", " ".repeat(2000))).chunked().send().expect(413);
    let odd = "Application/JSON; Charset=UTF-8";
    let refused = post(odd, &CALL.replace("echo", "wipe")).send().expect(200);
    assert_eq!(refused["result"]["_meta"]["taskgate"]["reason"], "action_not_allowed");
    assert!(server.ran().is_empty());
    post(odd, CALL).send().expect(200);
    assert_eq!(server.ran(), ["echo"]);
}

#[test]
fn a_header_that_disagrees_with_the_body_is_refused() {
    let (rig, server) = start("echo: { args: any }", Era::Modern);
    for era in ERAS {
        let agent = Agent::new(&rig, era);
        let call = || agent.request("tools/call", json!({ "name": "echo", "arguments": { "text": "a" } }));
        for (name, value) in [("Mcp-Method", "ping"), ("Mcp-Name", "wipe"), ("Mcp-Param-Text", "b")] {
            let mut odd = vec![call().without(name).header(name, value), call().header(name, value)];
            odd.extend((era == Era::Modern).then(|| call().without(name)));
            for request in odd {
                assert_eq!(request.send().expect(400)["error"]["code"], -32020, "{name}");
            }
        }
    }
    assert!(server.ran().is_empty());
    Agent::new(&rig, Era::Legacy).call("echo", json!({ "text": "a\r\nb" }));
    assert_eq!(rig.tool.last().header("mcp-param-text"), Some("=?base64?YQ0KYg==?="));
}

#[test]
fn arguments_must_fit_the_servers_own_schema() {
    in_every_form("echo: { args: any }", |_, server, agent| {
        agent.refused("echo", json!({ "text": ["a"] }), "invalid_arguments");
        agent.refused("echo", json!({ "Text": ["a"] }), "invalid_arguments");
        agent.task.call("echo", json!({ "text": 7 })).blocked("schema", "invalid_arguments");
        assert!(server.ran().is_empty());
    });
}
