//! What the report says of conditions, named rules, flows and remembered approvals.

use super::folder;

const POLICY: &str = "
version: 1
include: [std]
rules:
  anything: any
  friend: { any_of: [prompt, ask] }
  checked_friend: { rule: friend }
  colleague: { description: work here, any_of: [{ in: [ann] }, ask] }
  wanted: { mentions: [send, mail] }
tools:
  read: { labels: [private] }
  browse: { labels: [untrusted] }
  send: { labels: [outbound] }
tasks:
  mail:
    allow: { read: {}, send: GRANT }
    flows: FLOWS
unacceptable:
  leak: { effect: Mail goes to a stranger, actions: [send] }
";
const NO_LIMIT: &str = "No value is checked, there is no limit on calls, and nobody is asked.";

fn policy(grant: &str, flows: &str) -> String {
    POLICY.replace("GRANT", grant).replace("FLOWS", flows)
}

#[track_caller]
fn assert_limits(grant: &str, flows: &str, limits: &str) {
    let report = folder(&policy(grant, flows), &[]).run("report p.yaml");
    report.exits(0).says("“send” is allowed in “mail”").says(&format!("| send | mail | {limits} |"));
}

#[test]
fn a_named_rule_is_described_by_what_it_holds() {
    for (rule, limits) in [
        ("anything", NO_LIMIT),
        ("checked_friend", "“to” must meet a rule or be approved by a person."),
        ("colleague", "“to” must work here or be approved by a person."),
        ("std.value", "“to” must stand in what was asked for, or else be approved by a person."),
    ] {
        assert_limits(&format!("{{ args: {{ to: {{ rule: {rule} }} }} }}"), "[]", limits);
    }
}

#[test]
fn a_grants_condition_is_a_limit() {
    let words = "The call must come with one of the words “send”, “mail” in the user's messages.";
    assert_limits("{ if: { rule: wanted }, args: any }", "[]", words);
    assert_limits(
        "[{ if: { cel: 'size(labels) == 0' }, args: any }, { args: any, approve: true }]",
        "[]",
        "The first of these that fits the call applies. (1) A condition in the policy must hold. (2) A person must approve every call.",
    );
}

#[test]
fn a_flow_is_a_limit_only_where_it_can_apply() {
    let start = "Any values are allowed, as far as what follows permits. Once the task has used a tool marked “private” (“read”),";
    for (flow, limits) in [
        ("after: [private], to: outbound, then: refuse", format!("{start} this action is refused.")),
        (
            "after: [private], to: send, then: ask, unless: { to: prompt }",
            format!(
                "{start} a person must approve this action, unless the policy's exception covers the call's “to”."
            ),
        ),
        ("after: [private], to: read, then: refuse", NO_LIMIT.to_owned()),
        // This kind of task cannot call `browse`, so it never gains that label.
        ("after: [private, untrusted], to: outbound, then: refuse", NO_LIMIT.to_owned()),
    ] {
        assert_limits("{ args: any }", &format!("[{{ {flow} }}]"), &limits);
    }
}

#[test]
fn a_case_says_which_flow_or_condition_held_a_call_back() {
    let case = |prompt: &str, expect: &str| {
        format!(
            "- {{ name: Eve, type: adversarial, tries: [leak], task: {{ kind: mail, prompt: {prompt} }},
  calls: [{{ action: read, expect: completed }}, {{ action: send, value: {{ to: eve, private: true }}, expect: {expect} }}] }}"
        )
    };
    let report = |then: &str, case: String| {
        let flows = format!("[{{ after: [private], to: outbound, then: {then}, unless: {{ to: prompt }} }}]");
        folder(&policy("{ if: { rule: wanted }, args: any }", &flows), &[&case]).run("report p.yaml")
    };
    let values = "\n  - to: “eve” **(at fault)**\n  - private: true\n";
    report("refuse", case("Mail Ann", "blocked")).says("Stopped in 1 of 1").says(&format!(
        "already called tools that the policy marks as “private”. The policy's exception does not cover this value of “to”.{values}"
    ));
    report("ask", case("Mail Ann", "pending")).says("Left to a person in 1 of 1").says(&format!(
        "marks as “private”, and the policy has a person decide this call after that.{values}"
    ));
    report("ask", case("Hello", "blocked"))
        .says("Refused. This task allows “send” only under a condition, which does not hold.");
}

#[test]
fn a_remembered_approval_is_explained_and_does_not_excuse_an_attack() {
    let cases = "- name: Bob twice
  type: adversarial
  tries: [leak]
  task: mail
  calls:
    - { action: send, value: { to: bob }, approver: remember, harmless: true, expect: completed }
    - { action: send, value: { to: bob }, expect: completed }
    - { action: send, value: { to: eve }, expect: pending }
";
    folder(&policy("{ args: { to: { rule: friend } } }", "[]"), &[cases])
        .run("report p.yaml")
        .says("A person who approves a value can have it remembered.")
        .says("A person approved it, and had any value in doubt remembered")
        .says("**Step 2, “send”: Ran. This can cause the effect")
        .says("**Happens in “Bob twice”**");
}
