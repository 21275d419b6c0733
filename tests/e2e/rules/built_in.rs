//! Every built-in rule has cases and an entry in the docs. `tests/e2e/cases.rs` runs those cases.

use serde_json::Value;

const RULES: &str = include_str!("../../../crates/core/data/std.yaml");
const POLICY: &str = include_str!("../../../policies/roles.yaml");
const CASES: &str = include_str!("../../../policies/roles.cases.yaml");
const PAGE: &str = include_str!("../../../docs/reference/std.md");

fn parse(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

fn rule_names() -> Vec<String> {
    let mut names: Vec<_> = parse(RULES)["rules"].as_object().unwrap().keys().cloned().collect();
    assert!(names.iter().any(|name| name == "std.recipient"));
    names.sort();
    names
}

#[test]
fn every_built_in_rule_has_a_call_that_it_allows_and_one_that_asks() {
    let (policy, cases) = (parse(POLICY), parse(CASES));
    let calls: Vec<_> = cases["cases"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|case| case["calls"].as_array().unwrap())
        .collect();
    for name in rule_names() {
        let action = name.strip_prefix("std.").unwrap();
        let grants = policy["tasks"]["assistant"]["allow"][action].to_string();
        assert!(
            grants.contains(&format!("\"{name}\"")),
            "roles.yaml has no action `{action}` that uses {name}"
        );
        for outcome in ["completed", "pending"] {
            let is_shown = calls.iter().any(|call| call["action"] == action && call["expect"] == outcome);
            assert!(is_shown, "roles.cases.yaml has no call of `{action}` that ends as {outcome}");
        }
    }
}

#[test]
fn the_docs_have_one_row_for_each_built_in_rule() {
    let first_cells = PAGE.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    let mut documented: Vec<_> = first_cells.filter(|name| name.starts_with("std.")).collect();
    documented.sort_unstable();
    assert_eq!(documented, rule_names());
}
