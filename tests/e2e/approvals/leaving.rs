//! Clients that give up on a held call, in each way and at each front door.

use std::io::{self, Write};
use std::net::Shutdown;

use serde_json::{Value, json};

use super::waiting::asked;
use super::{decide, listed, models};
use crate::rig::{Request, Response, Rig, Task, connect, wait_until};

const DOORS: [&str; 5] = ["propose", "proxy", "modern", "legacy", "llm"];

fn start() -> Rig {
    let rig = Rig::start(&format!("{}approvals: {{ wait: 10m }}", models::POLICY));
    rig.tool.on("POST /v1/chat", models::calling(&[("refund", json!({ "order": 1 }))]));
    rig
}

/// A request that needs a person. At `/llm`, it is the model's reply that does.
fn request(rig: &Rig, task: &Task, door: &str) -> Request {
    let mut params = json!({ "name": "wipe", "arguments": { "disk": 1 } });
    let mut mcp = rig.agent("POST /mcp").bearer(&task.token);
    match door {
        "propose" => return task.proposal("wipe", json!({ "disk": 1 })),
        "proxy" => return rig.agent("POST /proxy/bank/wipe").bearer(&task.token).json(&json!({ "disk": 1 })),
        "llm" => return models::chat(rig, task, &["Refund it."]),
        "modern" => {
            params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": "2026-07-28",
                "io.modelcontextprotocol/clientCapabilities": {},
            });
            mcp = mcp.header("MCP-Protocol-Version", "2026-07-28");
            mcp = mcp.header("Mcp-Method", "tools/call").header("Mcp-Name", "wipe");
        }
        _ => {}
    }
    mcp.json(&json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params }))
}

#[track_caller]
fn says_that_it_waits(response: &Response) {
    let text = response.text();
    assert!(text.contains("approval_required") || text.contains("needs a person's approval"), "{text}");
}

fn state(rig: &Rig, id: &str) -> Value {
    rig.control(&format!("GET /v1/approvals/{id}")).send().expect(200)["state"].take()
}

/// Requires that the approval is still unused after a restart, and that the agent's next request uses it.
#[track_caller]
fn runs_only_when_asked_again(rig: &Rig, task: &Task, door: &str, id: &str) {
    let sent = || rig.tool.lines().iter().filter(|line| *line == "POST /wipe").count();
    let before = sent();
    // A guard that stops lets every call that it has started come to its end.
    rig.stop();
    rig.restart();
    assert_eq!((state(rig, id), task.calls("completed")), (json!("approved"), 0), "{door}");
    assert_eq!(request(rig, task, door).send().status, 200, "{door}");
    assert_eq!((state(rig, id), task.calls("completed")), (json!("used"), 1), "{door}");
    assert_eq!(sent() - before, usize::from(door != "llm"), "{door}");
}

#[test]
fn a_client_that_closes_its_connection_has_left() {
    let rig = start();
    for door in DOORS {
        let task = rig.open("work");
        let held = request(&rig, &task, door).header("Connection", "close").begin();
        let id = asked(&rig);
        held.hang_up();
        decide(&rig, &id, true).expect(200);
        runs_only_when_asked_again(&rig, &task, door, &id);
    }
}

#[test]
fn a_close_that_hides_behind_further_bytes_runs_nothing() {
    let rig = start();
    for door in DOORS {
        let (task, mut stream) = (rig.open("work"), connect(rig.address("agent")));
        stream.write_all(&[request(&rig, &task, door).bytes(), b"\r\n".into()].concat()).unwrap();
        let id = asked(&rig);
        stream.shutdown(Shutdown::Write).unwrap();
        decide(&rig, &id, true).expect(200);
        io::copy(&mut stream, &mut io::sink()).unwrap();
        runs_only_when_asked_again(&rig, &task, door, &id);
    }
}

#[test]
fn a_client_that_announces_its_timeout_is_answered_before_it() {
    let rig = start();
    let headers =
        [("X-Stainless-Timeout", "1"), ("Prefer", "wait=0"), ("x-envoy-expected-rq-timeout-ms", "50")];
    for (door, (name, value)) in DOORS.into_iter().zip(headers.into_iter().cycle()) {
        let task = rig.open("work");
        says_that_it_waits(&request(&rig, &task, door).header(name, value).send());
        let id = asked(&rig);
        decide(&rig, &id, true).expect(200);
        runs_only_when_asked_again(&rig, &task, door, &id);
    }
}

#[test]
fn a_retry_takes_the_wait_over_from_a_request_that_was_left_open() {
    let rig = start();
    for door in DOORS {
        let task = rig.open("work");
        let (abandoned, id) = (request(&rig, &task, door).begin(), asked(&rig));
        // The first request is listed a moment before it is held.
        std::thread::sleep(std::time::Duration::from_millis(200));
        let retry = request(&rig, &task, door).header("Connection", "close").begin();
        says_that_it_waits(&abandoned.finish().unwrap());
        decide(&rig, &id, true).expect(200);
        assert_eq!(retry.finish().unwrap().status, 200, "{door}");
        assert_eq!((task.calls("completed"), listed(&rig).len()), (1, 0), "{door}");
    }
}

#[test]
fn a_held_call_that_has_run_by_another_way_does_not_run_again() {
    let rig = super::start(super::waiting::PATIENT);
    let task = rig.open("work");
    let held = task.proposal("send", json!("ann")).begin();
    wait_until("a request", || listed(&rig).len() == 1);
    task.add_message(json!({ "text": "Send it to ann" })).expect(200);
    task.call("send", json!("ann")).completed();
    says_that_it_waits(&held.finish().unwrap());
    assert_eq!(rig.tool.lines(), ["POST /send"]);
}

#[test]
fn a_proxy_client_can_wait_for_the_decision_and_run_the_stored_call() {
    let rig = start();
    let task = rig.open("work");
    let id = request(&rig, &task, "proxy").header("Prefer", "wait=0").send().expect(403)["approval"].take();
    let id = id.as_str().unwrap();
    let waiting = rig.agent(&format!("GET /v1/approvals/{id}?wait=60")).bearer(&task.token).begin();
    decide(&rig, id, true).expect(200);
    assert_eq!((&waiting.finish().unwrap().expect(200)["state"], rig.tool.count()), (&json!("approved"), 0));
    rig.agent(&format!("POST /v1/approvals/{id}/run")).bearer(&task.token).send().completed();
    assert_eq!((rig.tool.count(), rig.tool.last().json()), (1, json!({ "disk": 1 })));
}
