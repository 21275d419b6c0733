//! The decision: gates, matchers, task state and evaluation. It has no I/O and no clock, so the
//! same policy, history, facts, time and call give the same verdict wherever it is called from.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod approval;
mod budget;
mod call;
mod capture;
mod decide;
pub(crate) mod event;
mod extract;
pub(crate) mod facts;
mod finding;
mod gate;
pub(crate) mod index;
mod matcher;
pub(crate) mod meaning;
mod open;
mod prose;
mod provenance;
mod redact;
mod reply;
mod served;
mod settle;
mod task;
#[cfg(test)]
pub(crate) mod tests;
mod ties;
pub(crate) mod under;
pub(crate) mod vpp;

pub(crate) use approval::{Need, Ruling};
pub(crate) use budget::Charge;
pub(crate) use call::{Call, Unparsed, utf8};
pub(crate) use capture::{Captured, capture};
pub(crate) use decide::{Case, Decision, decide};
pub(crate) use gate::{Enforcement, Gate, GateSet, Reason, Refusal, Verdict, Verdicts};
pub(crate) use open::TaskRequest;
pub(crate) use redact::{Hidden, REDACTED};
pub(crate) use reply::{Delivery, Replied, Replies, judge};
pub(crate) use served::{Found, Offer, Served};
pub(crate) use settle::reported;
pub(crate) use settle::{Heard, Release, settle};
pub(crate) use task::{Calls, Executed, Outcome, Standing, Status, TaskState, handoff_text};
pub(crate) use ties::History;
