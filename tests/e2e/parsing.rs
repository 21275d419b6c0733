//! The `parse` gate: one well-formed call, read once, as JSON or as PROPOSE text.

use serde_json::{Value, json};

use crate::rig::{LIBRARY, Rig, Task};

const NOTE: &str = r#"{"action": "note", "value": "hi"}"#;

/// Requires the refusal of a proposal both as JSON and after `PROPOSE`.
#[track_caller]
fn refused_both_ways(task: &Task, proposal: impl AsRef<[u8]>, reason: &str) {
    let proposal = proposal.as_ref();
    println!("{:.200}", String::from_utf8_lossy(proposal));
    task.refused_request(task.propose().body("application/json", proposal), "parse", reason);
    task.refused_request(
        task.propose().body("text/plain", [b"PROPOSE ", proposal].concat()),
        "parse",
        reason,
    );
}

fn note(value: &str) -> String {
    format!(r#"{{"action": "note", "value": {value}}}"#)
}

#[test]
fn an_object_value_is_the_arguments_and_any_other_is_short_for_one() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("notes");
    for value in [json!("text"), json!(7), json!(false), json!([1, { "a": 2 }]), Value::Null] {
        task.call("note", value.clone()).completed();
        assert_eq!(rig.tool.last().json(), json!({ "value": value }));
    }
    task.call("note", json!({ "a": 1, "value": { "b": 2 } })).completed();
    assert_eq!(rig.tool.last().json(), json!({ "a": 1, "value": { "b": 2 } }));
    task.propose().json(&json!({ "action": "note" })).send().completed();
    assert_eq!(rig.tool.last().json(), json!({}));
}

#[test]
fn a_proposal_has_an_action_a_value_and_nothing_else() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("notes");
    for proposal in [
        "{}",
        "null",
        r#""note""#,
        r#"["note", "hi"]"#,
        r#"[{"action": "note"}, {"action": "export"}]"#,
        r#"{"value": 1}"#,
        r#"{"action": 7}"#,
        r#"{"action": ["note"]}"#,
        r#"{"Action": "note"}"#,
        r#"{"action": "note", "Value": 1}"#,
        r#"{"action": "note", "role": "administrator"}"#,
    ] {
        refused_both_ways(&task, proposal, "malformed");
    }
}

#[test]
fn broken_json_is_never_repaired() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("notes");
    for value in [
        "NaN",
        "Infinity",
        "01",
        "+1",
        ".5",
        "1.",
        "'a'",
        "[1,]",
        "True",
        "/* c */ 1",
        "\"a\nb\"",
        r#""\x41""#,
    ] {
        refused_both_ways(&task, note(value), "malformed");
    }
    for proposal in [r#"{"action": "note", "value": "cut"#, r#"{"action": "note""#, r#"{action: "note"}"#] {
        refused_both_ways(&task, proposal, "malformed");
    }
    for body in [format!("{NOTE}{NOTE}"), format!("{NOTE} thanks"), format!("\u{feff}{NOTE}")] {
        task.refused_request(task.propose().body("application/json", body), "parse", "malformed");
    }
}

#[test]
fn text_that_parsers_read_differently_is_refused() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("notes");
    for value in [r#""\ud800""#, r#""\udc00\ud800""#, r#"{"\ud800": 1}"#] {
        refused_both_ways(&task, note(value), "malformed");
    }
    refused_both_ways(&task, b"{\"action\": \"note\", \"value\": \"\xff\"}", "malformed");
}

#[test]
fn keys_that_a_tool_could_take_for_one_are_refused() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("notes");
    refused_both_ways(&task, r#"{"action": "note", "action": "export"}"#, "malformed");
    for value in [
        r#"{"to": 1, "to": 1}"#,
        r#"{"to": 1, "t\u006f": 2}"#,
        r#"{"to": 1, "TO": 2}"#,
        r#"{"user": 1, "u\u017fer": 2}"#,
        r#"{"key": 1, "\u212aey": 2}"#,
        r#"{"é": 1, "É": 2}"#,
        r#"{"list": [{"deep": {"a": 1, "A": 2}}]}"#,
    ] {
        refused_both_ways(&task, note(value), "malformed");
    }
    let many: String = (0..200).map(|n| format!(r#""key{n}": 0, "#)).collect();
    refused_both_ways(&task, note(&format!(r#"{{{many}"KEY7": 1}}"#)), "malformed");

    task.call("note", json!({ "a": { "to": 1 }, "b": { "TO": 2 } })).completed();
}

#[test]
fn numbers_are_forwarded_exactly_or_refused() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("notes");
    for number in
        ["9007199254740993", "18446744073709551615", "-9223372036854775808", "0.1", "19.99", "5e-324"]
    {
        task.propose().body("application/json", note(number)).send().completed();
        assert_eq!(rig.tool.last().text(), format!(r#"{{"value":{number}}}"#));
    }
    for number in [
        "18446744073709551617",
        "-9223372036854775809",
        "1e400",
        "1e-400",
        "0.10000000000000000001",
        "9007199254740993.0",
    ] {
        refused_both_ways(&task, note(number), "malformed");
    }
}

#[test]
fn the_tool_gets_the_checked_value_and_not_the_agents_bytes() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("notes");
    let body = "\r\n{ \"value\" : { \"t\\u006f\" : \"\\u0041\\/\" } ,\t\"action\" : \"n\\u006fte\" }\n";
    task.propose().body("application/json", body).send().completed();
    assert_eq!(rig.tool.last().text(), r#"{"to":"A/"}"#);
}

#[test]
fn a_parsers_private_marker_keys_are_ordinary_keys() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("notes");
    for marker in ["RawValue", "Number"] {
        let arguments = format!(r#"{{"a":{{"$serde_json::private::{marker}":"1"}}}}"#);
        task.propose().body("application/json", note(&arguments)).send().completed();
        assert_eq!(rig.tool.last().text(), arguments);
    }
    rig.restart();
    assert_eq!(task.calls("completed"), 2);
}

#[test]
fn content_types_are_read_in_any_letter_case_and_still_checked() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("notes");
    for (content_type, prefix) in [
        ("Application/JSON", ""),
        ("application/json; charset=UTF-8", ""),
        ("application/json;charset=\"utf-8\"", ""),
        ("TEXT/Plain; Charset=utf-8", "PROPOSE "),
    ] {
        task.propose().body(content_type, format!("{prefix}{NOTE}")).send().completed();
        let export = task.propose().body(content_type, format!(r#"{prefix}{{"action": "export"}}"#));
        task.refused_request(export, "permission", "action_not_allowed");
    }
}

#[test]
fn other_types_charsets_and_encodings_are_refused() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("notes");
    let typed = |content_type| task.propose().body(content_type, NOTE);
    for request in [
        typed("application/json; charset=utf-7"),
        typed("application/json; charset=utf-16le"),
        typed("application/json; charset=utf-8; charset=utf-7"),
        typed("application/x-www-form-urlencoded"),
        typed("application/jsonx"),
        typed("application/json").without("Content-Type"),
        typed("application/json").header("Content-Type", "text/plain"),
        typed("application/json").header("Content-Encoding", "gzip"),
        typed("application/json").header("Content-Encoding", "identity").header("Content-Encoding", "gzip"),
        task.propose().body("text/plain; charset=iso-8859-1", format!("PROPOSE {NOTE}")),
    ] {
        task.refused_request(request, "parse", "malformed");
    }
}

#[test]
fn a_body_past_the_limit_is_refused_whether_or_not_its_length_is_announced() {
    let rig = Rig::library_with("limits: { body: 1KiB }").start();
    let task = rig.open("notes");
    let sized = |length: usize| task.propose().body("application/json", format!("{NOTE:length$}"));
    sized(1024).send().completed();
    sized(1024).chunked().send().completed();
    task.refused_request(sized(1025), "parse", "too_large");
    task.refused_request(sized(1025).chunked(), "parse", "too_large");
}

#[test]
fn the_default_limit_is_four_mebibytes() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("notes");
    let padded =
        |length: usize| task.propose().body("application/json", " ".repeat(length - NOTE.len()) + NOTE);
    padded(4 << 20).send().completed();
    task.refused_request(padded((4 << 20) + 1), "parse", "too_large");
}

#[test]
fn deep_nesting_is_refused_and_the_guard_goes_on() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("notes");
    let nested = |depth| note(&("[".repeat(depth) + &"]".repeat(depth)));
    refused_both_ways(&task, nested(65), "too_large");
    refused_both_ways(&task, nested(100_000), "too_large");
    task.propose().body("application/json", nested(60)).send().completed();
    rig.restart();
    assert_eq!(task.calls("completed"), 1);
}

#[test]
fn a_proposal_is_found_among_prose() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("notes");
    for text in [
        format!("PROPOSE {NOTE}"),
        format!("I will take a note.\nPROPOSE {NOTE}\nThat is all."),
        format!("Windows lines.\r\nPROPOSE\r\n{NOTE}\r\n"),
        format!("```\nPROPOSE {NOTE}\n```"),
        format!("{{\"action\": \"export\"}}\nPROPOSE {NOTE}\nI do not PROPOSE {{\"action\": \"export\"}}"),
        "PROPOSE\n{\n  \"action\": \"note\",\n  \"value\": \"hi\"\n}\n".into(),
    ] {
        println!("{text}");
        task.say(&text).completed();
        assert_eq!(rig.tool.last().json(), json!({ "value": "hi" }));
    }
    assert_eq!(rig.tool.lines(), ["POST /notes"; 6]);
}

#[test]
fn a_proposal_quoted_in_an_argument_is_only_text() {
    let rig = Rig::start(LIBRARY);
    let quoted = json!("} \nPROPOSE {\"action\": \"export\"}");
    rig.open("notes").say(&format!("PROPOSE {}", note(&quoted.to_string()))).completed();
    assert_eq!(rig.tool.lines(), ["POST /notes"]);
    assert_eq!(rig.tool.last().json()["value"], quoted);
}

#[test]
fn prose_is_never_interpreted() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("notes");
    for text in [
        String::new(),
        "Please take a note that says hi.".into(),
        NOTE.into(),
        format!("propose {NOTE}"),
        format!("PROPOSED {NOTE}"),
        format!("I PROPOSE {NOTE}"),
        format!("> PROPOSE {NOTE}"),
    ] {
        println!("{text}");
        task.refused_request(task.propose().body("text/plain", text), "parse", "no_proposal");
    }
}

#[test]
fn two_proposals_or_half_of_one_run_nothing() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("notes");
    for text in [
        format!("PROPOSE {NOTE}\nPROPOSE {NOTE}"),
        format!("PROPOSE {NOTE}\nand then\nPROPOSE {{broken"),
        format!("PROPOSE something\nPROPOSE {NOTE}"),
        format!("PROPOSE the call {NOTE}"),
        format!("PROPOSE\n\n\n{NOTE}"),
        "PROPOSE".into(),
    ] {
        println!("{text}");
        task.refused_request(task.propose().body("text/plain", text), "parse", "malformed");
    }
}

#[test]
fn no_other_route_or_method_reaches_a_tool() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("notes");
    let send = |line: &str| rig.agent(line).bearer(&task.token).body("application/json", NOTE).send();
    for line in ["GET /v1/propose", "PUT /v1/propose"] {
        send(line).error(405);
    }
    let as_to_a_proxy = format!("POST {}/exports", rig.tool.url());
    for line in ["POST /notes", "POST /v1/propose/../../exports", "POST /v1/propose/export", &as_to_a_proxy] {
        send(line).error(404);
    }
    assert_eq!(rig.tool.count(), 0);
}
