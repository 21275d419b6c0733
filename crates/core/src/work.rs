//! The work budget, which bounds the CPU time and the memory that one decision can take.
//!
//! It counts steps and not time, so a replay reaches the same verdict. Each piece of work is paid for before
//! it is done, at a price that makes a step at most about a nanosecond in a release build.

use std::cell::Cell;

/// The steps that one call may take.
pub const MAX_STEPS: u64 = 1 << 32;
/// The steps that a quick try may take.
const QUICK_STEPS: u64 = 200_000;

pub struct WorkBudget {
    limit: u64,
    spent: Cell<u64>,
    refusals: Cell<u64>,
}

/// The work was not done, because the budget does not cover it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfSteps;

pub type WorkResult<T = ()> = Result<T, OutOfSteps>;

impl WorkBudget {
    pub fn new(limit: u64) -> Self {
        Self { limit, spent: Cell::new(0), refusals: Cell::new(0) }
    }

    pub fn full() -> Self {
        Self::new(MAX_STEPS)
    }

    pub fn quick() -> Self {
        Self::new(QUICK_STEPS)
    }

    /// Pays for work that is about to be done. Once this has failed, it fails for any further work.
    #[inline]
    pub fn spend(&self, steps: u64) -> WorkResult {
        let spent = self.spent.get().saturating_add(steps);
        self.spent.set(spent);
        if spent > self.limit {
            self.refusals.set(self.refusals.get() + 1);
            return Err(OutOfSteps);
        }
        Ok(())
    }

    pub fn has_run_out(&self) -> bool {
        self.spent.get() > self.limit
    }

    /// Runs `work`, and fails if any part of it could not be paid for, even if it went on without that part.
    pub fn all_or_nothing<T>(&self, work: impl FnOnce() -> T) -> WorkResult<T> {
        let before = self.refusals.get();
        let output = work();
        if self.refusals.get() == before { Ok(output) } else { Err(OutOfSteps) }
    }
}
