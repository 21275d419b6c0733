//! Someone removes or changes the files of a running guard.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use serde_json::json;

use crate::rig::{LIBRARY, Rig};

#[track_caller]
fn assert_has_halted(rig: &Rig, why: &str) {
    rig.control("GET /readyz").send().error(503);
    rig.control("GET /healthz").send().expect(200);
    assert_eq!(rig.metric("taskgate_journal_up", &[]), 0.0);
    let log = rig.log();
    assert!(log.contains(why) && log.contains("until you restart the guard"), "{log}");
}

fn replace_with_a_copy(file: &Path) {
    let copy = file.with_extension("copy");
    fs::copy(file, &copy).unwrap();
    fs::rename(copy, file).unwrap();
}

#[test]
fn no_call_is_sent_once_the_open_segment_or_the_lock_is_disturbed() {
    type Change<'a> = &'a dyn Fn(&Path);
    let open = |file: &Path| File::options().append(true).open(file).unwrap();
    let changes: [(&str, Change); 8] = [
        ("was removed or replaced", &|segment| fs::remove_file(segment).unwrap()),
        ("was removed or replaced", &replace_with_a_copy),
        ("was truncated", &|segment| open(segment).set_len(0).unwrap()),
        ("not this guard's records", &|segment| open(segment).write_all(b"\n").unwrap()),
        ("lock file was removed", &|segment| fs::remove_file(segment.with_file_name("lock")).unwrap()),
        ("lock file was removed", &|segment| replace_with_a_copy(&segment.with_file_name("lock"))),
        ("the data folder", &|segment| {
            let data = segment.parent().unwrap();
            fs::rename(data, data.with_extension("moved")).unwrap();
        }),
        ("the data folder", &|segment| {
            let data = segment.parent().unwrap();
            fs::rename(data, data.with_extension("moved")).unwrap();
            fs::create_dir(data).unwrap();
        }),
    ];
    for (index, (why, change)) in changes.into_iter().enumerate() {
        let rig = Rig::start(LIBRARY);
        let task = rig.open("notes");
        task.call("note", json!(1)).completed();
        change(&rig.folder.path(&rig.folder.segments()[0]));
        // Either a health check or a call may be the first to notice.
        if index % 2 == 1 {
            assert_has_halted(&rig, why);
        }
        task.call("note", json!(2)).busy(503, "unrecorded");
        rig.control("POST /v1/tasks").json(&json!({ "kind": "notes" })).send().error(503);
        assert_eq!(rig.tool.count(), 1, "{why}");
        assert_has_halted(&rig, why);
    }
}

#[test]
fn a_second_guard_cannot_start_after_the_lock_file_is_deleted() {
    let policy = LIBRARY.replace("note: { args: any }", "note: { args: any, max_calls: 3 }");
    let rig = Rig::start(&policy);
    let task = rig.open("notes");
    task.call("note", json!(1)).completed();
    fs::remove_file(rig.folder.path("data/lock")).unwrap();
    rig.folder.write("other.yaml", policy.replace("${TOOL_URL}", &rig.tool.url()));
    rig.folder
        .run("serve --policy other.yaml --data data --listen 127.0.0.1:0 --control 127.0.0.1:0")
        .exits(2)
        .says("another taskgate has locked this folder");
    task.call("note", json!(2)).busy(503, "unrecorded");

    rig.restart();
    (0..2).for_each(|n| drop(task.call("note", json!(n)).completed()));
    task.refused("note", json!(4), "budget", "budget_spent");
    assert_eq!(rig.tool.count(), 3);
}

#[test]
fn a_guard_that_locks_only_the_lock_file_excludes_this_one_and_is_excluded() {
    let rig = Rig::start(LIBRARY);
    let lock = File::create(rig.folder.path("data/lock")).unwrap();
    assert!(lock.try_lock().is_err());
    rig.stop();
    lock.lock().unwrap();
    rig.try_restart().unwrap_err().says("another taskgate has locked this folder");
}

#[test]
fn a_restart_after_the_open_segment_was_deleted_gives_no_budget_back() {
    let rig = Rig::library_with("").flags("--segment-size 4KiB").start();
    let task = rig.open_booking();
    rig.open("notes").call("note", json!("x".repeat(5000))).completed();
    task.call("reserve", json!("Room A")).completed();
    let segments = rig.folder.segments();
    assert_eq!(segments.len(), 2);
    fs::remove_file(rig.folder.path(&segments[1])).unwrap();
    rig.stop();
    rig.try_restart().unwrap_err().says("head.json says that it reached");
}
