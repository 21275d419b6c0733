//! The store that replicas share: each task's events in a Redis list, and indexes of the open tasks.
//!
//! An event's place in its list is its step. The store decides nothing; it only lets one writer
//! take each step.

mod entry;
mod link;

use std::sync::LazyLock;

use jiff::Timestamp;
use redis::{Cmd, Script, cmd, pipe};
use taskgate_core::event::Event;

pub(crate) use self::entry::Entry;
use self::link::Link;
use super::StoreError;

const OPEN: &str = "taskgate:v1:open";
const DUE: &str = "taskgate:v1:due";
const ASKING: &str = "taskgate:v1:asking";
/// How long a finished task can still be looked up.
const KEPT_SECONDS: u64 = 3600;
/// How long a replica counts as running after its last sign of life.
const ALIVE_MILLISECONDS: u64 = 10_000;
/// The most events, or due tasks, in one reply.
const PAGE: u64 = 256;

static APPEND: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("append.lua")));
static SESSION: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("session.lua")));

pub(crate) struct Shared {
    link: Link,
    /// This process, as [`Entry::by`] names it.
    writer: String,
    heartbeat: Cmd,
    /// The key of the steps that this replica has taken, and may not yet have on its disk.
    unsynced: String,
}

/// What an event changes in the indexes.
#[derive(Clone, Copy)]
pub(crate) enum Mark {
    Nothing,
    Opens {
        expires_at: Timestamp,
        most: usize,
    },
    Asks,
    /// No call waits for a person after it.
    Answers,
    Finishes,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Appended {
    Done,
    /// The step is taken. For a moment, the next one is kept for this writer.
    Behind,
    /// The next step is kept for another writer.
    Wait,
    TooMany,
}

fn key(kind: &str, name: &str) -> String {
    format!("taskgate:v1:{kind}:{name}")
}

impl Shared {
    /// `replica` lasts as long as the data folder, and `run` as long as the process.
    pub(crate) async fn connect(url: &str, replica: &str, run: &str) -> anyhow::Result<Self> {
        let (writer, mut heartbeat) = (format!("{replica}.{run}"), cmd("SET"));
        heartbeat.arg(key("alive", replica)).arg(&writer).arg("PX").arg(ALIVE_MILLISECONDS);
        let link = Link::new(url, &heartbeat).await?;
        let shared = Self { link, writer, heartbeat, unsynced: key("unsynced", replica) };
        shared.warn_of_settings().await?;
        Ok(shared)
    }

    async fn warn_of_settings(&self) -> Result<(), StoreError> {
        // Some services keep `INFO` from their users.
        let ask = "local info = redis.pcall('INFO') return type(info) == 'string' and info or ''";
        let info: String = self.link.run(cmd("EVAL").arg(ask).arg(0)).await?;
        let setting = |name| info.lines().find_map(|line| line.strip_prefix(name));
        if setting("aof_enabled:") == Some("0") {
            tracing::warn!("the store has `appendonly no`: its restart could give spent budgets back");
        }
        if setting("maxmemory_policy:").is_some_and(|policy| policy != "noeviction") {
            tracing::warn!(
                "the store may evict keys, and so lose open tasks; set `maxmemory-policy noeviction`"
            );
        }
        Ok(())
    }

    pub(crate) fn is_up(&self) -> bool {
        self.link.is_up()
    }

    pub(crate) fn wrote(&self, entry: &Entry) -> bool {
        entry.by == self.writer
    }

    /// Says that this process runs, and connects again if need be.
    pub(crate) async fn beat(&self) -> Result<(), StoreError> {
        self.link.check(&self.heartbeat).await
    }

    pub(crate) async fn is_running(&self, writer: &str) -> Result<bool, StoreError> {
        let replica = writer.split('.').next().unwrap_or_default();
        let running: Option<String> = self.link.run(cmd("GET").arg(key("alive", replica))).await?;
        Ok(running.as_deref() == Some(writer))
    }

    /// After an error, the event may or may not have been added.
    pub(crate) async fn append(
        &self,
        (task, step): (&str, u64),
        at: Timestamp,
        event: &Event,
        mark: Mark,
    ) -> Result<Appended, StoreError> {
        let (mark, expires_at, most) = match mark {
            Mark::Nothing => ("", 0, 0),
            Mark::Opens { expires_at, most } => ("opens", expires_at.as_millisecond(), most),
            Mark::Asks => ("asks", 0, 0),
            Mark::Answers => ("answers", 0, 0),
            Mark::Finishes => ("finishes", 0, 0),
        };
        let mut append = APPEND.key(key("task", task));
        append.key((key("turn", task), OPEN, DUE, ASKING, &self.unsynced, key("sessions", task)));
        append.arg((task, step, Entry::write(at, &self.writer, event), &self.writer));
        append.arg((mark, expires_at, most, KEPT_SECONDS));
        Ok(match self.link.invoke(&append).await? {
            1 => Appended::Done,
            2 => Appended::Wait,
            3 => Appended::TooMany,
            _ => Appended::Behind,
        })
    }

    /// How many events the task has, and a page of them from `step` on.
    pub(crate) async fn read(&self, task: &str, step: u64) -> Result<(u64, Vec<Entry<'static>>), StoreError> {
        let (list, mut read) = (key("task", task), pipe());
        read.cmd("LRANGE").arg((&list, step, step + PAGE - 1)).cmd("LLEN").arg(&list);
        let (page, length): (Vec<Vec<u8>>, u64) = self.link.run_all(&read).await?;
        Ok((length, page.iter().map(|bytes| Entry::read(task, bytes)).collect::<Result<_, _>>()?))
    }

    pub(crate) async fn entry(&self, task: &str, step: u64) -> Result<Option<Entry<'static>>, StoreError> {
        let bytes: Option<Vec<u8>> = self.link.run(cmd("LINDEX").arg((key("task", task), step))).await?;
        bytes.map(|bytes| Entry::read(task, &bytes)).transpose()
    }

    /// Takes a task out of the store and its indexes.
    pub(crate) async fn forget(&self, task: &str) -> Result<(), StoreError> {
        let mut forget = pipe();
        forget.cmd("DEL").arg((key("task", task), key("sessions", task))).cmd("SREM").arg((ASKING, task));
        self.link.run_all(forget.cmd("ZREM").arg((OPEN, task)).cmd("ZREM").arg((DUE, task))).await
    }

    /// The ids of unfinished tasks that follow `after`, in order.
    pub(crate) async fn open_after(&self, after: &str, limit: usize) -> Result<Vec<String>, StoreError> {
        self.link.run(cmd("ZRANGEBYLEX").arg((OPEN, format!("({after}"), "+", "LIMIT", 0, limit))).await
    }

    /// How many tasks are unfinished, and the ids of the newest.
    pub(crate) async fn newest(&self, limit: usize) -> Result<(usize, Vec<String>), StoreError> {
        let mut read = pipe();
        read.cmd("ZCARD").arg(OPEN).cmd("ZREVRANGEBYLEX").arg((OPEN, "+", "-", "LIMIT", 0, limit));
        self.link.run_all(&read).await
    }

    pub(crate) async fn asking(&self) -> Result<Vec<String>, StoreError> {
        self.link.run(cmd("SMEMBERS").arg(ASKING)).await
    }

    /// A page of the unfinished tasks that have expired, past the first `skipped`.
    pub(crate) async fn due(&self, now: Timestamp, skipped: usize) -> Result<Vec<String>, StoreError> {
        let range = (DUE, "-inf", now.as_millisecond(), "LIMIT", skipped, PAGE);
        self.link.run(cmd("ZRANGEBYSCORE").arg(range)).await
    }

    /// The tasks and steps that this replica took, and has not said to be on its disk.
    pub(crate) async fn unsynced(&self) -> Result<Vec<(String, u64)>, StoreError> {
        let steps: Vec<String> = self.link.run(cmd("SMEMBERS").arg(&self.unsynced)).await?;
        let steps = steps.iter().filter_map(|text| text.split_once(' '));
        Ok(steps.filter_map(|(task, step)| Some((task.to_owned(), step.parse().ok()?))).collect())
    }

    pub(crate) async fn synced(&self, steps: &[(String, u64)]) -> Result<(), StoreError> {
        for steps in steps.chunks(4096) {
            let steps: Vec<_> = steps.iter().map(|(task, step)| format!("{task} {step}")).collect();
            self.link.run::<()>(cmd("SREM").arg(&self.unsynced).arg(steps)).await?;
        }
        Ok(())
    }

    /// Keeps what a replica needs to take up an MCP session. A task keeps its newest `most`.
    pub(crate) async fn keep_session(
        &self,
        (task, id): (&str, &str),
        state: &str,
        most: usize,
        expires_at: Timestamp,
    ) -> Result<(), StoreError> {
        let mut keep = SESSION.key(key("sessions", task));
        self.link.invoke(keep.arg((id, state, most, expires_at.as_millisecond()))).await.map(drop)
    }

    pub(crate) async fn session(&self, task: &str, id: &str) -> Result<Option<String>, StoreError> {
        self.link.run(cmd("HGET").arg((key("sessions", task), id))).await
    }

    pub(crate) async fn end_session(&self, task: &str, id: &str) -> Result<(), StoreError> {
        self.link.run(cmd("HDEL").arg((key("sessions", task), id))).await
    }
}
