//! `limits.task_requests`, and a noisy task beside a quiet one.

use std::io::{BufRead, BufReader, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::json;

use super::memory::capped;
use crate::rig::{Answer, Latch, Rig, connect, in_parallel, wait_for};

#[test]
fn a_task_at_its_limit_is_refused_at_every_door_and_others_are_not() {
    let (rig, latch) = (capped("limits: { task_requests: 2 }").start(), Latch::default());
    rig.tool.on("POST /notes", Answer::empty(200).after(&latch));
    let task = rig.open("notes");
    let request = |line| rig.agent(line).bearer(&task.token).json(&json!({ "value": 1 }));
    let under_way = [task.proposal("note", json!(1)).begin(), request("POST /proxy/library/notes").begin()];
    rig.tool.wait_for_requests(2);
    for line in ["POST /v1/propose", "POST /proxy/library/notes", "POST /mcp"] {
        request(line).send().busy(429, "too_many_requests");
    }
    assert_eq!((rig.tool.count(), task.calls("blocked")), (2, 0));
    assert_eq!(rig.metric("taskgate_requests_rejected_total", &[("cause", "too_many_requests")]), 3.0);
    rig.open_booking().call("reserve", json!("Room A")).completed();

    latch.release();
    assert_eq!(under_way.map(|call| call.finish().unwrap().status), [200; 2]);
    // Clients that keep exactly to the limit are never refused.
    in_parallel(2, |_| (0..50).for_each(|n| drop(task.call("note", json!(n)).completed())));
}

#[test]
fn a_connection_that_serves_two_tasks_counts_each_request_for_its_own() {
    let (rig, latch) = (Rig::library_with("limits: { task_requests: 1 }").start(), Latch::default());
    rig.tool.on("POST /notes", Answer::empty(200).after(&latch));
    let (busy, free, mut shared) = (rig.open("notes"), rig.open("hours"), connect(rig.address("agent")));
    let _under_way = busy.proposal("note", json!(1)).begin();
    rig.tool.wait_for_requests(1);
    for _ in 0..2 {
        free.proposal("lookup", json!("library-hours")).send_on(&mut shared).unwrap().completed();
        busy.proposal("note", json!(2)).send_on(&mut shared).unwrap().busy(429, "too_many_requests");
    }
    assert_eq!(rig.tool.count(), 3);
}

#[test]
fn a_stream_is_under_way_until_its_client_leaves() {
    let rig = Rig::library_with("limits: { task_requests: 1 }").start();
    let task = rig.open("notes");
    let params = json!({ "protocolVersion": "2025-11-25" });
    let greeting = json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params });
    let greeted = rig.agent("POST /mcp").bearer(&task.token).json(&greeting).send();
    let listen = rig.agent("GET /mcp").header("Mcp-Session-Id", greeted.header("mcp-session-id").unwrap());
    let mut stream = connect(rig.address("agent"));
    stream.write_all(&listen.bearer(&task.token).bytes()).unwrap();
    assert_eq!(BufReader::new(&stream).lines().next().unwrap().unwrap(), "HTTP/1.1 200 OK");

    task.call("note", json!(1)).busy(429, "too_many_requests");
    drop(stream);
    wait_for("a place", || Some(task.call("note", json!(2))).filter(|it| it.status != 429)).completed();
    assert_eq!(rig.tool.count(), 1);
}

#[test]
fn a_noisy_task_does_not_starve_a_quiet_one() {
    let limits = "limits: { connections: 40, task_requests: 8 }";
    let (rig, latch) = (capped(limits).flags("--workers 1").start(), Latch::default());
    rig.tool.on("POST /notes", Answer::empty(200).after(&latch));
    let (noisy, quiet, done) = (rig.open("notes"), rig.open("hours"), AtomicBool::new(false));
    // Without its own limit, this task would fill the listener with calls that hang.
    let _hanging: Vec<_> = (0..8).map(|n| noisy.proposal("note", json!(n)).begin()).collect();
    rig.tool.wait_for_requests(8);
    in_parallel(9, |thread| {
        if thread == 0 {
            (0..30).for_each(|_| drop(quiet.call("lookup", json!("library-hours")).completed()));
            return done.store(true, SeqCst);
        }
        let mut stream = connect(rig.address("agent"));
        for n in (0..2000).take_while(|n| *n < 10 || !done.load(SeqCst)) {
            noisy.proposal("note", json!(n)).send_on(&mut stream).unwrap().busy(429, "too_many_requests");
        }
    });
    assert_eq!(rig.tool.count(), 8 + 30);
}
