//! What goes wrong around a running guard: crashes, the disk, tools and clients.

mod clients;
#[cfg(target_os = "linux")]
mod disk;
pub mod kills;
pub mod load;
mod tools;

use serde_json::json;

use self::load::{Load, POLICY};
use crate::rig::{Rig, wait_until};

#[test]
fn reloads_under_load_lose_no_call_and_reset_no_budget() {
    let rigs = [load::guard("").start()];
    let [rig] = &rigs;
    let load = Load::new(&rigs, 1);
    load.during(|| {
        for round in 0..20 {
            let before = rig.tool.count();
            wait_until("more calls", || rig.tool.count() > before + 10);
            rig.adopt(&format!("{POLICY}# {round}\n"));
            rig.folder.write("policy.yaml", "version: [");
            rig.control("POST /v1/policy/reload").send().error(422);
        }
    });
    assert_eq!((load.broken(), load.completed()), (0, rig.tool.count()));
    load.check(&rigs);
}

#[test]
fn a_shutdown_under_load_settles_every_call_that_it_sent() {
    let rigs = [load::guard("").start()];
    let [rig] = &rigs;
    let load = Load::new(&rigs, 2);
    load.during(|| {
        for _ in 0..5 {
            let before = rig.tool.count();
            wait_until("more calls", || rig.tool.count() > before + 40);
            load.move_guard(0, None);
            rig.stop();
            rig.restart();
            load.move_guard(0, Some(rig));
        }
    });
    load.check(&rigs);
    let results = rig.folder.events("result");
    assert!(results.iter().all(|result| result["outcome"] == "completed"));
    assert_eq!([results.len(), load.completed()], [rig.tool.count(); 2]);
}

#[test]
fn a_start_after_a_crash_opens_no_segment_older_than_the_open_tasks() {
    let rig = Rig::library_with("").flags("--segment-size 1KiB").start();
    for _ in 0..20 {
        let task = rig.open("notes");
        task.call("note", json!("x".repeat(1000))).completed();
        task.close(json!({}));
    }
    let mut old = rig.folder.segments();
    old.pop();
    let task = rig.open_booking();
    task.call("reserve", json!("Room A")).completed();
    rig.open("notes").call("note", json!("x".repeat(1000))).completed();
    rig.kill();
    assert!(old.len() >= 20);
    for segment in old {
        std::fs::remove_file(rig.folder.path(&segment)).unwrap();
        std::os::unix::fs::symlink("nowhere", rig.folder.path(&segment)).unwrap();
    }
    rig.restart();
    task.refused("reserve", json!("Room A"), "budget", "budget_spent");
}
