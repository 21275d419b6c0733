//! The process: settings, health, shutdown, and clients that misbehave.

use std::io::Write;
use std::net::TcpStream;

use serde_json::json;

use crate::rig::{Answer, LIBRARY, Latch, Rig, ToolServer, wait_until};

#[test]
fn health_and_readiness_need_no_token() {
    let rig = Rig::start(LIBRARY);
    for line in ["GET /healthz", "GET /readyz"] {
        assert_eq!(rig.control(line).without("Authorization").send().status, 200);
    }
}

#[test]
fn every_flag_is_also_a_variable() {
    let rig = Rig::with(LIBRARY)
        .without_flags()
        .env("TASKGATE_POLICY", "policy.yaml")
        .env("TASKGATE_DATA", "data")
        .env("TASKGATE_LISTEN", "127.0.0.1:0")
        .env("TASKGATE_CONTROL", "127.0.0.1:0")
        .env("TASKGATE_OFF", "permission,reference")
        .env("TASKGATE_WORKERS", "1")
        .env("TASKGATE_FSYNC", "always")
        .start();
    let task = rig.open("hours");
    task.call("export", json!(1)).completed();
    task.call("answer", json!("18:00")).completed();

    let help = rig.folder.run("serve --help");
    let flags =
        help.exits(0).stdout.lines().filter_map(|line| line.trim().strip_prefix("--")?.split(' ').next());
    let variables: Vec<_> =
        flags.map(|flag| format!("TASKGATE_{}", flag.to_uppercase().replace('-', "_"))).collect();
    assert!(variables.len() >= 7, "{help:?}");
    for variable in variables {
        help.says(&variable);
    }
}

#[test]
fn a_flag_wins_over_its_variable() {
    let rig = Rig::with(LIBRARY).env("TASKGATE_OFF", "permission").flags("--off reference").start();
    let task = rig.open("hours");
    task.refused("export", json!(1), "permission", "action_not_allowed");
    task.call("answer", json!("18:00")).completed();
}

#[test]
fn bad_settings_stop_the_start() {
    for (variable, value) in
        [("TASKGATE_WORKERS", "0"), ("TASKGATE_FSYNC", "maybe"), ("TASKGATE_OFF", "parse")]
    {
        Rig::with(LIBRARY).env(variable, value).start_fails().exits(2).says(value);
    }
    Rig::with(&LIBRARY.replace("done_when", "done_wen")).start_fails().exits(2).says("done_wen");
}

#[test]
fn a_port_in_use_is_named() {
    let other = ToolServer::http();
    let address = other.url().replace("http://", "");
    let flags = format!("--policy policy.yaml --data data --control 127.0.0.1:0 --listen {address}");
    Rig::with(LIBRARY).without_flags().flags(&flags).start_fails().says(&address);
}

#[test]
fn shutdown_finishes_the_calls_in_flight_and_takes_no_new_ones() {
    for signal in ["TERM", "INT"] {
        let (rig, latch) = (Rig::start(LIBRARY), Latch::default());
        rig.tool.on("POST", Answer::json(json!("booked")).after(&latch));
        let task = rig.open_booking();
        let call = task.proposal("reserve", json!("Room A")).begin();
        rig.tool.wait_for_requests(1);

        rig.signal(signal);
        wait_until("the listener to close", || TcpStream::connect(rig.address("agent")).is_err());
        rig.control("GET /readyz").send().error(503);
        latch.release();
        assert_eq!(call.finish().unwrap().completed()["result"], "booked");
        assert!(rig.wait().success());
        assert!(!rig.folder.path("data/addresses.json").exists());

        rig.restart();
        assert_eq!(task.status(), "completed");
    }
}

#[test]
fn a_call_that_outlasts_the_grace_time_is_unknown() {
    let (rig, latch) = (Rig::with(LIBRARY).flags("--grace 0").start(), Latch::default());
    rig.tool.on("POST", Answer::json(json!("booked")).after(&latch));
    let task = rig.open_booking();
    let _call = task.proposal("reserve", json!("Room A")).begin();
    rig.tool.wait_for_requests(1);
    rig.stop();
    rig.restart();
    assert_eq!(task.calls("unknown"), 1);
    task.refused("reserve", json!("Room A"), "budget", "budget_spent");
}

#[test]
fn idle_connections_do_not_hold_up_a_shutdown() {
    let rig = Rig::start(LIBRARY);
    let _idle = ["agent", "control"].map(|listener| TcpStream::connect(rig.address(listener)).unwrap());
    rig.open("notes").call("note", json!(1)).completed();
    rig.stop();
}

#[test]
fn a_call_settles_after_its_client_has_left() {
    let (rig, latch) = (Rig::start(LIBRARY), Latch::default());
    rig.tool.on("POST", Answer::json(json!("booked")).after(&latch));
    let task = rig.open_booking();
    let call = task.proposal("reserve", json!("Room A")).begin();
    rig.tool.wait_for_requests(1);
    drop(call);
    task.refused("reserve", json!("Room A"), "budget", "budget_spent");
    latch.release();
    wait_until("the call to settle", || task.calls("completed") == 1);
    assert_eq!((task.status().as_str(), task.calls("unknown")), ("completed", 0));
}

#[test]
fn shutdown_waits_for_a_call_whose_client_has_left() {
    let (rig, latch) = (Rig::start(LIBRARY), Latch::default());
    rig.tool.on("POST", Answer::json(json!("booked")).after(&latch));
    let task = rig.open_booking();
    let call = task.proposal("reserve", json!("Room A")).begin();
    rig.tool.wait_for_requests(1);
    drop(call);
    rig.signal("TERM");
    wait_until("the listener to close", || TcpStream::connect(rig.address("agent")).is_err());
    latch.release();
    assert!(rig.wait().success());
    rig.restart();
    assert_eq!(task.status(), "completed");
}

#[test]
fn a_call_settles_after_its_task_was_closed() {
    let (rig, latch) = (Rig::start(LIBRARY), Latch::default());
    rig.tool.on("POST", Answer::json(json!("booked")).after(&latch));
    let task = rig.open_booking();
    let call = task.proposal("reserve", json!("Room A")).begin();
    rig.tool.wait_for_requests(1);
    task.close(json!({}));
    latch.release();
    call.finish().unwrap().completed();
    assert_eq!((task.status().as_str(), task.calls("completed")), ("completed", 1));
    assert_eq!(rig.metric("taskgate_tasks_total", &[("status", "completed")]), 1.0);
    rig.restart();
    task.call("reserve", json!("Room A")).error(401);
}

#[test]
fn half_a_request_runs_nothing_and_holds_up_nobody() {
    let rig = Rig::with(LIBRARY).flags("--workers 1").start();
    let task = rig.open("notes");
    // What arrives is a whole proposal, but less than the announced body.
    let cut_short = format!(
        "POST /v1/propose HTTP/1.1\r\nHost: guard\r\nAuthorization: Bearer {}\r\n\
         Content-Type: application/json\r\nContent-Length: 99\r\n\r\n{{\"action\": \"note\"}}",
        task.token
    );
    for bytes in [&cut_short, "POST /v1/pro", "\0\0 not HTTP\r\n\r\n"] {
        let mut stream = TcpStream::connect(rig.address("agent")).unwrap();
        stream.write_all(bytes.as_bytes()).unwrap();
        task.call("note", json!("whole")).completed();
    }
    rig.stop();
    assert_eq!(rig.tool.count(), 3);
}
