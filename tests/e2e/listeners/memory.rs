//! The memory that bodies take together, and the other limits, under a cap.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};

use serde_json::json;

use crate::rig::{
    Answer, CONTROL_TOKEN, LIBRARY, Latch, Response, Rig, Setup, Task, connect, in_parallel, wait_for,
};

const MIB: usize = 1 << 20;

/// A guard that aborts if it maps more than 384 MiB of data. Each thread's stack counts.
pub fn capped(limits: &str) -> Setup {
    let setup = Rig::library_with(limits).env("TASKGATE_WORKERS", "2").env("TASKGATE_BODY_MEMORY", "64MiB");
    setup.after_shell("ulimit -d 393216")
}

fn note(value: &str) -> String {
    format!(r#"{{"action":"note","value":{value}}}"#)
}

/// Announces a body of 4 MiB, which weighs 16 MiB. Gives the connection once the guard asks for it.
fn announce(rig: &Rig, task: &Task) -> Result<TcpStream, String> {
    announce_to(rig.address("agent"), "/v1/propose", &task.token)
}

fn announce_to(listener: SocketAddr, path: &str, token: &str) -> Result<TcpStream, String> {
    let mut stream = connect(listener);
    let head = format!(
        "POST {path} HTTP/1.1\r\nHost: guard\r\nAuthorization: Bearer {token}\r\n\
         Content-Type: application/json\r\nExpect: 100-continue\r\nContent-Length: {}\r\n\r\n",
        4 * MIB
    );
    stream.write_all(head.as_bytes()).unwrap();
    let status = BufReader::new(&stream).lines().next().unwrap().unwrap();
    if status == "HTTP/1.1 100 Continue" { Ok(stream) } else { Err(status) }
}

#[test]
fn a_task_leaves_as_much_memory_free_as_it_takes_and_small_calls_always_pass() {
    let rig = capped("").start();
    let tasks = [(); 3].map(|()| rig.open("notes"));
    let large = |task: &Task| task.proposal("note", json!("x".repeat(MIB)));
    let first = [(); 2].map(|()| announce(&rig, &tasks[0]).unwrap());
    large(&tasks[0]).send().busy(429, "too_many_requests");
    let _second = announce(&rig, &tasks[1]).unwrap();
    assert_eq!(announce(&rig, &tasks[1]).unwrap_err(), "HTTP/1.1 429 Too Many Requests");
    // Two tasks have taken all that they can, and a third still has room for a large call.
    large(&tasks[2]).send().completed();
    let larger = |task: &Task| task.proposal("note", json!("x".repeat(3 * MIB)));
    larger(&tasks[2]).send().busy(503, "overloaded");
    larger(&tasks[2]).chunked().send().busy(503, "overloaded");
    assert_eq!(announce(&rig, &tasks[2]).unwrap_err(), "HTTP/1.1 503 Service Unavailable");
    assert_eq!((rig.tool.count(), tasks[2].calls("blocked")), (1, 0));

    tasks[2].call("note", json!("small")).completed();
    rig.open_with(json!({ "kind": "notes", "prompt": "x".repeat(MIB) }));
    drop(first);
    wait_for("memory", || Some(larger(&tasks[2]).send()).filter(|it| it.status != 503)).completed();
    assert_eq!(rig.tool.count(), 3);
}

#[test]
fn every_door_reports_a_lack_of_memory_and_records_no_call() {
    let policy = LIBRARY.replace("upstreams:", "upstreams:\n  gpt: { openai: '${TOOL_URL}/v1' }");
    let rig = Rig::with(&policy).env("TASKGATE_BODY_MEMORY", "64MiB").start();
    let (task, large) = (rig.open("notes"), json!({ "value": "x".repeat(MIB) }));
    let _held = [(); 2].map(|()| announce(&rig, &task).unwrap());
    for path in ["/v1/propose", "/proxy/library/notes", "/mcp", "/llm/gpt/v1/chat/completions"] {
        let request = rig.agent(&format!("POST {path}")).bearer(&task.token).json(&large);
        request.send().busy(429, "too_many_requests");
    }
    assert_eq!((rig.tool.count(), task.calls("blocked")), (0, 0));

    let _held = [(); 4].map(|()| announce_to(rig.address("control"), "/v1/tasks", CONTROL_TOKEN).unwrap());
    rig.control("POST /v1/tasks").json(&large).send().busy(503, "overloaded");
}

#[test]
fn hundreds_of_the_largest_bodies_at_once_do_not_exhaust_memory() {
    let rig = capped("").start();
    let body = note(&format!("\"{}\"", "x".repeat(4 * MIB - 100)));
    let tasks = [(); 4].map(|()| rig.open("notes"));
    let requests = tasks.each_ref().map(|task| task.propose().body("application/json", &body).bytes());
    // Every body but its last byte is sent before any is finished: 800 MiB, if the guard kept them.
    let mut streams = in_parallel(200, |n| {
        let mut stream = connect(rig.address("agent"));
        stream.write_all(requests[n % 4].split_last().unwrap().1).ok();
        stream
    });
    let mut completed = 0;
    for stream in &mut streams {
        stream.write_all(b"}").ok();
        match Response::read(stream).map(|response| response.status) {
            Ok(200) => completed += 1,
            // A refused body is read off for only a few seconds.
            Ok(429 | 503) | Err(_) => {}
            Ok(status) => panic!("status {status}"),
        }
    }
    assert!((1..=4).contains(&completed), "{completed}");
    assert_eq!(rig.tool.count(), completed);
    tasks[0].call("note", json!("still there")).completed();
}

#[test]
fn a_body_that_would_parse_into_a_huge_tree_is_refused_unparsed() {
    let rig = capped("").start();
    let task = rig.open("notes");
    for item in ["0,", "[[[[[[0]]]]]],", r#"{"a":0},"#] {
        let body = note(&format!("[{}0]", item.repeat((4 * MIB - 100) / item.len())));
        for (label, prefix) in [("application/json", ""), ("text/plain", "\"\nPROPOSE ")] {
            let request = task.propose().body(label, format!("{prefix}{body}"));
            let refusal = task.refused_request(request, "parse", "too_large");
            assert!(refusal["message"].as_str().unwrap().contains("so many values"), "{refusal}");
        }
    }
    task.call("note", json!("[{,".repeat(MIB))).completed();
}

#[test]
fn many_trees_that_each_fit_do_not_exhaust_memory() {
    let (rig, latch) = (capped("").start(), Latch::default());
    rig.tool.on("POST", Answer::empty(200).after(&latch));
    let body = note(&format!("[{}0]", "[[[[[[0]]]]]],".repeat(5000)));
    let tasks = [(); 60].map(|()| rig.open("notes"));
    let send = |task: &Task| task.propose().body("application/json", &body).begin();
    let held = [send(&tasks[0]), send(&tasks[1])];
    rig.tool.wait_for_requests(2);
    in_parallel(58, |n| send(&tasks[n + 2]).finish().unwrap().busy(503, "overloaded"));
    latch.release();
    assert_eq!((held.map(|call| call.finish().unwrap().status), rig.tool.count()), ([200; 2], 2));
}

#[test]
fn the_limits_on_size_nesting_tasks_and_rate_hold_under_the_cap() {
    let rig = capped("limits: { open_tasks: 20, calls_per_second: 5 }").start();
    let tasks = [(); 20].map(|()| rig.open("notes"));
    let (long, deep) = (note(&format!("\"{}\"", "x".repeat(5 * MIB))), note(&"[".repeat(10_000)));
    for (task, body) in tasks.iter().zip([&long, &deep]) {
        let request = || task.propose().body("application/json", body);
        task.refused_request(request(), "parse", "too_large");
        task.refused_request(request().chunked(), "parse", "too_large");
    }
    in_parallel(50, |_| {
        let refusal = rig.control("POST /v1/tasks").json(&json!({ "kind": "notes" })).send().expect(429);
        assert_eq!(refusal["error"], "too_many_tasks");
    });
    let replies = in_parallel(100, |n| tasks[2].call("note", json!(n)));
    let (passed, refused): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.status == 200);
    refused.iter().for_each(|reply| reply.busy(429, "rate_limited"));
    assert!(passed.len() >= 5 && !refused.is_empty());
    assert_eq!(rig.tool.count(), passed.len());
}
