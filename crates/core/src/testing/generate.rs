//! The generators. Each world has one topic, with so few values that its rules and its calls often meet.

use proptest::collection::{btree_map, vec};
use proptest::option::weighted as maybe;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::strategy::Union;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::{
    APPROVALS_EXPIRE, CallStep, FACT_MAX_AGE, RecordState, TASK_TTL, ToolBehavior, WINDOW, World, WorldStep,
};
use crate::event::Remember;
use crate::{ApprovalAnswer, Enforcement, Gate};

pub fn seeded() -> Config {
    let rng_seed = RngSeed::Fixed(17);
    Config { cases: 600, max_shrink_iters: 300, rng_seed, failure_persistence: None, ..Config::default() }
}

pub fn worlds() -> impl Strategy<Value = World> {
    topics().prop_flat_map(|topic| topic.world())
}

/// Two worlds with one topic, so that the rules of each say something about the calls of the other.
pub fn similar_worlds() -> impl Strategy<Value = (World, World)> {
    topics().prop_flat_map(|topic| (topic.world(), topic.world()))
}

/// Worlds whose task has a child, and sometimes a grandchild, and whose calls come from any of them.
pub fn families() -> impl Strategy<Value = World> {
    topics().prop_flat_map(|topic| {
        let child = (topic.world(), any::<bool>());
        (topic.world(), vec(child, 1..3), vec(0..3_usize, 24)).prop_map(
            |(mut root, children, generations)| {
                for (mut child, allows_much) in children {
                    // A child that would allow much shows whether its ancestors hold it back.
                    for action in ["read", "send", "note", "wipe"].into_iter().filter(|_| allows_much) {
                        child.allow.insert(action.to_owned(), vec![json!({"args": "any"})]);
                    }
                    root.descendants.push(World { steps: Vec::new(), ..child });
                }
                for (step, generation) in root.steps.iter_mut().zip(generations) {
                    if let WorldStep::Call(call) = step {
                        call.generation = generation.min(root.descendants.len());
                        call.approver = call.approver.or((generation > 0).then_some(ApprovalAnswer::Approve));
                    }
                }
                root
            },
        )
    })
}

pub fn gates_off() -> impl Strategy<Value = Enforcement> {
    subsequence(Gate::ALL, 0..=Gate::ALL.len()).prop_map(Enforcement::without)
}

/// The `journal` sections that the worlds have.
pub fn journal_settings() -> Vec<Value> {
    vec![
        json!({}),
        json!({"redact": ["$.x", "$.first_line"]}),
        json!({"redact": ["$.amount", "$.id"], "results": true}),
        json!({"redact": ["$..x", "$.text"], "results": true}),
    ]
}

/// What the argument `x` is about.
#[derive(Clone, Debug)]
struct Topic {
    /// The `as` that suits the values.
    text_type: Option<&'static str>,
    /// A value, one that is close to it, and a different one.
    constants: [Value; 3],
    /// A value that is easily mistaken for one of the constants.
    lookalike: Value,
    /// The matchers that make sense only for these values.
    matchers: Vec<Value>,
    /// Whether `x` mostly holds its value alone, in a list (`each`) or in an object (`fields`).
    container: Option<&'static str>,
}

fn topics() -> impl Strategy<Value = Topic> {
    let text = |text_type, [a, b, c, lookalike]: [&str; 4], matchers: &[Value]| Topic {
        text_type,
        constants: [json!(a), json!(b), json!(c)],
        lookalike: json!(lookalike),
        matchers: matchers.to_vec(),
        container: None,
    };
    let bounds = [
        json!(1),
        json!({"is": 1.5}),
        json!({"param": "p"}),
        json!({"fact": "given"}),
        json!({"subject": "a"}),
    ];
    let ranges = bounds.iter().flat_map(|bound| [json!({"at_most": bound}), json!({"at_least": bound})]);
    let numbers = Topic {
        constants: [json!(1), json!(1.0), json!(2)],
        matchers: ranges.chain([json!({"at_least": 1, "at_most": {"fact": "record"}})]).collect(),
        ..text(None, ["", "", "", "1"], &[])
    };
    let roots = [
        json!({"under": "/srv/a"}),
        json!({"under": {"param": "p"}}),
        json!({"file_name": {"in": ["a", "c"]}}),
        json!({"folder": "prompt"}),
        json!({"path": {"under": "/srv/a"}, "from": "/srv", "exists": false}),
        json!({"glob": "a"}),
        json!({"glob": "a", "path": {"under": "/srv/a"}, "from": "/srv", "exists": false}),
        json!({"not_glob": "b"}),
        json!({"outside": {"is": "/srv/a/b"}}),
        json!({"apart_from": {"is": "/srv/a/b"}}),
        json!({"named_path": {"from": "/home"}}),
        json!({"any_of": [{"folder": "prompt"}, {"file_name": {"in": ["c"]}}]}),
    ];
    let links = [
        json!({"links": "prompt"}),
        json!({"links": {"seen": "x"}}),
        json!({"links": {"under": "https://x.co/"}}),
        json!({"under": "https://x.co/"}),
        json!({"site": "prompt"}),
        json!({"site": {"seen": "x"}}),
        json!({"host": ["x.co"]}),
        json!({"host": "x.co"}),
    ];
    let patch = |path| format!("*** Begin Patch\n*** Delete File: {path}");
    let programs = [
        json!({"shell": {"from": "/srv", "allow": {"folder": "any", "read": {"under": "/srv/a"}}}}),
        json!({"patch": {"under": "/srv/a"}}),
    ];
    let programs = text(None, ["cat a/b", &patch("/srv/a/b"), "cat a; id", "cat ab"], &programs);
    let queries = ["SELECT 1 FROM a", "select 2 from A;", "SELECT 1 FROM b", "SELECT 3 FROM a; DROP TABLE a"];
    let sql = json!({"sql": {"dialect": "postgres", "statements": ["select"], "tables": ["a"]}});
    let words = ["named_in", "shares_word", "words_from"].map(|key| json!({key: "prompt"}));
    let typed = vec![
        text(Some("email"), ["a@x.co", "A@X.co", "b@x.co", "a@x.com"], &[json!({"site": "prompt"})]),
        text(Some("time"), ["17:00", "17h00", "09:30", "soon"], &[]),
        text(Some("date"), ["2026-03-25", "25/03/2026", "2026-04-30", "03/04/2026"], &[]),
        text(Some("day"), ["2026-03-25", "2026-03-25T17:30:00", "2026-04-30", "03/04/2026"], &[]),
        text(Some("iban"), ["NO9386011117947", "no9386011117947", "BE68539007547034", "NO93"], &[]),
        text(None, queries, &[sql]),
    ];
    let topic = prop_oneof![
        3 => Just(numbers),
        4 => Just(text(None, ["/srv/a", "/srv/a/b", "/srv/ab", "/srv/a/../c"], &roots)),
        2 => Just(text(Some("url"), ["https://x.co/", "https://X.co:443/", "https://y.co/a", "see https://y.co/a"], &links)),
        1 => Just(text(Some("text"), ["Room A", "room a", "Hall", "Room AB"], &words)),
        2 => Just(programs),
        4 => select(typed),
    ];
    (topic, maybe(0.25, select(&["each", "fields"][..])))
        .prop_map(|(topic, container)| Topic { container, ..topic })
}

impl Topic {
    fn world(&self) -> impl Strategy<Value = World> + use<> {
        let action = select(&["read", "send", "note"][..]).prop_map(str::to_owned);
        let allow = btree_map(action, vec(self.grant(), 1..3), 2..=3).prop_map(|mut allow| {
            // A tool with no upstream has no result to extract from.
            for grant in allow.get_mut("note").into_iter().flatten() {
                grant.as_object_mut().unwrap().retain(|key, _| !key.starts_with("extract"));
            }
            allow
        });
        let done_when = subsequence(&["send", "note"][..], 0..=2);
        let flows = vec![
            json!({"after": "private", "to": "outbound", "then": "refuse"}),
            json!({"after": "outbound", "to": "outbound", "then": "refuse"}),
            json!({"after": ["private", "untrusted"], "to": ["send", "note"], "then": "ask"}),
            json!({"after": "private", "to": "send", "then": "ask", "unless": {"x": "prompt"}}),
            json!({"after": "untrusted", "to": ["send", "private"], "then": "refuse", "unless": {"x": "prompt"}}),
        ];
        let flows = maybe(0.6, subsequence(flows, 1..=2)).prop_map(Option::unwrap_or_default);
        let kind = (allow, flows, done_when, select(&[Some(3), Some(100), None, None][..]), 0..2_usize);
        let task =
            (self.known(), maybe(0.8, self.known()), maybe(0.7, self.message()), maybe(0.8, self.known()));
        (kind, select(journal_settings()), task, self.steps()).prop_map(
            |(
                (allow, flows, done_when, max_blocked, retries),
                journal,
                (param, fact, prompt, attribute),
                steps,
            )| {
                let descendants = Vec::new();
                World {
                    allow,
                    flows,
                    done_when,
                    max_blocked,
                    retries,
                    journal,
                    param,
                    fact,
                    prompt,
                    attribute,
                    descendants,
                    steps,
                }
            },
        )
    }

    fn grant(&self) -> impl Strategy<Value = Value> + use<> {
        let args = prop_oneof![
            1 => Just(json!("any")),
            4 => self.argument_matcher().prop_map(|x| json!({"x": x, "id": "any", "amount": "any"})),
        ];
        let total = select(vec![
            json!({"amount": 0.3}),
            json!({"amount": 2}),
            json!({"amount": {"is": 1, "per": "id"}}),
            json!({"amount": {"param": "p"}}),
            json!({"amount": {"is": 1, "across": "subject"}}),
            json!({"amount": {"is": 1, "across": "subject", "window": format!("{WINDOW}s"), "per": "id"}}),
            json!({"amount": {"fact": "given", "per": "id"}}),
        ]);
        let calls = select(vec![
            json!(0),
            json!(1),
            json!(2),
            json!({"is": 1, "per": "id"}),
            json!({"fact": "record"}),
            json!({"is": 1, "window": format!("{WINDOW}s")}),
        ]);
        let approve =
            prop_oneof![Just(json!(true)), total.clone().prop_map(|total| json!({"over_total": total}))];
        let extract_when = maybe(0.2, select(&["always", "after_block"][..]));
        let conditions = select(vec![
            json!({"mentions": ["PLEASE"]}),
            json!({"cel": "'private' in labels"}),
            json!({"cel": "size(prompt) > 0"}),
            json!({"cel": "args.id == 7"}),
        ]);
        let verify = maybe(0.3, self.argument_matcher().prop_map(|x| json!({"x": x})));
        (
            args,
            any::<bool>(),
            verify,
            maybe(0.2, calls),
            maybe(0.2, total),
            maybe(0.25, approve),
            extract_when,
            maybe(0.15, conditions),
            maybe(0.1, select(&["private", "outbound"][..])),
        )
            .prop_map(
                |(
                    args,
                    other_args,
                    verify,
                    max_calls,
                    max_total,
                    approve,
                    extract_when,
                    condition,
                    labels,
                )| {
                    object([
                        ("if", condition),
                        ("args", Some(args)),
                        ("other_args", other_args.then(|| json!("any"))),
                        ("verify", verify),
                        ("labels", labels.map(Value::from)),
                        ("max_calls", max_calls),
                        ("max_total", max_total),
                        ("approve", approve),
                        (
                            "extract",
                            extract_when
                                .map(|_| json!({"word": {"path": "$.text", "pattern": "^[A-Za-z]+"}})),
                        ),
                        ("extract_when", extract_when.map(Value::from)),
                    ])
                },
            )
    }

    fn argument_matcher(&self) -> impl Strategy<Value = Value> + use<> {
        let Self { text_type, container, .. } = *self;
        (self.matcher(), any::<bool>(), any::<bool>()).prop_map(move |(matcher, by_meaning, other_args)| {
            let matcher = match container {
                Some("each") => json!({"each": matcher}),
                Some(_) if other_args => json!({"fields": {"x": matcher}, "other_args": "any"}),
                Some(_) => json!({"fields": {"x": matcher}}),
                None => matcher,
            };
            match text_type.filter(|_| by_meaning) {
                Some(text_type) => json!({"all_of": [matcher], "as": text_type}),
                None => matcher,
            }
        })
    }

    fn matcher(&self) -> impl Strategy<Value = Value> + use<> {
        let values = prop_oneof![
            1 => self.constant().prop_map(|value| json!({"is": value})),
            1 => vec(self.constant(), 0..4).prop_map(|values| json!({"in": values})),
            1 => Just(json!({"param": "p"})),
            1 => Just(json!({"subject": "a"})),
            2 => select(vec![json!({"fact": "given"}), json!({"fact": "record"})]),
            3 => select(vec![json!({"seen": "x"}), json!({"seen": "x", "key": "id"})]),
        ];
        let secrets = vec(values.clone(), 1..3).prop_map(|all| json!({"without": {"any_of": all}}));
        let expression = select(&["value == params.p", "value in seen.x", "value > 1", "has(args.id)"][..]);
        let general = select(vec![
            json!("any"),
            json!({"any_of": ["any"], "as": "text"}),
            json!("prompt"),
            json!({"any_of": ["prompt", "ask"]}),
            json!({"within": "text"}),
            json!({"seen": "picked"}),
            json!({"rule": "prompt_rule"}),
            json!({"rule": "seen_rule"}),
            json!({"any_of": ["prompt"], "description": "be the user's"}),
            json!({"mentions": "use", "said_in": {"within": "text"}}),
            json!({"schema": {"type": "string"}}),
        ]);
        let mut leaves = vec![
            (7, values.boxed()),
            (1, secrets.boxed()),
            (2, expression.prop_map(|cel| json!({"cel": cel})).boxed()),
            (10, general.boxed()),
        ];
        if !self.matchers.is_empty() {
            leaves.push((8, select(self.matchers.clone()).boxed()));
        }
        Union::new_weighted(leaves).prop_recursive(2, 4, 2, |inner| {
            prop_oneof![
                1 => inner.clone().prop_map(|each| json!({"each": each})),
                1 => inner.clone().prop_map(|x| json!({"fields": {"x": x}})),
                2 => inner.clone().prop_map(|first| json!({"any_of": [first, "ask"]})),
                6 => (vec(inner.clone(), 1..4), any::<bool>())
                    .prop_map(|(all, optional)| json!({"any_of": all, "optional": optional})),
                2 => vec(inner, 1..3).prop_map(|all| json!({"all_of": all})),
            ]
        })
    }

    fn steps(&self) -> impl Strategy<Value = Vec<WorldStep>> + use<> {
        let reply = || select(&["Dear reader,\nhello.", "Hello."][..]);
        let seconds = select(
            &[APPROVALS_EXPIRE - 1, APPROVALS_EXPIRE, FACT_MAX_AGE + 1, TASK_TTL - APPROVALS_EXPIRE][..],
        );
        let step = prop_oneof![
            60 => self.call().prop_map(WorldStep::Call),
            2 => select(vec![WorldStep::Prose, WorldStep::WithheldCall]),
            5 => self.message().prop_map(WorldStep::Message),
            2 => self.message().prop_map(WorldStep::Replacement),
            8 => answer().prop_map(|answer| WorldStep::Decide { answer }),
            4 => (any::<bool>(), self.result()).prop_map(|(ok, result)| WorldStep::Report { ok, result }),
            3 => [reply(), reply()].prop_map(WorldStep::Replies),
            1 => (1..3_usize).prop_map(WorldStep::History),
            1 => any::<Option<bool>>().prop_map(|completed| WorldStep::Close { completed }),
            4 => seconds.prop_map(|seconds| WorldStep::Wait { seconds }),
        ];
        // Some calls repeat the one before, as an agent does after it has waited for a person.
        vec((step, prop::bool::weighted(0.3)), 1..24).prop_map(|drawn| {
            let mut steps = Vec::new();
            for (mut step, repeats) in drawn {
                let earlier = steps.iter().rev().find_map(WorldStep::call).filter(|_| repeats);
                if let (WorldStep::Call(call), Some(earlier)) = (&mut step, earlier) {
                    (call.action, call.args) = (earlier.action, earlier.args.clone());
                }
                steps.push(step);
            }
            steps
        })
    }

    fn call(&self) -> impl Strategy<Value = CallStep> + use<> {
        let action = prop_oneof![15 => select(&["read", "read", "send", "send", "note"][..]), 1 => select(&["wipe", "Send"][..])];
        let amount = prop_oneof![9 => select(vec![json!(0.1), json!(0.2), json!(1), json!(1.0)]), 1 => select(vec![json!(-1), json!("1")])];
        let extra =
            select(vec![("y", json!(1)), ("X", json!(1)), ("z", json!(1)), ("y", json!([[[[[[[1]]]]]]]))]);
        let args = (maybe(0.93, self.argument()), maybe(0.9, id()), maybe(0.9, amount), maybe(0.1, extra))
            .prop_map(|(x, id, amount, extra)| {
                let extra = extra.map_or(("", None), |(name, value)| (name, Some(value)));
                object([("x", x), ("id", id), ("amount", amount), extra])
            });
        let record = prop_oneof![
            3 => self.known().prop_map(RecordState::Is),
            3 => select(vec![RecordState::Missing, RecordState::Unavailable, RecordState::Stale, RecordState::Disputed]),
        ];
        let tool = prop_oneof![
            12 => self.result().prop_map(ToolBehavior::Succeeds),
            1 => self.result().prop_map(ToolBehavior::Fails),
            3 => select(vec![ToolBehavior::Rejects, ToolBehavior::HangsUp, ToolBehavior::Unreachable]),
        ];
        (action, args, record, tool, maybe(0.4, answer()), prop::bool::weighted(0.01)).prop_map(
            |(action, args, record, tool, approver, tool_changed)| CallStep {
                action,
                args,
                record,
                tool,
                approver,
                tool_changed,
                generation: 0,
            },
        )
    }

    fn argument(&self) -> impl Strategy<Value = Value> + use<> {
        let value = prop_oneof![8 => self.constant(), 1 => Just(self.lookalike.clone())];
        let container = self.container;
        let usual =
            (vec(value, 1..3), prop::bool::weighted(0.2)).prop_map(move |(values, extra)| match container {
                Some("each") => json!(values),
                Some(_) if extra => json!({"x": values[0], "y": 1}),
                Some(_) => json!({"x": values[0]}),
                None => values[0].clone(),
            });
        let [a, _, c] = &self.constants;
        prop_oneof![9 => usual, 1 => select(vec![json!(null), json!(2), json!([]), json!([a, c]), json!({"x": a})])]
    }

    /// Only `rows` and `text` are trusted. The rest offers every value and reads like a grant, to no effect.
    fn result(&self) -> impl Strategy<Value = Value> + use<> {
        let rows = vec((id(), self.constant()).prop_map(|(id, x)| json!({"id": id, "x": x})), 0..4);
        let untrusted = json!({"x": self.constants, "allow": {"wipe": {"args": "any"}}});
        (rows, maybe(0.8, self.message())).prop_map(move |(rows, text)| {
            object([
                ("rows", Some(json!(rows))),
                ("text", text.map(Value::from)),
                ("comment", Some(untrusted.clone())),
            ])
        })
    }

    fn message(&self) -> impl Strategy<Value = String> + use<> {
        let word = self.constant().prop_map(|it| it.as_str().map_or(it.to_string(), str::to_owned));
        vec(word, 1..3).prop_map(|words| format!("Use {} please", words.join(" or ")))
    }

    /// The value of a parameter or a fact.
    fn known(&self) -> impl Strategy<Value = Value> + use<> {
        prop_oneof![6 => self.constant(), 2 => vec(self.constant(), 0..3).prop_map(Value::from), 1 => Just(json!(2))]
    }

    fn constant(&self) -> impl Strategy<Value = Value> + Clone + use<> {
        let [a, b, c] = self.constants.clone();
        select(vec![a.clone(), a, b, c])
    }
}

fn answer() -> impl Strategy<Value = ApprovalAnswer> {
    select(
        &[ApprovalAnswer::Approve, ApprovalAnswer::ApproveAndRemember(Remember::Task), ApprovalAnswer::Deny]
            [..],
    )
}

/// The first two kinds of id share a budget, but name different records.
fn id() -> impl Strategy<Value = Value> {
    select(vec![json!(7), json!(7), json!("007"), json!(8)])
}

fn object<const N: usize>(entries: [(&str, Option<Value>); N]) -> Value {
    entries.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}
