//! The decision: gates, matchers, task state and evaluation. It has no I/O and no clock, so the
//! same policy, history, facts, time and call give the same verdict wherever it is called from.

mod approval;
mod budget;
mod call;
mod capture;
mod decide;
pub mod event;
mod extract;
pub mod facts;
mod finding;
mod gate;
pub mod index;
mod matcher;
pub mod meaning;
mod open;
mod prose;
mod provenance;
mod redact;
mod reply;
mod served;
mod settle;
mod task;
#[cfg(test)]
mod tests;
mod ties;
pub mod under;
pub mod vpp;

pub use approval::{ApprovalDecision, ApprovalRequest};
pub use budget::Charge;
pub use call::{Call, ParseError, utf8};
pub use capture::{Captured, capture};
pub use decide::{Case, Decision, decide};
pub use gate::{Enforcement, Gate, GateSet, Reason, Refusal, Verdict, Verdicts};
pub use open::TaskRequest;
pub use redact::{Hidden, REDACTED};
pub use reply::{Delivery, ReplyCounts, ReplyRecord, judge};
pub use served::{Found, Offer, ToolLookup};
pub use settle::{AgentResult, ToolOutcome, reported, settle};
pub use task::{CallCounts, ExecutedCounts, TaskOutcome, TaskProgress, TaskState, TaskStatus, handoff_text};
pub use ties::History;
