//! Recognizes values that a spreadsheet program damaged when it saved them.

use jiff::ToSpan;
use jiff::civil::{Date, date};

/// The serial numbers of the dates from 1927 to 2099. All of them have five digits.
const SERIALS: std::ops::RangeInclusive<i32> = 10_000..=73_050;
const DATE_WORDS: [&str; 12] = [
    "date",
    "datum",
    "fecha",
    "day",
    "dob",
    "birthday",
    "birthdate",
    "born",
    "deadline",
    "expires",
    "expiry",
    "expiration",
];
const NUMBER_WORDS: [&str; 20] = [
    "amount", "balance", "budget", "code", "cost", "count", "fee", "id", "limit", "no", "number", "paid",
    "price", "qty", "quantity", "rate", "salary", "sku", "total", "zip",
];

/// What a column's name suggests that it holds.
#[derive(PartialEq)]
pub(super) enum ColumnHint {
    Dates,
    Numbers,
    Nothing,
}

/// Looks at the words of a name such as `due_date`, `Unit Price` or `orderId`.
pub(super) fn hint_in_name(name: &str) -> ColumnHint {
    let mut spaced = String::new();
    for (previous, c) in [' '].into_iter().chain(name.chars()).zip(name.chars()) {
        spaced.extend((previous.is_lowercase() && c.is_uppercase()).then_some(' '));
        spaced.extend(c.to_lowercase());
    }
    let has = |words: &[&str]| spaced.split(|c: char| !c.is_alphabetic()).any(|word| words.contains(&word));
    match (has(&DATE_WORDS), has(&NUMBER_WORDS)) {
        (true, false) => ColumnHint::Dates,
        (false, true) => ColumnHint::Numbers,
        _ => ColumnHint::Nothing,
    }
}

/// Returns the date that a serial number such as `46106` usually stands for. A fraction is a time of day.
/// Some workbooks count from 1904, and the file does not say so. The result is therefore only for messages.
pub(super) fn serial_date(cell: &str) -> Option<Date> {
    let (days, time) = cell.split_once(['.', ',']).unwrap_or((cell, ""));
    let is_plain = days.len() == 5 && time.bytes().all(|byte| byte.is_ascii_digit());
    let days = days.parse().ok().filter(|days| is_plain && SERIALS.contains(days))?;
    date(1899, 12, 30).checked_add(days.days()).ok()
}

/// Whether a cell is a number of twelve or more digits that has lost its last ones, as in `4.11111E+15`.
pub(super) fn is_rounded(cell: &str) -> bool {
    shown_digits(cell).is_some()
}

/// Returns how many digits are left of a number that [`is_rounded`].
pub(super) fn shown_digits(cell: &str) -> Option<usize> {
    let (mantissa, exponent) = cell.split_once(['e', 'E'])?;
    let (whole, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
    let is_number = whole.len() == 1 && whole.bytes().chain(fraction.bytes()).all(|it| it.is_ascii_digit());
    // With neither a fraction nor a sign, as in `1E23`, it is as likely to be a code.
    let is_notation = !fraction.is_empty() || exponent.starts_with('+');
    let exponent = exponent.parse::<usize>().ok().filter(|it| (11..100).contains(it))?;
    (is_number && is_notation && fraction.len() < exponent).then_some(1 + fraction.len())
}

/// A spreadsheet keeps 15 digits of a number and writes zeros for the rest. One cell may end in a zero by
/// chance, so this returns the first of the longer numbers only if there are several and all of them do.
pub(super) fn zero_filled<'a>(cells: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let long: Vec<_> = cells.filter(|it| it.len() > 15 && it.bytes().all(|it| it.is_ascii_digit())).collect();
    let is_filled = |cell: &&str| cell.bytes().skip(15).all(|digit| digit == b'0');
    long.first().copied().filter(|_| long.len() > 1 && long.iter().all(is_filled))
}
