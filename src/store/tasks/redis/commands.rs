//! The keys in Redis and the commands on them.
//!
//! Each family and each ledger is a list, and an entry's place in its list is its step. Redis decides
//! nothing. It only lets one writer take each step.

use std::sync::LazyLock;

use jiff::Timestamp;
use redis::{FromRedisValue, Pipeline, Script, ScriptInvocation, cmd, pipe};
use taskgate_core::Family;

use super::connection::RedisConnection;
use super::entry::StoredEntry;
use crate::store::StoreError;
use crate::store::tasks::NewEntry;
use crate::store::tasks::ledgers::{LedgerEntry, charges_of};

const OPEN: &str = "taskgate:v1:open";
const DUE: &str = "taskgate:v1:due";
const ASKING: &str = "taskgate:v1:asking";
/// How long a finished task can still be looked up.
const KEPT_SECONDS: u64 = 3600;
/// How long a replica counts as running after its last heartbeat.
const ALIVE_MILLISECONDS: u64 = 10_000;
/// The most events, or due tasks, in one reply.
const PAGE: u64 = 256;

static APPEND: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("append.lua")));
static SAVE_SESSION: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("session.lua")));

pub(super) struct RedisCommands {
    pub(super) connection: RedisConnection,
    /// The name of this process, as [`StoredEntry::by`] has it.
    writer: String,
    /// The key of the steps that this replica has taken, and may not yet have on its disk.
    unsynced: String,
}

/// What an event changes in the indexes of open, due and asking tasks.
#[derive(Clone, Copy)]
pub(super) enum IndexChange {
    Nothing,
    Opens {
        expires_at: Timestamp,
        limit: usize,
    },
    Asks,
    /// After this event, no call waits for a person.
    Answers,
    Finishes,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AppendReply {
    Stored,
    /// The family or a ledger has entries that the writer has not seen.
    Behind,
    /// The next step is kept for another writer, which lost the last one.
    Wait,
    TooMany,
}

fn key(kind: &str, name: &str) -> String {
    format!("taskgate:v1:{kind}:{name}")
}

impl RedisCommands {
    /// The name `replica` lasts as long as the data folder, and `run` as long as the process.
    pub(super) async fn connect(url: &str, replica: &str, run: &str) -> anyhow::Result<Self> {
        let (writer, mut heartbeat) = (format!("{replica}.{run}"), cmd("SET"));
        heartbeat.arg(key("alive", replica)).arg(&writer).arg("PX").arg(ALIVE_MILLISECONDS);
        let connection = RedisConnection::new(url, heartbeat).await?;
        // Some services keep `INFO` from their users.
        let ask = "local info = redis.pcall('INFO') return type(info) == 'string' and info or ''";
        warn_of_settings(&connection.query::<String>(cmd("EVAL").arg(ask).arg(0)).await?);
        Ok(Self { connection, writer, unsynced: key("unsynced", replica) })
    }

    pub(super) fn wrote(&self, entry: &StoredEntry) -> bool {
        entry.by == self.writer
    }

    pub(super) async fn is_running(&self, writer: &str) -> Result<bool, StoreError> {
        let replica = writer.split('.').next().unwrap_or_default();
        let running: Option<String> = self.connection.query(cmd("GET").arg(key("alive", replica))).await?;
        Ok(running.as_deref() == Some(writer))
    }

    /// After an error, the event may or may not have been stored.
    pub(super) async fn append(
        &self,
        entry: NewEntry<'_>,
        change: IndexChange,
    ) -> Result<AppendReply, StoreError> {
        let (change, expires_at, limit) = match change {
            IndexChange::Nothing => ("", 0, 0),
            IndexChange::Opens { expires_at, limit } => ("opens", expires_at.as_millisecond(), limit),
            IndexChange::Asks => ("asks", 0, 0),
            IndexChange::Answers => ("answers", 0, 0),
            IndexChange::Finishes => ("finishes", 0, 0),
        };
        let root = Family::root_id(entry.member);
        let mut append = APPEND.key(key("task", root));
        append.key((key("turn", root), OPEN, DUE, ASKING, &self.unsynced, key("sessions", root)));
        let step = entry.step.ok_or(StoreError)?;
        append.arg((root, step, StoredEntry::write(entry, &self.writer), &self.writer));
        append.arg((change, expires_at, limit, KEPT_SECONDS));
        for charge in charges_of(entry.event) {
            let json = serde_json::to_vec(&LedgerEntry { at: entry.at, amount: charge.amount });
            append.key(key("ledger", &charge.ledger)).arg((charge.step, json.map_err(|_| StoreError)?));
        }
        Ok(match self.script(&append).await? {
            1 => AppendReply::Stored,
            2 => AppendReply::Wait,
            3 => AppendReply::TooMany,
            _ => AppendReply::Behind,
        })
    }

    /// How many events the family has, and a page of them from `step` on.
    pub(super) async fn read(
        &self,
        root: &str,
        step: u64,
    ) -> Result<(u64, Vec<StoredEntry<'static>>), StoreError> {
        let (list, mut read) = (key("task", root), pipe());
        read.cmd("LRANGE").arg((&list, step, step + PAGE - 1)).cmd("LLEN").arg(&list);
        let (page, length): (Vec<Vec<u8>>, u64) = self.pipeline(&read).await?;
        Ok((length, page.iter().map(|bytes| StoredEntry::read(root, bytes)).collect::<Result<_, _>>()?))
    }

    pub(super) async fn entry(
        &self,
        root: &str,
        step: u64,
    ) -> Result<Option<StoredEntry<'static>>, StoreError> {
        let bytes: Option<Vec<u8>> =
            self.connection.query(cmd("LINDEX").arg((key("task", root), step))).await?;
        bytes.map(|bytes| StoredEntry::read(root, &bytes)).transpose()
    }

    /// A ledger's entries from `step` on.
    pub(super) async fn ledger(&self, name: &str, step: usize) -> Result<Vec<LedgerEntry>, StoreError> {
        let entries: Vec<Vec<u8>> =
            self.connection.query(cmd("LRANGE").arg((key("ledger", name), step, -1))).await?;
        entries.iter().map(|bytes| serde_json::from_slice(bytes).map_err(|_| StoreError)).collect()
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

    pub(super) fn sessions(&self, root: &str, expires_at: Timestamp) -> StoredSessions<'_> {
        StoredSessions { redis: self, key: key("sessions", root), expires_at }
    }

    async fn pipeline<T: FromRedisValue>(&self, commands: &Pipeline) -> Result<T, StoreError> {
        self.connection.run(|mut connection| async move { commands.query_async(&mut connection).await }).await
    }

    async fn script(&self, script: &ScriptInvocation<'_>) -> Result<u8, StoreError> {
        self.connection.run(|mut connection| async move { script.invoke_async(&mut connection).await }).await
    }
}

/// One task's MCP sessions, kept so that any replica can take one up.
pub(crate) struct StoredSessions<'a> {
    redis: &'a RedisCommands,
    key: String,
    expires_at: Timestamp,
}

impl StoredSessions<'_> {
    /// The task keeps only its newest `limit` sessions.
    pub(crate) async fn save(&self, id: &str, state: &str, limit: usize) -> Result<(), StoreError> {
        let arguments = (id, state, limit, self.expires_at.as_millisecond());
        self.redis.script(SAVE_SESSION.key(&self.key).arg(arguments)).await.map(drop)
    }

    pub(crate) async fn get(&self, id: &str) -> Result<Option<String>, StoreError> {
        self.redis.connection.query(cmd("HGET").arg((&self.key, id))).await
    }

    pub(crate) async fn remove(&self, id: &str) -> Result<(), StoreError> {
        self.redis.connection.query(cmd("HDEL").arg((&self.key, id))).await
    }
}

fn warn_of_settings(info: &str) {
    let setting = |name| info.lines().find_map(|line| line.strip_prefix(name));
    if setting("aof_enabled:") == Some("0") {
        tracing::warn!("the store has `appendonly no`: its restart could give spent budgets back");
    }
    if setting("maxmemory_policy:").is_some_and(|policy| policy != "noeviction") {
        tracing::warn!("the store may evict keys, and so lose open tasks; set `maxmemory-policy noeviction`");
    }
}
