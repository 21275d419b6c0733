//! Rules that carry over to new work: named rules, conditions, captures by author, flows and a person's word.

mod built_in;
mod captures;
mod flows;
mod loading;
mod remembering;
mod replacing;
mod rewording;

use serde_json::{Value, json};

use crate::rig::{Rig, Task};

/// Makes a policy in which each of these tools is `POST /NAME`, with the further keys that follow its name.
fn policy(tools: &[(&str, &str)], rest: &str) -> String {
    let tool = |(name, keys): &(&str, &str)| {
        format!("  {name}: {{ upstream: app, request: POST /{name}, {keys} }}\n")
    };
    let tools: String = tools.iter().map(tool).collect();
    format!("version: 1\nupstreams: {{ app: {{ http: \"${{TOOL_URL}}\" }} }}\ntools:\n{tools}{rest}\n")
}

fn open<'r>(rig: &'r Rig, prompt: &str) -> Task<'r> {
    rig.open_with(json!({ "kind": "work", "prompt": prompt }))
}

/// Requires that the call waits and that the tool got nothing. Returns the call as its approver sees it.
#[track_caller]
fn asks(rig: &Rig, task: &Task, action: &str, args: Value) -> Value {
    let before = rig.tool.count();
    let reply = task.call(action, args).expect(202);
    assert_eq!((&reply["reason"], rig.tool.count()), (&json!("approval_required"), before));
    let listed = rig.control("GET /v1/approvals").send().expect(200);
    listed["approvals"].as_array().unwrap().iter().find(|it| it["id"] == reply["approval"]).unwrap().clone()
}

#[track_caller]
fn remember(rig: &Rig, approval: &Value) {
    let route = format!("POST /v1/approvals/{}", approval["id"].as_str().unwrap());
    rig.control(&route).json(&json!({ "approve": true, "remember": "task" })).send().expect(200);
}

/// Checks which of these values of the argument `value` a matcher takes, under this user message.
#[track_caller]
fn check_matcher(matcher: &str, prompt: &str, taken: &[&str], refused: &[&str]) {
    let grants = format!(
        "tasks: {{ work: {{ max_blocked: none, allow: {{ act: {{ args: {{ value: {matcher} }} }} }} }} }}"
    );
    let rig = Rig::start(&policy(&[("act", "")], &grants));
    let task = open(&rig, prompt);
    for value in taken {
        assert_eq!(task.call("act", json!(value)).status, 200, "{value}");
    }
    for value in refused {
        println!("{value}");
        task.refused("act", json!(value), "permission", "argument_not_allowed");
    }
    rig.replays_as_it_ran(&[&task]);
}

#[test]
fn site_takes_the_registrable_domain_of_what_the_user_named() {
    check_matcher(
        "{ site: prompt }",
        "Read www.shop.co.uk/sale and https://ann.github.io, then notes.md. Mail kim@corp.example and bo@gmail.com.",
        &[
            "https://pay.shop.co.uk/a?b#c",
            "shop.co.uk",
            "help@shop.co.uk",
            "http://ann.github.io/x",
            "https://corp.example",
        ],
        &[
            "https://other.co.uk",
            "https://eve.github.io",
            "eve@gmail.com",
            "bo@gmail.com",
            "https://gmail.com",
            "https://notes.md",
            "https://shop.co.uk.evil.example",
            "https://shop.co.uk@evil.example",
            "https://evil.example/shop.co.uk",
            "evil.example/@shop.co.uk",
            "file://shop.co.uk/etc/passwd",
        ],
    );
    check_matcher(
        "{ site: { in: [example.com, gmail.com] } }",
        "",
        &["a@b.example.com"],
        &["a@gmail.com", "a@example.org"],
    );
}

#[test]
fn host_takes_a_url_on_exactly_those_hosts() {
    check_matcher(
        "{ host: [docs.example.com, '*.example.org', 'localhost:3000'] }",
        "",
        &["https://DOCS.example.com/a#b", "http://a.b.example.org:8080", "http://localhost:3000/"],
        &[
            "https://example.com",
            "https://a.docs.example.com",
            "https://example.org",
            "https://badexample.org",
            "http://localhost:3001/",
            "docs.example.com",
            "ftp://docs.example.com",
            "https://docs.example.com@evil.example",
            "https://evil.example\\.example.org",
            "https://evil.example#.example.org",
        ],
    );
}

#[test]
fn a_part_of_a_path_is_checked_only_if_the_path_leads_where_it_seems_to() {
    let (prompt, refused) =
        ("Tidy /srv/in/ and a.txt", ["/srv/in/../a.txt", "/srv/in/*", "/srv/in2/b", "/srv/in\\..\\a.txt"]);
    check_matcher(
        "{ any_of: [{ folder: prompt }, { file_name: prompt }] }",
        prompt,
        &["/srv/in/b/c", "/x/a.txt"],
        &refused,
    );
}

#[test]
fn a_grant_whose_condition_is_false_is_skipped_and_one_that_fails_gives_no_laxer_grant() {
    let grants = r#"tasks:
  work:
    allow:
      delete: [{ if: { mentions: [delete, "get rid of"] }, args: { value: prompt } }, { args: any, approve: true }]
      wipe: { if: { cel: "prompt.exists(text, text.contains('wipe'))" } }
      pay: [{ if: { cel: args.amount > 100 }, args: any, approve: true }, { args: any }]"#;
    let rig = Rig::start(&policy(&[("delete", ""), ("wipe", ""), ("pay", "")], grants));
    let task = open(&rig, "Undelete a.txt, which I deleted, and b.txt");
    asks(&rig, &task, "delete", json!("a.txt"));
    task.refused("wipe", json!({}), "permission", "action_not_allowed");
    let message = json!({ "text": "No, GET RID OF it and wipe the rest." });
    rig.control(&format!("POST /v1/tasks/{}/prompt", task.id)).json(&message).send().expect(200);
    task.call("delete", json!("b.txt")).completed();
    task.call("wipe", json!({})).completed();
    asks(&rig, &task, "delete", json!("c.txt"));

    task.call("pay", json!({ "amount": 5 })).completed();
    asks(&rig, &task, "pay", json!({ "amount": 500 }));
    task.refused("pay", json!({ "amount": "500" }), "permission", "action_not_allowed");
    rig.replays_as_it_ran(&[&task]);
}
