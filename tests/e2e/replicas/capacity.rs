//! What the store holds, for how long, and what happens when its memory runs out.

use serde_json::{Value, json};

use super::store::Store;
use super::{POLICY, at, pay, replay_as_one, replicas, wait_until_ready};
use crate::rig::{Answer, Latch, Request, Rig, Task, wait_until};

const SMALL_STORE: &str = "--maxmemory 8mb";
const DAY: i64 = 24 * 3600;

/// A call that waits for a person, so the store has to keep its arguments.
fn ask(task: &Task, round: usize, bytes: usize) -> Request {
    task.proposal("pay", json!({ "to": format!("{round}{}", "x".repeat(bytes)), "amount": 1 }))
}

fn seconds_left(store: &Store, key: &str) -> i64 {
    store.ask(&["TTL", &format!("taskgate:v1:{key}")])
}

fn keys_without_expiry(store: &Store) -> Vec<String> {
    let mut keys: Vec<String> = store.ask(&["KEYS", "*"]);
    keys.retain(|key| store.ask::<i64>(&["TTL", key]) == -1);
    keys
}

/// Opens tasks that each stay within the smallest share, until the store takes no more.
fn fill(rig: &Rig) -> Vec<Task<'_>> {
    let (body, mut tasks) = (json!({ "kind": "bill", "prompt": "x".repeat(60_000) }), Vec::new());
    for _ in 0..200 {
        let reply = rig.control("POST /v1/tasks").json(&body).send();
        if reply.status == 201 {
            tasks.push(Task::new(rig, &reply.json()));
            continue;
        }
        assert!(reply.expect(503)["message"].as_str().unwrap().contains("the shared store is full"));
        return tasks;
    }
    panic!("12 MB fitted in a store of 8 MiB");
}

#[test]
#[ignore = "needs valkey-server"]
fn the_store_gets_no_evidence_and_the_journal_gets_all_of_it() {
    let policy = r#"
version: 1
upstreams: { shop: { http: "${TOOL_URL}" } }
tools: { order: { upstream: shop, request: POST /order } }
facts: { catalog: { upstream: shop, request: GET /catalog, path: "$[*]" } }
journal: { results: true }
tasks: { buy: { allow: { order: { args: { item: { fact: catalog }, note: any } } } } }
"#;
    let store = Store::start("");
    let [a, b] = replicas(policy, [&store.url(); 2]);
    a.tool.on("GET", Answer::json(json!(["pen", "only-in-the-fact"])));
    a.tool.on("POST", Answer::json(json!("only-in-the-result")));
    let task = a.open("buy");
    task.call("order", json!({ "item": "pen", "note": "only-in-the-allowed-call" })).completed();
    assert_eq!(task.call("order", json!({ "item": "only-in-the-refused-call" })).status, 403);

    assert!(!store.dump().to_string().contains("only-in"), "{}", store.dump());
    for place in ["fact", "result", "allowed-call", "refused-call"] {
        assert!(a.folder.stored().contains(&format!("only-in-the-{place}")), "{place}");
    }
    assert_eq!(at(&b, &task).outcome(), task.outcome());
    replay_as_one(&[&a, &b], &[&task]);
}

#[test]
#[ignore = "needs valkey-server"]
fn large_entries_of_the_first_release_are_read_in_bounded_memory() {
    let store = Store::start("--appendonly no");
    let [a, b] = replicas(POLICY, [&store.url(); 2]);
    let task = a.open("bill");
    pay(&task, "ann", 101.0).send().blocked("budget", "budget_spent");
    let list = format!("taskgate:v1:task:{}", task.id);
    let mut entry: Value = store.ask::<String>(&["LINDEX", &list, "1"]).parse().unwrap();
    entry["event"]["call"]["proposal"]["args"] = json!({ "to": "ZEROS" });
    let zeros = format!("[{}0]", "0,".repeat(320_000));
    for n in 2..=20 {
        entry["event"]["call"]["n"] = n.into();
        store.ask::<()>(&["RPUSH", &list, &entry.to_string().replace("\"ZEROS\"", &zeros)]);
    }

    assert_eq!(at(&b, &task).calls("blocked"), 20);
    pay(&at(&b, &task), "ann", 1.0).send().completed();
    // One entry takes about 25 MB when it is parsed, and all of them together 450 MB.
    let status = std::fs::read_to_string(format!("/proc/{}/status", b.process_id())).unwrap();
    let peak = status.split("VmHWM:").nth(1).and_then(|rest| rest.split_whitespace().next()).unwrap();
    assert!(peak.parse::<u64>().unwrap() < 256 << 10, "{peak} kB");
}

#[test]
#[ignore = "needs valkey-server"]
fn every_key_expires_even_if_the_first_release_wrote_it() {
    let store = Store::start("");
    let [rig] = replicas(POLICY, [&store.url()]);
    let (open, closed) = (rig.open("bill"), rig.open("bill"));
    pay(&open, "eve", 1.0).send().expect(202);
    let greeting = json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": { "protocolVersion": "2025-11-25" } });
    rig.agent("POST /mcp").bearer(&open.token).json(&greeting).send().expect(200);
    closed.close(json!({}));
    let lifetimes_are_right = || {
        keys_without_expiry(&store).is_empty()
            && (DAY..=DAY + 3600).contains(&seconds_left(&store, &format!("task:{}", open.id)))
            && (1..=3600).contains(&seconds_left(&store, &format!("task:{}", closed.id)))
            && ["open", "due", "asking"].iter().all(|index| seconds_left(&store, index) > 367 * DAY)
    };
    assert!(lifetimes_are_right(), "{:?}", keys_without_expiry(&store));

    for key in ["open", "due", "asking", &format!("task:{}", open.id)] {
        store.ask::<()>(&["PERSIST", &format!("taskgate:v1:{key}")]);
    }
    store.ask::<()>(&["HSET", "taskgate:v1:ledger:all", "state", "{}"]);
    store.ask::<()>(&["DEL", "taskgate:v1:finished"]);
    rig.restart();
    wait_until("every key to have an expiry", lifetimes_are_right);
    assert_eq!(store.ask::<u64>(&["ZCARD", "taskgate:v1:finished"]), 1);
}

#[test]
#[ignore = "needs valkey-server"]
fn a_volatile_policy_cannot_evict_an_open_task_or_a_ledger() {
    let store = Store::start("");
    store.ask::<()>(&["HSET", "taskgate:v1:ledger:all", "state", "{}"]);
    let [rig] = replicas(POLICY, [&store.url()]);
    let before = rig.open("bill");
    pay(&before, "ann", 100.0).send().completed();
    wait_until("every key to have an expiry", || keys_without_expiry(&store).is_empty());
    store.ask::<()>(&["CONFIG", "SET", "maxmemory-policy", "volatile-lru"]);
    wait_until("the task, two indexes and the ledger to lose theirs", || {
        keys_without_expiry(&store).len() == 4
    });
    let after = rig.open("bill");

    store.ask::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    pay(&after, "ann", 1.0).send().expect(503);
    store.ask::<()>(&["CONFIG", "SET", "maxmemory", "0"]);
    wait_until_ready(&rig);
    pay(&before, "ann", 1.0).send().blocked("budget", "budget_spent");
    pay(&after, "ann", 1.0).send().completed();
    assert_eq!((store.ask::<u64>(&["HLEN", "taskgate:v1:ledger:all"]), rig.tool.count()), (1, 2));
}

#[test]
#[ignore = "needs valkey-server"]
fn a_full_store_lets_tasks_end_and_then_serves_again() {
    let store = Store::start(SMALL_STORE);
    let [a, b] = replicas(POLICY, [&store.url(); 2]);
    let (working, closing, latch) = (a.open("bill"), a.open("bill"), Latch::default());
    a.tool.on("POST", Answer::empty(200).after(&latch));
    let under_way = pay(&working, "ann", 60.0).begin();
    a.tool.wait_for_requests(1);
    let fillers = fill(&a);
    // Even the memory that the guard keeps in reserve is gone.
    store.ask::<()>(&["CONFIG", "SET", "maxmemory", "4mb"]);

    assert_eq!(pay(&working, "ann", 1.0).send().expect(503)["error"], "unrecorded");
    for rig in [&a, &b] {
        wait_until("it to be unready", || rig.control("GET /readyz").send().status == 503);
        assert_eq!(rig.control("GET /readyz").send().expect(503)["message"], "the shared store is full");
    }
    let alive = || store.ask::<Vec<String>>(&["KEYS", "taskgate:v1:alive:*"]);
    alive().iter().for_each(|key| store.ask::<()>(&["DEL", key]));
    wait_until("both heartbeats", || alive().len() == 2);
    latch.release();
    under_way.finish().unwrap().completed();
    assert_eq!(at(&b, &working).calls("completed"), 1);
    assert_eq!(at(&b, &closing).close(json!({}))["status"], "incomplete");
    b.restart();

    fillers.iter().for_each(|task| drop(task.close(json!({}))));
    [&a, &b].into_iter().for_each(wait_until_ready);
    pay(&at(&b, &working), "ann", 60.0).send().blocked("budget", "budget_spent");
    pay(&b.open("bill"), "ann", 1.0).send().completed();
    assert_eq!(a.tool.count(), 2);
}

#[test]
#[ignore = "needs valkey-server"]
fn tasks_expire_in_a_full_store() {
    let store = Store::start("");
    let [rig] = replicas(POLICY, [&store.url()]);
    let task = rig.open_with(json!({ "kind": "bill", "ttl_seconds": 2 }));
    store.ask::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    wait_until("the task to expire", || !rig.folder.events("close").is_empty());
    wait_until("the store to drop it", || store.dump() == json!([]));
    assert_eq!(task.status(), "incomplete");
}

#[test]
#[ignore = "needs valkey-server"]
fn large_tasks_stop_at_their_share_and_small_ones_go_on() {
    let store = Store::start(SMALL_STORE);
    let [a, b] = replicas(POLICY, [&store.url(); 2]);
    let large: Vec<_> = (0..8).map(|_| a.open("bill")).collect();
    // Entries of the first size go over the bulk connection, and those of the second over the main one.
    for (task, bytes) in large.iter().zip([200_000, 50_000].into_iter().cycle()) {
        let replies = (0..60).map(|round| ask(&at([&a, &b][round % 2], task), round, bytes).send());
        replies.into_iter().find(|reply| reply.status != 202).unwrap().busy(429, "over_store_share");
    }
    let prompt = a.control(&format!("POST /v1/tasks/{}/prompt", large[0].id));
    assert_eq!(prompt.json(&json!({ "text": "Go on." })).send().expect(429)["error"], "over_store_share");
    assert_eq!(a.tool.count(), 0);

    for rig in [&a, &b] {
        rig.control("GET /readyz").send().expect(200);
        pay(&rig.open("bill"), "ann", 1.0).send().completed();
    }
    assert_eq!(at(&b, &large[0]).outcome(), large[0].outcome());
    large[0].close(json!({}));
}

#[test]
#[ignore = "needs valkey-server"]
fn captures_past_the_share_are_dropped_and_their_call_is_recorded() {
    let store = Store::start(SMALL_STORE);
    let [a, b] = replicas(POLICY, [&store.url(); 2]);
    let payees = |count| (0..count).map(|n| format!("{n:01000}")).collect::<Vec<_>>();
    for (count, status) in [(3000, 202), (300, 200)] {
        let task = a.open("bill");
        a.tool.on("GET", Answer::json(json!(payees(count))));
        task.call("payees", json!({})).completed();
        assert_eq!(at(&b, &task).calls("completed"), 1);
        pay(&at(&b, &task), &payees(1)[0], 1.0).send().expect(status);
    }
    assert_eq!(a.tool.count(), 3);
}

#[test]
#[ignore = "needs valkey-server"]
fn mcp_sessions_stop_at_their_share() {
    let store = Store::start("");
    let [rig] = replicas(POLICY, [&store.url()]);
    let task = rig.open("bill");
    let greet = |task: &Task| {
        let large = json!({ "padding": "x".repeat(4_000) });
        let capabilities = json!({ "sampling": large, "roots": large, "elicitation": large });
        let params = json!({ "protocolVersion": "2025-11-25", "capabilities": capabilities });
        let body = json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params });
        rig.agent("POST /mcp").bearer(&task.token).json(&body).send()
    };
    greet(&task).expect(200);
    // With 2 MB free the share is 500 kB, and the 64 sessions that a task may have would take 770 kB.
    let info: String = store.ask(&["INFO", "memory"]);
    let used: u64 = info.lines().find_map(|line| line.strip_prefix("used_memory:")).unwrap().parse().unwrap();
    store.ask::<()>(&["CONFIG", "SET", "maxmemory", &(used + 2_000_000).to_string()]);
    (0..60).map(|_| greet(&task)).find(|reply| reply.status != 200).unwrap().busy(429, "over_store_share");
    greet(&rig.open("bill")).expect(200);
}
