//! Finds the tool that an action stands for, in the policy and in its MCP servers' lists.

use super::{Policy, Tool, ToolDefinition, ToolList, is_method, unescape_name};
use crate::call::Call;
use crate::event::{Availability, ToolLookup};
use crate::work::{MAX_STEPS, WorkBudget};

/// A tool as its server lists it.
pub struct ListedTool<'a> {
    pub upstream: &'a str,
    pub offered: &'a ToolDefinition,
    /// This is `None` for a tool that the lock file lacks.
    pub pin: Option<&'a ToolDefinition>,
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
            let name = mcp.remote(action);
            // A tool with an odd name that has its own entry must not also be reached, escaped, through a glob.
            let is_entry_of_it = |(key, tool): (&String, &Tool)| {
                tool.mcp
                    .as_ref()
                    .is_some_and(|it| key != action && it.upstream == mcp.upstream && it.remote(key) == name)
                    && !key.contains(['*', '?'])
            };
            if unescape_name(action) != action && policy.tools.iter().any(is_entry_of_it) {
                return None;
            }
            Self::on(policy, &mcp.upstream, listing(&mcp.upstream)?, &name)
        });
        let mut first = offers.next()?;
        // If two servers have come to offer the same name since the load, one may be posing as the other.
        first.changed |= policy.lock.is_none() && offers.any(|other| other.upstream != first.upstream);
        Some(first)
    }

    pub fn on(policy: &'a Policy, upstream: &'a str, listing: &'a ToolList, name: &str) -> Option<Self> {
        let offered = listing.get(name)?;
        let pin = match &policy.lock {
            Some(lock) => lock.get(upstream).and_then(|pinned| pinned.get(name)),
            None => Some(offered.first_seen.as_ref().unwrap_or(offered)),
        };
        let changed = pin.is_none_or(|pin| pin.digest != offered.digest);
        Some(Self { upstream, offered, pin: pin.map(|pin| &**pin), changed })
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
        let lock = self.lock.as_ref().filter(|_| self.tools.may_be_tool(&call.action))?;
        self.tools.get(&call.action)?.mcp.as_ref()?;
        let listed = ListedTool::of(self, &call.action, |upstream| lock.get(upstream));
        listed
            .map(|listed| listed.judge(call))
            .or_else(|| (!is_method(&call.action)).then(ToolLookup::absent))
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
