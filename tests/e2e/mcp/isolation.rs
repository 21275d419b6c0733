//! `isolate: task` gives each task a child process of its own.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use super::child_server::{
    is_running, isolated, lines, pid_in, prepare, server_of, wait_for_calls, wait_for_exit, write_server,
};
use super::{Agent, Era, policy};
use crate::replicas::store::Store;
use crate::rig::{Folder, Task};

#[test]
fn a_task_has_one_child_from_its_first_call_until_it_ends() {
    let rig = prepare(&isolated()).start();
    let (agent, other) = (Agent::new(&rig, Era::Legacy), rig.open("work"));
    assert!(agent.tools().contains(&"pid".to_owned()));
    agent.refused("absent", json!({}), "unknown_action");
    assert_eq!(lines(&rig.folder, "starts").len(), 1, "only the process that lists the tools runs");

    let (own, others) = (pid_in(&agent.call("pid", json!({}))), server_of(&other));
    assert_eq!(server_of(&agent.task), own);
    assert_eq!(lines(&rig.folder, "starts")[1..], [own.clone(), others.clone()]);
    agent.task.close(json!({}));
    wait_for_exit(&own);
    assert_eq!(server_of(&other), others);
    rig.stop();
    assert!(lines(&rig.folder, "starts").iter().all(|pid| !is_running(pid)));
}

#[test]
fn a_child_is_stopped_when_its_task_expires() {
    let rig = prepare(&isolated()).start();
    wait_for_exit(&server_of(&rig.open_with(json!({ "kind": "work", "ttl_seconds": 2 }))));
}

#[test]
fn a_busy_child_delays_no_other_task_and_finishes_its_call_after_its_task_is_closed() {
    let rig = prepare(&isolated()).start();
    let task = rig.open("work");
    let busy = task.proposal("block", json!({})).begin();
    wait_for_calls(&rig, 1);
    server_of(&rig.open("work"));
    task.close(json!({}));
    rig.folder.write("release", "");
    wait_for_exit(&pid_in(&busy.finish().unwrap().completed()["result"]));
}

#[test]
fn a_call_past_the_limit_on_children_fails_and_is_not_charged() {
    let rig = prepare(&isolated().replace("allow: {", "allow: { pid: { max_calls: 1 },")).start();
    let tasks: Vec<_> = (0..64).map(|_| rig.open("work")).collect();
    tasks.iter().for_each(|task| drop(server_of(task)));
    let late = rig.open("work");
    let reply = late.call("pid", json!({})).failed();
    assert!(reply["message"].as_str().unwrap().contains("64 other tasks"), "{reply}");
    assert_eq!((lines(&rig.folder, "starts").len(), lines(&rig.folder, "calls").len()), (65, 64));
    tasks[0].close(json!({}));
    server_of(&late);
}

#[test]
fn a_tasks_child_must_list_the_pinned_tool() {
    let rig = prepare(&isolated()).file("changed-2", "").start();
    let task = rig.open("work");
    let reply = task.call("pid", json!({})).failed();
    assert!(reply["message"].as_str().unwrap().contains("as it was pinned"), "{reply}");
    task.refused("pid", json!({}), "schema", "tool_changed");
    assert!(lines(&rig.folder, "calls").is_empty());
    server_of(&rig.open("work"));
}

#[test]
fn a_reload_keeps_a_tasks_child_unless_its_entry_changed_and_a_restart_replaces_it() {
    let rig = prepare(&isolated()).start();
    let task = rig.open("work");
    let first = server_of(&task);
    rig.control("POST /v1/policy/reload").send().expect(200);
    assert_eq!(server_of(&task), first);
    rig.folder.write("policy.yaml", isolated().replace("30s", "29s"));
    rig.control("POST /v1/policy/reload").send().expect(200);
    wait_for_exit(&first);
    let second = server_of(&task);
    rig.restart();
    wait_for_exit(&second);
    assert_ne!(server_of(&task), second);
}

#[test]
#[ignore = "needs valkey-server"]
fn each_replica_has_its_own_child_and_stops_it_wherever_the_task_is_closed() {
    let store = Store::start("");
    let [one, two] = [(); 2].map(|()| prepare(&isolated()).env("TASKGATE_STORE", &store.url()).start());
    let task = one.open("work");
    let children =
        [server_of(&task), server_of(&Task::new(&two, &json!({ "id": task.id, "token": task.token })))];
    assert_ne!(children[0], children[1]);
    task.close(json!({}));
    children.iter().for_each(|pid| wait_for_exit(pid));
}

#[test]
fn a_guard_on_stdio_isolates_its_task_too() {
    let folder = Folder::new();
    folder.write("policy.yaml", isolated());
    write_server(&folder);
    let mut command = folder.taskgate();
    command.args("mcp --policy policy.yaml --task work --data data --log-level error".split(' '));
    let mut guard = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "log" } });
    writeln!(guard.stdin.as_mut().unwrap(), "{call}").unwrap();
    let mut replies = BufReader::new(guard.stdout.take().unwrap()).lines();
    let mut next = || replies.next().unwrap().unwrap().parse::<Value>().unwrap();
    assert_eq!(next()["params"]["data"], "PRIVATE");
    assert_eq!(pid_in(&next()["result"]), lines(&folder, "starts")[1]);
    assert!(guard.wait().unwrap().success());
    assert!(lines(&folder, "starts").iter().all(|pid| !is_running(pid)));
}

#[test]
fn only_a_command_can_be_isolated_and_only_by_task() {
    let folder = Folder::new();
    for (text, problem) in [
        (policy("").replace("timeout:", "isolate: task, timeout:"), "is for a `command`"),
        (isolated().replace("isolate: task", "isolate: call"), "`call` means nothing here"),
    ] {
        folder.write("policy.yaml", text);
        folder.run("check --no-secrets policy.yaml").exits(1).says(problem);
    }
}
