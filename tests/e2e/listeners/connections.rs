//! `limits.connections`, and the limit on open files.

use serde_json::json;

use super::memory::capped;
use super::read_to_close;
use crate::rig::{Answer, Latch, Response, Rig, connect, wait_for};

#[test]
fn past_the_limit_a_connection_is_refused_at_once_and_the_control_listener_answers() {
    let (rig, latch) = (capped("limits: { connections: 3 }").start(), Latch::default());
    rig.tool.on("POST", Answer::empty(200).after(&latch));
    let task = rig.open("notes");
    let working = [1, 2, 3].map(|n| task.proposal("note", json!(n)).begin());
    rig.tool.wait_for_requests(3);
    for _ in 0..20 {
        task.call("note", json!("late")).busy(503, "too_many_connections");
    }
    rig.control("GET /readyz").send().expect(200);
    assert_eq!((rig.tool.count(), task.calls("blocked")), (3, 0));

    rig.adopt(&rig.folder.read("policy.yaml").replace("connections: 3", "connections: 4"));
    let fourth = task.proposal("note", json!(4)).begin();
    rig.tool.wait_for_requests(4);
    latch.release();
    for call in working.into_iter().chain([fourth]) {
        call.finish().unwrap().completed();
    }
}

#[test]
fn connections_without_a_token_make_room_for_an_agent() {
    let rig = Rig::library_with("limits: { connections: 4 }").start();
    let (task, mut working) = (rig.open("notes"), connect(rig.address("agent")));
    task.proposal("note", json!(1)).send_on(&mut working).unwrap().completed();
    let silent = connect(rig.address("agent"));
    let _guessing = [(); 30].map(|()| {
        let mut stream = connect(rig.address("agent"));
        task.propose().bearer("a-guess").send_on(&mut stream).unwrap().error(401);
        stream
    });
    task.call("note", json!(2)).completed();
    task.proposal("note", json!(3)).send_on(&mut working).unwrap().completed();
    Response::read(silent).unwrap().busy(503, "too_many_connections");
    assert_eq!(rig.tool.count(), 3);
}

#[test]
fn an_idle_connection_makes_room_too() {
    let rig = Rig::library_with("limits: { connections: 1 }").start();
    let (task, mut idle) = (rig.open("notes"), connect(rig.address("agent")));
    task.proposal("note", json!(1)).send_on(&mut idle).unwrap().completed();
    let next = || task.proposal("note", json!(2)).begin().finish().ok().filter(|it| it.status != 503);
    wait_for("room", next).completed();
    assert_eq!((read_to_close(idle).len(), rig.tool.count()), (0, 2));
}

#[test]
fn the_soft_limit_on_open_files_is_raised() {
    let setup = Rig::library_with("limits: { connections: 100 }").after_shell("ulimit -S -n 40");
    let (rig, latch) = (setup.start(), Latch::default());
    rig.tool.on("POST", Answer::empty(200).after(&latch));
    let task = rig.open("notes");
    let _calls: Vec<_> = (0..50).map(|n| task.proposal("note", json!(n)).begin()).collect();
    rig.tool.wait_for_requests(50);
    assert!(!rig.log().contains("open files"));
}

#[test]
fn a_low_hard_limit_gets_a_warning_and_leaves_files_for_the_journal_and_the_host() {
    let rig = Rig::library_with("").flags("--segment-size 1KiB").after_shell("ulimit -n 128").start();
    let task = rig.open("notes");
    assert!(rig.log().contains("a limit of 128 open files has room for 36 connections"));
    let _idle = ["agent", "control"].map(|to| [(); 150].map(|()| connect(rig.address(to))));
    for _ in 0..3 {
        task.call("note", json!("x".repeat(2000))).completed();
        rig.control("GET /readyz").send().expect(200);
    }
    assert!(!rig.log().contains("Too many open files"));
}
