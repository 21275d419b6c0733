//! Who may use a session, and what ends one.

use serde_json::json;

use super::{Agent, Era, start};
use crate::rig::{Answer, Latch, wait_until};

#[test]
fn a_session_serves_only_its_own_task_at_either_end() {
    let (rig, server) = start("echo: {}", Era::Legacy);
    let (agent, mut other) = (Agent::new(&rig, Era::Legacy), Agent::new(&rig, Era::Legacy));
    other.done("echo");
    other.session.clone_from(&agent.session);
    other.request("tools/call", json!({ "name": "echo" })).send().expect(404);
    other.http("GET").send().expect(404);
    other.http("DELETE").send().expect(404);
    agent.done("echo");
    let [first, second] = server.acts().try_into().unwrap();
    assert_ne!(first["session"], second["session"]);

    agent.task.close(json!({}));
    agent.request("tools/call", json!({ "name": "echo" })).send().expect(401);
    wait_until("the server's session to end", || rig.tool.lines().contains(&"DELETE /mcp".to_owned()));
    assert_eq!(server.ran().len(), 2);
}

#[test]
fn a_page_of_another_origin_is_turned_away() {
    let (rig, server) = start("echo: {}", Era::Modern);
    let agent = Agent::new(&rig, Era::Modern);
    let from =
        |origin| agent.request("tools/call", json!({ "name": "echo" })).header("Origin", origin).send();
    for origin in
        ["https://example.com", "http://localhost.example.com", "http://localhost@example.com", "null"]
    {
        from(origin).expect(403);
    }
    assert!(server.ran().is_empty());
    from("http://localhost:5173").expect(200);
    assert_eq!(server.ran(), ["echo"]);
}

#[test]
fn a_cancelled_call_is_unknown_and_its_server_is_told() {
    let (rig, server) = start("echo: {}", Era::Legacy);
    let (agent, latch) = (Agent::new(&rig, Era::Legacy), Latch::default());
    let late = Answer::empty(500).after(&latch);
    server.script(move |_| late.clone());
    let _call = agent.request("tools/call", json!({ "name": "echo" })).begin();
    wait_until("the call to arrive", || server.ran() == ["echo"]);
    let cancel =
        json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 1 } });
    assert_eq!(agent.http("POST").json(&cancel).send().status, 202);
    wait_until("the call to settle", || agent.task.calls("unknown") == 1);
    wait_until("the server to be told", || rig.tool.last().text().contains("notifications/cancelled"));
}

#[test]
fn open_streams_do_not_hold_up_a_shutdown() {
    let (rig, server) = start("subscriptions/listen: { args: any }", Era::Modern);
    let (legacy, modern, latch) =
        (Agent::new(&rig, Era::Legacy), Agent::new(&rig, Era::Modern), Latch::default());
    let never = Answer::empty(500).after(&latch);
    server.script(move |_| never.clone());
    let streams = [legacy.http("GET").begin(), modern.request("subscriptions/listen", json!({})).begin()];
    wait_until("the subscription to arrive", || server.ran().len() == 1);
    rig.stop();
    for stream in streams {
        assert_eq!(stream.finish().unwrap().status, 200);
    }
}
