//! The statements in `cases.txt`, the policy's syntax, and inputs that are built to be slow or deep.

use std::path::Path;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Dialect;
use super::parse::MAX_DEPTH;
use super::tokens::MAX_TOKENS;
use crate::policy::Policy;
use crate::yaml::Node;
use crate::{Call, Proposal, Reason, Refusal, Session, SessionContext, TaskRequest};

fn load(rule: Value) -> Result<Policy, String> {
    let allow = json!({"query": {"args": {"sql": {"sql": rule}}}});
    let text = json!({"version": 1, "tools": {"query": {}}, "tasks": {"job": {"allow": allow}}}).to_string();
    let loaded = Policy::parse(&text, &Node::parse(&text).unwrap(), Path::new(""), &Default::default());
    loaded.map_err(|problems| format!("{problems:?}"))
}

fn read_only(dialect: &str, tables: &[&str]) -> Policy {
    load(json!({"dialect": dialect, "statements": ["select"], "tables": tables})).unwrap()
}

fn refusal(policy: &Policy, sql: impl Into<Value>) -> Option<Refusal> {
    let now = Timestamp::UNIX_EPOCH;
    let request = serde_json::from_value::<TaskRequest>(json!({"kind": "job"})).unwrap();
    let task = Session::new(request.open(policy, now).unwrap(), now);
    let call = Call { action: "query".to_owned(), args: json!({"sql": sql.into()}) };
    task.decide(SessionContext::new(policy, now), Proposal::new(Ok(call))).unwrap().record.refusal
}

#[track_caller]
fn expect(policy: &Policy, passing: &[&str], refused: &[&str]) {
    for sql in passing {
        assert_eq!(refusal(policy, *sql), None, "{sql}");
    }
    for sql in refused {
        assert_eq!(refusal(policy, *sql).map(|it| it.reason), Some(Reason::ArgumentNotAllowed), "{sql}");
    }
}

#[test]
fn each_case_passes_or_is_refused_for_its_reason() {
    let mut wrong = Vec::new();
    for group in include_str!("cases.txt").split("\n== ").skip(1) {
        let mut lines = group.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        let [dialects, kinds, expected] =
            lines.next().unwrap().split(" | ").collect::<Vec<_>>().try_into().unwrap();
        for dialect in dialects.split(' ') {
            let kinds: Vec<_> = kinds.split(' ').collect();
            let rule = json!({"dialect": dialect, "statements": kinds, "tables": ["orders", "customers"]});
            let policy = load(rule).unwrap();
            for line in lines.clone() {
                let found = refusal(&policy, line.replace('⏎', "\n").replace('␍', "\r"));
                let is_right = found.as_ref().map_or(expected == "passes", |it| {
                    it.reason == Reason::ArgumentNotAllowed && it.message.contains(expected)
                });
                wrong.extend(
                    (!is_right).then(|| format!("{dialect}: {line}\n    {:?}", found.map(|it| it.message))),
                );
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn names_in_the_policy_are_read_as_the_dialect_reads_them() {
    expect(
        &read_only("postgres", &["Sales.Items", "\"Mixed\"", "\"a.b\""]),
        &["SELECT * FROM sales.\"items\", \"Mixed\", \"a.b\""],
        &["SELECT * FROM items", "SELECT * FROM Mixed", "SELECT * FROM a.b", "SELECT * FROM \"sales.items\""],
    );
    expect(
        &read_only("mysql", &["Items", "`a``b`"]),
        &["SELECT * FROM `Items`, `a``b`"],
        &["SELECT * FROM items", "SELECT * FROM \"Items\""],
    );
    expect(&read_only("sqlite", &["É"]), &["SELECT * FROM [É]"], &["SELECT * FROM é"]);
}

#[test]
fn a_star_covers_one_schema_but_no_system_table() {
    expect(
        &read_only("postgres", &["*", "sales.*"]),
        &["SELECT * FROM a, sales.b"],
        &[
            "SELECT * FROM other.a",
            "SELECT * FROM pg_shadow",
            "SELECT * FROM x.sales.b",
            "SELECT * FROM bump()",
        ],
    );
    expect(
        &read_only("sqlite", &["*"]),
        &[],
        &["SELECT * FROM SQLITE_master", "SELECT * FROM pragma_optimize"],
    );
}

#[test]
fn a_list_of_functions_replaces_the_built_in_one() {
    let functions = ["Count", "geo.distance", "mood"];
    let rule =
        json!({"dialect": "postgres", "statements": ["select"], "tables": ["t"], "functions": functions});
    expect(
        &load(rule).unwrap(),
        &["SELECT COUNT(*), geo.distance(a, b), 'sad'::mood, CAST(a AS int), ARRAY[$1] FROM t"],
        &[
            "SELECT sum(a) FROM t",
            "SELECT distance(1)",
            "SELECT extract(year FROM a) FROM t",
            "SELECT ceil(1)",
            "SELECT current_date",
            "SELECT * FROM unnest(ARRAY[1])",
            "SELECT t.row_to_json FROM t",
        ],
    );
}

#[test]
fn only_text_with_ordinary_characters_matches() {
    let policy = read_only("sqlite", &["t"]);
    expect(
        &policy,
        &[],
        &["", "SELECT '\0'", "SELECT 1 \u{feff}FROM secrets", "SELECT\u{a0}1", "SELECT\u{b}1"],
    );
    assert!(refusal(&policy, json!(["SELECT 1"])).is_some());
    let message = refusal(&policy, "SELECT * FROM \"\u{1b}[2J\"").unwrap().message;
    assert!(message.contains(r"\u001b[2J"), "{message}");
}

#[test]
fn a_mistake_in_the_rule_stops_the_load() {
    for (key, value, expected) in [
        ("dialect", json!("postgress"), "try `postgres`"),
        ("statements", json!(["drop"]), "choose from `select`"),
        ("statements", json!(["explain"]), "allows no statement"),
        ("tables", json!(["a b"]), "is not a name"),
        ("tables", json!([""]), "is not a name"),
        ("functions", json!(["*"]), "is not a name"),
        ("tables", Value::Null, "needs `tables`"),
    ] {
        let mut rule = json!({"dialect": "postgres", "statements": ["select"], "tables": []});
        rule[key] = value;
        rule.as_object_mut().unwrap().retain(|_, it| !it.is_null());
        let problem = load(rule).err().unwrap();
        assert!(problem.contains(expected), "{problem}");
    }
}

#[test]
fn long_honest_statements_pass() {
    for dialect in Dialect::ALL {
        let policy = read_only(dialect.name(), &["t"]);
        let nested = "(SELECT * FROM ".repeat(12) + "t" + &") x".repeat(12);
        let long = [
            format!("SELECT * FROM t WHERE a IN (0{})", ", 1".repeat(4_900)),
            format!("SELECT 1{}", " + 1".repeat(4_900)),
            format!("SELECT * FROM t WHERE a = 0{}", " OR a = 1".repeat(2_400)),
            format!("SELECT 1{}", " UNION SELECT 1".repeat(3_000)),
            format!("SELECT '{}'", "x".repeat(1 << 20)),
            format!("SELECT * FROM {nested}"),
        ];
        expect(&policy, &long.each_ref().map(String::as_str), &[]);
    }
}

/// Tests are built without optimization, which takes the most stack.
#[test]
fn no_chain_or_nesting_overflows_the_stack_or_runs_on() {
    let chains = [
        "+1",
        " OR a",
        " UNION VALUES(1)",
        "::int",
        "[]",
        "[1]",
        ".a",
        " IS NULL",
        " ISNULL",
        " COLLATE a",
        " DIV 1",
        " GLOB a",
        " JOIN t",
        " NOTNULL",
        " AT TIME ZONE a",
        " IN t",
        " PIVOT(a(b) FOR c IN (1))",
    ];
    let nestings = [
        ("(", ")"),
        ("NOT ", ""),
        ("- ", ""),
        ("abs(", ")"),
        ("ceil(", ", a, b)"),
        ("position(", ", a)"),
        ("CASE WHEN ", " THEN 1 END"),
        ("CASE ", ""),
        ("INTERVAL ", ""),
        ("BINARY ", ""),
        ("ARRAY[", "]"),
        ("a.f(", ")"),
        ("CAST(", " AS int)"),
        ("1 IN ((SELECT ", "), 1)"),
        ("(SELECT ", ")"),
        ("sum(1) OVER (ORDER BY ", ")"),
        ("(SELECT * FROM ", ") x"),
        ("((SELECT * FROM ", ") x JOIN t)"),
        ("(WITH a AS (SELECT ", ") SELECT 1)"),
        ("(WITH a AS (INSERT INTO t VALUES (", ")) SELECT 1)"),
        ("(WITH a AS ", " SELECT 1)"),
        ("(t JOIN ", ")"),
        ("EXISTS (SELECT 1 UNION SELECT ", ")"),
    ];
    for dialect in Dialect::ALL {
        let policy = read_only(dialect.name(), &["t"]);
        let is_refused = |sql: String| {
            let reason = refusal(&policy, sql + " , secrets()").unwrap().reason;
            assert!(matches!(reason, Reason::ArgumentNotAllowed | Reason::TooLarge), "{reason}");
        };
        for start in ["SELECT a::int", "SELECT a", "SELECT * FROM t"] {
            for link in chains {
                let tokens = super::tokens::split(link, *dialect, &crate::work::WorkBudget::full());
                is_refused(
                    start.to_owned() + &link.repeat((MAX_TOKENS - 10) / tokens.map_or(1, |it| it.len())),
                );
            }
            is_refused(start.to_owned() + &"+-".repeat(500_000));
        }
        for (open, close) in nestings {
            for depth in [MAX_DEPTH / 4, MAX_DEPTH / 3, MAX_DEPTH / 2 - 1, MAX_DEPTH - 1, 500] {
                for start in ["SELECT ", "SELECT * FROM "] {
                    is_refused([start, &open.repeat(depth), "t", &close.repeat(depth)].concat());
                }
            }
        }
    }
}

#[test]
fn backtracking_is_paid_for() {
    let joins = ["SELECT * FROM ", &"((SELECT * FROM ".repeat(18), "t", &") x JOIN t)".repeat(18)].concat();
    let calls = ["SELECT ", &"ceil(".repeat(30), "a IN (1", &", 1".repeat(4_000), ")", &", a, b)".repeat(30)]
        .concat();
    for sql in [joins, calls] {
        assert_eq!(refusal(&read_only("postgres", &["t"]), sql).map(|it| it.reason), Some(Reason::TooLarge));
    }
}
