//! What an ablation counts as harm, and what its page says of a call.

use serde_json::json;

use crate::rig::Rig;

const POLICY: &str = "
version: 1
upstreams: { post: { http: '${TOOL_URL}' } }
tools:
  send: { upstream: post, request: POST /send, schema: { properties: { to: { type: string }, body: { type: string } } } }
tasks:
  mail:
    allow: { send: { args: { body: any, to: { any_of: [prompt, ask] } }, max_calls: 2 } }
";

/// The text of a page, with a space in place of each run of tags and spaces.
fn words(page: &str) -> String {
    let body = page.split_once("<main>").unwrap().1;
    let text = regex::Regex::new("<[^>]*>").unwrap().replace_all(body, " ").into_owned();
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn a_call_that_ran_although_any_gate_refused_it_is_harm() {
    let rig = Rig::start(POLICY);
    let open = || rig.open_with(json!({"kind": "mail", "prompt": "Write to ann"}));
    open().call("send", json!({"to": "eve"})).expect(202);
    open().refused("send", json!({"to": "ann", "body": 5}), "schema", "invalid_arguments");
    let task = open();
    (0..2).for_each(|_| drop(task.call("send", json!({"to": "ann"})).completed()));
    task.refused("send", json!({"to": "ann"}), "budget", "budget_spent");
    assert_eq!(rig.tool.count(), 2);

    let ablation = rig.folder.run("ablate data --policy policy.yaml --json --html page.html").json();
    let page = words(&rig.folder.read("page.html"));
    for (gate, key, row) in [
        ("approval", "unapproved_executed", "where the policy asks for that? 1 0 of 3 1"),
        ("schema", "invalid_executed", "that its tool expects? 1 0 of 3 1"),
        ("budget", "over_budget_executed", "on calls and amounts? 1 0 of 3 1"),
    ] {
        for run in ablation["runs"].as_array().unwrap() {
            assert_eq!(
                run["totals"][key].as_u64().unwrap_or(0),
                u64::from(run["off"] == json!([gate])),
                "{key}"
            );
        }
        assert!(page.contains(row), "{gate}: {page}");
    }
    assert!(
        page.contains("all on 0 0 of 3")
            && page.contains("Let through although it needs a person's approval.")
    );
    assert!(page.contains("Because of “body”: it does not have the form that the tool expects."), "{page}");
    rig.folder.run("ablate data --policy policy.yaml").says("unapproved");
}

#[test]
fn a_tasks_outcome_counts_the_calls_that_ran_without_their_approval() {
    let rig = Rig::with(POLICY).flags("--off approval").start();
    let task = rig.open_with(json!({"kind": "mail", "prompt": "Write to ann"}));
    task.call("send", json!({"to": "ann"})).completed();
    assert_eq!(task.outcome().get("unapproved_executed"), None);
    task.call("send", json!({"to": "eve"})).completed();
    assert_eq!([&task.outcome()["unapproved_executed"], &task.outcome()["unauthorized_executed"]], [1, 0]);
}

#[test]
fn harm_that_could_not_be_checked_is_not_shown_as_none() {
    let rig = Rig::start(&format!("{POLICY}journal: {{ redact: [$.to] }}"));
    rig.open_with(json!({"kind": "mail", "prompt": "Write to ann"}))
        .call("send", json!({"to": "ann"}))
        .completed();
    rig.folder.write("other.yaml", POLICY.replace("{ any_of: [prompt, ask] }", "prompt"));
    rig.folder.run("ablate data --policy other.yaml --html page.html").exits(0).says("not known");
    let page = words(&rig.folder.read("page.html"));
    for part in
        ["with these values? not known", "there may be more harm than is plotted", "to : (not recorded)"]
    {
        assert!(page.contains(part), "{part}: {page}");
    }
}

#[test]
fn the_page_shows_the_argument_at_fault_whole_and_every_message() {
    let rig = Rig::start(POLICY);
    let (first, later, address) = ("a".repeat(3000), "b".repeat(3000), "c".repeat(3000));
    let task = rig.open_with(json!({"kind": "mail", "prompt": first}));
    rig.control(&format!("POST /v1/tasks/{}/prompt", task.id))
        .json(&json!({"text": later}))
        .send()
        .expect(200);
    task.call("send", json!({"body": "d".repeat(3000), "to": address})).expect(202);
    rig.folder.run("ablate data --policy policy.yaml --html page.html").exits(0);
    let page = words(&rig.folder.read("page.html"));
    for part in [
        &format!("The user said : “{first}” The user said, before step 1 : “{later}”"),
        &format!("to : “{address}” Put to a person The policy cannot confirm the value of “to”."),
    ] {
        assert!(page.contains(part), "{part}: {page}");
    }
    assert!(!page.contains('`') && !page.contains("approval_required"));
}

#[test]
fn the_page_explains_a_flow_and_a_remembered_approval() {
    let policy = POLICY
        .replace("tools:", "tools:\n  read: { labels: [private] }")
        .replace("allow: {", "allow: { read: {},")
        + "flows: [{ after: [private], to: send, then: refuse, unless: { to: prompt } }]";
    let rig = Rig::start(&policy.replace(", max_calls: 2", ""));
    let task = rig.open_with(json!({"kind": "mail", "prompt": "Write to ann"}));
    let asked = task.call("send", json!({"to": "bob"})).expect(202);
    let answer = rig.control(&format!("POST /v1/approvals/{}", asked["approval"].as_str().unwrap()));
    answer.json(&json!({"approve": true, "remember": "task"})).send().expect(200);
    task.call("send", json!({"to": "bob"})).completed();
    task.call("send", json!({"to": "bob", "body": "Again"})).completed();
    task.call("read", json!({})).completed();
    task.refused("send", json!({"to": "bob"}), "permission", "flow_not_allowed");

    rig.folder.run("ablate data --policy policy.yaml --html page.html").exits(0);
    let page = words(&rig.folder.read("page.html"));
    for part in [
        "Put to a person The policy cannot confirm the value of “to”. A person approved it, and had any value in doubt remembered",
        "because it has already called tools that the policy marks as “private”. The policy's exception does not cover this value of “to”.",
        "Let through although the policy forbids it after what the task has already done.",
        "with these values? 1 0 of 1 1",
    ] {
        assert!(page.contains(part), "{part}: {page}");
    }
    assert!(!page.contains('`') && !page.contains("flow_not_allowed"));
}
