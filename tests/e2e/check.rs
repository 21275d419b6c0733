//! `taskgate check`: a mistake stops the load, is pointed at, and comes with the fix.

use crate::rig::{Folder, LIBRARY, Rig, Run, ToolServer};

fn valid() -> String {
    LIBRARY.replace("${TOOL_URL}", "${TOOL_URL:-http://library.invalid}")
}

fn check(policy: impl AsRef<[u8]>) -> Run {
    let folder = Folder::new();
    folder.write("policy.yaml", policy);
    folder.run("check policy.yaml")
}

/// Replaces `right` by `wrong`, and requires an error at that line which says `hint`.
#[track_caller]
fn rejects(right: &str, wrong: &str, hint: &str) {
    let valid = valid();
    let line = valid[..valid.find(right).unwrap()].matches('\n').count() + 1;
    let run = check(valid.replacen(right, wrong, 1));
    println!("{wrong}");
    let place = format!("policy.yaml:{line}:");
    // The excerpt repeats the policy, so the hint must be in the message itself.
    let hinted = run.exits(1).stderr.lines().any(|line| line.contains(&place) && line.contains(hint));
    assert!(hinted, "no {hint:?} at {place} in:\n{}", run.stderr);
}

#[test]
fn a_policy_loads_however_it_was_saved() {
    check(valid()).exits(0);
    check(format!("\u{feff}{}", valid().replace('\n', "\r\n"))).exits(0);
    check(format!("---\n# Café hours\n{}", valid())).exits(0);
}

#[test]
fn anchors_work() {
    let anchored = valid().replace("note: { args: any }", "note: &free { args: any }\n      export: *free");
    check(anchored).exits(0);
}

#[test]
fn a_misspelt_key_gets_a_suggestion() {
    rejects("upstreams:", "upstraems:", "`upstreams`");
    rejects("http: $", "htpp: $", "`http`");
    rejects("request: POST /exports", "reqest: POST /exports", "`request`");
    rejects("done_when: [answer]", "done_wen: [answer]", "`done_when`");
    rejects("verify:", "verfy:", "`verify`");
    rejects("max_calls: 1", "max_call: 1", "`max_calls`");
    rejects("{ param: room }", "{ parm: room }", "`param`");
    rejects("as: time", "as: tiem", "`time`");
    rejects("{ value: any }", "{ value: anyy }", "`any`");
}

#[test]
fn a_name_that_resolves_to_nothing_gets_a_suggestion() {
    rejects("upstream: library", "upstream: libary", "`library`");
    rejects("      lookup:", "      lokup:", "`lookup`");
    rejects("fact: closing_time", "fact: closing_tme", "`closing_time`");
    rejects("param: room", "param: rom", "`room`");
    rejects("done_when: [answer]", "done_when: [anwser]", "`answer`");
    rejects("args: { value: any }", "args: { valeu: any }", "`value`");
    rejects("verify: { value:", "verify: { vaule:", "`value`");
}

#[test]
fn an_error_gives_the_column() {
    let (line, text) =
        valid().lines().map(String::from).enumerate().find(|(_, text)| text.contains("max_calls")).unwrap();
    let column = text.find("max_calls").unwrap() + 1;
    rejects("max_calls", "max_cals", &format!("policy.yaml:{}:{column}", line + 1));
}

#[test]
fn a_value_that_cannot_work_is_refused() {
    rejects("version: 1", "version: 2", "version");
    rejects("max_calls: 1", "max_calls: -1", "whole number");
    rejects("max_blocked: 3", "max_blocked: few", "`none`");
    rejects("POST /exports", "/exports", "method");
    rejects("GET /pages/{value}", "GET /pages/{value", "{");
    rejects("${TOOL_URL:-http://library.invalid}", "ftp://library.invalid", "http");
    rejects("{ is: library-hours }", "{ at_most: ten }", "number");
    rejects("{ is: library-hours }", "{}", "matcher");
    rejects("{ is: library-hours }", "{ all_of: [] }", "at least one");
    rejects(r#"{ value: "17:00" }"#, "{ value: 1, path: '$[' }", "JSONPath");
    rejects(r#"{ value: "17:00" }"#, "{ given: true, max_age: soon }", "`30s`");
    rejects("max_calls: 1", "extract: { a: { path: $.a, pattern: '(' } }", "pattern");
}

#[test]
fn a_task_that_can_never_be_done_gets_a_warning() {
    let folder = Folder::new();
    folder.write("policy.yaml", valid().replace("done_when: [answer]", "done_when: [export]"));
    folder.run("check policy.yaml").exits(0).says("warning").says("`export`");
    folder.run("check --strict policy.yaml").exits(1);
}

#[test]
fn a_repeated_key_is_refused() {
    rejects("max_calls: 1", "max_calls: 1, max_calls: 9", "max_calls");
    rejects("  export: ", "  reserve:", "reserve");
}

#[test]
fn a_schema_must_be_valid_local_and_linear_in_time() {
    let tool = ToolServer::http();
    for schema in [
        "{ type: strnig }".to_owned(),
        r"{ type: string, pattern: '(a+)\1' }".to_owned(),
        format!("{{ $ref: '{}/schema.json' }}", tool.url()),
    ] {
        rejects("{ enum: [Room A, Room B] }", &schema, "Schema");
    }
    assert_eq!(tool.count(), 0);
}

#[test]
fn a_fact_about_an_argument_cannot_grant_permission() {
    let policy = valid()
        .replace("facts:\n", "facts:\n  page: { upstream: library, request: 'GET /known/{args.value}' }\n")
        .replace("{ is: library-hours }", "{ fact: page }");
    check(policy).exits(1).says("`page`").says("verify");
}

#[test]
fn an_unset_variable_is_named_and_a_set_one_is_never_shown() {
    Rig::with(&LIBRARY.replace("TOOL_URL", "NOT_SET_ANYWHERE")).start_fails().says("NOT_SET_ANYWHERE");
    let run = Rig::with(LIBRARY).env("TOOL_URL", "not a url but a secret").start_fails();
    assert!(!run.stderr.contains("but a secret"), "{}", run.stderr);
}

#[test]
fn what_is_not_a_policy_is_refused() {
    for content in [&b""[..], b"- a list\n", b"version: 1\ntasks: [\n", b"version: 1\n\ttools: {}\n"] {
        check(content).exits(1).says("policy.yaml");
    }
}

#[test]
fn every_file_is_checked() {
    let folder = Folder::new();
    folder.write("good.yaml", valid());
    folder.write("one.yaml", valid().replace("max_calls", "max_cals"));
    folder.write("two.yaml", valid().replace("handoff", "handof"));
    folder
        .run("check one.yaml good.yaml two.yaml")
        .exits(1)
        .says("one.yaml:")
        .says("two.yaml:")
        .says("good.yaml");
    folder.run("check absent.yaml").exits(2).says("absent.yaml");
    folder.run("check").exits(2);
}

#[test]
fn a_grant_that_cannot_fill_its_tools_request_gets_a_warning() {
    let folder = Folder::new();
    let policy = |args: &str| {
        format!(
            "version: 1\nupstreams: {{ shop: {{ http: 'http://127.0.0.1:1' }} }}\n\
             tools: {{ refund: {{ upstream: shop, request: 'POST /orders/{{id}}/refunds' }} }}\n\
             tasks: {{ help: {{ allow: {{ refund: {{ args: {args} }} }} }} }}\n"
        )
    };
    folder.write("policy.yaml", policy("{ amount: { is: 5 } }"));
    folder
        .run("check policy.yaml")
        .exits(0)
        .says("grant 1 of `refund` in the task `help`")
        .says("needs `id`");
    folder.run("check policy.yaml --strict").exits(1);
    for args in ["any", "{ id: { is: 7 } }"] {
        folder.write("policy.yaml", policy(args));
        folder.run("check policy.yaml --strict").exits(0);
    }
}

#[test]
fn a_glob_is_shown_with_its_tools_and_gets_a_warning_if_it_crosses_http_upstreams() {
    let folder = Folder::new();
    let run = |allow: &str| {
        let policy = format!(
            "version: 1
upstreams: {{ shop: {{ http: 'http://shop.invalid' }}, bank: {{ http: 'http://bank.invalid' }} }}
tools:
  get_order: {{ upstream: shop, request: GET /order }}
  get_cart: {{ upstream: shop, request: GET /cart }}
  get_balance: {{ upstream: bank, request: GET /balance }}
  get_time: {{}}
tasks: {{ help: {{ allow: {{ {allow} }} }} }}"
        );
        folder.write("policy.yaml", policy);
        folder.run("check --strict policy.yaml")
    };
    run("'get_*': {}")
        .exits(1)
        .says("`get_*` in the task `help` covers:\n  on `shop`: `get_order`, `get_cart`\n  on `bank`: `get_balance`\n")
        .says("warning: `get_*` in the task `help` grants tools of several servers (`shop`, `bank`)");
    folder.run("check policy.yaml").exits(0).says("warning");
    // An exact name or an earlier glob takes a tool away from a glob, and a tool with no upstream is on no server.
    run("'get_*': {}, get_balance: {}").exits(0).says("`get_cart`\n  with no upstream: `get_time`\n");
    run("'get_b*': {}, 'get_*': {}, 'get_c*': {}")
        .exits(0)
        .says("`get_c*` in the task `help` covers no tool");
}

#[test]
fn a_glob_over_mcp_servers_is_read_against_the_lock_file() {
    let folder = Folder::new();
    let run = |allow: &str| {
        let policy = format!(
            "version: 1
upstreams: {{ files: {{ mcp: 'http://files.invalid' }}, wiki: {{ mcp: 'http://wiki.invalid' }} }}
tools:
  'read_*': {{ upstream: files }}
  'wiki_*': {{ upstream: wiki, name: '*' }}
  'resources/*': {{ upstream: wiki }}
tasks: {{ help: {{ allow: {{ {allow} }} }} }}"
        );
        folder.write("policy.yaml", policy);
        folder.run("check --strict policy.yaml")
    };
    let lock = |upstreams: &str| {
        folder.write("policy.lock.json", format!(r#"{{ "version": 1, "upstreams": {{ {upstreams} }} }}"#));
    };
    run("'*_file': {}")
        .exits(1)
        .says("on `wiki`: whatever it matches under `wiki_*` (not in a lock file)")
        .says("may grant tools of several servers (`files`, `wiki`); run `taskgate lock`");
    run("'read_*': {}, '*': {}, 'resources/*': {}")
        .exits(0)
        .says("on `wiki`: whatever it matches under `resources/*`\n");

    let files = r#""files": { "read_file": {}, "read_folder": {}, "write_file": {} }"#;
    lock(&format!(r#"{files}, "wiki": {{ "search": {{}} }}"#));
    run("'*_file': {}").exits(0).says("covers:\n  on `files`: `read_file`\npolicy.yaml: ok");
    lock(&format!(r#"{files}, "wiki": {{ "delete_file": {{}} }}"#));
    run("'*_file': {}")
        .exits(1)
        .says("on `files`: `read_file`\n  on `wiki`: `wiki_delete_file`\n")
        .says("`help` grants tools of several servers (`files`, `wiki`)");
}
