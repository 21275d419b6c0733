//! CEL's timestamps and durations, with their comparison and arithmetic.
//!
//! The `cel` crate has its own, but they need a second date library that reads the clock and is slow to build.

mod accessors;
mod text;

use std::any::Any;
use std::cmp::Ordering;
use std::ops::RangeInclusive;

use cel::common::traits::{Adder, Comparer, Subtractor};
use cel::common::types::{CelInt, CelString, DURATION_TYPE, TIMESTAMP_TYPE, Type};
use cel::common::value::{CowVal, StaticVal, Val};
use cel::{DeclarationError, Env, ExecutionError};

use self::accessors::{ACCESSORS, time_zone};
use super::CelValue;
use super::runtime::{Failure, Function, Outcome, function, text};
use crate::work::{Price, WorkBudget};

/// The lengths of time are all in nanoseconds.
const MILLISECOND: i64 = 1_000_000;
const SECOND: i64 = 1_000 * MILLISECOND;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
/// From the start of the year 1 to the end of the year 9999.
const TIMESTAMP_SECONDS: RangeInclusive<i64> = -62_135_596_800..=253_402_300_799;

const PARSE_PRICE: Price = Price::new(300, 30, 0);

/// The nanoseconds since the start of 1970 in UTC. The range is a day longer than that of [`jiff::Timestamp`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Timestamp(i128);

/// A number of nanoseconds. CEL limits it to 64 bits, which is about 292 years.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Duration(i64);

pub fn timestamp_to_cel(time: jiff::Timestamp) -> CelValue<'static> {
    Box::new(Timestamp(time.as_nanosecond()))
}

impl Timestamp {
    /// Returns `None` if the time is out of range.
    fn new(nanoseconds: i128) -> Option<Self> {
        let seconds = i64::try_from(nanoseconds.div_euclid(SECOND.into())).ok()?;
        TIMESTAMP_SECONDS.contains(&seconds).then_some(Self(nanoseconds))
    }

    fn seconds(self) -> i64 {
        self.0.div_euclid(SECOND.into()) as i64
    }

    fn nanoseconds_past_second(self) -> i64 {
        self.0.rem_euclid(SECOND.into()) as i64
    }

    fn plus(self, other: &dyn Val) -> Option<CowVal<'static, 'static>> {
        Self::new(self.0 + i128::from(other.downcast_ref::<Duration>()?.0)).map(CowVal::owned)
    }

    fn minus(self, other: &dyn Val) -> Option<CowVal<'static, 'static>> {
        match other.downcast_ref::<Self>() {
            Some(other) => i64::try_from(self.0 - other.0).ok().map(Duration).map(CowVal::owned),
            None => Self::new(self.0 - i128::from(other.downcast_ref::<Duration>()?.0)).map(CowVal::owned),
        }
    }
}

impl Duration {
    fn plus(self, other: &dyn Val) -> Option<CowVal<'static, 'static>> {
        match other.downcast_ref::<Timestamp>() {
            Some(time) => time.plus(&self),
            None => self.0.checked_add(other.downcast_ref::<Self>()?.0).map(Self).map(CowVal::owned),
        }
    }

    fn minus(self, other: &dyn Val) -> Option<CowVal<'static, 'static>> {
        self.0.checked_sub(other.downcast_ref::<Self>()?.0).map(Self).map(CowVal::owned)
    }
}

/// Makes a type that has `plus`, `minus` and an order into a value of the interpreter.
macro_rules! cel_value {
    ($name:ident, $cel_type:ident) => {
        impl StaticVal for $name {}

        impl Val for $name {
            fn get_type(&self) -> &Type {
                Self::cel_type()
            }

            fn cel_type() -> &'static Type {
                static TYPE: Type = $cel_type;
                &TYPE
            }

            fn as_adder<'b, 'v>(&'b self) -> Option<&'b (dyn Adder + 'v)>
            where
                Self: 'v,
            {
                Some(self)
            }

            fn as_subtractor<'b, 'v>(&'b self) -> Option<&'b (dyn Subtractor + 'v)>
            where
                Self: 'v,
            {
                Some(self)
            }

            fn as_comparer(&self) -> Option<&dyn Comparer> {
                Some(self)
            }

            fn equals(&self, other: &dyn Val) -> bool {
                other.downcast_ref::<Self>() == Some(self)
            }

            fn clone_as_boxed<'v>(&self) -> CelValue<'v>
            where
                Self: 'v,
            {
                Box::new(*self)
            }

            fn as_any(&self) -> Option<&dyn Any> {
                Some(self)
            }
        }

        impl Adder for $name {
            fn add<'b, 'v>(&'b self, other: &(dyn Val + 'v)) -> Result<CowVal<'b, 'v>, ExecutionError>
            where
                Self: 'v,
            {
                Ok(self.plus(other).ok_or(Failure)?)
            }
        }

        impl Subtractor for $name {
            fn sub<'b, 'v>(&'b self, other: &(dyn Val + 'v)) -> Result<CowVal<'b, 'v>, ExecutionError>
            where
                Self: 'v,
            {
                Ok(self.minus(other).ok_or(Failure)?)
            }
        }

        impl Comparer for $name {
            fn compare(&self, other: &dyn Val) -> Result<Ordering, ExecutionError> {
                Ok(self.cmp(other.downcast_ref::<Self>().ok_or(Failure)?))
            }
        }
    };
}

cel_value!(Timestamp, TIMESTAMP_TYPE);
cel_value!(Duration, DURATION_TYPE);

/// Adds the two types to the interpreter, and lets its `int` and `string` take them.
pub(super) fn declare(env: &mut Env) -> Result<(), DeclarationError> {
    fn operand<T: StaticVal + Copy>(operands: &[CowVal]) -> Result<T, Failure> {
        operands.first().and_then(|it| it.downcast_ref::<T>()).copied().ok_or(Failure)
    }

    env.add_type(TIMESTAMP_TYPE)?;
    env.add_type(DURATION_TYPE)?;
    env.add_overload("int", "timestamp_to_int64", vec![TIMESTAMP_TYPE], |operands| {
        Ok(CowVal::owned(CelInt::from(operand::<Timestamp>(&operands)?.seconds())))
    })?;
    env.add_overload("string", "timestamp_to_string", vec![TIMESTAMP_TYPE], |operands| {
        Ok(CowVal::owned(CelString::from(operand::<Timestamp>(&operands)?.to_text().ok_or(Failure)?)))
    })?;
    env.add_overload("string", "duration_to_string", vec![DURATION_TYPE], |operands| {
        Ok(CowVal::owned(CelString::from(operand::<Duration>(&operands)?.to_text())))
    })
}

pub(super) fn functions() -> impl Iterator<Item = (&'static str, Function)> {
    let accessors = ACCESSORS.iter().map(|accessor| {
        (accessor.name, function(move |value, rest, work| accessor.read(&*value, rest.first(), work)))
    });
    [("timestamp", function(timestamp)), ("duration", function(duration))].into_iter().chain(accessors)
}

/// If a function is sure to fail on this last operand, says what the operand should be.
pub(super) fn expected_instead_of(function: &str, literal: &str) -> Option<&'static str> {
    match function {
        "timestamp" if Timestamp::parse(literal).is_none() => {
            Some("a time with its offset, such as `2026-03-25T17:30:00Z`")
        }
        "duration" if Duration::parse(literal).is_none() => {
            Some("a duration of up to 292 years in `h`, `m`, `s`, `ms`, `us` or `ns`, such as `1h30m`")
        }
        _ if ACCESSORS.iter().any(|it| it.name == function) && time_zone(literal).is_none() => {
            Some("a time zone, such as `UTC`, `Europe/Oslo` or `+05:30`")
        }
        _ => None,
    }
}

fn timestamp<'b, 'v>(value: CowVal<'b, 'v>, _: &[CowVal<'b, 'v>], work: &WorkBudget) -> Outcome<'b, 'v> {
    let time = if let Some(seconds) = value.downcast_ref::<CelInt>() {
        Timestamp::new(i128::from(*seconds.inner()) * i128::from(SECOND))
    } else if let Ok(text) = text(&*value) {
        work.spend_on_text(text, PARSE_PRICE)?;
        Timestamp::parse(text)
    } else {
        value.downcast_ref::<Timestamp>().copied()
    };
    time.map(CowVal::owned).ok_or(Failure)
}

fn duration<'b, 'v>(value: CowVal<'b, 'v>, _: &[CowVal<'b, 'v>], work: &WorkBudget) -> Outcome<'b, 'v> {
    let duration = if let Ok(text) = text(&*value) {
        work.spend_on_text(text, PARSE_PRICE)?;
        Duration::parse(text)
    } else {
        value.downcast_ref::<Duration>().copied()
    };
    duration.map(CowVal::owned).ok_or(Failure)
}
