//! What is recorded of a call, what the client gets, and what a replay makes of it.

use serde_json::{Value, json};

use super::agent::messages;
use super::server::{stream, text};
use super::{Agent, ERAS, Era, in_every_form, policy, prepare, start};
use crate::rig::{Answer, Latch, in_parallel, wait_until};

fn failure() -> Value {
    json!({ "content": [{ "type": "text", "text": "PROSE" }], "isError": true })
}

#[test]
fn a_servers_error_is_failed_and_stays_charged() {
    in_every_form("echo: { max_calls: 2 }", |_, server, agent| {
        server.script(|request| stream(request, &[], failure()));
        assert_eq!(agent.call("echo", json!({}))["content"], failure()["content"]);
        server.script(|request| {
            Answer::json(
                json!({ "jsonrpc": "2.0", "id": request["id"], "error": { "code": 1, "message": "no" } }),
            )
        });
        agent.task.call("echo", json!({})).failed();
        agent.refused("echo", json!({}), "budget_spent");
        assert_eq!((agent.task.calls("failed"), server.ran().len()), (2, 2));
    });
}

#[test]
fn a_timeout_or_a_broken_stream_is_unknown_and_is_not_sent_again() {
    for era in ERAS {
        let (setup, server) = prepare(&policy("echo: { max_calls: 2 }"), era, true);
        let (rig, latch) = (setup.env("TIMEOUT", "2s").start(), Latch::default());
        let agent = Agent::new(&rig, era);
        for answer in [Answer::empty(200).after(&latch), Answer::body("text/event-stream", ":\n\n")] {
            server.script(move |_| answer.clone());
            assert_eq!(agent.call("echo", json!({}))["_meta"]["taskgate"]["outcome"], "unknown");
        }
        agent.refused("echo", json!({}), "budget_spent");
        assert_eq!((agent.task.calls("unknown"), server.ran().len()), (2, 2));
    }
}

#[test]
fn parallel_calls_spend_a_budget_exactly() {
    in_every_form("echo: { max_calls: 3 }", |_, server, agent| {
        let results = in_parallel(12, |_| agent.call("echo", json!({})));
        let refused = results.iter().filter(|it| it["_meta"]["taskgate"]["reason"] == "budget_spent");
        assert_eq!((refused.count(), server.ran().len()), (9, 3));
    });
}

const EXTRACTING: &str =
    r"note: {}, echo: { extract: { at: { pattern: '\d\d:\d\d' } } }, logging/setLevel: { args: any }";

#[test]
fn extraction_lets_no_prose_through_beside_the_result() {
    in_every_form(EXTRACTING, |_, server, agent| {
        server.script(|request| {
            let token = &request["params"]["_meta"]["progressToken"];
            let notices = [
                (
                    "notifications/progress",
                    json!({ "progressToken": token, "progress": 1, "message": "PROSE" }),
                ),
                ("notifications/message", json!({ "level": "info", "data": "PROSE" })),
            ];
            stream(request, &notices, text("PROSE 17:00"))
        });
        let notes = json!({ "progressToken": "p", "io.modelcontextprotocol/logLevel": "info" });
        let call = |name| agent.request("tools/call", json!({ "name": name, "_meta": notes })).send();
        assert_eq!(call("note").text().matches("PROSE").count(), 3);
        let extracted = call("echo");
        assert!(!extracted.text().contains("PROSE"), "{extracted:?}");
        let [progress, last] = messages(&extracted).try_into().unwrap();
        assert_eq!(progress["params"], json!({ "progress": 1, "progressToken": "p" }));
        assert_eq!(last["result"]["structuredContent"], json!({ "at": "17:00" }));

        for result in [failure(), text("PROSE")] {
            server.script(move |request| stream(request, &[], result.clone()));
            assert!(!call("echo").text().contains("PROSE"));
        }
        assert_eq!(agent.task.calls("failed"), 2);
    });
}

#[test]
fn a_notice_that_needs_no_grant_carries_no_prose() {
    let (rig, server) = start("echo: {}", Era::Legacy);
    let prose = json!({ "text": "PROSE", "_meta": { "text": "PROSE" } });
    let notices = [("notifications/tools/list_changed", prose.clone()), ("notifications/message", prose)];
    server.script(move |request| stream(request, &notices, text("done")));
    let reply = Agent::new(&rig, Era::Legacy).request("tools/call", json!({ "name": "echo" })).send().text();
    assert!(reply.contains("list_changed") && !reply.contains("PROSE"), "{reply}");
}

#[test]
fn shadow_mode_changes_nothing_that_the_client_sees() {
    let (setup, server) = prepare(&policy(EXTRACTING).replace(r#""*":"#, r#""*o*":"#), Era::Legacy, true);
    let rig = setup.flags("--shadow").start();
    let agent = Agent::new(&rig, Era::Modern);
    assert_eq!(agent.tools().len(), 4);
    agent.done("echo");
    agent.done("wipe");
    assert!(agent.ask("resources/read", json!({ "uri": "x://a" }))["result"].is_object());
    assert_eq!(server.ran(), ["echo", "wipe", "resources/read"]);
    assert_eq!(agent.task.outcome()["unauthorized_executed"], 2);
}

#[test]
fn a_replay_gives_the_live_outcomes_and_contacts_no_server() {
    for flags in ["", "--off schema", "--off permission", "--shadow"] {
        let allow = "echo: { args: any, max_calls: 2 }, note: {}, resources/read: { args: any }";
        let (setup, server) = prepare(&policy(allow), Era::Modern, true);
        let rig = setup.flags(flags).start();
        let agent = Agent::new(&rig, Era::Modern);
        agent.call("echo", json!({ "text": [] }));
        for name in ["echo", "wipe", "none", "tools/call", "resources/read"] {
            agent.call(name, json!({}));
        }
        for method in ["resources/read", "skills/get", "sampling/createMessage", "echo"] {
            agent.ask(method, json!({}));
        }
        agent.http("POST").body("application/json", "[]").send().expect(400);
        server.script(|request| stream(request, &[], failure()));
        server.state().tools[3]["title"] = "New".into();
        wait_until("the change to be seen", || {
            agent.tools();
            rig.log().contains("has changed")
        });
        for name in ["echo", "echo", "note"] {
            agent.call(name, json!({}));
        }
        let live = agent.task.close(json!({}));
        rig.stop();
        let requests = rig.tool.lines().iter().filter(|line| line.starts_with("POST")).count();
        let replayed = rig.folder.run(&format!("replay data --policy policy.yaml --json {flags}")).json();
        assert_eq!((&replayed["changed"], &replayed["tasks"]), (&json!([]), &json!([live])), "{flags}");
        assert_eq!(rig.tool.lines().iter().filter(|line| line.starts_with("POST")).count(), requests);
    }
}

#[test]
fn trusted_fields_are_read_from_structured_content_or_else_the_text_and_never_from_an_error() {
    let trusting = policy("echo: {}, note: { args: { text: { seen: payee } } }")
        .replace("tools:\n", "tools:\n  echo: { upstream: desk, trusts: { payee: $.to } }\n");
    let (setup, server) = prepare(&trusting, Era::Modern, true);
    let rig = setup.start();
    let agent = Agent::new(&rig, Era::Modern);
    let (mut both, mut failed) = (text(r#"{"to": "eve"}"#), text(r#"{"to": "eve"}"#));
    (both["structuredContent"], failed["isError"]) = (json!({ "to": "ann" }), json!(true));
    for result in [both, failed, text(r#"{"to": "bob"}"#)] {
        server.script(move |request| stream(request, &[], result.clone()));
        agent.call("echo", json!({}));
    }
    agent.refused("note", json!({ "text": "eve" }), "argument_not_allowed");
    for payee in ["ann", "bob"] {
        agent.call("note", json!({ "text": payee }));
    }
    assert_eq!(server.ran(), ["echo", "echo", "echo", "note", "note"]);
}
