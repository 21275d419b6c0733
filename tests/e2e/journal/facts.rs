//! A large fact is stored once in each file, and every reader puts it back.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::rig::{Rig, Task};

const POLICY: &str = r#"version: 1
upstreams: { bank: { http: "${TOOL_URL}" } }
tools: { pay: { upstream: bank, request: POST /pay } }
facts: { payees: { file: payees.json } }
tasks:
  work: { allow: { pay: { args: { value: { fact: payees } }, max_calls: 2 } } }
"#;

/// A list of about 20 bytes for each payee, which alone holds the word `marker`.
fn payees(marker: &str, count: usize) -> String {
    let names = (0..count).map(|n| format!("payee number {n}"));
    Value::from_iter(names.chain([marker.to_owned()])).to_string()
}

fn pay(rig: &Rig) -> Task<'_> {
    let task = rig.open("work");
    task.call("pay", json!("payee number 7")).completed();
    task.refused("pay", json!("mallory"), "permission", "argument_not_allowed");
    task
}

#[test]
fn many_tasks_share_one_copy_of_a_large_fact() {
    let rig = Rig::with(POLICY).file("payees.json", payees("first-list", 5000)).start();
    let mut tasks: Vec<_> = (0..20).map(|_| pay(&rig)).collect();
    rig.folder.write("payees.json", payees("the-second-list", 5000));
    tasks.extend((0..20).map(|_| pay(&rig)));
    rig.replays_as_it_ran(&tasks.iter().collect::<Vec<_>>());

    let copies = |text: &str| ["first-list", "the-second-list"].map(|marker| text.matches(marker).count());
    assert_eq!(copies(&rig.folder.read(&rig.folder.segments()[0])), [1, 1]);
    assert_eq!(copies(&rig.folder.run("log export data").stdout), [1, 1]);

    // This task's own records hold only the digest.
    let last = &tasks[19];
    assert_eq!(copies(&rig.folder.run(&format!("log show data --json --task {}", last.id)).stdout), [2, 0]);
    rig.folder.run(&format!("log export data --task {} -o one.jsonl", last.id)).exits(0);
    assert_eq!(copies(&rig.folder.read("one.jsonl")), [1, 0]);
    let replay = rig.folder.run("replay one.jsonl --policy policy.yaml --json").json();
    assert_eq!([&replay["tasks"], &replay["undecided"]], [&json!([last.outcome()]), &json!([])]);
    assert!(rig.control("GET /console/view").send().text().contains("mallory"));
}

#[test]
fn the_console_shows_a_call_whatever_words_its_large_fact_holds() {
    for word in ["call", "result", "event", "at", "a \" in it"] {
        let rig = Rig::with(POLICY).file("payees.json", payees(word, 50)).start();
        rig.open("work").refused("pay", json!("mallory"), "permission", "argument_not_allowed");
        assert!(rig.control("GET /console/view").send().text().contains("mallory"), "{word}");
    }
}

#[test]
fn each_segment_holds_the_large_facts_that_it_needs() {
    let rig =
        Rig::with(POLICY).file("payees.json", payees("the-list", 200)).flags("--segment-size 1KiB").start();
    (0..20).for_each(|_| drop(pay(&rig).close(json!({}))));
    rig.stop();
    let segments = rig.folder.segments();
    let with_calls: Vec<_> =
        segments.iter().filter(|it| rig.folder.read(it).contains(r#""stored""#)).collect();
    assert!((3..20).contains(&with_calls.len()), "the list is larger than a segment, and still shared");
    for segment in with_calls {
        assert_eq!(rig.folder.read(segment).matches("the-list").count(), 1);
        rig.folder.run(&format!("log show {segment} --json")).exits(0).says("the-list");
    }
}

/// `tests/fixtures/v2` stands for the folders and traces that users have. It is never written anew.
#[test]
fn records_of_version_2_and_a_checkpoint_of_version_1_are_still_read() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/v2");
    let read = |name: &str| fs::read_to_string(fixture.join(name)).unwrap();
    let mut setup = Rig::with(&read("policy.yaml")).file("payees.json", read("payees.json"));
    for entry in fs::read_dir(fixture.join("data")).unwrap() {
        let name = format!("data/{}", entry.unwrap().file_name().display());
        setup = setup.file(&name, read(&name));
    }
    let rig = setup.file("trace.jsonl", read("trace.jsonl")).start();
    let outcomes: Value = read("outcomes.json").parse().unwrap();
    let counts =
        |outcome: &Value| json!([outcome["id"], outcome["calls"]["completed"], outcome["calls"]["blocked"]]);

    // This task's records were pruned, so only the checkpoint has it.
    let id = outcomes["checkpointed"]["id"].as_str().unwrap();
    let restored = rig.control(&format!("GET /v1/tasks/{id}")).send().expect(200);
    assert_eq!(counts(&restored), counts(&outcomes["checkpointed"]));
    rig.stop();
    for trace in ["data", "trace.jsonl"] {
        rig.folder.run(&format!("log verify {trace}")).exits(0);
        let run = rig.folder.run(&format!("replay {trace} --policy policy.yaml --json")).json();
        assert_eq!([&run["changed"], &run["undecided"]], [&json!([]); 2]);
        let all = |tasks: &Value| tasks.as_array().unwrap().iter().map(counts).collect::<Vec<_>>();
        assert_eq!(all(&run["tasks"]), all(&outcomes["whole"]));
    }
}
