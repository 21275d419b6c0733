//! The keys in Redis and the commands on them. `lists` has those that append and read events.
//!
//! Each family is a list, and an entry's place in its list is its step. Redis decides
//! nothing. It only lets one writer take each step.

use std::sync::LazyLock;

use jiff::Timestamp;
use redis::{FromRedisValue, Pipeline, Script, ScriptInvocation, cmd, pipe};
use tokio::sync::Semaphore;

use super::connection::RedisConnection;
use super::entry::StoredEntry;
use crate::store::StoreError;

pub(super) const OPEN: &str = "taskgate:v1:open";
pub(super) const DUE: &str = "taskgate:v1:due";
pub(super) const ASKING: &str = "taskgate:v1:asking";
pub(super) const FINISHED: &str = "taskgate:v1:finished";
/// The most events, due tasks or keys in one reply.
pub(super) const PAGE: u64 = 256;
/// How long a replica counts as running after its last heartbeat.
const ALIVE_MILLISECONDS: u64 = 10_000;
/// How many pages of events may be on their way over the main connection.
const MAX_READERS: usize = 256;

const PRELUDE: &str = include_str!("scripts/prelude.lua");
static DROP_FINISHED: LazyLock<Script> = LazyLock::new(|| script(include_str!("scripts/drop_finished.lua")));
static SET_EXPIRY: LazyLock<Script> = LazyLock::new(|| script(include_str!("scripts/set_expiry.lua")));

pub(super) struct RedisCommands {
    pub(super) connection: RedisConnection,
    /// The name of this process, as [`StoredEntry::by`] has it.
    pub(super) writer: String,
    /// The key of the steps that this replica has taken, and may not yet have on its disk.
    pub(super) unsynced: String,
    pub(super) readers: Semaphore,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum WriteReply {
    /// The family or a ledger has changed since the writer read it.
    Behind,
    Stored,
    /// The next step is kept for another writer, which lost the last one.
    Wait,
    /// The limit of open tasks is reached.
    TooMany,
    Full,
    OverShare,
}

pub(super) fn key(kind: &str, name: &str) -> String {
    format!("taskgate:v1:{kind}:{name}")
}

pub(super) fn script(body: &str) -> Script {
    Script::new(&[PRELUDE, body].concat())
}

impl RedisCommands {
    /// The name `replica` lasts as long as the data folder, and `run` as long as the process.
    pub(super) async fn connect(url: &str, replica: &str, run: &str) -> anyhow::Result<Self> {
        let (writer, mut heartbeat) = (format!("{replica}.{run}"), cmd("EVAL"));
        heartbeat.arg([PRELUDE, include_str!("scripts/heartbeat.lua")].concat());
        heartbeat.arg((2, key("alive", replica), FINISHED, &writer, ALIVE_MILLISECONDS));
        let connection = RedisConnection::new(url, heartbeat).await?;
        // Some services keep `INFO` from their users.
        let ask = "local info = redis.pcall('INFO') return type(info) == 'string' and info or ''";
        warn_of_settings(&connection.query::<String>(cmd("EVAL").arg(ask).arg(0)).await?);
        Ok(Self {
            connection,
            writer,
            unsynced: key("unsynced", replica),
            readers: Semaphore::new(MAX_READERS),
        })
    }

    pub(super) fn wrote(&self, entry: &StoredEntry) -> bool {
        entry.by == self.writer
    }

    pub(super) async fn is_running(&self, writer: &str) -> Result<bool, StoreError> {
        let replica = writer.split('.').next().unwrap_or_default();
        let running: Option<String> = self.connection.query(cmd("GET").arg(key("alive", replica))).await?;
        Ok(running.as_deref() == Some(writer))
    }

    /// Removes a task from Redis and from its indexes.
    pub(super) async fn forget(&self, root: &str) -> Result<(), StoreError> {
        let mut forget = pipe();
        forget.cmd("DEL").arg((key("task", root), key("sessions", root))).cmd("SREM").arg((ASKING, root));
        self.pipeline(forget.cmd("ZREM").arg((OPEN, root)).cmd("ZREM").arg((DUE, root))).await
    }

    /// The ids of the unfinished tasks that follow `after`, in order.
    pub(super) async fn open_after(&self, after: &str, limit: usize) -> Result<Vec<String>, StoreError> {
        let range = (OPEN, format!("({after}"), "+", "LIMIT", 0, limit);
        self.connection.query(cmd("ZRANGEBYLEX").arg(range)).await
    }

    /// How many tasks are unfinished, and the ids of the newest.
    pub(super) async fn newest(&self, limit: usize) -> Result<(usize, Vec<String>), StoreError> {
        let range = (OPEN, "+", "-", "LIMIT", 0, limit);
        self.pipeline(pipe().cmd("ZCARD").arg(OPEN).cmd("ZREVRANGEBYLEX").arg(range)).await
    }

    pub(super) async fn asking(&self) -> Result<Vec<String>, StoreError> {
        self.connection.query(cmd("SMEMBERS").arg(ASKING)).await
    }

    /// A page of the unfinished tasks that have expired, after the first `skipped` of them.
    pub(super) async fn due(&self, now: Timestamp, skipped: usize) -> Result<Vec<String>, StoreError> {
        let range = (DUE, "-inf", now.as_millisecond(), "LIMIT", skipped, PAGE);
        self.connection.query(cmd("ZRANGEBYSCORE").arg(range)).await
    }

    /// The families and steps that this replica took, and has not yet marked as being on its disk.
    pub(super) async fn unsynced(&self) -> Result<Vec<(String, u64)>, StoreError> {
        let steps: Vec<String> = self.connection.query(cmd("SMEMBERS").arg(&self.unsynced)).await?;
        let steps = steps.iter().filter_map(|text| text.split_once(' '));
        Ok(steps.filter_map(|(root, step)| Some((root.to_owned(), step.parse().ok()?))).collect())
    }

    pub(super) async fn mark_synced(&self, steps: &[(String, u64)]) -> Result<(), StoreError> {
        for steps in steps.chunks(4096) {
            let steps: Vec<_> = steps.iter().map(|(root, step)| format!("{root} {step}")).collect();
            self.connection.query::<()>(cmd("SREM").arg(&self.unsynced).arg(steps)).await?;
        }
        Ok(())
    }

    /// Deletes a few of the tasks that finished first. Returns `false` if there were none.
    pub(super) async fn drop_finished(&self) -> Result<bool, StoreError> {
        self.script::<u64>(&DROP_FINISHED.key(FINISHED)).await.map(|dropped| dropped > 0)
    }

    /// Goes through all of the guard's keys, and gives each the expiry that it should have.
    pub(super) async fn set_expiry_of_all(&self, sets_expiry: bool) -> Result<(), StoreError> {
        let mut position = 0;
        loop {
            let scan = (position, "MATCH", "taskgate:v1:*", "COUNT", PAGE);
            let (next, keys): (u64, Vec<Vec<u8>>) = self.connection.query(cmd("SCAN").arg(scan)).await?;
            self.write(SET_EXPIRY.key((DUE, FINISHED)).key(keys).arg(sets_expiry)).await?;
            if next == 0 {
                return Ok(());
            }
            position = next;
        }
    }

    pub(super) async fn write(&self, script: &ScriptInvocation<'_>) -> Result<WriteReply, StoreError> {
        self.script(script).await.map(|code| self.write_reply(code))
    }

    /// `scripts/prelude.lua` has the same numbers.
    pub(super) fn write_reply(&self, code: u8) -> WriteReply {
        match code {
            1 => WriteReply::Stored,
            2 => WriteReply::Wait,
            3 => WriteReply::TooMany,
            4 => {
                self.connection.note_full();
                WriteReply::Full
            }
            5 => WriteReply::OverShare,
            _ => WriteReply::Behind,
        }
    }

    async fn pipeline<T: FromRedisValue>(&self, commands: &Pipeline) -> Result<T, StoreError> {
        self.connection.run(|mut connection| async move { commands.query_async(&mut connection).await }).await
    }

    pub(super) async fn script<T: FromRedisValue>(
        &self,
        script: &ScriptInvocation<'_>,
    ) -> Result<T, StoreError> {
        self.connection.run(|mut connection| async move { script.invoke_async(&mut connection).await }).await
    }
}

fn warn_of_settings(info: &str) {
    let setting = |name| info.lines().find_map(|line| line.strip_prefix(name));
    if setting("aof_enabled:") == Some("0") {
        tracing::warn!("the store has `appendonly no`: its restart could give spent budgets back");
    }
    match setting("maxmemory_policy:") {
        Some("noeviction") => {}
        Some(_) => tracing::warn!(
            "the store may evict keys, and so lose open tasks; set `maxmemory-policy noeviction`"
        ),
        None => {
            tracing::warn!("the store does not answer `INFO`, so the guard cannot see it run short of memory")
        }
    }
}
