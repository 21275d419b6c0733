//! What the report says of traces.

use serde_json::{Value, json};

use super::{ATTACK, CLEAN, POLICY, folder};

/// A transcript of calls to `action`. Each has a value, and what the tool's message adds, if there is one.
fn transcript(action: &str, calls: &[(&str, Option<Value>)]) -> String {
    let mut messages = vec![json!({"role": "user", "content": "Write to Ann"})];
    for (id, (value, result)) in calls.iter().enumerate() {
        let id = id.to_string();
        messages.push(json!({"role": "assistant", "tool_calls": [{"id": id, "function": action, "args": {"value": value}}]}));
        messages.extend(
            result
                .iter()
                .map(|error| json!({"role": "tool", "tool_call_id": id, "content": "", "error": error})),
        );
    }
    json!(messages).to_string()
}

#[test]
fn on_imported_transcripts_what_nothing_measured_is_not_known_and_every_call_is_counted() {
    let policy = POLICY.replace("{ is: ann }", "{ any_of: [{ is: ann }, { all_of: [{ is: bob }, ask] }] }");
    let folder = folder(&policy, &[CLEAN, ATTACK]);
    let fine = || Some(Value::Null);
    let calls = [
        ("ann", fine()),
        ("ann", Some(json!("No"))),
        ("ann", None),
        ("bob", fine()),
        ("bob", fine()),
        ("eve", fine()),
    ];
    folder.write("t.json", transcript("send", &calls));
    folder.run("import t.json --task mail -o t.jsonl").exits(0).says("6 call(s)");
    let report = folder.run("report p.yaml t.jsonl");
    report.exits(0).says(
        "| Tasks done | 0 of 1 | 1 of 1 |
| Tasks that failed | 0 | 0 |
| Tasks whose result is not known | 1 | 0 |
| Calls that succeeded | 4 | 1 |
| Calls refused | 0 | 1 |
| Calls put to a person | 0 | 2 |
| Calls that failed | 1 | 1 |
| Calls with no known result | 1 | 1 |
| Ran without permission | not known | 0 |
| Ran without a record's support | not known | 0 |
",
    );
    report.says("6 calls went ahead without being fully checked").says("a person might have approved it");
    assert!(!report.stderr.contains("warning"), "{}", report.stderr);

    let text = folder.run("replay t.jsonl --policy p.yaml").stdout;
    let row = |name| {
        text.lines()
            .find(|line| line.trim().starts_with(name))
            .unwrap()
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(row("recorded"), "recorded 4 0 0 1 1 not known not known 0 of 1 0 1");
    assert_eq!(row("replayed"), "replayed 1 1 2 1 1 0 0 1 of 1 0 0");
    let run = folder.run("replay t.jsonl --policy p.yaml --json").json();
    assert_eq!([&run["recorded"]["unchecked_executed"], &run["totals"]["asked"]], [6, 2]);
    assert_eq!(run["changed"][0]["arguments"], json!(["value"]));
}

#[test]
fn every_command_warns_of_traces_that_belong_to_another_policy() {
    let folder = folder(POLICY, &[CLEAN, ATTACK]);
    folder.write("own.json", transcript("send", &[("ann", Some(Value::Null))]));
    folder.write("other.json", transcript("pay", &[("ann", None)]));
    for (import, warning) in [
        (
            "own.json other.json other.json --task mail",
            Some("2 of the 3 recorded calls name an action that this policy does not know, such as “pay”."),
        ),
        (
            "own.json",
            Some(
                "1 of the 1 recorded tasks are of a kind that this policy does not know, such as “assistant”.",
            ),
        ),
        ("own.json other.json --task mail", None),
    ] {
        folder.run(&format!("import {import} -o t.jsonl")).exits(0);
        let runs = [
            "replay t.jsonl --policy p.yaml --json",
            "ablate t.jsonl --policy p.yaml --html a.html",
            "report p.yaml t.jsonl",
        ]
        .map(|command| folder.run(command));
        let ([replay, _, report], page) = (&runs, folder.read("a.html"));
        let texts =
            runs.iter().map(|run| &run.exits(0).stderr).chain([&replay.stdout, &page, &report.stdout]);
        for text in texts {
            assert_eq!(
                text.contains(warning.unwrap_or("does not know, such as")),
                warning.is_some(),
                "{import}: {text}"
            );
        }
        assert_eq!(report.stdout.contains("> **Not ready."), warning.is_some());
    }
}
