//! `taskgate task`.

use serde_json::{Value, json};

use crate::rig::{CONTROL_TOKEN, Folder, Rig, Run};

fn printed(run: &Run) -> Value {
    run.stdout.parse().unwrap()
}

#[test]
fn a_task_is_opened_tried_and_closed_through_the_data_folder() {
    let rig = Rig::library_with("").without_env("TASKGATE_CONTROL_TOKEN").start();
    let task = |args: &[&str]| Run::of(rig.folder.taskgate().arg("task").args(args).args(["--data", "data"]));
    let opened = printed(task(&["open", "booking", "--param", "room=Room A", "--ttl", "15m"]).exits(0));
    let (id, token) = (opened["id"].as_str().unwrap(), opened["token"].as_str().unwrap());

    let refused = printed(task(&["propose", "--token", token, "reserve", "Room B"]).exits(1));
    assert_eq!((&refused["reason"], rig.tool.count()), (&json!("argument_not_allowed"), 0));
    task(&["propose", "--token", token, "reserve", r#"{"value": "Room A"}"#]).exits(0);
    assert_eq!(rig.tool.lines(), ["POST /reservations"]);

    assert_eq!(printed(task(&["show", id]).exits(0))["status"], "completed");
    assert_eq!(printed(task(&["close", id, "--failed"]).exits(0))["status"], "failed");
    task(&["propose", "--token", token, "reserve"]).exits(2).says("unknown, expired or closed");
    task(&["show", "../x"]).exits(2).says("404");
    task(&["open", "huors"]).exits(2).says("try `hours`");
    task(&["open", "booking", "--param", "room"]).exits(2).says("NAME=VALUE");
    task(&["open", "booking", "--param", "room=1", "--param", "room=2"]).exits(2).says("given twice");

    let token = task(&["open", "hours", "--token-only"]).stdout;
    let mut answer = rig.folder.taskgate();
    answer.args(["task", "propose", "answer", "17:00"]).env("TASKGATE_DATA", "data");
    assert_eq!(printed(Run::of(answer.env("TASKGATE_TOKEN", token)).exits(0))["task"]["status"], "completed");
}

#[test]
fn list_reads_every_page_from_a_control_address() {
    let rig = Rig::library_with("").start();
    let mut opened: Vec<_> = (0..205).map(|_| rig.open("hours").id).collect();
    opened.sort();
    let mut list = Folder::new().taskgate();
    list.current_dir(rig.folder.path("")).args(["task", "list"]);
    list.env("TASKGATE_CONTROL", rig.address("control").to_string());
    Run::of(&mut list).exits(2).says("set TASKGATE_CONTROL_TOKEN");
    Run::of(list.env("TASKGATE_CONTROL_TOKEN", "wrong")).exits(2).says("401");
    let listed = printed(Run::of(list.env("TASKGATE_CONTROL_TOKEN", CONTROL_TOKEN)).exits(0));
    let ids: Vec<_> =
        listed["tasks"].as_array().unwrap().iter().map(|it| it["id"].as_str().unwrap()).collect();
    assert_eq!(ids, opened);
}

#[test]
fn no_guard_is_a_clear_error() {
    Folder::new().run("task list").exits(2).says("no guard is running on the data folder taskgate-data");
    let rig = Rig::library_with("").without_env("TASKGATE_CONTROL_TOKEN").start();
    rig.kill();
    // The address that the crash left behind is not tried.
    rig.folder.run("task list --data data").exits(2).says("no guard is running on the data folder data");
}
