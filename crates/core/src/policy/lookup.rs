//! Finds the tool that an action stands for, in the policy and in its MCP servers' lists.

use super::{Policy, Tool, ToolDefinition, ToolList, is_method};
use crate::call::Call;
use crate::event::{Availability, ToolLookup};
use crate::work::{MAX_STEPS, WorkBudget};

/// A tool as its server lists it.
pub struct ListedTool<'a> {
    pub upstream: &'a str,
    pub offered: &'a ToolDefinition,
    /// Whether it differs from what was pinned.
    pub changed: bool,
}

impl<'a> ListedTool<'a> {
    /// Finds the first of the policy's entries for `action` whose server lists the tool.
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
        // If two servers have come to offer the same name since the load, one may be posing as the other.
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

    /// This runs before the decision, so it has a work budget of its own, which is half of a call's.
    pub fn judge(&self, call: &Call) -> ToolLookup {
        self.judge_within(call, &WorkBudget::new(MAX_STEPS / 2))
    }

    /// Returns what [`Self::judge`] would, or `None` if that takes more work than a quick try allows.
    pub fn judge_quickly(&self, call: &Call) -> Option<ToolLookup> {
        Some(self.judge_within(call, &WorkBudget::quick()))
            .filter(|it| it.availability != Availability::TooLarge)
    }

    fn judge_within(&self, call: &Call, work: &WorkBudget) -> ToolLookup {
        if self.changed {
            return ToolLookup::on(self.upstream, Availability::Changed);
        }
        let unusable = || Ok(Err("the tool's own schema cannot be used to check them".to_owned()));
        match self.offered.schema().map_or_else(unusable, |schema| schema.check_within(&call.args, work)) {
            Ok(Ok(())) => ToolLookup::on(self.upstream, Availability::Fits),
            Ok(Err(why)) => ToolLookup { why, ..ToolLookup::on(self.upstream, Availability::Misfit) },
            Err(_) => ToolLookup::on(self.upstream, Availability::TooLarge),
        }
    }
}

impl Policy {
    /// Looks the call up in the lock file, for a decision that contacts no server.
    pub(crate) fn look_up_in_lock(&self, call: &Call) -> Option<ToolLookup> {
        let lock = self.lock.as_ref().filter(|_| !is_method(&call.action))?;
        self.tools.get(&call.action)?.mcp.as_ref()?;
        let listed = ListedTool::of(self, &call.action, |upstream| lock.get(upstream));
        Some(listed.map_or_else(ToolLookup::absent, |listed| listed.judge(call)))
    }

    /// Returns the policy's entry for a call, or `None` if no tool has that name.
    pub fn tool_for(&self, action: &str, lookup: Option<&ToolLookup>) -> Option<&Tool> {
        if lookup.is_some_and(|lookup| lookup.availability == Availability::Absent) {
            return None;
        }
        let upstream = lookup.and_then(|lookup| lookup.upstream.as_deref());
        self.tools
            .candidates(action)
            .find(|tool| tool.upstream() == upstream)
            .or_else(|| self.tools.get(action))
    }
}
