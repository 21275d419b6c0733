//! What the request on a connection holds of its listener's limits.
//!
//! It is local to the connection's task, so finding a task or reading a body is enough to come under
//! the limits, and no door can forget them. A request past a limit is never resumed: its connection
//! drops the door's future, and answers in its place.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use super::busy::Busy;
use super::peer::Peer;
use super::shares::Share;
use super::{Allowance, Shared, weight};

tokio::task_local! {
    static VISIT: Visit;
}

struct Visit {
    peer: Arc<Peer>,
    held: RefCell<Held>,
    refused: Cell<Option<Busy>>,
    /// The whole response is made, and the request ends once it is written.
    answered: Cell<bool>,
}

/// Gives back what it holds when it is dropped.
struct Held {
    shared: Arc<Shared>,
    /// Stays between requests, as the next is most often the same task's.
    share: Option<Arc<Share>>,
    seated: bool,
    memory: usize,
}

/// A body that could not be taken even if it were the only one.
pub(in crate::server) struct TooHeavy(pub(in crate::server) usize);

/// Counts the request as one of at most `limit` that its task has under way.
pub(in crate::server) async fn enter(task: &Arc<str>, limit: usize) {
    claim(|visit| {
        visit.work()?;
        visit.held.borrow_mut().seat(task, limit)
    })
    .await;
}

/// Counts the request as work, though it belongs to no task.
pub(in crate::server) async fn enter_as_host() {
    claim(Visit::work).await;
}

/// Raises the memory that is set aside for the request's body to `weight`.
pub(in crate::server) async fn reserve(weight: usize, body_limit: usize) -> Result<(), TooHeavy> {
    if weight <= weight::FREE {
        return Ok(());
    }
    // A task's half always has room for the largest body that the policy allows.
    let total = allowance().body_memory.max(weight::of_bytes(body_limit).saturating_mul(5) / 2);
    if weight > total / 2 {
        return Err(TooHeavy(total / 2));
    }
    claim(|visit| visit.held.borrow_mut().grow(weight, total)).await;
    Ok(())
}

pub(in crate::server) fn patience() -> Duration {
    allowance().patience
}

fn allowance() -> Allowance {
    VISIT.try_with(|visit| visit.peer.shared.allowance).unwrap_or_default()
}

async fn claim(take: impl FnOnce(&Visit) -> Result<(), Busy>) {
    let taken = VISIT.try_with(|visit| take(visit).map_err(|busy| visit.refused.set(Some(busy))));
    if matches!(taken, Ok(Err(()))) {
        std::future::pending::<()>().await;
    }
}

pub(super) fn scope<F: Future>(peer: Arc<Peer>, connection: F) -> impl Future<Output = F::Output> {
    let held = RefCell::new(Held::new(&peer.shared));
    VISIT.scope(Visit { peer, held, refused: Cell::new(None), answered: Cell::new(false) }, connection)
}

pub(super) fn refusal() -> Option<Busy> {
    VISIT.try_with(|visit| visit.refused.take()).ok().flatten()
}

/// Says that the whole response is made. A `small` one frees the task's place before the client can
/// see it, so that a client that keeps exactly to the limit is never refused.
pub(super) fn answered(small: bool) {
    let _ = VISIT.try_with(|visit| {
        visit.answered.set(true);
        if small {
            visit.held.borrow_mut().release();
        }
    });
}

/// Ends the request, if it has been answered.
pub(super) fn written() {
    let _ = VISIT.try_with(|visit| {
        if visit.answered.take() {
            visit.held.borrow_mut().release();
            visit.peer.rest();
        }
    });
}

impl Visit {
    fn work(&self) -> Result<(), Busy> {
        self.peer.work().then_some(()).ok_or(Busy::Connections)
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        self.peer.leave();
    }
}

impl Held {
    fn new(shared: &Arc<Shared>) -> Self {
        Self { shared: Arc::clone(shared), share: None, seated: false, memory: 0 }
    }

    fn seat(&mut self, task: &Arc<str>, limit: usize) -> Result<(), Busy> {
        self.release();
        self.share.take_if(|share| share.task != *task);
        let share = self.share.get_or_insert_with(|| self.shared.shares.of(task));
        self.seated = share.requests.take(1, limit);
        self.seated.then_some(()).ok_or(Busy::TaskRequests)
    }

    fn grow(&mut self, weight: usize, total: usize) -> Result<(), Busy> {
        let more = weight.saturating_sub(self.memory);
        if self.share.as_ref().is_some_and(|share| !share.memory.take(more, total / 2)) {
            return Err(Busy::TaskBodies);
        }
        if !self.shared.shares.memory.take(more, total) {
            self.share.iter().for_each(|share| share.memory.give_back(more));
            return Err(Busy::Bodies);
        }
        self.memory += more;
        Ok(())
    }

    fn release(&mut self) {
        let (seated, memory) = (std::mem::take(&mut self.seated), std::mem::take(&mut self.memory));
        self.shared.shares.memory.give_back(memory);
        if let Some(share) = &self.share {
            share.requests.give_back(seated.into());
            share.memory.give_back(memory);
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.release();
    }
}
