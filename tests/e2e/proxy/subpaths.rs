//! Routes with a `{name*}`, and the size of a refusal under a large policy.

use serde_json::json;

use super::rest;
use crate::rig::Rig;

const POLICY: &str = r#"
version: 1
upstreams: { git: { http: "${TOOL_URL}" } }
tools:
  read: { upstream: git, request: "GET /repos/{repo}/contents/{path*}" }
  secrets: { upstream: git, request: "GET /repos/{repo}/contents/.secrets/{name}" }
  keys: { upstream: git, request: "GET /repos/{repo}/contents/{path*}/keys" }
  history: { upstream: git, request: "GET /repos/{repo}/contents/{path*}/log/{page}" }
  cancel: { upstream: git, request: "POST /v1/{name*}:cancel" }
tasks:
  t: { max_blocked: none, allow: { read: { args: any }, history: { args: any }, cancel: { args: any } } }
"#;

#[test]
fn a_subpath_is_one_argument_and_keeps_its_slashes() {
    let rig = Rig::with(POLICY).start();
    let task = rig.open("t");
    for (line, action, args) in [
        ("GET /repos/r/contents/a", "read", json!({"repo": "r", "path": "a"})),
        (
            "GET /repos/r/contents/src/.x/a%20%3F%23%25..rs",
            "read",
            json!({"repo": "r", "path": "src/.x/a ?#%..rs"}),
        ),
        (
            "GET /repos/r/contents/src/log/a/log/2",
            "history",
            json!({"repo": "r", "path": "src/log/a", "page": "2"}),
        ),
        ("POST /v1/jobs/7:cancel", "cancel", json!({"name": "jobs/7"})),
    ] {
        rest(&rig, &task, &line.replace(" /", " /git/")).send().expect(200);
        assert_eq!(
            rig.folder.events("call").pop().unwrap()["proposal"],
            json!({"action": action, "args": args})
        );
        task.call(action, args).completed();
        assert!(rig.tool.lines().ends_with(&[line.to_owned(), line.to_owned()]), "{:?}", rig.tool.lines());
    }
    // Some clients encode the slashes of such a value. The API gets the segments that were checked.
    rest(&rig, &task, "GET /git/repos/r/contents/src%2Fa.rs").send().expect(200);
    assert_eq!(rig.tool.last().line, "GET /repos/r/contents/src/a.rs");
}

#[test]
fn a_subpath_cannot_leave_its_route() {
    let rig = Rig::with(POLICY).start();
    let task = rig.open("t");
    let outside = [
        "",
        "/a",
        "a/",
        "a//b",
        "..",
        "a/../b",
        "a/./b",
        "a/..;x/b",
        "a/.. /b",
        "a/.../b",
        "a\\..\\b",
        "a/%2e%2E/b",
        "..%2fb",
        "a%5Cb",
        "a/\u{ff0e}\u{ff0e}/b",
        "a\u{ff0f}b",
        "a\0",
        "a%00",
        "a\r\nb",
    ];
    for path in outside.into_iter().chain([".secrets/token", "a/keys", "a/log/2"]) {
        task.refused("read", json!({"repo": "r", "path": path}), "schema", "invalid_arguments");
    }
    for (path, gate, reason) in [
        ("a/../b", "parse", "malformed"),
        ("a/%2e%2e/b", "parse", "malformed"),
        ("a%2F..%2Fb", "schema", "invalid_arguments"),
        ("a/%252e%252e/b", "schema", "invalid_arguments"),
        ("a//b", "schema", "invalid_arguments"),
        ("a%2Fkeys", "schema", "invalid_arguments"),
        ("a/b/keys", "permission", "action_not_allowed"),
        (".secrets/token", "permission", "action_not_allowed"),
        ("", "permission", "unknown_action"),
    ] {
        task.refused_request(rest(&rig, &task, &format!("GET /git/repos/r/contents/{path}")), gate, reason);
    }
    assert_eq!(rig.tool.count(), 0);
}

#[test]
fn a_plain_value_cannot_make_the_path_of_another_tool() {
    let tools = r#"tools:
  order: { upstream: git, request: "GET /orders/{id}" }
  export: { upstream: git, request: "GET /orders/export" }
  invoice: { upstream: git, request: "GET /orders/{id}.pdf" }
"#;
    let policy = POLICY.replace("tools:\n", tools).replace("allow: {", "allow: { order: { args: any },");
    let rig = Rig::with(&policy).start();
    let task = rig.open("t");
    for id in ["export", "7.pdf"] {
        task.refused("order", json!({ "id": id }), "schema", "invalid_arguments");
    }
    task.call("order", json!({ "id": "exports" })).completed();
    assert_eq!(rig.tool.lines(), ["GET /orders/exports"]);
}

#[test]
fn a_refusal_lists_only_the_first_of_many_actions() {
    let tools: String =
        (0..600).map(|n| format!("  get_record_{n}: {{ upstream: git, request: GET /{n} }}\n")).collect();
    let policy =
        POLICY.replace("tools:\n", &format!("tools:\n{tools}")).replace("allow: {", "allow: { get_*: {},");
    let rig = Rig::with(&policy).start();
    let refusal = rest(&rig, &rig.open("t"), "GET /git/nothing").send().expect(403);
    assert_eq!((refusal["allowed"].as_array().unwrap().len(), &refusal["allowed_total"]), (50, &json!(603)));
    assert!(refusal["reason"] == "unknown_action" && refusal.to_string().len() < 1500, "{refusal}");
}
