use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Each `|`-separated spelling has the given canonical form, which is its own and is borrowed.
#[track_caller]
fn same(text_type: TextType, canonical: &str, spellings: &str) {
    assert!(matches!(text_type.canonical(canonical), Some(Cow::Borrowed(text)) if text == canonical));
    for text in spellings.split('|') {
        assert_eq!(text_type.canonical(text).as_deref(), Some(canonical), "{text:?}");
    }
}

#[track_caller]
fn refused(text_type: TextType, spellings: &str) {
    for text in spellings.split('|') {
        assert_eq!(text_type.canonical(text), None, "{text:?}");
    }
}

#[test]
fn names_are_the_policy_words() {
    assert_eq!(TextType::ALL.map(TextType::name), ["email", "url", "time", "date", "day", "iban", "text"]);
}

#[test]
fn an_email_is_one_bare_address() {
    same(TextType::Email, "o'k.b+x@a-b.co", "O'K.B+x@A-B.co");
    same(TextType::Email, "\u{212a}im@x.co", "\u{212a}IM@x.co");
    refused(TextType::Email, "|bob|@x.co|bob@|Bob <b@x.co>|a@x.co,b@x.co|a@x.co\n| a@x.co|a@x.co.|a..b@x.co");
    refused(
        TextType::Email,
        "a%y.co@x.co|y!a@x.co|\"a\"@x.co|=?utf-8?b?YQ?=@x.co|a\u{200b}@x.co|mailto:a@x.co",
    );
}

#[test]
fn a_url_changes_only_in_its_origin() {
    same(TextType::Url, "https://x.co/", "HTTPS://X.co|https://x.co:443|https://x.co:443/");
    same(TextType::Url, "http://x.co:443/?Q=%2f#F", "http://X.co:443?Q=%2f#F");
    same(TextType::Url, "http://[::a]/Köln/@b", "http://[::A]:80/Köln/@b");
    same(TextType::Url, "http://10.0.0.1/", "http://10.0.0.1");
    refused(
        TextType::Url,
        "x.co|ftp://x.co|http:x.co|http:///x.co|http://a@x.co|http://a:1@x.co|http://x.co\\a",
    );
    refused(TextType::Url, "http://x.co/a b|http://x.\tco|http://x.co#@y.co|http://x.co./|http://%78.co");
    refused(
        TextType::Url,
        "http://x.co:|http://x.co:080|http://x.co:+80|http://x.co:65616|http://\u{212a}.co",
    );
    refused(
        TextType::Url,
        "http://0x7f.1|http://010.0.0.1|http://2130706433|http://x.co/a/../b|http://x.co/%2E",
    );
}

#[test]
fn a_day_drops_the_time() {
    same(TextType::Day, "2024-05-20", "2024-05-20 10:00|2024-05-20T23:59:59|2024-05-20 5 PM|20 May 2024");
    refused(TextType::Day, "10:00|2024-05-20T10:00Z|2024-05-20 10:00+09:00|2024-05-20 24:00|2024-05-20 soon");
}

#[test]
fn times() {
    same(
        TextType::Time,
        "17:00",
        "17:00:00|5 PM|5pm|5:00 p.m.|17.00|17h00|5:00\u{202f}PM|05:00:00 pm|5.00pm",
    );
    same(TextType::Time, "12:00", "Noon|12 pm");
    same(TextType::Time, "00:00", "midnight|12 AM|0:00");
    same(TextType::Time, "05:00:30", "5:00:30 am");
    same(TextType::Time, "24:00", "24:00:00");
    refused(TextType::Time, "|5|1700|17 pm|0 am|5:0|17:60|24:01|17:00Z|17:00+01:00|5 pm EST|5-6 pm|10.11.12");
    refused(TextType::Time, "17:00\n|+5:00|17:00:00:00|17:00.30|5h");
}

#[test]
fn dates() {
    same(TextType::Date, "2026-12-25", "2026/12/25|25 December 2026|Dec 25, 2026|25-Dec-2026|2026-Dec-25");
    same(TextType::Date, "2026-12-25", "Friday, Dec. 25th, 2026|25th of december 2026|25.12.2026|12/25/2026");
    same(TextType::Date, "2026-09-09", "9/9/2026|Sept 9 2026|2026-9-9|Wed 2026-09-09");
    refused(
        TextType::Date,
        "|01/02/2026|Sun 01/02/2026|Mon 25 Dec 2026|2026-02-29|2026-25-12|25/12/26|Dec 25",
    );
    refused(
        TextType::Date,
        "25st Dec 2026|2026-12-25T00:00|-2026-12-25|25 12 2026|25/12-2026|0026-12-25|20261225",
    );
}

#[test]
fn ibans() {
    same(TextType::Iban, "GB00NWBK60161331926819", "gb00 nwbk 6016 1331 9268\u{a0}19");
    refused(
        TextType::Iban,
        "|GB29|1229NWBK60161331926819|GB29NWB\u{212a}60161331926819|GB29\nNWBK60161331926819",
    );
}

#[test]
fn text() {
    same(TextType::Text, "café a", " CAFE\u{301}\u{a0}\n A |Café a");
    same(TextType::Text, "room a", "Room A|room  a");
    same(TextType::Text, "", " ");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn a_canonical_form_is_its_own(
        text in r"\PC{0,12}|[0-2]?[0-9][:.h][0-5]0( ?[ap]m)?|[12]?[0-9]/1?[0-9]/2026",
    ) {
        for text_type in TextType::ALL {
            if let Some(once) = text_type.canonical(&text) {
                prop_assert_eq!(text_type.canonical(&once), Some(once.clone()));
            }
        }
    }

    #[test]
    fn a_url_parser_agrees(text in r"[hH]ttps?://[aB.]{1,3}(:80|:443|:8)?[/?#@:.aB]{0,5}") {
        if let Some(canonical) = TextType::Url.canonical(&text) {
            prop_assert_eq!(::url::Url::parse(&text)?.to_string(), canonical);
        }
    }
}
