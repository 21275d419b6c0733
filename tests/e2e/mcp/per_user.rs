//! Each user's own headers at an MCP server.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{Agent, ERAS, Era, Server, policy};
use crate::rig::{Answer, Rig, ToolServer};

/// A guard before a server that answers 401 to a request without a user's token.
fn start(era: Era) -> (Rig, Server) {
    let headers = r#"headers: { Authorization: "Bearer {secrets.token}", X-User: "{subject.id}" }, timeout"#;
    let http = ToolServer::http();
    let server = Server::on(&http, era, true);
    let own = server.clone();
    http.script("POST", move |request| match request.header("authorization") {
        Some(_) => own.answer(request.json(), request.header("mcp-session-id")),
        None => Answer::empty(401),
    });
    let policy = policy(r#""e*": { max_calls: 2 }"#).replace("timeout", headers);
    (Rig::with(&policy).tool(http).start(), server)
}

fn task_of(user: &str) -> Value {
    json!({ "kind": "work", "subject": { "id": user }, "secrets": { "token": format!("token-of-{user}") } })
}

#[test]
fn each_subject_sends_its_own_headers_in_sessions_of_its_own() {
    for (era, client) in ERAS.into_iter().flat_map(|era| ERAS.map(|client| (era, client))) {
        let (rig, server) = start(era);
        let agents = ["ann", "bob"].map(|user| Agent::of(&rig, rig.open_with(task_of(user)), client));
        for agent in &agents {
            assert_eq!(agent.tools(), ["echo"]);
            agent.done("echo");
            assert_eq!(agent.call("wipe", json!({}))["_meta"]["taskgate"]["allowed"], json!(["echo"]));
        }
        agents.iter().for_each(|agent| drop(agent.task.call("echo", json!({})).completed()));

        let (mut callers, mut owners) = (Vec::new(), HashMap::new());
        for request in rig.tool.received() {
            let session = request.header("mcp-session-id").map(String::from);
            let Some(user) = request.header("x-user").map(String::from) else {
                assert_eq!((session, request.header("authorization")), (None, None));
                continue;
            };
            assert_eq!(request.header("authorization").unwrap(), format!("Bearer token-of-{user}"));
            callers.extend(request.text().contains("tools/call").then(|| user.clone()));
            if let Some(session) = session {
                assert_eq!(*owners.entry(session).or_insert_with(|| user.clone()), user);
            }
        }
        assert_eq!(callers, ["ann", "bob", "ann", "bob"]);
        assert_eq!((owners.len(), owners.is_empty()), (server.state().sessions, era == Era::Modern));
        assert!(!(rig.folder.stored() + &rig.log()).contains("token-of-"));
    }
}

#[test]
fn a_call_that_lacks_a_value_for_a_header_is_not_sent() {
    for (era, lacking) in ERAS.into_iter().flat_map(|era| [(era, "subject"), (era, "secrets")]) {
        let (rig, server) = start(era);
        Agent::of(&rig, rig.open_with(task_of("ann")), era).done("echo");
        let mut request = task_of("bob");
        request.as_object_mut().unwrap().remove(lacking);
        let agent = Agent::of(&rig, rig.open_with(request), era);
        // It is not charged either, or the third try would be over the budget.
        for _ in 0..3 {
            let result = agent.call("echo", json!({}));
            assert_eq!(result["_meta"]["taskgate"]["outcome"], "failed", "{result}");
            assert!(result.to_string().contains("that this task lacks"), "{result}");
        }
        assert_eq!(server.ran(), ["echo"]);
        assert!(!rig.tool.received().iter().any(|it| format!("{:?}", it.headers).contains("bob")));
    }
}
