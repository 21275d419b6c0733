//! `journal.retention`, as the running guard applies it.

use std::fs;

use serde_json::json;

use crate::rig::{LIBRARY, Rig, wait_until};

/// The text of the segments and the checkpoint. The guard may delete a file while this reads.
fn kept(rig: &Rig) -> String {
    let files = rig.folder.segments().into_iter().chain(["data/checkpoint.jsonl".to_owned()]);
    files.filter_map(|name| fs::read_to_string(rig.folder.path(&name)).ok()).collect()
}

#[test]
fn retention_by_size_is_not_blocked_by_an_old_open_task_and_follows_a_reload() {
    let rig = Rig::library_with("journal: { retention: { max_size: 256KiB } }").start();
    let (old, busy) = (rig.open_booking(), rig.open("notes"));
    old.call("reserve", json!("Room A")).completed();
    for n in 0..100 {
        busy.call("note", json!(format!("note {n}: {}", "x".repeat(10_000)))).completed();
    }
    wait_until("the journal to shrink", || kept(&rig).len() <= 256 << 10);
    assert!(kept(&rig).contains("note 95:"), "more was deleted than had to be");

    busy.close(json!({}));
    rig.adopt(&format!("{LIBRARY}journal: {{ retention: {{ max_size: 64KiB }} }}"));
    // This starts a new segment, so that the checkpoint is written again without the task that was closed.
    rig.open("notes").call("note", json!("x".repeat(10_000))).completed();
    wait_until("the journal to shrink further", || kept(&rig).len() <= 64 << 10);
    rig.restart();
    old.refused("reserve", json!("Room A"), "budget", "budget_spent");
    rig.stop();
    rig.folder.run("log verify data").exits(0).says(&old.id);
}

#[test]
fn retention_by_age_deletes_the_records_of_a_quiet_guard() {
    let rig =
        Rig::library_with("journal: { retention: { max_age: 1h } }").flags("--segment-size 1KiB").start();
    let (old, ended) = (rig.open_booking(), rig.open("notes"));
    old.call("reserve", json!("Room A")).completed();
    ended.call("note", json!("private")).completed();
    ended.close(json!({}));
    assert!(kept(&rig).contains("private"));

    rig.adopt(&format!("{LIBRARY}journal: {{ retention: {{ max_age: 300ms }} }}"));
    wait_until("the finished task to go", || !kept(&rig).contains(&ended.id));
    rig.restart();
    old.refused("reserve", json!("Room A"), "budget", "budget_spent");
    old.close(json!({}));
    wait_until("the old task to leave the checkpoint", || !kept(&rig).contains(&old.id));
    rig.stop();
    rig.folder.run("log verify data").exits(0).says("were pruned");
}

#[test]
fn a_retention_that_makes_no_sense_is_refused() {
    for (retention, why) in [
        ("max_size: 10", "at least 16KiB"),
        ("max_size: large", "expected a size"),
        ("max_age: 30", "expected a length of time"),
        ("max_age: 0s", "expected a length of time"),
        ("max_aeg: 30d", "max_age"),
    ] {
        Rig::library_with(&format!("journal: {{ retention: {{ {retention} }} }}")).start_fails().says(why);
    }
}
