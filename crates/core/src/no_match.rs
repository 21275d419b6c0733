//! The ways in which the check of one value can fail.

use crate::verdict::{Reason, Verdict};
use crate::work::OutOfSteps;

/// Why a value did not match.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoMatch {
    /// The value was checked, and is not what the matcher asks for.
    Differs,
    /// The value could not be checked. The verdict says why.
    Unchecked(Verdict),
    /// The rule itself failed, as an expression can.
    Broken,
    /// The value matches if a person agrees, which is for the `approval` gate to find out.
    Ask,
}

impl NoMatch {
    /// An input that the check needs is unknown.
    pub const UNDECIDED: Self = Self::Unchecked(Verdict::Undecided);
    /// The call's work budget has run out.
    pub const TOO_LARGE: Self = Self::Unchecked(Verdict::Refuse(Reason::TooLarge));
}

impl From<OutOfSteps> for NoMatch {
    fn from(_: OutOfSteps) -> Self {
        Self::TOO_LARGE
    }
}
