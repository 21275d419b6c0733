//! `taskgate log verify` and `log show`.

use serde_json::{Value, json};

use crate::rig::Rig;

/// A stopped guard whose journal has several segments.
fn segmented() -> Rig {
    let rig = Rig::library_with("").flags("--segment-size 1KiB").start();
    let task = rig.open("notes");
    (0..8).for_each(|n| drop(task.call("note", json!(n)).completed()));
    rig.stop();
    assert!(rig.folder.segments().len() > 2);
    rig
}

#[test]
fn verify_prints_the_head_and_finds_it_again() {
    let Rig { folder, .. } = &segmented();
    let records = folder.records();
    let (count, hash) = (records.len(), records.last().unwrap()["hash"].as_str().unwrap());
    folder.run("log verify data").exits(0).says(&format!("records: {count}, head: {count} {hash}"));
    folder.run(&format!("log verify data --head {}", records[2]["hash"].as_str().unwrap())).exits(0);
    folder.run("log verify data --head abc").exits(2).says("64 hexadecimal digits");

    std::fs::remove_file(folder.path(folder.segments().last().unwrap())).unwrap();
    folder.run("log verify data").exits(1).says("head.json says that it reached");
    std::fs::remove_file(folder.path("data/head.json")).unwrap();
    folder.run("log verify data").exits(0).says("would not be noticed");
    folder.run(&format!("log verify data --head {hash}")).exits(1).says("none has the hash");
}

#[test]
fn a_folder_needs_every_segment_and_a_file_stands_alone() {
    let Rig { folder, .. } = &segmented();
    let segments = folder.segments();
    folder.run(&format!("log verify {}", segments[1])).exits(0).says("this file starts at record");
    folder.run("log verify policy.yaml").exits(2).says("holds no taskgate journal");
    std::fs::remove_file(folder.path(&segments[0])).unwrap();
    folder.run("log verify data").exits(1).says(&format!("{}:1: the journal starts at", segments[1]));
    segments[1..].iter().for_each(|name| std::fs::remove_file(folder.path(name)).unwrap());
    folder.run("log verify data").exits(1).says("every segment is missing");
}

#[test]
fn a_torn_line_beyond_the_head_is_a_note_and_another_head_fails() {
    let Rig { folder, .. } = &segmented();
    let newest = folder.segments().pop().unwrap();
    folder.write(&newest, folder.read(&newest) + r#"{"v":1,"seq":"#);
    folder.run("log verify data").exits(0).says("cut short");
    folder.write("data/head.json", json!({ "seq": 3, "hash": "0".repeat(64) }).to_string());
    folder.run("log verify data").exits(1).says("the journal was rewritten");
    folder.run("log show data").exits(1).says("the journal was rewritten");
}

#[test]
fn show_gives_one_safe_line_to_a_record_while_the_guard_runs() {
    let rig = Rig::library_with("").flags("--off reference").start();
    let task = rig.open("hours");
    task.refused("export", json!("\u{202e}x".repeat(200)), "permission", "action_not_allowed");
    task.call("a\n\u{1b}[2J", json!(1));
    task.call("answer", json!("18:00")).completed();
    task.close(json!({}));

    let (shown, records) = (rig.folder.run("log show data"), rig.folder.records());
    shown
        .exits(0)
        .says(&format!("{}  #1 export", task.id))
        .says("…  blocked by permission: action_not_allowed");
    shown.says(r#"#3 answer {"value":"18:00"}  allowed; reference was off and would refuse: contradicted"#);
    shown.says("#3 answer  completed").says("close  failed");
    assert_eq!(shown.stdout.lines().count(), records.len());

    let json = rig.folder.run("log show data --json").stdout;
    assert_eq!(json.lines().map(|line| line.parse().unwrap()).collect::<Vec<Value>>(), records);
    assert!(!(json + &shown.stdout).contains(['\u{1b}', '\u{202e}']));
}
