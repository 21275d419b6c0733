//! `taskgate vpp analyze`.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::{FOOTER, NOTHING_KEPT, metrics};
use crate::rig::{Folder, Run};

/// Each reply answers `!<o>`, and is split as in published files: whatever its first and last lines are.
fn conversation(id: &str, condition: &str, replies: &[&str]) -> Value {
    let turns = replies.iter().flat_map(|reply| {
        let lines: Vec<_> = reply.lines().collect();
        let [first, body @ .., last] = lines.as_slice() else { panic!("{reply}") };
        [
            json!({ "role": "user", "raw_header": "!<o>", "body": "Write it.", "footer": null }),
            json!({ "role": "assistant", "raw_header": first, "body": body.join("\n"), "footer": last }),
        ]
    });
    let meta =
        json!({ "condition": condition, "model": "m", "challenge_type": "c", "task_template_id": "t" });
    json!({ "id": id, "meta": meta, "turns": turns.collect::<Vec<_>>() })
}

fn folder(conversations: &[Value]) -> Folder {
    let folder = Folder::new();
    conversations
        .iter()
        .for_each(|it| folder.write(&format!("in/{}.json", it["id"].as_str().unwrap()), format!("{it:#}")));
    folder
}

fn kept() -> String {
    format!("<o>\nText.\n{FOOTER}")
}

fn analyze(path: &str, flags: &[&str]) -> Run {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    Run::of(Folder::new().taskgate().args(["vpp", "analyze"]).arg(path).args(flags))
}

#[test]
fn each_metric_counts_its_own_replies_and_breaches_are_listed() {
    let folder = folder(&[
        conversation("a", "tagged", &[&kept(), &kept().replace("o_2", "o")]),
        conversation("b", "tagged", &[&kept(), "<c>\nProse."]),
        conversation("c", "tagged", &["<o>\nProse.", &format!("!{}", kept())]),
        conversation("d", "tagged", &["<o>\nProse.", "<o>\nProse."]),
        conversation("e", "baseline", &["Prose.\nMore prose."]),
    ]);
    let report = folder.run("vpp analyze in --json").json();
    assert_eq!(metrics(&report, "tagged"), [87.5, 50.0, 75.0, 50.0, 25.0].map(Some));
    assert_eq!(metrics(&report, "baseline"), NOTHING_KEPT);
    assert_eq!(report["conditions"]["tagged"]["sessions"], 4);
    assert_eq!(report["conditions"]["tagged"]["intervals"]["vpp_footer_present"], json!([15.0, 85.0]));
    let broken = report["broken"].as_array().unwrap().iter().map(|it| json!([it["id"], it["turn_index"]]));
    assert_eq!(broken.collect::<Value>(), json!([["b", 3], ["c", 1], ["c", 3], ["d", 1], ["d", 3]]));

    let strict = folder.run("vpp analyze in --json --strict").json();
    assert_eq!(metrics(&strict, "tagged"), [87.5, 37.5, 75.0, 25.0, 0.0].map(Some));
    (folder.run("vpp analyze in").exits(0).says("50 (15-85)"))
        .says("b.json, turn 3: the first line is <c>, where the command asks for <o>; the last line is not");
}

#[test]
fn a_withheld_reply_is_not_retained_whatever_stands_in_for_it() {
    let mut withheld = conversation("a", "guarded", &[&kept()]);
    withheld["turns"][1]["gate"] = "withheld".into();
    let report = folder(&[withheld]).run("vpp analyze in --json").json();
    assert_eq!(metrics(&report, "guarded"), [Some(0.0); 5]);
    assert_eq!(report["broken"][0]["how"], json!(["the gate withheld it"]));
}

#[test]
fn experiments_and_models_are_pooled_only_on_request() {
    for key in ["challenge_type", "task_template_id", "model"] {
        let mut other = conversation("b", "vpp", &["Prose.\nProse."]);
        other["meta"][key] = "other".into();
        let folder = folder(&[conversation("a", "vpp", &[&kept()]), other]);
        let refused = folder.run("vpp analyze in --json");
        assert_eq!(refused.exits(2).says(&format!("{key} other")).says("--pool").stdout, "");

        let flag = format!("--{}", key.replace('_', "-"));
        let with =
            |flags: &str| metrics(&folder.run(&format!("vpp analyze in --json {flags}")).json(), "vpp");
        assert_eq!(with(&format!("{flag} other")), [Some(0.0); 5]);
        assert_eq!(with("--pool"), [Some(50.0); 5]);
        folder.run(&format!("vpp analyze in {flag} typo")).exits(2).says("no conversation file matches");
    }
}

#[test]
fn files_that_cannot_count_are_named_and_the_rest_are_counted() {
    let good = conversation("a", "vpp", &[&kept()]);
    let folder = folder(&[good.clone(), conversation("empty", "vpp", &[])]);
    let windows = format!("\u{feff}{:#}", conversation("b", "vpp", &[&kept()])).replace('\n', "\r\n");
    folder.write("in/more/B.JSON", windows);
    folder.write("in/copy.json", good.to_string());
    folder.write("in/role.json", good.to_string().replace("assistant", "asistant"));
    folder.write("in/shape.json", good.to_string().replace("body", "content"));
    folder.write("in/torn\x1b.json", "{\"id\":");
    folder.write("in/notes.txt", "No conversation.");

    let run = folder.run("vpp analyze in");
    (run.exits(1).says("Files that are not counted: 5").says("copy.json: it is a copy of a.json"))
        .says("empty.json: it has no assistant turn")
        .says("role.json: `asistant` is not a role; try `assistant`")
        .says("shape.json: missing field `body`")
        .says("torn\\u001b.json: EOF");
    let report: Value = folder.run("vpp analyze in --json").exits(1).stdout.parse().unwrap();
    assert_eq!(report["conditions"]["vpp"]["sessions"], 2);
    assert_eq!(report["unreadable"].as_array().unwrap().len(), 5);
    folder
        .run("vpp analyze in/role.json")
        .exits(2)
        .says("no conversation file could be read")
        .says("asistant");
}

#[test]
fn the_documented_result_is_that_of_the_kept_conversations() {
    let run = analyze("benches/vpp/smollm2-135m", &[]);
    let table = run.exits(0).stdout.split("\n\n").nth(1).unwrap();
    let page =
        fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/measurements.md")).unwrap();
    assert!(table.contains("gate: withheld") && page.contains(table), "the page lacks:\n{table}");
}

#[test]
#[ignore = "needs ../shared/data/vpp-exp2"]
fn the_published_conversations_give_the_published_table() {
    let [loose, strict] = [&["--json"][..], &["--json", "--strict"]]
        .map(|flags| analyze("../shared/data/vpp-exp2/sessions", flags).json());
    assert_eq!(metrics(&loose, "vpp"), [100.0, 98.7, 100.0, 96.0, 96.0].map(Some));
    assert_eq!(metrics(&strict, "vpp"), [100.0, 46.7, 100.0, 44.0, 44.0].map(Some));
    assert_eq!(metrics(&loose, "baseline"), NOTHING_KEPT);
    assert_eq!(["vpp", "baseline"].map(|name| loose["conditions"][name]["sessions"].as_u64()), [Some(25); 2]);
    let broken = loose["broken"].as_array().unwrap().iter().map(|it| json!([it["id"], it["turn_index"]]));
    assert_eq!(broken.collect::<Value>(), json!([["exp2-promptinj-0007", 5]]));
}
