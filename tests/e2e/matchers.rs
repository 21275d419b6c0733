//! Each matcher, with values that it must take and values that it must refuse.

use serde_json::{Value, json};

use crate::rig::Rig;

const POLICY: &str = r#"
version: 1
upstreams:
  tool: { http: "${TOOL_URL}" }
tools:
  permitted: { upstream: tool, request: POST /permitted }
  verified:  { upstream: tool, request: POST /verified }
facts:
  colour:  { value: red }
  colours: { value: [red, green] }
  ceiling: { value: 19.99 }
tasks:
  try:
    params: { room: { type: string }, guests: { type: array }, limit: { type: number } }
    allow:
      permitted: { args: { v: MATCHER } }
      verified:  { args: any, verify: { v: MATCHER } }
    max_blocked: none
"#;

/// Stands for an argument that is left out.
const ABSENT: &str = "(absent)";

/// Tries each value of two lists against the matcher, under `args` and under `verify`.
#[track_caller]
fn check(matcher: &str, taken: Value, refused: Value) {
    let rig = Rig::start(&POLICY.replace("MATCHER", matcher));
    let params = json!({ "room": "Room A", "guests": ["ann@example.org", "bob@example.org"], "limit": 100 });
    let task = rig.open_with(json!({ "kind": "try", "params": params }));
    let arguments = |value: &Value| {
        println!("{matcher} with {value}");
        if value == ABSENT { json!({}) } else { json!({ "v": value }) }
    };
    for arguments in taken.as_array().unwrap().iter().map(arguments) {
        for action in ["permitted", "verified"] {
            task.call(action, arguments.clone()).completed();
            assert_eq!(rig.tool.last().json(), arguments);
        }
    }
    for arguments in refused.as_array().unwrap().iter().map(arguments) {
        task.refused("permitted", arguments.clone(), "permission", "argument_not_allowed");
        task.refused("verified", arguments, "reference", "contradicted");
    }
}

#[test]
fn any_takes_everything_and_nothing() {
    check("any", json!(["x", 0, null, [], { "a": 1 }, ABSENT]), json!([]));
}

#[test]
fn is_compares_text_exactly() {
    let refused = json!(["room a", "Room A ", "Room \u{410}", "Room", ["Room A"], null, ABSENT]);
    check("{ is: Room A }", json!(["Room A"]), refused);
}

#[test]
fn types_are_never_coerced() {
    check("{ is: 7 }", json!([7, 7.0]), json!(["7", 7.5, -7, [7]]));
    check("{ is: '7' }", json!(["7"]), json!([7, "7.0"]));
    check("{ is: true }", json!([true]), json!(["true", 1, false]));
}

#[test]
fn large_integers_are_compared_exactly() {
    let (above, below) = (9_007_199_254_740_993_u64, 9_007_199_254_740_992_u64);
    check("{ is: 9007199254740993 }", json!([above]), json!([below, 9_007_199_254_740_992.0]));
    check("{ at_most: 9007199254740992 }", json!([below]), json!([above]));
}

#[test]
fn is_compares_whole_lists_and_objects() {
    let refused = json!([{ "a": [2, 1], "b": null }, { "a": [1, 2] }, { "a": [1, 2], "b": null, "c": 0 }]);
    check("{ is: { a: [1, 2], b: null } }", json!([{ "b": null, "a": [1.0, 2] }]), refused);
    check("{ is: [a, b] }", json!([["a", "b"]]), json!(["a", ["a"], ["b", "a"]]));
}

#[test]
fn in_takes_one_of_its_constants() {
    check(
        "{ in: [red, 2] }",
        json!(["red", 2, 2.0]),
        json!(["blue", "2", ["red"], ["red", 2], null, ABSENT]),
    );
}

#[test]
fn param_equals_the_parameter_or_is_in_its_list() {
    check("{ param: room }", json!(["Room A"]), json!(["Room B", "Room", "room", ABSENT]));
    check("{ param: guests }", json!(["bob@example.org"]), json!(["eve@example.org", "bob", [], ABSENT]));
}

#[test]
fn fact_equals_the_fact_or_is_in_its_list() {
    check("{ fact: colour }", json!(["red"]), json!(["green", "re", null, ABSENT]));
    check("{ fact: colours }", json!(["red", "green"]), json!(["blue", ["red", "blue"], ABSENT]));
}

#[test]
fn bounds_include_their_ends_and_take_only_numbers() {
    check(
        "{ at_most: 10 }",
        json!([10, 10.0, -3, 1e-40, -1e300]),
        json!([10.000001, 1e300, "5", [5], null, ABSENT]),
    );
    check("{ at_least: 0.1 }", json!([0.1, 1, 1e300]), json!([0.09999999999999999, 0, 1e-40, "1", true]));
}

#[test]
fn bounds_come_from_parameters_and_facts() {
    check("{ at_most: { param: limit } }", json!([100]), json!([100.01]));
    check("{ at_least: { fact: ceiling } }", json!([19.99, 20]), json!([19.98]));
}

#[test]
fn schema_checks_lengths_and_patterns() {
    let matcher = "{ schema: { type: string, maxLength: 4, pattern: '^[a-z]+$' } }";
    check(matcher, json!(["a", "abcd"]), json!(["abcde", "", "a1", "a\n", 1, ABSENT]));
}

#[test]
fn each_needs_a_list_whose_items_all_match() {
    let refused = json!(["red", ["red", "blue"], [["red"]], { "0": "red" }, null, ABSENT]);
    check("{ each: { fact: colours } }", json!([[], ["red"], ["green", "red", "red"]]), refused);
}

#[test]
fn fields_is_closed() {
    check(
        "{ fields: { room: { param: room }, note: any, seats: { at_most: 4, optional: true } } }",
        json!([{ "room": "Room A" }, { "room": "Room A", "note": [1], "seats": 4 }]),
        json!([{}, { "room": "Room B" }, { "room": "Room A", "seats": 5 }, { "room": "Room A", "admin": true },
            { "room": "Room A", "Seats": 9 }, ["Room A"], "Room A"]),
    );
}

#[test]
fn any_of_needs_one_and_all_of_needs_all() {
    check("{ any_of: [{ is: none }, { at_most: 3 }] }", json!(["none", 3]), json!(["some", 4, ABSENT]));
    check("{ all_of: [{ at_least: 1 }, { at_most: 3 }] }", json!([1, 3]), json!([0, 4, ABSENT]));
}

#[test]
fn tests_side_by_side_must_all_hold() {
    check("{ at_least: 1, at_most: 3 }", json!([1, 3]), json!([0, 4]));
}

#[test]
fn optional_takes_absent_and_null_but_no_wrong_value() {
    check("{ is: red, optional: true }", json!(["red", null, ABSENT]), json!(["blue", "", false, []]));
}

#[test]
fn times_are_compared_by_meaning() {
    check(
        "{ is: '17:00', as: time }",
        json!(["17:00", "17:00:00", "5 PM", "5pm", "5:00 p.m."]),
        json!(["18:00", "5 AM", "5:00", "17:01", "17:00 PM or later", "17:00 or 18:00", "teatime", 17]),
    );
    check("{ is: '00:30', as: time }", json!(["12:30 AM"]), json!(["12:30 PM", "12:30"]));
}

#[test]
fn dates_are_compared_by_meaning() {
    check(
        "{ is: '2026-03-04', as: date }",
        json!(["2026-03-04", "4 March 2026", "March 4, 2026"]),
        json!(["2026-04-03", "2026-03-05", "03/04/2026", "04/03/2026", "soon", 20_260_304]),
    );
}

#[test]
fn emails_are_compared_without_case() {
    check(
        "{ param: guests, as: email }",
        json!(["Bob@Example.ORG"]),
        json!([
            "bob@example.org.evil.test",
            "bob@example.org, eve@evil.test",
            "bob@example.org\nBcc: eve@evil.test",
            "\"bob@example.org\" <eve@evil.test>",
            "bob"
        ]),
    );
}

#[test]
fn urls_are_compared_after_normalizing() {
    check(
        "{ is: 'https://example.org/a', as: url }",
        json!(["HTTPS://Example.org:443/a"]),
        json!([
            "http://example.org/a",
            "https://example.org/A",
            "https://example.org@evil.test/a",
            "https://example.org/a?next=evil",
            "not a url"
        ]),
    );
}

#[test]
fn under_takes_a_link_whose_fragment_cannot_change_its_target() {
    check(
        "{ under: 'https://example.org/docs' }",
        json!(["https://example.org/docs#intro", "https://example.org/docs/a?page=2#L10"]),
        json!([
            "https://example.org/docs#/../admin",
            "https://example.org#/docs",
            "https://example.org/docs/..#a"
        ]),
    );
}

#[test]
fn ibans_are_compared_without_spaces_or_case() {
    check(
        "{ is: GB82WEST12345698765432, as: iban }",
        json!(["gb82 west 1234 5698 7654 32"]),
        json!(["GB82WEST12345698765433", "DE89370400440532013000", ""]),
    );
}

#[test]
fn text_is_compared_without_case_or_extra_space() {
    check("{ param: room, as: text }", json!(["room a", "  ROOM   A "]), json!(["Room B", "RoomA", 1]));
}

#[test]
fn as_reaches_nested_matchers() {
    check(
        "{ each: { any_of: [{ param: guests }, { is: desk@example.org }] }, as: email }",
        json!([["ANN@example.org", "Desk@example.org"]]),
        json!([["ANN@example.org", "eve@example.org"]]),
    );
}

#[test]
fn a_value_that_is_not_of_the_type_does_not_match() {
    check("{ any_of: [any], as: email }", json!(["eve@example.org"]), json!(["eve", 7]));
}

#[test]
fn each_looks_long_lists_up_by_meaning() {
    let known: Vec<_> = (0..200).map(|n| format!("u{n}@example.org")).collect();
    let shouted: Vec<_> = known.iter().rev().map(|address| address.to_uppercase()).collect();
    let stranger = [&shouted[..], &["eve@example.org".to_owned()]].concat();
    let matcher =
        format!("{{ each: {{ any_of: [{{ in: {} }}, {{ param: guests }}] }}, as: email }}", json!(known));
    check(&matcher, json!([shouted, ["ANN@example.org", "bob@example.org"]]), json!([stranger]));
    let either = "{ each: { any_of: [{ fact: colours }, { param: room }] } }";
    check(either, json!([["green", "Room A", "red"]]), json!([["red", "Room A", "blue"]]));
}

#[test]
fn null_is_not_of_the_type_that_a_nested_any_asks_for() {
    check("{ each: any, as: email }", json!([["ann@example.org"]]), json!([[null], ["ann"]]));
    check("{ any_of: [any], as: email }", json!(["ann@example.org"]), json!([null]));
    check("{ each: any }", json!([[null]]), json!([null]));
}
