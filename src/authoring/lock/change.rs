//! A tool that differs from its pinned definition.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use similar::TextDiff;
use taskgate_core::policy::{ToolDefinition, ToolLists};
use taskgate_core::text::{pretty, visible};

/// `Display` prints a heading and a unified diff, with hidden characters escaped.
pub(crate) struct ToolChange {
    upstream: String,
    pub(crate) tool: String,
    pinned: Option<Arc<ToolDefinition>>,
    offered: Option<Arc<ToolDefinition>>,
}

impl ToolChange {
    /// Returns the changes, sorted by upstream and tool.
    pub(crate) fn between(pinned: &ToolLists, offered: &ToolLists) -> Vec<Self> {
        let all = pinned.iter().chain(offered);
        let names: BTreeSet<_> =
            all.flat_map(|(upstream, tools)| tools.keys().map(move |tool| (upstream, tool))).collect();
        let changes = names.into_iter().map(|(upstream, tool)| {
            let find = |listings: &ToolLists| listings.get(upstream)?.get(tool).cloned();
            let (pinned, offered) = (find(pinned), find(offered));
            Self { upstream: upstream.clone(), tool: tool.clone(), pinned, offered }
        });
        changes
            .filter(|it| {
                it.pinned.as_ref().map(|it| &it.definition) != it.offered.as_ref().map(|it| &it.definition)
            })
            .collect()
    }

    /// Whether the tool still matches its pin, and only has further fields, which clients do not get.
    pub(crate) fn only_adds_fields(&self) -> bool {
        let (Some(pinned), Some(offered)) = (&self.pinned, &self.offered) else { return false };
        let mut fields = pinned.definition.as_object().into_iter().flatten();
        pinned.digest == offered.digest
            && fields.all(|(key, field)| offered.definition.get(key) == Some(field))
    }

    pub(crate) fn full_name(&self) -> String {
        format!("{}/{}", self.upstream, self.tool)
    }

    pub(crate) fn is_named(&self, name: &str) -> bool {
        self.tool == name || self.full_name() == name
    }

    pub(crate) fn accept(&self, lock: &mut ToolLists) {
        let tools = lock.entry(self.upstream.clone()).or_default();
        match &self.offered {
            Some(offered) => tools.insert(self.tool.clone(), Arc::clone(offered)),
            None => tools.swap_remove(&self.tool),
        };
    }
}

impl fmt::Display for ToolChange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let verb = match (&self.pinned, &self.offered) {
            (None, _) => "added",
            (_, None) => "removed",
            _ => "changed",
        };
        let [old, new] = [&self.pinned, &self.offered].map(|tool| {
            tool.as_ref().map_or_else(String::new, |tool| {
                let mut definition = tool.definition.clone();
                definition.sort_all_objects();
                pretty(&definition)
            })
        });
        // After the timeout the diff is still correct, but may not be the shortest.
        let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&old, &new);
        write!(f, "{verb}: {}\n{}", visible(&self.full_name()), diff.unified_diff())
    }
}
