//! Shares the guard's memory and threads among tasks, so that what one task sends costs only that task.
//!
//! Each request holds a [`Lease`] on its task's [`TaskShare`] of the [`MemoryBudget`]. The lease lasts until the
//! request's work has ended, and is also how that work moves off the I/O threads.

pub(crate) mod estimate;
mod lease;
mod memory;
mod workers;

pub(crate) use lease::Lease;
pub(crate) use memory::{DEFAULT_MEMORY, MemoryBudget, Overload, TaskShare};
pub(crate) use workers::drive;
