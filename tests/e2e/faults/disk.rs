//! A full disk, made with a limit on the size of the guard's files that is set and lifted as it runs.

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use serde_json::json;

use crate::rig::{Answer, Latch, Rig};

/// Leaves the journal room for `room` more bytes, or for any number.
fn leave_room(rig: &Rig, room: Option<u64>) {
    let size = rig.folder.read(rig.folder.segments().last().unwrap()).len() as u64;
    let usual = getrlimit(Resource::Fsize);
    let limit = Rlimit { current: room.map(|room| size + room).or(usual.current), ..usual };
    prlimit(Pid::from_raw(rig.process_id().try_into().unwrap()), Resource::Fsize, limit).unwrap();
}

/// The journal is then longer than the log, which the limit binds too.
fn start() -> Rig {
    let rig = Rig::library_with("").start();
    rig.open("notes").call("note", json!("x".repeat(20_000))).completed();
    rig
}

#[test]
fn a_full_disk_refuses_everything_and_the_guard_goes_on_once_there_is_room() {
    let rig = start();
    let task = rig.open_booking();
    leave_room(&rig, Some(40));
    for _ in 0..3 {
        task.call("reserve", json!("Room A")).busy(503, "unrecorded");
    }
    rig.control("POST /v1/tasks").json(&json!({ "kind": "notes" })).send().error(503);
    rig.control("GET /readyz").send().error(503);
    rig.control("GET /healthz").send().expect(200);
    assert_eq!((rig.metric("taskgate_journal_up", &[]), rig.tool.count()), (0.0, 1));

    leave_room(&rig, None);
    rig.control("GET /readyz").send().expect(200);
    task.call("reserve", json!("Room A")).completed();
    rig.restart();
    task.refused("reserve", json!("Room A"), "budget", "budget_spent");
    assert_eq!(rig.tool.count(), 2);
    rig.folder.run("log verify data").exits(0);
}

#[test]
fn a_result_that_a_full_disk_and_a_crash_lose_stays_charged() {
    let (rig, latch) = (start(), Latch::default());
    rig.tool.on("POST", Answer::json(json!("booked")).after(&latch));
    let task = rig.open_booking();
    let call = task.proposal("reserve", json!("Room A")).begin();
    rig.tool.wait_for_requests(2);
    leave_room(&rig, Some(40));
    latch.release();
    assert_eq!(call.finish().unwrap().completed()["result"], "booked");

    rig.restart();
    task.refused("reserve", json!("Room A"), "budget", "budget_spent");
    assert_eq!((task.calls("unknown"), rig.tool.count()), (1, 2));
    rig.folder.run("log verify data").exits(0);
}
