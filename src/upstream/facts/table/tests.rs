use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use taskgate_core::policy::{DateOrder, DecimalMark};

use super::*;

/// The rows of a table, or else the first cell of a used column that cannot be read.
fn read(text: &str, layout: &CsvLayout) -> Result<Vec<Value>, String> {
    let table = super::read(text, layout, 0)?;
    let is_used = |cell: &BadCell| layout.names.is_empty() || layout.names.contains(&cell.column);
    table.bad_cells.into_iter().find(is_used).map_or(Ok(table.rows), |cell| Err(cell.message))
}

fn using(names: &[&str]) -> CsvLayout {
    CsvLayout { names: names.iter().map(ToString::to_string).collect(), ..CsvLayout::default() }
}

/// The values of a file's one column, given as `|`-separated cells.
fn column(cells: &str, layout: &CsvLayout) -> Result<Value, String> {
    let rows = read(
        &format!("v\n{}", cells.replace('|', "\n")),
        &CsvLayout { names: vec!["v".into()], ..layout.clone() },
    )?;
    Ok(rows.iter().map(|row| row["v"].clone()).collect())
}

#[track_caller]
fn fails<T: std::fmt::Debug>(result: Result<T, String>, part: &str) {
    let error = result.unwrap_err();
    assert!(error.contains(part), "{error}");
}

#[test]
fn every_way_of_saving_gives_the_same_rows() {
    let expected = [json!({"item": "a, b", "price": 1234.5}), json!({"item": "c", "price": null})];
    for text in [
        "item,price\n\"a, b\",1234.5\nc,",
        "item;price\r\na, b;1.234,50\r\n\r\nc;\r\n;\r\n",
        "item\tprice\ra, b\t1,234.5\rc\t\r",
        "sep=|\nitem|price\na, b|1 234,5\nc|\n",
        "Price\nitem , price\n \"a, b\" , 1234.5\nc, \n",
        "Shop report,,\n,,\n,item,price\n,\"a, b\",1234.5\n,c,\n",
        "# Exported: today, noon\nitem,,price,\n\"a, b\",,1234.5,\nc,,,\n",
        "\"item\";\"price\"\n\"a, b\";\"1.2345E+03\";\n\"c\";\"\";\n",
    ] {
        for names in [&[][..], &["price"], &["item", "price"]] {
            assert_eq!(read(text, &using(names)).as_deref(), Ok(&expected[..]), "{text:?} {names:?}");
        }
    }
}

#[test]
fn headers_take_the_policy_spelling() {
    let rows = read("Shop,Main\nUnit Price ,x,x,Note\n2,3,4,n", &using(&["unit_price"]));
    assert_eq!(rows, Ok(vec![json!({"unit_price": 2, "Note": "n"})]));
    fails(read("a,b\n1,2", &using(&["c"])), r#"no column is named "c"; the headers are "a", "b""#);
    fails(read("a,a\n1,2", &using(&["a"])), "more than one column");
    fails(read("a,a\n1,2", &using(&[])), "more than one column");
    assert_eq!(read("a,b\n", &using(&["a"])), Ok(vec![]));
}

#[test]
fn a_broken_shape_is_an_error() {
    for (text, part) in [
        ("", "empty"),
        ("a,b\n1,2,3\n4,5", "line 2, column 3"),
        ("a,b\n\"x\r\ny\",2\n3", "line 4, column 2"),
        ("a,b,c\n1,2,3\n1,2,5,", "line 3, column 4"),
        ("a,b\n1,\"x\n2,y", "line 2, column 2: the quote"),
        ("a,b\n1,\"x\n2,\"y\"", "line 2, column 2: the quote"),
        ("a,\"b\n1,2", "line 1, column 2: the quote"),
        ("a,b;c\n1,2;3", "sep="),
        ("Details,,Values\na,b,c\n1,2,3", "no header"),
        ("name\nSmith, Jo\nDoe, Al", "whether this is the header"),
        ("Report\n\nname\nJo", "whether this is the header"),
    ] {
        fails(read(text, &using(&[])), part);
    }
}

#[test]
fn a_column_has_one_type() {
    for (cells, expected) in [
        ("1.234|0.5|12.0|(3)|\u{2212}4|5-|1e-2", json!([1.234, 0.5, 12, -3, -4, -5, 0.01])),
        ("1.234|2,5", json!([1234, 2.5])),
        ("0,125|18446744073709551615", json!([0.125, u64::MAX])),
        ("$1,200.50|-$3|$-4|１２．５", json!([1200.5, -3, -4, 12.5])),
        ("$1|2 €", json!(["$1", "2 €"])),
        ("TRUE|false", json!([true, false])),
        ("01/02/2026|25/12/2026|Mar 1, 2026", json!(["2026-02-01", "2026-12-25", "2026-03-01"])),
        ("01/02/2026|12/25/2026", json!(["2026-01-02", "2026-12-25"])),
    ] {
        assert_eq!(column(cells, &using(&[])), Ok(expected));
    }
    for text in [
        "007",
        "+4912",
        "12E3",
        "18446744073709551616",
        "0.12345678901234567891",
        "192.168.100.200",
        "A1",
        "10²",
        "1$2",
    ] {
        assert_eq!(column(&format!("1|{text}"), &using(&[])), Ok(json!(["1", text])));
    }
}

#[test]
fn an_ambiguous_value_needs_an_option() {
    fails(
        column("1|1.234", &using(&[])),
        r#"line 3, column "v": "1.234" can be read two ways; on the fact, set `decimal"#,
    );
    fails(column("01/02/2026", &using(&[])), "`dates: day-first`");
    fails(column("1.5|2,5", &using(&[])), "not written like line 2");
    let set = CsvLayout { decimal: Some(DecimalMark::Comma), dates: Some(DateOrder::DayFirst), ..using(&[]) };
    assert_eq!(column("1.234", &set), Ok(json!([1234])));
    assert_eq!(column("01/02/2026", &set), Ok(json!(["2026-02-01"])));
    fails(column("12/25/2026", &set), "goes against");
    assert_eq!(read("a;b\n1;1.234", &using(&["a"])), Ok(vec![json!({"a": 1, "b": "1.234"})]));
}

#[test]
fn the_separator_settles_numbers_only_when_the_file_agrees() {
    assert_eq!(read("a,b\n1.234,\"1,234\"", &using(&[])), Ok(vec![json!({"a": 1.234, "b": 1234})]));
    assert_eq!(read("a;b\n1.234;2,5", &using(&[])), Ok(vec![json!({"a": 1234, "b": 2.5})]));
    fails(read("a;b\n1.234;2", &using(&[])), "two ways");
    fails(read("a,b\n1.234,\"2,5\"", &using(&[])), "two ways");
}

#[test]
fn a_declared_type_is_kept() {
    let declared = |kind| CsvLayout { columns: vec![("V".into(), kind)], ..using(&[]) };
    assert_eq!(column("1.10|7", &declared(ColumnType::Text)), Ok(json!(["1.10", "7"])));
    assert_eq!(column("007|+1|1 200", &declared(ColumnType::Number)), Ok(json!([7, 1, 1200])));
    fails(column("1|n/a", &declared(ColumnType::Number)), r#"line 3, column "v": "n/a" is not a number"#);
    fails(column("25/12/26", &declared(ColumnType::Date)), "four-digit year");
    fails(column("maybe", &declared(ColumnType::Boolean)), "true or false");
}

#[test]
fn a_word_among_figures_is_named() {
    fails(column("1|#DIV/0!|2", &using(&[])), r##"line 3, column "v": "#DIV/0!" stands among"##);
    assert_eq!(column("1|A2|lobby|3", &using(&[])), Ok(json!(["1", "A2", "lobby", "3"])));
}

#[test]
fn a_total_is_dropped_only_if_it_adds_up() {
    let count = |last| read(&format!("payee;sum\na;1,5\nb;2\n{last}"), &using(&[])).unwrap().len();
    assert_eq!(["Total;3,5", "Total;9", "c;3,5"].map(count), [2, 3, 3]);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn reads_what_a_csv_writer_wrote(
        rows in prop::collection::vec(["x[,;|\t\n\" é]{0,4}y", "x[,;|\t\n\" é]{0,4}y"], 0..5),
        separator in prop::sample::select(&b",;\t|"[..]),
    ) {
        let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
        writer.write_record(["a", "b"])?;
        rows.iter().try_for_each(|row| writer.write_record(row))?;
        let text = String::from_utf8(writer.into_inner()?)?;
        let expected = rows.iter().map(|[a, b]| json!({"a": a, "b": b})).collect();
        prop_assert_eq!(read(&text, &using(&["a"])), Ok(expected));
    }

    #[test]
    fn a_number_is_never_rounded(text in r"-?[1-9][0-9]{0,30}\.[0-9]{4,30}(e[+-][0-9]{1,3})?") {
        let value = &column(&text, &using(&[])).unwrap()[0];
        prop_assert!(value == &text || value.as_f64() == text.parse().ok(), "{}", value);
    }

    #[test]
    fn any_text_gives_rows_or_a_located_error(text in "a[ab1,;.e\"\r\n é-]{0,24}") {
        if let Err(error) = read(&text, &using(&[])) {
            prop_assert!(error.starts_with("line "), "{}", error);
        }
    }
}

/// The values of a file's one column, with `"bad"` for each cell that cannot be used, and the warnings.
fn with_bad_cells(cells: &str) -> (Value, Vec<String>) {
    let mut table = super::read(&format!("v\n{}", cells.replace('|', "\n")), &using(&["v"]), 0).unwrap();
    table.bad_cells.iter().for_each(|cell| table.rows[cell.row]["v"] = "bad".into());
    (table.rows.iter().map(|row| row["v"].clone()).collect(), table.warnings)
}

#[test]
fn a_mistake_spoils_only_its_own_cell() {
    for (cells, expected) in [
        ("12.50|4OO.00", json!([12.5, "bad"])),
        ("100|4OO|l5", json!([100, "bad", "bad"])),
        ("1.5|2.5|400x", json!([1.5, 2.5, "bad"])),
        ("1|2|3|400 EUR|n/a", json!([1, 2, 3, "bad", "bad"])),
        ("$1|$2|3 €", json!([1, 2, "bad"])),
        ("1.5|2.5|3,5|1.234|7", json!([1.5, 2.5, "bad", "bad", 7])),
        ("true|false|ture", json!([true, false, "bad"])),
        ("2026-03-01|2026-03-02|2026-02-30", json!(["2026-03-01", "2026-03-02", "bad"])),
        ("2026-03-01|46106|46107.5", json!(["2026-03-01", "bad", "bad"])),
        ("4111111111111111|4.11111E+15|4E+15", json!([4_111_111_111_111_111_u64, "bad", "bad"])),
        ("4111 1111 1111 1111|6,01112E+18", json!(["4111 1111 1111 1111", "bad"])),
        ("4.111111111111111E+15|1.5E+6", json!([4_111_111_111_111_111_u64, 1_500_000])),
        ("10001|02134|90210", json!(["10001", "02134", "90210"])),
    ] {
        assert_eq!(with_bad_cells(cells), (expected, vec![]), "{cells}");
    }
}

#[test]
fn a_doubtful_column_is_read_as_it_stands_with_a_warning() {
    for (cells, expected, part) in [
        ("46106|46107", json!([46106, 46107]), "serial number for the date 2026-03-25"),
        ("1|2|A3", json!(["1", "2", "A3"]), r#"line 4, column "v": "A3" makes text"#),
        (
            "4111111111111110|5555555555554440",
            json!([4_111_111_111_111_110_u64, 5_555_555_555_554_440_u64]),
            r#""4111…" and the other long numbers have only zeros"#,
        ),
    ] {
        let (values, warnings) = with_bad_cells(cells);
        assert!(values == expected && warnings.concat().contains(part), "{values} {warnings:?}");
    }
    assert_eq!(super::read("price\n46106", &using(&["price"]), 0).unwrap().warnings, [""; 0]);
}

#[test]
fn a_declared_number_may_be_a_serial_or_a_short_scientific_form() {
    let declared = CsvLayout { columns: vec![("date".into(), ColumnType::Number)], ..using(&["date"]) };
    fails(read("date\n46106", &using(&["date"])), "serial number");
    assert_eq!(
        read("date\n46106\n1.5E+12", &declared),
        Ok(vec![json!({"date": 46106}), json!({"date": 1_500_000_000_000_u64})])
    );
    fails(read("date\n4.11111E+15", &declared), "scientific notation");
}
