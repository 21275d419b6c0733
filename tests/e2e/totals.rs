//! Budgets that add up an argument, or are kept for each value of one.

use serde_json::{Value, json};

use crate::rig::{Answer, Folder, Rig, Task, changes, in_parallel};

fn policy(limits: &str) -> String {
    format!(
        r#"version: 1
upstreams: {{ shop: {{ http: "${{TOOL_URL}}" }} }}
tools: {{ refund: {{ upstream: shop, request: POST /refunds }} }}
facts: {{ paid: {{ given: true }} }}
journal: {{ redact: [$.secret] }}
tasks:
  work:
    params: {{ cap: {{ type: number }} }}
    max_blocked: none
    allow: {{ refund: {{ args: any, {limits} }} }}
"#
    )
}

const HUNDRED: &str = "max_total: { amount: 100 }";

fn open(rig: &Rig) -> Task<'_> {
    rig.open_with(json!({ "kind": "work", "params": { "cap": 0.3 } }))
}

#[track_caller]
fn refunds(task: &Task, amount: impl Into<Value>) {
    task.call("refund", json!({ "amount": amount.into() })).completed();
}

#[track_caller]
fn is_spent(task: &Task, args: Value) {
    task.refused("refund", args, "budget", "budget_spent");
}

#[test]
fn a_total_is_exact_and_belongs_to_one_task() {
    let rig = Rig::start(&policy("max_total: { amount: { param: cap } }"));
    let (task, other) = (open(&rig), open(&rig));
    refunds(&task, 0.1);
    is_spent(&task, json!({ "amount": 0.200_000_000_000_001 }));
    refunds(&task, 0.2);
    for amount in [json!(1e-20), json!(1e-40), json!(1e40), json!(-1), json!("0"), json!(null), json!([0])] {
        is_spent(&task, json!({ "amount": amount }));
    }
    is_spent(&task, json!({}));
    refunds(&task, 0);
    refunds(&other, 0.3);
    rig.replays_as_it_ran(&[&task, &other]);
}

#[test]
fn a_limit_may_be_a_fact_and_a_missing_one_allows_nothing() {
    let rig = Rig::start(&policy("max_total: { amount: { fact: paid } }"));
    let task = rig.open_with(json!({ "kind": "work", "params": { "cap": 1 }, "facts": { "paid": 25.5 } }));
    refunds(&task, 25);
    is_spent(&task, json!({ "amount": 0.51 }));
    refunds(&task, 0.5);
    let other = open(&rig);
    other.refused("refund", json!({ "amount": 0 }), "budget", "fact_missing");
    rig.replays_as_it_ran(&[&task, &other]);
}

#[test]
fn each_record_has_its_own_budget_however_it_is_spelt() {
    let limits = "max_calls: { is: 2, per: order }, max_total: { amount: { is: 10, per: order } }";
    let rig = Rig::start(&policy(limits));
    let task = open(&rig);
    for (order, amount) in [(json!(7), 10), (json!("a-1"), 10), (json!("b"), 1), (json!("b"), 1)] {
        task.call("refund", json!({ "order": order, "amount": amount })).completed();
    }
    for order in [json!(7.0), json!("007"), json!(" A-1"), json!("b"), json!(null), json!([7])] {
        is_spent(&task, json!({ "order": order, "amount": 1 }));
    }
    is_spent(&task, json!({ "amount": 1 }));
    rig.replays_as_it_ran(&[&task]);
}

#[test]
fn parallel_amounts_never_pass_the_total() {
    let rig = Rig::start(&policy(HUNDRED));
    let task = open(&rig);
    let replies = in_parallel(24, |_| task.call("refund", json!({ "amount": 12.5 })));
    let refused = replies.iter().filter(|reply| reply.status != 200);
    refused.for_each(|reply| drop(reply.blocked("budget", "budget_spent")));
    assert_eq!(rig.tool.count(), 8);
    rig.replays_as_it_ran(&[&task]);
}

#[test]
fn only_a_call_that_did_not_run_gives_its_amount_back() {
    let rig = Rig::start(&policy(HUNDRED));
    let task = open(&rig);
    for (answer, amount, status) in
        [(Answer::empty(422), 100, 502), (Answer::empty(500), 60, 502), (Answer::raw(""), 30, 504)]
    {
        rig.tool.on("POST", answer);
        task.call("refund", json!({ "amount": amount })).expect(status);
    }
    rig.tool.on("POST", Answer::json(json!({})));
    is_spent(&task, json!({ "amount": 11 }));
    refunds(&task, 10);
    rig.replays_as_it_ran(&[&task]);
}

#[test]
fn hiding_the_arguments_resets_no_total_at_a_restart() {
    let hidden =
        policy("max_total: { amount: { is: 100, per: order } }").replace("$.secret", "$.amount, $.order");
    let rig = Rig::start(&hidden);
    let task = open(&rig);
    task.call("refund", json!({ "order": "classified", "amount": 60 })).completed();
    rig.stop();
    assert!(!rig.folder.stored().contains("classified"));
    rig.restart();
    is_spent(&task, json!({ "order": "classified", "amount": 41 }));
    task.call("refund", json!({ "order": "other", "amount": 41 })).completed();
    rig.replays_as_it_ran(&[&task]);
    let lower = rig.replay(&hidden.replace("100", "50"), "");
    assert_eq!(changes(&lower)[0], "1 completed>undecided budget");
}

#[test]
fn a_reload_keeps_totals_and_does_not_take_uncounted_calls_for_nothing() {
    let rig = Rig::start(&policy("max_calls: 9"));
    let (early, late) = (open(&rig), open(&rig));
    refunds(&early, 500);
    rig.adopt(&policy(HUNDRED));
    is_spent(&early, json!({ "amount": 1 }));
    refunds(&late, 100);
    rig.adopt(&policy("max_total: { amount: 110 }"));
    is_spent(&late, json!({ "amount": 11 }));
    refunds(&late, 10);
}

#[test]
fn every_grant_counts_towards_the_total() {
    let grants = "[{ args: { amount: { at_most: 5 } } }, { args: any, max_total: { amount: 10 } }]";
    let rig = Rig::start(&policy("").replace("{ args: any,  }", grants));
    let task = open(&rig);
    refunds(&task, 4);
    is_spent(&task, json!({ "amount": 7 }));
    refunds(&task, 6);
}

#[test]
fn a_limit_that_makes_no_sense_stops_the_load() {
    let folder = Folder::new();
    for (limits, said) in [
        ("max_total: 100", "a limit for each amount"),
        ("max_total: { amount: -1 }", "cannot be negative"),
        ("max_total: { amount: { param: cop } }", "try `cap`"),
        ("max_total: { amount: { is: 1, pre: order } }", "`pre`"),
        ("approve: yes", "over_total"),
        ("approve: { over_totl: { amount: 1 } }", "try `over_total`"),
    ] {
        folder.write("policy.yaml", policy(limits));
        folder.run("check --no-secrets policy.yaml").exits(1).says(said);
    }
}
