//! Held calls and questions to the client's user, on the wire. `tests/mcp` does the same with the official clients.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use super::agent::Agent;
use super::{Era, MODERN};
use crate::replicas::replicas;
use crate::replicas::store::Store;
use crate::rig::{Request, Rig, Task, connect, wait_for};

const POLICY: &str = r#"version: 1
upstreams: { bank: { http: "${TOOL_URL}" } }
tools: { wipe: { upstream: bank, request: POST /wipe } }
tasks:
  work:
    allow:
      wipe: { args: any, approve: true }
"#;
const TRUSTING: &str = "approvals: { trust_mcp_client_to_approve: true }";
const PATIENT: &str = "approvals: { wait: 10m }";

fn start(settings: &str) -> Rig {
    Rig::start(&format!("{POLICY}{settings}"))
}

/// A stateless client's call, with `more` among its params.
fn call(rig: &Rig, task: &Task, capabilities: Value, more: Value) -> Value {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": MODERN,
        "io.modelcontextprotocol/clientCapabilities": capabilities,
    });
    let mut params = json!({ "name": "wipe", "arguments": { "disk": 1 }, "_meta": meta });
    params.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let request = rig.agent("POST /mcp").bearer(&task.token).header("MCP-Protocol-Version", MODERN);
    let body = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    request.header("Mcp-Method", "tools/call").header("Mcp-Name", "wipe").json(&body).send().json()
}

fn eliciting(rig: &Rig, task: &Task, more: Value) -> Value {
    call(rig, task, json!({ "elicitation": {} }), more)
}

fn answer(question: &Value, action: &str) -> Value {
    let state = question["result"]["requestState"].as_str().expect("a question has a state");
    json!({ "requestState": state, "inputResponses": { "taskgate-approval": { "action": action } } })
}

#[track_caller]
fn is_pending(rig: &Rig, response: &Value) {
    assert_eq!(response["result"]["_meta"]["taskgate"]["reason"], "approval_required", "{response}");
    assert_eq!(rig.tool.count(), 0);
}

fn approve(rig: &Rig) {
    let listed =
        || rig.control("GET /v1/approvals").send().json()["approvals"][0]["id"].as_str().map(String::from);
    let route = format!("POST /v1/approvals/{}", wait_for("a request", listed));
    rig.control(&route).json(&json!({ "approve": true })).send().expect(200);
}

/// A response that is read while it arrives.
struct EventStream(BufReader<TcpStream>);

impl EventStream {
    fn open(rig: &Rig, request: Request) -> Self {
        let mut stream = connect(rig.address("agent"));
        stream.write_all(&request.header("Accept", "application/json, text/event-stream").bytes()).unwrap();
        Self(BufReader::new(stream))
    }

    /// The rest of the next line that starts in this way.
    fn line(&mut self, start: &str) -> String {
        (&mut self.0).lines().find_map(|line| Some(line.unwrap().strip_prefix(start)?.to_owned())).unwrap()
    }

    fn message(&mut self) -> Value {
        self.line("data:").parse().unwrap()
    }
}

fn wipe(agent: &Agent) -> Request {
    agent.request("tools/call", json!({ "name": "wipe", "arguments": { "disk": 1 } }))
}

#[test]
fn a_held_call_with_no_progress_token_gets_comments() {
    let rig = start(PATIENT);
    for era in [Era::Legacy, Era::Modern] {
        let mut stream = EventStream::open(&rig, wipe(&Agent::new(&rig, era)));
        assert_eq!([stream.line(":"), stream.line(":")], ["", ""]);
        approve(&rig);
        assert_eq!(stream.message()["result"]["structuredContent"], json!({ "ok": true }));
    }
    assert_eq!(rig.tool.count(), 2);
}

#[test]
#[ignore = "needs valkey-server"]
fn a_cancellation_that_reaches_another_replica_keeps_the_call_from_running() {
    let store = Store::start("");
    let [a, b] = replicas(&format!("{POLICY}{PATIENT}"), [&store.url(); 2]);
    let agent = Agent::new(&a, Era::Legacy);
    let mut stream = EventStream::open(&a, wipe(&agent));
    stream.line(":");
    let cancel =
        json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 1 } });
    let request = b.agent("POST /mcp").bearer(&agent.task.token);
    assert_eq!(
        request.header("Mcp-Session-Id", agent.session.as_ref().unwrap()).json(&cancel).send().status,
        202
    );
    approve(&b);
    is_pending(&a, &stream.message());
    assert_eq!((&agent.call("wipe", json!({ "disk": 1 }))["isError"], a.tool.count()), (&json!(false), 1));
}

#[test]
fn nobody_is_asked_unless_the_policy_and_the_client_allow_it() {
    let rig = start("");
    is_pending(&rig, &eliciting(&rig, &rig.open("work"), json!({})));
    let rig = start(TRUSTING);
    let task = rig.open("work");
    for capabilities in [json!({}), json!({ "elicitation": { "url": {} } })] {
        is_pending(&rig, &call(&rig, &task, capabilities, json!({})));
    }
    is_pending(&rig, &eliciting(&rig, &task, json!({ "arguments": { "disk": "x".repeat(17_000) } })));
}

#[test]
fn a_request_that_needs_a_role_is_never_put_to_the_client() {
    let rig = Rig::start(&format!("{}{TRUSTING}", POLICY.replace("approve: true", "approve: { by: admin }")));
    is_pending(&rig, &eliciting(&rig, &rig.open("work"), json!({})));
}

#[test]
fn an_answer_counts_only_with_the_state_of_its_own_question() {
    let rig = start(TRUSTING);
    let (task, other) = (rig.open("work"), rig.open("work"));
    let accepted = answer(&eliciting(&rig, &task, json!({})), "accept");
    let with = |key: &str, value: Value| {
        let mut changed = accepted.clone();
        changed[key] = value;
        changed
    };
    eliciting(&rig, &other, json!({}));
    let renumbered = accepted["requestState"].as_str().unwrap().replacen(".1.", ".2.", 1);
    for (task, more) in [
        (&other, accepted.clone()),
        (&task, with("arguments", json!({ "disk": 2 }))),
        (&task, with("requestState", renumbered.into())),
        (&task, with("requestState", "taskgate-approval.1.0".into())),
    ] {
        assert_eq!(eliciting(&rig, task, more)["error"]["code"], -32602);
    }
    for more in [with("requestState", Value::Null), json!({ "arguments": accepted })] {
        assert_eq!(eliciting(&rig, &task, more)["result"]["resultType"], "input_required");
    }
    assert_eq!((rig.tool.count(), rig.folder.events("approval").len()), (0, 0));

    rig.stop();
    rig.restart();
    assert_eq!(eliciting(&rig, &task, accepted.clone())["result"]["isError"], false);
    assert_eq!(eliciting(&rig, &task, accepted)["result"]["_meta"]["taskgate"]["outcome"], "pending");
    assert_eq!(rig.tool.count(), 1);
    rig.replays_as_it_ran(&[&task, &other]);
}

#[test]
fn an_answer_to_a_question_from_before_the_users_last_message_approves_nothing() {
    let rig = start(TRUSTING);
    let task = rig.open("work");
    let question = eliciting(&rig, &task, json!({}));
    task.add_message(json!({ "text": "STOP" })).expect(200);
    is_pending(&rig, &eliciting(&rig, &task, answer(&question, "accept")));
    assert!(rig.folder.events("approval").is_empty());
}

#[test]
fn a_call_that_the_user_declines_is_not_run_on_an_approval_from_elsewhere() {
    let rig = start(TRUSTING);
    let task = rig.open("work");
    let question = eliciting(&rig, &task, json!({}));
    approve(&rig);
    let result = eliciting(&rig, &task, answer(&question, "decline"))["result"].take();
    assert!(result["isError"] == true && result.to_string().contains("declined"), "{result}");
    assert_eq!(rig.tool.count(), 0);
}

#[test]
fn a_legacy_question_ignores_other_ids_and_is_withdrawn_when_the_console_decides() {
    let rig = start(TRUSTING);
    let mut agent = Agent::new(&rig, Era::Legacy);
    let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": { "elicitation": {} } });
    agent.session = agent.request("initialize", hello).send().header("mcp-session-id").map(String::from);
    let mut stream = EventStream::open(&rig, wipe(&agent));
    let question = stream.message();
    assert_eq!(question["method"], "elicitation/create");
    for id in [json!(1), json!("taskgate-approval")] {
        let declined = json!({ "jsonrpc": "2.0", "id": id, "result": { "action": "decline" } });
        assert_eq!(agent.http("POST").json(&declined).send().status, 202);
    }
    approve(&rig);
    let withdrawal = stream.message();
    assert_eq!(
        [&withdrawal["method"], &withdrawal["params"]["requestId"]],
        [&json!("notifications/cancelled"), &question["id"]]
    );
    assert_eq!((&stream.message()["result"]["isError"], rig.tool.count()), (&json!(false), 1));
}
