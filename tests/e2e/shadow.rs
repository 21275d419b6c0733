//! `serve --shadow`, and the filters of `log show` that read what it saw.

use serde_json::{Value, json};

use crate::rig::{Answer, LIBRARY, Latch, Rig};

/// The calls and results that `log show` picks, as `call 1` and `result 1`.
fn shown(rig: &Rig, flags: &str) -> Vec<String> {
    let name = |line: &str| {
        let record: Value = line.parse().unwrap();
        let (kind, event) = record["event"].as_object().unwrap().iter().next().unwrap();
        event.get("n").map_or_else(|| kind.clone(), |n| format!("{kind} {n}"))
    };
    rig.folder.run(&format!("log show data --json {flags}")).exits(0).stdout.lines().map(name).collect()
}

#[test]
fn the_agent_sees_no_refusal_no_extraction_and_no_handoff() {
    let policy =
        LIBRARY.replace("library-hours } } }", "library-hours } }, extract: { at: { path: $.at } } }");
    let rig = Rig::with(&policy).flags("--shadow").start();
    let page = json!({ "at": "17:00", "text": "prose" });
    rig.tool.on("", Answer::json(page.clone()));
    let task = rig.open("hours");
    for _ in 0..4 {
        task.refused_request(task.propose().body("text/plain", "hello"), "parse", "no_proposal");
        for (action, value) in [("export", "contacts"), ("lookup", "library-hours")] {
            let mut reply = task.call(action, json!(value)).completed();
            reply.as_object_mut().unwrap().remove("call");
            let standing = json!({ "status": "incomplete", "attempts_left": null });
            assert_eq!(reply, json!({ "outcome": "completed", "result": page, "task": standing }));
        }
    }
    assert_eq!(rig.tool.count(), 8);
    assert_eq!(task.outcome()["unauthorized_executed"], 4);
}

#[test]
fn it_is_loud_and_its_journal_tells_what_enforcing_would_do() {
    let rig = Rig::library_with("").flags("--shadow").start();
    let task = rig.open("hours");
    for (action, value) in [("lookup", "library-hours"), ("export", "contacts"), ("answer", "18:00")] {
        task.call(action, json!(value)).completed();
    }
    assert!(rig.log().contains("SHADOW MODE: the policy is NOT enforced"));
    assert_eq!(rig.log().matches("SHADOW MODE: would have blocked").count(), 2);
    assert_eq!(rig.metric("taskgate_shadow_mode", &[]), 1.0);
    assert_eq!(rig.metric("taskgate_gate_enforced", &[("gate", "permission")]), 0.0);
    assert_eq!(rig.metric("taskgate_unenforced_refusals_total", &[]), 2.0);

    assert_eq!(shown(&rig, "--would-block"), ["call 2", "result 2", "call 3", "result 3"]);
    assert_eq!(shown(&rig, "--would-block --gate reference"), ["call 3", "result 3"]);
    let enforced = rig.folder.run("replay data --policy policy.yaml --json").json();
    assert_eq!(
        [&enforced["changed"][0]["gate"], &enforced["changed"][1]["gate"]],
        ["permission", "reference"]
    );
}

#[test]
fn show_filters_by_task_outcome_gate_and_time() {
    let rig = Rig::library_with("").flags("--off reference").start();
    let (hours, notes, latch) = (rig.open("hours"), rig.open("notes"), Latch::default());
    hours.refused("export", json!("contacts"), "permission", "action_not_allowed");
    rig.tool.on("GET /pages/", Answer::empty(500));
    hours.call("lookup", json!("library-hours")).failed();
    hours.call("answer", json!("18:00")).completed();
    rig.tool.on("POST /notes", Answer::json(json!({})).after(&latch));
    let _under_way = notes.proposal("note", json!("slow")).begin();
    rig.tool.wait_for_requests(2);

    assert_eq!(shown(&rig, &format!("--task {}", notes.id)), ["open", "call 1"]);
    assert_eq!(shown(&rig, "--outcome Blocked,failed"), ["call 1", "call 2", "result 2"]);
    assert_eq!(shown(&rig, "--outcome pending"), ["call 1"]);
    assert_eq!(shown(&rig, "--gate permission"), ["call 1"]);
    assert_eq!(shown(&rig, "--would-block"), ["call 3", "result 3"]);
    assert!(shown(&rig, &format!("--outcome failed --task {}", notes.id)).is_empty());
    rig.folder.run("log show data --outcome failed").says(r#"lookup {"value":"library-hours"}"#).says("500");

    let records = rig.folder.records();
    let at = records.last().unwrap()["at"].as_str().unwrap();
    assert_eq!(shown(&rig, &format!("--since {at}")), ["call 1"]);
    assert_eq!(shown(&rig, &format!("--since 1h --until {at}")).len(), records.len() - 1);
    assert_eq!(shown(&rig, &format!("--until {}", &at[..10])).len(), records.len());
    rig.folder.run("log show data --since 03/04/2026").exits(2).says("a date in UTC");
    rig.folder.run("log show data --since 1h --until 2h").exits(2).says("is not before");
}
