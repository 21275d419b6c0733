//! The journal: what it holds, what survives a crash, and what damage does.

mod checkpoints;
mod facts;
mod interference;
mod retention;
mod short_lines;

use std::fs;

use serde_json::json;

use crate::rig::{Answer, LIBRARY, Latch, Rig, in_parallel, wait_until};

/// A guard that took three notes and was stopped, and the name of its one segment.
fn stopped() -> (Rig, String) {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("notes");
    for text in ["first", "second", "third"] {
        task.call("note", json!(text)).completed();
    }
    rig.stop();
    let [segment] = rig.folder.segments().try_into().unwrap();
    (rig, segment)
}

#[test]
fn records_are_versioned_numbered_and_in_order() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("hours");
    task.call("lookup", json!("library-hours")).completed();
    task.refused("answer", json!("18:00"), "reference", "contradicted");
    task.close(json!({}));
    rig.stop();

    let records = rig.folder.records();
    for pair in records.windows(2) {
        assert_eq!(pair[1]["v"], 1);
        assert_eq!(pair[1]["seq"], pair[0]["seq"].as_u64().unwrap() + 1);
    }
    let own = records.iter().filter(|record| record["task"] == task.id);
    let kinds: Vec<_> = own.flat_map(|record| record["event"].as_object().unwrap().keys()).collect();
    assert_eq!(kinds, ["open", "call", "result", "call", "close"]);
    assert_eq!(rig.folder.events("policy").len(), 1);

    let refused = rig.folder.events("call")[1].to_string();
    for needed_for_replay in ["answer", "18:00", "closing_time", "17:00", "contradicted"] {
        assert!(refused.contains(needed_for_replay), "{refused}");
    }
    rig.folder.run("log verify data").exits(0);
}

#[test]
fn a_decision_is_on_record_before_the_tool_has_answered() {
    for flags in ["", "--fsync always"] {
        let rig = Rig::with(LIBRARY).flags(flags).start();
        let segment = rig.folder.path(&rig.folder.segments()[0]);
        rig.tool.script("POST", move |_| {
            Answer::json(json!(fs::read_to_string(&segment).unwrap().contains("marker")))
        });
        assert_eq!(rig.open("notes").call("note", json!("marker")).completed()["result"], true);
    }
}

#[test]
fn tasks_go_on_where_they_were_after_a_stop_or_a_crash() {
    for end in [Rig::stop, Rig::kill] {
        let rig = Rig::start(LIBRARY);
        let (booked, waiting, tried, closed) =
            (rig.open_booking(), rig.open_booking(), rig.open("hours"), rig.open("notes"));
        let first = booked.call("reserve", json!("Room A")).completed();
        tried.refused("export", json!(1), "permission", "action_not_allowed");
        tried.say("nothing").blocked("parse", "no_proposal");
        closed.close(json!({}));
        let outcomes = || [&booked, &waiting, &tried].map(|task| task.outcome());
        let before = outcomes();

        end(&rig);
        rig.restart();
        assert_eq!(outcomes(), before);
        let again = booked.refused("reserve", json!("Room A"), "budget", "budget_spent");
        assert_ne!(again["call"], first["call"]);
        waiting.refused("reserve", json!("Room B"), "permission", "argument_not_allowed");
        waiting.call("reserve", json!("Room A")).completed();
        closed.call("note", json!(1)).error(401);
        tried.refused("export", json!(1), "permission", "action_not_allowed");

        end(&rig);
        rig.restart();
        tried.refused("answer", json!("17:00"), "", "task_handed_off");
        rig.folder.run("log verify data").exits(0);
    }
}

#[test]
fn a_call_in_flight_at_a_crash_is_unknown_charged_and_not_sent_again() {
    let rig = Rig::start(LIBRARY);
    let latch = Latch::default();
    rig.tool.on("POST", Answer::json(json!("booked")).after(&latch));
    let task = rig.open_booking();
    let call = task.proposal("reserve", json!("Room A")).begin();
    rig.tool.wait_for_requests(1);
    rig.kill();
    assert!(call.finish().is_err());

    for _ in 0..2 {
        rig.restart();
        assert_eq!((task.calls("unknown"), task.calls("completed"), task.calls("pending")), (1, 0, 0));
        assert_eq!(task.status(), "incomplete");
        task.refused("reserve", json!("Room A"), "budget", "budget_spent");
    }
    assert_eq!(rig.tool.count(), 1);
}

#[test]
fn a_restart_keeps_the_recorded_verdicts_under_another_policy() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("hours");
    task.call("answer", json!("17:00")).completed();
    rig.folder.write("policy.yaml", LIBRARY.replace("17:00", "18:00"));
    rig.restart();
    assert_eq!(task.status(), "completed");
    task.refused("answer", json!("17:00"), "reference", "contradicted");
}

#[test]
fn a_task_that_expired_while_the_guard_was_down_stays_expired() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open_with(json!({ "kind": "notes", "ttl_seconds": 1 }));
    rig.kill();
    std::thread::sleep(std::time::Duration::from_millis(1050));
    rig.restart();
    task.call("note", json!(1)).error(401);
    assert_eq!(rig.tool.count(), 0);
}

#[test]
fn parallel_tasks_make_one_sound_chain() {
    let rig = Rig::with(LIBRARY).flags("--workers 4").start();
    let tasks = in_parallel(8, |_| {
        let task = rig.open("notes");
        for n in 0..10 {
            task.call("note", json!(n)).completed();
        }
        task
    });
    rig.restart();
    assert!(tasks.iter().all(|task| task.calls("completed") == 10));
    rig.folder.run("log verify data").exits(0);
}

#[test]
fn a_restart_reads_only_the_segments_that_open_tasks_need() {
    let rig = Rig::with(LIBRARY).flags("--segment-size 2KiB").start();
    let fill = || {
        let task = rig.open("notes");
        for _ in 0..4 {
            task.call("note", json!("x".repeat(1000))).completed();
        }
        task.close(json!({}));
    };
    fill();
    let (task, needed) = (rig.open_booking(), rig.folder.segments().len() - 1);
    task.call("reserve", json!("Room A")).completed();
    fill();
    rig.stop();
    rig.folder.run("log verify data").exits(0);
    let segments = rig.folder.segments();
    assert!(needed > 1 && segments.len() > needed + 2, "{segments:?}");

    rig.folder.write(&segments[0], "damaged\n");
    rig.restart();
    task.refused("reserve", json!("Room A"), "budget", "budget_spent");
    rig.stop();
    rig.folder.run("log verify data").exits(1).says(&segments[0]);

    fs::remove_file(rig.folder.path(&segments[needed + 1])).unwrap();
    rig.try_restart().unwrap_err().says("journal");
}

#[test]
fn a_torn_last_line_is_dropped() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open_booking();
    task.call("reserve", json!("Room A")).completed();
    // The second tear falls inside a character.
    for torn in [&br#"{"v":1,"seq":99,"at":"20"#[..], b"{\"v\":1,\"task\":\"caf\xc3"] {
        rig.kill();
        let segment = rig.folder.segments().pop().unwrap();
        rig.folder.write(&segment, [rig.folder.read(&segment).as_bytes(), torn].concat());
        rig.restart();
        task.refused("reserve", json!("Room A"), "budget", "budget_spent");
    }
    rig.stop();
    rig.folder.run("log verify data").exits(0);
}

#[test]
fn any_other_damage_fails_verification_and_stops_the_start() {
    let (rig, segment) = stopped();
    let sound = rig.folder.read(&segment);
    let second = sound.lines().position(|line| line.contains("second")).unwrap();
    let with_lines = |edit: &dyn Fn(&mut Vec<&str>)| {
        let mut lines: Vec<_> = sound.split_inclusive('\n').collect();
        edit(&mut lines);
        lines.concat()
    };
    for (damage, text) in [
        ("an edit", sound.replace("second", "secund")),
        ("a line removed", with_lines(&|lines| _ = lines.remove(second))),
        ("the first line removed", with_lines(&|lines| _ = lines.remove(0))),
        ("a line repeated", with_lines(&|lines| lines.insert(second, lines[second]))),
        ("two lines swapped", with_lines(&|lines| lines.swap(second, second + 1))),
        ("a foreign line", with_lines(&|lines| lines.insert(second, "not a record\n"))),
        ("the end removed", with_lines(&|lines| lines.truncate(second))),
        ("the end removed in mid-line", sound[..sound.find("second").unwrap()].into()),
        ("everything removed", String::new()),
    ] {
        println!("{damage}");
        rig.folder.write(&segment, &text);
        rig.folder.run("log verify data").exits(1);
        rig.try_restart().expect_err(damage).says("journal");
        assert_eq!(rig.folder.read(&segment), text, "the evidence was changed");
    }
    rig.folder.write(&segment, &sound);
    rig.folder.run("log verify data").exits(0);
    rig.restart();
}

#[test]
fn verification_names_the_damaged_line() {
    let (rig, segment) = stopped();
    let sound = rig.folder.read(&segment);
    let line = sound.lines().position(|line| line.contains("second")).unwrap() + 1;
    rig.folder.write(&segment, sound.replace("second", "secund"));
    rig.folder.run("log verify data").exits(1).says(&format!("{segment}:{line}"));
}

#[test]
fn a_deleted_journal_is_not_a_fresh_start() {
    let (rig, segment) = stopped();
    fs::remove_file(rig.folder.path(&segment)).unwrap();
    rig.folder.run("log verify data").exits(1);
    rig.try_restart().unwrap_err().says("journal");
}

#[test]
fn verifying_a_folder_without_a_journal_is_bad_input() {
    let rig = Rig::start(LIBRARY);
    rig.folder.run("log verify nowhere").exits(2).says("nowhere");
    rig.folder.run("log verify .").exits(2);
}

#[test]
fn records_reach_the_disk_without_further_traffic() {
    let rig = Rig::start(LIBRARY);
    rig.open("notes").call("note", json!(1)).completed();
    let last = rig.folder.records().pop().unwrap();
    wait_until("the head to name the last record", || {
        let head = fs::read_to_string(rig.folder.path("data/head.json")).unwrap_or_default();
        head.contains(last["hash"].as_str().unwrap())
    });
}

#[test]
fn one_process_owns_a_data_folder() {
    let rig = Rig::start(LIBRARY);
    let addresses = rig.folder.read("data/addresses.json");
    rig.folder.write("other.yaml", LIBRARY.replace("${TOOL_URL}", &rig.tool.url()));
    rig.folder
        .run("serve --policy other.yaml --data data --listen 127.0.0.1:0 --control 127.0.0.1:0")
        .exits(2)
        .says("another");
    assert_eq!(rig.folder.read("data/addresses.json"), addresses);
    rig.open("notes").call("note", json!(1)).completed();
    rig.folder.run("log verify data").exits(0);
}

#[test]
fn a_decision_that_cannot_be_recorded_sends_nothing() {
    // Past this size, 32 or 64 KiB by the shell, writes fail as on a full disk.
    let rig = Rig::with(LIBRARY).after_shell("trap '' XFSZ; ulimit -f 64").start();
    let task = rig.open("notes");
    task.call("note", json!("fits")).completed();
    assert_eq!(task.call("note", json!("x".repeat(100_000))).status, 503);
    assert_eq!(rig.tool.count(), 1);

    rig.restart();
    assert_eq!((task.calls("completed"), task.calls("unknown")), (1, 0));
    task.call("note", json!("fits")).completed();
    rig.folder.run("log verify data").exits(0);
}

#[test]
fn result_bodies_are_kept_only_on_request() {
    for (settings, kept) in [("", false), ("journal: { results: true }", true)] {
        let rig = Rig::library_with(settings).start();
        rig.tool.on("POST", Answer::json(json!({ "text": "body of the result" })));
        rig.open("notes").call("note", json!(1)).completed();
        rig.stop();
        assert_eq!(rig.folder.stored().contains("body of the result"), kept);
    }
}

#[test]
fn redacted_arguments_reach_the_tool_but_never_the_journal() {
    let policy = LIBRARY.replace(
        "note: { args: any }",
        "note: { args: { user: any, password: { schema: { maxLength: 12 } }, cards: any }, max_calls: 1 }",
    );
    let rig = Rig::start(&format!("{policy}journal: {{ redact: [$.password, '$.cards[*].pin'] }}"));
    let task = rig.open("notes");
    let arguments =
        json!({ "user": "ann-visible", "password": "hidden-1", "cards": [{ "pin": "hidden-2" }] });
    task.call("note", arguments.clone()).completed();
    assert_eq!(rig.tool.last().json(), arguments);
    task.refused("note", json!({ "password": "hidden-and-too-long" }), "permission", "argument_not_allowed");
    task.refused("teleport", json!({ "password": "hidden-3" }), "permission", "unknown_action");
    task.refused("answer", json!({ "password": "hidden-4" }), "schema", "invalid_arguments");
    task.say(r#"PROPOSE {"action": "note", "value": {"password": "hidden-5""#).blocked("parse", "malformed");

    rig.restart();
    task.refused("note", arguments, "budget", "budget_spent");
    rig.stop();
    let written = rig.folder.stored() + &rig.log();
    assert!(written.contains("ann-visible") && !written.contains("hidden-"), "{written}");
}
