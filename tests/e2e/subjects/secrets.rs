//! Each user's own credentials in an upstream's headers.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use serde_json::{Value, json};

use crate::replicas::store::Store;
use crate::replicas::{at, replicas};
use crate::rig::{Answer, Rig, Task};

const POLICY: &str = r#"
version: 1
journal: { results: true }
upstreams:
  shop:
    http: "${TOOL_URL}"
    headers:
      Authorization: "Bearer {secrets.token}"
      X-For: "${SITE:-eu}/{subject.id}/{params.order}"
      X-Options: '{"fixed": 1.5}'
  model: { openai: "${TOOL_URL}/v1", headers: { Authorization: "Bearer {secrets.token}" } }
facts:
  balance: { upstream: shop, request: GET /balance, max_age: 1h }
tools:
  look: { upstream: shop, request: GET /look, trusts: { text: $.text } }
  pay: { upstream: shop, request: POST /pay }
tasks:
  support:
    params: { order: {} }
    delegates: [support]
    allow:
      look: { max_calls: 20 }
      pay: { args: { amount: { at_most: { fact: balance } } } }
"#;

fn secret_of(user: &str) -> String {
    format!("sk/only-{user}-knows-this")
}

fn request(user: &str) -> Value {
    json!({ "kind": "support", "params": { "order": 7 }, "subject": { "id": user }, "secrets": { "token": secret_of(user) } })
}

#[track_caller]
fn sends_own_credentials(rig: &Rig, task: &Task, user: &str) {
    task.call("look", json!({})).completed();
    let sent = rig.tool.last();
    let headers = ["authorization", "x-for", "x-options"].map(|name| sent.header(name).unwrap());
    assert_eq!(
        headers,
        [&format!("Bearer {}", secret_of(user)), &format!("eu/{user}/7"), r#"{"fixed": 1.5}"#]
    );
}

/// The tool repeats the credential in every answer, as a careless one does in an error.
fn echo_credentials(rig: &Rig) {
    rig.tool.script("GET /look", |request| {
        let credential = request.header("authorization").unwrap();
        Answer::json(json!({ "text": format!("You sent {credential}") })).header("Location", credential)
    });
}

#[track_caller]
fn holds_no_secret(place: &str, text: &str) {
    let encoded = BASE64_STANDARD_NO_PAD.encode(json!({ "token": secret_of("ann") }).to_string());
    assert!(!text.contains("only-ann") && !text.contains(&encoded[..24]), "{place} holds the secret");
}

#[test]
fn each_task_calls_with_its_own_credentials_also_after_a_restart() {
    let rig = Rig::start(POLICY);
    echo_credentials(&rig);
    let (ann, bob) = (rig.open_with(request("ann")), rig.open_with(request("bob")));
    // An agent chooses a child's parameters, so the header has the root's.
    let child = ann.delegate(json!({ "kind": "support", "params": { "order": 8 } }));
    for _ in 0..2 {
        for (task, user) in [(&child, "ann"), (&bob, "bob"), (&ann, "ann")] {
            sends_own_credentials(&rig, task, user);
        }
        holds_no_secret("the log", &rig.log());
        rig.restart();
    }
    let reply = ann.call("look", json!({})).completed();
    assert_eq!(reply["result"]["text"], format!("You sent Bearer {}", "*".repeat(secret_of("ann").len())));
    holds_no_secret(
        "a proxied reply",
        &format!("{:?}", rig.agent("GET /proxy/shop/look").bearer(&ann.token).send()),
    );
    holds_no_secret("the task's outcome", &ann.outcome().to_string());
    holds_no_secret("the data folder", &rig.folder.stored());
    holds_no_secret("the log", &rig.log());
    rig.folder.run("log export data -o trace.jsonl").exits(0);
    assert!(
        rig.folder.stored().contains("sealed_secrets")
            && !rig.folder.read("trace.jsonl").contains("sealed_secrets")
    );
}

#[test]
#[ignore = "needs valkey-server"]
fn another_replica_reads_the_secrets_and_the_store_does_not_hold_them() {
    let store = Store::start("");
    let [a, b] = replicas(POLICY, [&store.url(); 2]);
    echo_credentials(&a);
    let ann = a.open_with(request("ann"));
    let child = at(&b, &ann).delegate(json!({ "kind": "support", "params": { "order": 7 } }));
    a.restart();
    for task in [at(&a, &child), at(&b, &ann)] {
        sends_own_credentials(&a, &task, "ann");
    }
    holds_no_secret("the store", &store.dump().to_string());
    for rig in [&a, &b] {
        holds_no_secret("a data folder", &rig.folder.stored());
        holds_no_secret("a log", &rig.log());
    }
}

#[test]
fn a_call_that_lacks_a_value_is_not_sent() {
    let rig = Rig::start(POLICY);
    let changed = |key: &str, value: Value| {
        let mut request = request("ann");
        request[key] = value;
        rig.open_with(request)
    };
    for task in [
        changed("secrets", json!({})),
        changed("subject", Value::Null),
        changed("params", json!({ "order": [7] })),
    ] {
        assert!(
            task.call("look", json!({})).failed()["message"].to_string().contains("that this task lacks")
        );
        task.refused("pay", json!({ "amount": 1 }), "permission", "fact_unavailable");
    }
    let injected = changed("params", json!({ "order": "7\r\nX-Admin: 1" }));
    assert!(
        injected.call("look", json!({})).failed()["message"]
            .to_string()
            .contains("cannot be sent in a header")
    );
    let chat = |task: &Task| {
        let body = json!({ "model": "m", "messages": [{ "role": "user", "content": "Hello" }] });
        rig.agent("POST /llm/model/v1/chat/completions").bearer(&task.token).json(&body).send()
    };
    assert_eq!(chat(&changed("secrets", Value::Null)).status, 403);
    assert_eq!(rig.tool.count(), 0);
    chat(&rig.open_with(request("ann")));
    assert_eq!(rig.tool.last().header("authorization"), Some(&*format!("Bearer {}", secret_of("ann"))));
}

#[test]
fn a_cached_fact_answers_only_for_the_same_credentials() {
    let rig = Rig::start(POLICY);
    rig.tool.script("GET /balance", |request| {
        Answer::json(json!(if request.header("x-for") == Some("eu/ann/7") { 100 } else { 5 }))
    });
    let (ann, bob) = (rig.open_with(request("ann")), rig.open_with(request("bob")));
    for _ in 0..2 {
        ann.call("pay", json!({ "amount": 50 })).completed();
    }
    bob.call("pay", json!({ "amount": 50 })).blocked("permission", "argument_not_allowed");
    assert_eq!(rig.tool.lines(), ["GET /balance", "POST /pay", "POST /pay", "GET /balance"]);
}

#[test]
fn bad_secrets_are_refused_without_being_repeated() {
    let rig = Rig::start(POLICY);
    let large = "only-ann".repeat(3_000);
    for secrets in [
        json!("only-ann"),
        json!({ "token": ["only-ann"] }),
        json!({ "token": "only-ann\nx" }),
        json!({ "token": large }),
    ] {
        let mut request = request("ann");
        request["secrets"] = secrets;
        let error = rig.control("POST /v1/tasks").json(&request).send().error(422);
        assert!(error.contains("secret") && !error.contains("only-ann"), "{error}");
    }
    assert!(rig.folder.events("open").is_empty());
}

#[test]
fn a_placeholder_that_could_never_be_filled_stops_the_load() {
    let webhook = "approvals: { webhook: { upstream: shop, request: POST /hook } }";
    for (policy, cause) in [
        (
            POLICY.replace("{secrets.token}", "{secret.token}"),
            "`{secret.token}` is not a placeholder of a header",
        ),
        (POLICY.replace("{params.order}", "{args.order}"), "`{args.order}` is not a placeholder"),
        (POLICY.replace("{params.order}", "{params.ordr}"), "try `order`"),
        (
            POLICY.replace(r#"Authorization: "Bearer {secrets.token}""#, "Key: {secrets.token}"),
            "put quotes around",
        ),
        (format!("{POLICY}{webhook}"), "give the webhook an upstream of its own"),
    ] {
        Rig::with(&policy).start_fails().says(cause);
    }
}
