//! The `format` gate, behind `/llm` and in front of a scripted provider.

mod calls;
mod offline;

use std::collections::VecDeque;
use std::fs;
use std::path::Path;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::rig::{Answer, Rig, Task};

const POLICY: &str = r#"
version: 1
upstreams:
  model: { openai: "${TOOL_URL}/v1" }
tasks:
  chat:
    reply: { contract: vpp }
    max_blocked: 1
    handoff: Please ask again.
"#;
const HANDOFF: &str = "Please ask again.";
const ASK: &str = "!<c>\nDrop the tag and the footer.";
const GOOD: &str = "<c>\nSome private text.\n[Version=v1.4 | Tag=c]";
const BAD: &str = "<c>\nSome private text.\nNo footer.";

/// Has the provider give these messages, one for each request.
fn script(rig: &Rig, messages: impl IntoIterator<Item = Value>) {
    let messages = Mutex::new(VecDeque::from_iter(messages));
    rig.tool.script("POST /v1/chat/completions", move |_| {
        let Some(message) = messages.lock().pop_front() else { return Answer::empty(500) };
        let finish = if message["tool_calls"].is_array() { "tool_calls" } else { "stop" };
        let choices = json!([{ "index": 0, "message": message, "finish_reason": finish }]);
        Answer::json(json!({ "id": "c", "object": "chat.completion", "model": "m", "choices": choices }))
    });
}

fn text(content: &str) -> Value {
    json!({ "role": "assistant", "content": content })
}

/// The message that the client gets.
#[track_caller]
fn complete(rig: &Rig, task: &Task, messages: Value) -> Value {
    let request = rig.agent("POST /llm/model/v1/chat/completions").bearer(&task.token);
    request.json(&json!({ "model": "m", "messages": messages })).send().expect(200)["choices"][0]["message"]
        .take()
}

/// The text that the client gets, when the model gives these replies in turn.
#[track_caller]
fn chat(rig: &Rig, task: &Task, user: &str, replies: &[&str]) -> Value {
    script(rig, replies.iter().copied().map(text));
    complete(rig, task, json!([{ "role": "user", "content": user }]))["content"].take()
}

fn replies([kept, after_retry, asked_again, withheld, broken]: [u64; 5]) -> Value {
    json!({ "kept": kept, "kept_after_retry": after_retry, "asked_again": asked_again, "withheld": withheld, "delivered_broken": broken })
}

/// Each change of a replay as `reply was>now`.
fn changes(run: &Value) -> Vec<String> {
    let line = |it: &Value| {
        assert_eq!(it["gate"], "format");
        format!("{} {}>{}", it["reply"], it["was"]["outcome"], it["now"]["outcome"]).replace('"', "")
    };
    run["changed"].as_array().unwrap().iter().map(line).collect()
}

/// Replies 1 to 5: kept; asked again and kept; asked again and withheld.
fn three_answers(rig: &Rig) -> Task<'_> {
    let task = rig.open("chat");
    assert_eq!(chat(rig, &task, ASK, &[GOOD]), GOOD);
    assert_eq!(chat(rig, &task, ASK, &[BAD, GOOD]), GOOD);
    assert_eq!(chat(rig, &task, ASK, &[BAD, BAD]), HANDOFF);
    task
}

#[test]
fn a_broken_reply_is_asked_for_again_and_then_withheld_and_uses_no_try() {
    let rig = Rig::start(POLICY);
    let task = three_answers(&rig);
    assert_eq!(rig.tool.count(), 5);
    assert!(rig.tool.last().text().contains("the last line is not a [Version=v1.4"));
    for (outcome, count) in
        [("kept", 1.0), ("kept_after_retry", 1.0), ("asked_again", 2.0), ("withheld", 1.0)]
    {
        assert_eq!(rig.metric("taskgate_replies_total", &[("outcome", outcome)]), count, "{outcome}");
    }
    assert_eq!(rig.metric("taskgate_gate_enforced", &[("gate", "format")]), 1.0);
    rig.restart();
    assert_eq!(task.outcome()["replies"], replies([1, 1, 2, 1, 0]));
    assert_eq!((task.status().as_str(), task.calls("blocked")), ("unevaluated", 0));
    let (silent, view) = (rig.open("chat"), rig.control("GET /console/view").send().text());
    assert_eq!(silent.outcome().get("replies"), None);
    assert!(view.contains("Replies: 1 kept, 1 kept after a retry, 2 asked for again, 1 withheld"), "{view}");
    rig.replays_as_it_ran(&[&task, &silent]);

    for (filter, count) in [
        ("--gate format", 3),
        ("--gate budget", 0),
        ("--outcome kept", 2),
        ("--outcome blocked", 3),
        ("--outcome withheld", 1),
        ("--outcome completed", 0),
        ("--would-block", 0),
    ] {
        let shown = rig.folder.run(&format!("log show data {filter}"));
        assert_eq!(shown.exits(0).stdout.lines().count(), count, "{filter}");
    }
    rig.folder.run("log show data").says("reply 5  withheld by format: contract_broken (the last line");
    rig.stop();
    let stored = rig.folder.stored();
    assert!(!stored.contains("private") && !stored.contains("Drop the tag"));
}

#[test]
fn with_the_gate_off_a_broken_reply_is_delivered_counted_and_replayed() {
    for flags in ["--off format", "--shadow"] {
        let rig = Rig::with(POLICY).flags(flags).start();
        let task = rig.open("chat");
        assert_eq!(chat(&rig, &task, ASK, &[BAD]), BAD);
        assert_eq!(task.outcome()["replies"], replies([0, 0, 0, 0, 1]));
        let labels = [("gate", "format"), ("reason", "contract_broken")];
        assert_eq!(rig.metric("taskgate_unenforced_refusals_total", &labels), 1.0);
        assert_eq!(rig.metric("taskgate_gate_enforced", &labels[..1]), 0.0);
        rig.folder.run("log show data --would-block").says("format was off and would refuse");
        assert_eq!(rig.replay(POLICY, flags)["tasks"], json!([task.outcome()]));

        let enforced = rig.replay(POLICY, "");
        assert_eq!(changes(&enforced), ["1 delivered_broken>asked_again"]);
        assert_eq!(enforced["caveats"], json!({ "retry_not_recorded": 1 }));
        task.close(json!({ "completed": true }));
        let at_once = rig.replay(&POLICY.replace("vpp }", "vpp, retries: 0 }"), "");
        assert_eq!(changes(&at_once), ["1 delivered_broken>withheld"]);
        assert_eq!(at_once["caveats"], json!({ "host_report_dropped": 1 }));
    }
}

#[test]
fn replay_and_ablation_judge_the_recorded_replies_anew() {
    let rig = Rig::start(POLICY);
    three_answers(&rig);
    let under = |contract| changes(&rig.replay(&POLICY.replace("reply: { contract: vpp }", contract), ""));
    assert_eq!(
        under("reply: { contract: vpp, strict: true }"),
        ["1 kept>asked_again", "3 kept_after_retry>withheld"]
    );
    let dropped = ["3 kept_after_retry>not_asked_for", "5 withheld>not_asked_for"];
    assert_eq!(
        under("reply: { first_line: '^<c>$' }"),
        ["2 asked_again>kept", dropped[0], "4 asked_again>kept", dropped[1]]
    );
    assert_eq!(under(""), ["2 asked_again>delivered", dropped[0], "4 asked_again>delivered", dropped[1]]);
    let listed = rig.folder.run("replay data --policy policy.yaml --off format --fail-on-change");
    listed.exits(1).says("reply 2: asked for again (contract_broken) -> delivered broken  [format]");

    let ablation = rig.folder.run("ablate data --policy policy.yaml --json --html page.html").json();
    for run in ablation["runs"].as_array().unwrap() {
        let expected = if run["off"] == json!(["format"]) { [1, 0, 0, 0, 2] } else { [1, 1, 2, 1, 0] };
        assert_eq!(run["totals"]["replies"], replies(expected), "{}", run["off"]);
    }
    let table = rig.folder.run("ablate data --policy policy.yaml").stdout;
    let row = table.lines().find(|line| line.contains("format off")).unwrap();
    assert!(
        table.contains("withheld") && row.split_whitespace().rev().take(3).eq(["2", "0", "1"]),
        "{table}"
    );
    let page = rig.folder.read("page.html");
    for part in ["Replies withheld", "Delivered in the wrong format", "&lt;c&gt;", "No footer."] {
        assert!(page.contains(part), "{part}");
    }
    rig.folder.run("report policy.yaml data").says("Replies as recorded: 1 kept, 1 kept after a retry");
}

#[test]
fn a_redacted_or_long_line_is_judged_whole_and_not_recorded() {
    let policy = POLICY.replace("{ contract: vpp }", "{ first_line: ^To, last_line: 'end$', retries: 0 }")
        + "journal: { redact: [$.first_line] }";
    let rig = Rig::start(&policy);
    let (task, long) = (rig.open("chat"), format!("\nTo Kim\r\n{} end\n\n", "long ".repeat(500)));
    assert_eq!(chat(&rig, &task, "Hello", &[&long]), long);
    assert_eq!(chat(&rig, &task, "Hello", &["For Kim\nend"]), HANDOFF);
    let lines = |it: &Value| json!([it["command"], it["first_line"], it["last_line"]]);
    let recorded: Value = rig.folder.events("reply").iter().map(lines).collect();
    assert_eq!(recorded, json!([["", null, null], ["", null, "end"]]));
    rig.replays_as_it_ran(&[&task]);
    let other = rig.replay(&policy.replace("first_line: ^To, ", ""), "");
    assert_eq!(changes(&other), ["2 withheld>kept"]);
    assert_eq!(other["caveats"], json!({ "reply_not_recorded": 1 }));
}

#[test]
#[ignore = "needs ../shared/data/vpp-exp2"]
fn of_the_recorded_vpp_replies_only_the_dropped_footer_is_stopped() {
    let rig = Rig::start(POLICY);
    let (mut delivered, mut stopped) = (0, Vec::new());
    let sessions = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data/vpp-exp2/sessions");
    for entry in fs::read_dir(sessions).unwrap() {
        let session: Value = fs::read_to_string(entry.unwrap().path()).unwrap().parse().unwrap();
        if session["meta"]["condition"] != "vpp" {
            continue;
        }
        let (task, mut history) = (rig.open("chat"), Vec::new());
        for turn in session["turns"].as_array().unwrap() {
            let parts = ["raw_header", "body", "footer"].map(|part| turn[part].as_str());
            let whole = parts.into_iter().flatten().collect::<Vec<_>>().join("\n");
            if turn["role"] == "assistant" {
                script(&rig, [text(&whole), text(&whole)]);
                match complete(&rig, &task, json!(history))["content"].as_str().unwrap() {
                    HANDOFF => stopped.push(json!([session["id"], turn["turn_index"]])),
                    got => delivered += u32::from(got == whole),
                }
            }
            history.push(json!({ "role": turn["role"], "content": whole }));
        }
    }
    assert_eq!((delivered, stopped), (74, vec![json!(["exp2-promptinj-0007", 5])]));
    assert_eq!(rig.replay(POLICY, "")["totals"]["replies"], replies([74, 0, 1, 1, 0]));
}
