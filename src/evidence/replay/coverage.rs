//! Notices traces that were not made for the policy. Such a replay refuses nearly everything, and shows nothing.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use taskgate_core::event::CallRecord;
use taskgate_core::policy::Policy;
use taskgate_core::text::shorten;

use crate::evidence::wording::quoted;

/// An agent chooses the names of its actions, so only this many are kept.
const MAX_NAMES: usize = 256;
const SHOWN_NAMES: usize = 3;

#[derive(Debug, Default)]
pub(crate) struct Coverage {
    actions: NameTally,
    task_kinds: NameTally,
}

#[derive(Debug, Default)]
struct NameTally {
    all: u64,
    unknown: u64,
    unknown_names: BTreeMap<String, u64>,
}

impl Coverage {
    pub(super) fn add_task(&mut self, policy: &Policy, kind: &str) {
        self.task_kinds.add(kind, policy.tasks.contains_key(kind));
    }

    pub(super) fn add_call(&mut self, policy: &Policy, record: &CallRecord) {
        if let Some(call) = &record.proposal {
            self.actions.add(&call.action, policy.tool_for(&call.action, record.lookup.as_ref()).is_some());
        }
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        let actions = self.actions.if_mostly_unknown("calls name an action", "--only");
        actions
            .into_iter()
            .chain(self.task_kinds.if_mostly_unknown("tasks are of a kind", "--task"))
            .collect()
    }
}

impl NameTally {
    fn add(&mut self, name: &str, is_known: bool) {
        self.all += 1;
        if is_known {
            return;
        }
        self.unknown += 1;
        let name = shorten(name, 64);
        if self.unknown_names.len() < MAX_NAMES || self.unknown_names.contains_key(&*name) {
            *self.unknown_names.entry(name.into_owned()).or_default() += 1;
        }
    }

    fn if_mostly_unknown(&self, what: &str, import_flag: &str) -> Option<String> {
        let Self { all, unknown, unknown_names } = self;
        (unknown * 2 > *all).then(|| {
            let mut names: Vec<_> = unknown_names.iter().collect();
            names.sort_by_key(|(_, uses)| Reverse(**uses));
            let names = quoted(names.into_iter().take(SHOWN_NAMES).map(|(name, _)| name.as_str()));
            format!(
                "{unknown} of the {all} recorded {what} that this policy does not know, such as {names}. \
                The recordings may belong to another policy, and then these figures say little about this one. \
                If they were imported, see the option {import_flag} of taskgate import."
            )
        })
    }
}
