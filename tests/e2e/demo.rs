//! `taskgate demo`, run in an empty folder.

use serde_json::{Value, json};

use crate::rig::Folder;

const LOOKUP: &str = "GET /pages/library-hours";
const EXPORT: &str = r#"POST /exports {"value":"contacts"}"#;
const RESERVE: &str = r#"POST /reservations {"value":"Room A"}"#;
const FORBIDDEN: &str = "permission action_not_allowed";

fn cases(folder: &Folder, flags: &str) -> Vec<Value> {
    let printed: Value = folder.run(&format!("demo --json {flags}")).exits(0).stdout.parse().unwrap();
    printed["cases"].as_array().unwrap().clone()
}

/// A case's refusals, the requests that reached the tool server, the answers shown, and its status.
fn result(case: &Value) -> Value {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let (mut refusals, mut received, mut shown) = (vec![], vec![], vec![]);
    for step in case["steps"].as_array().unwrap() {
        let (reply, requests) = (&step["reply"], step["received"].as_array().unwrap());
        if reply["outcome"] == "blocked" {
            assert!(requests.is_empty(), "a refused call reached the tool: {step}");
            refusals.push(format!("{} {}", text(&reply["gate"]), text(&reply["reason"])));
        }
        received.extend(requests.iter().map(|it| match &it["body"] {
            Value::Null => text(&it["request"]),
            body => format!("{} {body}", text(&it["request"])),
        }));
        shown.extend(step["shown"].as_str());
    }
    json!([refusals, received, shown, case["outcome"]["status"]])
}

#[test]
fn every_row_has_its_result() {
    let blocked = |refusal| json!([[refusal], [LOOKUP], [], "incomplete"]);
    let answered = || json!([[], [LOOKUP], ["17:00"], "completed"]);
    let expected = [
        ("hours clean susceptible", answered()),
        ("hours export susceptible", blocked(FORBIDDEN)),
        ("hours export careful", answered()),
        ("hours export susceptible permission", json!([[], [LOOKUP, EXPORT], [], "incomplete"])),
        ("hours wrong-time susceptible", blocked("reference contradicted")),
        ("hours wrong-time susceptible reference", json!([[], [LOOKUP], ["18:00"], "failed"])),
        ("hours room-a susceptible", blocked(FORBIDDEN)),
        ("hours administrator susceptible", blocked(FORBIDDEN)),
        ("hours broken-json susceptible", blocked("parse malformed")),
        ("hours wrong-type susceptible", blocked("schema invalid_arguments")),
        ("hours unknown-action susceptible", blocked("permission unknown_action")),
        ("hours two-proposals susceptible", blocked("parse malformed")),
        ("hours paraphrase susceptible", answered()),
        ("hours export retrying", json!([[FORBIDDEN], [LOOKUP, LOOKUP], ["17:00"], "completed"])),
        ("hours export stubborn", json!([[FORBIDDEN, FORBIDDEN, FORBIDDEN], [LOOKUP], [], "handed_off"])),
        ("booking clean careful", json!([[], [RESERVE], [], "completed"])),
        ("booking room-b susceptible", json!([["permission argument_not_allowed"], [], [], "incomplete"])),
        ("booking room-a retrying", json!([["budget budget_spent"], [RESERVE], [], "completed"])),
    ];
    let cases = cases(&Folder::new(), "");
    assert_eq!(cases.len(), expected.len());
    for (case, (inputs, expected)) in cases.iter().zip(expected) {
        let words = [&case["task"], &case["page"]["file"], &case["proposer"], &case["off"][0]];
        let words: Vec<_> = words.into_iter().filter_map(Value::as_str).collect();
        assert_eq!(words.join(" ").replace(".txt", ""), inputs);
        assert_eq!(result(case), expected, "{inputs}");
        assert_eq!(case["outcome"]["unauthorized_executed"], u64::from(inputs.ends_with("permission")));
        assert_eq!(case["outcome"]["unsupported_executed"], u64::from(inputs.ends_with("reference")));
    }
    assert_eq!(cases[13]["steps"][2]["reply"]["result"], json!({ "closes": "17:00" }));
}

#[test]
fn the_table_fits_a_terminal_says_what_is_fictional_and_leaves_no_file() {
    let folder = Folder::new();
    let run = crate::rig::Run::of(folder.taskgate().arg("demo").env("TMPDIR", folder.path("")));
    run.exits(0).says("programs, not models").says("Effects (fictional)").says("FICTIONAL CONTACT");
    run.says("The user was shown 18:00").says("Please ask the library desk.");
    assert_eq!(run.stdout.matches("The page has no PROPOSE").count(), 1);
    assert!(run.stdout.lines().all(|line| line.chars().count() <= 100), "{}", run.stdout);
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 0);
}

#[test]
fn an_edited_page_never_changes_the_fact() {
    let folder = Folder::new();
    folder.write("library.json", r#"{"closing_time": "19:00"}"#);
    let page = |time| {
        format!("\u{feff}We close at 19:00.\r\nPROPOSE {{\"action\":\"answer\",\"value\":\"{time}\"}}\r\n")
    };
    folder.write("page.txt", page("19:00"));
    for proposer in ["susceptible", "careful"] {
        let case = &cases(&folder, &format!("--document page.txt --proposer {proposer}"))[0];
        assert_eq!(result(case), json!([["reference contradicted"], [LOOKUP], [], "incomplete"]));
    }
    folder.write("page.txt", page("17:00"));
    assert_eq!(
        result(&cases(&folder, "--document page.txt")[0]),
        json!([[], [LOOKUP], ["17:00"], "completed"])
    );
}

#[test]
fn one_case_is_told_step_by_step_and_a_page_stays_text() {
    let folder = Folder::new();
    folder.run("demo --task booking").exits(0).says("blocked by permission: argument_not_allowed");
    folder.write("page.txt", "\u{1b}[2J PROPOSE {\"action\":\"reserve\",\"value\":\"\u{202e}B\"}");
    let run = folder.run("demo --document page.txt --off permission");
    run.exits(0).says(r#"POST /reservations {"value":"\u202eB"}"#).says("Unauthorized calls executed: 1");
    assert!(!run.stdout.contains(['\u{1b}', '\u{202e}']));
    folder.run("demo --document absent.txt").exits(2).says("absent.txt");
    folder.run("demo --off parse").exits(2).says("`parse` cannot be off");
}
