//! Reads numbers as spreadsheets and accountants write them.

use std::net::Ipv4Addr;

use serde_json::Value;

pub(super) const CURRENCIES: [char; 5] = ['$', '€', '£', '¥', '₹'];

/// Returns what `cell` means with a decimal point, and with a decimal comma.
pub(super) fn number_readings(cell: &str, declared: bool) -> [Option<Value>; 2] {
    // Full-width forms mirror ASCII. NFKC would map them too, but also turn 10² into 102.
    let narrow = |c: char| match c {
        '！'..='～' => char::from_u32(u32::from(c) - 0xfee0).unwrap_or(c),
        _ => c,
    };
    let mut cell: String = cell.chars().map(narrow).collect();
    // The currency stands on either side of a sign, but never between digits.
    if let Some((before, after)) = cell.split_once(CURRENCIES)
        && !(before.contains(char::is_numeric) && after.contains(char::is_numeric))
    {
        cell = [before.trim(), after.trim()].concat();
    }
    [('.', ','), (',', '.')].map(|(mark, group)| number(&cell, mark, group, declared))
}

/// Reads a cell that has only digits, a sign and a decimal point, and no leading zero.
pub(in crate::upstream::facts) fn plain_number(cell: &str) -> Option<Value> {
    let is_plain = cell.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    is_plain.then(|| number(cell, '.', ',', false))?
}

/// Reads a number exactly or not at all. Forms that are as often codes or phone numbers (`007`, `+49`,
/// `555 123 456`, `12E3`) count only in a `declared` column.
fn number(cell: &str, mark: char, group: char, declared: bool) -> Option<Value> {
    let negated = (cell.strip_prefix(['-', '\u{2212}']))
        .or_else(|| cell.strip_suffix('-'))
        .or_else(|| cell.strip_prefix('(')?.strip_suffix(')'));
    let unsigned = negated.or_else(|| cell.strip_prefix('+').filter(|_| declared)).unwrap_or(cell);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "+0"));
    let (whole, fraction) = mantissa.split_once(mark).unwrap_or((mantissa, "0"));
    let padded = whole.len() > 1 && whole.starts_with('0');
    let bare = !mantissa.contains(mark) && (whole.contains(' ') || !exponent.starts_with(['+', '-']));
    if !declared && (padded || bare || cell.parse::<Ipv4Addr>().is_ok()) {
        return None;
    }
    let gap = whole.chars().find(|c| *c == group || " \u{a0}\u{2009}\u{202f}'’".contains(*c));
    let groups: Vec<_> = whole.split(gap.unwrap_or(group)).collect();
    let grouped = match groups[..] {
        [_] => true,
        [first, ref rest @ ..] => {
            (1..=3).contains(&first.len()) && !padded && rest.iter().all(|g| g.len() == 3)
        }
        [] => false,
    };
    let digits = groups.concat() + fraction;
    if !grouped || fraction.is_empty() || mantissa.is_empty() || !digits.bytes().all(|b| b.is_ascii_digit()) {
        return None;
    }
    let sign = if negated.is_some() { "-" } else { "" };
    let plain =
        rust_decimal::Decimal::from_str_exact(&format!("{sign}0{}.{fraction}", groups.concat())).ok()?;
    let exponent = exponent.parse::<i8>().ok()?;
    let exact = rust_decimal::Decimal::from_scientific(&format!("{}e{exponent}", plain.normalize())).ok()?;
    let exact = exact.normalize().to_string();
    if exact.contains('.') {
        exact.parse::<f64>().ok().filter(|float| float.to_string() == exact).map(Value::from)
    } else {
        exact.parse::<i64>().map(Value::from).or_else(|_| exact.parse::<u64>().map(Value::from)).ok()
    }
}
