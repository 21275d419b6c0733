//! [`TaskStore`] holds the open tasks, and is the only way to change one.
//!
//! An event is decided on a task's latest state, and is appended only if that state is still current.
//! Otherwise the store applies what was missed, and the event is decided again. The state that is checked
//! is a root task with its children, together with the ledgers that the decision read or changes.
//!
//! A local task lives in this process, and its journal brings it back after a restart. With `--store`,
//! tasks live in Redis and this process holds copies. Callers need not know which kind they have.

mod ledgers;
mod local;
mod redis;
mod table;
mod task;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use jiff::Timestamp;
use taskgate_core::event::{ApprovalDecision, Event, OpenRecord, ResultRecord};
use taskgate_core::policy::Policy;
use taskgate_core::{ExecutedCounts, Family, Ledgers, Session, TaskOutcome, TaskStatus};

use self::ledgers::{LedgerTable, LedgerView};
pub(crate) use self::redis::StoredSessions;
use self::redis::{Replica, SharedTask};
use self::table::TaskTable;
pub(crate) use self::task::{Task, new_task_id};
use super::DataFolder;
use super::journal::{Fsync, Journal, StoreError};

/// How long a writer competes for a step or a ledger before it gives up.
const APPEND_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct TaskStore {
    pub(crate) journal: Arc<Journal>,
    /// The policy in force, under which a task's last status is worked out.
    policy: ArcSwap<Policy>,
    table: TaskTable,
    /// The ledgers of the local tasks.
    ledgers: LedgerTable,
    replica: Option<Replica>,
    observer: Arc<dyn StoreObserver>,
}

#[derive(Clone)]
pub(crate) struct StoreSettings {
    pub(crate) data: DataFolder,
    pub(crate) fsync: Fsync,
    /// The size at which the journal starts a new file.
    pub(crate) segment_size: u64,
    /// The URL of the Redis that replicas share. It may hold a password.
    pub(crate) redis_url: Option<String>,
}

/// Is told what happens to tasks. Its methods must be quick.
pub(crate) trait StoreObserver: Send + Sync {
    /// This process has recorded an event. Other replicas' events are not reported here.
    fn recorded(&self, event: &Event, before: ExecutedCounts, after: ExecutedCounts);
    /// An event that this process recorded has finished a task.
    fn finished(&self, root: &Task, status: TaskStatus);
    /// This process has recorded that a person approved or denied a request of this family.
    fn approval_decided(&self, _root: &Task, _decision: &ApprovalDecision, _at: Timestamp) {}
    /// A task has been taken into memory, or an event has been applied to it. The event may be this
    /// process's own, another replica's, or one that a restart reads from the journal.
    fn applied(&self, _task: &Task, _family: &Family) {}
}

/// Why an event was not recorded.
#[derive(Debug, thiserror::Error)]
pub(crate) enum WriteError {
    #[error(transparent)]
    Unavailable(#[from] StoreError),
    #[error("the shared store is full; tasks can still be closed, which makes room")]
    Full,
    #[error("this task would hold more than its share of the shared store's free memory")]
    OverShare,
}

/// This is for callers whose events are stored even when there is no room.
impl From<WriteError> for StoreError {
    fn from(_: WriteError) -> Self {
        Self
    }
}

/// An event that has been appended, and whatever else was decided with it.
pub(crate) struct Appended<T> {
    pub(crate) event: Option<Event>,
    pub(crate) output: T,
    /// The event's number in the journal, for [`Journal::commit`]. It is 0 if there was no event.
    pub(crate) seq: u64,
}

impl TaskStore {
    /// Opens the journal, takes up the tasks that it left open, and connects to Redis if there is one.
    pub(crate) async fn start(
        settings: &StoreSettings,
        policy: Arc<Policy>,
        observer: Arc<dyn StoreObserver>,
    ) -> anyhow::Result<Arc<Self>> {
        let (table, mut ledgers) = (TaskTable::new(Arc::clone(&observer)), Ledgers::default());
        let restore = |record| local::restore(&table, &policy, record);
        let journal = Journal::open(
            settings.data.clone(),
            settings.fsync,
            settings.segment_size,
            &mut ledgers,
            restore,
        )?;
        let replica = match &settings.redis_url {
            Some(url) => Some(Replica::join(url, &settings.data, &journal).await?),
            None => None,
        };
        let (journal, policy, ledgers) = (Arc::new(journal), ArcSwap::new(policy), Arc::new(ledgers.into()));
        let store = Arc::new(Self { journal, policy, table, ledgers, replica, observer });
        redis::start_upkeep(&store);
        Ok(store)
    }

    pub(crate) fn set_policy(&self, policy: Arc<Policy>) {
        self.policy.store(policy);
    }

    /// Whether Redis answers, and has room for new calls. Without Redis, this is always true.
    pub(crate) fn is_up(&self) -> bool {
        self.answers() && !self.is_full()
    }

    /// Whether Redis answers, but takes only the events that bring a call or a task to its end.
    pub(crate) fn is_full(&self) -> bool {
        self.replica.as_ref().is_some_and(Replica::is_full)
    }

    fn answers(&self) -> bool {
        self.replica.as_ref().is_none_or(Replica::is_up)
    }

    /// Records a new root task. Returns `None` if `limit` tasks are open already.
    pub(crate) async fn open(
        &self,
        id: &str,
        opened: OpenRecord,
        now: Timestamp,
        limit: usize,
    ) -> Result<Option<Arc<Task>>, WriteError> {
        self.journal.ready()?;
        let task = Task::new(id, opened, now);
        let task = match &self.replica {
            Some(_) => redis::open(self, task, limit).await?,
            None => local::open(self, task, limit),
        };
        let Some((task, seq)) = task else { return Ok(None) };
        // If this fails, the task's token is never given out, and the task expires unused.
        self.journal.commit(seq).await?;
        Ok(Some(task))
    }

    /// The task as it is now, unless it is unknown or its family is finished. `admits` sees a root task before any
    /// work is done to bring it up to date.
    pub(crate) async fn find(
        &self,
        id: &str,
        admits: impl Fn(&OpenRecord) -> bool,
    ) -> Result<Option<Arc<Task>>, StoreError> {
        let root_id = Family::root_id(id);
        let found = self.get_or_fetch(root_id).await?;
        let Some(root) = found.filter(|root| id != root_id || admits(&root.opened)) else { return Ok(None) };
        match self.refresh(&root).await {
            Err(StoreError) if self.answers() && self.table.get(root_id).is_none() => Ok(None),
            Err(error) => Err(error),
            Ok(()) if id == root_id => Ok(Some(root)),
            Ok(()) => Ok(root.member(id).filter(|child| admits(&child.opened))),
        }
    }

    async fn get_or_fetch(&self, id: &str) -> Result<Option<Arc<Task>>, StoreError> {
        match self.table.get(id) {
            None if self.replica.is_some() => Box::pin(redis::fetch(self, id)).await,
            known => Ok(known),
        }
    }

    /// Applies what other replicas have done to the task.
    pub(crate) async fn refresh(&self, task: &Task) -> Result<(), StoreError> {
        let Some(shared) = SharedTask::of(self, task) else { return Ok(()) };
        Box::pin(shared.refresh()).await
    }

    /// The ledgers as this process last saw them, for a reader that appends nothing.
    pub(crate) fn ledgers(&self, task: &Task) -> Arc<LedgerView> {
        let copies = self.replica.as_ref().filter(|_| !task.is_local()).map(|replica| &replica.ledgers.table);
        LedgerView::of(copies.unwrap_or(&self.ledgers))
    }

    /// Gives `read` the ledgers as they are now. It may be called twice, so it must have no effects.
    pub(crate) async fn read_ledgers<T>(
        &self,
        task: &Task,
        read: impl Fn(&LedgerView) -> T,
    ) -> Result<T, StoreError> {
        if let Some(replica) = self.replica.as_ref().filter(|_| !task.is_local()) {
            let copies = self.ledgers(task);
            read(&copies);
            replica.read_ledgers(&copies.names()).await?;
        }
        Ok(read(&self.ledgers(task)))
    }

    /// Appends the event that `decide` makes for the task, if it makes one. An `open` event opens the family's next child.
    ///
    /// `decide` runs during the family's turn, on the thread that polls this future. Readers do not wait for it.
    /// It is called again whenever its inputs turn out to be stale, so it must have no effects.
    /// Nobody may act on the event until [`Journal::commit`] has returned for it.
    pub(crate) async fn append<T, E: From<WriteError>>(
        &self,
        task: &Task,
        decide: impl Fn(&Family, &Arc<LedgerView>, Timestamp) -> Result<(Option<Event>, T), E>,
    ) -> Result<Appended<T>, E> {
        let decide = |family: &Family, ledgers: &Arc<LedgerView>, now| {
            let (event, output) = decide(family, ledgers, now)?;
            Ok(Appended { event, output, seq: 0 })
        };
        match SharedTask::of(self, task) {
            Some(shared) => Box::pin(shared.append(&task.id, decide)).await,
            None => local::append(self, task, decide).await,
        }
    }

    /// [`Self::append`] for an event that depends on no ledger. It waits until the event is written.
    pub(crate) async fn update<T, E: From<StoreError> + From<WriteError>>(
        &self,
        task: &Task,
        decide: impl Fn(&Session, Timestamp) -> Result<(Option<Event>, T), E>,
    ) -> Result<Appended<T>, E> {
        self.journal.ready()?;
        let appended = self.append(task, |family, _, now| decide(task.session_in(family), now)).await?;
        self.journal.commit(appended.seq).await?;
        Ok(appended)
    }

    /// Records how a call ended. The tool has already acted, so this cannot fail: if the disk or Redis is
    /// down, the record is kept and written later.
    pub(crate) async fn record_result(&self, task: &Task, result: ResultRecord) {
        let seq = match SharedTask::of(self, task) {
            Some(shared) => Box::pin(shared.record_result(&task.id, result)).await,
            None => local::record_result(self, task, &task.id, result).await,
        };
        let _ = self.journal.commit(seq).await;
    }

    /// Closes a task. Returns `false` if it was already closed.
    pub(crate) async fn close(
        &self,
        task: &Task,
        completed: Option<bool>,
        expired: bool,
    ) -> Result<bool, StoreError> {
        self.journal.writable()?;
        let close = |session: &Session| Ok((session.close(&self.policy.load(), completed, expired), ()));
        let appended = self.append::<_, StoreError>(task, |it, _, _| close(task.session_in(it))).await?;
        self.journal.commit(appended.seq).await?;
        Ok(appended.event.is_some())
    }

    /// The outcome of a task that has lately finished.
    pub(crate) fn finished(&self, id: &str) -> Option<TaskOutcome> {
        self.table.finished(id)
    }

    /// The open root tasks that this process holds in memory.
    pub(crate) fn in_memory(&self) -> Vec<Arc<Task>> {
        self.table.all()
    }

    /// The first `count` open tasks whose ids follow `after`, in the order of their ids.
    pub(crate) async fn list(&self, after: &str, count: usize) -> Result<Vec<Arc<Task>>, StoreError> {
        let (mut tasks, now) = (self.table.all(), Timestamp::now());
        tasks.retain(|task| task.is_local() && &*task.id > after && task.read(|it| it.is_open(now)));
        tasks.extend(redis::open_after(self, after, count).await?);
        if tasks.len() > count {
            tasks.select_nth_unstable_by(count, |a, b| a.id.cmp(&b.id));
            tasks.truncate(count);
        }
        tasks.sort_unstable_by(|a, b| a.id.cmp(&b.id));
        Ok(tasks)
    }

    /// How many calls a restart would have to read back, counting the opening of a task as one.
    pub(crate) fn open_calls(&self) -> u64 {
        self.table.open_calls()
    }

    /// The open root tasks whose families have asked for a person at some time.
    pub(crate) fn asking(&self) -> Vec<Arc<Task>> {
        self.table.asking()
    }

    /// How many tasks are open, and the newest `limit` of them.
    pub(crate) fn newest(&self, limit: usize) -> (usize, Vec<Arc<Task>>) {
        let mut tasks = self.table.all();
        let count = self.replica.as_ref().map_or(0, Replica::open_tasks)
            + tasks.iter().filter(|it| it.is_local()).count();
        tasks.sort_unstable_by_key(|task| std::cmp::Reverse(task.opened_at));
        tasks.truncate(limit);
        (count, tasks)
    }

    /// Where the task's MCP sessions are kept for other replicas. A local task has no need of that.
    pub(crate) fn mcp_sessions<'a>(&'a self, task: &'a Task) -> Option<StoredSessions<'a>> {
        SharedTask::of(self, task).map(SharedTask::mcp_sessions)
    }

    /// Ends the calls and the tasks that did not outlive the process before this one.
    pub(crate) async fn end_interrupted(&self) {
        local::end_interrupted(self).await;
    }

    /// Closes the local tasks that have expired. The next flush writes their records.
    pub(crate) fn expire_due(&self, now: Timestamp) {
        self.table.due(now).iter().for_each(|task| local::expire(self, task));
    }

    /// Tries once more to record the results that Redis did not take while it was down.
    pub(crate) async fn flush(&self) {
        redis::tend_copies(self).await;
    }

    /// Journals an event that this process decided, and applies it to the family of the root `task`. The caller has
    /// the turn, which keeps both in one order.
    fn record(&self, task: &Task, entry: NewEntry) -> u64 {
        let NewEntry { member, at, step, event } = entry;
        let seq = self.journal.append(at, Some(member), step, event);
        let executed = || task.read(|root| root.executed());
        let before = executed();
        let finished = self.table.apply(task, &self.policy.load(), entry);
        self.observer.recorded(event, before, executed());
        if let Event::Approval(decision) = event
            && !decision.withdrawn
        {
            self.observer.approval_decided(task, decision, at);
        }
        if let Some(status) = finished {
            self.observer.finished(task, status);
            self.journal.release(task.first_seq());
        }
        seq
    }
}

/// An event on its way into a family's history.
#[derive(Clone, Copy)]
struct NewEntry<'a> {
    /// The id of the task that it belongs to, which is the root or one of its children.
    member: &'a str,
    at: Timestamp,
    /// Its place among the family's events in Redis. A local task has none.
    step: Option<u64>,
    event: &'a Event,
}

/// The id of the task that an event belongs to, when the task `member` has decided it.
fn owner_of<'a>(event: &Event, member: &'a str, family: &Family) -> Cow<'a, str> {
    match event {
        Event::Open(_) => Family::id_of(member, family.members().count()).into(),
        _ => member.into(),
    }
}

fn interrupted(task: &str, n: u64) -> ResultRecord {
    tracing::warn!(task, call = n, "a call was under way when its guard stopped; its outcome is unknown");
    ResultRecord::interrupted(n)
}
