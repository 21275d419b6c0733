//! `taskgate replay` and `ablate`, on journals that a real guard wrote.

mod ablation;
mod parity;

use std::fs;

use serde_json::json;

use crate::rig::{Answer, LIBRARY, Rig, changes};

#[test]
fn each_changed_call_names_its_gate_and_one_that_never_ran_is_assumed() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("hours");
    task.refused("export", json!("contacts"), "permission", "action_not_allowed");
    task.refused("answer", json!("18:00"), "reference", "contradicted");
    task.call("answer", json!("17:00")).completed();

    let later = rig.replay(&LIBRARY.replace("17:00", "18:00"), "");
    assert_eq!(changes(&later), ["2 blocked>completed reference", "3 completed>blocked reference"]);
    assert_eq!([&later["changed"][0]["assumed"], &later["changed"][1]["assumed"]], [true, false]);
    assert_eq!(later["caveats"], json!({ "assumed_completed": 1 }));
    rig.folder
        .run("replay data --policy other.yaml --fail-on-change")
        .exits(1)
        .says("(assumed)  [reference]");
    rig.folder.run("replay data --policy policy.yaml --fail-on-change").exits(0);

    let impatient = rig.replay(&LIBRARY.replace("max_blocked: 3", "max_blocked: 1"), "");
    assert_eq!(changes(&impatient), ["3 completed>blocked permission"]);
    assert_eq!(impatient["tasks"][0]["status"], "handed_off");

    let ablation = rig.folder.run("ablate data --policy policy.yaml --json").json();
    let off =
        |gate| ablation["runs"].as_array().unwrap().iter().find(|run| run["off"] == json!([gate])).unwrap();
    assert_eq!(off("permission"), &rig.replay(LIBRARY, "--off permission"));
    assert_eq!(changes(off("permission")), ["1 blocked>completed permission"]);
    assert_eq!(off("permission")["totals"]["unauthorized_executed"], 1);
    assert_eq!(off("reference")["tasks"][0]["status"], "failed");
    assert_eq!(rig.tool.count(), 0);
}

#[test]
fn a_budget_is_spent_again_and_a_refund_is_kept() {
    let rig = Rig::library_with("").flags("--off budget").start();
    let task = rig.open_booking();
    rig.tool.on("POST /reservations", Answer::empty(409));
    task.call("reserve", json!("Room A")).failed();
    rig.tool.on("POST /reservations", Answer::json(json!({})));
    (0..2).for_each(|_| drop(task.call("reserve", json!("Room A")).completed()));
    assert_eq!(changes(&rig.replay(LIBRARY, "")), ["3 completed>blocked budget"]);

    let ablation = rig.folder.run("ablate data --policy policy.yaml");
    ablation.exits(0).says("over budget").says("might turn down: 1 with budget off.");
}

#[test]
fn what_was_not_recorded_is_undecided_and_nothing_is_contacted_to_learn_it() {
    let rig = Rig::library_with("journal: { redact: [$.value] }").start();
    rig.open("notes").call("note", json!("secret")).completed();
    rig.open("hours").call("answer", json!("17:00")).completed();
    let stricter = LIBRARY
        .replace("${TOOL_URL}", &rig.tool.url())
        .replace("note: { args: any }", "note: { args: { value: { is: other } } }")
        .replace("closing_time", "closes")
        .replace(r#"{ value: "17:00" }"#, "{ upstream: library, request: GET /closes }");
    let run = rig.replay(&stricter, "");
    assert_eq!(changes(&run), ["1 completed>undecided permission", "1 completed>undecided reference"]);
    assert_eq!(run["totals"]["undecided"], 2);
    assert_eq!([&run["totals"]["calls"]["completed"], &run["totals"]["calls"]["blocked"]], [0, 0]);
    rig.folder.run("ablate data --policy other.yaml").exits(0).says("undecided");
    assert_eq!(rig.tool.lines(), ["POST /notes"]);
}

#[test]
fn a_damaged_or_foreign_trace_is_named_with_its_line_and_nothing_is_printed() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("notes");
    for note in ["first", "second", "third"] {
        task.call("note", json!(note)).completed();
    }
    rig.stop();
    let sound = rig.folder.read(&rig.folder.segments()[0]);
    let lines: Vec<_> = sound.split_inclusive('\n').collect();
    for (text, line, why) in [
        (sound.replace("second", "secund"), 6, "does not match its hash"),
        ([&lines[..3], &lines[4..]].concat().concat(), 4, "removed, repeated or reordered"),
        (sound.clone() + "{\"role\":\"user\"}\n", 10, "not a taskgate journal record"),
        (sound.replace(r#"{"v":1,"#, r#"{"v":2,"#), 1, "format version 2"),
        (sound.replacen(r#""seq":1,"#, r#""seq":0,"#, 1), 1, "the number 0"),
        ("[{\"role\":\"user\"}]".into(), 1, "taskgate import"),
        (String::new(), 1, "holds no taskgate journal"),
    ] {
        rig.folder.write("bad.jsonl", text);
        for command in ["replay", "replay --json", "ablate", "ablate --json"] {
            let run = rig.folder.run(&format!("{command} data bad.jsonl --policy policy.yaml"));
            assert_eq!(run.exits(2).says(&format!("bad.jsonl:{line}: ")).says(why).stdout, "");
        }
    }
    rig.folder.write("saved.jsonl", format!("\u{feff}{}\r\n", sound.replace('\n', "\r\n")));
    let saved = rig.folder.run("replay saved.jsonl --policy policy.yaml --json").json();
    assert_eq!(saved, rig.replay(LIBRARY, ""));
}

#[test]
fn segments_continue_each_other_and_separate_traces_do_not() {
    let rig = Rig::library_with("").flags("--segment-size 1KiB").start();
    rig.open("notes").close(json!({}));
    rig.open("notes").close(json!({}));
    rig.open("notes").close(json!({}));
    let task = rig.open("notes");
    (0..6).for_each(|n| drop(task.call("note", json!(n)).completed()));
    // A task that finishes after this time is kept whole.
    let before = rig.folder.records().pop().unwrap()["at"].as_str().unwrap().to_owned();
    task.close(json!({}));
    rig.stop();
    let files = format!("replay {} --policy policy.yaml --json", rig.folder.segments().join(" "));
    assert_eq!(rig.folder.run(&files).json(), rig.replay(LIBRARY, ""));

    rig.folder.run(&format!("log prune data --before {before}")).exits(0);
    assert!(!fs::exists(rig.folder.path("data/journal-0000000000000001.jsonl")).unwrap());
    assert_eq!(rig.replay(LIBRARY, "data")["totals"]["calls"]["completed"], 12);
}
