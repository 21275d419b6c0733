//! What each function gives, as the language definition and the strings extension specify it.

use serde_json::json;

use super::tests::{compile, evaluate};
use super::*;
use crate::work::OutOfSteps;

/// Each line of `holds` must be true, and each line of `fails` must be an error that is not a panic.
#[track_caller]
fn check(holds: &str, fails: &str) {
    let lines = |text: &str| {
        text.lines().map(|it| it.trim().to_owned()).filter(|it| !it.is_empty()).collect::<Vec<_>>()
    };
    let run = |source: &str| {
        let expression = compile(source);
        let evaluate = || {
            let result = cel::Value::resolve_val(&expression.tree, &expression.functions).ok()?;
            Some(result.downcast_ref::<CelBool>().is_some_and(|it| *it.inner()))
        };
        runtime::run(&mut EvaluationCache::default(), &WorkBudget::full(), evaluate).unwrap()
    };
    for source in lines(holds) {
        assert_eq!(run(&source), Some(true), "{source}");
    }
    for source in lines(fails) {
        assert_eq!(run(&source), None, "{source}");
    }
}

#[test]
fn a_timestamp_is_read_as_rfc_3339_and_stays_between_the_years_1_and_9999() {
    check(
        "timestamp('2026-03-25T17:30:00+05:30') == timestamp('2026-03-25t12:00:00z')
        string(timestamp('2026-03-25T00:00:00.250-00:30')) == '2026-03-25T00:30:00.25Z'
        string(timestamp('9999-12-31T23:59:59.9999999999Z')) == '9999-12-31T23:59:59.999999999Z'
        string(timestamp('0001-01-01T00:00:00Z')) == '0001-01-01T00:00:00Z'
        string(timestamp(timestamp(86400))) == '1970-01-02T00:00:00Z'
        int(timestamp('1969-12-31T23:59:59.5Z')) == -1
        string(timestamp('1969-12-31T23:59:59.5Z')) == '1969-12-31T23:59:59.5Z'
        type(timestamp(0)) == google.protobuf.Timestamp && type(timestamp(0)) != google.protobuf.Duration",
        "timestamp(253402300800)
        timestamp(-62135596801)
        timestamp(9223372036854775807)
        timestamp(1.5)",
    );
    for text in [
        "",
        "2026-03-25",
        "2026-03-25T17:30:00",
        "2026-03-25 17:30:00Z",
        "2026-03-25T17:30Z",
        "2026-03-25T17:30:00.Z",
        "2026-03-25T17:30:00,5Z",
        "2026-03-25T17:30:0005:30",
        "2026-03-25T17:30:00+0530",
        "2026-03-25T17:30:00+24:00",
        "2026-03-25T17:30:00Z[UTC]",
        "2026-03-25T17:30:0é",
        "2026-03-25T24:00:00Z",
        "2026-02-29T00:00:00Z",
        "2016-12-31T23:59:60Z",
        "0000-06-01T00:00:00Z",
        "0001-01-01T00:00:00+00:01",
        "9999-12-31T23:59:59-00:01",
        "10000-01-01T00:00:00Z",
    ] {
        check("", &format!("timestamp(dyn('{text}'))"));
    }
}

#[test]
fn a_duration_is_a_sum_of_numbers_with_units_that_fits_in_64_bits() {
    check(
        "duration('1h30m') == duration('5400s') && duration('-1.5h') == duration('-30m1h')
        duration('.5m') == duration('+30.s') && duration('1s1s') == duration('2000ms')
        duration('1us') == duration('1µs') && duration('0.9ns') == duration('0')
        string(duration('1m1ms')) == '60.001s' && string(duration('-100ms')) == '-0.1s'
        string(duration(duration('100s'))) == '100s' && string(duration('-0')) == '0s'
        string(duration('0.33333333333333333333333333h')) == '1199.999999999s'
        string(duration('-9223372036854775808ns')) == '-9223372036.854775808s'
        type(duration('1s')) == google.protobuf.Duration",
        "duration(5)",
    );
    for text in [
        "",
        "-",
        "5",
        "s",
        ".s",
        "7d",
        "1h 30m",
        "1h-30m",
        "1e3s",
        "0s0",
        "1H",
        "9223372036854775808ns",
        "320000000000s",
    ] {
        check("", &format!("duration(dyn('{text}'))"));
    }
}

#[test]
fn times_are_added_and_compared_without_overflow() {
    check(
        "timestamp(60) + duration('1m') == timestamp(120) && duration('1m') + timestamp(60) == timestamp(120)
        timestamp(60) - duration('2m') == timestamp(-60) && timestamp(0) - timestamp(60) == duration('-1m')
        duration('1m') + duration('1s') - duration('2s') == duration('59s')
        timestamp(0) < timestamp(0) + duration('1ns') && timestamp(1) >= timestamp(1)
        duration('-1h') < duration('1ns') && duration('1h') > duration('59m')
        timestamp(0) != duration('0') && timestamp(0) != 0 && timestamp(1) in [timestamp(1)]",
        "timestamp('9999-12-31T23:59:59.999999999Z') + duration('1ns')
        duration('-1ns') + timestamp('0001-01-01T00:00:00Z')
        timestamp('0001-01-01T00:00:00Z') - duration('1ns')
        timestamp('2400-01-01T00:00:00Z') - timestamp('2000-01-01T00:00:00Z')
        duration('2000000h') + duration('2000000h')
        duration('0') - duration('-9223372036854775808ns')
        timestamp(0) + timestamp(0)
        duration('1s') - timestamp(0)
        timestamp(0) < duration('1s')
        timestamp(0) < '2026-03-25T00:00:00Z'
        '2026-03-25T00:00:00Z' < timestamp(0)
        1 + duration('1s')
        duration('1s') * 2
        int(duration('1s'))",
    );
}

#[test]
fn the_parts_of_a_time_are_read_in_a_time_zone() {
    let parts = |time: &str, zone: &str, expected: &str| {
        let names = "FullYear Month Date DayOfMonth DayOfWeek DayOfYear Hours Minutes Seconds Milliseconds";
        let calls: Vec<_> =
            names.split(' ').map(|name| format!("timestamp('{time}').get{name}({zone})")).collect();
        check(&format!("[{}] == [{expected}]", calls.join(", ")), "");
    };
    parts("2024-12-31T23:31:30.1239Z", "", "2024, 11, 31, 30, 2, 365, 23, 31, 30, 123");
    parts("2024-12-31T23:31:30+02:00", "", "2024, 11, 31, 30, 2, 365, 21, 31, 30, 0");
    parts("2024-12-31T23:31:30Z", "'Asia/Kathmandu'", "2025, 0, 1, 0, 3, 0, 5, 16, 30, 0");
    parts("2024-12-31T23:31:30Z", "'02:00'", "2025, 0, 1, 0, 3, 0, 1, 31, 30, 0");
    parts("2024-01-01T00:00:00Z", "'-00:30'", "2023, 11, 31, 30, 0, 364, 23, 30, 0, 0");
    parts("2026-03-29T00:59:59.999Z", "'Europe/Oslo'", "2026, 2, 29, 28, 0, 87, 1, 59, 59, 999");
    parts("2026-03-29T01:00:00Z", "'Europe/Oslo'", "2026, 2, 29, 28, 0, 87, 3, 0, 0, 0");
    parts("1969-12-31T23:59:59.5Z", "'UTC'", "1969, 11, 31, 30, 3, 364, 23, 59, 59, 500");
    parts("9999-12-31T23:59:59Z", "", "9999, 11, 31, 30, 5, 364, 23, 59, 59, 0");
    parts("9999-12-31T23:59:59Z", "'Australia/Sydney'", "10000, 0, 1, 0, 6, 0, 10, 59, 59, 0");
    parts("0001-01-01T00:00:00Z", "'-01:00'", "0, 11, 31, 30, 0, 365, 23, 0, 0, 0");
    check(
        "[duration('26h1m1.5s')].all(d, [d.getHours(), d.getMinutes(), d.getSeconds()] == [26, 1561, 93661])
        duration('1.234s').getMilliseconds() == 234 && duration('-90m').getHours() == -1",
        "timestamp(0).getHours(dyn('Mars/Olympus'))
        timestamp(0).getHours(dyn('Etc/Unknown'))
        timestamp(0).getHours(dyn('+25:00'))
        timestamp(0).getHours(2)
        duration('1h').getHours('UTC')
        duration('1h').getDate()
        '1970-01-01T00:00:00Z'.getHours()",
    );
}

#[test]
fn a_conversion_that_is_out_of_range_is_an_error() {
    check(
        r"int(-7.9) == -7 && int('-12') == -12 && int(12u) == 12 && uint(2.9) == 2u && uint('12') == 12u
        double('1e3') == 1000.0 && double(2) == 2.0 && double(2u) == 2.0 && double(0.5) == 0.5
        type(double(2)) == double && double('-Infinity') < -1e308 && double('NaN') != double('NaN')
        string(1.5) + string(-2) + string(3u) + string(true) + string(b'\xc3\xa9') == '1.5-23trueé'
        bytes('é') == b'\xc3\xa9' && bool('TRUE') && !bool('f')
        type(type(1)) == type && type(null) == null_type && type(dyn([1])) == list && type(1u) != int
        size('é😀') == 2 && 'e\u0301'.size() == 2 && size(bytes('é')) == 2
        1 == 1.0 && 1u == 1 && 1 < 1.5 && 2u > 1.5 && -1 < 0u && 18446744073709551615u > 9223372036854775807",
        r"int(9223372036854775807.0)
        int(9223372036854775808u)
        int('9223372036854775808')
        int('1.0')
        int(double('NaN'))
        uint(-1)
        uint(1e20)
        double('1e999')
        double('one')
        double([1])
        string(b'\xff')
        string([1])
        bool('yes')
        9223372036854775807 + 1
        0u - 1u
        1 / 0
        1 + 1.0
        double('NaN') < 1",
    );
}

#[test]
fn string_functions_count_code_points() {
    check(
        r#"['añb'.charAt(1), 'añb'.charAt(3), 'añbc'.substring(2), 'añbc'.substring(1, 3)] == ['ñ', '', 'bc', 'ñb']
        ['ñaña'.indexOf('a'), 'ñaña'.indexOf('a', 2), 'ñaña'.indexOf('a', 4), 'ña'.indexOf('', 2)] == [1, 3, -1, 2]
        ['ñaña'.lastIndexOf('ña'), 'ñaña'.lastIndexOf('ña', 2), 'ñaña'.lastIndexOf('ña', 1)] == [2, 2, 0]
        ['ña'.lastIndexOf(''), 'ña'.lastIndexOf('', 1), 'ña'.lastIndexOf('a', 0), ''.lastIndexOf('a')] == [2, 1, -1, -1]
        'AÑb'.lowerAscii() == 'aÑb' && 'añB'.upperAscii() == 'AñB' && 'añb'.reverse() == 'bña'
        '\u00a0\t a b\u3000\n'.trim() == 'a b' && '\u200ba'.trim() == '\u200ba'
        ['aaa'.replace('a', 'ñ'), 'aaa'.replace('a', '', 2), 'aa'.replace('a', 'b', 0)] == ['ñññ', 'a', 'aa']
        'aa'.replace('a', 'b', -1) == 'bb' && 'añ'.replace('', '-') == '-a-ñ-'
        'a,,b,'.split(',') == ['a', '', 'b', ''] && 'a,b,c'.split(',', 2) == ['a', 'b,c'] && ''.split(',') == ['']
        'añb'.split('') == ['a', 'ñ', 'b'] && 'añb'.split('', 2) == ['a', 'ñb'] && 'ab'.split('', 5) == ['a', 'b']
        'a,b'.split(',', 0) == [] && 'ab'.split('', 0) == [] && ''.split('') == [] && 'a,b'.split(',', -1) == ['a', 'b']
        ['a', 'b'].join() == 'ab' && ['a', 'b'].join(', ') == 'a, b' && [].join('-') == ''
        strings.quote('a"\n\\') == r'"a\"\n\\"' && ['a'].all(strings, strings.size() == 1)
        '%s: %d, %.2f, %x, 5%%'.format([['a'], 7, 0.5, 255]) == '[a]: 7, 0.50, ff, 5%'"#,
        "'ab'.charAt(3)
        'ab'.charAt(-1)
        'ab'.substring(3)
        'ab'.substring(2, 1)
        'ab'.substring(0, 3)
        'ab'.indexOf('a', 3)
        'ab'.indexOf('a', -1)
        'ab'.lastIndexOf('a', 3)
        'ab'.lastIndexOf('a', -1)
        'ab'.indexOf(1)
        'ab'.replace('a', 'b', '1')
        'ab'.split('a', 1.0)
        ['a', 1].join()
        [].join(1)
        'ab'.join()
        [1].reverse()
        '%d'.format([])
        '%s'.format([timestamp(0)])",
    );
}

#[test]
fn a_function_pays_for_its_operands_and_its_result() {
    let value = json!({"text": "a".repeat(20_000), "digits": "0".repeat(20_000), "list": vec![""; 100]});
    let steps = |source: &str| {
        let work = WorkBudget::full();
        evaluate(source, &value, &work).map(|_| work.spent())
    };
    for source in [
        "value.text.replace('a', value.text) == ''",
        "value.text.replace('', value.text) == '' || true",
        "value.text.split('').join(value.text) == ''",
    ] {
        assert_eq!(steps(source), Err(OutOfSteps), "{source}");
    }
    for (source, least) in [
        ("value.text.split('')", 20_000 * 200),
        ("value.list.join(value.text)", 2 * 100 * 20_000),
        ("'%s'.format([value.list])", 100 * 20_000),
        ("'%x'.format([value.text])", 100 * 20_000),
        ("timestamp(0).getHours(value.text)", 8 * 20_000),
        ("strings.quote(value.text)", 8 * 20_000),
        ("'a'.indexOf(value.text)", 8 * 20_000),
    ] {
        assert!(steps(source).unwrap() >= least, "{source}");
    }
    for call in [
        "charAt(0)",
        "lowerAscii()",
        "upperAscii()",
        "substring(1)",
        "trim()",
        "reverse()",
        "lastIndexOf('b')",
    ] {
        assert!(steps(&format!("value.text.{call}")).unwrap() >= 8 * 20_000, "{call}");
    }
    for name in ["timestamp", "duration", "double"] {
        assert!(steps(&format!("{name}(value.digits)")).unwrap() >= 8 * 20_000, "{name}");
    }
}

#[test]
fn a_class_has_no_operators() {
    check(
        r"';'.matches('[;|&&]') && '&'.matches('^[&&;]$') && '~'.matches('[<>~~]') && ','.matches('[+--]')
        '['.matches('^[a[]$') && 'x]'.matches('^[a-z&&[^x]]$') && ']'.matches('^[]a]$') && '-'.matches('^[a-]$')
        'b'.matches('^[[:alpha:]-]$') && '-'.matches(r'^[\w-.]$') && 'B'.matches(r'^[\x41-\x{43}]$')
        !'-'.matches('[a-c]') && !'a'.matches('[^a&&b]') && '[a]'.matches(r'^\[a\]$') && '&'.matches(dyn('[a&&b]'))
        'жa'.matches(r'\b{start}a\b{end}') && !'ba'.matches(r'\b{start-half}a')",
        "",
    );
    let pattern = json!(format!("(?i){}", "[\u{1}-\u{10ffff}]".repeat(20)));
    assert_eq!(evaluate("'a'.matches(value)", &pattern, &WorkBudget::full()), Err(OutOfSteps));
}
