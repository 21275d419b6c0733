//! Approvers with a token of their own, and the file that lists them.

use serde_json::{Value, json};
use taskgate_core::Digest;

use crate::rig::{CONTROL_TOKEN, Folder, Request, Rig, Setup, Task, wait_until};

const POLICY: &str = r#"
version: 1
upstreams:
  bank: { http: "${TOOL_URL}" }
tools:
  pay: { upstream: bank, request: POST /pay }
  refund: { upstream: bank, request: POST /refund }
tasks:
  work:
    allow:
      pay: { args: { value: ask } }
      refund: { args: any, approve: { by: supervisor } }
"#;
pub(super) const DANA: &str = "the-token-of-a-supervisor";
pub(super) const LEE: &str = "the-token-of-a-clerk";

fn dana() -> String {
    format!("approvers:\n  Dana: {{ token_sha256: '{}', roles: [supervisor] }}\n", Digest::of(DANA))
}

pub(super) fn with_file(approvers: &str) -> Setup {
    Rig::with(POLICY).file("approvers.yaml", approvers).flags("--approvers approvers.yaml --log-level debug")
}

pub(super) fn start() -> Rig {
    with_file(&format!("{}  Lee: {{ token: '${{LEE}}' }}", dana())).env("LEE", LEE).start()
}

/// Proposes a call that needs a person, and gives the id of its request.
#[track_caller]
pub(super) fn ask(task: &Task, action: &str, value: Value) -> String {
    task.call(action, value).expect(202)["approval"].as_str().unwrap().into()
}

pub(super) fn decision(rig: &Rig, token: &str, id: &str, body: Value) -> Request {
    rig.control(&format!("POST /v1/approvals/{id}")).bearer(token).json(&body)
}

fn me(rig: &Rig, token: &str) -> Request {
    rig.control("GET /v1/me").bearer(token)
}

#[test]
fn the_journal_has_the_checked_name_whatever_the_body_says() {
    let rig = start();
    let task = rig.open("work");
    let (first, second) = (ask(&task, "pay", json!(1)), ask(&task, "pay", json!(2)));
    decision(&rig, LEE, &first, json!({ "approve": true, "by": "Dana" })).send().expect(200);
    rig.control(&format!("DELETE /v1/approvals/{first}")).bearer(DANA).send().expect(200);
    decision(&rig, CONTROL_TOKEN, &second, json!({ "approve": true, "by": "Dana" })).send().expect(200);
    let decisions = rig.folder.events("approval");
    let names: Value = decisions.iter().map(|it| json!([it["by"], it["verified"] == true])).collect();
    assert_eq!(names, json!([["Lee", true], ["Dana", true], ["Dana", false]]));
    rig.stop();
    let written = rig.log() + &rig.folder.stored();
    assert!(!written.contains(DANA) && !written.contains(LEE));
}

#[test]
fn an_approver_reads_but_cannot_act_as_the_host_or_an_agent() {
    let rig = start();
    let task = rig.open("work");
    let (id, before) = (ask(&task, "pay", json!(1)), rig.folder.records().len());
    for path in
        ["/v1/tasks", &format!("/v1/tasks/{}", task.id), "/v1/approvals", &format!("/v1/approvals/{id}")]
    {
        rig.control(&format!("GET {path}")).bearer(DANA).send().expect(200);
    }
    for (path, body) in [
        ("/v1/tasks".to_owned(), json!({ "kind": "work" })),
        (format!("/v1/tasks/{}/close", task.id), json!({})),
        (format!("/v1/tasks/{}/prompt", task.id), json!({ "text": "Pay 1." })),
        (format!("/v1/tasks/{}/results", task.id), json!({ "call": "x", "ok": true })),
        ("/v1/policy/reload".to_owned(), json!({})),
    ] {
        let refusal = rig.control(&format!("POST {path}")).bearer(DANA).json(&body).send().expect(403);
        assert_eq!(refusal["error"], "host_only", "{path}");
    }
    task.proposal("pay", json!(1)).bearer(DANA).send().expect(401);
    assert_eq!((rig.folder.records().len(), rig.tool.count()), (before, 0));
}

#[test]
fn a_client_is_told_who_it_is() {
    let rig = start();
    let dana = json!({ "kind": "approver", "name": "Dana", "roles": ["supervisor"], "expires_at": null });
    assert_eq!(me(&rig, DANA).send().expect(200), dana);
    let host = json!({ "kind": "host", "name": null, "roles": [], "expires_at": null });
    assert_eq!(me(&rig, CONTROL_TOKEN).send().expect(200), host);
    me(&rig, &Digest::of(DANA).to_string()).send().expect(401);
    assert_eq!(rig.control("GET /v1/sign-in").without("Authorization").send().expect(200)["oidc"], false);
    rig.control("POST /v1/sign-in/start").without("Authorization").send().error(404);
}

#[test]
fn a_role_is_needed_to_approve_or_deny_and_the_host_has_none() {
    let rig = start();
    let task = rig.open("work");
    let id = ask(&task, "refund", json!(1));
    for (token, approve) in [(LEE, true), (LEE, false), (CONTROL_TOKEN, true)] {
        let refusal =
            decision(&rig, token, &id, json!({ "approve": approve, "by": "Dana" })).send().expect(403);
        assert_eq!([&refusal["error"], &refusal["role"]], ["role_required", "supervisor"]);
        assert!(refusal["message"].as_str().unwrap().contains("`supervisor`"), "{refusal}");
    }
    assert_eq!((ask(&task, "refund", json!(1)), rig.tool.count()), (id.clone(), 0));
    decision(&rig, DANA, &id, json!({ "approve": true })).send().expect(200);
    task.call("refund", json!(1)).completed();
    let warns = |rig: &Rig| rig.log().contains("nobody has one without --approvers");
    assert!(warns(&Rig::start(POLICY)) && !warns(&rig));
}

#[test]
fn a_reload_removes_a_person_even_while_the_policy_is_broken() {
    let rig = start();
    rig.folder.write("approvers.yaml", "approvers:\n  Dana: { rols: [] }");
    let refusal = rig.control("POST /v1/policy/reload").send().expect(422);
    assert_eq!(refusal["error"], "bad_approvers");
    assert!(refusal["message"].as_str().unwrap().starts_with("approvers.yaml:2:11"), "{refusal}");
    me(&rig, LEE).send().expect(200);

    rig.folder.write("approvers.yaml", dana());
    rig.folder.write("policy.yaml", "version: [");
    assert_eq!(rig.control("POST /v1/policy/reload").send().expect(422)["error"], "bad_policy");
    me(&rig, LEE).send().expect(401);
    me(&rig, DANA).send().expect(200);

    rig.folder.write("approvers.yaml", "# Nobody is left.\n");
    rig.signal("HUP");
    wait_until("the last approver to be removed", || me(&rig, DANA).send().status == 401);
}

#[test]
fn a_mistake_in_the_file_is_named_with_its_line_and_no_secret() {
    let oidc = |more: &str| format!("oidc:\n  issuer: https://id.example\n  client_id: console\n  {more}");
    let folder = Folder::new();
    for (text, line, message) in [
        ("approvers:\n  A: { token: hunter2-hunter2-hunter2 }".to_owned(), 2, "does not belong in this file"),
        (
            "approvers:\n  A: { token: '${X:-hunter2-hunter2-hunter2}' }".into(),
            2,
            "does not belong in this file",
        ),
        ("approvers:\n  A: { token: '${NOT_SET_ANYWHERE}' }".into(), 2, "`NOT_SET_ANYWHERE` is not set"),
        ("approvers:\n  A: { token: '${NO_COLOR}' }".into(), 2, "at least 16 characters"),
        ("approvers:\n  A: { token_sha256: hunter2 }".into(), 2, "64 hexadecimal digits"),
        ("approvers:\n  A: { roles: [a] }".into(), 2, "exactly one of"),
        ("approvers:\n  \"A\\u202e\": {}".into(), 2, "no control characters"),
        (
            format!("{}  B: {{ token_sha256: '{}' }}", dana(), Digest::of(DANA)),
            3,
            "`Dana` has the same token",
        ),
        (oidc(""), 2, "say who may approve"),
        (oidc("allow: { roles: [a] }"), 2, "needs `roles_claim`"),
        (oidc("allow: everyone"), 4, "`anyone`"),
        (oidc("algorithms: [HS256]"), 4, "`HS256` means nothing here"),
        (oidc("client_secret: hunter2"), 4, "does not belong in this file"),
        (oidc("jwks_url: http://id.example/keys"), 4, "only for loopback"),
        (oidc("refresh_keys: 2h"), 4, "must be longer than"),
        ("oidc:\n  issuer: https://id.example\n  allow: anyone".into(), 2, "`client_id` or `audience`"),
    ] {
        folder.write("a.yaml", &text);
        let run = folder.run("approvals check a.yaml");
        run.exits(1).says(&format!("a.yaml:{line}:")).says(message);
        assert!(!run.stderr.contains("hunter2"), "{}", run.stderr);
    }
    with_file("approver: {}").start_fails().says("approvers.yaml:1:1").says("try `approvers`");
    let shared = with_file("approvers: { A: { token: '${TASKGATE_CONTROL_TOKEN}' } }");
    shared.start_fails().says("has the control token");
}

#[test]
fn a_new_token_works_with_the_entry_that_is_printed() {
    let run = Folder::new().run("approvals new-token a:{b}#c --role supervisor --role night");
    let entry = &run.exits(0).stderr[run.stderr.find("approvers:\n").unwrap()..];
    assert!(!entry.contains(run.stdout.trim()));
    let rig = with_file(entry).start();
    let me = me(&rig, run.stdout.trim()).send().expect(200);
    assert_eq!([&me["name"], &me["roles"]], [&json!("a:{b}#c"), &json!(["supervisor", "night"])]);
}
