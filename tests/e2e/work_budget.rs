//! All the matchers of one call share a work budget, and a call that uses it up is refused.

use serde_json::{Value, json};

use crate::rig::{Answer, Rig, Task};

const POLICY: &str = r#"version: 1
upstreams: { mail: { http: "${TOOL_URL}" } }
tools:
  vault: { upstream: mail, request: GET /vault, trusts: { secret: "$[*]" } }
  send: { upstream: mail, request: POST /send }
  post: { upstream: mail, request: POST /post }
  check: { upstream: mail, request: POST /check }
  choose: { upstream: mail, request: POST /choose }
  sort: { upstream: mail, request: POST /sort }
tasks:
  work:
    max_blocked: none
    allow:
      vault: {}
      send: { args: { text: { without: { seen: secret } } } }
      post: { args: { text: { any_of: [{ without: { seen: secret } }, ask] } } }
      check: { args: any, verify: { text: { without: { seen: secret } } } }
      choose: [{ args: { text: { without: { seen: secret } } } }, { args: any }]
      sort: { args: { numbers: { cel: "value.all(a, value.all(b, a + b >= 0)) || true" } } }
"#;

/// Opens a task that has captured 50,000 secrets.
fn open(rig: &Rig) -> Task<'_> {
    rig.tool.on("GET", Answer::json((0..50_000).map(|index| format!("key{index}")).collect()));
    let task = rig.open("work");
    task.call("vault", json!({})).completed();
    task
}

/// Each of these characters stands for eighteen, which all have to be searched for secrets.
fn long_text() -> Value {
    json!({ "text": "\u{fdfa}".repeat(1_000_000) })
}

#[test]
fn a_call_that_uses_up_the_work_budget_is_refused_live_and_in_replay() {
    let rig = Rig::start(POLICY);
    let task = open(&rig);
    // Neither a person nor a laxer grant gets a call that could not be checked.
    for action in ["send", "post", "choose"] {
        task.refused(action, long_text(), "permission", "too_large");
    }
    task.refused("check", long_text(), "reference", "too_large");

    // The next call has a budget of its own.
    task.call("send", json!({ "text": "Hello" })).completed();
    task.refused("send", json!({ "text": "k e y 49999" }), "permission", "argument_not_allowed");
    rig.replays_as_it_ran(&[&task]);
}

#[test]
fn a_call_that_uses_up_the_work_budget_does_not_slip_past_an_ask() {
    let rig = Rig::with(POLICY).flags("--off permission").start();
    let task = open(&rig);
    task.call("post", json!({ "text": "key7" })).expect(202);
    task.refused("post", long_text(), "approval", "too_large");
    let replay = rig.replay(POLICY, "--off permission");
    assert_eq!([&replay["changed"], &replay["tasks"]], [&json!([]), &json!([task.outcome()])]);
}

#[test]
fn an_expression_whose_loops_multiply_is_refused() {
    let rig = Rig::start(POLICY);
    let task = rig.open("work");
    let numbers = |count| json!({ "numbers": (0..count).collect::<Value>() });
    task.refused("sort", numbers(5_000), "permission", "too_large");
    task.call("sort", numbers(100)).completed();
    rig.replays_as_it_ran(&[&task]);
}
