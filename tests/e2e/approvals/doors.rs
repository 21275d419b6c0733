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
