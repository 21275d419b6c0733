//! What events change in the named ledgers, which several tasks share.

use jiff::Timestamp;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use crate::digest::Digest;

/// An amount that a call adds to a ledger.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LedgerCharge {
    /// The ledger's name, which is a digest of what it counts and for whom.
    pub ledger: Digest,
    pub at: Timestamp,
    #[serde(with = "rust_decimal::serde::str")]
    pub amount: Decimal,
    /// The windows over which the policy adds this ledger up, in milliseconds and from the shortest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub windows: Vec<i64>,
    /// Whether the policy also has a limit with no window.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub forever: bool,
}

/// A ledger's total as a decision found it. Other tasks made that total, so a replay takes it as an input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LedgerReading {
    pub ledger: Digest,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<i64>,
    #[serde(with = "rust_decimal::serde::str")]
    pub total: Decimal,
}

/// The values that an approver vouches for in all of a subject's tasks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RememberedValues {
    pub ledger: Digest,
    /// The [keys](super::Doubt::key) of the values.
    pub keys: Vec<Digest>,
    pub until: Timestamp,
}

#[derive(Clone, Copy)]
pub enum LedgerChange<'a> {
    Charge(&'a LedgerCharge),
    Refund(&'a LedgerCharge),
    Remember(&'a RememberedValues),
    Forget(&'a RememberedValues),
}

impl LedgerChange<'_> {
    pub fn ledger(self) -> Digest {
        match self {
            Self::Charge(charge) | Self::Refund(charge) => charge.ledger,
            Self::Remember(values) | Self::Forget(values) => values.ledger,
        }
    }
}
