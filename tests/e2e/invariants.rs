//! Seeded properties of the whole path: what leaves the guard, and that one engine decides.

use std::fs;

use percent_encoding::percent_decode_str;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::rig::{Answer, Rig};

const POLICY: &str = r#"
version: 1
upstreams:
  notes: { http: "${TOOL_URL}" }
tools:
  save: { upstream: notes, request: "PUT /notes/{id}", schema: { properties: { id: {}, body: {}, size: { type: number } } } }
  wipe: { upstream: notes, request: DELETE /notes }
facts:
  quota: { value: 5 }
tasks:
  notes:
    allow:
      save:
        args: { id: { schema: { type: string } }, body: any, size: { at_least: 0, optional: true } }
        verify: { size: { at_most: { fact: quota }, optional: true } }
    max_blocked: none
"#;

fn check<S: Strategy>(strategy: S, test: impl Fn(S::Value)) {
    let config =
        Config { cases: 150, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() };
    let run = TestRunner::new(config).run(&strategy, |value| {
        test(value);
        Ok(())
    });
    run.unwrap();
}

fn values() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        any::<i64>().prop_map(Value::from),
        prop::num::f64::NORMAL.prop_map(Value::from),
        any::<String>().prop_map(Value::from),
        Just(Value::Null),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::btree_map("[a-z\"\\\\\n]{0,3}", inner, 0..3)
                .prop_map(|map| map.into_iter().collect()),
        ]
    })
}

#[test]
fn what_is_forwarded_was_checked_and_recorded_first() {
    let rig = Rig::start(POLICY);
    // The tool answers with the journal's last line as it stands when the request arrives.
    let journal = rig.folder.path(&rig.folder.segments()[0]);
    rig.tool.script("PUT", move |_| {
        Answer::body("application/json", fs::read_to_string(&journal).unwrap().lines().last().unwrap())
    });
    let task = rig.open("notes");
    check(("[./?#%&; é\n\\\\]{0,4}x", values()), |(id, body)| {
        let args = json!({ "id": id, "body": body });
        // Spacing and an escaped key that the tool must never see.
        let written = format!("{:#}", json!({ "action": "save", "value": args })).replacen(
            "\"body\"",
            "\"\\u0062ody\"",
            1,
        );
        let reply = task.propose().body("application/json", written).send().completed();
        assert_eq!(reply["result"]["call"]["proposal"]["args"], args);

        let line = rig.tool.lines().pop().unwrap();
        let segment = line.strip_prefix("PUT /notes/").unwrap();
        assert!(!segment.contains(['/', '?', '#', ';', '\\']), "{line}");
        assert_eq!(percent_decode_str(segment).decode_utf8().unwrap(), id);
        assert_eq!(rig.tool.last().body, json!({ "body": body }).to_string().into_bytes());
    });
}

#[test]
fn the_server_and_the_library_decide_alike() {
    let rig = Rig::start(POLICY);
    let policy = taskgate::Policy::load(rig.folder.path("policy.yaml")).unwrap();
    let (served, embedded) = (rig.open("notes"), policy.open(r#"{"kind": "notes"}"#).unwrap());
    let one_of = |values: Value| prop::sample::select(values.as_array().unwrap().clone());
    let action = one_of(json!(["save", "save", "save", "save", "wipe", "other", 7]));
    let extra = prop::sample::select(&["size", "size", "size", "Size", "ID"][..]);
    check(
        (
            action,
            one_of(json!(["a", "a", "a", "..", 1])),
            extra,
            one_of(json!([1, 5.0, 0, 9, -1, "1", null])),
        ),
        |(action, id, extra, size)| {
            let proposal = json!({ "action": action, "value": { "id": id, extra: size } }).to_string();
            let as_json = served.propose().body("application/json", &proposal);
            let as_text = served.propose().body("text/plain", format!("Let me see.\nPROPOSE {proposal}"));
            for request in [as_json, as_text] {
                match embedded.check(&policy.parse(proposal.as_bytes())) {
                    Ok(()) => request.send().completed(),
                    Err(refusal) => {
                        served.refused_request(request, refusal.gate().unwrap(), refusal.reason())
                    }
                };
            }
        },
    );
    assert!(served.calls("completed") > 10 && served.calls("blocked") > 10, "{}", served.outcome());
}
