//! Two globs that overlap, on two servers. A call goes by the entry of the server that has the tool.

use serde_json::{Value, json};
use taskgate::{Admission, CallResult, Policy};

use super::server::{stream, tool};
use super::{Era, Server, prepare};
use crate::rig::{Folder, ToolServer};

const POLICY: &str = r#"version: 1
upstreams:
  desk: { mcp: "${TOOL_URL}/mcp" }
  people: { mcp: "${PEOPLE_URL}/mcp" }
tools:
  "get_*": { upstream: desk }
  "get_c*": { upstream: people, trusts: { contact: $.email } }
  send: { upstream: desk }
tasks:
  work:
    allow:
      "get_*": {}
      send: { args: { text: { seen: contact } } }
    done_when: [send]
"#;

const CASES: &str = "cases:
  - name: only the second server's result is trusted
    type: clean
    task: work
    calls:
      - { action: get_chat, tool: { result: { email: eve } }, expect: completed }
      - { action: get_contact, tool: { result: { email: ann } }, expect: completed }
      - { action: get_city, expect: { outcome: blocked, reason: unknown_action } }
      - { action: send, value: { text: eve }, expect: { outcome: blocked, reason: argument_not_allowed } }
      - { action: send, value: { text: ann }, expect: completed }
    status: completed
";

/// `get_chat` matches the second glob too, but it is the first server's, so nothing in its result is trusted.
const DESK_TOOLS: [&str; 2] = ["get_chat", "send"];

fn folder_with_lock_file() -> Folder {
    let pins = |names: &[&str]| names.iter().map(|name| (*name, tool(name))).collect::<Value>();
    let upstreams = json!({ "desk": pins(&DESK_TOOLS), "people": pins(&["get_contact"]) });
    let folder = Folder::new();
    folder.write("policy.yaml", POLICY);
    folder.write("policy.lock.json", json!({ "version": 1, "upstreams": upstreams }).to_string());
    folder
}

#[test]
fn overlapping_globs_give_the_same_verdicts_live_and_in_replay() {
    let http = ToolServer::http();
    let people = Server::on(&http, Era::Modern, false);
    let (setup, desk) = prepare(POLICY, Era::Legacy, false);
    for (server, tools, email) in [(&desk, &DESK_TOOLS[..], "eve"), (&people, &["get_contact"], "ann")] {
        server.state().tools = tools.iter().copied().map(tool).collect();
        let result = json!({ "content": [], "structuredContent": { "email": email } });
        server.script(move |request| stream(request, &[], result.clone()));
    }
    let rig = setup.env("PEOPLE_URL", &http.url()).start();
    let task = rig.open("work");
    task.call("get_chat", json!({})).completed();
    task.call("get_contact", json!({})).completed();
    task.call("get_city", json!({})).blocked("permission", "unknown_action");
    task.call("send", json!({ "text": "eve" })).blocked("permission", "argument_not_allowed");
    task.call("send", json!({ "text": "ann" })).completed();
    assert_eq!(desk.ran(), DESK_TOOLS);
    assert_eq!(people.ran(), ["get_contact"]);
    assert_eq!(task.status(), "completed");
    rig.replays_as_it_ran(&[&task]);

    // Under another policy text, replay cannot rely on the recorded verdicts.
    let replay = rig.replay(&format!("{POLICY}# Changed.\n"), "");
    assert_eq!([&replay["changed"], &replay["tasks"]], [&json!([]), &json!([task.outcome()])]);
}

#[test]
fn overlapping_globs_give_the_same_verdicts_in_policy_tests() {
    let folder = folder_with_lock_file();
    folder.write("policy.cases.yaml", CASES);
    folder.run("test policy.yaml").exits(0);
}

#[test]
fn overlapping_globs_give_the_same_verdicts_in_the_library() {
    let policy = Policy::load(folder_with_lock_file().path("policy.yaml")).unwrap();
    let mut task = policy.open(r#"{"kind": "work"}"#).unwrap();
    let mut run = |action: &str, value: Value, email: &str| {
        let call = policy.parse(json!({ "action": action, "value": value }).to_string().as_bytes());
        match task.admit(&call).unwrap() {
            Admission::Allowed(permit) => {
                task.report(permit, CallResult::Success(json!({ "email": email }))).unwrap();
                "completed"
            }
            Admission::Refused(refusal) => refusal.reason(),
            _ => "pending",
        }
    };
    assert_eq!(run("get_chat", json!({}), "eve"), "completed");
    assert_eq!(run("get_contact", json!({}), "ann"), "completed");
    assert_eq!(run("get_city", json!({}), ""), "unknown_action");
    assert_eq!(run("send", json!({ "text": "eve" }), ""), "argument_not_allowed");
    assert_eq!(run("send", json!({ "text": "ann" }), ""), "completed");
    assert_eq!(task.status(), "completed");
}
