//! The keys of a table, and cells that were mistyped or that a spreadsheet damaged.

use serde_json::{Value, json};

use super::{POLICY, open};
use crate::rig::Rig;

const BY_ID: &str = r#"{ file: t.csv, where: { id: "{args.id}" }, path: $.price }"#;

fn start(fact: &str, table: &str) -> Rig {
    let policy = POLICY.replace("FACT", fact).replace("[string, integer]", "[string, number, boolean]");
    Rig::with(&policy).file(if fact.contains("t.yaml") { "t.yaml" } else { "t.csv" }, table).start()
}

/// Requires each key's price, or the reason why it has none. A price of 0 is never right.
#[track_caller]
fn prices(rig: &Rig, expected: Value) {
    let task = open(rig);
    for case in expected.as_array().unwrap() {
        println!("{case}");
        let claim = |value: &Value| json!({ "id": case[0], "value": value });
        if case[1].is_number() {
            task.call("claim", claim(&case[1])).completed();
        }
        task.refused("claim", claim(&json!(0)), "reference", case[1].as_str().unwrap_or("contradicted"));
    }
}

/// Requires this text in the guard's log, and from `taskgate check`.
#[track_caller]
fn reports(rig: &Rig, text: &str) {
    assert!(rig.log().contains(text), "{}", rig.log());
    rig.folder.run("check --no-secrets --strict policy.yaml").exits(1).says(text);
}

#[test]
fn keys_that_are_equal_as_numbers_are_different_keys() {
    let rig = start(BY_ID, "id,price\n1.1,10\n1.10,20\n2.50,30\n1e+3,40\n1000,50\n");
    prices(&rig, json!([["1.1", 10], ["1.10", 20], ["2.50", 30], ["1e+3", 40], ["1000", 50], [2.5, 30]]));
    prices(&rig, json!([["2.5", "fact_missing"], [1.1, "fact_unavailable"], [1000, "fact_unavailable"]]));
    open(&rig).refused("claim", json!({ "id": "1.1", "value": 20 }), "reference", "contradicted");
    assert_eq!(rig.log().matches(r#"could be the key "1.1" or the key "1.10""#).count(), 1);
    rig.folder.run("check --no-secrets --strict --facts policy.yaml").exits(0).says("record[1.10] = 20");
}

#[test]
fn codes_are_keys_as_they_are_written() {
    let rig = start(
        BY_ID,
        "id,price\n007,1\n7,2\n1e3,3\n123456789012345678901,4\n123456789012345678902,5\n1.1,6\n1.10,7\n",
    );
    prices(&rig, json!([["007", 1], ["7", 2], [7, 2], ["1e3", 3], ["123456789012345678902", 5]]));
    prices(&rig, json!([[1000, "fact_missing"], [1.1, "fact_unavailable"], [1.2e20, "fact_unavailable"]]));
}

#[test]
fn dates_booleans_and_whole_or_declared_numbers_are_keys_by_value() {
    let declared = BY_ID.replace("path:", "columns: { id: number }, path:");
    for (fact, table, expected) in [
        (BY_ID, "id,price\n25/03/2026,1\n", json!([["2026-03-25", 1], ["25/03/2026", 1]])),
        (BY_ID, "id,price\nTRUE,1\nFALSE,2\n", json!([[true, 1], ["false", 2], ["TRUE", 1]])),
        (BY_ID, "id,price\n1001.0,1\n\"1,002\",2\n", json!([["1001", 1], [1002, 2], ["1001.0", 1]])),
        (BY_ID, "id;price\n1,5;1\n2,50;2\n", json!([["1.5", 1], ["2,50", 2], ["2.5", "fact_missing"]])),
        (&declared, "id,price\n1.10,1\n007,2\n", json!([["1.1", 1], [1.1, 1], [7, 2]])),
    ] {
        prices(&start(fact, table), expected);
    }
}

#[test]
fn a_number_in_the_policy_or_in_a_yaml_file_does_not_pass_for_a_code() {
    let table = "id,price\n1.1,10\n1.10,20\n";
    prices(&start(&BY_ID.replace(r#""{args.id}""#, "1.10"), table), json!([["", "fact_unavailable"]]));
    prices(&start(&BY_ID.replace("{args.id}", "1.10"), table), json!([["", 20]]));
    let (fact, rows) =
        (BY_ID.replace("t.csv", "t.yaml"), "[{ id: '1.1', price: 10 }, { id: '1.10', price: 20 }]");
    prices(&start(&fact, rows), json!([["1.10", 20], [1.1, "fact_unavailable"]]));
    let rig = start(&fact, &rows.replace('\'', ""));
    prices(&rig, json!([["1.10", "fact_missing"]]));
    reports(&rig, "put them in quotes");
}

#[test]
fn a_bad_cell_makes_its_own_key_unavailable_and_no_other_row_answers_for_it() {
    let rig = start(BY_ID, "id,price,stock\nA,12.50,n/a\nB,4OO.00,1\nB,7.00,2\nC,3.00,3\n");
    prices(&rig, json!([["A", 12.5], ["B", "fact_unavailable"], ["C", 3]]));
    reports(&rig, r#"t.csv: line 3, column "price": "4OO.00""#);
    assert!(!rig.log().contains("n/a"));
}

#[test]
fn without_where_a_bad_cell_counts_if_the_path_selects_it_or_filters_by_it() {
    for (path, expected) in [
        ("$[?@.id == 'A'].price", json!(12.5)),
        ("$[?@.id == 'B'].price", json!("fact_unavailable")),
        ("$[?@.id == 'B']", json!("fact_unavailable")),
        ("$[?@.price > 5].price", json!("fact_unavailable")),
        ("$[*].price", json!("fact_unavailable")),
    ] {
        let rig =
            start(&format!(r#"{{ file: t.csv, path: "{path}" }}"#), "id,price\nA,12.50\nB,4OO.00\nC,3.00\n");
        prices(&rig, json!([[path, expected]]));
        reports(&rig, r#"line 3, column "price": "4OO.00""#);
    }
}

#[test]
fn a_rounded_card_number_does_not_drop_out_of_a_deny_list() {
    for fact in [
        "{ file: t.csv, path: '$[*].card' }",
        "{ file: t.csv, path: '$[*].card', columns: { card: text } }",
        "{ file: t.csv, where: { name: ann } }",
        "{ file: t.csv }",
    ] {
        let policy =
            POLICY.replace("FACT", fact).replace("{ fact: record }", "{ without: { fact: record } }");
        let rig =
            Rig::with(&policy).file("t.csv", "name,card\nann,4.11111E+15\nbob,5555555555554444\n").start();
        open(&rig).refused("claim", json!("it is 4111111111111111"), "reference", "fact_unavailable");
        reports(&rig, r#"line 2, column "card": "4.11111E+15" is a long number that a spreadsheet rounded"#);
    }
}

#[test]
fn a_date_that_was_saved_as_a_serial_number_is_named() {
    for (column, other, reason) in [
        ("due", "2026-04-01", "fact_unavailable"),
        ("dueDate", "46113", "fact_unavailable"),
        ("due", "46113", "contradicted"),
    ] {
        let rig = start(&BY_ID.replace("price", column), &format!("id,{column}\nA,46106\nB,{other}\n"));
        open(&rig).refused("claim", json!({ "id": "A", "value": "2026-03-25" }), "reference", reason);
        reports(&rig, r#""46106" looks like a spreadsheet's serial number for the date 2026-03-25"#);
    }
}

#[test]
fn a_key_that_cannot_be_read_could_be_any_key() {
    for (table, key, cause) in [
        ("id,price\n2026-03-25,1\n46106,2\n", "2026-03-25", "serial number"),
        ("id,price\n4.11111E+15,1\n7,2\n", "4111110000000000", "scientific notation"),
    ] {
        let rig = start(BY_ID, table);
        prices(&rig, json!([[key, "fact_unavailable"]]));
        reports(&rig, cause);
    }
}
