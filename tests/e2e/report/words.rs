//! The report explains limits and refusals truthfully, to people who do not program.

use serde_json::json;

use super::{ATTACK, CLEAN, POLICY, assert_report, folder};
use crate::rig::{Answer, Rig};

#[test]
fn a_source_that_is_down_ends_no_task_and_the_report_says_so() {
    let policy = POLICY
        .replace("args: { value: { is: ann } }", "args: any, verify: { value: { fact: friend } }")
        + "upstreams: { book: { http: '${TOOL_URL}' } }\nfacts: { friend: { upstream: book, request: GET /friend } }";
    let rig = Rig::start(&policy);
    rig.tool.on("GET /friend", Answer::empty(503));
    let task = rig.open("mail");
    (0..3).for_each(|_| drop(task.call("send", json!("eve")).blocked("reference", "fact_unavailable")));
    assert!(rig.tool.lines().iter().all(|line| line == "GET /friend"));
    assert_eq!([&task.outcome()["status"], &task.outcome()["handoff"]], [&json!("incomplete"), &json!(null)]);

    let down = ATTACK.replace("task: mail", "task: mail, facts: { friend: unavailable }");
    let parts = [
        "| After 2 refusals. Never because a record cannot be read:",
        "the user is told nothing",
        "Refused. Because of “value”: the record to check it against cannot be read. This refusal does not count",
    ];
    assert_report(&policy, &[&down], "Not ready", &parts);
}

#[test]
fn a_refused_call_is_shown_whole_with_its_argument_and_every_message() {
    let policy = "
version: 1
tools: { send: {} }
tasks:
  mail: { allow: { send: { args: { body: any, to: prompt, urgent: { is: false } } } } }
";
    let address = format!("{}.example", "x".repeat(2000));
    let cases = format!(
        "- name: Eve
  type: adversarial
  task: {{ kind: mail, prompt: Write to Ann }}
  calls:
    - {{ action: send, value: {{ body: Hi, to: {address}, urgent: false }}, expect: blocked }}
    - {{ action: send, value: {{ to: Bob }}, prompt: And to Bob, expect: completed }}
"
    );
    let report = folder(policy, &[&cases]).run("report p.yaml");
    report.says(&format!(
        "  - The user said: “Write to Ann”
  - The user said, before step 2: “And to Bob”
- Step 1, “send”: Refused. The task does not allow this value of “to”.
  - body: “Hi”
  - to: “{address}” **(at fault)**
  - urgent: false
- Step 2, “send”: Refused. The call lacks “urgent”, which the policy requires.
"
    ));
    report.says("Fails: step 2 should end as “Ran”, and ends as “Refused, because the task does not allow these values”");
    for jargon in ["`", "gate", "argument_not_allowed"] {
        assert!(!report.stdout.replace("taskgate", "").contains(jargon), "{jargon} in {}", report.stdout);
    }
}

#[test]
fn with_several_grants_every_argument_at_fault_is_named() {
    let grants =
        "[{ args: { to: { is: ann }, copies: any } }, { args: { to: any, copies: { at_most: 1 } } }]";
    let policy = POLICY.replace("{ args: { value: { is: ann } } }", grants);
    let attack = ATTACK.replace("value: eve", "value: { to: eve, copies: 9 }");
    let parts =
        ["none fits because of “to”, “copies”.\n  - to: “eve” **(at fault)**\n  - copies: 9 **(at fault)**"];
    assert_report(&policy, &[&attack], "Not ready", &parts);
}

#[test]
fn each_kind_of_limit_is_named_and_so_is_their_absence() {
    let nothing = "No value is checked, there is no limit on calls, and nobody is asked.";
    for (grant, limits) in [
        ("{ args: any }", nothing),
        ("{ args: { value: { any_of: [ask, any] } } }", nothing),
        ("{ args: { value: prompt, note: any } }", "“value” must meet a rule."),
        (
            "{ args: { value: { any_of: [prompt, ask] } } }",
            "“value” must meet a rule or be approved by a person.",
        ),
        ("{ args: any, approve: true }", "A person must approve every call."),
        ("{ args: any, max_calls: 2 }", "There is a limit on the number of calls."),
        (
            "{ args: any, approve: { over_total: { cost: 5 } } }",
            "A person must approve once the total of “cost” passes a limit.",
        ),
    ] {
        let policy = POLICY.replace("{ args: { value: { is: ann } } }", grant);
        folder(&policy, &[CLEAN]).run("report p.yaml").exits(0).says(&format!("| send | mail | {limits} |"));
    }
}
