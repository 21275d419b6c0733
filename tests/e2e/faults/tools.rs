//! Tools that hang, reset or never stop answering.

use std::io::Read;
use std::net::TcpListener;
use std::thread;
use std::time::Duration;

use serde_json::json;

use crate::listeners::capped;
use crate::rig::{Answer, LIBRARY, Latch, Rig, in_parallel, wait_until};

fn with_deadline() -> Rig {
    Rig::start(&LIBRARY.replace("http: ${TOOL_URL}", "http: ${TOOL_URL}\n    timeout: 2s"))
}

#[test]
fn calls_that_hang_end_at_their_deadline_and_hold_up_no_other() {
    let (rig, latch) = (with_deadline(), Latch::default());
    rig.tool.on("POST /notes", Answer::empty(200).after(&latch));
    let task = rig.open("notes");
    let hanging: Vec<_> = (0..20).map(|n| task.proposal("note", json!(n)).begin()).collect();
    rig.tool.wait_for_requests(20);
    rig.open_booking().call("reserve", json!("Room A")).completed();
    hanging.into_iter().for_each(|call| drop(call.finish().unwrap().unknown()));
    assert_eq!((task.calls("unknown"), rig.tool.count()), (20, 21));
}

#[test]
fn an_answer_that_trickles_for_ever_is_cut_off_at_the_deadline() {
    let rig = with_deadline();
    rig.tool.on("POST", Answer::endless(1, Duration::from_millis(20)));
    let task = rig.open_booking();
    task.call("reserve", json!("Room A")).unknown();
    wait_until("the guard to hang up", || rig.tool.closed_connections() == 1);
    task.refused("reserve", json!("Room A"), "budget", "budget_spent");
    assert_eq!(rig.tool.count(), 1);
}

#[test]
fn answers_that_pour_for_ever_are_cut_off_at_the_limit() {
    let rig = capped("limits: { result: 2MiB }").start();
    rig.tool.on("POST", Answer::endless(64 << 10, Duration::ZERO));
    let task = rig.open("notes");
    in_parallel(16, |n| assert!(task.call("note", json!(n)).unknown().get("result").is_none()));
    wait_until("the guard to hang up", || rig.tool.closed_connections() == 16);
    assert_eq!(rig.tool.count(), 16);
}

#[test]
fn a_call_that_is_reset_is_unknown_and_not_sent_again() {
    let tool = TcpListener::bind("127.0.0.1:0").unwrap();
    let rig = Rig::with(LIBRARY).env("TOOL_URL", &format!("http://{}", tool.local_addr().unwrap())).start();
    let task = rig.open_booking();
    // Closing a socket with bytes unread resets it.
    let resetting = thread::spawn(move || tool.accept().unwrap().0.read_exact(&mut [0]).map(|()| tool));
    task.call("reserve", json!("Room A")).unknown();
    task.call("reserve", json!("Room A")).blocked("budget", "budget_spent");
    let tool = resetting.join().unwrap().unwrap();
    tool.set_nonblocking(true).unwrap();
    tool.accept().expect_err("the guard connected again");
}
