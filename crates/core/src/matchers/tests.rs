//! What matchers cost. These tests count steps, and never measure time.

use std::path::Path;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::event::Event;
use crate::facts::SourceValue;
use crate::policy::Policy;
use crate::work::MAX_STEPS;
use crate::yaml::Node;
use crate::{
    Call, Decision, Proposal, Reason, Session, SessionContext, SessionError, TaskRequest, ToolOutcome,
};

const NOW: Timestamp = Timestamp::UNIX_EPOCH;

/// A task that knows some data as its message, its captures `c`, its parameter `p` and its fact `f`.
struct Case {
    policy: Policy,
    task: Session,
    proposal: Proposal,
}

impl Case {
    fn new(matcher: Value, known: Value, value: Value) -> Self {
        Self::with_grant(json!({"args": {"v": matcher}}), json!({}), known, value)
    }

    fn with_grant(grant: Value, tool: Value, known: Value, value: Value) -> Self {
        let text = json!({
            "version": 1,
            "tools": {"read": {"trusts": {"c": "$"}}, "act": tool},
            "facts": {
                "f": {"sources": [{"given": true, "path": "$.a"}, {"given": true, "path": "$.b"}]},
                "row": {"file": "rows.json", "where": {"id": "{args.v}"}},
            },
            "tasks": {"job": {"params": {"p": {}}, "allow": {"read": {}, "act": grant}}},
        });
        let text = text.to_string();
        let policy =
            Policy::parse(&text, &Node::parse(&text).unwrap(), Path::new(""), &Default::default()).unwrap();
        let items = crate::json::items(&known);
        let words: Vec<_> = items.iter().filter_map(crate::json::scalar_text).collect();
        let fact = json!({"a": items, "b": items.iter().rev().collect::<Vec<_>>()});
        let request = json!({"kind": "job", "prompt": words.join(" and "), "params": {"p": known}, "facts": {"f": fact}});
        let mut task = Session::new(
            serde_json::from_value::<TaskRequest>(request).unwrap().open(&policy, NOW).unwrap(),
            NOW,
        );
        let context = SessionContext::new(&policy, NOW);
        let propose = |action: &str, args| Proposal::new(Ok(Call { action: action.to_owned(), args }));
        let read = task.decide(context, propose("read", json!({}))).unwrap();
        let body = &|| Some(known.clone());
        let (result, _) = read.allowed.unwrap().settle(&task, ToolOutcome::Result { is_error: false, body });
        task.apply(&Event::Call(read.record));
        task.apply(&Event::Result(result));
        let mut proposal = propose("act", json!({"v": value}));
        let missing = |_| Ok::<_, ()>(SourceValue::Missing);
        task.read_facts(context, &mut proposal, |fact, query| query.read(fact, missing)).unwrap();
        Self { policy, task, proposal }
    }

    fn context(&self, quick: bool) -> SessionContext<'_> {
        SessionContext { quick, ..SessionContext::new(&self.policy, NOW) }
    }

    fn decide(&self) -> Decision<'_> {
        self.task.decide(self.context(false), self.proposal.clone()).unwrap()
    }

    fn reason(&self) -> Option<Reason> {
        self.decide().record.refusal.map(|refusal| refusal.reason)
    }

    #[track_caller]
    fn steps_to_pass(&self) -> u64 {
        let decision = self.decide();
        assert_eq!(decision.record.refusal, None);
        decision.steps
    }
}

/// A list of texts, in each of which `#` is its number.
fn list(count: usize, template: &str) -> Value {
    (0..count).map(|index| template.replace('#', &(100_000 + index).to_string())).collect()
}

fn text(count: usize, template: &str) -> Value {
    (0..count).map(|index| template.replace('#', &(100_000 + index).to_string())).collect::<String>().into()
}

#[test]
fn ten_times_both_inputs_take_at_most_fifteen_times_the_steps() {
    type Inputs = fn(usize) -> (Value, Value);
    let emails: Inputs = |n| (list(n, "User#@x.co"), list(n, "user#@X.co"));
    let names: Inputs = |n| (list(n, "Room # East"), list(n, "Room # East"));
    let numbers: Inputs = |n| ((0..n).collect(), (0..n).collect());
    let dates: Inputs = |n| {
        let days = |format: fn(usize, usize) -> String| {
            (0..n).map(|it| format(1 + it % 28, 1990 + it % 30)).collect()
        };
        (days(|day, year| format!("{day} May {year}")), days(|day, year| format!("{year}-05-{day:02}")))
    };
    let cases: [(Value, Inputs); 22] = [
        (json!({"each": {"seen": "c"}}), names),
        (json!({"each": {"seen": "c"}, "as": "email"}), emails),
        (json!({"each": {"param": "p"}}), numbers),
        (json!({"each": {"param": "p"}, "as": "email"}), emails),
        (json!({"each": {"fact": "f"}, "as": "email"}), emails),
        (json!({"each": "prompt"}), names),
        (json!({"each": "prompt"}), numbers),
        (json!({"each": "prompt", "as": "email"}), emails),
        (json!({"each": "prompt", "as": "text"}), names),
        (json!({"each": "prompt", "as": "date"}), dates),
        (json!({"each": "prompt", "as": "time"}), |n| (list(n, "# at 5 PM"), list(n, "17:00"))),
        (json!({"each": "prompt", "as": "iban"}), |n| {
            (list(n, "DE893704004405#"), list(n, "de893704004405#"))
        }),
        (json!({"each": {"within": "c"}}), names),
        (json!({"each": {"within": "c"}, "as": "email"}), emails),
        (json!({"links": "prompt", "as": "url"}), |n| (list(n, "x.co/#"), text(n, "See https://x.co/#. "))),
        (json!({"without": {"seen": "c"}}), |n| (list(n, "secret-#"), text(n, "secret 9# "))),
        (json!({"each": {"without": {"param": "p"}}}), |n| (list(n, "secret-#"), list(n, "no #"))),
        (json!({"each": {"under": {"param": "p"}}}), |n| (list(n, "/srv/#"), list(n, "/srv/#/a"))),
        (json!({"each": {"cel": "size(args.v) > 0 && size(params.p) > value"}}), numbers),
        (json!({"each": {"cel": "value in seen.c"}}), names),
        (json!({"cel": "value.map(it, it).all(it, it in params.p)"}), numbers),
        (json!({"schema": {"uniqueItems": true}}), |n| {
            (json!(0), (0..n).map(|it| json!([[it], []])).collect())
        }),
    ];
    for (matcher, inputs) in cases {
        let [small, large] = [200, 2_000]
            .map(inputs)
            .map(|(known, value)| Case::new(matcher.clone(), known, value).steps_to_pass());
        assert!(large <= 15 * small, "{matcher} takes {small} steps, and then {large}");
    }

    let [small, large] = [50, 500].map(|count| {
        let keys = |prefix| (0..count).map(move |index| (format!("{prefix}{index}"), json!("any")));
        let matcher = json!({"fields": keys("named").collect::<Value>(), "other_args": "any"});
        Case::new(matcher, json!(0), keys("named").chain(keys("other")).collect()).steps_to_pass()
    });
    assert!(large <= 15 * small, "`fields` takes {small} steps, and then {large}");
}

#[test]
fn large_honest_inputs_are_within_the_budget() {
    let prose =
        |bytes: usize| "The team will meet at the office, and then go over the plan. ".repeat(bytes / 61);
    let file = json!("x".repeat(4 << 20));
    let plain = json!({"type": "string", "maxLength": 5_000_000, "pattern": "^[a-z]*$"});
    for (matcher, known, value) in [
        (json!({"links": "prompt", "as": "url"}), list(3_000, "x.co/#"), text(3_000, "See https://x.co/#. ")),
        (
            json!({"each": {"seen": "c"}, "as": "email"}),
            list(40_000, "User#@x.co"),
            list(40_000, "user#@X.co"),
        ),
        (json!({"without": {"seen": "c"}}), list(25_000, "secret-#"), json!(prose(1 << 20))),
        (json!({"each": {"cel": "value >= 0 && value < 1000000"}}), json!(0), (0..50_000).collect()),
        (
            json!({"each": {"cel": "value.n >= 0 && value.id.startsWith('a')"}}),
            json!(0),
            json!(vec![json!({"n": 1, "id": "ab"}); 50_000]),
        ),
        (json!("any"), json!(0), file.clone()),
        (json!({"schema": plain}), json!(0), file),
        (json!("prompt"), json!(prose(1 << 20) + "Bob"), json!("Bob")),
        (
            json!({"any_of": ["prompt"], "as": "date"}),
            json!(prose(1 << 20) + "1 May 2025"),
            json!("2025-05-01"),
        ),
    ] {
        assert_eq!(Case::new(matcher.clone(), known, value).reason(), None, "{matcher}");
    }
}

#[test]
fn a_schema_pays_for_its_patterns_in_the_gate_and_in_the_matcher() {
    let (schema, value) = (json!({"pattern": "a.{100}b"}), json!("a".repeat(200_000)));
    let matcher = json!({"any_of": [{"schema": {"not": schema}}, "ask"]});
    assert_eq!(Case::new(matcher, json!(0), value.clone()).reason(), Some(Reason::TooLarge));
    let tool = json!({"schema": {"properties": {"v": schema}}});
    let case = Case::with_grant(json!({"args": "any"}), tool, json!(0), value);
    assert_eq!(case.decide().record.verdicts.schema.reason(), Some(Reason::TooLarge));
}

#[test]
fn a_matcher_that_may_ask_runs_only_once() {
    let steps = |matcher| Case::new(json!({"each": matcher}), list(500, "#"), list(500, "#")).steps_to_pass();
    let (plain, asking) =
        (steps(json!({"any_of": [{"seen": "c"}]})), steps(json!({"any_of": [{"seen": "c"}, "ask"]})));
    assert!(asking < plain + 1_000, "{plain} and {asking}");
}

#[test]
fn permission_counts_twice_if_it_is_checked_twice() {
    let args = json!({"v": {"cel": "value.all(a, value.all(b, a == b))"}});
    let decide = |grant, count| {
        let case = Case::with_grant(grant, json!({}), json!(0), json!(vec![1; count]));
        let needs_more = case.task.facts_needed(
            case.context(true),
            &Proposal { facts: Default::default(), ..case.proposal.clone() },
        );
        (case.decide().steps, needs_more.err())
    };
    let (once, _) = decide(json!({"args": args}), 50);
    let (twice, quick_try) = decide(json!({"args": args, "verify": {"v": {"fact": "row"}}}), 50);
    assert!((2 * once..2 * once + 5_000).contains(&twice) && twice < MAX_STEPS, "{once} and {twice}");
    assert_eq!(quick_try, Some(SessionError::NeedsMoreWork));
}

#[test]
fn a_quick_try_gives_the_full_decision_or_asks_for_more_work() {
    let matcher = json!({"each": {"any_of": [{"seen": "c"}, "ask"]}, "as": "email"});
    let try_quickly = |case: Case| {
        let quick = case.task.decide(case.context(true), case.proposal.clone());
        quick.map(|quick| assert_eq!(json!(quick.record), json!(case.decide().record)))
    };
    for value in [list(3, "#@x.co"), list(3, "#@y.co"), json!("not a list")] {
        assert_eq!(try_quickly(Case::new(matcher.clone(), list(20, "#@x.co"), value)), Ok(()));
    }
    let many_captures = Case::new(matcher, list(5_000, "#@x.co"), list(3, "#@y.co"));
    assert_eq!(try_quickly(many_captures), Err(SessionError::NeedsMoreWork));
    let large_argument = Case::new(json!("any"), json!(0), json!("x".repeat(100_000)));
    assert_eq!(try_quickly(large_argument), Err(SessionError::NeedsMoreWork));
}
