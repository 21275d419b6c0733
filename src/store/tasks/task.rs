//! One open task, with its children, as this process holds it.

use std::sync::Arc;

use hyper::http::Extensions;
use jiff::Timestamp;
use parking_lot::Mutex;
use taskgate_core::event::OpenRecord;
use taskgate_core::{Call, Digest, Family, RateLimiter, Session};
use tokio_util::sync::CancellationToken;

use super::redis::Cursor;

pub(crate) struct Task {
    pub(crate) id: Arc<str>,
    pub(crate) opened: Arc<OpenRecord>,
    pub(crate) opened_at: Timestamp,
    /// The number of its `open` record in the journal, if it is a local task.
    pub(super) first_seq: u64,
    /// Deciding, charging and appending happen under this lock. Reading a fact or calling a tool never does.
    pub(super) memory: Mutex<TaskMemory>,
    /// This is set if the task is a copy of one in Redis.
    pub(super) cursor: Option<Box<tokio::sync::Mutex<Cursor>>>,
}

pub(super) struct TaskMemory {
    pub(super) family: Family,
    rate: RateLimiter,
    /// This is made when it is first needed, as most tasks have nobody who waits for their end.
    pub(super) ended: Option<CancellationToken>,
    attachments: Extensions,
    /// Whether something in this process depends on this very copy, so that it must not be evicted.
    pub(super) is_pinned: bool,
}

impl Task {
    /// The store sets `first_seq` or `cursor` before it takes the task in.
    pub(super) fn new(id: &str, mut opened: OpenRecord, opened_at: Timestamp) -> Self {
        opened.params.shrink_to_fit();
        opened.facts.shrink_to_fit();
        let opened = Arc::new(opened);
        let family = Family::new(Session::new(Arc::clone(&opened), opened_at));
        let (rate, ended, attachments, is_pinned) = Default::default();
        let memory = Mutex::new(TaskMemory { family, rate, ended, attachments, is_pinned });
        Self { id: id.into(), opened, opened_at, first_seq: 0, memory, cursor: None }
    }

    pub(super) fn is_local(&self) -> bool {
        self.cursor.is_none()
    }

    pub(crate) fn read<T>(&self, read: impl FnOnce(&Session) -> T) -> T {
        read(&self.memory.lock().family.root)
    }

    /// Takes one call from the task's rate in this process. Returns `false` if it is over that rate.
    pub(crate) fn allows_call(&self, per_second: u32, now: Timestamp) -> bool {
        self.memory.lock().rate.allows_call(per_second, now)
    }

    /// See [`Session::reveal_arguments`].
    pub(crate) fn reveal_arguments(&self, approval_key: Digest, call: &Arc<Call>) {
        self.memory.lock().family.root.reveal_arguments(approval_key, call);
    }

    /// A token that is cancelled when the task is closed or expires.
    pub(crate) fn ended(&self) -> CancellationToken {
        let memory = &mut *self.memory.lock();
        memory.is_pinned = true;
        let ended = memory.ended.get_or_insert_default();
        if memory.family.root.closed.is_some() {
            ended.cancel();
        }
        ended.clone()
    }

    /// The task's one value of type `T`, which is made on first use and lives only in this process.
    pub(crate) fn attachment<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        Arc::clone(self.memory.lock().attachments.get_or_insert_default::<Arc<T>>())
    }

    /// As [`Self::attachment`], for a value that must last as long as the task does.
    pub(crate) fn pinned_attachment<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.memory.lock().is_pinned = true;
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
