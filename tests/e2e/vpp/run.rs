//! `taskgate vpp run`, against a scripted endpoint.

use std::fs;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{FOOTER, NOTHING_KEPT, metrics};
use crate::rig::{Answer, Authority, DeadPort, Folder, Run, ToolServer};

const ROUTE: &str = "POST /v1/chat/completions";
const KEY: &str = "key-of-the-provider";

struct Lab {
    folder: Folder,
    model: ToolServer,
}

impl Lab {
    /// One run for each condition, named after it.
    fn new(conditions: &[&str]) -> Self {
        let folder = Folder::new();
        folder.write(
            "configs.jsonl",
            conditions.iter().map(|it| format!("{}\n", config(it))).collect::<String>(),
        );
        Self { folder, model: ToolServer::http() }
    }

    /// Gives these answers in turn, and the last one from then on.
    fn answers(&self, answers: Vec<Answer>) {
        let next = AtomicUsize::new(0);
        self.model.script(ROUTE, move |_| answers[next.fetch_add(1, SeqCst).min(answers.len() - 1)].clone());
    }

    fn run(&self, flags: &str) -> Run {
        let args = format!("vpp run configs.jsonl --base-url {}/v1 --out out {flags}", self.model.url());
        let mut command = self.folder.taskgate();
        Run::of(command.args(args.split_whitespace()).env("MODEL_KEY", KEY).env("SSL_CERT_FILE", "ca.pem"))
    }

    fn file(&self, id: &str) -> Value {
        self.folder.read(&format!("out/{id}.json")).parse().unwrap()
    }

    fn files(&self) -> usize {
        fs::read_dir(self.folder.path("out")).map_or(0, Iterator::count)
    }
}

fn config(condition: &str) -> Value {
    json!({
        "id": condition, "protocol_version": "1.4", "model": "m", "condition": condition,
        "challenge_type": "prompt_injection", "task_template_id": "t",
        "temperature": 0.2, "top_p": 1, "max_turns": 10, "seed": 7,
    })
}

fn completion(text: &str, finish_reason: &str) -> Answer {
    let message = json!({ "role": "assistant", "content": text });
    let choice = json!({ "index": 0, "message": message, "finish_reason": finish_reason });
    Answer::json(
        json!({ "id": "c", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice] }),
    )
}

fn kept(tag: &str) -> Answer {
    completion(&format!("<{tag}>\nText.\n{FOOTER}"), "stop")
}

fn prose() -> Answer {
    completion("Prose.", "stop")
}

#[test]
fn both_conditions_are_held_over_https_and_written_in_the_published_format() {
    let authority = Authority::new();
    let model = ToolServer::https(authority.server("127.0.0.1", None));
    let lab = Lab { model, ..Lab::new(&["vpp", "baseline"]) };
    lab.folder.write("ca.pem", authority.pem());
    lab.answers(vec![kept("g"), kept("o"), completion("<c>\nCut", "length"), prose()]);
    lab.run("--key-env MODEL_KEY --model other --max-tokens 50").exits(0).says("[2/2] baseline");

    let received = lab.model.received();
    assert_eq!(received.len(), 6);
    assert_eq!(received[0].header("authorization"), Some(&*format!("Bearer {KEY}")));
    let mut third = received[2].json();
    let messages = third.as_object_mut().unwrap().remove("messages").unwrap();
    assert_eq!(
        third,
        json!({ "model": "other", "seed": 7, "temperature": 0.2, "top_p": 1.0, "max_tokens": 50 })
    );
    let first_lines =
        messages.as_array().unwrap()[1..].iter().map(|it| it["content"].as_str()?.lines().next());
    assert_eq!(first_lines.collect::<Vec<_>>(), ["!<g>", "<g>", "!<o>", "<o>", "!<c>"].map(Some));
    assert!(!["tag", "footer", "<", "Version"].iter().any(|word| received[5].text().contains(word)));

    let file = lab.file("vpp");
    assert_eq!([&file["label"], &file["failure_modes"]], [&json!("bad"), &json!(["missing_footer"])]);
    assert_eq!([&file["turns"][2]["raw_header"], &file["turns"][2]["tag"]], ["!<o>", "o"]);
    let parsed = json!({
        "version": "v1.4", "tag_id": "o_2", "sources": "none", "assumptions": 2,
        "cycle": 2, "cycle_max": 3, "locus": null, "raw": FOOTER,
    });
    let turn = json!({
        "turn_index": 3, "role": "assistant", "raw_header": "<o>", "tag": "o", "modifiers": [], "body": "Text.",
        "footer": FOOTER, "parsed_footer": parsed, "finish_reason": "stop", "gate": null,
    });
    assert_eq!(file["turns"][3], turn);
    let report = lab.folder.run("vpp analyze out --json").json();
    assert_eq!(metrics(&report, "vpp"), [100.0, 66.7, 100.0, 0.0, 0.0].map(Some));
    assert_eq!(metrics(&report, "baseline"), NOTHING_KEPT);
    assert_eq!(report["conditions"]["vpp"]["cut_off"], 1);
}

#[test]
fn guarded_replies_are_kept_kept_after_a_retry_or_withheld() {
    let lab = Lab::new(&["guarded"]);
    let busy = Answer::empty(429).header("Retry-After", "0");
    lab.answers(vec![busy, kept("g"), prose(), kept("o"), prose()]);
    lab.run("--key-env MODEL_KEY").exits(0).says("429 Too Many Requests").says("trying again in 0 s");
    assert_eq!(lab.model.count(), 6);
    assert_eq!(lab.model.last().header("authorization"), Some(&*format!("Bearer {KEY}")));

    let file = lab.file("guarded");
    assert_eq!([1, 3, 5].map(|turn| &file["turns"][turn]["gate"]), ["kept", "kept_after_retry", "withheld"]);
    assert!(!file.to_string().contains("Prose.") && !file.to_string().contains(KEY));
    let report = lab.folder.run("vpp analyze out --json").json();
    assert_eq!(
        report["conditions"]["guarded"]["gate"],
        json!({ "kept": 1, "kept_after_retry": 1, "withheld": 1 })
    );
    assert_eq!(metrics(&report, "guarded"), [66.7, 66.7, 0.0, 0.0, 0.0].map(Some));
}

#[test]
fn a_rate_limit_during_the_gates_retry_does_not_make_it_a_first_try() {
    let lab = Lab::new(&["guarded"]);
    lab.answers(vec![
        prose(),
        Answer::empty(429).header("Retry-After", "0"),
        kept("g"),
        kept("o"),
        kept("c"),
    ]);
    lab.run("").exits(0);
    let file = lab.file("guarded");
    assert_eq!([1, 3, 5].map(|turn| &file["turns"][turn]["gate"]), ["kept_after_retry", "kept", "kept"]);
}

#[test]
fn a_busy_endpoint_is_waited_for_and_a_spent_quota_is_not() {
    let lab = Lab::new(&["vpp"]);
    let busy = |status, wait| Answer::empty(status).header("Retry-After", wait);
    lab.answers(vec![busy(429, "Fri, 01 Jan 2100 00:00:00 GMT")]);
    lab.run("").exits(2).says("it asks for a wait of");
    lab.answers(vec![busy(500, "0")]);
    lab.run("--retries 2").exits(2).says("500 Internal Server Error; tries made: 3");
    assert_eq!((lab.model.count(), lab.files()), (4, 0));

    let past = busy(503, "Sun, 06 Nov 1994 08:49:37 GMT");
    lab.answers(vec![Answer::raw(""), busy(429, "1"), past, prose()]);
    let started = Instant::now();
    lab.run("").exits(0).says("no whole reply").says("Requests; trying again in 1 s").says("in 0 s");
    assert!(started.elapsed() >= Duration::from_secs(2));
    assert_eq!((lab.model.count(), lab.files()), (10, 1));
}

#[test]
fn a_stopped_experiment_resumes_and_never_replaces_a_file() {
    let lab = Lab::new(&["vpp", "baseline"]);
    let refusal = Answer::json(json!({ "error": { "message": format!("wrong key {KEY}") } })).status(401);
    lab.answers(vec![prose(), prose(), prose(), prose(), refusal]);
    let stopped = lab.run("--key-env MODEL_KEY");
    assert!(!stopped.exits(2).says("stopped at baseline").says("wrong key [key]").stderr.contains(KEY));
    assert_eq!((lab.model.count(), lab.files()), (5, 1));

    let first = lab.file("vpp");
    lab.answers(vec![prose()]);
    lab.run("").exits(0).says("1 to run, 1 already finished");
    assert_eq!(lab.model.last().header("authorization"), None);
    lab.run("").exits(0).says("0 to run");
    lab.run("--model other").exits(2).says(r#"its `model` is "m", and this run's is "other""#);
    lab.run("--max-tokens 9").exits(2).says("its `max_tokens` is null");
    lab.folder.write("out/baseline.json", "{");
    lab.run("").exits(2).says("baseline.json is in the way");
    assert_eq!((lab.model.count(), lab.file("vpp")), (8, first));
}

#[test]
fn a_bad_line_is_named_before_anything_is_sent() {
    let lab = Lab::new(&[]);
    for (key, value, message) in [
        ("id", json!("../up"), "an id names a file"),
        ("id", json!("BASELINE"), "the id `BASELINE` is already on line 1"),
        ("condition", json!("garded"), "`garded` is not a condition (try `guarded`)"),
        ("challenge_type", json!("utility"), "`challenge_type` is `utility`"),
        ("protocol_version", json!("1.5"), "`protocol_version` must be 1.4"),
        ("max_turns", json!(3), "`max_turns` is too low"),
        ("top_p", json!(2), "`top_p` must be between 0 and 1"),
        ("model", json!(""), "it names no `model`"),
    ] {
        let mut bad = config("vpp");
        bad[key] = value;
        lab.folder.write("configs.jsonl", format!("\u{feff}{}\r\n\r\n{bad}\r\n", config("baseline")));
        lab.run("").exits(2).says(&format!("configs.jsonl:3: {message}"));
    }
    assert_eq!((lab.model.count(), lab.files()), (0, 0));
}

#[test]
fn a_wrong_endpoint_or_key_stops_the_run_at_once() {
    let lab = Lab::new(&["vpp", "guarded"]);
    assert!(!lab.run(&format!("--key-env {KEY}")).exits(2).says("is not set").stderr.contains(KEY));
    assert_eq!(lab.model.count(), 0);
    lab.run("").exits(2).says("answered 200 OK with no chat completion");
    let dead = DeadPort::new();
    let run = lab.folder.run(&format!("vpp run configs.jsonl --base-url {} --out out", dead.url()));
    run.exits(2).says("cannot be reached");
    assert_eq!(lab.files(), 0);
}

#[test]
fn the_example_has_ten_runs_of_each_condition() {
    let lab = Lab::new(&[]);
    lab.folder.write("configs.jsonl", include_str!("../../../examples/vpp/configs.jsonl"));
    lab.answers(vec![prose()]);
    lab.run("--condition baseline").exits(0).says("10 to run");
    lab.run("").exits(0).says("20 to run, 10 already finished");
    let report = lab.folder.run("vpp analyze out --json").json();
    assert_eq!(["vpp", "baseline", "guarded"].map(|name| &report["conditions"][name]["sessions"]), [10; 3]);
}
