//! Which task gets a child process's log lines, notifications and requests.

use std::io::{BufRead, BufReader, Write};

use serde_json::json;

use super::child_server::{POLICY, isolated, lines, prepare};
use super::{Agent, Era};
use crate::rig::{Rig, connect};

/// Everything that the client is sent for one call.
fn call(agent: &Agent, tool: &str) -> String {
    let meta = json!({ "progressToken": "mine", "io.modelcontextprotocol/logLevel": "info" });
    agent.request("tools/call", json!({ "name": tool, "_meta": meta })).send().text()
}

#[test]
fn a_log_line_of_a_child_that_has_served_two_tasks_goes_to_neither() {
    for era in super::ERAS {
        let rig = prepare(POLICY).start();
        let (first, second) = (Agent::new(&rig, era), Agent::new(&rig, era));
        assert!(call(&first, "log").contains("PRIVATE"));
        first.task.close(json!({}));
        let reply = call(&second, "log");
        assert!(reply.contains(r#""progressToken":"mine""#) && !reply.contains("PRIVATE"), "{reply}");
    }
}

#[test]
fn a_request_of_a_child_that_has_served_two_tasks_is_refused() {
    let rig = prepare(POLICY).start();
    rig.open("work").call("pid", json!({})).completed();
    let reply = call(&Agent::new(&rig, Era::Modern), "ask");
    assert!(!reply.contains("PRIVATE"), "{reply}");
    assert!(rig.folder.read("answers").contains("isolate: task") && rig.log().contains("isolate: task"));
}

#[test]
fn an_isolated_childs_log_lines_and_requests_go_to_its_task() {
    let rig = prepare(&isolated()).start();
    for agent in [Agent::new(&rig, Era::Modern), Agent::new(&rig, Era::Modern)] {
        assert!(call(&agent, "log").contains("PRIVATE"));
        assert_eq!(agent.call("ask", json!({}))["inputRequests"]["request"]["params"]["message"], "PRIVATE");
    }
}

#[test]
fn one_task_cannot_set_the_log_level_of_a_child_that_serves_another() {
    let rig = prepare(POLICY).start();
    for _ in 0..2 {
        let reply = Agent::new(&rig, Era::Legacy).ask("logging/setLevel", json!({ "level": "debug" }));
        assert!(reply["result"].is_object(), "{reply}");
    }
    assert_eq!(lines(&rig.folder, "calls").len(), 1);
}

/// Opens the session's own stream. The function that it returns reads that up to a changed list.
fn listen(rig: &Rig, agent: &Agent) -> impl FnOnce() -> String + use<> {
    let mut socket = connect(rig.address("agent"));
    socket.write_all(&agent.http("GET").bytes()).unwrap();
    let mut lines = BufReader::new(socket).lines().map(Result::unwrap);
    assert!(lines.next().unwrap().contains("200"));
    move || {
        let mut text = String::new();
        while !text.contains("list_changed") {
            text += &lines.next().unwrap();
        }
        text
    }
}

#[test]
fn a_change_reaches_its_subscribers_without_the_servers_text() {
    let rig = prepare(POLICY).start();
    let (subscriber, other) = (Agent::new(&rig, Era::Legacy), Agent::new(&rig, Era::Legacy));
    let streams = [listen(&rig, &subscriber), listen(&rig, &other)];
    let uri = json!({ "uri": "x://a" });
    subscriber.ask("resources/subscribe", uri.clone());
    other.ask("resources/subscribe", uri.clone());
    assert!(other.ask("resources/unsubscribe", uri.clone())["result"].is_object());
    assert!(!rig.folder.read("calls").contains("unsubscribe"));

    other.call("changes", json!({}));
    let [subscribed, unsubscribed] = streams.map(|read| read());
    assert!(subscribed.contains("x://a") && !subscribed.contains("PRIVATE"), "{subscribed}");
    assert!(!unsubscribed.contains("x://a") && !unsubscribed.contains("PRIVATE"), "{unsubscribed}");
    subscriber.ask("resources/unsubscribe", uri);
    assert!(rig.folder.read("calls").contains("unsubscribe"));
}
