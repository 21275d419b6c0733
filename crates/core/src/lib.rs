//! The decision core of taskgate: policies, matchers, gates, task state and [`Session`].
//!
//! It opens no file or socket, reads no clock and holds no credential, so the same policy, history,
//! facts, time and call give the same verdict wherever it runs.
//!
//! This API is internal and may change in any release. Programs should depend on `taskgate`.

#![expect(missing_docs, reason = "this API is internal, so only what a name does not say is documented")]
#![deny(clippy::disallowed_methods, clippy::disallowed_types)]
#![warn(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::unreachable
)]

mod call;
mod digest;
mod disk;
pub mod event;
mod fact_query;
pub mod facts;
mod fate;
mod gates;
pub mod json;
mod ledger;
mod matchers;
mod no_match;
mod pattern;
pub mod policy;
mod rate;
mod route;
mod session;
mod session_context;
mod shell;
mod sql;
mod state;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
pub mod text;
mod values;
mod verdict;
pub mod vpp;
mod work;
pub mod yaml;

pub use call::{Call, ParseError, utf8};
pub use digest::{Digest, Hasher};
pub use disk::{DeclaredFiles, Disk, DiskFindings, FileSystem, Unreadable};
pub use event::{
    ApprovalDecision, ApprovalRequest, Availability, Charge, Delivery, ReplyCounts, ReplyRecord, TaskStatus,
    ToolLookup,
};
pub use fact_query::{FactQuery, FactScope};
pub use fate::{Fate, FateKind};
pub use gates::{KnownFindings, Objection, Proposal, Question};
pub use ledger::{Ledger, LedgerSource, Ledgers};
pub use matchers::{Check, CheckOutcome, CheckSubject, CheckedMatcher};
pub use rate::RateLimiter;
pub use session::{
    AgentResult, AllowedCall, ApprovalAnswer, BudgetUse, ChildRequest, Decision, DecisionDetails,
    DelegationError, FactsNeeded, Family, Session, SessionError, TaskOutcome, TaskProgress, TaskRequest,
    ToolOutcome,
};
pub use session_context::SessionContext;
pub use state::{ApprovalStatus, CallCounts, ExecutedCounts, KeyStatus, MAX_IDEMPOTENCY_KEYS, TaskState};
pub use values::prose::is_small_word;
pub use values::sites::site_of;
pub use values::{TextType, date_readings};
pub use verdict::{Enforcement, Gate, GateSet, Reason, Refusal, Verdict, Verdicts};
