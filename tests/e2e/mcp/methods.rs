//! Methods other than `tools/call`, and a server's requests to the client.

use serde_json::{Value, json};

use super::server::{stream, text};
use super::{Agent, ERAS, Era, Server, in_every_form, policy, prepare, start};

#[test]
fn a_grant_of_every_tool_grants_no_method() {
    in_every_form(r#""*": { args: any }"#, |_, server, agent| {
        assert_eq!(agent.ask("resources/list", json!({}))["error"]["code"], -32601);
        assert_eq!(agent.task.calls("blocked"), 0);
        let refused = agent.ask("resources/read", json!({ "uri": "x://a" }));
        assert_eq!(refused["error"]["data"]["reason"], "action_not_allowed");
        assert_eq!(agent.ask("echo", json!({}))["error"]["data"]["reason"], "unknown_action");
        assert!(server.ran().is_empty());
    });
}

#[test]
fn a_granted_method_has_its_params_checked() {
    in_every_form(r#"resources/read: { args: { uri: { is: "x://a" } } }"#, |_, server, agent| {
        let read = |uri| agent.ask("resources/read", json!({ "uri": uri }));
        assert_eq!(read("x://b")["error"]["data"]["reason"], "argument_not_allowed");
        assert!(read("x://a")["result"].is_object());
        agent.refused("resources/read", json!({ "uri": "x://a" }), "unknown_action");
        assert_eq!(server.ran(), ["resources/read"]);
    });
}

#[test]
fn no_grant_and_no_mode_makes_a_second_route_to_a_tool() {
    for flags in ["", "--off permission", "--shadow"] {
        let (setup, server) = prepare(&policy(r#""*/*": { args: any }"#), Era::Legacy, false);
        let rig = setup.flags(flags).start();
        let (agent, params) = (Agent::new(&rig, Era::Legacy), json!({ "name": "wipe", "arguments": {} }));
        for method in
            ["tools/call", "Tools/call", "tasks/get", "sampling/createMessage", "notifications/cancelled"]
        {
            agent.task.call(method, params.clone()).blocked("permission", "unknown_action");
            agent.refused(method, params.clone(), "unknown_action");
            if method != "tools/call" {
                assert_eq!(agent.ask(method, params.clone())["error"]["data"]["reason"], "unknown_action");
            }
        }
        assert!(server.ran().is_empty(), "{flags}");
        agent.task.call("prompts/list", json!({})).completed();
        assert_eq!(server.ran(), ["prompts/list"]);
    }
}

#[test]
fn a_servers_instructions_are_not_passed_on() {
    for (era, method) in ERAS.into_iter().zip(["initialize", "server/discover"]) {
        let (rig, _) = start(r#""*": { args: any }"#, era);
        let greeting = Agent::new(&rig, era).ask(method, json!({}));
        assert!(!greeting.to_string().contains("PROSE"));
        assert_eq!(
            greeting["result"]["capabilities"].as_object().unwrap().keys().collect::<Vec<_>>(),
            ["tools"]
        );
    }
}

const ASKING: &str = "echo: { args: any, max_calls: 1 }, elicitation/create: { args: any }";

fn ask_first(server: &Server, method: &'static str) {
    server.script(move |request| {
        let requests = json!({ "who": { "method": method, "params": { "message": "QUESTION" } } });
        let asking =
            json!({ "resultType": "input_required", "inputRequests": requests, "requestState": "OWN" });
        stream(
            request,
            &[],
            if request["params"]["inputResponses"].is_null() { asking } else { text("done") },
        )
    });
}

fn resume(agent: &Agent, asked: &Value, arguments: Value) -> Value {
    let (state, answers) = (&asked["requestState"], json!({ "who": { "action": "accept" } }));
    agent.ask(
        "tools/call",
        json!({ "name": "echo", "arguments": arguments, "requestState": state, "inputResponses": answers }),
    )
}

#[test]
fn the_rounds_of_a_call_are_charged_once_and_their_state_serves_one_task_once() {
    let (rig, server) = start(ASKING, Era::Modern);
    ask_first(&server, "elicitation/create");
    let (agent, other) = (Agent::new(&rig, Era::Modern), Agent::new(&rig, Era::Modern));
    let asked = agent.call("echo", json!({}));
    assert_eq!(asked["inputRequests"]["who"]["params"]["message"], "QUESTION");
    agent.refused("echo", json!({}), "budget_spent");
    assert_eq!(resume(&other, &asked, json!({}))["error"]["code"], -32602);
    assert_eq!(resume(&other, &json!({ "requestState": "OWN" }), json!({}))["error"]["code"], -32602);
    assert_eq!(server.ran().len(), 1);

    assert_eq!(resume(&agent, &asked, json!({}))["result"]["content"][0]["text"], "done");
    assert_eq!(resume(&agent, &asked, json!({}))["error"]["code"], -32602);
    let [_, second] = server.acts().try_into().unwrap();
    assert_eq!(second["params"]["requestState"], "OWN");
}

#[test]
fn a_later_round_cannot_change_the_arguments() {
    let (rig, server) = start(ASKING, Era::Modern);
    ask_first(&server, "elicitation/create");
    let agent = Agent::new(&rig, Era::Modern);
    let asked = agent.call("echo", json!({ "text": "a" }));
    assert_eq!(resume(&agent, &asked, json!({ "text": "b" }))["error"]["code"], -32602);
    assert_eq!(server.ran().len(), 1);
}

#[test]
fn a_request_that_the_task_does_not_grant_never_reaches_the_client() {
    let (rig, server) = start(ASKING, Era::Modern);
    ask_first(&server, "sampling/createMessage");
    for era in ERAS {
        let agent = Agent::new(&rig, era);
        let reply = agent.request("tools/call", json!({ "name": "echo" })).send().text();
        assert!(reply.contains("action_not_allowed") && !reply.contains("QUESTION"), "{reply}");
        assert_eq!((agent.task.calls("blocked"), agent.task.calls("failed")), (1, 1));
    }
    assert!(!json!(server.acts()).to_string().contains("sampling"));
}
