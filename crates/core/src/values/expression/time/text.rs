//! Reads and writes timestamps and durations as text.

use jiff::SignedDuration;
use jiff::civil::{self, DateTime};

use super::{Duration, HOUR, MILLISECOND, MINUTE, SECOND, Timestamp};

const EPOCH: DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);

impl Timestamp {
    /// Reads RFC 3339 and nothing else, although `jiff` would take many other forms. There are no leap seconds.
    pub(super) fn parse(text: &str) -> Option<Self> {
        const SHAPE: &[u8] = b"0000-00-00T00:00:00";
        let (clock, rest) = text.split_at_checked(SHAPE.len())?;
        let fits = |(byte, shape): (u8, &u8)| match shape {
            b'0' => byte.is_ascii_digit(),
            _ => byte.eq_ignore_ascii_case(shape),
        };
        if !clock.bytes().zip(SHAPE).all(fits) || clock.ends_with("60") {
            return None;
        }
        let (fraction, zone) = match rest.strip_prefix('.') {
            Some(rest) => Some(split_digits(rest)).filter(|(fraction, _)| !fraction.is_empty())?,
            None => ("", rest),
        };
        let offset = match zone {
            "Z" | "z" => 0,
            _ => offset_seconds(zone).filter(|_| zone.starts_with(['+', '-']))?,
        };
        let local = clock.parse::<DateTime>().ok()?.duration_since(EPOCH).as_nanos();
        Self::new(local + i128::from(fraction_of(SECOND, fraction) - i64::from(offset) * SECOND))
    }

    pub(super) fn to_text(self) -> Option<String> {
        let clock = EPOCH.checked_add(SignedDuration::from_secs(self.seconds())).ok()?;
        Some(format!("{clock}{}Z", decimals(self.nanoseconds_past_second())))
    }
}

impl Duration {
    /// Reads a sum of numbers with units, such as `1h30m` or `-1.5s`. The sign applies to the whole sum.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
        if rest == "0" {
            return Some(Self(0));
        }
        let mut sum = 0_i128;
        loop {
            let (whole, after_whole) = split_digits(rest);
            let (fraction, after_number) =
                after_whole.strip_prefix('.').map_or(("", after_whole), split_digits);
            if whole.is_empty() && fraction.is_empty() {
                return None;
            }
            let next_number = after_number.find(|c: char| c.is_ascii_digit() || c == '.');
            let (unit, after_unit) = after_number.split_at(next_number.unwrap_or(after_number.len()));
            let unit = match unit {
                "h" => HOUR,
                "m" => MINUTE,
                "s" => SECOND,
                "ms" => MILLISECOND,
                "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
                "ns" => 1,
                _ => return None,
            };
            let whole: u64 = if whole.is_empty() { 0 } else { whole.parse().ok()? };
            sum = sum.checked_add(
                i128::from(whole) * i128::from(unit) + i128::from(fraction_of(unit, fraction)),
            )?;
            rest = after_unit;
            if rest.is_empty() {
                return i64::try_from(if text.starts_with('-') { -sum } else { sum }).ok().map(Self);
            }
        }
    }

    pub(super) fn to_text(self) -> String {
        let sign = if self.0 < 0 { "-" } else { "" };
        format!("{sign}{}{}s", (self.0 / SECOND).abs(), decimals((self.0 % SECOND).abs()))
    }
}

/// Reads an offset from UTC, such as `-02:30`. Without a sign, it is ahead of UTC.
pub(super) fn offset_seconds(text: &str) -> Option<i32> {
    let (hours, minutes) = text.strip_prefix(['+', '-']).unwrap_or(text).split_once(':')?;
    let below = |limit: i32, digits: &str| {
        let is_two_digits = digits.len() == 2 && digits.bytes().all(|byte| byte.is_ascii_digit());
        digits.parse::<i32>().ok().filter(|number| is_two_digits && *number < limit)
    };
    let seconds = 3_600 * below(24, hours)? + 60 * below(60, minutes)?;
    Some(if text.starts_with('-') { -seconds } else { seconds })
}

/// Splits a text after its leading digits.
fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// Multiplies `unit` by the fraction that has these digits after its point, and rounds down.
fn fraction_of(unit: i64, digits: &str) -> i64 {
    digits.bytes().rev().fold(0, |carried, digit| (carried + unit * i64::from(digit - b'0')) / 10)
}

/// Writes a part of a second with its point and no trailing zeros, or nothing if it is zero.
fn decimals(nanoseconds: i64) -> String {
    format!(".{nanoseconds:09}").trim_end_matches('0').trim_end_matches('.').to_owned()
}
