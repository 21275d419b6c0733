//! A full disk. Some tests set and lift a limit on the size of the guard's files, and some fill a small tmpfs.

use std::{env, fs, io};

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use serde_json::{Value, json};

use crate::rig::{Answer, Folder, LIBRARY, Latch, Rig, Run, Task, wait_until};

/// Leaves the journal room for `room` more bytes, or for any number.
fn leave_room(rig: &Rig, room: Option<u64>) {
    let size = rig.folder.read(rig.folder.segments().last().unwrap()).len() as u64;
    let usual = getrlimit(Resource::Fsize);
    let limit = Rlimit { current: room.map(|room| size + room).or(usual.current), ..usual };
    prlimit(Pid::from_raw(rig.process_id().try_into().unwrap()), Resource::Fsize, limit).unwrap();
}

/// The journal is then longer than the log, which the limit binds too.
fn start() -> Rig {
    let rig = Rig::library_with("").start();
    rig.open("notes").call("note", json!("x".repeat(20_000))).completed();
    rig
}

#[test]
fn a_full_disk_refuses_everything_and_the_guard_goes_on_once_there_is_room() {
    let rig = start();
    let task = rig.open_booking();
    leave_room(&rig, Some(40));
    for _ in 0..3 {
        task.call("reserve", json!("Room A")).busy(503, "unrecorded");
    }
    rig.control("POST /v1/tasks").json(&json!({ "kind": "notes" })).send().error(503);
    rig.control("GET /readyz").send().error(503);
    rig.control("GET /healthz").send().expect(200);
    assert_eq!((rig.metric("taskgate_journal_up", &[]), rig.tool.count()), (0.0, 1));

    leave_room(&rig, None);
    rig.control("GET /readyz").send().expect(200);
    task.call("reserve", json!("Room A")).completed();
    rig.restart();
    task.refused("reserve", json!("Room A"), "budget", "budget_spent");
    assert_eq!(rig.tool.count(), 2);
    rig.folder.run("log verify data").exits(0);
}

#[test]
fn a_result_that_a_full_disk_and_a_crash_lose_stays_charged() {
    let (rig, latch) = (start(), Latch::default());
    rig.tool.on("POST", Answer::json(json!("booked")).after(&latch));
    let task = rig.open_booking();
    let call = task.proposal("reserve", json!("Room A")).begin();
    rig.tool.wait_for_requests(2);
    leave_room(&rig, Some(40));
    latch.release();
    assert_eq!(call.finish().unwrap().completed()["result"], "booked");

    rig.restart();
    task.refused("reserve", json!("Room A"), "budget", "budget_spent");
    assert_eq!((task.calls("unknown"), rig.tool.count()), (1, 2));
    rig.folder.run("log verify data").exits(0);
}

#[test]
fn a_large_call_that_does_not_fit_fails_alone() {
    let rig = start();
    let (large, other) = (rig.open("notes"), rig.open_booking());
    leave_room(&rig, Some(10_000));
    large.call("note", json!("x".repeat(100_000))).busy(503, "unrecorded");
    assert_eq!(rig.tool.count(), 1);
    other.call("reserve", json!("Room A")).completed();

    let outcomes = [large.outcome(), other.outcome()];
    rig.restart();
    assert_eq!([large.outcome(), other.outcome()], outcomes);
    assert_eq!(rig.replay(LIBRARY, "")["changed"], json!([]));
}

/// A guard with one call that waits for a person, and the path of its request.
fn start_asking() -> (Rig, Value, String) {
    let policy = "{ version: 1, upstreams: { bank: { http: '${TOOL_URL}' } }, \
        tools: { pay: { upstream: bank, request: POST /pay } }, \
        tasks: { work: { allow: { pay: { args: any, approve: true } } } } }";
    let rig = Rig::start(policy);
    // The journal is then longer than the log, which the limit binds too.
    let task = rig.open_with(json!({ "kind": "work", "prompt": "x".repeat(20_000) }));
    let id = task.call("pay", json!(1)).expect(202)["approval"].clone();
    let opened = json!({ "id": task.id, "token": task.token });
    (rig, opened, format!("/v1/approvals/{}", id.as_str().unwrap()))
}

#[test]
fn a_decision_that_is_not_written_is_unknown_and_lets_nothing_run() {
    for crashes in [false, true] {
        let (rig, opened, path) = start_asking();
        let task = Task::new(&rig, &opened);
        let other = task.call("pay", json!(2)).expect(202)["approval"].as_str().unwrap().to_owned();
        let approve =
            |path: &str| rig.control(&format!("POST {path}")).json(&json!({ "approve": true })).send();
        let show = |path: &str| rig.control(&format!("GET {path}")).send();
        leave_room(&rig, Some(40));
        for answer in [approve(&path), approve(&path), show(&path)] {
            assert_eq!(answer.expect(503)["error"], "outcome_unknown");
        }
        let other = format!("/v1/approvals/{other}");
        assert_eq!(approve(&other).expect(503)["error"], "unrecorded");
        task.call("pay", json!(1)).busy(503, "unrecorded");
        rig.agent(&format!("POST {path}/run")).bearer(&task.token).send().busy(503, "unrecorded");
        assert_eq!(rig.tool.count(), 0);

        if crashes {
            rig.restart();
        }
        leave_room(&rig, None);
        assert_eq!(show(&path).expect(200)["state"], if crashes { "pending" } else { "approved" });
        assert_eq!(show(&other).expect(200)["state"], "pending");
        assert_eq!(approve(&path).expect(200)["already_decided"] == true, !crashes);
        rig.restart();
        task.call("pay", json!(1)).completed();
        assert_eq!((rig.folder.events("approval").len(), rig.tool.count()), (1, 1));
    }
}

#[test]
fn a_withdrawal_that_is_not_written_is_unknown_until_it_is_repeated() {
    let (rig, opened, path) = start_asking();
    rig.control(&format!("POST {path}")).json(&json!({ "approve": true })).send().expect(200);
    let withdraw = || rig.control(&format!("DELETE {path}")).send();
    leave_room(&rig, Some(40));
    for _ in 0..2 {
        assert_eq!(withdraw().expect(503)["error"], "outcome_unknown");
    }
    leave_room(&rig, None);
    assert_eq!(withdraw().expect(200)["state"], "withdrawn");
    rig.restart();
    Task::new(&rig, &opened).call("pay", json!(1)).expect(202);
    assert_eq!(rig.tool.count(), 0);
}

/// Runs the named test again with mounts of its own, and there gives `test` a guard whose data folder is a
/// tmpfs of 2 MiB.
fn on_a_small_disk(name: &str, flags: &str, test: impl FnOnce(&Rig)) {
    const INSIDE: &str = "IN_MOUNT_NAMESPACE";
    if env::var_os(INSIDE).is_some() {
        let mount = "mkdir -p data; mountpoint -q data || mount -t tmpfs -o size=2m tmpfs data || exit 2";
        return test(&Rig::library_with("").flags(flags).after_shell(mount).start());
    }
    let folder = Folder::new();
    let mut command = folder.command("unshare");
    command.args(["--map-root-user", "--mount"]).arg(env::current_exe().unwrap());
    command.args(["--ignored", "--exact", &format!("faults::disk::{name}")]);
    Run::of(command.env(INSIDE, "1").env("TMPDIR", folder.path(""))).exits(0).says("1 passed");
}

/// Makes calls until the guard refuses them because the disk is full.
fn fill_with_calls(rig: &Rig) {
    let task = rig.open("notes");
    let completed =
        (0..1000).take_while(|_| task.call("note", json!("x".repeat(10_000))).status == 200).count();
    assert!((100..1000).contains(&completed), "{completed}");
    task.call("note", json!(1)).busy(503, "unrecorded");
    task.close(json!({}));
}

/// Takes all the room that is left, as another program might.
fn fill_with_a_file(rig: &Rig) {
    let mut file =
        fs::File::options().create(true).append(true).open(rig.folder.path("data/ballast")).unwrap();
    assert_eq!(io::copy(&mut io::repeat(0), &mut file).unwrap_err().kind(), io::ErrorKind::StorageFull);
}

fn is_ready(rig: &Rig) -> bool {
    rig.control("GET /readyz").send().status == 200
}

#[test]
#[ignore = "needs unshare and a tmpfs"]
fn on_a_full_disk_tasks_close_and_pruning_passes_an_open_task() {
    on_a_small_disk("on_a_full_disk_tasks_close_and_pruning_passes_an_open_task", "", |rig| {
        let (old, others) = (rig.open_booking(), [(); 50].map(|()| rig.open("notes")));
        old.call("reserve", json!("Room A")).completed();
        fill_with_calls(rig);
        let sent = rig.tool.count();
        for task in others {
            task.call("note", json!(1)).busy(503, "unrecorded");
            task.close(json!({}));
        }
        rig.control("POST /v1/tasks").json(&json!({ "kind": "notes" })).send().error(503);
        assert_eq!(
            (is_ready(rig), rig.metric("taskgate_journal_up", &[]), rig.tool.count()),
            (false, 0.0, sent)
        );
        assert!(rig.log().contains("the disk is full"));

        wait_until("the only segment to be closed", || rig.folder.segments().len() > 1);
        rig.folder.run("log prune data").exits(0).says("deleted 1 file(s)");
        wait_until("the guard to see the room", || is_ready(rig));
        rig.open("notes").call("note", json!(1)).completed();
        rig.restart();
        old.refused("reserve", json!("Room A"), "budget", "budget_spent");
        rig.folder.run("log verify data").exits(0);
    });
}

#[test]
#[ignore = "needs unshare and a tmpfs"]
fn retention_frees_a_full_disk_with_no_operator() {
    on_a_small_disk("retention_frees_a_full_disk_with_no_operator", "", |rig| {
        let old = rig.open_booking();
        old.call("reserve", json!("Room A")).completed();
        fill_with_calls(rig);
        rig.adopt(&format!("{LIBRARY}journal: {{ retention: {{ max_age: 1s }} }}"));
        wait_until("retention to make room", || is_ready(rig));
        rig.open("notes").call("note", json!(1)).completed();
        rig.restart();
        old.refused("reserve", json!("Room A"), "budget", "budget_spent");
    });
}

#[test]
#[ignore = "needs unshare and a tmpfs"]
fn pruning_and_a_start_work_with_no_room_and_no_reserve() {
    on_a_small_disk("pruning_and_a_start_work_with_no_room_and_no_reserve", "--segment-size 64KiB", |rig| {
        let stop_with_no_room = || {
            // No restart needs this task's segment, so deleting it makes room for the checkpoint.
            let finished = rig.open("notes");
            finished.call("note", json!("x".repeat(70_000))).completed();
            finished.close(json!({}));
            fill_with_calls(rig);
            rig.stop();
            fill_with_a_file(rig);
            assert!(!rig.folder.path("data/reserve").exists());
        };
        stop_with_no_room();
        rig.folder.run("log prune data").exits(0).says("deleted");
        rig.folder.run("log verify data").exits(0);

        rig.restart();
        stop_with_no_room();
        rig.folder.write("policy.yaml", format!("{LIBRARY}journal: {{ retention: {{ max_size: 256KiB }} }}"));
        rig.restart();
        rig.open("notes").call("note", json!(1)).completed();
        rig.folder.run("log verify data").exits(0);
    });
}
