//! The work budget, which bounds the CPU time and the memory that one decision can take.
//!
//! It counts steps and not time, so a replay reaches the same verdict. Each piece of work is paid for before
//! it is done. Its price is about the nanoseconds that its slowest input takes in a release build, and at
//! least two steps for each byte that it keeps in memory. The fuzz target `slow` looks for prices that are
//! too low.

use std::cell::Cell;

use serde_json::{Number, Value};

/// The steps that one call may take.
pub const MAX_STEPS: u64 = 120_000_000;
/// The steps that a quick try may take.
const QUICK_STEPS: u64 = 200_000;

pub struct WorkBudget {
    limit: Cell<u64>,
    spent: Cell<u64>,
    /// How many payments have failed.
    failures: Cell<u64>,
    is_quick: bool,
}

/// The work was not done, because the budget does not cover it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfSteps;

pub type WorkResult<T = ()> = Result<T, OutOfSteps>;

/// What an operation costs on a text, or on every part of a JSON value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Price {
    /// The steps for each text, number, list, object or key.
    pub each: u64,
    /// The steps for each byte of text. With none, four bytes still cost one step.
    pub byte: u64,
    /// The further steps for each byte that is not ASCII.
    pub non_ascii_byte: u64,
}

impl Price {
    /// Walking through a value, or comparing it.
    pub const READ: Self = Self::new(10, 0, 0);
    pub const COPY: Self = Self::new(150, 2, 0);
    /// Writing a value's canonical text into a digest.
    pub const DIGEST: Self = Self::new(100, 4, 0);

    pub const fn new(each: u64, byte: u64, non_ascii_byte: u64) -> Self {
        Self { each, byte, non_ascii_byte }
    }
}

impl WorkBudget {
    pub const fn new(limit: u64) -> Self {
        Self { limit: Cell::new(limit), spent: Cell::new(0), failures: Cell::new(0), is_quick: false }
    }

    pub const fn full() -> Self {
        Self::new(MAX_STEPS)
    }

    pub const fn quick() -> Self {
        Self { is_quick: true, ..Self::new(QUICK_STEPS) }
    }

    /// Pays for work that is about to be done. Once this has failed, it fails for any further work.
    #[inline]
    pub fn spend(&self, steps: u64) -> WorkResult {
        let spent = self.spent.get().saturating_add(steps);
        self.spent.set(spent);
        if spent > self.limit.get() {
            self.failures.set(self.failures.get() + 1);
            return Err(OutOfSteps);
        }
        Ok(())
    }

    #[inline]
    pub fn spend_each(&self, count: usize, steps: u64) -> WorkResult {
        self.spend(steps.saturating_mul(count as u64))
    }

    #[inline]
    pub fn spend_on_text(&self, text: &str, price: Price) -> WorkResult {
        let bytes = text.len() as u64;
        self.spend(price.byte.saturating_mul(bytes).saturating_add(price.each + bytes / 4))?;
        if price.non_ascii_byte == 0 || text.is_ascii() {
            return Ok(());
        }
        self.spend_each(text.bytes().filter(|byte| !byte.is_ascii()).count(), price.non_ascii_byte)
    }

    /// This is for work that is done once for many calls. Whether it is still to be done differs from one process to
    /// another, so it must not change a verdict. It only makes a quick try give up.
    pub fn spend_if_quick(&self, text: &str, price: Price) -> WorkResult {
        if self.is_quick { self.spend_on_text(text, price) } else { Ok(()) }
    }

    #[inline]
    pub fn spend_on_value(&self, value: &Value, price: Price) -> WorkResult {
        match value {
            Value::String(text) => self.spend_on_text(text, price),
            Value::Array(_) | Value::Object(_) => self.spend_on_parts(value, price),
            // Comparing such a float with an integer goes through its decimal digits.
            Value::Number(number) if is_large_float(number) => self.spend(price.each + 400),
            _ => self.spend(price.each),
        }
    }

    fn spend_on_parts(&self, value: &Value, price: Price) -> WorkResult {
        self.spend(price.each)?;
        // A key is hashed whenever it is looked up.
        let key_price = Price::new(price.each + 20, price.byte.max(1), 0);
        match value {
            Value::Array(items) => items.iter().try_for_each(|item| self.spend_on_value(item, price)),
            Value::Object(fields) => fields.iter().try_for_each(|(key, field)| {
                self.spend_on_text(key, key_price).and_then(|()| self.spend_on_value(field, price))
            }),
            _ => Ok(()),
        }
    }

    /// The steps that have been paid, which are all of them if the budget has run out.
    pub fn spent(&self) -> u64 {
        self.spent.get().min(self.limit.get())
    }

    pub fn left(&self) -> u64 {
        self.limit.get() - self.spent()
    }

    pub fn has_run_out(&self) -> bool {
        self.spent.get() > self.limit.get()
    }

    /// Starts again with so many steps.
    pub fn reset(&self, limit: u64) {
        self.limit.set(limit);
        self.spent.set(0);
    }

    /// Pays what another budget has paid, and runs out if that one has. It was given the steps [left](Self::left).
    pub fn take_over(&self, other: &Self) -> WorkResult {
        self.spend(other.spent.get())
    }

    /// Runs `work`, and fails if any part of it could not be paid for, even if it went on without that part.
    pub fn all_or_nothing<T>(&self, work: impl FnOnce() -> T) -> WorkResult<T> {
        let before = self.failures.get();
        let output = work();
        if self.failures.get() == before { Ok(output) } else { Err(OutOfSteps) }
    }

    /// Runs `work` at double its price, because the same work is done once more for this call.
    pub fn at_double_price<T>(&self, work: impl FnOnce() -> T) -> T {
        let (limit, before) = (self.limit.get(), self.spent.get());
        self.limit.set(self.spent() + self.left() / 2);
        let output = work();
        self.limit.set(limit);
        self.spent.set(self.spent.get().saturating_add(self.spent.get() - before));
        output
    }
}

/// Whether this is a float of at least 2^53, from where on different integers share one float.
#[inline]
pub fn is_large_float(number: &Number) -> bool {
    number.is_f64() && number.as_f64().is_some_and(|float| float.abs() >= 9_007_199_254_740_992.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_that_has_run_out_pays_for_nothing_more() {
        let work = WorkBudget::new(10);
        assert_eq!(
            [work.spend(10), work.spend(1), work.spend(0)],
            [Ok(()), Err(OutOfSteps), Err(OutOfSteps)]
        );
        assert_eq!(work.all_or_nothing(|| work.spend(1).is_ok()), Err(OutOfSteps));
        assert_eq!(work.all_or_nothing(|| "free"), Ok("free"));
    }

    #[test]
    fn work_that_is_done_twice_gets_half_of_the_steps() {
        for limit in [10, 11] {
            let work = WorkBudget::new(limit);
            assert_eq!(work.at_double_price(|| work.spend(5)), Ok(()));
            assert_eq!(work.spent(), 10);
            let work = WorkBudget::new(limit);
            assert_eq!(work.at_double_price(|| work.spend(6)), Err(OutOfSteps));
            assert!(work.has_run_out());
        }
    }
}
