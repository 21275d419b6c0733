//! A pending call at the other front doors.

use serde_json::json;

use super::waiting::{PATIENT, asked};
use super::{decide, start};
use crate::rig::{Request, Rig, Task};

fn mcp_call(rig: &Rig, task: &Task) -> Request {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = json!({ "name": "wipe", "arguments": { "disk": 1 }, "_meta": meta });
    rig.agent("POST /mcp")
        .bearer(&task.token)
        .header("MCP-Protocol-Version", "2026-07-28")
        .header("Mcp-Method", "tools/call")
        .header("Mcp-Name", "wipe")
        .json(&json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params }))
}

#[test]
fn over_mcp_a_pending_call_is_an_error_result_with_the_same_approval() {
    let rig = start("");
    let task = rig.open("work");
    let id = super::asks(&rig, &task, "wipe", json!({ "disk": 1 }));
    let result = mcp_call(&rig, &task).send().expect(200)["result"].take();
    let notes = &result["_meta"]["taskgate"];
    assert_eq!(
        json!([result["isError"], notes["outcome"], notes["reason"], notes["approval"]]),
        json!([true, "pending", "approval_required", id])
    );
    assert_eq!(rig.tool.count(), 0);
    decide(&rig, &id, true).expect(200);
    assert_ne!(mcp_call(&rig, &task).send().expect(200)["result"]["isError"], true);
    assert_eq!(rig.tool.lines(), ["POST /wipe"]);
}

#[test]
fn over_mcp_a_held_call_runs_only_for_a_client_that_stayed() {
    let rig = start(PATIENT);
    let held = mcp_call(&rig, &rig.open("work")).begin();
    decide(&rig, &asked(&rig), true).expect(200);
    assert_ne!(held.finish().unwrap().expect(200)["result"]["isError"], true);
    assert_eq!(rig.tool.count(), 1);

    let held = mcp_call(&rig, &rig.open("work")).begin();
    let id = asked(&rig);
    held.hang_up();
    decide(&rig, &id, true).expect(200);
    rig.stop();
    assert_eq!(rig.tool.count(), 1);
}

fn rest_call(rig: &Rig, task: &Task) -> Request {
    rig.agent("POST /proxy/bank/wipe").bearer(&task.token).json(&json!({ "disk": 1 }))
}

#[test]
fn on_the_proxy_a_pending_call_is_403_and_its_approval_passes_once() {
    let rig = start("");
    let task = rig.open("work");
    let id = super::asks(&rig, &task, "wipe", json!({ "disk": 1 }));
    let reply = rest_call(&rig, &task).send().expect(403);
    assert_eq!(
        [&reply["outcome"], &reply["reason"], &reply["approval"]],
        ["pending", "approval_required", &id]
    );
    assert_eq!(rig.tool.count(), 0);
    decide(&rig, &id, true).expect(200);
    assert_eq!(rest_call(&rig, &task).send().expect(200), json!({ "ok": true }));
    assert_eq!(rest_call(&rig, &task).send().expect(403)["reason"], "approval_required");
    assert_eq!(rig.tool.lines(), ["POST /wipe"]);
}

#[test]
fn on_the_proxy_a_held_call_gets_its_result_or_its_denial() {
    let rig = start(PATIENT);
    let task = rig.open("work");
    let held = rest_call(&rig, &task).begin();
    decide(&rig, &asked(&rig), true).expect(200);
    assert_eq!(held.finish().unwrap().expect(200), json!({ "ok": true }));
    let held = rest_call(&rig, &task).begin();
    decide(&rig, &asked(&rig), false).expect(200);
    held.finish().unwrap().blocked("approval", "approval_denied");
    assert_eq!(rig.tool.lines(), ["POST /wipe"]);
}
