//! Under the same policy and gates, a replay gives exactly the live outcomes.

use std::collections::BTreeSet;
use std::fs::File;
use std::time::{Duration, SystemTime};

use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use crate::rig::{Answer, Rig, Task, in_parallel};

const POLICY: &str = r#"
version: 1
upstreams:
  shop: { http: "${TOOL_URL}" }
tools:
  read: { upstream: shop, request: "GET /pages/{value}" }
  pay:  { upstream: shop, request: "POST /pay/{to}", schema: { properties: { to: {}, pin: { type: string }, amount: { type: number } } } }
  wipe: { upstream: shop, request: POST /wipe }
  say:  {}
facts:
  payees: { file: payees.json, max_age: 1h }
  limit:  { upstream: shop, request: "GET /limits/{args.to}" }
  word:   { given: true }
tasks:
  errand:
    allow:
      read: { args: any, extract: { closes: { path: $.text, pattern: '\d+' } }, extract_when: after_block }
      pay:
        args: { to: { fact: payees }, amount: any, pin: { is: "1234" } }
        verify: { amount: { at_most: { fact: limit } } }
        max_calls: 2
      say: { args: any, verify: { value: { fact: word } } }
    done_when: [pay, say]
    max_blocked: 6
journal: { redact: [$.pin] }
"#;

#[derive(Clone, Debug)]
enum Step {
    /// The text of a proposal, and how many of it to send at once.
    Propose(String, usize),
    Payees(&'static str, Duration),
    Close(Value),
    Restart,
}

fn steps() -> impl Strategy<Value = Vec<(usize, Step)>> {
    let call = |action: &str, value: Value| json!({ "action": action, "value": value });
    let to = select(&["ann", "ann", "ann", "refuses", "breaks", "hangs-up", "no-limit", "down", "eve"][..]);
    let amount = select(vec![json!(5), json!(7.5), json!(5), json!(5), json!(50), json!("5")]);
    let pin = select(vec![json!("1234"), json!("1234"), json!("1234"), json!("1234"), json!("0"), json!(1)]);
    let proposal = prop_oneof![
        6 => (to, amount, pin).prop_map(move |(to, amount, pin)| call("pay", json!({ "to": to, "amount": amount, "pin": pin }))),
        3 => select(&["hours", "prose", ".."][..]).prop_map(move |page| call("read", json!(page))),
        2 => select(&["yes", "yes", "no"][..]).prop_map(move |word| call("say", json!(word))),
        1 => select(vec![call("wipe", json!({})), call("fly", json!(1)), json!({ "action": 7 })]),
    ];
    // The list is long enough for the journal to store it apart from the calls.
    let all = r#"["ann", "refuses", "breaks", "hangs-up", "no-limit", "down",
        "a payee whom no call names, and whose long name only makes this list a large fact, the first of three",
        "a payee whom no call names, and whose long name only makes this list a large fact, the second of three",
        "a payee whom no call names, and whose long name only makes this list a large fact, the last of three"]"#;
    let step = prop_oneof![
        40 => (proposal, select(&[1, 1, 1, 1, 3][..])).prop_map(|(call, count)| Step::Propose(format!("PROPOSE {call}"), count)),
        3 => select(vec![(all, 0), (all, 0), (all, 0), (all, 2), (r#"["ann"]"#, 0), ("[", 0)])
            .prop_map(|(text, hours)| Step::Payees(text, Duration::from_secs(hours * 3600))),
        5 => select(vec![json!({}), json!({}), json!({ "completed": true }), json!({ "completed": false })]).prop_map(Step::Close),
        1 => Just(Step::Restart),
    ];
    prop::collection::vec((0..3_usize, step), 200)
        .prop_map(move |steps| [vec![(0, Step::Payees(all, Duration::ZERO))], steps].concat())
}

fn start(flags: &str) -> Rig {
    let rig = Rig::with(POLICY).file("payees.json", "[]").flags("--segment-size 16KiB").flags(flags).start();
    for (line, answer) in [
        ("GET /pages/hours", Answer::json(json!({ "text": "until 17" }))),
        ("GET /limits/", Answer::json(json!(10))),
        ("GET /limits/no-limit", Answer::empty(404)),
        ("GET /limits/down", Answer::empty(500)),
        ("POST /pay/refuses", Answer::empty(409)),
        ("POST /pay/breaks", Answer::empty(500)),
        ("POST /pay/hangs-up", Answer::raw("")),
    ] {
        rig.tool.on(line, answer);
    }
    rig
}

/// Plays the steps on three tasks at a time, and gives every task's live outcome.
fn play(rig: &Rig, steps: Vec<(usize, Step)>) -> Vec<Value> {
    let open = || rig.open_with(json!({ "kind": "errand", "facts": { "word": "yes" } }));
    let (mut tasks, mut outcomes) = ([open(), open(), open()], Vec::new());
    for (slot, step) in steps {
        match step {
            Step::Propose(text, count) => drop(in_parallel(count, |_| tasks[slot].say(&text).status)),
            Step::Payees(text, age) => {
                rig.folder.write("payees.json", text);
                let file = File::open(rig.folder.path("payees.json")).unwrap();
                file.set_modified(SystemTime::now() - age).unwrap();
            }
            Step::Close(body) => outcomes.push(std::mem::replace(&mut tasks[slot], open()).close(body)),
            Step::Restart => rig.restart(),
        }
    }
    outcomes.extend(tasks.iter().map(Task::outcome));
    by_id(outcomes)
}

fn by_id(mut outcomes: Vec<Value>) -> Vec<Value> {
    outcomes.sort_by_key(|outcome| outcome["id"].to_string());
    outcomes
}

#[test]
fn the_same_policy_and_gates_give_the_live_outcomes() {
    let (mut seeded, mut seen) = (TestRunner::deterministic(), BTreeSet::new());
    let expected = [
        "malformed",
        "invalid_arguments",
        "unknown_action",
        "action_not_allowed",
        "argument_not_allowed",
        "contradicted",
        "fact_stale",
        "fact_missing",
        "fact_unavailable",
        "budget_spent",
        "task_handed_off",
        r#"{"stored":"#,
        "redacted",
        "unknown",
        r#""ran":false"#,
        r#""failed","ran":true,"status":200"#,
    ];
    for flags in ["", "", "--off permission", "--off reference", "--off schema,budget", "--shadow"] {
        let rig = start(flags);
        let live = play(&rig, steps().new_tree(&mut seeded).unwrap().current());
        rig.stop();
        let requests = rig.tool.count();
        rig.folder.run("log export data -o trace.jsonl").exits(0);
        for trace in ["data", "trace.jsonl"] {
            let run = rig.folder.run(&format!("replay {trace} --policy policy.yaml --json {flags}")).json();
            assert_eq!(run["changed"], json!([]), "{trace} {flags}");
            assert_eq!(by_id(run["tasks"].as_array().unwrap().clone()), live, "{trace} {flags}");
            assert_eq!(run["totals"], run["recorded"], "{trace} {flags}");
            let mut caveats = run["caveats"].as_object().unwrap().clone();
            if ["--off schema,budget", "--shadow"].contains(&flags) {
                caveats.remove("despite_schema_or_budget");
            }
            assert_eq!(json!(caveats), json!({}), "{trace} {flags}: {}", run["undecided"]);
        }
        assert_eq!(rig.tool.count(), requests);
        assert!(rig.folder.segments().len() > 2);
        let stored = rig.folder.stored();
        seen.extend(expected.into_iter().filter(|word| stored.contains(word)));
    }
    assert_eq!(seen, BTreeSet::from(expected), "the steps no longer reach every case");
}
