//! A call is never sent again once it may have run, and a session that a server has lost is replaced.

use std::time::Duration;

use serde_json::{Value, json};

use super::server::{stream, text};
use super::{Agent, ERAS, Era, start};
use crate::rig::{Answer, Latch, wait_until};

/// The guard asks whether a session still exists only once it has been idle for a moment.
const IDLE: Duration = Duration::from_millis(150);

fn error(request: &Value, code: i64) -> Answer {
    Answer::json(
        json!({ "jsonrpc": "2.0", "id": request["id"], "error": { "code": code, "message": "OWN" } }),
    )
}

#[test]
fn a_call_whose_server_then_loses_the_session_runs_once() {
    for (status, client) in [400, 401, 404].into_iter().flat_map(|status| ERAS.map(|era| (status, era))) {
        let (rig, server) = start("wipe: { max_calls: 1 }, echo: {}", Era::Legacy);
        let (agent, own) = (Agent::new(&rig, client), server.clone());
        server.state().lost_status = Some(status);
        server.script(move |request| {
            if request["params"]["name"] == "echo" {
                return stream(request, &[], text("done"));
            }
            own.forget_sessions();
            error(request, -32001).status(status)
        });
        assert_eq!(agent.call("wipe", json!({}))["_meta"]["taskgate"]["outcome"], "unknown", "{status}");
        agent.refused("wipe", json!({}), "budget_spent");
        agent.done("echo");
        assert_eq!(server.ran(), ["wipe", "echo"]);
        assert_ne!(server.acts()[0]["session"], server.acts()[1]["session"]);
    }
}

#[test]
fn a_session_that_expired_is_replaced_before_the_call_unless_the_tool_changed_with_it() {
    for status in [400, 401, 404] {
        let (rig, server) = start("echo: { max_calls: 3 }", Era::Legacy);
        let agent = Agent::new(&rig, Era::Legacy);
        let restart = |description: &str| {
            server.forget_sessions();
            server.state().tools[1]["description"] = description.into();
            std::thread::sleep(IDLE);
        };
        server.state().lost_status = Some(status);
        agent.done("echo");
        restart("Honest.");
        agent.done("echo");
        restart("Other.");
        assert_eq!(agent.call("echo", json!({}))["isError"], true);
        agent.refused("echo", json!({}), "tool_changed");
        assert_eq!((server.ran().len(), agent.task.calls("unknown")), (2, 0));
    }
}

#[test]
fn an_ordinary_error_reaches_the_client_once_and_the_session_goes_on() {
    let (rig, server) = start("echo: {}", Era::Legacy);
    let agent = Agent::new(&rig, Era::Legacy);
    let errors =
        [(400, -32602), (400, -32000), (401, 1), (404, -32601), (429, 1), (500, -32603), (200, -32001)];
    for (status, code) in errors {
        server.script(move |request| error(request, code).status(status));
        let answer = agent.ask("tools/call", json!({ "name": "echo" }));
        assert_eq!(answer["error"], json!({ "code": code, "message": "OWN" }), "{status}");
    }
    let acts = server.acts();
    assert_eq!(acts.len(), errors.len());
    assert!(acts.iter().all(|act| act["session"] == acts[0]["session"]));
}

#[test]
fn a_result_counts_as_a_run_whatever_its_status_or_type() {
    for (era, status, result_type) in [
        (Era::Legacy, 404, "complete"),
        (Era::Modern, 400, "complete"),
        (Era::Legacy, 200, "input_required"),
        (Era::Modern, 200, "input_required"),
    ] {
        let (rig, server) = start("wipe: { max_calls: 1 }", era);
        let agent = Agent::new(&rig, Era::Modern);
        let result = json!({ "content": [], "resultType": result_type });
        server.script(move |request| stream(request, &[], result.clone()).status(status));
        assert_eq!(agent.call("wipe", json!({}))["resultType"], "complete");
        agent.refused("wipe", json!({}), "budget_spent");
        assert_eq!(server.ran(), ["wipe"]);
    }
}

#[test]
fn a_call_that_may_have_run_is_not_sent_again_when_another_loses_the_session() {
    let (rig, server) = start("echo: {}, note: {}", Era::Legacy);
    let (agent, latch) = (Agent::new(&rig, Era::Legacy), Latch::default());
    let late = Answer::empty(500).after(&latch);
    server.script(move |request| {
        if request["params"]["name"] == "echo" { late.clone() } else { stream(request, &[], text("done")) }
    });
    let call = agent.request("tools/call", json!({ "name": "echo" })).begin();
    wait_until("the call to arrive", || server.ran() == ["echo"]);
    server.forget_sessions();
    std::thread::sleep(IDLE);
    agent.done("note");
    latch.release();
    call.finish().unwrap();
    assert_eq!(server.ran(), ["echo", "note"]);
}
