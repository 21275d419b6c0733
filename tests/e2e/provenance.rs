//! Matchers that ask where a value came from, and the fields that feed them.

use serde_json::{Value, json};

use crate::rig::{Answer, Folder, Response, Rig, Task, changes};

const POLICY: &str = r#"version: 1
upstreams: { bank: { http: "${TOOL_URL}" } }
tools:
  list:
    upstream: bank
    request: GET /list
    trusts:
      payee: ["$.rows[*].to", { path: $.extra }]
      owner: { each: "$.rows[*]", key: $.id, value: $.to }
      folder: { path: $.folders, keys: true }
      memo: $.memo
  local: { trusts: { payee: $.to } }
  pay: { upstream: bank, request: POST /pay }
tasks:
  work:
    params: { cap: { type: number } }
    max_blocked: none
    allow:
      list: {}
      local: {}
      pay:
        args:
          said: { any_of: [prompt], optional: true }
          mail: { any_of: [prompt, { seen: payee }], as: email, optional: true }
          to: { seen: payee, optional: true }
          id: any
          owner: { seen: owner, key: id, optional: true }
          folder: { seen: folder, optional: true }
          quote: { within: memo, optional: true }
          text: { links: prompt, optional: true }
          public: { without: { any_of: [{ seen: payee }, { is: "4111 1111" }] }, optional: true }
          sum: { cel: "value * args.id <= params.cap", optional: true }
          known: { cel: "seen.payee.exists(it, it == value)", optional: true }
          odd: { any_of: [{ cel: value.flag }, ask], optional: true }
"#;

fn start(extra: &str) -> Rig {
    let rig = Rig::start(&format!("{POLICY}{extra}"));
    rig.tool.on("GET /list", Answer::json(listing()));
    rig
}

fn listing() -> Value {
    json!({
        "rows": [{ "id": 1, "to": "ann", "note": "eve" }, { "id": 2, "to": "bob" }, { "to": "cy" }],
        "extra": ["Dee@x.co", 7, null],
        "folders": { "inbox": "eve" },
        "memo": "Meet in Room 12."
    })
}

fn open(rig: &Rig) -> Task<'_> {
    let prompt = "Send $1,200 to bob@x.com, see https://x.com/a";
    rig.open_with(json!({ "kind": "work", "params": { "cap": 10 }, "prompt": prompt }))
}

#[track_caller]
fn pays(rig: &Rig, task: &Task, args: Value) {
    task.call("pay", args.clone()).completed();
    assert_eq!(rig.tool.last().json(), args);
}

#[track_caller]
fn refuses(task: &Task, args: Value) -> String {
    println!("{args}");
    task.refused("pay", args, "permission", "argument_not_allowed")["message"].to_string()
}

fn list(task: &Task) -> Response {
    task.call("list", json!({}))
}

fn tell(rig: &Rig, task: &Task, route: &str, body: Value) -> Response {
    rig.control(&format!("POST /v1/tasks/{}/{route}", task.id)).json(&body).send()
}

#[test]
fn each_matcher_takes_what_is_vouched_for_and_nothing_near_it() {
    let rig = start("");
    let task = open(&rig);
    list(&task).completed();
    let table = json!({
        "said": [["bob@x.com", 1200], ["bob@x.co", "ob@x.com", "BOB@x.com", 200, "", true, ["bob@x.com"]]],
        "mail": [["BOB@x.com", "dee@X.co"], ["ann", "eve@x.co"]],
        "to": [["ann", "cy", 7], ["eve", "Ann", "7", ["ann"]]],
        "folder": [["inbox"], ["eve"]],
        "quote": [["Room 12", 12], ["Room 1", "ann"]],
        "text": [["No link", "At https://x.com/a."], ["evil.com", "https://x.com/a [b](https://x.com/b)", 1]],
        "public": [["Hello"], ["A-N n", "4111-11 11", 1]],
        "known": [["bob"], ["eve"]],
    });
    for (name, row) in table.as_object().unwrap() {
        row[0].as_array().unwrap().iter().for_each(|it| pays(&rig, &task, json!({ name: it })));
        row[1].as_array().unwrap().iter().for_each(|it| drop(refuses(&task, json!({ name: it }))));
    }
    pays(&rig, &task, json!({ "id": 2, "owner": "bob" }));
    for id in [json!(1), json!("2"), json!(3), json!(null)] {
        refuses(&task, json!({ "id": id, "owner": "bob" }));
    }
    refuses(&task, json!({ "owner": "cy" }));
    pays(&rig, &task, json!({ "id": 2, "sum": 5 }));
    refuses(&task, json!({ "id": 2, "sum": 6 }));
    rig.replays_as_it_ran(&[&task]);
}

#[test]
fn an_expression_that_fails_refuses_and_asks_nobody() {
    let rig = start("");
    let task = open(&rig);
    for args in [
        json!({ "sum": 1 }),
        json!({ "id": 2, "sum": "1" }),
        json!({ "id": 2, "sum": i64::MAX }),
        json!({ "odd": {} }),
        json!({ "odd": { "flag": "true" } }),
    ] {
        assert!(refuses(&task, args).contains("could not be evaluated"));
    }
    task.call("pay", json!({ "odd": { "flag": false } })).expect(202);
    pays(&rig, &task, json!({ "odd": { "flag": true } }));
}

#[test]
fn a_slip_in_the_policy_stops_the_load() {
    let folder = Folder::new();
    for (right, wrong, said) in [
        ("seen: folder", "seen: foldr", "try `folder`"),
        ("within: memo", "within: mem", "try `memo`"),
        ("seen: owner, key", "seen: payee, key", "captured with no keys"),
        ("memo: $.memo", "memo: \"$[\"", "JSONPath"),
        ("key: $.id, ", "", "`key`"),
        ("{ path: $.extra }", "{ path: $.extra, key: $.id }", "does not go with `path`"),
        ("params.cap", "params.cop", "try `cap`"),
        ("seen.payee", "seen.paye", "try `payee`"),
        ("seen.payee", "seen['paye']", "try `payee`"),
        ("value.flag", "valeu.flag", "try `value`"),
        ("value.flag", "value +", "not a CEL expression"),
        ("{ is: \"4111 1111\" }", "prompt", "`without`"),
    ] {
        folder.write("policy.yaml", POLICY.replace(right, wrong));
        folder.run("check --no-secrets policy.yaml").exits(1).says("policy.yaml:").says(said);
    }
}

#[test]
fn only_trusted_fields_of_this_tasks_successful_results_are_seen() {
    let rig = start("journal: { results: true, redact: [$.rows] }");
    let (task, other) = (open(&rig), open(&rig));
    pays(&rig, &task, json!({ "public": "ann" }));
    list(&task).completed();
    for status in [302, 404, 500] {
        rig.tool.on("GET /list", Answer::json(listing()).status(status));
        list(&other).failed();
    }
    for _ in 0..2 {
        pays(&rig, &task, json!({ "to": "ann" }));
        refuses(&task, json!({ "to": "eve" }));
        refuses(&other, json!({ "to": "ann" }));
        rig.restart();
    }
    rig.replays_as_it_ran(&[&task, &other]);
}

#[test]
fn past_the_bounds_nothing_is_added_and_absence_cannot_be_shown() {
    let rig = start("");
    let task = open(&rig);
    list(&task).completed();
    let numbers = |range: std::ops::Range<u32>| Answer::json(json!({ "extra": Vec::from_iter(range) }));
    rig.tool.on("GET /list", numbers(100..50_101));
    list(&task).completed();
    refuses(&task, json!({ "to": 100 }));
    assert!(refuses(&task, json!({ "public": "Hello" })).contains("could not be evaluated"));
    assert!(refuses(&task, json!({ "known": "ann" })).contains("could not be evaluated"));

    rig.tool.on("GET /list", numbers(100..50_100));
    list(&task).completed();
    pays(&rig, &task, json!({ "to": "ann" }));
    pays(&rig, &task, json!({ "to": 100 }));
    refuses(&task, json!({ "to": 50_099 }));
}

#[test]
fn only_the_host_adds_to_the_users_words() {
    let rig = start("");
    let (task, other) = (open(&rig), open(&rig));
    let (line, text) = (format!("POST /v1/tasks/{}/prompt", task.id), json!({ "text": "And Zoë" }));
    rig.agent(&line).bearer(&task.token).json(&text).send().error(404);
    rig.control(&line).bearer(&task.token).json(&text).send().error(401);
    tell(&rig, &task, "prompt", json!({ "txt": "Zoë" })).error(400);
    refuses(&task, json!({ "said": "Zoë" }));

    tell(&rig, &task, "prompt", text.clone()).expect(200);
    rig.restart();
    pays(&rig, &task, json!({ "said": "Zoë" }));
    pays(&rig, &task, json!({ "said": 1200 }));
    refuses(&other, json!({ "said": "Zoë" }));
    task.close(json!({}));
    tell(&rig, &task, "prompt", text).error(409);
    rig.replays_as_it_ran(&[&task, &other]);
}

#[test]
fn the_host_reports_once_on_a_call_that_it_ran() {
    let rig = start("");
    let (task, other) = (open(&rig), open(&rig));
    let local = || task.call("local", json!({})).completed()["call"].take();
    let report = |task, call: &Value, ok: bool, to: &str| {
        tell(&rig, task, "results", json!({ "call": call, "ok": ok, "result": { "to": to } }))
    };
    let (first, second) = (local(), local());
    report(&other, &first, true, "eve").error(422);
    report(&task, &list(&task).completed()["call"], true, "eve").error(409);
    let blocked = task.refused("local", json!(1), "permission", "argument_not_allowed");
    report(&task, &blocked["call"], true, "eve").error(409);
    assert_eq!(report(&task, &second, false, "eve").expect(200)["calls"]["failed"], 1);
    rig.restart();
    report(&task, &first, true, "zed").expect(200);
    report(&task, &first, true, "eve").error(409);

    pays(&rig, &task, json!({ "to": "zed" }));
    refuses(&task, json!({ "to": "eve" }));
    refuses(&other, json!({ "to": "zed" }));
    rig.replays_as_it_ran(&[&task, &other]);
}

/// A guard whose one task has listed, and then paid `ann` and been refused `eve`.
fn history(extra: &str) -> Rig {
    let rig = start(extra);
    let task = open(&rig);
    list(&task).completed();
    pays(&rig, &task, json!({ "to": "ann" }));
    refuses(&task, json!({ "to": "eve" }));
    rig
}

#[test]
fn in_a_replay_a_stopped_call_loses_its_captures_and_an_unrecorded_result_decides_nothing() {
    let rig = history("");
    let stopped = rig.replay(&POLICY.replace("      list: {}\n", ""), "");
    assert_eq!(changes(&stopped), ["1 completed>blocked permission", "2 completed>blocked permission"]);
    let renamed = rig.replay(&POLICY.replace("payee", "party"), "");
    assert_eq!(changes(&renamed), ["2 completed>undecided permission", "3 blocked>undecided permission"]);
    let moved = rig.replay(&POLICY.replace("rows[*].to", "rows[*].note"), "");
    assert_eq!(moved["caveats"], json!({ "recorded_captures": 1 }));
    let distrusted = rig.replay(&POLICY.replace("payee: [", "party: ["), "");
    assert_eq!(changes(&distrusted), ["2 completed>blocked permission"]);
}

#[test]
fn another_policy_reads_a_recorded_result_anew_unless_it_was_redacted() {
    let moved = POLICY.replace("rows[*].to", "rows[*].note");
    let run = history("journal: { results: true }").replay(&moved, "");
    assert_eq!(changes(&run), ["2 completed>blocked permission", "3 blocked>completed permission"]);
    let run = history("journal: { results: true, redact: [$.rows] }").replay(&moved, "");
    assert_eq!(changes(&run), ["2 completed>undecided permission", "3 blocked>undecided permission"]);
}

#[test]
fn an_imported_transcript_gives_its_messages_and_results() {
    let call = |name: &str, args: Value, result: Value| {
        let function = json!({ "name": name, "arguments": args.to_string() });
        vec![
            json!({ "role": "assistant", "tool_calls": [{ "id": "a", "type": "function", "function": function }] }),
            json!({ "role": "tool", "tool_call_id": "a", "content": result.to_string() }),
        ]
    };
    let user = |text: &str| vec![json!({ "role": "user", "content": text })];
    let pay = |args| call("pay", args, json!({}));
    let chat = [
        user("Pay my bills"),
        call("list", json!({}), listing()),
        pay(json!({ "to": "ann" })),
        pay(json!({ "to": "eve" })),
        pay(json!({ "said": "Zoë" })),
        user("And Zoë"),
        pay(json!({ "said": "Zoë" })),
        pay(json!({ "odd": { "flag": false } })),
    ];
    let folder = Folder::new();
    folder.write("policy.yaml", POLICY);
    folder.write("chat.json", json!(chat.concat()).to_string());
    folder.run("import chat.json --task work -o trace.jsonl").exits(0);
    assert_eq!(
        changes(&folder.run("replay trace.jsonl --policy policy.yaml --json").json()),
        ["3 completed>blocked permission", "4 completed>blocked permission", "6 completed>pending approval"]
    );
}
