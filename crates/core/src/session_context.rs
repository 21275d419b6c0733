//! The inputs that every step of a session takes from its caller.

use jiff::Timestamp;

use crate::digest::Digest;
use crate::policy::Policy;
use crate::verdict::Enforcement;

/// What a step depends on, apart from the task. The policy may differ from step to step, after a reload.
#[derive(Clone, Copy)]
pub struct SessionContext<'p> {
    pub policy: &'p Policy,
    pub enforcement: Enforcement,
    pub now: Timestamp,
    /// Whether to give up on a call with [`NeedsMoreWork`](crate::SessionError::NeedsMoreWork) after about 200 microseconds' worth of
    /// steps. A quick try that ends in a decision gives exactly the decision of a full one.
    pub quick: bool,
    /// The key of the hashes in the index of origins. An index that was made under another key finds nothing.
    pub origin_key: Digest,
    /// Whether a decision also lists its [checks](crate::Decision::checks). That changes no verdict.
    pub logs_checks: bool,
}

impl<'p> SessionContext<'p> {
    /// A context in which every gate is enforced.
    pub fn new(policy: &'p Policy, now: Timestamp) -> Self {
        Self {
            policy,
            enforcement: Enforcement::default(),
            now,
            quick: false,
            origin_key: Digest::default(),
            logs_checks: false,
        }
    }
}
