//! Clients that are slow, or vanish.

use std::io::Write;

use serde_json::json;

use crate::listeners::read_to_close;
use crate::rig::{Answer, LIBRARY, Latch, Response, Rig, connect, wait_for, wait_until};

/// More than the two sockets' buffers hold.
const LARGE: usize = 15 << 20;

#[test]
fn a_body_that_stops_short_is_refused_at_the_deadline() {
    let rig = Rig::with(LIBRARY).flags("--client-timeout 1").start();
    let (task, mut stream) = (rig.open("notes"), connect(rig.address("agent")));
    stream.write_all(task.proposal("note", json!(1)).bytes().split_last().unwrap().1).unwrap();
    Response::read(&stream).unwrap().blocked("parse", "malformed");
    read_to_close(stream);
    assert_eq!(rig.tool.count(), 0);
}

#[test]
fn a_request_that_comes_byte_by_byte_is_served() {
    let rig = Rig::start(LIBRARY);
    let (task, mut stream) = (rig.open("notes"), connect(rig.address("agent")));
    stream.set_nodelay(true).unwrap();
    for byte in task.proposal("note", json!("slow")).bytes() {
        stream.write_all(&[byte]).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    Response::read(&stream).unwrap().completed();
    assert_eq!(rig.tool.last().json(), json!({ "value": "slow" }));
}

#[test]
fn a_client_that_stops_reading_keeps_its_place_until_it_is_dropped() {
    let rig = Rig::library_with("limits: { task_requests: 1 }").flags("--client-timeout 2").start();
    rig.tool.on("POST", Answer::body("text/plain", "x".repeat(LARGE)));
    let (task, mut stream) = (rig.open("notes"), connect(rig.address("agent")));
    stream.write_all(&rig.agent("POST /proxy/library/notes").bearer(&task.token).bytes()).unwrap();
    stream.peek(&mut [0]).unwrap();
    rig.tool.on("POST", Answer::empty(200));
    wait_for("a place", || Some(task.call("note", json!(2))).filter(|it| it.status != 429)).completed();
    assert!(read_to_close(stream).len() < LARGE);
    assert_eq!((task.calls("completed"), rig.tool.count()), (2, 2));
}

#[test]
fn a_slow_tool_is_not_taken_for_a_slow_client() {
    let (rig, latch) = (Rig::with(LIBRARY).flags("--client-timeout 1").start(), Latch::default());
    rig.tool.on("POST", Answer::empty(200).after(&latch));
    let call = rig.open("notes").proposal("note", json!(1)).begin();
    rig.tool.wait_for_requests(1);
    std::thread::sleep(std::time::Duration::from_millis(2500));
    latch.release();
    call.finish().unwrap().completed();
}

#[test]
fn clients_that_vanish_at_any_point_leave_no_place_taken() {
    let rig = Rig::library_with("limits: { task_requests: 100, connections: 100 }").start();
    let (task, latch) = (rig.open("notes"), Latch::default());
    let request = task.proposal("note", json!("gone")).bytes();
    for length in (0..request.len()).rev().step_by(3) {
        connect(rig.address("agent")).write_all(&request[..length]).unwrap();
    }
    rig.tool.on("POST", Answer::empty(200).after(&latch));
    let call = task.proposal("note", json!("whole")).begin();
    rig.tool.wait_for_requests(1);
    call.hang_up();
    latch.release();
    wait_until("the call to settle", || task.calls("completed") == 1);

    rig.adopt(&format!("{LIBRARY}limits: {{ task_requests: 1, connections: 1 }}"));
    let next = || task.proposal("note", json!("next")).begin().finish().ok().filter(|it| it.status == 200);
    wait_for("every place to be free", next);
    assert_eq!(rig.tool.count(), 2);
}
