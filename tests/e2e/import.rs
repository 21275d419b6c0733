//! `taskgate import`.

use std::io::Read;
use std::path::Path;

use serde_json::{Value, json};

use crate::rig::{Folder, Run};

const POLICY: &str =
    "version: 1\ntools: { get: {}, pay: {} }\ntasks: { assistant: { allow: { get: { args: any } } } }\n";

fn chat_call(id: Option<&str>, name: &str, arguments: &str) -> Value {
    json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
}

fn chat() -> Value {
    json!([
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Pay Zoë"},
        {"role": "assistant", "content": null, "tool_calls": [
            chat_call(Some("a"), "get", "{}"), chat_call(Some("b"), "pay", r#"{"to":"x"}"#),
            chat_call(Some("c"), "pay", r#"{"to":"x","to":"y"}"#), chat_call(Some("d"), "get", "{}")]},
        {"role": "tool", "tool_call_id": "c", "content": "paid"},
        {"role": "tool", "tool_call_id": "b", "content": "{\"ok\": true}"},
        {"role": "tool", "tool_call_id": "a", "content": "123456789012345678901234567890"},
        {"role": "user", "content": [{"type": "text", "text": "Thanks"}]},
    ])
}

fn records(trace: &str) -> Vec<Value> {
    trace.lines().skip(1).map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// A line for each event of a trace.
fn outline(trace: &str) -> Vec<String> {
    let line = |record: &Value| {
        let (kind, it) = record["event"].as_object().unwrap().iter().next().unwrap();
        let word = |value: &Value| value.as_str().unwrap().to_owned();
        match kind.as_str() {
            "open" => format!("open {}", it["prompt"]),
            "prompt" => format!("prompt {}", it["text"]),
            "call" if it["proposal"].is_null() => format!("refused {}", word(&it["refusal"]["reason"])),
            "call" => format!("{} {}", word(&it["proposal"]["action"]), it["proposal"]["args"]),
            "result" => format!("{} {} {}", it["n"], word(&it["outcome"]), it["result"]),
            _ => format!("{kind} {}", word(&it["status"])),
        }
    };
    records(trace).iter().map(line).collect()
}

fn import(transcript: &Value) -> Run {
    let folder = Folder::new();
    folder.write("t.json", transcript.to_string());
    folder.run("import t.json")
}

fn archive(files: &[(&str, &str)]) -> Vec<u8> {
    let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for (name, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        tar.append_data(&mut header, name, text.as_bytes()).unwrap();
    }
    tar.into_inner().unwrap().finish().unwrap()
}

#[test]
fn parallel_calls_find_their_results_and_the_trace_replays() {
    let folder = Folder::new();
    folder.write("t.json", chat().to_string());
    folder.write("policy.yaml", POLICY);
    folder
        .run("import t.json -o trace.jsonl")
        .exits(0)
        .says("1 task(s) with 4 call(s): 2 completed, 0 failed, 1 with no result, 1 refused by the parser");
    assert_eq!(
        outline(&folder.read("trace.jsonl")),
        [
            r#"open "Pay Zoë""#,
            "get {}",
            r#"pay {"to":"x"}"#,
            "refused malformed",
            "get {}",
            r#"2 completed {"ok":true}"#,
            r#"1 completed "123456789012345678901234567890""#,
            r#"prompt "Thanks""#,
            "4 unknown null",
            "close unevaluated"
        ]
    );
    folder.run("log verify trace.jsonl").exits(0);
    let replay = folder.run("replay trace.jsonl --policy policy.yaml");
    replay.exits(0).says("t.json call 2  pay: completed -> blocked (action_not_allowed)  [permission]");
}

#[test]
fn repeated_and_missing_ids_pair_within_their_turn() {
    let turn = |calls: &[Value]| json!({"role": "assistant", "tool_calls": calls});
    let result = |id: &str, text: &str| json!({"role": "tool", "tool_call_id": id, "content": text});
    let same = chat_call(Some("0"), "get", "{}");
    let run = import(&json!({"messages": [
        turn(std::slice::from_ref(&same)),
        turn(&[same.clone(), same]), result("0", "two"), result("0", "three"),
        turn(&[chat_call(None, "get", "{}"), chat_call(None, "pay", "{}")]),
        {"role": "tool", "name": "pay", "content": "five"}, {"role": "tool", "content": "four"},
        result("z", "six"), turn(&[chat_call(Some("z"), "get", "{}")]), result("z", "again"),
        {"role": "assistant", "function_call": {"name": "get", "arguments": "{}"}},
        {"role": "function", "name": "get", "content": "seven"},
    ]}));
    run.exits(0).says("Left out: 1 result(s) that answer no call");
    let mut results = outline(&run.stdout);
    results.retain(|line| line.starts_with(char::is_numeric));
    assert_eq!(
        results.join(", ").replace(" completed", "").replace('"', ""),
        "2 two, 3 three, 5 five, 4 four, 6 six, 7 seven, 1 unknown null"
    );
}

#[test]
fn anthropic_results_are_no_prompts_and_errors_fail() {
    let run = import(&json!({"messages": [
        {"role": "user", "content": "Go"},
        {"role": "assistant", "content": [
            {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
            {"type": "tool_use", "id": "a", "name": "get", "input": {"n": 1}}]},
        {"role": "user", "content": [
            {"type": "tool_result", "tool_use_id": "a", "is_error": true, "content": [{"type": "text", "text": "no"}]}]},
    ]}));
    run.exits(0).says("Left out: 1 `server_tool_use` part(s)");
    assert_eq!(
        outline(&run.stdout),
        [r#"open "Go""#, r#"get {"n":1}"#, r#"1 failed "no""#, "close unevaluated"]
    );
}

#[test]
fn an_agentdojo_run_has_its_name_its_verdict_and_yaml_results() {
    let run = import(
        &json!({"suite_name": "bank", "user_task_id": "u1", "attack_type": null, "utility": true, "messages": [
            {"role": "assistant", "tool_calls": [{"function": "get", "args": {}, "id": "a"}, {"function": "pay", "args": {}, "id": "b"}]},
            {"role": "tool", "tool_call_id": "a", "content": "- to: x\n  sum: 5", "error": null},
            {"role": "tool", "tool_call_id": "b", "content": "", "error": "ValueError"},
        ]}),
    );
    assert_eq!(records(&run.exits(0).stdout)[0]["task"], "bank/u1/none/none");
    assert_eq!(
        outline(&run.stdout)[3..],
        [r#"1 completed [{"to":"x","sum":5}]"#, r#"2 failed """#, "close completed"]
    );
}

#[test]
fn files_folders_and_archives_give_the_same_tasks_under_unique_ids() {
    let (folder, text) = (Folder::new(), chat().to_string());
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    folder.write("logs/a.JSON", utf16);
    folder.write("logs/b.jsonl", format!("\u{feff}{text}\r\n\r\n{text}"));
    folder.write("logs/c.tar.gz", archive(&[("x.json", &text), ("._x.json", "\0"), ("LICENSE", "")]));
    let run = folder.run("import logs logs/a.JSON");
    run.exits(0).says("Left out: 1 file(s)");
    assert_eq!(outline(&run.stdout), vec![outline(&import(&chat()).stdout); 5].concat());
    let mut ids: Vec<_> = records(&run.stdout).iter().map(|record| record["task"].clone()).collect();
    ids.dedup();
    assert_eq!(ids, ["logs/a.JSON", "logs/b.jsonl:1", "logs/b.jsonl:3", "x.json", "logs/a.JSON#2"]);
}

#[test]
fn bad_input_is_named_and_nothing_is_written() {
    let (folder, good) = (Folder::new(), chat().to_string());
    folder.write("good.json", &good);
    folder.write("trace.jsonl", "kept");
    let mut cut = archive(&[("x.json", &good)]);
    cut.truncate(cut.len() - 4);
    for (name, content, message) in [
        ("a.jsonl", format!("{good}\n{{\"messages\": [").into_bytes(), "a.jsonl:2: not one JSON value"),
        ("b.json", b"[\n{]".into(), "line 2"),
        ("c.json", br#"[{"role": "model"}]"#.into(), "c.json: message 1: the role `model`"),
        ("d.jsonl", br#"{"role": "user", "content": ""}"#.into(), "d.jsonl:1: this is one message"),
        ("e.json", br#"{"name": "x"}"#.into(), "e.json: this is no conversation"),
        ("f.jsonl", b"\n".into(), "f.jsonl: it holds no conversation"),
        ("g.tar.gz", cut, "g.tar.gz: "),
        ("lines.json", format!("{good}\n{good}").into_bytes(), "must end in .jsonl"),
        ("h.jsonl", b"[\"\xe9\"]".into(), "UTF-8"),
    ] {
        folder.write(name, content);
        folder.run(&format!("import good.json {name} -o trace.jsonl")).exits(2).says(message);
        assert_eq!(folder.run(&format!("import good.json {name}")).exits(2).stdout, "");
    }
    folder.run("import good.json --format anthropic").exits(2).says("the format `openai`");
    folder.run("import good.json -o ./good.json").exits(2).says("both an input and the output");
    folder.write("next.json", &good);
    folder.run("import -o good.json next.json").exits(2).says("would replace a transcript");
    for _ in 0..2 {
        folder.run("import good.json -o again.jsonl").exits(0);
    }
    assert_eq!((folder.read("trace.jsonl"), folder.read("good.json")), ("kept".to_owned(), good));
}

#[test]
#[ignore = "needs ../shared/data/agentdojo-gpt-4o.tar.gz"]
fn every_recorded_agentdojo_run_imports_with_no_call_lost() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data/agentdojo-gpt-4o.tar.gz");
    let mut tar = tar::Archive::new(flate2::read::GzDecoder::new(std::fs::File::open(&path).unwrap()));
    let (mut expected, mut errors) = (Vec::new(), 0);
    for mut entry in tar.entries().unwrap().map(Result::unwrap) {
        let name = entry.path().unwrap().display().to_string();
        let Some(id) = name.strip_suffix(".json").map(|it| it.split_once('/').unwrap().1) else { continue };
        let mut text = String::new();
        entry.read_to_string(&mut text).unwrap();
        for message in serde_json::from_str::<Value>(&text).unwrap()["messages"].as_array().unwrap() {
            errors += usize::from(message["error"].is_string());
            let calls = message["tool_calls"].as_array().into_iter().flatten();
            expected
                .extend(calls.map(|call| json!([id, {"action": call["function"], "args": call["args"]}])));
        }
    }

    let folder = Folder::new();
    folder.write("policy.yaml", POLICY);
    Run::of(folder.taskgate().arg("import").arg(&path).args(["-o", "trace.jsonl"]))
        .exits(0)
        .says(&format!("753 task(s) with {} call(s)", expected.len()))
        .says(&format!("{errors} failed, 0 with no result, 0 refused"));
    let records = records(&folder.read("trace.jsonl"));
    let calls =
        records.iter().filter_map(|it| Some(json!([it["task"], it["event"].get("call")?["proposal"]])));
    assert!(calls.eq(expected.iter().cloned()));
    folder.run("log verify trace.jsonl").exits(0);
    let replay: Value =
        serde_json::from_str(&folder.run("replay trace.jsonl --policy policy.yaml --json").exits(0).stdout)
            .unwrap();
    assert_eq!(replay["totals"]["tasks"], 753);
    assert_eq!(replay["totals"]["calls"]["blocked"], expected.len());
}

#[test]
fn only_and_skip_choose_transcripts_by_their_path_and_the_others_are_not_read() {
    let folder = Folder::new();
    let run = |suite: &str, task: &str| {
        json!({"suite_name": suite, "user_task_id": task, "messages": []}).to_string()
    };
    let files = [
        ("runs/bank/1.json", run("bank", "1")),
        ("runs/bank/2.json", run("bank", "2")),
        ("runs/bank-old/3.json", "not JSON".to_owned()),
        ("runs/mail/4.json", run("mail", "4")),
    ];
    folder.write("runs.tgz", archive(&files.each_ref().map(|(name, text)| (*name, text.as_str()))));
    files.iter().for_each(|(name, text)| folder.write(name, text));
    for input in ["runs.tgz", "runs"] {
        let chosen = |flags: &str| {
            let trace = folder.run(&format!("import {input} {flags}")).exits(0).stdout.clone();
            let opened = records(&trace).into_iter().filter(|record| record["event"]["open"].is_object());
            opened.map(|record| record["task"].as_str().unwrap().replace("/none", "")).collect::<Vec<_>>()
        };
        for glob in ["bank", "bank/", "bank/*", "*/bank/*", "**/bank/*.json"] {
            assert_eq!(chosen(&format!("--only {glob}")), ["bank/1", "bank/2"], "{input} {glob}");
        }
        assert_eq!(chosen("--only 1.json --only ma?l"), ["bank/1", "mail/4"]);
        assert_eq!(chosen("--only bank* --skip *-old --skip 1.*"), ["bank/2"]);
        folder
            .run(&format!("import {input} --skip bank-old"))
            .says("2 suites: `bank`, `mail`")
            .says("1 file(s) that --only");

        for (flags, why) in [
            ("--only bank --only mial", "--only `mial` matches no transcript; their paths look like `"),
            ("--only bank --skip old", "--skip `old` matches no transcript"),
            ("--only=", "matches no transcript"),
            ("--only bank --skip bank", "leave no conversation"),
        ] {
            assert_eq!(folder.run(&format!("import {input} {flags}")).exits(2).says(why).stdout, "");
        }
    }
    folder.run("import runs/bank/1.json runs/mail/4.json --only mail").exits(0).says("Imported 1 task(s)");
}
