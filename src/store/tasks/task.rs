//! One open task as this process holds it. A root holds its whole family, and a child is a handle on its root.
//!
//! Writers take turns. The one whose turn it is decides and serializes its event while others go on reading,
//! and takes the write lock only to apply the event. So a reader never waits for a decision, and a writer
//! waits for its turn without blocking a thread.

use std::sync::{Arc, OnceLock};

use futures_util::future::Either;
use hyper::http::Extensions;
use jiff::Timestamp;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard, RwLock, RwLockReadGuard};
use taskgate_core::event::{Event, OpenRecord};
use taskgate_core::policy::Policy;
use taskgate_core::{Call, Digest, Family, RateLimiter, Session, TaskOutcome};
use tokio::sync::{Mutex as AsyncMutex, MutexGuard as AsyncMutexGuard};
use tokio_util::sync::CancellationToken;

use super::redis::Cursor;
use crate::resources::TaskShare;

pub(crate) struct Task {
    pub(crate) id: Arc<str>,
    pub(crate) opened: Arc<OpenRecord>,
    pub(crate) opened_at: Timestamp,
    /// Its number in its family, which is 0 for the root.
    number: usize,
    place: Place,
}

enum Place {
    Root(HeldFamily),
    Child { root: Arc<Task> },
}

struct HeldFamily {
    /// What the family is using of the guard's memory and threads. It is made at its first request.
    share: OnceLock<Arc<TaskShare>>,
    /// The number of the root's `open` record in the journal, if it is a local task.
    first_seq: u64,
    turn: TurnLock,
    /// INVARIANT: the write lock is taken only during a turn, and so is any read lock that is held for long.
    state: RwLock<Family>,
    /// This is made when it is first needed.
    unrecorded: Mutex<Option<Box<UnrecordedState>>>,
}

/// Deciding, charging and appending happen under this lock. Reading a fact or calling a tool never does.
pub(super) enum TurnLock {
    Local(AsyncMutex<()>),
    /// The task is a copy of one in Redis.
    Shared(Box<AsyncMutex<Cursor>>),
}

/// While this exists, nobody else changes the family in this process.
pub(super) type Turn<'a> = Either<AsyncMutexGuard<'a, ()>, AsyncMutexGuard<'a, Cursor>>;

/// What this process keeps for a family, apart from the state that follows from its events.
#[derive(Default)]
struct UnrecordedState {
    rate: RateLimiter,
    is_pinned: bool,
    root: MemberState,
    children: Vec<MemberState>,
}

#[derive(Default)]
struct MemberState {
    /// This is made when it is first needed, as most tasks have nobody who waits for their end.
    ended: Option<CancellationToken>,
    attachments: Extensions,
}

impl Task {
    /// Makes a root task. The store calls [`Self::recorded_at`] or [`Self::shared`] before it takes the task in.
    pub(super) fn new(id: &str, opened: OpenRecord, opened_at: Timestamp) -> Self {
        let (id, opened) = (Arc::<str>::from(id), Arc::new(opened));
        let place = Place::Root(HeldFamily {
            share: OnceLock::new(),
            first_seq: 0,
            turn: TurnLock::Local(AsyncMutex::new(())),
            state: RwLock::new(Family::new(Arc::clone(&id), Session::new(Arc::clone(&opened), opened_at))),
            unrecorded: Mutex::default(),
        });
        Self { id, opened, opened_at, number: 0, place }
    }

    pub(super) fn recorded_at(mut self, first_seq: u64) -> Self {
        if let Place::Root(held) = &mut self.place {
            held.first_seq = first_seq;
        }
        self
    }

    pub(super) fn shared(mut self, cursor: Cursor) -> Self {
        if let Place::Root(held) = &mut self.place {
            held.turn = TurnLock::Shared(Box::new(cursor.into()));
        }
        self
    }

    pub(crate) fn root(&self) -> &Self {
        if let Place::Child { root } = &self.place { root } else { self }
    }

    /// The task with this id, if it is in this task's family.
    pub(crate) fn member(self: &Arc<Self>, id: &str) -> Option<Arc<Self>> {
        self.family().member(id).map(|session| self.handle_on(session))
    }

    /// The root of this task's family, and then its children in the order of their opening.
    pub(crate) fn members(self: &Arc<Self>) -> Vec<Arc<Self>> {
        self.family().members().map(|session| self.handle_on(session)).collect()
    }

    fn handle_on(self: &Arc<Self>, session: &Session) -> Arc<Self> {
        let root = Arc::clone(if let Place::Child { root } = &self.place { root } else { self });
        if session.number == 0 {
            return root;
        }
        Arc::new(Self {
            id: Family::id_of(&root.id, session.number).into(),
            opened: Arc::clone(&session.opened),
            opened_at: session.opened_at,
            number: session.number,
            place: Place::Child { root },
        })
    }

    fn held(&self) -> &HeldFamily {
        match &self.place {
            Place::Root(held) => held,
            Place::Child { root } => root.held(),
        }
    }

    /// A family has one share, so that an agent gains nothing by opening children.
    pub(crate) fn share(&self) -> &OnceLock<Arc<TaskShare>> {
        &self.held().share
    }

    pub(super) fn first_seq(&self) -> u64 {
        self.held().first_seq
    }

    pub(super) fn turn(&self) -> &TurnLock {
        &self.held().turn
    }

    pub(super) fn is_local(&self) -> bool {
        matches!(self.turn(), TurnLock::Local(_))
    }

    /// This task's part of its family's state.
    pub(crate) fn session_in<'f>(&self, family: &'f Family) -> &'f Session {
        // A handle is made only for a child that exists, and a family never loses one.
        family.by_number(self.number).unwrap_or(family.root())
    }

    /// Reads the task's state at once. `read` must be quick, because a writer blocks its thread until it ends.
    pub(crate) fn read<T>(&self, read: impl FnOnce(&Session) -> T) -> T {
        read(self.session_in(&self.family()))
    }

    /// The task's outcome now, with those of its children.
    pub(crate) fn outcome(&self, policy: &Policy) -> TaskOutcome {
        let family = self.family();
        family.outcome(self.session_in(&family), policy, Timestamp::now())
    }

    /// As [`Self::read`], with the task's children.
    pub(crate) fn read_family<T>(&self, read: impl FnOnce(&Family) -> T) -> T {
        read(&self.family())
    }

    /// As [`Self::read`], for work that may take long, such as running matchers.
    pub(crate) async fn read_in_turn<T>(&self, read: impl FnOnce(&Session) -> T) -> T {
        let _turn = self.take_turn().await;
        self.read(read)
    }

    /// Makes a change that no event records, so it holds in this process alone. `change` must be quick,
    /// because readers block their threads until it ends.
    pub(crate) async fn change(&self, change: impl FnOnce(&mut Session)) {
        let _turn = self.take_turn().await;
        let family = &mut *self.held().state.write();
        family.change(self.number, change);
        self.share().get().into_iter().for_each(|share| share.set_state(family.memory()));
    }

    pub(super) async fn take_turn(&self) -> Turn<'_> {
        match self.turn() {
            TurnLock::Local(lock) => Either::Left(lock.lock().await),
            TurnLock::Shared(lock) => Either::Right(lock.lock().await),
        }
    }

    /// Returns `None` if the task is busy.
    pub(super) fn try_take_turn(&self) -> Option<Turn<'_>> {
        match self.turn() {
            TurnLock::Local(lock) => lock.try_lock().ok().map(Either::Left),
            TurnLock::Shared(lock) => lock.try_lock().ok().map(Either::Right),
        }
    }

    /// A recursive read joins the readers that hold the lock, and does not queue behind a waiting writer.
    pub(super) fn family(&self) -> RwLockReadGuard<'_, Family> {
        self.held().state.read_recursive()
    }

    /// Applies an event of the task `member`. The caller has the turn.
    pub(super) fn apply(&self, member: &str, at: Timestamp, event: &Event) {
        self.held().state.write().apply(member, at, event);
        if matches!(event, Event::Close(_)) {
            self.announce(|session| session.is_closed());
        }
    }

    /// Takes one call from the family's rate in this process. Returns `false` if it is over that rate.
    pub(crate) fn allows_call(&self, per_second: u32, now: Timestamp) -> bool {
        self.unrecorded().rate.allows_call(per_second, now)
    }

    /// See [`Session::reveal_arguments`]. This takes a turn only if the call's record hides something.
    pub(crate) async fn reveal_arguments(&self, approval_key: Digest, call: &Arc<Call>) {
        let is_hidden = |session: &Session| {
            session
                .approvals()
                .pending(Timestamp::MIN)
                .any(|it| it.redacted && it.request.key == approval_key)
        };
        if self.read(is_hidden) {
            self.root().change(|session| session.reveal_arguments(approval_key, call)).await;
        }
    }

    /// A token that is cancelled when the task is closed or expires.
    pub(crate) fn ended(&self) -> CancellationToken {
        self.unrecorded().is_pinned = true;
        let ended = self.with_own_state(|own| own.ended.get_or_insert_with(|| self.new_end_token()).clone());
        // The token is stored before this check, so a close cannot slip between the two.
        if self.read(|session| session.is_closed()) {
            ended.cancel();
        }
        ended
    }

    /// No event marks the expiry of a child, so a timer stands in for one.
    fn new_end_token(&self) -> CancellationToken {
        let (ended, expires_at) = (CancellationToken::new(), self.opened.expires_at);
        if expires_at < self.root().opened.expires_at {
            let (ended, left) = (ended.clone(), expires_at.duration_since(Timestamp::now()));
            tokio::spawn(async move {
                ended.run_until_cancelled(tokio::time::sleep(left.try_into().unwrap_or_default())).await;
                ended.cancel();
            });
        }
        ended
    }

    /// Wakes everything that waits on [`Self::ended`] for any member of the family.
    pub(super) fn announce_end(&self) {
        self.announce(|_| true);
    }

    fn announce(&self, has_ended: impl Fn(&Session) -> bool) {
        let (family, unrecorded) = (self.family(), self.held().unrecorded.lock());
        let Some(unrecorded) = unrecorded.as_ref() else { return };
        let members = [&unrecorded.root].into_iter().chain(&unrecorded.children).zip(family.members());
        let ended = members.filter(|(_, session)| has_ended(session)).flat_map(|(own, _)| &own.ended);
        ended.for_each(CancellationToken::cancel);
    }

    /// Whether something in this process depends on this very copy, so that it must not be evicted.
    pub(super) fn is_pinned(&self) -> bool {
        self.held().unrecorded.lock().as_ref().is_some_and(|it| it.is_pinned)
    }

    /// The task's one value of type `T`, which is made on first use and lives only in this process.
    pub(crate) fn attachment<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.with_own_state(|own| Arc::clone(own.attachments.get_or_insert_default::<Arc<T>>()))
    }

    /// As [`Self::attachment`], for a value that must last as long as the task does.
    pub(crate) fn pinned_attachment<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.unrecorded().is_pinned = true;
        self.attachment()
    }

    fn unrecorded(&self) -> MappedMutexGuard<'_, UnrecordedState> {
        MutexGuard::map(self.held().unrecorded.lock(), |state| &mut **state.get_or_insert_default())
    }

    fn with_own_state<T>(&self, work: impl FnOnce(&mut MemberState) -> T) -> T {
        let UnrecordedState { root, children, .. } = &mut *self.unrecorded();
        children.resize_with(children.len().max(self.number), MemberState::default);
        work(self.number.checked_sub(1).and_then(|index| children.get_mut(index)).unwrap_or(root))
    }
}

/// Ids sort by the time at which their tasks were opened.
pub(crate) fn new_task_id(now: Timestamp) -> Result<String, getrandom::Error> {
    Ok(format!("t_{:011x}{:012x}", now.as_millisecond(), getrandom::u64()? >> 16))
}

pub(super) fn is_task_id(text: &str) -> bool {
    text.strip_prefix("t_").is_some_and(|hex| hex.len() == 23 && hex.bytes().all(|it| it.is_ascii_hexdigit()))
}
