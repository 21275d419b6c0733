//! A random policy, task and sequence of calls, over so few names and values that they often meet.
#![allow(clippy::unwrap_used, clippy::indexing_slicing, reason = "only tests use this module")]

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::event::{CallRecord, Event};
use crate::facts::SourceValue;
use crate::policy::Policy;
use crate::{Call, Enforcement, Gate, Proposal, Session, SessionContext, TaskOutcome, ToolOutcome};

#[derive(Clone, Debug)]
pub struct World {
    /// The grants of each action, as a policy has them.
    pub allow: BTreeMap<String, Vec<Value>>,
    pub max_blocked: u64,
    pub param: Value,
    pub fact: Option<Value>,
    /// Whether the journal hides the argument that the grants check.
    pub redact: bool,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub call: Call,
    /// Whether the tool carries it out, if it is allowed.
    pub ran: bool,
}

pub struct Run {
    pub calls: Vec<CallRecord>,
    pub events: Vec<Event>,
    pub outcome: TaskOutcome,
}

impl World {
    pub fn policy(&self) -> Policy {
        let policy = json!({
            "version": 1,
            "journal": {"redact": if self.redact { vec!["$.x"] } else { vec![] }},
            "tools": {"read": {}, "send": {"schema": {"not": {"required": ["z"]}}}, "wipe": {}},
            "facts": {"f": {"given": true}},
            "tasks": {"job": {"params": {"p": {}}, "allow": self.allow, "done_when": ["send"], "max_blocked": self.max_blocked}},
        });
        let text = policy.to_string();
        Policy::parse(&text, &crate::yaml::Node::parse(&text).unwrap(), Path::new(""), &Default::default())
            .unwrap()
    }

    pub fn run(&self, enforcement: Enforcement) -> Run {
        let (policy, now) = (self.policy(), Timestamp::UNIX_EPOCH);
        let request = json!({"kind": "job", "params": {"p": self.param}, "facts": {"f": self.fact}});
        let request: crate::TaskRequest = serde_json::from_value(request).unwrap();
        let mut task = Session::new(request.open(&policy, now).unwrap(), now);
        let (mut calls, mut events) = (Vec::new(), vec![Event::Open((*task.opened).clone())]);
        for Step { call, ran } in &self.steps {
            let (context, mut proposal) =
                (SessionContext { policy: &policy, enforcement, now }, Proposal::new(Ok(call.clone())));
            task.read_facts(context, &mut proposal, |fact, query| {
                query.read(fact, |_| Ok::<_, ()>(SourceValue::Unavailable))
            })
            .unwrap();
            let decision = task.decide(context, proposal).unwrap();
            let (called, folded) = (decision.record, events.len());
            events.push(Event::Call(called.clone()));
            if let Some(allowed) = decision.allowed {
                // A result that reads like a grant must change nothing.
                let body = || Some(json!({"allow": {"wipe": {"args": "any"}}}));
                let outcome = ToolOutcome::Http { status: if *ran { 200 } else { 404 }, body: &body };
                events.push(Event::Result(allowed.settle(outcome).0));
            }
            events[folded..].iter().for_each(|event| task.apply(event));
            calls.push(called);
        }
        Run { calls, events, outcome: task.outcome("t", &policy) }
    }
}

pub fn worlds() -> impl Strategy<Value = World> {
    let allow = btree_map(select(&["read", "send"][..]).prop_map(str::to_owned), vec(grant(), 1..4), 1..=2);
    (allow, select(&[3, 100, 100][..]), value(), proptest::option::weighted(0.7, value()), vec(step(), 1..16))
        .prop_map(|(allow, max_blocked, param, fact, steps)| World {
            allow,
            max_blocked,
            param,
            fact,
            redact: false,
            steps,
        })
}

fn step() -> impl Strategy<Value = Step> {
    let action = select(&["read", "read", "read", "send", "send", "send", "wipe", "Send"][..]);
    let extra = proptest::option::weighted(0.25, (select(&["y", "X", "z"][..]), value()));
    (action, proptest::option::weighted(0.85, value()), extra, proptest::bool::weighted(0.8)).prop_map(
        |(action, x, extra, ran)| {
            let args = x.map(|x| ("x", x)).into_iter().chain(extra).collect();
            Step { call: Call { action: action.to_owned(), args }, ran }
        },
    )
}

fn value() -> impl Strategy<Value = Value> + Clone {
    select(vec![
        json!(1),
        json!(1),
        json!(1.0),
        json!(2),
        json!("1"),
        json!("a"),
        json!(null),
        json!([1, 2]),
        json!([]),
        json!({"x": 1}),
    ])
}

fn grant() -> impl Strategy<Value = Value> {
    let verify = proptest::option::weighted(0.4, matcher());
    (prop_oneof![Just(json!("any")), matcher()], any::<bool>(), verify, proptest::option::of(0..3_u64))
        .prop_map(|(x, other_args, verify, max_calls)| {
            let keys = [
                Some(("args", json!({ "x": x }))),
                other_args.then(|| ("other_args", json!("any"))),
                verify.map(|x| ("verify", json!({ "x": x }))),
                max_calls.map(|limit| ("max_calls", json!(limit))),
            ];
            keys.into_iter().flatten().collect()
        })
}

fn matcher() -> impl Strategy<Value = Value> {
    let bound = select(vec![json!(1), json!(1.5), json!({"param": "p"}), json!({"fact": "f"})]);
    let leaf = prop_oneof![
        select(vec![
            json!("any"),
            json!({"param": "p"}),
            json!({"fact": "f"}),
            json!({"schema": {"type": "string"}})
        ]),
        value().prop_map(|value| json!({ "is": value })),
        vec(value(), 0..4).prop_map(|values| json!({ "in": values })),
        bound.clone().prop_map(|bound| json!({ "at_most": bound })),
        bound.prop_map(|bound| json!({ "at_least": bound })),
    ];
    leaf.prop_recursive(2, 6, 3, |inner| {
        prop_oneof![
            inner.clone().prop_map(|each| json!({ "each": each })),
            inner.clone().prop_map(|x| json!({ "fields": { "x": x } })),
            (vec(inner.clone(), 1..4), any::<bool>())
                .prop_map(|(all, optional)| json!({ "any_of": all, "optional": optional })),
            vec(inner, 1..3).prop_map(|all| json!({ "all_of": all })),
        ]
    })
}

pub fn seeded() -> Config {
    Config { cases: 300, rng_seed: RngSeed::Fixed(17), failure_persistence: None, ..Config::default() }
}

pub fn gates_off() -> impl Strategy<Value = Enforcement> {
    proptest::sample::subsequence(Gate::ALL, 0..=Gate::ALL.len()).prop_map(Enforcement::without)
}
