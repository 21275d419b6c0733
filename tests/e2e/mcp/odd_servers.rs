//! Servers and clients that are slow, or that read the specification in their own way.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::server::{response, stream, text, tool};
use super::{Agent, ERAS, Era, Server, policy, prepare, start};
use crate::rig::{Answer, Latch, Rig, ToolServer};

#[test]
fn a_silent_server_holds_up_neither_the_list_nor_another_servers_calls() {
    let (http, latch) = (ToolServer::http(), Latch::default());
    let silent = Server::on(&http, Era::Legacy, false);
    silent.state().tools = vec![tool("else")];
    let policy = policy(r#""e*": {}"#)
        .replace("tools:", &format!("  other: {{ mcp: \"{}\" }}\ntools:", http.url()))
        .replace(r#""*/*": { upstream: desk }"#, r#""e*": { upstream: other }"#);
    let rig = prepare(&policy, Era::Legacy, false).0.start();
    let agent = Agent::new(&rig, Era::Legacy);
    let never = Answer::empty(500).after(&latch);
    http.on("", never);
    std::thread::sleep(Duration::from_millis(150));
    let started = Instant::now();
    assert_eq!(agent.tools(), ["echo", "else"]);
    assert!(started.elapsed() < Duration::from_secs(5));
    agent.done("echo");
    assert!(started.elapsed() < Duration::from_secs(10));
}

#[test]
fn a_client_is_told_when_a_list_that_came_too_late_differs() {
    let (rig, server) = start(r#""*": {}"#, Era::Legacy);
    let (agent, latch) = (Agent::new(&rig, Era::Legacy), Arc::new(Latch::default()));
    let (events, own) = (agent.http("GET").begin(), Arc::clone(&latch));
    server.state().listing =
        Some(Arc::new(move |request| stream(request, &[], json!({ "tools": [tool("new")] })).after(&own)));
    std::thread::sleep(Duration::from_millis(150));
    assert_eq!(agent.tools().len(), 4);
    latch.release();
    assert_eq!(agent.tools(), ["new"]);
    agent.done("new");
    agent.http("DELETE").send();
    assert!(events.finish().unwrap().text().contains("notifications/tools/list_changed"));
}

#[test]
fn progress_restarts_the_timeout_until_it_stops() {
    let server = r#"
while read -r line; do
  [[ $line =~ \"id\":([0-9]+) ]] || continue
  id=${BASH_REMATCH[1]}
  if [[ $line == *tools/call* ]]; then
    for n in {1..18}; do
      echo '{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":'$id',"progress":'$n'}}'
      sleep 0.25
      [[ $line == *stall* ]] && continue 2
    done
  fi
  echo '{"jsonrpc":"2.0","id":'$id',"result":{"protocolVersion":"2025-06-18","tools":[{"name":"work"},{"name":"stall"}]}}'
done"#;
    let rig = Rig::with(super::child_server::POLICY).file("server.sh", server).env("TIMEOUT", "2s").start();
    let agent = Agent::new(&rig, Era::Legacy);
    let call = |name| agent.ask("tools/call", json!({ "name": name, "_meta": { "progressToken": 1 } }));
    assert!(call("work")["result"]["isError"].is_null());
    assert_eq!(call("stall")["result"]["_meta"]["taskgate"]["outcome"], "unknown");
}

#[test]
fn a_faulty_schema_still_checks_what_it_can_and_an_unusable_one_is_not_listed() {
    let with = |name, id: Value| {
        let properties = json!({ "id": id, "count": { "type": "integer" } });
        json!({ "name": name, "inputSchema": { "properties": properties, "x": { "type": "int" } } })
    };
    let (setup, server) = prepare(&policy(r#""*": { args: any }"#), Era::Modern, false);
    server.state().tools = vec![
        with("dangling", json!({ "$ref": "#/components/schemas/Id" })),
        with("int", json!({ "type": "int" })),
        with("loose", json!({ "type": "string", "format": "date-time" })),
        with("unusable", json!({ "$ref": "#nowhere", "$anchor": "here" })),
        json!({ "name": "bare", "inputSchema": null, "description": null }),
    ];
    let rig = setup.start();
    let agent = Agent::new(&rig, Era::Legacy);
    assert_eq!(agent.tools(), ["dangling", "int", "loose", "bare"]);
    let list = agent.ask("tools/list", json!({}));
    assert_eq!(list["result"]["tools"][3], json!({ "name": "bare", "inputSchema": { "type": "object" } }));
    for name in ["dangling", "int", "loose"] {
        assert_eq!(agent.call(name, json!({ "id": "tomorrow" })), text("done"));
        agent.refused(name, json!({ "count": "7" }), "invalid_arguments");
    }
    agent.refused("unusable", json!({}), "invalid_arguments");
    agent.done("bare");
    assert_eq!(server.ran(), ["dangling", "int", "loose", "bare"]);
}

#[test]
fn a_reply_is_read_whatever_its_label_and_framing() {
    let (rig, server) = start("echo: {}", Era::Legacy);
    let agent = Agent::new(&rig, Era::Legacy);
    let bodies = [
        r#"{"jsonrpc":"2.0","id":ID,"result":RESULT}"#,
        "\u{feff} \r\n{\"jsonrpc\":\"2.0\",\"id\":\"ID\",\n\"result\":RESULT,\"error\":null,\"method\":null}",
        r#"[{"jsonrpc":"2.0","method":"x","params":null},{"jsonrpc":"2.0","id":ID.0,"result":RESULT}]"#,
        ": hi\n\nevent: message\ndata: {\"jsonrpc\":\"2.0\",\"id\":ID,\"result\":RESULT}\n\n",
        r#"data: {"jsonrpc":"2.0","id":ID,"result":RESULT}"#,
    ];
    let labels = ["application/json", "text/event-stream", "text/plain"];
    for (body, label) in bodies.into_iter().flat_map(|body| labels.map(|label| (body, label))) {
        println!("{label}: {body}");
        server.script(move |request| {
            let body = body.replace("ID", &request["id"].to_string());
            Answer::body(label, body.replace("RESULT", &text("done").to_string())).chunked()
        });
        agent.done("echo");
    }
    assert_eq!(server.ran().len(), 15);
}

#[test]
fn a_list_ends_however_its_last_page_says_so() {
    for (last, rejects_unknown) in [
        (json!(null), false),
        (json!(false), false),
        (json!(""), false),
        (json!(""), true),
        (json!("two"), false),
        (json!(100), false),
    ] {
        let (setup, server) = prepare(&policy(r#""*": {}"#), Era::Modern, false);
        server.state().listing = Some(Arc::new(move |request| {
            let page = match &request["params"]["cursor"] {
                cursor if cursor == "two" => json!({ "tools": [tool("second")], "nextCursor": last }),
                // This cursor is an offset, which grows for ever.
                Value::Number(n) => json!({ "tools": null, "nextCursor": n.as_u64().unwrap() + 100 }),
                Value::String(_) if rejects_unknown => return Answer::empty(400),
                _ => json!({ "tools": [tool("first")], "nextCursor": "two" }),
            };
            Answer::json(response(request, page))
        }));
        let rig = setup.start();
        assert_eq!(Agent::new(&rig, Era::Modern).tools(), ["first", "second"]);
        assert!(rig.tool.count() < 50);
    }
}

#[test]
fn two_tools_with_one_name_cost_only_that_name() {
    let (setup, server) = prepare(&policy(r#""*": {}"#), Era::Modern, false);
    server.state().tools = vec![tool("twin"), tool("echo"), json!({ "name": "twin" })];
    let rig = setup.start();
    let agent = Agent::new(&rig, Era::Modern);
    assert_eq!(agent.tools(), ["echo"]);
    agent.refused("twin", json!({}), "unknown_action");
    assert!(server.ran().is_empty());
}

const ODD_NAMES: [&str; 6] = ["*", "get_?", "files/read", "resources/read", "tools/call", "größe 1"];

#[test]
fn a_glob_covers_a_tool_whose_name_looks_like_a_glob_or_a_method() {
    for era in ERAS {
        let (setup, server) = prepare(&policy(r#""*": { max_calls: 1 }"#), Era::Modern, false);
        server.state().tools = ODD_NAMES.map(tool).into();
        let rig = setup.start();
        let agent = Agent::new(&rig, era);
        assert_eq!(agent.tools(), ODD_NAMES);
        // The last name would need base64 in a modern client's header, which this client does not write.
        let names = &ODD_NAMES[..if era == Era::Legacy { 6 } else { 5 }];
        names.iter().for_each(|name| agent.done(name));
        agent.refused("files%2Fread", json!({}), "budget_spent");
        agent.refused("files%2fread", json!({}), "unknown_action");
        agent.task.call("%66iles%2Fread", json!({})).blocked("permission", "unknown_action");
        for method in ["files/read", "resources/read"] {
            assert_eq!(agent.ask(method, json!({}))["error"]["data"]["reason"], "action_not_allowed");
        }
        assert_eq!(server.ran(), names);
        assert!(server.acts().iter().all(|act| act["method"] == "tools/call"));
        rig.replays_as_it_ran(&[&agent.task]);
    }
}

#[test]
fn a_grant_of_methods_covers_no_tool_and_a_tool_with_its_own_entry_has_no_second_action() {
    let entries = "tools:\n  files/read: { upstream: desk }\n  resources/read: { upstream: desk }\n";
    let own =
        policy(r#"files/read: { max_calls: 1 }, resources/read: {}, "*": {}"#).replace("tools:\n", entries);
    let (setup, server) = prepare(&own, Era::Legacy, false);
    server.state().tools = ["files/read", "resources/read"].map(tool).into();
    let rig = setup.start();
    let agent = Agent::new(&rig, Era::Legacy);
    assert_eq!(agent.tools(), ["files/read"]);
    assert_eq!(agent.ask("files/read", json!({}))["error"]["data"]["reason"], "unknown_action");
    agent.done("files/read");
    agent.refused("files/read", json!({}), "budget_spent");
    agent.refused("files%2Fread", json!({}), "unknown_action");
    agent.refused("resources/read", json!({}), "unknown_action");
    assert_eq!(server.ran(), ["files/read"]);

    let (setup, server) = prepare(&policy(r#""*/*": {}"#), Era::Legacy, false);
    server.state().tools = ODD_NAMES.map(tool).into();
    let rig = setup.start();
    let agent = Agent::new(&rig, Era::Legacy);
    assert!(agent.tools().is_empty());
    agent.refused("files/read", json!({}), "action_not_allowed");
    assert!(server.ran().is_empty());
}

#[test]
fn every_spelling_of_absent_is_taken() {
    let (rig, server) = start("echo: {}", Era::Legacy);
    let agent = Agent::new(&rig, Era::Legacy);
    let post = |message: Value| agent.http("POST").json(&message).send();
    for params in [json!(null), json!([]), json!({ "cursor": null }), json!({ "cursor": "", "_meta": null })]
    {
        let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": params, "result": null, "error": null });
        assert_eq!(post(request).expect(200)["result"]["tools"][0]["name"], "echo");
    }
    assert_eq!(
        post(json!({ "jsonrpc": "2.0", "id": null, "method": "notifications/initialized" })).status,
        202
    );
    for arguments in [json!(null), json!([])] {
        let meta = json!({ "progressToken": null });
        let params = json!({ "name": "echo", "arguments": arguments, "_meta": meta, "requestState": null, "inputResponses": null });
        assert_eq!(agent.ask("tools/call", params)["result"], text("done"));
    }
    assert!(server.acts().iter().all(|act| act["params"] == json!({ "name": "echo", "arguments": {} })));
    assert_eq!(agent.task.calls("blocked"), 0);
}

#[test]
fn a_legacy_server_that_turns_away_a_request_before_its_handshake_serves_a_modern_client() {
    for answer in [Answer::empty(401), Answer::empty(202), Answer::body("text/html", "<p>")] {
        let (rig, server) = start("echo: {}", Era::Legacy);
        rig.tool.script("POST", move |request| match request.json() {
            message if message["method"] == "server/discover" => answer.clone(),
            message => server.answer(message, request.header("mcp-session-id")),
        });
        Agent::new(&rig, Era::Modern).done("echo");
    }
}
