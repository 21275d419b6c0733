//! The records of a request for approval, and of a person's answer.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::RememberedValues;
use crate::digest::Digest;
use crate::json::is_zero;
use crate::text::named;

/// How many values in doubt one request lists. Any further ones are not remembered.
pub const MAX_DOUBTS: usize = 100;

/// A call's request for a person's approval.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ApprovalRequest {
    /// A digest of the action and its arguments.
    pub key: Digest,
    /// The digest of the whole call that the person sees, if `key` is another. That is so for a child task, for
    /// a tool with `approval_ignores`, and for a call that starts in a folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<Digest>,
    /// The approver must have all of these roles.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub roles: Vec<String>,
    /// The number of the call that first asked, which gives the approval its id.
    pub n: u64,
    /// What the approver is told. It is empty if the call once needed a person, and no longer does.
    pub why: String,
    pub expires_at: Timestamp,
    /// Only the record of the call that first asked has these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub doubts: Vec<Doubt>,
}

/// A value that nothing but a person can vouch for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Doubt {
    /// The argument that is this value, or holds it.
    pub arg: String,
    /// A digest of the value, its action and its place, under which it can be remembered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
}

/// The earlier call whose result first held a value. It is evidence for a person, and no verdict depends on it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub n: u64,
    pub action: String,
    /// The number of the child task that made the call, or 0 for the root.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub child: usize,
}

named! {
    /// How long an approval vouches for the values that were in doubt.
    enum Remember {
        Task = "task",
        Subject = "subject",
    }
}

named! {
    /// What has become of a request for approval.
    enum ApprovalState {
        Pending = "pending",
        Approved = "approved",
        Denied = "denied",
        Used = "used",
        /// Nobody decided it in time, or its approval was not used in time.
        Expired = "expired",
        /// Its approval was taken back, its call no longer needs a person, or its task takes no more calls.
        Withdrawn = "withdrawn",
    }
}

/// A person's answer to an [`ApprovalRequest`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ApprovalDecision {
    pub n: u64,
    pub key: Digest,
    pub approve: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// Whether the guard checked that name, as it does for an approver who has signed in.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub verified: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remember: Option<Remember>,
    /// What `remember: subject` adds to the subject's ledger, or what a withdrawal takes out of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub for_subject: Option<RememberedValues>,
    /// What the person gave as their reason. The agent is told it after a denial.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Whether this takes back an unused approval or an undecided request. `approve` is then false, and the call may
    /// ask again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub withdrawn: bool,
    /// An approval must be used by this time. A denial lasts as long as the task.
    pub expires_at: Timestamp,
}
