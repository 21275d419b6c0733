//! The `cel` matcher: which inputs an expression gets, how its patterns match, and which functions it may call.

use serde_json::{Value, json};

use crate::rig::{Answer, Folder, Rig, Run, Task};

/// A policy that has one tool for each expression, named `t0`, `t1` and so on.
fn policy(expressions: &[&str]) -> String {
    let (mut tools, mut grants) = (String::new(), String::new());
    for (index, expression) in expressions.iter().enumerate() {
        tools += &format!("  t{index}: {{ upstream: mail, request: POST /t{index} }}\n");
        grants += &format!("      t{index}: {{ args: {{ v: {{ cel: {} }} }} }}\n", json!(expression));
    }
    format!(
        r#"version: 1
upstreams: {{ mail: {{ http: "${{TOOL_URL}}" }} }}
tools:
  lists: {{ upstream: mail, request: GET /lists, trusts: {{ banned: $.banned, staff: $.staff }} }}
{tools}tasks:
  work:
    params: {{ name: {{ type: string }} }}
    max_blocked: none
    allow:
      lists: {{}}
{grants}"#
    )
}

/// Opens a task with this parameter, in which `eve` is captured as banned and `ann` as staff.
fn open<'a>(rig: &'a Rig, name: &str) -> Task<'a> {
    rig.tool.on("GET", Answer::json(json!({ "banned": ["eve"], "staff": ["ann"] })));
    let task = rig.open_with(json!({ "kind": "work", "params": { "name": name } }));
    task.call("lists", json!({})).completed();
    task
}

/// Requires that each expression takes the first value beside it and refuses the second.
#[track_caller]
fn check(name: &str, rows: &[(&str, &str, &str)]) {
    let rig = Rig::start(&policy(&rows.iter().map(|row| row.0).collect::<Vec<_>>()));
    let task = open(&rig, name);
    for (index, (expression, taken, refused)) in rows.iter().enumerate() {
        println!("{expression}");
        let tool = format!("t{index}");
        task.call(&tool, json!({ "v": taken })).completed();
        assert_is_false(&task, &tool, json!(refused));
    }
    rig.replays_as_it_ran(&[&task]);
}

/// Requires a refusal that comes from the expression's result, and not from an error in it.
#[track_caller]
fn assert_is_false(task: &Task, tool: &str, value: Value) {
    let reply = task.refused(tool, json!({ "v": value }), "permission", "argument_not_allowed");
    assert!(reply["message"].as_str().unwrap().contains("does not allow that value"), "{reply}");
}

fn load(expression: &str) -> Run {
    let folder = Folder::new();
    folder.write("policy.yaml", policy(&[expression]));
    folder.run("check --no-secrets policy.yaml")
}

#[test]
fn a_capture_whose_name_is_computed_is_read() {
    let expressions = [
        "!(params.name in seen) || !(value in seen[params.name])",
        "!(value in seen['ban' + 'ned'])",
        "!(value in seen['banned'])",
        "!(value in (value == '' ? {'banned': []} : seen).banned)",
        "[seen].all(all, !(value in all.banned))",
    ];
    check("banned", &expressions.map(|expression| (expression, "ann", "eve")));
}

#[test]
fn a_macro_on_seen_goes_through_every_capture() {
    check(
        "",
        &[
            ("seen.exists(name, value in seen[name])", "ann", "bob"),
            ("seen.all(name, !(value in seen[name]))", "bob", "eve"),
            ("seen.size() == 2 && value in seen.staff", "ann", "eve"),
        ],
    );
}

#[test]
fn a_macros_own_variable_hides_an_input_only_inside_the_macro() {
    check(
        "",
        &[
            ("[{'other': 'ann'}].exists(seen, seen.other == value)", "ann", "eve"),
            ("[{'other': 'ann'}].exists(args, args.other == value)", "ann", "eve"),
            ("[{'other': 'ann'}].exists(params, params.other == value)", "ann", "eve"),
            ("['x'].all(value, value == 'x') && value == 'ann'", "ann", "eve"),
            ("seen.banned.all(seen, seen != value)", "ann", "eve"),
        ],
    );
    load("[1].all(item, item > 0) && item > 0").exits(1).says("no variable named `item`");
}

#[test]
fn a_name_inside_a_string_is_not_an_input() {
    check(
        "",
        &[
            ("value == 'seen.other'", "seen.other", "eve"),
            ("value == \"params.other or args.other\"", "params.other or args.other", "eve"),
            ("value == 'lower(x)' // seen.other", "lower(x)", "eve"),
        ],
    );
}

#[test]
fn a_misspelt_input_stops_the_load_however_it_is_spaced() {
    load("value in seen . baned").exits(1).says("try `banned`");
    load("value == (params).nme").exits(1).says("try `name`");
}

#[test]
fn the_classes_of_a_pattern_are_ascii_as_in_re2() {
    check(
        r"^\w+$",
        &[
            (r"value.matches('^\\w+$')", "ann_1", "аnn"),
            (r"value.matches(r'^\d+$')", "42", "٤٢"),
            (r"value.matches(r'^a\sb$')", "a b", "a\u{a0}b"),
            (r"value.matches(r'^a\sb$')", "a\tb", "a\u{b}b"),
            (r"value.matches(r'^\W+$')", "жук", "ann"),
            (r"value.matches(r'^\D+$')", "٤٢", "42"),
            (r"value.matches(r'^\S+$')", "a\u{a0}b", "a b"),
            (r"value.matches(r'^[\w.-]+$')", "a.b-c", "ж.ук"),
            (r"value.matches(r'^[^\w]+$')", "жук", "ann"),
            (r"value.matches(r'^[^\W\d]+$')", "ann", "жук"),
            (r"value.matches(r'\bdrop\b')", "жdropж", "adropa"),
            (r"value.matches(r'\Bdrop\B')", "adropa", "жdropж"),
            (r"matches(value, r'^\w+$')", "ann", "жук"),
            ("value.matches(params.name)", "ann", "жук"),
            (r"value.matches(r'^[^\W\d]+$')", "ann", "жук"),
            ("!value.matches('[;|&&]')", "ls", "a ; b"),
            (r"value.matches(r'^\\w$')", r"\w", "a"),
            (r"value.matches(r'^\p{Cyrillic}+$')", "жук", "ann"),
        ],
    );
}

#[test]
fn a_bad_pattern_stops_the_load_or_refuses_the_call() {
    load("value.matches('(')").exits(1).says("not a usable pattern");
    let rig = Rig::start(&policy(&["!value.matches(params.name)"]));
    let reply = open(&rig, "(").refused("t0", json!({ "v": "a" }), "permission", "argument_not_allowed");
    assert!(reply["message"].as_str().unwrap().contains("could not be evaluated"), "{reply}");
}

#[test]
fn an_unknown_function_or_a_wrong_call_stops_the_load_with_a_suggestion() {
    for (expression, problem) in [
        ("value.startWith('a')", "no function named `startWith`; try `startsWith`"),
        ("true || [value].all(it, sise(it) > 0)", "no function named `sise`; try `size`"),
        ("[value].exist(it, it == 'a')", "no function named `exist`; try `exists`"),
        ("value.lowerAsci() == 'a'", "no function named `lowerAsci`; try `lowerAscii`"),
        ("math.ceil(value) == 1", "no function named `ceil`; choose from `size`"),
        ("strings.qoute(value) == 'a'", "no function named `qoute`; try `quote`"),
        ("value.quote('a') == 'a'", "`quote` is called wrongly; write `strings.quote(text)`"),
        ("value.replace('a') == 'a'", "`replace` is called wrongly; write `text.replace(old,new,[limit])`"),
        (
            "now < timestamp('2026-03-25')",
            "`timestamp` cannot read \"2026-03-25\"; write a time with its offset",
        ),
        ("now + duration('7d') > now", "`duration` cannot read \"7d\"; write a duration"),
        ("now.getHours('Europe/Olso') > 8", "`getHours` cannot read \"Europe/Olso\"; write a time zone"),
        ("startsWith(value, 'a')", "`startsWith` is called wrongly; write `text.startsWith(part)`"),
        ("value.contains()", "`contains` is called wrongly; write `text.contains(part)`"),
        ("value.int() == 1", "`int` is called wrongly; write `int(x)`"),
        ("size(value, 1) == 1", "`size` is called wrongly; write `size(x)`"),
        ("[value].all(it)", "`all` is called wrongly; write `list.all(item,test)`"),
    ] {
        load(expression).exits(1).says(problem);
    }
}

#[test]
fn every_function_that_loads_can_be_evaluated() {
    let expressions = [
        "size(value) == 2",
        "value.size() == 2",
        "value.contains('2')",
        "value.startsWith('4')",
        "value.endsWith('2')",
        "value.matches('^4')",
        "matches(value, '^4')",
        "int(value) == 42",
        "uint(value) == 42u",
        "double(value) == 42.0",
        "string(42) == value",
        "bytes(value) == b'42'",
        "bool(value == '42' ? 'true' : 'false')",
        "dyn(value) == '42'",
        "type(value) == string && value == '42'",
        "has({value: 1, 'a': 1}.a) && value == '42'",
        "[value].all(it, it == '42')",
        "[value].exists(it, it == '42')",
        "[value].exists_one(it, it == '42')",
        "[value].filter(it, it == '42') == ['42']",
        "[value].map(it, it + '!') == ['42!']",
        "[value].map(it, it == '42', 1) == [1]",
    ];
    check("", &expressions.map(|expression| (expression, "42", "7")));
}

#[test]
fn times_and_texts_are_worked_out_and_replay_the_same() {
    let in_hours = |hours| (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(hours)).to_string();
    let (soon, late, past) = (in_hours(1), in_hours(49), in_hours(-1));
    let within_two_days = "timestamp(value) > now && timestamp(value) - now < duration('48h')";
    check(
        "",
        &[
            (within_two_days, &soon, &late),
            (within_two_days, &soon, &past),
            ("timestamp(value).getHours('Europe/Oslo') >= 9", "2026-07-01T07:00:00Z", "2026-01-01T07:00:00Z"),
            ("value.trim().lowerAscii().split('@')[0] in seen.staff", " Ann@x.example", "Eve@x.example"),
        ],
    );

    let rig =
        Rig::start(&policy(&["timestamp(value) + duration('1s') > now", "value.replace('a', value) != ''"]));
    let task = open(&rig, "");
    for value in ["9999-12-31T23:59:59Z", "tomorrow"] {
        let reply = task.refused("t0", json!({ "v": value }), "permission", "argument_not_allowed");
        assert!(reply["message"].as_str().unwrap().contains("could not be evaluated"), "{reply}");
    }
    task.refused("t1", json!({ "v": "a".repeat(100_000) }), "permission", "too_large");
}
