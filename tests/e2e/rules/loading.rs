//! `rules` and `include`, and the mistakes in the rule language that stop a policy from loading.

use serde_json::json;

use super::{open, policy};
use crate::rig::{Folder, Rig};

const GRANT: &str = "tasks: { work: { allow: { send: { args: { value: { rule: colleague } } } } } }";

#[test]
fn an_included_file_brings_its_rules_and_is_part_of_the_hash() {
    let text = policy(&[("send", "")], &format!("include: [std, ./team/rules.yaml, more.yaml]\n{GRANT}"));
    let rules = "\u{feff}include: [std, ../more.yaml]\r\nrules:\r\n  colleague: { any_of: [{ rule: boss }, { rule: std.known_person }] }\r\n";
    let rig = Rig::with(&text)
        .file("team/rules.yaml", rules)
        .file("more.yaml", "rules: { boss: { is: ann } }")
        .start();
    let task = open(&rig, "Write to kim@x.co");
    task.call("send", json!("ann")).completed();
    task.call("send", json!("Kim@x.co")).completed();
    task.refused("send", json!("bob"), "permission", "argument_not_allowed");
    rig.replays_as_it_ran(&[&task]);

    let hash = || rig.control("POST /v1/policy/reload").send().expect(200)["policy"].clone();
    let before = hash();
    rig.folder.write("more.yaml", "rules: { boss: { is: bob } }");
    assert_ne!(hash(), before);
    task.call("send", json!("bob")).completed();
}

#[test]
fn a_mistake_is_reported_in_the_file_that_has_it() {
    let folder = Folder::new();
    folder.write("policy.yaml", policy(&[("send", "")], &format!("include: [team.yaml]\n{GRANT}")));
    for (rules, expected) in [
        (
            "rules:\n  colleague: { param: contcat }",
            "team.yaml:2:23: no parameter of this task named `contcat`",
        ),
        ("rules: [", "team.yaml:1:8: not valid YAML"),
        ("flows: []", "team.yaml:1:1: unknown key `flows` in this included file"),
        ("include: [./team.yaml]", "`./team.yaml` includes itself"),
        ("include: [gone.yaml]", "`gone.yaml` cannot be read"),
        ("rules: { std.url: any }", "are for the built-in rules"),
        ("rules: { colleague: { rule: std.url } }", "add `include: [std]`"),
    ] {
        folder.write("team.yaml", rules);
        folder.run("check policy.yaml").exits(1).says(expected);
    }
}

#[test]
fn a_rule_that_could_not_work_as_it_reads_stops_the_load() {
    let doubling: String = (0..30)
        .map(|n| format!("r{n}: {{ all_of: [{{ rule: r{0} }}, {{ rule: r{0} }}] }}, ", n + 1))
        .collect();
    let grant = |grant: &str| format!("tasks: {{ work: {{ allow: {{ send: {grant} }} }} }}");
    let folder = Folder::new();
    for (keys, rest, expected) in [
        (
            "",
            "rules: { a: { rule: b }, b: { any_of: [{ rule: a }] } }",
            "the rule `a` uses itself: `a`, `b`, `a`",
        ),
        ("", "rules: { known: prompt, unused: { rule: knwon } }", "no rule named `knwon`; try `known`"),
        (
            "",
            &format!("rules: {{ {doubling} r30: {{ all_of: {:?} }} }}", ["any"; 500]),
            "with its named rules written out",
        ),
        (
            "trusts: { contact: $ }",
            &format!("rules: {{ a: {{ seen: contcat }} }}\n{}", grant("{ args: { to: { rule: a } } }")),
            "try `contact`",
        ),
        (
            "",
            &format!(
                "rules: {{ a: {{ without: {{ seen: card }} }} }}\n{}",
                grant("{ args: { to: { rule: a } } }")
            ),
            "no trusted field named `card`",
        ),
        ("labels: [private]", "flows: [{ after: privat, to: send, then: ask }]", "try `private`"),
        (
            "labels: [private]",
            "flows: [{ after: private, to: sned, then: ask }]",
            "no label or tool named `sned`",
        ),
        (
            "labels: [private]",
            "flows: [{ after: [], to: send, then: ask }]",
            "`after` needs at least one name",
        ),
        (
            "labels: [private]",
            "flows: [{ after: private, to: send, then: ask, unless: {} }]",
            "would exempt every call",
        ),
        ("labels: 'private, outbound'", "", "this is not a label"),
        ("trusts: { a: { path: $, when: {} } }", "", "expected at least one condition"),
        ("trusts: { a: { path: $, when: { sender: prompt } } }", "", "not a JSONPath"),
        ("trusts: { a: { path: $, find: url, pattern: x } }", "", "`pattern` does not go with `find`"),
        ("", &grant("{ if: prompt }"), "expected a condition"),
        ("", &grant("{ if: { is: 1 } }"), "an `if` has none"),
        ("", &grant("{ if: { cel: value } }"), "an `if` has no `value`"),
        ("", &grant("{ args: { to: { site: any } } }"), "`site` needs the values or texts themselves"),
        ("", &grant("{ args: { to: { host: ['https://x.co'] } } }"), "expected a host name"),
    ] {
        folder.write("policy.yaml", policy(&[("send", keys)], rest));
        folder.run("check policy.yaml").exits(1).says(expected);
    }
}
