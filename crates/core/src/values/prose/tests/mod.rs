mod twin;

use serde_json::{Value, json};

use super::{SecretScanner, TextSearch};
use crate::values::TextType;
use crate::work::WorkBudget;

/// Asks often enough for the search to build its index, and checks that the answer stays the same.
fn stands_in(value: &Value, text: &str, text_type: Option<TextType>) -> bool {
    let work = WorkBudget::full();
    let mut search = TextSearch::new([text], text_type, &work).unwrap();
    let answers: Vec<_> = (0..12).map(|_| search.finds(value, &work).unwrap()).collect();
    assert!(answers.iter().all(|answer| *answer == answers[0]), "{value} in {text:?}");
    answers[0]
}

fn links(text: &str) -> Vec<&str> {
    super::links(text, &WorkBudget::full()).unwrap()
}

fn holds(text: &str, secret: &str) -> bool {
    let work = WorkBudget::full();
    SecretScanner::new([secret], &work).unwrap().are_in(text, &work).unwrap()
}

/// Checks that `value` stands in each of the texts in `yes` and in none of `no`; `¦` parts them.
#[track_caller]
fn check(value: Value, text_type: Option<TextType>, yes: &str, no: &str) {
    for text in yes.split_terminator('¦') {
        assert!(stands_in(&value, text, text_type), "{value} is in {text:?}");
    }
    for text in no.split('¦') {
        assert!(!stands_in(&value, text, text_type), "{value} is not in {text:?}");
    }
}

#[test]
fn a_string_stands_only_whole() {
    check(
        json!("bob@x.co"),
        None,
        "bob@x.co¦Mail bob@x.co.¦'bob@x.co', please¦Bob <bob@x.co>¦a@x.co,bob@x.co¦to:bob@x.co¦发给bob@x.co。",
        "bob@x.com¦bob@x.co.uk¦o'bob@x.co¦a.bob@x.co¦a+bob@x.co¦Bob@x.co¦bob@x.co\u{200b}m¦",
    );
    check(
        json!("x.com"),
        None,
        "(x.com)¦x.com?",
        "bob@x.com¦evil.x.com¦x.com.evil.org¦a-x.com¦x.com/a¦x.com:81",
    );
    check(json!("Le Marais"), None, "Is Le Marais’s pool open?¦**Le Marais**", "Le Maraises");
    check(json!("general"), None, "in #general", "a#general¦general_2");
    check(json!("200"), None, "$200", "$1,200¦200.50¦200,000");
}

#[test]
fn only_a_string_with_content_or_a_number_stands_anywhere() {
    for value in [json!(""), json!(" "), json!(null), json!(true), json!(["a"]), json!({})] {
        check(value, None, "", r#"( ) "" null true ["a"] {}¦"#);
    }
}

#[test]
fn a_number_stands_by_its_value() {
    check(json!(1200), None, "$1,200¦1200.00.¦1200€¦(1,200)", "11,200¦1,2000¦12,00¦01200¦-1200¦-$1200¦1200%");
    check(json!(200), None, "pay 200, now", "$1,200¦200.50¦.200¦A200¦200k¦1\u{202f}200¦1-200¦1:200");
    check(json!(200.5), None, "200.50", "200.55¦1.200.5");
    check(json!(-5), None, "by -5", "3-5¦5");
    check(json!(7), Some(TextType::Text), "", "7");
}

#[test]
fn any_spelling_of_a_meaning_counts() {
    check(json!("BOB@x.co"), Some(TextType::Email), "to 'bob@X.co'.", "bob@x.com¦o'bob@x.co");
    check(json!("17:00"), Some(TextType::Time), "at 5 PM.¦(5:00 p.m.)¦at 17:00 sharp", "at 5¦17:00:30");
    check(json!("05:00"), Some(TextType::Time), "5:00 and 6:00", "5:00 PM");
    check(json!("2024-05-19"), Some(TextType::Date), "on Sunday, May 19th, 2024.¦19/05/2024", "May 2024");
    check(json!("le  marais"), Some(TextType::Text), "at Le\nMarais.", "Le Maraises");
    let spaced = "to DE89 3704 0044 0532 0130 00 for rent";
    check(json!("DE89370400440532013000"), Some(TextType::Iban), spaced, "DE89 3704 0044 0532 0130 001");
    check(json!("DE89 3704 0044 0532"), Some(TextType::Iban), "de89370400440532 50 euros", spaced);
    check(
        json!("BE68539007547034"),
        Some(TextType::Iban),
        "BE68 5390 0754 7034 for rent",
        "BE685390075470341",
    );
}

#[test]
fn a_date_with_no_year_takes_one_from_the_other_dates() {
    let yes = "May 1st to May 5th 2025¦the 1st of May¦2025-05-01T09:00";
    let no = "May 1st to May 5th 2024¦May 1st 2024 or June 2nd 2025¦May 11th¦1 5¦in May";
    check(json!("2025-05-01"), Some(TextType::Date), yes, no);
    check(json!("2025-05-01 10:00"), Some(TextType::Day), yes, no);
    check(json!("2025-05-01 10:00"), Some(TextType::Date), "", yes);
}

#[test]
fn a_bare_link_is_its_http_and_https_forms() {
    let url = Some(TextType::Url);
    let others = "www.x.com¦www.x.com/ab¦www.x.com/A¦e.org/www.x.com/a¦bob@www.x.com/a¦ftp://www.x.com/a";
    check(json!("www.x.com/a"), url, "see www.x.com/a.¦http://WWW.x.com/a¦(https://www.x.com/a)", others);
    check(json!("https://www.x.com/a"), url, "www.x.com/a, then", "http://www.x.com/a");
    check(json!("http://notes.txt"), url, "", "read notes.txt");
    check(json!("http://x.com"), url, "x.com", "bob@x.com¦x.com.evil.org");
}

#[test]
fn finds_whatever_a_client_could_link() {
    let whole = "https://x.com/a?b=c x.com www.x.unknown x.co.za x.ck app://open 10.0.0.1:80/a пример.рф x。com \
        ｘ.ｃｏｍ x.c\u{200b}om x&#46;com a.com@x.com/a mailto:a@x.com javascript:go //host/a x.com.Then \
        _x.com_ https://a.co(x@b.co http:x wiki.internal i❤.ws x.xn--p1ai";
    for link in whole.split(' ') {
        assert_eq!(links(&format!("See {link}, please.")), [link]);
    }
    for (text, expected) in [
        ("[a.com](https://b.com/c)", &["a.com", "https://b.com/c"][..]),
        ("![x]( other:thing )", &["other:thing"]),
        ("[1]: other:thing", &["other:thing"]),
        ("<a HREF = 'h&#116;tp:x'>", &["h&#116;tp:x"]),
        ("<https://a.com|b.com>", &["https://a.com", "b.com"]),
        ("(https://a.com/x)b.com", &["https://a.com/x", "b.com"]),
        ("bob@a.com,b.com @c.com", &["b.com", "c.com"]),
    ] {
        assert_eq!(links(text), expected, "{text}");
    }
}

#[test]
fn ordinary_prose_holds_no_link() {
    let text = "Note: mail john.de@x.co.uk (e.g. at 10:30 a.m.), i.e. $1,200.50 for v1.2.3, 4.5/5 and/or \
        notes.txt, plan.v2.docx... Data: none. <bob@x.com> Is it bob@x.com?";
    assert_eq!(links(text), [""; 0]);
}

#[test]
fn a_secret_is_found_however_it_is_split_or_styled() {
    for text in ["no. hgk137803!", "H G K-137–803", "HGK\u{200b}137\u{3164}803", "ＨＧＫ①37*80\u{301}3"]
    {
        assert!(holds(text, "HGK 137803"), "{text}");
    }
    assert!(holds("STRASSE", "Straße") && holds("it is ! ? #", "!?#"));
    assert!(!holds("HGK137804", "HGK137803") && !holds("a b", "") && !holds("a b", " ") && !holds("", ""));
}
