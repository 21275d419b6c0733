//! Holding a call open for its decision.

use serde_json::json;

use super::{decide, listed, pending, start};
use crate::rig::{Rig, wait_for};

pub(super) const PATIENT: &str = "approvals: { wait: 10m }";

/// The id of the one request, once there is one.
pub(super) fn asked(rig: &Rig) -> String {
    wait_for("a request", || Some(listed(rig).first()?["id"].as_str()?.to_owned()))
}

#[test]
fn a_held_call_gets_its_result_or_its_denial() {
    let rig = start(PATIENT);
    let task = rig.open("work");
    let held = task.proposal("wipe", json!(1)).begin();
    decide(&rig, &asked(&rig), false).expect(200);
    held.finish().unwrap().blocked("approval", "approval_denied");
    let held = task.proposal("wipe", json!(2)).begin();
    let id = asked(&rig);
    task.call("pay", json!(1)).completed();
    assert_eq!(rig.tool.lines(), ["POST /pay"]);
    decide(&rig, &id, true).expect(200);
    held.finish().unwrap().completed();
    assert_eq!(rig.tool.lines(), ["POST /pay", "POST /wipe"]);
    rig.replays_as_it_ran(&[&task]);
}

#[test]
fn the_wait_ends_with_its_time_or_with_the_request() {
    for settings in ["approvals: { wait: 50ms }", "approvals: { wait: 10m, expires: 50ms }"] {
        let rig = start(settings);
        pending(&rig.open("work").call("wipe", json!(1)));
        assert_eq!(rig.tool.count(), 0);
    }
}

#[test]
fn the_wait_ends_with_the_task_or_the_guard() {
    let rig = start(PATIENT);
    let task = rig.open("work");
    let held = task.proposal("wipe", json!(1)).begin();
    let id = asked(&rig);
    task.close(json!({}));
    assert_eq!(pending(&held.finish().unwrap()), id);

    let held = rig.open("work").proposal("wipe", json!(1)).begin();
    let id = asked(&rig);
    rig.stop();
    assert_eq!(pending(&held.finish().unwrap()), id);
    assert_eq!(rig.tool.count(), 0);
}

#[test]
fn nothing_runs_for_a_client_that_has_left() {
    let rig = start(PATIENT);
    let task = rig.open("work");
    let held = task.proposal("wipe", json!(1)).begin();
    let id = asked(&rig);
    held.hang_up();
    decide(&rig, &id, true).expect(200);
    rig.stop();
    assert_eq!(rig.tool.count(), 0);
    rig.restart();
    task.call("wipe", json!(1)).completed();
}
