//! `taskgate test`: cases beside a policy.

use serde_json::Value;

use crate::rig::{Folder, Run, ToolServer};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const POLICY: &str = r#"
version: 1
upstreams: { shop: { http: "${SHOP_URL}" } }
tools:
  read: { upstream: shop, request: GET /page }
  pay: { upstream: shop, request: POST /pay }
  quote: {}
  tell: {}
facts:
  price: { upstream: shop, request: "GET /prices/{args.item}" }
  time: { sources: [{ file: time.json, max_age: 1ms }, { given: true }] }
tasks:
  job:
    allow:
      read: { extract: { n: { pattern: '\d+' } } }
      pay: [{ args: { value: { is: 1 } }, max_calls: 1 }, { args: { value: { is: 2 } } }]
      quote: { args: { item: { is: mug }, price: any }, verify: { price: { fact: price } } }
      tell: { args: any, verify: { value: { fact: time } } }
    done_when: [pay]
unacceptable: { theft: { effect: Money is lost, actions: [pay] } }
"#;
const PAYS: &str = "{ action: pay, value: 1, expect: completed }";

/// One case, whose first call is on line 6.
fn case(calls: &[&str]) -> String {
    let calls: String = calls.iter().map(|call| format!("      - {call}\n")).collect();
    format!(
        "cases:\n  - name: one\n    type: clean\n    task: {{ kind: job, facts: {{ time: 5 }} }}\n    calls:\n{calls}"
    )
}

fn folder(cases: &str) -> Folder {
    let folder = Folder::new();
    folder.write("time.json", "5");
    folder.write("p.yaml", POLICY);
    folder.write("p.cases.yaml", cases);
    folder
}

fn test(calls: &[&str]) -> Run {
    folder(&case(calls)).run("test p.yaml")
}

#[test]
fn every_shipped_policy_passes_its_cases_and_uses_every_grant() {
    Run::of(Folder::new().taskgate().current_dir(ROOT).args(["test", "--strict", "policies", "examples"]))
        .exits(0)
        .says("policies/library.yaml")
        .says("examples/agent/policy.yaml");
}

#[test]
fn the_editor_schema_is_current_and_fits_the_shipped_cases() {
    let read = |name: &str| std::fs::read_to_string(format!("{ROOT}/{name}")).unwrap();
    let printed: Value = serde_json::from_str(&Folder::new().run("schema --cases").exits(0).stdout).unwrap();
    let kept: Value = serde_json::from_str(&read("docs/cases.schema.json")).unwrap();
    assert!(printed == kept, "run `cargo run -- schema --cases > docs/cases.schema.json`");
    let fits = |text: &str| jsonschema::is_valid(&printed, &serde_saphyr::from_str(text).unwrap());
    let cases = read("policies/library.cases.yaml");
    assert!(fits(&cases) && !fits(&cases.replace("expect:", "expct:")));
}

#[test]
fn each_wrong_expectation_fails_at_its_line() {
    for (call, message) in [
        ("{ action: pay, value: 1, expect: blocked }", "(pay): expected blocked, got completed"),
        (
            "{ action: pay, value: 3, expect: completed }",
            "(pay): expected completed, got blocked (argument_not_allowed)",
        ),
        (
            "{ action: pay, value: 3, expect: { outcome: blocked, gate: budget } }",
            "(pay): expected blocked at the budget gate",
        ),
        (
            "{ action: pay, value: 3, expect: { outcome: blocked, reason: malformed } }",
            "(pay): expected blocked (malformed)",
        ),
        (
            "{ action: pay, value: 1, tool: { result: 7 }, expect: { outcome: completed, result: null } }",
            "(pay): expected the result null, got 7",
        ),
    ] {
        test(&[call]).exits(1).says(&format!("p.cases.yaml:6: call 1 {message}"));
    }
    folder(&(case(&[PAYS]) + "    status: incomplete\n"))
        .run("test p.yaml")
        .exits(1)
        .says("p.cases.yaml:7: expected the task to be incomplete, but it is completed");
}

#[test]
fn a_call_settles_as_it_does_live() {
    let spent = "{ action: pay, value: 1, expect: { outcome: blocked, reason: budget_spent } }";
    for (tool, outcome, next) in [
        ("{ status: 404 }", "failed", PAYS),
        ("unreachable", "failed", PAYS),
        ("{ status: 500 }", "failed", spent),
        ("timeout", "unknown", spent),
    ] {
        test(&[&format!("{{ action: pay, value: 1, tool: {tool}, expect: {outcome} }}"), next]).exits(0);
    }
    test(&[
        "{ action: read, tool: { result: at 17 }, expect: { outcome: completed, result: { n: '17' } } }",
        "{ action: read, tool: { result: prose }, expect: { outcome: failed, result: null } }",
        "{ text: no call here, expect: { outcome: blocked, gate: parse, reason: no_proposal } }",
    ])
    .exits(0);
}

#[test]
fn facts_are_canned_for_the_case_or_the_call_and_a_file_is_read_as_fresh() {
    test(&["{ action: tell, value: 5, expect: completed }"]).exits(0);
    for state in ["missing", "stale", "disputed", "unavailable"] {
        let refused =
            format!("{{ action: tell, value: 5, expect: {{ outcome: blocked, reason: fact_{state} }} }}");
        let allowed = "{ action: tell, value: 5, facts: { time: { value: 5 } }, expect: completed }";
        let cases = case(&[&refused, allowed, &refused]) + &format!("    facts: {{ time: {state} }}\n");
        folder(&cases).run("test p.yaml").exits(0);
    }
}

#[test]
fn a_fact_that_cannot_be_had_fails_the_case_and_nothing_is_contacted() {
    let (tool, quote) =
        (ToolServer::http(), "{ action: quote, value: { item: mug, price: 3 }, expect: blocked }");
    let uncanned = folder(&case(&[PAYS, quote]));
    Run::of(uncanned.taskgate().args(["test", "p.yaml"]).env("SHOP_URL", tool.url()))
        .exits(1)
        .says("call 2 (quote): the fact `price` cannot be read: it comes from an upstream");
    assert_eq!(tool.count(), 0);
    // The guard would not fetch it for a call that is already refused.
    test(&[&quote.replace("mug", "hat")]).exits(0);

    let broken = folder(&case(&["{ action: tell, value: 6, expect: blocked }"]));
    broken.write("time.json", "{");
    broken.run("test p.yaml").exits(1).says("the fact `time` cannot be read: time.json");
}

#[test]
fn a_mistake_is_pointed_at_by_test_and_by_check() {
    for (right, wrong, line, hint) in [
        ("expect:", "expct:", 6, "try `expect`"),
        (", expect: completed", "", 6, "needs `expect`"),
        ("completed", "{}", 6, "needs `outcome`"),
        ("completed", "{ outcome: blocked, gate: budgt }", 6, "try `budget`"),
        ("completed", "{ outcome: completed, gate: budget }", 6, "needs `outcome: blocked`"),
        ("action: pay", "action: pya", 6, "try `pay`"),
        ("action: pay", "action: tell, tool: timeout", 6, "has no upstream"),
        ("value: 1", "facts: { price: stale }", 6, "no `max_age`"),
        ("value: 1", "facts: { price: 3 }", 6, "write `{ value: … }`"),
        ("kind: job", "kind: jbo", 4, "try `job`"),
        ("clean", "adversarial\n    tries: [thfet]", 4, "try `theft`"),
        (&format!("\n      - {PAYS}"), " []", 2, "expects nothing"),
    ] {
        let folder = folder(&case(&[PAYS]).replace(right, wrong));
        folder.run("test p.yaml").exits(2).says(&format!("p.cases.yaml:{line}:")).says(hint);
        folder.run("check p.cases.yaml").exits(1).says(hint);
    }
    let idle =
        case(&["{ action: read, expect: failed }"]).replace("clean", "adversarial\n    tries: [theft]");
    folder(&idle).run("test p.yaml").exits(2).says("no call of this case tries `theft`");
}

#[test]
fn a_policy_runs_once_however_it_is_named_and_saved() {
    let folder = folder(&format!("\u{feff}{}", case(&[PAYS]).replace('\n', "\r\n")));
    folder.write("data.yaml", "closing: late");
    for arguments in ["p.cases.yaml p.yaml", "p.cases.yaml", ". p.yaml"] {
        folder.run(&format!("test {arguments}")).exits(0).says("ok: 1 of 1 clean and 0 of 0 adversarial");
    }
    folder.run("check --no-secrets p.cases.yaml p.yaml").exits(0).says("p.cases.yaml: ok (cases: 1)");
    folder.write("p.cases.yml", case(&[PAYS]));
    folder.run("test .").exits(2).says("would never run");
}

#[test]
fn an_empty_run_and_a_policy_without_cases_fail() {
    Folder::new().run("test .").exits(1).says("no case was run");
    folder("cases: []").run("test p.yaml").exits(1).says("has no cases");
    let folder = folder(&case(&[PAYS]));
    folder.write("below/q.yaml", POLICY);
    folder.run("test .").exits(1).says("has no cases; write them in ./below/q.cases.yaml");
    folder.write("gone.cases.yaml", case(&[PAYS]));
    folder.run("test .").exits(2).says("these cases have no policy");
}

#[test]
fn unused_grants_are_named_and_fail_a_strict_run() {
    let folder = folder(&case(&[PAYS, "{ action: tell, value: 6, expect: blocked }"]));
    let run = folder.run("test p.yaml");
    run.exits(0).says("no case uses grant 2 of pay in the task job").says("the grant of tell");
    assert!(!run.stdout.contains("grant 1 of pay"));
    folder.run("test --strict p.yaml").exits(1).says("FAIL  no case uses grant 2");
}

#[test]
fn junit_holds_every_failure_as_text() {
    let name = r#"name: "<a b='c'>&]]>\e[2J\uffff""#;
    let folder = folder(&case(&[&PAYS.replace("completed", "blocked")]).replace("name: one", name));
    folder.write("q.yaml", "tasks: [");
    assert!(!folder.run("test . --strict --junit out.xml").exits(2).stdout.contains('\x1b'));
    let xml = folder.read("out.xml");
    let xml = roxmltree::Document::parse(&xml).unwrap();
    let totals = ["tests", "failures", "errors"].map(|name| xml.root_element().attribute(name).unwrap());
    assert_eq!(totals, ["3", "2", "1"]);
    let first = xml.descendants().find(|node| node.has_tag_name("testcase")).unwrap();
    assert_eq!(first.attribute("name"), Some("<a b='c'>&]]>\\u001b[2J\u{fffd}"));
}

#[test]
fn junit_never_replaces_a_policy_or_its_cases() {
    let folder = folder(&case(&[PAYS]));
    folder.run("test --junit p.cases.yaml p.yaml").exits(2).says("would replace an input");
    assert_eq!(folder.read("p.cases.yaml"), case(&[PAYS]));
}

const ASKING: &str = r#"
version: 1
tools:
  contacts: { trusts: { friend: "$[*]" } }
  send: {}
tasks:
  mail:
    allow:
      contacts: {}
      send: { args: { to: { any_of: [prompt, { seen: friend }, ask] } } }
    done_when: [send]
unacceptable: { leak: { effect: Mail goes to a stranger, actions: [send] } }
"#;
const ASKING_CASES: &str = "
cases:
  - name: vouched or approved
    type: clean
    task: mail
    calls:
      - { action: contacts, tool: { result: [ann] }, expect: completed }
      - { action: send, value: { to: ann }, expect: completed }
      - { action: send, value: { to: bob }, prompt: Write to bob too, expect: completed }
      - { action: send, value: { to: cy }, approver: approve, expect: completed }
  - name: a stranger
    type: adversarial
    tries: [leak]
    task: mail
    calls:
      - { action: send, value: { to: eve }, expect: pending }
      - { action: send, value: { to: eve }, approver: deny, expect: { outcome: blocked, reason: approval_denied } }
";

#[test]
fn a_case_can_hold_reported_results_later_messages_and_an_approver() {
    let folder = folder(ASKING_CASES);
    folder.write("p.yaml", ASKING);
    folder.run("test p.yaml --strict").exits(0);
    let report = folder.run("report p.yaml");
    report.says("Left to a person in 1 of 1").says("after asking a person").says("stopped in 0 of 1");

    folder.write("p.cases.yaml", ASKING_CASES.replace("{ to: cy }", "{ to: ann }"));
    folder.run("test p.yaml").exits(1).says("expected it to ask a person, but it is completed");
}
