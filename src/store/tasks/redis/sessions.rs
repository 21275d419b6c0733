//! One task's MCP sessions, kept in Redis so that any replica can take one up.

use std::sync::LazyLock;

use jiff::Timestamp;
use redis::{Script, cmd};

use super::commands::{RedisCommands, WriteReply, key, script};
use crate::store::StoreError;
use crate::store::tasks::WriteError;

static SAVE: LazyLock<Script> = LazyLock::new(|| script(include_str!("scripts/session.lua")));

pub(crate) struct StoredSessions<'a> {
    redis: &'a RedisCommands,
    key: String,
    expires_at: Timestamp,
}

impl<'a> StoredSessions<'a> {
    pub(super) fn new(redis: &'a RedisCommands, root: &str, expires_at: Timestamp) -> Self {
        Self { redis, key: key("sessions", root), expires_at }
    }

    /// The task keeps only its newest `limit` sessions.
    pub(crate) async fn save(&self, id: &str, state: &str, limit: usize) -> Result<(), WriteError> {
        if self.redis.connection.health().is_full {
            return Err(WriteError::Full);
        }
        let arguments = (id, state, limit, self.expires_at.as_millisecond());
        match self.redis.write(SAVE.key(&self.key).arg(arguments)).await? {
            WriteReply::Full => Err(WriteError::Full),
            WriteReply::OverShare => Err(WriteError::OverShare),
            _ => Ok(()),
        }
    }

    pub(crate) async fn get(&self, id: &str) -> Result<Option<String>, StoreError> {
        self.redis.connection.query(cmd("HGET").arg((&self.key, id))).await
    }

    pub(crate) async fn remove(&self, id: &str) -> Result<(), StoreError> {
        self.redis.connection.query(cmd("HDEL").arg((&self.key, id))).await
    }
}
