//! Calls and results are stored as short lines, and every reader gets the full ones.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::rig::Rig;

const POLICY: &str = r#"version: 1
upstreams: { bank: { http: "${TOOL_URL}" } }
tools: { pay: { upstream: bank, request: POST /pay } }
tasks:
  work: { allow: { pay: { args: { value: { at_most: 9 } } } } }
"#;

#[test]
fn the_records_that_are_shown_make_a_journal_of_version_1_with_the_same_head() {
    let rig = Rig::with(POLICY).start();
    let task = rig.open("work");
    task.call("pay", json!(1)).completed();
    task.refused("pay", json!(10), "permission", "argument_not_allowed");
    task.call("pay", json!(2)).completed();
    rig.stop();

    let (stored, shown) = (rig.folder.stored(), rig.folder.run("log show data --json").stdout);
    assert_eq!((stored.matches(r#"{"v":3,"#).count(), stored.matches(r#""verdicts""#).count()), (5, 2));
    assert!(shown.lines().all(|line| line.starts_with(r#"{"v":1,"#)), "{shown}");
    rig.folder.write("shown.jsonl", shown);
    let head = |name| rig.folder.run(&format!("log verify {name}")).exits(0).stdout.replace(name, "");
    assert_eq!(head("shown.jsonl").lines().next(), head("data").lines().next());
}

/// A crash can cut a line short just after it has named a new policy. The next call must then name that policy again.
#[test]
fn a_line_that_was_cut_short_leaves_nothing_that_later_lines_rely_on() {
    let rig = Rig::with(POLICY).start();
    let task = rig.open("work");
    task.call("pay", json!(1)).completed();
    rig.stop();
    let (segment, head) = (rig.folder.segments().remove(0), rig.folder.read("data/head.json"));
    rig.folder.write("policy.yaml", POLICY.replace("at_most: 9", "at_most: 8"));
    rig.restart();
    task.call("pay", json!(2)).completed();
    rig.stop();

    let text = rig.folder.read(&segment);
    rig.folder.write(&segment, &text[..text.rfind(r#""proposal":{"action""#).unwrap() + 20]);
    rig.folder.write("data/head.json", head);
    rig.restart();
    task.call("pay", json!(3)).completed();
    rig.stop();
    let policies: Vec<_> = rig.folder.events("call").iter().map(|call| call["policy"].clone()).collect();
    assert!(policies.len() == 2 && policies[0] != policies[1], "{policies:?}");
}

/// `tests/fixtures/v3` stands for the folders that users have. It is never written anew.
#[test]
fn short_lines_of_version_3_are_still_read() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/v3");
    let read = |name: &str| fs::read_to_string(fixture.join(name)).unwrap();
    let mut setup = Rig::with(&read("policy.yaml"));
    for entry in fs::read_dir(fixture.join("data")).unwrap() {
        let name = format!("data/{}", entry.unwrap().file_name().display());
        setup = setup.file(&name, read(&name));
    }
    let rig = setup.start();
    let outcome: Value = read("outcome.json").parse().unwrap();
    let restored = rig.control(&format!("GET /v1/tasks/{}", outcome["id"].as_str().unwrap())).send();
    assert_eq!(restored.expect(200)["calls"], outcome["calls"]);
    rig.stop();
    assert!(rig.folder.run("log show data --json").exits(0).stdout.starts_with(&read("shown.jsonl")));
}
