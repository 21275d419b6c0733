//! What an MCP server's own list says of a call. Like a fact, it is read before the decision and
//! recorded with it.

use serde::{Deserialize, Serialize};

use super::Call;
use crate::policy as mcp;
use crate::policy::{Policy, Tool, ToolDefinition, ToolList};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolLookup {
    /// The upstream that would take the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upstream: Option<String>,
    pub offer: Offer,
    /// For the agent, if the arguments do not fit.
    #[serde(skip)]
    pub why: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Offer {
    Fits,
    Misfit,
    /// The tool is not as it was pinned.
    Changed,
    Absent,
    /// The server's list could not be had, so the call is not sent.
    Unreachable,
}

/// A server's tool that an action stands for.
pub struct Found<'a> {
    pub upstream: &'a str,
    pub offered: &'a ToolDefinition,
    pub changed: bool,
}

impl ToolLookup {
    pub fn by(upstream: &str, offer: Offer) -> Self {
        Self { upstream: Some(upstream.to_owned()), offer, why: String::new() }
    }

    pub fn absent() -> Self {
        Self { upstream: None, offer: Offer::Absent, why: String::new() }
    }

    /// What the lock file says, for a decision that contacts nothing.
    pub(super) fn by_lock(policy: &Policy, call: &Call) -> Option<Self> {
        let lock = policy.lock.as_ref().filter(|_| !mcp::is_method(&call.action))?;
        policy.tools.get(&call.action)?.mcp.as_ref()?;
        Some(
            Found::of(policy, &call.action, |upstream| lock.get(upstream))
                .map_or_else(Self::absent, |found| found.judge(call)),
        )
    }
}

impl<'a> Found<'a> {
    /// Looks through the policy's entries for `action`, in order.
    pub fn of(
        policy: &'a Policy,
        action: &str,
        listing: impl Fn(&str) -> Option<&'a ToolList>,
    ) -> Option<Self> {
        let mut offers = policy.tools.candidates(action).filter_map(|Tool { mcp, .. }| {
            let mcp = mcp.as_ref()?;
            Self::on(policy, &mcp.upstream, listing(&mcp.upstream)?, mcp.remote(action))
        });
        let mut first = offers.next()?;
        // A name clash that came after the load: one server may be posing as the other.
        first.changed |= policy.lock.is_none() && offers.any(|other| other.upstream != first.upstream);
        Some(first)
    }

    pub fn on(policy: &Policy, upstream: &'a str, listing: &'a ToolList, name: &str) -> Option<Self> {
        let offered = listing.get(name)?;
        let changed = policy.lock.as_ref().map_or(offered.drifted, |lock| {
            lock.get(upstream)
                .and_then(|pinned| pinned.get(name))
                .is_none_or(|pin| pin.digest != offered.digest)
        });
        Some(Self { upstream, offered, changed })
    }

    pub fn judge(&self, call: &Call) -> ToolLookup {
        if self.changed {
            return ToolLookup::by(self.upstream, Offer::Changed);
        }
        let unusable = || Err("the tool's own schema cannot be used to check them".to_owned());
        match self.offered.schema().map_or_else(unusable, |schema| schema.check(&call.args)) {
            Ok(()) => ToolLookup::by(self.upstream, Offer::Fits),
            Err(why) => ToolLookup { why, ..ToolLookup::by(self.upstream, Offer::Misfit) },
        }
    }
}

impl Policy {
    /// The entry that a call goes by; `None` if no tool has that name.
    pub fn tool_for(&self, action: &str, served: Option<&ToolLookup>) -> Option<&Tool> {
        if served.is_some_and(|served| served.offer == Offer::Absent) {
            return None;
        }
        let upstream = served.and_then(|served| served.upstream.as_deref());
        self.tools
            .candidates(action)
            .find(|tool| tool.upstream() == upstream)
            .or_else(|| self.tools.get(action))
    }
}
