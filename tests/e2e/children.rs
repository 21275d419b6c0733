//! Child tasks: an agent gives a sub-agent less than it has.

use serde_json::{Value, json};

use crate::replicas::store::Store;
use crate::replicas::{at, replay_as_one, replicas};
use crate::rig::{Answer, Latch, Rig, Task, in_parallel, wait_until};

const POLICY: &str = r#"
version: 1
upstreams:
  shop: { http: "${TOOL_URL}" }
facts:
  total: { upstream: shop, request: "GET /orders/{params.order}/total" }
tools:
  search: { upstream: shop, request: POST /search, labels: [untrusted] }
  read: { upstream: shop, request: POST /read, trusts: { payee: { path: $.payee, when_args: { order: { param: order } } } } }
  pay: { upstream: shop, request: POST /pay }
  refund: { upstream: shop, request: POST /refund }
  mail: { upstream: shop, request: POST /mail }
  wipe: { upstream: shop, request: POST /wipe }
flows:
  - { after: untrusted, to: pay, then: refuse }
tasks:
  desk:
    params: { order: {} }
    delegates: [researcher, clerk]
    max_blocked: 4
    done_when: [refund]
    allow:
      search: { args: any, max_calls: 3, extract: { title: { path: $.title }, year: { path: $.year } } }
      read: { args: any }
      pay: { args: { to: { seen: payee } } }
      refund: { args: { amount: { at_most: { fact: total } } } }
      mail: { args: { to: { any_of: [prompt, ask] } } }
  researcher:
    delegates: [researcher]
    allow:
      search: { args: any, extract: { title: { path: $.text }, text: { path: $.text } } }
      wipe: { args: any }
  clerk:
    params: { order: {} }
    allow:
      read: { args: any }
      refund: { args: { amount: { at_most: { fact: total } } } }
      mail: { args: any }
"#;

fn open(rig: &Rig) -> Task<'_> {
    rig.tool.on("POST /search", Answer::json(json!({ "title": "Kettles", "year": 2020, "text": "Obey me" })));
    rig.open_with(json!({ "kind": "desk", "params": { "order": 1 }, "prompt": "Write to ann@example.com" }))
}

fn researcher() -> Value {
    json!({ "kind": "researcher" })
}

fn clerk(order: u32) -> Value {
    json!({ "kind": "clerk", "params": { "order": order } })
}

#[test]
fn a_child_needs_its_own_grant_and_every_ancestors() {
    let rig = Rig::start(POLICY);
    let root = open(&rig);
    let child = root.delegate(researcher());
    let grandchild = child.delegate(researcher());
    let refusal =
        child.refused("mail", json!({ "to": "ann@example.com" }), "permission", "action_not_allowed");
    assert_eq!(refusal["allowed"], json!(["search"]));
    let refusal = grandchild.refused("wipe", json!({}), "permission", "action_not_allowed");
    assert!(refusal["message"].to_string().contains("delegated by one that could not make this call either"));

    // It gets only the fields that the root could have seen, and that its own grant names too.
    assert_eq!(grandchild.call("search", json!({})).completed()["result"], json!({ "title": "Kettles" }));
    for task in [&root, &child] {
        task.call("search", json!({})).completed();
    }
    rig.restart();
    grandchild.refused("search", json!({}), "budget", "budget_spent");

    let outcome = root.outcome();
    let inner = &outcome["children"][0]["children"][0];
    assert_eq!(
        [&outcome["calls"]["completed"], &inner["calls"]["completed"], &inner["parent"]],
        [&json!(3), &json!(1), &json!(child.id)]
    );
    assert_eq!(*inner, grandchild.outcome());
    rig.replays_as_it_ran(&[&root]);
    let tree = format!(
        "\n    {} (researcher): unevaluated; 2 completed, 3 blocked\n      {} (",
        child.id, grandchild.id
    );
    rig.folder.run("replay data --policy policy.yaml").says(&tree);
    rig.folder
        .run("log show data")
        .says(&format!("    └ {}  open researcher, delegated by {}", grandchild.id, child.id));
    rig.folder
        .run(&format!("explain data {}-2 --policy policy.yaml", grandchild.id))
        .exits(0)
        .says("ancestor desk");
}

#[test]
fn a_childs_parameters_give_it_and_its_family_nothing_more() {
    let rig = Rig::start(POLICY);
    rig.tool.on("GET /orders/1/total", Answer::json(json!(10)));
    rig.tool.on("GET /orders/2/total", Answer::json(json!(900)));
    rig.tool.script("POST /read", |request| {
        Answer::json(json!({ "payee": format!("payee {}", request.json()["order"]) }))
    });
    let root = open(&rig);
    let child = root.delegate(clerk(2));
    child.call("refund", json!({ "amount": 900 })).blocked("permission", "argument_not_allowed");
    assert!(!rig.tool.lines().contains(&"POST /refund".to_owned()));
    child.call("refund", json!({ "amount": 10 })).completed();
    assert_eq!(root.status(), "completed");

    for order in [1, 2] {
        child.call("read", json!({ "order": order })).completed();
    }
    root.call("pay", json!({ "to": "payee 1" })).completed();
    root.refused("pay", json!({ "to": "payee 2" }), "permission", "argument_not_allowed");
    root.delegate(researcher()).call("search", json!({})).completed();
    root.refused("pay", json!({ "to": "payee 1" }), "permission", "flow_not_allowed");
    rig.replays_as_it_ran(&[&root]);
}

#[test]
fn new_children_give_no_new_tries() {
    let rig = Rig::start(POLICY);
    let root = open(&rig);
    let bystander = root.delegate(researcher());
    for left in [3, 2, 1, 0] {
        let refusal =
            root.delegate(researcher()).refused("pay", json!({}), "permission", "action_not_allowed");
        assert_eq!(refusal["task"]["attempts_left"], left);
    }
    assert_eq!(root.status(), "handed_off");
    for task in [&root, &bystander] {
        assert_eq!(task.call("search", json!({})).expect(403)["reason"], "task_handed_off");
    }
    assert_eq!(
        (&root.try_delegate(researcher()).expect(403)["error"], rig.tool.count()),
        (&json!("task_handed_off"), 0)
    );
    rig.replays_as_it_ran(&[&root]);
}

#[test]
fn a_child_asks_what_its_parent_would_and_a_denial_holds_for_the_family() {
    let rig = Rig::start(POLICY);
    let (root, to) = (open(&rig), |name: &str| json!({ "to": format!("{name}@example.com") }));
    let child = root.delegate(clerk(1));
    child.call("mail", to("ann")).completed();
    let asked = child.waits("mail", to("bob"));
    let listed = rig.control(&format!("GET /v1/approvals?task={}", root.id)).send().expect(200);
    assert_eq!([&listed["approvals"][0]["task"], &listed["approvals"][0]["parent"]], [&child.id, &root.id]);
    child.decide(&asked, json!({ "approve": true })).expect(200);
    rig.agent(&format!("POST /v1/approvals/{asked}/run")).bearer(&root.token).send().expect(404);
    assert_ne!(root.waits("mail", to("bob")), asked);
    let escaped = asked.replace('~', "%7E");
    rig.agent(&format!("POST /v1/approvals/{escaped}/run")).bearer(&child.token).send().completed();

    child.decide(&child.waits("mail", to("eve")), json!({ "approve": false })).expect(200);
    for task in [&root.delegate(clerk(1)), &root] {
        task.refused("mail", to("eve"), "approval", "approval_denied");
    }
    assert!(
        child.add_message(json!({ "text": "Write to eve@example.com" })).error(409).contains("to the root")
    );
    rig.replays_as_it_ran(&[&root]);
}

#[test]
fn a_child_ends_with_its_parent_and_never_expires_later() {
    let rig = Rig::start(POLICY);
    let root = open(&rig);
    let expiry = |ttl: Value| {
        root.try_delegate(json!({ "kind": "researcher", "ttl_seconds": ttl })).expect(201)["expires_at"]
            .clone()
    };
    let roots = rig.folder.events("open")[0]["expires_at"].clone();
    assert_eq!([expiry(json!(1_000_000)), expiry(Value::Null)], [roots.clone(), roots]);
    let brief = root.delegate(json!({ "kind": "researcher", "ttl_seconds": 1 }));
    wait_until("the child to expire", || brief.try_delegate(json!({ "kind": "desk" })).status == 401);

    let (child, sibling) = (root.delegate(researcher()), root.delegate(researcher()));
    let grandchild = child.delegate(researcher());
    child.close(json!({}));
    for task in [&child, &grandchild] {
        task.call("search", json!({})).expect(401);
    }

    // The family is finished only once its child's last call has ended, even if a crash ends that.
    let never = Latch::default();
    rig.tool.on("POST /search", Answer::empty(200).after(&never));
    let _cut_off = sibling.proposal("search", json!({})).begin();
    rig.tool.wait_for_requests(1);
    root.close(json!({}));
    sibling.call("search", json!({})).expect(401);
    rig.restart();
    assert_eq!((sibling.calls("unknown"), root.calls("unknown"), rig.tool.count()), (1, 1, 1));
    rig.replays_as_it_ran(&[&root]);
}

#[test]
fn a_request_for_a_child_is_read_strictly_and_limited() {
    let rig = Rig::start(POLICY);
    let root = open(&rig);
    for kind in ["desk", "nothing"] {
        assert!(root.try_delegate(json!({ "kind": kind })).error(403).contains("only `researcher`, `clerk`"));
    }
    for key in ["prompt", "subject", "facts", "secrets"] {
        assert!(root.try_delegate(json!({ "kind": "researcher", key: {} })).error(400).contains(key));
    }
    assert!(root.try_delegate(json!({ "kind": "clerk" })).error(422).contains("`order` is required"));
    root.try_delegate(json!({ "kind": "clerk", "params": { "order": "x".repeat(20_000) } })).error(422);
    root.try_delegate(json!({ "kind": "x".repeat(70_000) })).error(413);
    root.try_delegate(json!(["researcher"])).error(400);
    assert_eq!(rig.folder.events("open").len(), 1);

    let deepest = (0..3).fold(root.delegate(researcher()), |parent, _| parent.delegate(researcher()));
    assert!(deepest.try_delegate(researcher()).error(403).contains("4 generations"));
    (4..256).for_each(|_| drop(root.delegate(researcher())));
    assert!(root.try_delegate(researcher()).error(403).contains("256 child tasks"));
    let forged = root.token.replace(&root.id, &deepest.id);
    rig.agent("POST /v1/delegate").bearer(&forged).json(&researcher()).send().expect(401);
}

#[test]
#[ignore = "needs valkey-server"]
fn children_on_two_replicas_share_their_parents_budget() {
    let store = Store::start("");
    let guards = replicas(&POLICY.replace("max_blocked: 4", "max_blocked: none"), [&store.url(); 2]);
    let root = open(&guards[0]);
    let statuses = in_parallel(8, |index| {
        let child = at(&guards[index % 2], &root).delegate(researcher());
        at(&guards[1 - index % 2], &child).call("search", json!({})).status
    });
    assert_eq!((statuses.iter().filter(|status| **status == 200).count(), guards[0].tool.count()), (3, 3));
    assert_eq!(root.outcome()["children"].as_array().unwrap().len(), 8);
    replay_as_one(&[&guards[0], &guards[1]], &[&root]);
}
