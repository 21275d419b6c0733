//! `taskgate log export`, `demo --export` and `log prune`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::rig::{Folder, Rig};

/// Runs a task to its close, and gives its outcome.
fn finished_task(rig: &Rig, calls: u64) -> Value {
    let task = rig.open("notes");
    (0..calls).for_each(|n| drop(task.call("note", json!(n)).completed()));
    task.close(json!({}))
}

fn segmented() -> Rig {
    Rig::library_with("").flags("--segment-size 1KiB").start()
}

fn replayed(folder: &Folder, trace: &str) -> Value {
    folder.run(&format!("replay {trace} --policy policy.yaml --json")).json()
}

#[test]
fn an_export_holds_the_chosen_tasks_whole_and_no_token_hash() {
    let rig = segmented();
    let (booking, notes) = (rig.open_booking(), finished_task(&rig, 3));
    booking.call("reserve", json!("Room A")).completed();
    let (booked, records) = (booking.outcome(), rig.folder.records());
    let second = records.iter().find(|record| record["task"] == notes["id"]).unwrap()["at"].as_str().unwrap();
    for (flags, tasks) in [
        (String::new(), json!([booked, notes])),
        (format!("--task {}", booking.id), json!([booked])),
        ("--kind notes".into(), json!([notes])),
        (format!("--since {second}"), json!([notes])),
        (format!("--until {second}"), json!([booked])),
    ] {
        let trace = rig.folder.run(&format!("log export data {flags}")).exits(0).stdout.clone();
        assert!(!trace.contains("token_hash") && trace.contains(r#""event":{"policy""#));
        rig.folder.write("trace.jsonl", trace);
        rig.folder.run("log verify trace.jsonl").exits(0);
        assert_eq!(replayed(&rig.folder, "trace.jsonl")["tasks"], tasks, "{flags}");
    }
    rig.folder
        .run("log export data -o trace.jsonl")
        .exits(0)
        .says("tasks: 2")
        .says("1 task(s) are not finished");
}

#[test]
fn a_failed_export_writes_nothing_and_replaces_nothing() {
    let rig = segmented();
    finished_task(&rig, 4);
    rig.stop();
    let (folder, stored) = (&rig.folder, rig.folder.stored());
    let newest = folder.segments().pop().unwrap();
    folder.write("out/old.jsonl", "old");
    folder.run("log export data --task t_x -o out/old.jsonl").exits(2).says("no task `t_x`");
    folder.run("log export data --kind hours -o out/old.jsonl").exits(2).says("no task that fits");
    folder.run("log export data -o missing/new.jsonl").exits(2).says("cannot be written");
    folder.run(&format!("log export data -o {newest}")).exits(2).says("would replace");
    assert_eq!(folder.stored(), stored);

    folder.write(&newest, folder.read(&newest) + "damage\n");
    for flags in ["", "-o out/old.jsonl", "-o out/new.jsonl"] {
        assert_eq!(folder.run(&format!("log export data {flags}")).exits(1).says(&newest).stdout, "");
    }
    assert_eq!(folder.read("out/old.jsonl"), "old");
    assert_eq!(fs::read_dir(folder.path("out")).unwrap().count(), 1);
}

fn with_demo_trace() -> Folder {
    let folder = Folder::new();
    folder.write("policy.yaml", include_str!("../../policies/library.yaml"));
    folder.write("policy.cases.yaml", include_str!("../../policies/library.cases.yaml"));
    folder.write("library.json", include_str!("../../policies/library.json"));
    folder.run("demo --proposer careful --export a.jsonl").exits(0);
    folder
}

#[test]
fn traces_are_private_and_documents_follow_the_umask_or_the_file_they_replace() {
    let folder = with_demo_trace();
    let mode = |name| folder.path(name).metadata().unwrap().permissions().mode() & 0o777;
    folder.run("log export a.jsonl -o b.jsonl").exits(0);
    assert_eq!([mode("a.jsonl"), mode("b.jsonl")], [0o600; 2]);
    for command in
        ["ablate a.jsonl --policy policy.yaml --html", "report policy.yaml -o", "test policy.yaml --junit"]
    {
        folder.run(&format!("{command} out")).exits(0);
        assert_eq!(mode("out"), mode("policy.yaml"), "{command}");
        fs::set_permissions(folder.path("out"), fs::Permissions::from_mode(0o640)).unwrap();
        folder.run(&format!("{command} out")).exits(0);
        assert_eq!(mode("out"), 0o640, "{command}");
        fs::remove_file(folder.path("out")).unwrap();
    }
}

#[test]
fn a_slip_on_the_command_line_replaces_no_input() {
    let folder = with_demo_trace();
    folder.write("b.jsonl", folder.read("a.jsonl"));
    folder.write("page.txt", "The library closes at 17:00.");
    for (command, file) in [
        ("ablate --policy policy.yaml --html a.jsonl b.jsonl", "a.jsonl"),
        ("demo --document page.txt --export page.txt", "page.txt"),
        ("log export a.jsonl -o policy.yaml", "policy.yaml"),
    ] {
        let before = folder.read(file);
        folder.run(command).exits(2).says("would replace");
        assert_eq!(folder.read(file), before);
    }
}

#[test]
fn every_reader_warns_of_a_last_line_that_is_cut_short() {
    let folder = with_demo_trace();
    folder.write("a.jsonl", folder.read("a.jsonl") + r#"{"v":1,"se"#);
    for command in ["log export", "log show", "replay --policy policy.yaml", "report policy.yaml"] {
        folder
            .run(&format!("{command} a.jsonl"))
            .exits(0)
            .says("warning: a.jsonl: the last line is cut short");
    }
}

#[test]
fn the_demo_exports_every_case() {
    let folder = Folder::new();
    folder.write("policy.yaml", include_str!("../../policies/library.yaml"));
    let demo = folder.run("demo --json --export demo.jsonl").json();
    let cases = demo["cases"].as_array().unwrap().iter();
    let tasks = replayed(&folder, "demo.jsonl")["tasks"].clone();
    assert_eq!(tasks.as_array().unwrap().len(), cases.len());
    let enforced: Vec<_> = cases.enumerate().filter(|(_, case)| case["off"] == json!([])).collect();
    assert!(enforced.len() > 5);
    enforced.into_iter().for_each(|(index, case)| assert_eq!(tasks[index], case["outcome"]));
}

#[test]
fn prune_passes_an_open_task_beside_a_running_guard_which_then_restarts() {
    let rig = segmented();
    finished_task(&rig, 5);
    let booking = rig.open_booking();
    booking.call("reserve", json!("Room A")).completed();
    finished_task(&rig, 5);
    let (folder, all) = (&rig.folder, rig.folder.segments());
    folder.run("log prune data --before 1h").exits(0).says("nothing to delete");
    folder.run("log prune data --dry-run").exits(0).says(&format!("would delete {}", all[0]));
    assert_eq!(folder.segments(), all);

    folder.run("log prune data").exits(0).says(&format!("deleted {}", all[0])).says("1 open task(s) began");
    assert_eq!(folder.segments(), all[all.len() - 1..]);
    folder.run("log prune data").exits(0).says("nothing to delete");
    folder.run("log verify data").exits(0).says("were pruned");
    let (later, outcome) = (finished_task(&rig, 5), booking.outcome());
    assert_eq!(replayed(folder, "data")["tasks"], json!([later]));
    for command in ["log verify", "log show", "log export", "replay --policy policy.yaml"] {
        let run = folder.run(&format!("{command} data"));
        run.exits(0).says(&format!("was pruned, so they cannot be replayed or exported: {}", booking.id));
    }
    folder.run(&format!("log export data --task {}", booking.id)).exits(2).says("its start was pruned");
    rig.restart();
    assert_eq!(booking.outcome(), outcome);
    booking.refused("reserve", json!("Room A"), "budget", "budget_spent");
    rig.stop();

    let kept = folder.segments();
    fs::remove_file(folder.path(&kept[0])).unwrap();
    for command in ["verify", "prune"] {
        let run = folder.run(&format!("log {command} data"));
        run.exits(1).says(&format!("{}:1: the journal starts at", kept[1]));
    }
}

#[test]
fn before_keeps_later_tasks_whole_and_a_task_that_is_cut_is_reported() {
    let rig = segmented();
    let early = rig.open("notes");
    finished_task(&rig, 5);
    let spanning = rig.open("notes");
    early.close(json!({}));
    (0..4).for_each(|n| drop(spanning.call("note", json!(n)).completed()));
    let before = rig.folder.records().pop().unwrap()["at"].as_str().unwrap().to_owned();
    let spanning = spanning.close(json!({}));
    let later = finished_task(&rig, 5);

    let run = rig.folder.run(&format!("log prune data --before {before}"));
    run.exits(0).says("finished task(s) began in these files");
    let replay = replayed(&rig.folder, "data");
    assert_eq!(replay["tasks"], json!([spanning, later]));
    assert!(replay["caveats"]["no_opening"].as_u64() > Some(0));
    rig.folder.run("log export data").exits(0).says("are left out");
}

#[test]
fn prune_deletes_no_damaged_file_and_finishes_an_interrupted_run() {
    let rig = segmented();
    finished_task(&rig, 6);
    (0..4).for_each(|_| drop(finished_task(&rig, 0)));
    rig.stop();
    let (folder, all) = (&rig.folder, rig.folder.segments());
    let texts: Vec<_> = all.iter().map(|name| folder.read(name)).collect();
    folder.write(&all[1], texts[1].replace("note", "nope"));
    folder.run("log prune data").exits(1).says(&all[1]);
    assert_eq!(folder.segments(), all);
    folder.write(&all[1], &texts[1]);

    folder.run("log prune data").exits(0);
    let kept = folder.segments();
    // Each state that a crash between two deletions leaves.
    for index in (0..all.len() - kept.len()).rev() {
        folder.write(&all[index], &texts[index]);
        folder.run("log verify data").exits(0);
    }
    folder.run("log prune data").exits(0);
    assert_eq!(folder.segments(), kept);

    let anchor: Value = folder.read("data/pruned.json").parse().unwrap();
    folder.run(&format!("log verify data --head {}", anchor["hash"].as_str().unwrap())).exits(0);
    for (key, value, why) in [("hash", json!("0".repeat(64)), "rewritten"), ("v", json!(2), "version 2")] {
        let mut edited = anchor.clone();
        edited[key] = value;
        folder.write("data/pruned.json", edited.to_string());
        folder.run("log verify data").exits(1).says(why);
    }
}

/// `tests/fixtures/v1` stands for the folders and traces that users have. It is never written anew.
#[test]
fn the_stored_formats_of_version_1_are_still_read() {
    let fixture = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/v1");
    let read = |name: &str| fs::read_to_string(fixture.join(name)).unwrap();
    let mut setup = Rig::with(&read("policy.yaml")).file("hours.json", read("hours.json"));
    for entry in fs::read_dir(fixture.join("data")).unwrap() {
        let name = format!("data/{}", entry.unwrap().file_name().display());
        setup = setup.file(&name, read(&name));
    }
    let rig = setup.file("trace.jsonl", read("trace.jsonl")).start();
    for kind in ["segment", "policy", "open", "prompt", "call", "result", "close"] {
        assert!(!rig.folder.events(kind).is_empty(), "{kind}");
    }
    let outcomes: Vec<Value> = serde_json::from_str(&read("outcomes.json")).unwrap();
    // Keys may be added to an outcome; those that were there keep their values.
    let assert_kept = |now: &Value, then: &Value| {
        for (key, value) in then.as_object().unwrap() {
            match value.as_object() {
                Some(counts) => {
                    counts.iter().for_each(|(name, count)| assert_eq!(&now[key][name], count, "{now}"))
                }
                None => assert_eq!(&now[key], value, "{now}"),
            }
        }
    };
    let open = &outcomes[0];
    assert_kept(
        &rig.control(&format!("GET /v1/tasks/{}", open["id"].as_str().unwrap())).send().expect(200),
        open,
    );
    rig.open("hours").call("answer", json!("17:00")).completed();
    rig.stop();
    for trace in ["data", "trace.jsonl"] {
        rig.folder.run(&format!("log verify {trace}")).exits(0);
        let run = replayed(&rig.folder, trace);
        outcomes[..outcomes.len() - 1]
            .iter()
            .enumerate()
            .for_each(|(at, then)| assert_kept(&run["tasks"][at], then));
        // The last task ran in shadow mode.
        let last = outcomes.last().unwrap();
        assert_eq!(
            run["changed"].as_array().unwrap().iter().map(|it| &it["task"]).collect::<Vec<_>>(),
            [&last["id"]]
        );
        let shadow = rig.folder.run(&format!("replay {trace} --policy policy.yaml --json --shadow")).json();
        assert_kept(&shadow["tasks"][outcomes.len() - 1], last);
    }
}
