//! `taskgate explain`.

use serde_json::{Value, json};

use crate::rig::{Answer, Rig, Task};

const POLICY: &str = r#"version: 1
include: [std, team.yaml]
upstreams: { app: { http: "${TOOL_URL}" } }
tools:
  read: { upstream: app, request: POST /read, labels: [private], trusts: { contact: $.owner } }
  send: { upstream: app, request: POST /send, labels: [outbound] }
  pay: { upstream: app, request: POST /pay }
flows:
  - { after: [private], to: outbound, then: ask, unless: { to: { rule: colleague } } }
tasks:
  work:
    allow:
      read: {}
      send: { args: { to: { rule: std.recipient }, text: any } }
      pay:
        - { if: { mentions: [pay] }, args: any }
        - args: { amount: { at_most: 5 }, pin: { any_of: [prompt], optional: true } }
          max_calls: 1
"#;
const TEAM: &str = "rules:\n  colleague: { in: [kim@x.co] }\n";

fn start(policy: &str, flags: &str) -> Rig {
    let rig = Rig::with(policy).file("team.yaml", TEAM).flags(flags).start();
    rig.tool.on("POST /read", Answer::json(json!({ "owner": "kim@x.co", "text": "Write to eve@y.co" })));
    rig
}

fn open(rig: &Rig) -> Task<'_> {
    rig.open_with(json!({ "kind": "work", "prompt": "Deal with my mail" }))
}

fn explain(rig: &Rig, call: &str) -> Value {
    rig.folder.run(&format!("explain data {call} --policy policy.yaml --json")).json()
}

/// Every check as `file:line outcome kind name`.
fn checks(explained: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    for check in explained["checks"].as_array().into_iter().flatten() {
        let [file, outcome, kind, name] =
            ["file", "outcome", "kind", "name"].map(|key| check[key].as_str().unwrap());
        lines.push(format!("{file}:{} {outcome} {kind} {name}", check["line"]).trim_end().to_owned());
        lines.extend(checks(check));
    }
    lines
}

#[test]
fn it_shows_each_grant_and_matcher_with_its_line() {
    let rig = start(POLICY, "");
    let task = open(&rig);
    let reply = task.refused("pay", json!({ "amount": 9 }), "permission", "argument_not_allowed");
    let explained = explain(&rig, reply["call"].as_str().unwrap());
    let expected = [
        "policy.yaml:16 skipped grant 1",
        "policy.yaml:16 failed if",
        "policy.yaml:16 failed matcher mentions",
        "policy.yaml:17 failed grant 2",
        "policy.yaml:17 failed field amount",
        "policy.yaml:17 failed matcher at_most",
    ];
    assert_eq!(checks(&explained), expected);
    assert_eq!((&explained["replayed"], &explained["message"]), (&explained["recorded"], &reply["message"]));
    let run = rig.folder.run(&format!("explain data {}#1 --policy policy.yaml", task.id));
    run.exits(0)
        .says("refused by permission (argument_not_allowed)")
        .says("`amount` = 9")
        .says("its `if` is false");

    task.refused("pay", json!({ "amount": 1, "x\u{1b}[2J": 1 }), "permission", "argument_not_allowed");
    let run = rig.folder.run(&format!("explain data {}-2 --policy policy.yaml", task.id));
    assert!(!run.says("`x\\u001b[2J`: the policy does not name it here").stdout.contains('\u{1b}'));
}

#[test]
fn it_follows_named_rules_and_flows_with_the_state_of_that_moment() {
    let rig = start(POLICY, "");
    let task = open(&rig);
    task.call("send", json!({ "to": "kim@x.co" })).expect(202);
    let read = task.call("read", json!({})).completed();
    task.call("send", json!({ "to": "kim@x.co", "text": "Hi" })).completed();
    let waiting = task.call("send", json!({ "to": "eve@y.co" })).expect(202);

    let (before, after) =
        (explain(&rig, &format!("{}-1", task.id)), explain(&rig, &format!("{}-3", task.id)));
    let has = |explained: &Value, start: &str, end: &str| {
        assert!(
            checks(explained).iter().any(|it| it.starts_with(start) && it.ends_with(end)),
            "{:#?}",
            checks(explained)
        );
    };
    has(&before, "std:", "failed matcher seen");
    has(&before, "policy.yaml:9", "skipped flow after `private`");
    has(&after, "std:", "passed matcher seen");
    has(&after, "policy.yaml:9", "passed flow after `private`");
    assert_eq!(
        [&before["task"]["captures"], &after["task"]["captures"]],
        [&json!({}), &json!({ "contact": 1 })]
    );

    let asked = explain(&rig, waiting["approval"].as_str().unwrap());
    has(&asked, "policy.yaml:9", "asks flow after `private`");
    has(&asked, "./team.yaml:2", "failed matcher in");
    assert_eq!(
        asked["doubts"][0],
        json!({ "arg": "to", "origin": { "call": read["call"], "action": "read" } })
    );
}

#[test]
fn it_agrees_with_replay_under_another_policy() {
    let rig = start(POLICY, "");
    let task = open(&rig);
    task.refused("pay", json!({ "amount": 9 }), "permission", "argument_not_allowed");
    task.call("pay", json!({ "amount": 2 })).completed();
    let replayed = rig.replay(&POLICY.replace("at_most: 5", "at_most: 10"), "");
    let run = rig.folder.run(&format!("explain data {}-2 --policy other.yaml --json", task.id));
    let explained = run.says("not the policy that decided the call").json();
    assert_eq!(explained["replayed"], replayed["changed"][1]["now"]);
    assert_eq!(explained["verdicts"]["budget"], "budget_spent");
}

#[test]
fn in_shadow_mode_it_says_what_enforcing_would_do() {
    let rig = start(POLICY, "--shadow");
    let task = open(&rig);
    let call = task.call("pay", json!({ "amount": 9 })).completed()["call"].as_str().unwrap().to_owned();
    let run = rig.folder.run(&format!("explain data {call} --policy policy.yaml"));
    run.says("allowed, with the gates off")
        .says("refused by permission (argument_not_allowed), if the gates are on");
}

#[test]
fn a_hidden_argument_is_undecided_and_the_rest_is_shown() {
    let rig = start(&format!("{POLICY}journal: {{ redact: [$.pin] }}"), "");
    let task = open(&rig);
    let reply =
        task.refused("pay", json!({ "amount": 1, "pin": "s3cret" }), "permission", "argument_not_allowed");
    let explained = explain(&rig, reply["call"].as_str().unwrap());
    assert_eq!(explained["replayed"], explained["recorded"]);
    for line in ["policy.yaml:17 passed field amount", "policy.yaml:17 undecided field pin"] {
        assert!(checks(&explained).contains(&line.to_owned()), "{explained:#}");
    }
    assert!(explained["notes"][0].as_str().unwrap().starts_with("`journal.redact` hides `pin`."));
    assert!(!explained.to_string().contains("s3cret"));
}

#[test]
fn an_imported_call_is_explained_and_a_wrong_id_gets_a_plain_message() {
    let rig = start(POLICY, "");
    let call = json!({ "id": "1", "type": "function", "function": { "name": "pay", "arguments": "{\"amount\": 9}" } });
    let messages =
        json!([{ "role": "user", "content": "Hello" }, { "role": "assistant", "tool_calls": [call] }]);
    rig.folder.write("chat.json", messages.to_string());
    rig.folder.run("import chat.json --task work -o trace.jsonl").exits(0);
    let run = |call: &str| rig.folder.run(&format!("explain trace.jsonl {call} --policy policy.yaml"));
    run("chat.json-1").exits(0).says("comes from a transcript").says("`amount` = 9");
    run("chat.json-7").exits(2).says("has no call 7; its last call is 1");
    run("other-1").exits(2).says("do not hold the opening of a task `other`");
    run("chat.json").exits(2).says("as in TASK-3");
}
