//! Finds what people have decided, newest first, in the journal and in the tasks that Redis still holds.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use indexmap::IndexSet;
use jiff::Timestamp;
use taskgate_core::event::{ApprovalDecision, Event, OpenRecord};
use taskgate_core::{Call, Family};

use super::recent::MAX_DISORDER;
use super::{DataFolder, JournalError, PastEvent, TaskStore};

/// One search takes at most this many decisions, from this much of the journal. It may read as much again to
/// find the calls that they are about.
const MAX_DECISIONS: usize = 500;
const MAX_JOURNAL_BYTES: usize = 64 << 20;
/// How many tasks of each sort one search reads from Redis, and how much of each.
const SHARED_TASKS: usize = 200;
const SHARED_TASK_BYTES: usize = 256 << 10;

pub(crate) struct PastDecision {
    pub(crate) at: Timestamp,
    pub(crate) task: String,
    pub(crate) decision: ApprovalDecision,
    /// The call that was decided, and the record that opened its root task, if they were found.
    pub(crate) call: Option<Arc<Call>>,
    pub(crate) opened: Option<Arc<OpenRecord>>,
}

#[derive(Default)]
pub(crate) struct DecisionSearch {
    pub(crate) decisions: Vec<PastDecision>,
    /// If the search stopped early, it has not looked before this time.
    pub(crate) stopped_at: Option<Timestamp>,
    pub(crate) lacks_store: bool,
    pub(crate) lacks_journal: bool,
    /// The places in `decisions` that still lack a record, under their task and the number of their call. The
    /// record that opens a task has the number 0.
    wanted: HashMap<String, Vec<(u64, usize)>>,
}

impl DecisionSearch {
    /// Takes events newest first, so that a decision comes before the call that it is about.
    fn take(&mut self, PastEvent { at, task, event, .. }: PastEvent) {
        let mut fill = |n, fill_one: &dyn Fn(&mut PastDecision)| {
            let Some(wanted) = self.wanted.get_mut(&task) else { return };
            for (_, place) in wanted.extract_if(.., |(number, _)| *number == n) {
                self.decisions.get_mut(place).into_iter().for_each(fill_one);
            }
            if wanted.is_empty() {
                self.wanted.remove(&task);
            }
        };
        match event {
            Event::Call(record) => fill(record.n, &|it| it.call.clone_from(&record.proposal)),
            Event::Open(opened) => {
                let opened = Arc::new(opened);
                fill(0, &|it| it.opened = Some(Arc::clone(&opened)));
            }
            Event::Approval(decision) => {
                let place = self.decisions.len();
                self.wanted.entry(task.clone()).or_default().push((decision.n, place));
                self.wanted.entry(Family::root_id(&task).to_owned()).or_default().push((0, place));
                self.decisions.push(PastDecision { at, task, decision, call: None, opened: None });
            }
            _ => {}
        }
    }

    fn read_journal(folder: &DataFolder, before: Timestamp) -> Result<Self, JournalError> {
        let (mut search, mut bytes) = (Self::default(), 0);
        folder.newest_first(before, |line| {
            bytes += line.size();
            let is_wanted = match line.event {
                "approval" => search.stopped_at.is_none_or(|stop| line.at >= stop),
                "call" | "open" => search.wanted.contains_key(line.task),
                _ => false,
            };
            if is_wanted && let Some(record) = line.parse() {
                search.take(record);
            }
            if bytes > MAX_JOURNAL_BYTES || search.decisions.len() >= MAX_DECISIONS {
                search.stopped_at.get_or_insert(line.at);
            }
            let is_past = search.stopped_at.is_some_and(|stop| stop.duration_since(line.at) > MAX_DISORDER);
            let is_done = (is_past && search.wanted.is_empty()) || bytes > 2 * MAX_JOURNAL_BYTES;
            if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        Ok(search)
    }
}

impl TaskStore {
    pub(crate) async fn past_decisions(&self, folder: &DataFolder, before: Timestamp) -> DecisionSearch {
        let folder = folder.clone();
        let own = tokio::task::spawn_blocking(move || DecisionSearch::read_journal(&folder, before)).await;
        let unread = || DecisionSearch { lacks_journal: true, ..DecisionSearch::default() };
        let mut search = own.ok().and_then(Result::ok).unwrap_or_else(unread);
        if self.is_shared() {
            self.add_shared_decisions(&mut search).await;
        }
        let since = search.stopped_at.unwrap_or(Timestamp::MIN);
        search.decisions.retain(|it| (since..before).contains(&it.at));
        // Of two copies of a decision, the one that knows its call is kept.
        search.decisions.sort_by_key(|it| (Reverse(it.at), it.decision.n, it.call.is_none()));
        search.decisions.dedup_by(|a, b| (a.at, &a.task, a.decision.n) == (b.at, &b.task, b.decision.n));
        search
    }

    async fn add_shared_decisions(&self, search: &mut DecisionSearch) {
        let incomplete = search.decisions.iter().filter(|it| it.call.is_none() || it.opened.is_none());
        let mut roots: IndexSet<_> =
            incomplete.map(|it| Family::root_id(&it.task).to_owned()).take(SHARED_TASKS).collect();
        let mut decided = self.asking();
        decided.sort_by_cached_key(|task| {
            let statuses = |family: &Family| {
                let statuses = family.members().flat_map(|it| it.approval_statuses(Timestamp::now()));
                statuses.filter_map(|it| Some(it.decision?.expires_at)).max()
            };
            Reverse(task.read_family(statuses))
        });
        roots.extend(decided.iter().take(SHARED_TASKS).map(|task| task.id.to_string()));
        let latest = self.latest_shared(SHARED_TASKS).await;
        search.lacks_store = latest.is_err();
        roots.extend(latest.into_iter().flatten());
        let read = |root: String| async move { self.shared_events(&root, SHARED_TASK_BYTES).await };
        let mut families = stream::iter(roots).map(read).buffer_unordered(32);
        while let Some(family) = families.next().await {
            search.lacks_store |= family.is_err();
            family.into_iter().flat_map(|(events, _)| events).rev().for_each(|event| search.take(event));
        }
    }
}
