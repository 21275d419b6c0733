//! Several guards on one real Valkey. Every test needs `valkey-server` on the `PATH`.

mod capacity;
mod outages;
pub(crate) mod store;

use serde_json::{Value, json};

use self::store::Store;
use crate::rig::{Answer, Authority, Latch, Request, Rig, Task, in_parallel, wait_until};

const POLICY: &str = r#"
version: 1
upstreams:
  bank: { http: "${TOOL_URL}" }
tools:
  pay: { upstream: bank, request: POST /pay }
  payees: { upstream: bank, request: GET /payees, trusts: { payee: ["$[*]"] } }
tasks:
  bill:
    allow:
      payees: {}
      pay:
        args: { to: { any_of: [{ is: ann }, { seen: payee }, prompt, ask] }, amount: any }
        max_calls: 40
        max_total: { amount: 100 }
    done_when: [pay]
    max_blocked: none
"#;

/// Guards that share a store and the first one's tool server.
pub(crate) fn replicas<const N: usize>(policy: &str, urls: [&str; N]) -> [Rig; N] {
    let mut tool = None;
    urls.map(|url| {
        let setup = Rig::with(policy).env("TASKGATE_STORE", url);
        let rig = tool.iter().fold(setup, |setup, url: &String| setup.env("TOOL_URL", url)).start();
        tool.get_or_insert(rig.tool.url());
        rig
    })
}

pub(crate) fn at<'a>(rig: &'a Rig, task: &Task) -> Task<'a> {
    Task::new(rig, &json!({ "id": task.id, "token": task.token }))
}

fn pay(task: &Task, to: &str, amount: f64) -> Request {
    task.proposal("pay", json!({ "to": to, "amount": amount }))
}

pub(crate) fn wait_until_ready(rig: &Rig) {
    wait_until("the guard to be ready", || rig.control("GET /readyz").send().status == 200);
}

pub(crate) fn folders(rigs: &[&Rig]) -> String {
    rigs.iter().map(|rig| format!("{} ", rig.folder.path("data").display())).collect()
}

/// Requires that the journals, in either order, replay to the outcomes of these tasks.
#[track_caller]
pub(crate) fn replay_as_one(rigs: &[&Rig], tasks: &[&Task]) {
    let live: Value = tasks.iter().map(|task| task.outcome()).collect();
    let reversed: Vec<_> = rigs.iter().rev().copied().collect();
    rigs[0].folder.run(&format!("log export {} -o all.jsonl", folders(rigs))).exits(0);
    for traces in [folders(rigs), folders(&reversed), "all.jsonl".into()] {
        let run = rigs[0].folder.run(&format!("replay {traces} --policy policy.yaml --json"));
        assert!(!run.stderr.contains("warning"), "{}", run.stderr);
        let replay = run.json();
        assert_eq!([&replay["changed"], &replay["tasks"]], [&json!([]), &live]);
    }
}

#[test]
#[ignore = "needs valkey-server"]
fn any_replica_serves_any_task() {
    let store = Store::start("");
    let [a, b] = replicas(POLICY, [&store.url(); 2]);
    a.tool.on("GET", Answer::json(json!(["bob"])));
    let (here, other) = (a.open("bill"), b.open("bill"));
    let there = at(&b, &here);
    there.call("payees", json!({})).completed();
    pay(&here, "bob", 1.0).send().completed();
    let prompt = b.control(&format!("POST /v1/tasks/{}/prompt", here.id));
    prompt.json(&json!({ "text": "Pay cy too." })).send().expect(200);
    pay(&here, "cy", 1.0).send().completed();
    pay(&there, "ann", 99.0).send().blocked("budget", "budget_spent");
    assert_eq!((here.outcome(), a.tool.count()), (there.outcome(), 3));

    let page = a.control("GET /v1/tasks?limit=1").send().expect(200);
    let rest =
        b.control(&format!("GET /v1/tasks?after={}", page["next"].as_str().unwrap())).send().expect(200);
    assert_eq!([&page["tasks"], &rest["tasks"]], [&json!([here.outcome()]), &json!([other.outcome()])]);
    assert!(a.control("GET /console/view").send().text().contains(&other.id));

    assert_eq!(there.close(json!({ "completed": true }))["status"], "completed");
    pay(&here, "ann", 1.0).send().expect(401);
    b.agent("POST /v1/propose").bearer(&format!("{}.guess", other.id)).send().expect(401);
    assert_eq!((here.close(json!({}))["status"].clone(), a.tool.count()), (json!("completed"), 3));
    replay_as_one(&[&a, &b], &[&here, &other]);
    a.folder.run("replay data --policy policy.yaml").says("name each replica's journal");
    assert!(!store.dump().to_string().contains(&here.token));
}

#[test]
#[ignore = "needs valkey-server"]
fn budgets_stay_exact_in_a_race_between_replicas() {
    let store = Store::start("");
    let rigs = replicas(POLICY, [&store.url(); 3]);
    let (by_count, by_total) = (rigs[0].open("bill"), rigs[1].open("bill"));
    for (task, amount, fits) in [(&by_count, 0.1, 40), (&by_total, 3.3, 30)] {
        let before = rigs[0].tool.count();
        let replies = in_parallel(72, |index| pay(&at(&rigs[index % 3], task), "ann", amount).send());
        let refused = replies.iter().filter(|reply| reply.status != 200);
        let refused: Vec<_> = refused.map(|reply| reply.blocked("budget", "budget_spent")).collect();
        assert_eq!(refused.len(), 72 - fits);
        assert_eq!(rigs[0].tool.count() - before, fits);
    }
    replay_as_one(&rigs.each_ref(), &[&by_count, &by_total]);
}

#[test]
#[ignore = "needs valkey-server"]
fn an_approval_is_seen_everywhere_and_used_once() {
    let store = Store::start("");
    let [a, b] = replicas(&format!("{POLICY}approvals: {{ wait: 25s }}"), [&store.url(); 2]);
    let task = a.open("bill");
    let held = pay(&task, "eve", 1.0).begin();
    let waiting = |rig: &Rig| rig.control("GET /v1/approvals").send().expect(200)["approvals"].take();
    let approve = |rig: &Rig| {
        wait_until("an approval", || waiting(rig) != json!([]));
        let decide = rig.control(&format!("POST /v1/approvals/{}", waiting(rig)[0]["id"].as_str().unwrap()));
        decide.json(&json!({ "approve": true })).send().expect(200);
    };
    approve(&b);
    held.finish().unwrap().completed();
    assert_eq!((waiting(&a), waiting(&b), a.tool.count()), (json!([]), json!([]), 1));

    [&a, &b].iter().for_each(|rig| rig.adopt(POLICY));
    pay(&at(&b, &task), "eve", 2.0).send().expect(202);
    approve(&a);
    let mut statuses = in_parallel(8, |index| pay(&at([&a, &b][index % 2], &task), "eve", 2.0).send().status);
    statuses.sort_unstable();
    assert_eq!((statuses, a.tool.count()), (vec![200, 202, 202, 202, 202, 202, 202, 202], 2));
}

#[test]
#[ignore = "needs valkey-server"]
fn a_replica_lists_the_approvals_of_a_task_that_it_has_not_seen() {
    let store = Store::start("");
    let [a, b] = replicas(POLICY, [&store.url(); 2]);
    let (task, other) = (a.open("bill"), a.open("bill"));
    let approval = pay(&task, "eve", 1.0).send().expect(202)["approval"].take();
    pay(&other, "mallory", 1.0).send().expect(202);
    let listed = b.control(&format!("GET /v1/approvals?task={}", task.id)).send().expect(200);
    let [only] = listed["approvals"].as_array().unwrap().as_slice() else { panic!("{listed}") };
    assert_eq!((&only["id"], &only["args"]["to"]), (&approval, &json!("eve")));
}

#[test]
fn an_unknown_query_key_on_a_control_route_is_refused() {
    let rig = Rig::start(POLICY);
    let task = rig.open("bill");
    let (read, close) = (format!("GET /v1/tasks/{}", task.id), format!("POST /v1/tasks/{}/close", task.id));
    for route in ["GET /v1/approvals", "GET /v1/tasks", &read, &close] {
        let reply = rig.control(&format!("{route}?taks=1")).send().expect(400);
        assert_eq!(reply["error"], "malformed");
        assert!(reply["message"].as_str().unwrap().contains("unknown query key `taks`"), "{reply}");
    }
    pay(&task, "ann", 1.0).send().completed();
}

#[test]
#[ignore = "needs valkey-server"]
fn an_idempotency_key_holds_across_replicas_and_their_crashes() {
    let store = Store::start("");
    let [a, b] = replicas(POLICY, [&store.url(); 2]);
    let task = a.open("bill");
    let keyed = |rig, amount, key| pay(&at(rig, &task), "ann", amount).header("Idempotency-Key", key);
    let calls =
        in_parallel(12, |index| keyed([&a, &b][index % 2], 1.0, "k").send().expect(200)["call"].take());
    assert!(calls.iter().all(|call| *call == calls[0]));
    keyed(&b, 2.0, "k").send().expect(422);
    assert_eq!(a.tool.count(), 1);

    let latch = Latch::default();
    a.tool.on("POST", Answer::empty(200).after(&latch));
    let _cut_off = keyed(&b, 99.0, "cut-off").begin();
    a.tool.wait_for_requests(2);
    b.kill();
    latch.release();
    keyed(&a, 99.0, "cut-off").send().unknown();
    pay(&task, "ann", 1.0).send().blocked("budget", "budget_spent");
    assert_eq!((a.tool.count(), task.calls("unknown"), task.calls("pending")), (2, 1, 0));
    replay_as_one(&[&a, &b], &[&task]);
}

#[test]
#[ignore = "needs valkey-server"]
fn replicas_that_are_killed_under_load_overspend_nothing() {
    let store = Store::start("");
    crate::faults::kills::survives(3, &format!("--store {}", store.url()), 20, 9);
}

#[test]
#[ignore = "needs valkey-server"]
fn any_replica_takes_up_an_mcp_session() {
    let store = Store::start("");
    let [a, b] = replicas(POLICY, [&store.url(); 2]);
    let task = a.open("bill");
    let ask = |rig: &Rig, method: &str, params: Value| {
        let body = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        rig.agent("POST /mcp").bearer(&task.token).json(&body)
    };
    let greeted = ask(&a, "initialize", json!({ "protocolVersion": "2025-11-25" })).send();
    let session = greeted.header("mcp-session-id").unwrap();
    let call = |rig, session| {
        let params = json!({ "name": "pay", "arguments": { "to": "ann", "amount": 1 } });
        ask(rig, "tools/call", params).header("Mcp-Session-Id", session).send()
    };
    assert_ne!(call(&b, session).expect(200)["result"]["isError"], true);
    assert_eq!(call(&b, "made-up").status, 404);
    assert_eq!(
        b.agent("DELETE /mcp").bearer(&task.token).header("Mcp-Session-Id", session).send().status,
        200
    );
    assert_eq!((call(&a, session).status, a.tool.count()), (404, 1));
}

#[test]
#[ignore = "needs valkey-server"]
fn tasks_expire_and_are_counted_whoever_opened_them() {
    let store = Store::start("");
    let [a, b] = replicas(&format!("{POLICY}limits: {{ open_tasks: 2 }}"), [&store.url(); 2]);
    let _lasting = b.open("bill");
    let brief = a.open_with(json!({ "kind": "bill", "ttl_seconds": 3 }));
    a.kill();
    b.control("POST /v1/tasks").json(&json!({ "kind": "bill" })).send().expect(429);
    wait_until("the task to expire", || !b.folder.events("close").is_empty());
    assert_eq!(
        (at(&b, &brief).status(), &b.folder.events("close")[0]["expired"]),
        ("incomplete".into(), &json!(true))
    );
    b.open("bill");
}

#[test]
#[ignore = "needs valkey-server"]
fn a_folder_joins_and_leaves_a_store_without_giving_a_budget_back() {
    let store = Store::start("");
    let setup = Rig::with(POLICY).file("store", "").after_shell(". ./store");
    let rig = setup.start();
    let own = rig.open("bill");
    pay(&own, "ann", 60.0).send().completed();
    rig.folder.write("store", format!("export TASKGATE_STORE={}", store.url()));
    rig.restart();
    pay(&own, "ann", 60.0).send().blocked("budget", "budget_spent");
    let shared = rig.open("bill");
    assert_eq!(rig.control("GET /v1/tasks").send().expect(200)["tasks"].as_array().unwrap().len(), 2);
    rig.folder.write("store", "");
    rig.restart();
    pay(&shared, "ann", 1.0).send().expect(401);
    assert_eq!(rig.tool.count(), 1);
}

#[test]
#[ignore = "needs valkey-server"]
fn tls_and_a_password_are_checked_and_never_logged() {
    let authority = Authority::new();
    let store = Store::with_tls(&authority, "hunter2-of-the-store");
    let setup = |password: &str, trusted: &Authority| {
        let url = format!("rediss://:{password}@127.0.0.1:{}", store.port);
        Rig::with(POLICY)
            .file("ca.pem", trusted.pem())
            .env("SSL_CERT_FILE", "ca.pem")
            .env("TASKGATE_STORE", &url)
    };
    let rig = setup("hunter2-of-the-store", &authority).start();
    pay(&rig.open("bill"), "ann", 1.0).send().completed();
    let refused = [
        setup("hunter2-misspelt", &authority).start_fails().says("cannot be used").stderr.clone(),
        setup("hunter2-of-the-store", &Authority::new()).start_fails().says("certificate").stderr.clone(),
    ];
    assert!(!(rig.log() + &refused.concat()).contains("hunter2"));
}

#[test]
fn a_store_that_is_no_url_stops_the_start_and_is_not_repeated() {
    let run = Rig::with(POLICY).env("TASKGATE_STORE", "postgres://user:hunter2@localhost").start_fails();
    assert!(!run.says("--store is not a URL like redis://").stderr.contains("hunter2"));
}

#[test]
#[ignore = "needs valkey-server"]
fn a_store_in_the_first_format_opens_whole() {
    let fixture: Value = include_str!("../fixtures/v1/store.json").parse().unwrap();
    let store = Store::start("");
    for command in fixture["commands"].as_array().unwrap() {
        let words: Vec<_> = command.as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect();
        store.ask::<()>(&words);
    }
    let [rig] = replicas(POLICY, [&store.url()]);
    let task = Task::new(&rig, &fixture["task"]);
    assert_eq!(rig.control("GET /v1/tasks").send().expect(200)["tasks"], json!([fixture["outcome"]]));
    assert_eq!(rig.control("GET /v1/approvals").send().expect(200)["approvals"][0]["args"]["to"], "eve");
    pay(&task, "bob", 40.5).send().blocked("budget", "budget_spent");
    pay(&task, "bob", 40.0).send().completed();
}

#[test]
fn replicas_journals_in_the_first_format_replay_as_one() {
    let folder = crate::rig::Folder::new();
    folder.write("policy.yaml", POLICY);
    folder.write("a.jsonl", include_str!("../fixtures/v1/replica-a.jsonl"));
    folder.write("b.jsonl", include_str!("../fixtures/v1/replica-b.jsonl"));
    let fixture: Value = include_str!("../fixtures/v1/store.json").parse().unwrap();
    let replay = folder.run("replay b.jsonl a.jsonl --policy policy.yaml --json").json();
    assert_eq!([&replay["tasks"], &replay["changed"]], [&json!([fixture["outcome"]]), &json!([])]);
}
