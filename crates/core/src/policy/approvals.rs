//! A policy's `approvals`: how calls wait for a person.

use std::time::Duration;

use jiff::SignedDuration;

use super::UpstreamRoute;
use crate::yaml::Shape::Of;
use crate::yaml::{Syntax, TEXT, entry};

pub struct ApprovalSettings {
    /// How long a call is held open for the decision.
    pub wait: Option<Duration>,
    pub expires: SignedDuration,
    /// How long an approval with `remember: subject` vouches for its values.
    pub remembers_for: SignedDuration,
    pub webhook: Option<UpstreamRoute>,
}

impl ApprovalSettings {
    pub fn expiry(&self, from: jiff::Timestamp) -> jiff::Timestamp {
        from.checked_add(self.expires).unwrap_or(jiff::Timestamp::MAX)
    }
}

pub(super) static APPROVALS: Syntax = Syntax::new(
    "approvals setting",
    &[
        entry("wait", TEXT, "how long a call is held open for the decision (default: not at all)"),
        entry(
            "expires",
            TEXT,
            "how long a call waits for a person, and an approval for its use (default 1h)",
        ),
        entry("remember_for", TEXT, "how long `remember: subject` vouches for a value (default 30d)"),
        entry("webhook", Of(&WEBHOOK), "where a new approval is announced"),
    ],
);

pub(super) static WEBHOOK: Syntax = Syntax::new(
    "webhook",
    &[
        entry("upstream", TEXT, "the name of an `http` upstream"),
        entry("request", TEXT, "POST and a path, as in `request: POST /hooks`"),
    ],
);
