//! A child process that hangs, writes too much, or would outlive the guard.

use std::time::Duration;

use serde_json::json;

use super::child_server::{POLICY, is_running, lines, prepare, server_of, wait_for_calls, wait_for_exit};
use crate::rig::{in_parallel, wait_until};

#[test]
fn a_child_that_hangs_is_restarted_and_the_next_call_goes_to_the_new_one() {
    let rig = prepare(POLICY).env("TIMEOUT", "1s").start();
    let (task, other) = (rig.open("work"), rig.open("work"));
    let first = server_of(&other);
    task.call("hang", json!({})).unknown();
    assert_ne!(server_of(&other), first);
    assert!(!is_running(&first) && rig.log().contains("has hung"));
    assert_eq!(other.calls("unknown"), 0);
}

#[test]
fn a_child_that_has_stopped_reading_is_restarted() {
    let rig = prepare(POLICY).env("TIMEOUT", "1s").start();
    let task = rig.open("work");
    let first = server_of(&task);
    assert!(
        std::process::Command::new("sh")
            .args(["-c", &format!("kill -s STOP {first}")])
            .status()
            .unwrap()
            .success()
    );
    // Each of these is larger than a pipe holds. The queue has room for four, and one is being written.
    in_parallel(8, |_| task.call("pid", json!({ "text": "x".repeat(100_000) })));
    assert!(task.calls("unknown") <= 5 && task.calls("unknown") + task.calls("failed") == 8);
    assert_ne!(server_of(&task), first);
    assert!(!is_running(&first));
}

#[test]
fn a_child_that_only_fails_to_answer_one_call_lives_on() {
    let rig = prepare(POLICY).env("TIMEOUT", "1s").start();
    let task = rig.open("work");
    let first = server_of(&task);
    task.call("ignore", json!({})).unknown();
    assert_eq!(server_of(&task), first);
}

#[test]
fn a_child_that_is_busy_with_a_call_that_has_time_left_keeps_that_call() {
    let rig = prepare(POLICY).env("TIMEOUT", "4s").start();
    let (task, other) = (rig.open("work"), rig.open("work"));
    let ignored = task.proposal("ignore", json!({})).begin();
    wait_for_calls(&rig, 1);
    std::thread::sleep(Duration::from_millis(2500));
    let slow = other.proposal("block", json!({})).begin();
    wait_for_calls(&rig, 2);
    ignored.finish().unwrap().unknown();
    std::thread::sleep(Duration::from_millis(500));
    rig.folder.write("release", "");
    slow.finish().unwrap().completed();
    assert_eq!([server_of(&task)], lines(&rig.folder, "starts")[..]);
}

#[test]
fn an_oversized_result_fails_its_own_call_and_no_other() {
    for tool in ["long", "long_id_first", "zeros"] {
        let rig = prepare(&POLICY.replace("{ \"*\": { args: any }", "{ \"*\": { args: any, max_calls: 1 }"))
            .start();
        let (task, other) = (rig.open("work"), rig.open("work"));
        let large = task.proposal(tool, json!({})).begin();
        wait_for_calls(&rig, 1);
        let waiting = other.proposal("block", json!({})).begin();
        let reply = large.finish().unwrap().unknown();
        assert!(reply["message"].as_str().unwrap().contains("larger than the limit"), "{tool}: {reply}");
        rig.folder.write("release", "");
        waiting.finish().unwrap().completed();
        task.refused(tool, json!({}), "budget", "budget_spent");
        assert_eq!(lines(&rig.folder, "starts").len(), 1, "{tool}");
    }
}

#[test]
fn a_child_that_floods_its_output_cannot_fill_the_log() {
    let rig = prepare(POLICY).flags("--log-level debug").start();
    rig.open("work").call("flood", json!({})).completed();
    wait_until("the warning", || rig.log().contains("logs too much"));
    assert!(rig.log().len() < 300 << 10, "{}", rig.log().len());
}

#[test]
fn no_child_or_grandchild_outlives_the_guard() {
    // `timeout` moves to a process group of its own.
    for command in
        ["[bash, server.sh]", r#"[bash, -c, "bash server.sh; true"]"#, "[timeout, '60', bash, server.sh]"]
    {
        if command.contains("timeout") && !cfg!(target_os = "linux") {
            continue;
        }
        for signal in ["KILL", "TERM"] {
            let rig = prepare(&POLICY.replace("[bash, server.sh]", command)).start();
            let task = rig.open("work");
            task.call("spawn", json!({})).completed();
            let _busy = (signal == "KILL").then(|| {
                let call = task.proposal("hang", json!({})).begin();
                wait_for_calls(&rig, 2);
                call
            });
            let processes = [lines(&rig.folder, "starts"), lines(&rig.folder, "grandchildren")].concat();
            assert!(processes.len() == 2 && processes.iter().all(|pid| is_running(pid)), "{command}");
            rig.signal(signal);
            rig.wait();
            processes.iter().for_each(|pid| wait_for_exit(pid));
        }
    }
}
