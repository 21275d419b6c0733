//! A policy's `approvals`: how calls wait for a person.

use std::time::Duration;

use jiff::SignedDuration;

use super::UpstreamRoute;
use crate::text::named;
use crate::yaml::Shape::{ListOf, Of, Words};
use crate::yaml::{FLAG, Syntax, TEXT, entry};

pub struct ApprovalSettings {
    /// How long a call is held open for the decision.
    pub wait: Option<Duration>,
    pub expires: SignedDuration,
    /// How long an approval with `remember: subject` vouches for its values.
    pub remembers_for: SignedDuration,
    pub webhook: Option<UpstreamRoute>,
    /// What the webhook is told of. This is empty if there is no webhook.
    pub webhook_events: Vec<WebhookEvent>,
    /// Whether an MCP client may put a request to its own user, and have the answer count as a decision.
    pub trust_mcp_client_to_approve: bool,
}

named! {
    /// Something that happens to a request for approval, and that the webhook can be told of.
    enum WebhookEvent {
        Requested = "requested",
        Approved = "approved",
        Denied = "denied",
        Withdrawn = "withdrawn",
        Expired = "expired",
    }
}

impl ApprovalSettings {
    pub fn announces(&self, event: WebhookEvent) -> bool {
        self.webhook_events.contains(&event)
    }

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
        entry("webhook", Of(&WEBHOOK), "where approval requests are announced"),
        entry(
            "trust_mcp_client_to_approve",
            FLAG,
            "ask an MCP client's own user, and take the client's word for the answer (default false)",
        ),
    ],
);

pub(super) static WEBHOOK: Syntax = Syntax::new(
    "webhook",
    &[
        entry("upstream", TEXT, "the name of an `http` upstream"),
        entry("request", TEXT, "POST and a path, as in `request: POST /hooks`"),
        entry(
            "secret",
            TEXT,
            "the Standard Webhooks secret that signs each message, as in `${WEBHOOK_SECRET}`",
        ),
        entry(
            "events",
            ListOf(&Words(&["requested", "approved", "denied", "withdrawn", "expired"])),
            "what is announced (default: only `requested`)",
        ),
    ],
);
