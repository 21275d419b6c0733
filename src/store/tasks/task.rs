//! One open task, with its children, as this process holds it.
//!
//! Writers take turns. The one whose turn it is decides and serializes its event while others go on reading,
//! and takes the write lock only to apply the event. So a reader never waits for a decision, and a writer
//! waits for its turn without blocking a thread.

use std::sync::{Arc, OnceLock};

use futures_util::future::Either;
use hyper::http::Extensions;
use jiff::Timestamp;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use taskgate_core::event::{Event, OpenRecord};
use taskgate_core::{Call, Digest, Family, RateLimiter, Session};
use tokio::sync::{Mutex as AsyncMutex, MutexGuard as AsyncMutexGuard};
use tokio_util::sync::CancellationToken;

use super::redis::Cursor;
use crate::resources::TaskShare;

pub(crate) struct Task {
    pub(crate) id: Arc<str>,
    pub(crate) opened: Arc<OpenRecord>,
    pub(crate) opened_at: Timestamp,
    /// What the task is using of the guard's memory and threads. It is made at the task's first request.
    pub(crate) share: OnceLock<Arc<TaskShare>>,
    /// The number of its `open` record in the journal, if it is a local task.
    pub(super) first_seq: u64,
    pub(super) turn: TurnLock,
    /// INVARIANT: the write lock is taken only during a turn, and so is any read lock that is held for long.
    family: RwLock<Family>,
    unrecorded: Mutex<UnrecordedState>,
}

/// Deciding, charging and appending happen under this lock. Reading a fact or calling a tool never does.
pub(super) enum TurnLock {
    Local(AsyncMutex<()>),
    /// The task is a copy of one in Redis.
    Shared(Box<AsyncMutex<Cursor>>),
}

/// While this exists, nobody else changes the task in this process.
pub(super) type Turn<'a> = Either<AsyncMutexGuard<'a, ()>, AsyncMutexGuard<'a, Cursor>>;

/// What this process keeps for a task, apart from the state that follows from its events.
#[derive(Default)]
struct UnrecordedState {
    rate: RateLimiter,
    /// This is made when it is first needed, as most tasks have nobody who waits for their end.
    ended: Option<CancellationToken>,
    attachments: Extensions,
    is_pinned: bool,
}

impl Task {
    /// The store calls [`Self::recorded_at`] or [`Self::shared`] before it takes the task in.
    pub(super) fn new(id: &str, mut opened: OpenRecord, opened_at: Timestamp) -> Self {
        opened.params.shrink_to_fit();
        opened.facts.shrink_to_fit();
        let opened = Arc::new(opened);
        let family = RwLock::new(Family::new(Session::new(Arc::clone(&opened), opened_at)));
        let (turn, unrecorded) = (TurnLock::Local(AsyncMutex::new(())), Mutex::default());
        Self {
            id: id.into(),
            opened,
            opened_at,
            share: OnceLock::new(),
            first_seq: 0,
            turn,
            family,
            unrecorded,
        }
    }

    pub(super) fn recorded_at(self, first_seq: u64) -> Self {
        Self { first_seq, ..self }
    }

    pub(super) fn shared(self, cursor: Cursor) -> Self {
        Self { turn: TurnLock::Shared(Box::new(cursor.into())), ..self }
    }

    pub(super) fn is_local(&self) -> bool {
        matches!(self.turn, TurnLock::Local(_))
    }

    /// Reads the task's state at once. `read` must be quick, because a writer blocks its thread until it ends.
    pub(crate) fn read<T>(&self, read: impl FnOnce(&Session) -> T) -> T {
        read(&self.family().root)
    }

    /// As [`Self::read`], for work that may take long, such as running matchers.
    pub(crate) async fn read_in_turn<T>(&self, read: impl FnOnce(&Session) -> T) -> T {
        let _turn = self.take_turn().await;
        self.read(read)
    }

    /// Makes a change that no event records, so it holds in this process alone. `change` must be quick,
    /// because readers block their threads until it ends.
    pub(crate) async fn change<T>(&self, change: impl FnOnce(&mut Session) -> T) -> T {
        let _turn = self.take_turn().await;
        let family = &mut *self.family.write();
        let output = change(&mut family.root);
        self.share.get().into_iter().for_each(|share| share.set_state(family.memory()));
        output
    }

    pub(super) async fn take_turn(&self) -> Turn<'_> {
        match &self.turn {
            TurnLock::Local(lock) => Either::Left(lock.lock().await),
            TurnLock::Shared(lock) => Either::Right(lock.lock().await),
        }
    }

    /// Returns `None` if the task is busy.
    pub(super) fn try_take_turn(&self) -> Option<Turn<'_>> {
        match &self.turn {
            TurnLock::Local(lock) => lock.try_lock().ok().map(Either::Left),
            TurnLock::Shared(lock) => lock.try_lock().ok().map(Either::Right),
        }
    }

    /// A recursive read joins the readers that hold the lock, and does not queue behind a waiting writer.
    pub(super) fn family(&self) -> RwLockReadGuard<'_, Family> {
        self.family.read_recursive()
    }

    /// Applies an event of the task `member`. The caller has the turn.
    pub(super) fn apply(&self, member: &str, at: Timestamp, event: &Event) {
        self.family.write().apply(member, at, event);
        if matches!(event, Event::Close(_)) && member == &*self.id {
            self.announce_end();
        }
    }

    /// Takes one call from the task's rate in this process. Returns `false` if it is over that rate.
    pub(crate) fn allows_call(&self, per_second: u32, now: Timestamp) -> bool {
        self.unrecorded.lock().rate.allows_call(per_second, now)
    }

    /// See [`Session::reveal_arguments`]. This takes a turn only if the call's record hides something.
    pub(crate) async fn reveal_arguments(&self, approval_key: Digest, call: &Arc<Call>) {
        let is_hidden = |session: &Session| {
            session.approvals.pending(Timestamp::MIN).any(|it| it.redacted && it.request.key == approval_key)
        };
        if self.read(is_hidden) {
            self.change(|session| session.reveal_arguments(approval_key, call)).await;
        }
    }

    /// A token that is cancelled when the task is closed or expires.
    pub(crate) fn ended(&self) -> CancellationToken {
        let ended = {
            let unrecorded = &mut *self.unrecorded.lock();
            unrecorded.is_pinned = true;
            unrecorded.ended.get_or_insert_default().clone()
        };
        // The token is stored before this check, so a close cannot slip between the two.
        if self.read(|session| session.closed.is_some()) {
            ended.cancel();
        }
        ended
    }

    /// Wakes everything that waits on [`Self::ended`].
    pub(super) fn announce_end(&self) {
        self.unrecorded.lock().ended.iter().for_each(CancellationToken::cancel);
    }

    /// Whether something in this process depends on this very copy, so that it must not be evicted.
    pub(super) fn is_pinned(&self) -> bool {
        self.unrecorded.lock().is_pinned
    }

    /// The task's one value of type `T`, which is made on first use and lives only in this process.
    pub(crate) fn attachment<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        Arc::clone(self.unrecorded.lock().attachments.get_or_insert_default::<Arc<T>>())
    }

    /// As [`Self::attachment`], for a value that must last as long as the task does.
    pub(crate) fn pinned_attachment<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.unrecorded.lock().is_pinned = true;
        self.attachment()
    }
}

/// Ids sort by the time at which their tasks were opened.
pub(crate) fn new_task_id(now: Timestamp) -> Result<String, getrandom::Error> {
    Ok(format!("t_{:011x}{:012x}", now.as_millisecond(), getrandom::u64()? >> 16))
}

pub(super) fn is_task_id(text: &str) -> bool {
    text.strip_prefix("t_").is_some_and(|hex| hex.len() == 23 && hex.bytes().all(|it| it.is_ascii_hexdigit()))
}
