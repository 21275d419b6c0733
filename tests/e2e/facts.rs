//! Facts from every source, and each reason why one cannot be used.

mod tables;

use std::fs;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::rig::{Answer, DeadPort, Latch, Rig, Setup, Task, ToolServer};

const POLICY: &str = r#"
version: 1
upstreams:
  tool: { http: "${TOOL_URL}" }
  records:
    http: ${RECORDS_URL:-http://records.invalid}
    headers: { X-Key: records-key }
    timeout: ${RECORDS_TIMEOUT:-30s}
tools:
  claim: { upstream: tool, request: POST /claims }
  other: { upstream: tool, request: POST /other }
facts:
  record: FACT
tasks:
  check:
    params: { branch: { type: string } }
    allow:
      claim:
        args: { value: any, id: { schema: { type: [string, integer] }, optional: true } }
        verify: { value: { fact: record } }
      other: { args: any }
    max_blocked: 100
"#;

fn with_fact(fact: &str) -> Setup {
    Rig::with(&POLICY.replace("FACT", fact))
}

/// A guard, and the server of its own that the fact comes from.
fn with_records(fact: &str) -> (Rig, ToolServer) {
    let records = ToolServer::http();
    records.on("GET", Answer::json(json!({ "closes": "17:00" })));
    (with_fact(fact).env("RECORDS_URL", &records.url()).start(), records)
}

fn open(rig: &Rig) -> Task<'_> {
    open_giving(rig, json!({}))
}

fn open_giving(rig: &Rig, facts: Value) -> Task<'_> {
    rig.open_with(json!({ "kind": "check", "params": { "branch": "north/1" }, "facts": facts }))
}

/// Requires that the fact is `17:00`, and that a refusal does not give it away.
#[track_caller]
fn holds(task: &Task) {
    task.call("claim", json!("17:00")).completed();
    let refusal = task.refused("claim", json!("18:00"), "reference", "contradicted");
    assert!(!refusal.to_string().contains("17:00"), "{refusal}");
}

#[track_caller]
fn unusable(task: &Task, reason: &str) -> Value {
    task.refused("claim", json!("17:00"), "reference", reason)
}

#[test]
fn a_fact_may_be_inline() {
    holds(&open(&with_fact("{ value: '17:00' }").start()));
    holds(&open(&with_fact("{ value: { closes: '17:00' }, path: $.closes }").start()));
}

#[test]
fn json_and_yaml_files_are_read_as_people_save_them() {
    for (name, content) in [
        ("a.json", r#"{"closes": "17:00"}"#),
        ("a.JSON", "\u{feff}{\r\n  \"closes\": \"17:00\"\r\n}\r\n"),
        ("a.yaml", "closes: 17:00\n"),
        ("a.yml", "\u{feff}# Hours\r\ncloses: '17:00'\r\n"),
    ] {
        println!("{name}");
        holds(&open(&with_fact(&format!("{{ file: {name}, path: $.closes }}")).file(name, content).start()));
    }
}

#[test]
fn csv_files_are_read_as_people_save_them() {
    for content in [
        "day,closes\nmon,17:00\ntue,18:00\n",
        "\u{feff}day,closes\r\n\"mon\",\"17:00\"\r\n\r\ntue,18:00\r\n,\r\n",
        "day;closes\nmon;17:00\ntue;18:00",
        "day\tcloses\nmon\t17:00\ntue\t18:00\n",
    ] {
        println!("{content:?}");
        let fact = r#"{ file: hours.csv, path: "$[?@.day == 'mon'].closes" }"#;
        holds(&open(&with_fact(fact).file("hours.csv", content).start()));
    }
}

#[test]
fn a_path_that_selects_many_gives_a_list() {
    let rig =
        with_fact("{ file: staff.csv, path: '$[*].name' }").file("staff.csv", "name\nann\nbob\n").start();
    let task = open(&rig);
    task.call("claim", json!("bob")).completed();
    task.refused("claim", json!("name"), "reference", "contradicted");
}

#[test]
fn where_picks_rows_by_an_argument() {
    let rig = with_fact(r#"{ file: orders.csv, where: { id: "{args.id}" }, path: $.state }"#)
        .file("orders.csv", "id,state\nA1,paid\nB2,open\n")
        .start();
    let task = open(&rig);
    task.call("claim", json!({ "id": "B2", "value": "open" })).completed();
    task.refused("claim", json!({ "id": "B2", "value": "paid" }), "reference", "contradicted");
    for id in [json!("C3"), json!("*"), json!("' || true || '"), Value::Null] {
        task.refused("claim", json!({ "id": id, "value": "paid" }), "reference", "fact_missing");
    }
}

#[test]
fn files_are_found_from_the_policy_and_not_from_the_working_folder() {
    let rig = with_fact("{ value: 0 }")
        .file("conf/policy.yaml", POLICY.replace("FACT", "{ file: a.json }"))
        .file("conf/a.json", r#""17:00""#)
        .file("a.json", r#""18:00""#)
        .without_flags()
        .flags("--policy conf/policy.yaml --data data --listen 127.0.0.1:0 --control 127.0.0.1:0")
        .start();
    holds(&open(&rig));
}

#[test]
fn a_file_is_read_again_when_it_changes() {
    let rig = with_fact("{ file: a.json, path: $.closes }").file("a.json", r#"{"closes": "16:00"}"#).start();
    let task = open(&rig);
    task.call("claim", json!("16:00")).completed();
    for (content, reason) in [
        ("{}", "fact_missing"),
        (r#"{"closes": null}"#, "fact_missing"),
        (r#"{"closes": "17:00"#, "fact_unavailable"),
    ] {
        rig.folder.write("a.json", content);
        unusable(&task, reason);
    }
    fs::remove_file(rig.folder.path("a.json")).unwrap();
    unusable(&task, "fact_unavailable");
    rig.folder.write("a.json", r#"{"closes": "17:00"}"#);
    holds(&task);
}

#[test]
fn a_file_older_than_max_age_is_stale() {
    let rig = with_fact("{ file: a.json, max_age: 1h }").file("a.json", r#""17:00""#).start();
    let age = |minutes: u64| {
        let file = fs::File::options().write(true).open(rig.folder.path("a.json")).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(minutes * 60)).unwrap();
    };
    let task = open(&rig);
    age(61);
    unusable(&task, "fact_stale");
    age(50);
    holds(&task);
}

#[test]
fn a_given_fact_belongs_to_its_task() {
    let rig = with_fact("{ given: true, max_age: 1h }").start();
    let task = open_giving(&rig, json!({ "record": "17:00" }));
    open_giving(&rig, json!({ "record": "18:00" })).call("claim", json!("18:00")).completed();
    holds(&task);
    unusable(&open(&rig), "fact_missing");
    unusable(&open_giving(&rig, json!({ "record": null })), "fact_missing");
    rig.restart();
    holds(&task);
}

#[test]
fn a_given_fact_ages_with_its_task() {
    let rig = with_fact("{ given: true, max_age: 20ms }").start();
    let task = open_giving(&rig, json!({ "record": "17:00" }));
    std::thread::sleep(Duration::from_millis(40));
    unusable(&task, "fact_stale");
}

#[test]
fn sources_must_all_be_there_and_agree() {
    let rig =
        with_fact("{ sources: [{ file: a.json }, { given: true }] }").file("a.json", r#""17:00""#).start();
    holds(&open_giving(&rig, json!({ "record": "17:00" })));
    unusable(&open(&rig), "fact_missing");
    let task = open_giving(&rig, json!({ "record": "18:00" }));
    assert!(!unusable(&task, "fact_disputed").to_string().contains("18:00"));
    task.refused("claim", json!("18:00"), "reference", "fact_disputed");
}

#[test]
fn an_upstream_is_asked_with_the_tasks_parameter_and_its_own_credentials() {
    let (rig, records) =
        with_records(r#"{ upstream: records, request: "GET /b/{params.branch}", path: $.closes }"#);
    let task = open(&rig);
    task.call("other", json!(1)).completed();
    assert_eq!(records.count(), 0, "a call that needs no fact reads none");
    holds(&task);
    assert_eq!(records.last().line, "GET /b/north%2F1");
    assert_eq!(records.last().header("x-key"), Some("records-key"));
}

#[test]
fn a_reply_is_kept_for_max_age_and_for_its_own_parameters() {
    let (rig, records) = with_records(
        r#"{ upstream: records, request: "GET /b/{params.branch}", path: $.closes, max_age: 1h }"#,
    );
    records.on("GET /b/south", Answer::json(json!({ "closes": "18:00" })));
    holds(&open(&rig));
    let south = rig.open_with(json!({ "kind": "check", "params": { "branch": "south" } }));
    south.call("claim", json!("18:00")).completed();
    assert_eq!(records.lines(), ["GET /b/north%2F1", "GET /b/south"]);
}

#[test]
fn a_reply_past_max_age_is_not_used() {
    let (rig, records) =
        with_records("{ upstream: records, request: GET /hours, path: $.closes, max_age: 20ms }");
    let task = open(&rig);
    task.call("claim", json!("17:00")).completed();
    records.on("GET", Answer::json(json!({ "closes": "18:00" })));
    std::thread::sleep(Duration::from_millis(40));
    task.refused("claim", json!("17:00"), "reference", "contradicted");
}

#[test]
fn a_fact_about_an_argument_is_fetched_for_each_call_that_gets_that_far() {
    let (rig, records) =
        with_records(r#"{ upstream: records, request: "GET /b/{args.id}", path: $.closes, max_age: 1h }"#);
    let task = open(&rig);
    for id in [json!(7), json!(7), json!("../admin?x")] {
        task.call("claim", json!({ "id": id, "value": "17:00" })).completed();
    }
    task.refused(
        "claim",
        json!({ "id": 8, "value": "17:00", "extra": 1 }),
        "permission",
        "argument_not_allowed",
    );
    for id in [json!(".."), json!(""), Value::Null] {
        task.refused("claim", json!({ "id": id, "value": "17:00" }), "reference", "fact_missing");
    }
    assert_eq!(records.lines(), ["GET /b/7", "GET /b/7", "GET /b/..%2Fadmin%3Fx"]);
}

#[test]
fn what_an_upstream_lacks_is_missing_and_what_it_cannot_say_is_unavailable() {
    let (rig, records) = with_records("{ upstream: records, request: GET /hours, path: $.closes }");
    let good = || Answer::json(json!({ "closes": "17:00" }));
    for (answer, reason, attempts_left) in [
        (good().status(404), "fact_missing", 99),
        (Answer::json(json!({})), "fact_missing", 99),
        (good().status(500), "fact_unavailable", 100),
        (good().status(403), "fact_unavailable", 100),
        (good().status(302).header("Location", "/elsewhere"), "fact_unavailable", 100),
        (Answer::body("application/json", r#"{"closes": "17:00""#), "fact_unavailable", 100),
        (Answer::raw(""), "fact_unavailable", 100),
    ] {
        records.on("GET", answer);
        assert_eq!(unusable(&open(&rig), reason)["task"]["attempts_left"], attempts_left);
    }
    assert!(records.lines().iter().all(|line| line == "GET /hours"));
    records.on("GET", good());
    holds(&open(&rig));
}

#[test]
fn an_upstream_that_is_down_or_slow_is_unavailable() {
    let (dead, slow, latch) = (DeadPort::new(), ToolServer::http(), Latch::default());
    slow.on("GET", Answer::json(json!("17:00")).after(&latch));
    for url in [dead.url(), slow.url()] {
        let setup = with_fact("{ upstream: records, request: GET /hours }");
        unusable(
            &open(&setup.env("RECORDS_URL", &url).env("RECORDS_TIMEOUT", "100ms").start()),
            "fact_unavailable",
        );
    }
}

#[test]
fn a_slow_fact_holds_up_no_other_call_and_cannot_outlive_its_task() {
    let (rig, records) = with_records("{ upstream: records, request: GET /hours }");
    let latch = Latch::default();
    records.on("GET", Answer::json(json!("17:00")).after(&latch));
    let task = open(&rig);
    let waiting = task.proposal("claim", json!("17:00")).begin();
    records.wait_for_requests(1);
    task.call("other", json!(1)).completed();
    task.close(json!({}));
    latch.release();
    waiting.finish().unwrap().error(401);
    assert_eq!(rig.tool.lines(), ["POST /other"]);
}

#[test]
fn a_fact_that_cannot_be_used_gives_its_reason_in_args_too() {
    let policy = POLICY.replace("FACT", "{ given: true }").replace(
        "other: { args: any }",
        "other: { args: { value: { any_of: [{ is: 0 }, { at_most: { fact: record } }] } } }",
    );
    let rig = Rig::start(&policy);
    let task = open(&rig);
    task.refused("other", json!(5), "permission", "fact_missing");
    task.call("other", json!(0)).completed();

    let refusal = open_giving(&rig, json!({ "record": 4321.5 })).refused(
        "other",
        json!(5000),
        "permission",
        "argument_not_allowed",
    );
    assert!(!refusal.to_string().contains("4321.5"), "{refusal}");
}

#[test]
fn a_large_reply_is_read_unless_its_parsed_form_would_be_huge() {
    let (rig, records) = with_records("{ upstream: records, request: GET /hours, path: $.closes }");
    let padded = |zeros| Answer::json(json!({ "closes": "17:00", "padding": vec![0; zeros] }));
    records.on("GET", padded(50_000));
    holds(&open(&rig));
    records.on("GET", padded(500_000));
    unusable(&open(&rig), "fact_unavailable");
    assert!(rig.log().contains("too many items"));
}
