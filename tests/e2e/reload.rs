//! A new policy under a running guard.

use serde_json::json;

use crate::rig::{Answer, LIBRARY, Latch, Response, Rig, ToolServer, wait_until};

fn reload(rig: &Rig, policy: &str) -> Response {
    rig.folder.write("policy.yaml", policy);
    rig.control("POST /v1/policy/reload").send()
}

fn export_for_note() -> String {
    LIBRARY.replace("note: { args: any }", "export: { args: any }")
}

#[test]
fn a_new_policy_applies_to_open_tasks_once_it_is_asked_for() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("notes");
    rig.folder.write("policy.yaml", export_for_note());
    task.refused("export", json!(1), "permission", "action_not_allowed");

    reload(&rig, &export_for_note()).expect(200);
    task.call("export", json!(1)).completed();
    task.refused("note", json!(1), "permission", "action_not_allowed");
    let [old, new] = rig.folder.events("policy").try_into().unwrap();
    assert_ne!(old, new);
}

#[test]
fn sighup_reloads() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("notes");
    rig.folder.write("policy.yaml", export_for_note());
    rig.signal("HUP");
    wait_until("the new policy", || task.call("export", json!(1)).status == 200);
    assert_eq!(rig.tool.lines(), ["POST /exports"]);
}

#[test]
fn a_bad_policy_leaves_the_old_one_in_force() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("notes");
    let misspelt = |key| export_for_note().replace("max_calls", key);
    assert!(reload(&rig, &misspelt("max_cals")).error(422).contains("max_cals"));
    reload(&rig, "").error(422);

    rig.folder.write("policy.yaml", misspelt("max_kalls"));
    rig.signal("HUP");
    wait_until("the complaint", || rig.log().contains("max_kalls"));

    task.call("note", json!(1)).completed();
    task.refused("export", json!(1), "permission", "action_not_allowed");
    assert_eq!(rig.control("GET /readyz").send().status, 200);
}

#[test]
fn spending_is_kept_across_a_reload() {
    let rig = Rig::start(LIBRARY);
    let (booking, notes) = (rig.open_booking(), rig.open("notes"));
    booking.call("reserve", json!("Room A")).completed();
    notes.call("note", json!(1)).completed();
    let policy = LIBRARY
        .replace("max_calls: 1", "max_calls: 2")
        .replace("{ args: any }", "{ args: any, max_calls: 1 }");
    reload(&rig, &policy).expect(200);
    booking.call("reserve", json!("Room A")).completed();
    booking.refused("reserve", json!("Room A"), "budget", "budget_spent");
    notes.refused("note", json!(1), "budget", "budget_spent");
}

#[test]
fn a_handoff_is_not_undone_by_a_higher_limit() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("hours");
    for _ in 0..3 {
        task.refused("export", json!(1), "permission", "action_not_allowed");
    }
    reload(&rig, &LIBRARY.replace("max_blocked: 3", "max_blocked: 9")).expect(200);
    task.refused("lookup", json!("library-hours"), "", "task_handed_off");
}

#[test]
fn a_task_whose_kind_is_gone_may_do_nothing() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("notes");
    reload(&rig, &LIBRARY.replace("  notes:", "  memos:")).expect(200);
    task.refused("note", json!(1), "permission", "action_not_allowed");
    rig.restart();
    task.refused("note", json!(1), "permission", "action_not_allowed");
    assert_eq!(task.close(json!({}))["kind"], "notes");
}

#[test]
fn a_parameter_that_an_older_task_lacks_matches_nothing() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open_booking();
    reload(&rig, &LIBRARY.replace("room", "hall")).expect(200);
    for value in [json!("Room A"), json!(null)] {
        task.refused("reserve", value, "permission", "argument_not_allowed");
    }
}

#[test]
fn a_call_in_flight_ends_at_the_old_upstream_and_the_next_goes_to_the_new() {
    let (rig, moved, latch) = (Rig::start(LIBRARY), ToolServer::http(), Latch::default());
    rig.tool.on("POST", Answer::json(json!("old")).after(&latch));
    let task = rig.open("notes");
    let call = task.proposal("note", json!(1)).begin();
    rig.tool.wait_for_requests(1);
    reload(&rig, &LIBRARY.replace("${TOOL_URL}", &moved.url())).expect(200);
    latch.release();
    assert_eq!(call.finish().unwrap().completed()["result"], "old");
    task.call("note", json!(2)).completed();
    assert_eq!((rig.tool.count(), moved.count()), (1, 1));
}
