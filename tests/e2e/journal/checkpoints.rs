//! A restart reads a checkpoint in place of the old segments.

use std::fs;

use serde_json::json;

use crate::rig::{Answer, LIBRARY, Latch, Rig, Task, wait_until};

const CHECKPOINT: &str = "data/checkpoint.jsonl";

/// Writes about this many megabytes of history, in a task that finishes.
fn add_history(rig: &Rig, megabytes: usize) {
    let task = rig.open("notes");
    (0..megabytes).for_each(|_| drop(task.call("note", json!("history".repeat(150_000))).completed()));
    task.close(json!({}));
}

/// A task that has spent its budget, and after it enough history for the guard to write a checkpoint.
fn old_task(rig: &Rig) -> Task<'_> {
    let task = rig.open_booking();
    task.call("reserve", json!("Room A")).completed();
    add_history(rig, 5);
    wait_until("a checkpoint", || rig.folder.path(CHECKPOINT).exists());
    task
}

fn start() -> Rig {
    Rig::library_with("").flags("--segment-size 64KiB").start()
}

#[test]
fn a_restart_reads_no_history_behind_an_old_open_task() {
    let rig = start();
    let task = old_task(&rig);
    let outcome = task.outcome();
    rig.stop();
    assert!(rig.folder.read(CHECKPOINT).len() < 64 << 10);
    rig.folder.run("log verify data").exits(0).says("a restart reads the checkpoint");
    rig.folder.segments()[..4].iter().for_each(|segment| rig.folder.write(segment, "never read\n"));
    rig.restart();
    assert_eq!(task.outcome(), outcome);
    task.refused("reserve", json!("Room A"), "budget", "budget_spent");
}

#[test]
fn no_checkpoint_is_written_while_the_history_is_mostly_that_of_open_tasks() {
    let rig = start();
    let task = rig.open("notes");
    (0..1_500).for_each(|_| drop(task.call("note", json!("x".repeat(2_300))).completed()));
    std::thread::sleep(std::time::Duration::from_millis(1_200));
    assert!(rig.folder.stored().len() > 4 << 20 && !rig.folder.path(CHECKPOINT).exists());
    add_history(&rig, 3);
    wait_until("a checkpoint", || rig.folder.path(CHECKPOINT).exists());
}

#[test]
fn removing_a_file_that_a_restart_needs_stops_admission_and_pruning_does_not() {
    for removes_checkpoint in [true, false] {
        let rig = start();
        let task = old_task(&rig);
        rig.folder.run("log prune data").exits(0);
        // This is too little for another checkpoint, so a restart needs its segments.
        add_history(&rig, 2);
        // The guard looks at its files twice a second.
        std::thread::sleep(std::time::Duration::from_secs(3));
        rig.control("GET /readyz").send().expect(200);

        let segment = rig.folder.segments().into_iter().rev().nth(1).unwrap();
        fs::remove_file(rig.folder.path(if removes_checkpoint { CHECKPOINT } else { &segment })).unwrap();
        wait_until("the guard to notice", || rig.control("GET /readyz").send().status == 503);
        assert!(rig.log().contains("which a restart needs, was removed"));
        let received = rig.tool.count();
        assert_eq!(task.call("lookup", json!("library-hours")).expect(503)["error"], "unrecorded");
        assert_eq!(rig.tool.count(), received);
    }
}

#[test]
fn a_bad_checkpoint_is_noticed_and_the_segments_stand_in_while_they_exist() {
    let (rig, other) = (start(), start());
    let (task, _) = (old_task(&rig), old_task(&other));
    rig.stop();
    let bad = |sound: &str| {
        let lines: Vec<_> = sound.split_inclusive('\n').collect();
        [
            (sound.replace(r#""calls":1"#, r#""calls":0"#), "does not match its digest"),
            ([&lines[..2], &lines[4..]].concat().concat(), "does not match its digest"),
            (lines[..2].concat(), "does not match its digest"),
            (sound.replacen(r#"{"v":1"#, r#"{"v":9"#, 1), "format version 9"),
            (other.folder.read(CHECKPOINT), "from another journal"),
            (String::new(), "not the start of a checkpoint"),
        ]
    };
    for (text, why) in bad(&rig.folder.read(CHECKPOINT)) {
        rig.folder.write(CHECKPOINT, text);
        rig.folder.run("log verify data").exits(1).says("checkpoint.jsonl").says(why);
        let earlier = rig.log().len();
        rig.restart();
        assert!(rig.log()[earlier..].contains(why));
        task.refused("reserve", json!("Room A"), "budget", "budget_spent");
        rig.stop();
    }

    rig.folder.run("log prune data").exits(0);
    let sound = rig.folder.read(CHECKPOINT);
    for (text, why) in bad(&sound) {
        rig.folder.write(CHECKPOINT, text);
        rig.try_restart().unwrap_err().says("which an open task needs, is gone").says(why);
    }
    fs::remove_file(rig.folder.path(CHECKPOINT)).unwrap();
    rig.folder.run("log verify data").exits(1).says("no checkpoint covers it");
    rig.try_restart().unwrap_err().says("no checkpoint covers it");
    rig.folder.write(CHECKPOINT, sound);
    rig.restart();
    task.refused("reserve", json!("Room A"), "budget", "budget_spent");
}

#[test]
fn approvals_tries_and_calls_under_way_outlast_their_records() {
    let policy = LIBRARY
        .replace("note: { args: any }", "note: { args: any }\n      export: { args: any, approve: true }");
    let (rig, latch) = (Rig::with(&policy).flags("--segment-size 1KiB").start(), Latch::default());
    let (asking, tried, closed) = (rig.open("notes"), rig.open("hours"), rig.open_booking());
    let contacts = json!("contacts ".repeat(5000));
    let approval = asking.call("export", contacts.clone()).expect(202)["approval"].clone();
    asking.call("note", json!("evidence ".repeat(5000))).completed();
    (0..2).for_each(|_| drop(tried.refused("export", json!(1), "permission", "action_not_allowed")));
    rig.tool.on("POST /reservations", Answer::json(json!("booked")).after(&latch));
    let _under_way = closed.proposal("reserve", json!("Room A")).begin();
    rig.tool.wait_for_requests(2);
    closed.close(json!({}));
    let state = || (asking.outcome(), tried.outcome(), rig.control("GET /v1/approvals").send().expect(200));
    let before = state();

    // The second checkpoint is made from the first.
    for _ in 0..2 {
        add_history(&rig, 1);
        rig.folder.run("log prune data").exits(0).says("deleted");
    }
    assert!(!rig.folder.read(CHECKPOINT).contains("evidence"));
    rig.restart();
    assert_eq!(state(), before);
    assert_eq!(closed.calls("unknown"), 1);
    let decide = format!("POST /v1/approvals/{}", approval.as_str().unwrap());
    rig.control(&decide).json(&json!({ "approve": true })).send().expect(200);
    asking.call("export", contacts).completed();
    tried.refused("export", json!(1), "permission", "action_not_allowed");
    tried.refused("answer", json!("17:00"), "", "task_handed_off");
}
