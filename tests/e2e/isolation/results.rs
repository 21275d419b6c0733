//! Large results: those that are passed on as they arrive, and those that are read whole.

use std::io::{Read, Write};
use std::time::Duration;

use serde_json::{Value, json};
use taskgate_core::Digest;

use super::{MIB, policy, reserved};
use crate::rig::{Answer, Latch, Request, Rig, Task, connect, in_parallel, wait_until};

fn download(rig: &Rig, task: &Task) -> Request {
    rig.agent("GET /proxy/shop/file").bearer(&task.token)
}

fn binary(length: usize) -> Vec<u8> {
    (0..length).map(|at| (at % 251) as u8).collect()
}

fn last_result(rig: &Rig) -> Value {
    let shown = rig.folder.run("log show data --json").exits(0).stdout.clone();
    let records = shown.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    records.filter_map(|record| record["event"].get("result").cloned()).next_back().unwrap()
}

#[test]
fn a_result_that_no_rule_reads_passes_through_unchanged_whatever_its_size() {
    let rig = policy("limits: { result: 1MiB }").start();
    let (task, file) = (rig.open("work"), binary(3 * MIB));
    let answer = || Answer::body("application/zip", &file).header("ETag", "v1");
    for (count, answer) in [(1, answer()), (2, answer().chunked())] {
        rig.tool.on("GET /file", answer);
        let response = download(&rig, &task).send();
        assert_eq!((response.status, response.header("etag")), (200, Some("v1")));
        assert!(response.body == file);
        // The result is on record by the time that the client has the last byte.
        assert_eq!(task.calls("completed"), count);
        assert_eq!(last_result(&rig)["digest"], Digest::of(&file).to_string());
    }
    rig.replays_as_it_ran(&[&task]);

    // A result that a rule reads is still held to the limit.
    rig.tool.on("GET /list", answer());
    rig.agent("GET /proxy/shop/list").bearer(&task.token).send().unknown();
}

#[test]
fn a_download_that_breaks_off_is_unknown_and_its_client_can_tell() {
    let rig = policy("").start();
    let task = rig.open("work");
    let chunk = format!("{:x}\r\n{}\r\n", MIB, "x".repeat(MIB));
    rig.tool.on("GET", Answer::raw(&format!("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n{chunk}")));
    let (mut stream, mut received) = (connect(rig.address("agent")), Vec::new());
    stream.write_all(&download(&rig, &task).bytes()).unwrap();
    stream.read_to_end(&mut received).ok();
    assert!(received.starts_with(b"HTTP/1.1 200") && !received.ends_with(b"0\r\n\r\n"));
    assert_eq!((task.calls("unknown"), rig.tool.count()), (1, 1));
}

#[test]
fn an_endless_download_takes_little_memory_and_ends_with_its_client() {
    let rig = policy("").start();
    let task = rig.open("work");
    rig.tool.on("GET", Answer::endless(64 << 10, Duration::ZERO));
    let mut stream = connect(rig.address("agent"));
    stream.write_all(&download(&rig, &task).bytes()).unwrap();
    stream.read_exact(&mut vec![0; 17 * MIB]).unwrap();
    assert!(reserved(&rig) <= MIB);
    drop(stream);
    wait_until("the result", || task.calls("completed") == 1 && reserved(&rig) == 0);
    wait_until("the tool's connection to close", || rig.tool.closed_connections() == 1);
}

#[test]
fn many_large_results_at_once_wait_for_memory_and_are_all_answered() {
    let rig = policy("limits: { result: 1MiB, body: 100KiB }").env("TASKGATE_BODY_MEMORY", "4MiB").start();
    let (tasks, result) = ([(); 2].map(|()| rig.open("work")), json!(["x".repeat(MIB / 4)]));
    for answer in [Answer::json(result.clone()), Answer::json(result.clone()).chunked()] {
        rig.tool.on("GET", answer);
        in_parallel(24, |n| {
            assert!(tasks[n % 2].call("file", json!({})).completed()["result"] == result);
            assert!(reserved(&rig) <= 4 * MIB);
        });
    }
}

#[test]
fn a_result_with_too_many_values_reaches_the_agent_and_vouches_for_nothing() {
    let rig = policy("").after_shell("ulimit -d 393216").env("TASKGATE_WORKERS", "2").start();
    let task = rig.open("work");
    let list = format!("[{}\"tea\"]", "0,".repeat(3 * MIB));
    rig.tool.on("GET /list", Answer::body("application/json", &list));
    rig.tool.on("GET /price", Answer::json(json!("tea")));
    let response = task.call("list", json!({}));
    assert!(response.status == 200 && response.text().contains(&list));
    task.call("buy", json!({ "item": "tea" })).blocked("permission", "argument_not_allowed");
    assert!(!rig.tool.lines().contains(&"POST /buy".to_owned()));
}

#[test]
fn a_result_that_grows_past_the_tasks_share_as_json_is_withheld_with_the_reason() {
    let rig = policy("limits: { result: 2MiB, body: 1MiB }").env("TASKGATE_BODY_MEMORY", "16MiB").start();
    let task = rig.open("work");
    rig.tool.on("GET", Answer::body("application/octet-stream", vec![1; 2 * MIB]));
    let reply = task.call("file", json!({})).completed();
    assert!(reply["message"].as_str().unwrap().contains("no room for the result"), "{reply}");
    assert_eq!(reply.get("result"), None);
}

#[test]
fn a_large_reply_from_a_facts_upstream_counts_against_the_task_that_asked() {
    let rig = policy("").start();
    let (task, latch) = (rig.open("work"), Latch::default());
    rig.tool.on("GET /list", Answer::json(json!(["tea"])));
    rig.tool.on("GET /price", Answer::json(json!(["tea", "x".repeat(2 * MIB)])));
    rig.tool.on("POST /buy", Answer::json(json!("bought")).after(&latch));
    task.call("list", json!({})).completed();
    let call = task.proposal("buy", json!({ "item": "tea" })).begin();
    rig.tool.wait_for_requests(3);
    assert!(reserved(&rig) >= 2 * MIB);
    latch.release();
    call.finish().unwrap().completed();
    wait_until("the memory to be free", || reserved(&rig) == 0);
}
