//! Compares and orders JSON values and keys.

use std::borrow::Cow;
use std::cmp::Ordering;

use rust_decimal::Decimal;
use serde_json::{Number, Value};

use crate::work::is_large_float;

/// Whether two values are equal. No type is coerced, and numbers compare by value, so `7.0` equals `7`.
pub fn equal(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => order(a, b) == Some(Ordering::Equal),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| equal(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| equal(a, b)))
        }
        _ => a == b,
    }
}

/// Returns the number as an integer if it is whole and fits one, so that `7.0` becomes `7`.
pub fn simplest(number: &Number) -> Number {
    let float = number.as_f64().filter(|float| number.is_f64() && float.fract() == 0.0 && float.abs() < 1e20);
    // A large float stands for the shortest decimal that rounds to it, and not for its exact value.
    let whole = float
        .and_then(|it| if is_large_float(number) { it.to_string().parse().ok() } else { Some(it as i128) });
    whole.and_then(Number::from_i128).unwrap_or_else(|| number.clone())
}

/// Orders two numbers as the decimals that they are written as.
pub fn order(a: &Number, b: &Number) -> Option<Ordering> {
    if let (Some(a), Some(b)) = (a.as_i128(), b.as_i128()) {
        return Some(a.cmp(&b));
    }
    let (x, y) = (a.as_f64()?, b.as_f64()?);
    if x == y && is_large_float(a) != is_large_float(b) {
        return Some(decimal(a)?.cmp(&decimal(b)?));
    }
    x.partial_cmp(&y)
}

/// Returns `None` if a decimal cannot hold the number exactly.
pub fn decimal(number: &Number) -> Option<Decimal> {
    let whole = number.as_i64().map(Decimal::from).or(number.as_u64().map(Decimal::from));
    whole.or_else(|| Decimal::from_str_exact(&number.as_f64()?.to_string()).ok())
}

/// Folds a key as parsers that ignore letter case do. They also take `ſ` for `s`, and the Kelvin sign for
/// `k`.
pub fn fold(key: &str) -> impl Iterator<Item = char> {
    key.chars().map(|c| {
        if c.is_ascii() {
            return c.to_ascii_lowercase();
        }
        let mut upper = c.to_uppercase();
        let single = if upper.len() == 1 { upper.next().unwrap_or(c) } else { c };
        single.to_lowercase().next().unwrap_or(single)
    })
}

pub fn same_folded(a: &str, b: &str) -> bool {
    match (a.as_bytes().first(), b.as_bytes().first()) {
        (Some(x), Some(y)) if (x | y).is_ascii() && !x.eq_ignore_ascii_case(y) => false,
        _ if a.is_ascii() && b.is_ascii() => a.eq_ignore_ascii_case(b),
        _ => fold(a).eq(fold(b)),
    }
}

/// Does what `object.get(key)` does. Comparing a few keys is faster than hashing one.
pub fn member<'a>(object: &'a serde_json::Map<String, Value>, key: &str) -> Option<&'a Value> {
    if object.len() > 8 {
        return object.get(key);
    }
    object.iter().find(|(name, _)| *name == key).map(|(_, value)| value)
}

/// Returns a string, number or boolean as it is written in a URL. A whole number gets no fraction, because
/// `7.0` was checked as `7`.
pub fn scalar_text(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(Cow::Borrowed(text)),
        Value::Number(number) if number.is_f64() => number.as_f64().map(|float| float.to_string().into()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string().into()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::json::canonical;

    #[test]
    fn numbers_compare_by_value_and_nothing_is_coerced() {
        assert!(equal(&json!({"a": [7]}), &json!({"a": [7.0]})));
        assert!(!equal(&json!(7), &json!("7")));
        assert!(!equal(&json!(1), &json!(true)));
        assert!(!equal(&json!(9_007_199_254_740_993_u64), &json!(9_007_199_254_740_992.0)));
        assert!(equal(&json!(10_000_000_000_000_000_000_u64), &json!(1e19)));
        assert_eq!(scalar_text(&json!(7.0)).unwrap(), "7");
    }

    #[test]
    fn values_have_one_canonical_text_exactly_if_they_are_equal() {
        let values = json!([
            7, 7.0, "7", 7.5, 0, -0.0, -7, -7.0, [7], [7.0], {"a": 1, "b": [2]}, {"b": [2.0], "a": 1}, 1e300, 1e19,
            10_000_000_000_000_000_000_u64, 9_007_199_254_740_993_u64, 9_007_199_254_740_992.0, null,
        ]);
        for a in values.as_array().unwrap() {
            for b in values.as_array().unwrap() {
                assert_eq!(canonical(a) == canonical(b), equal(a, b), "{a} and {b}");
            }
        }
    }
}
