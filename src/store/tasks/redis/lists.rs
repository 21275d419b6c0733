//! Appends to a family's list in Redis, and reads it in pages of bounded size.

use std::sync::LazyLock;

use jiff::Timestamp;
use redis::{Script, ScriptInvocation, cmd};
use taskgate_core::Family;

use super::commands::{ASKING, DUE, FINISHED, OPEN, PAGE, RedisCommands, WriteReply, key, script};
use super::entry::StoredEntry;
use crate::store::StoreError;
use crate::store::tasks::NewEntry;
use crate::store::tasks::ledgers::{LedgerEntry, charges_of};

/// The largest entry, and the largest page of entries, that goes over the main connection.
const MAIN_BYTES: usize = 64 << 10;
/// The largest page on the bulk connection. An entry that is larger is read alone.
const BULK_BYTES: usize = 1 << 20;

static APPEND: LazyLock<Script> = LazyLock::new(|| script(include_str!("scripts/append.lua")));
static READ: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("scripts/read.lua")));

/// An entry that is ready to be sent.
pub(super) struct Append<'a> {
    pub(super) entry: NewEntry<'a>,
    /// The entry as [`StoredEntry::write`] gives it.
    pub(super) bytes: Vec<u8>,
    pub(super) change: IndexChange,
    /// How many bytes the family's list holds before this entry.
    pub(super) held: usize,
    /// An essential entry is stored even if its task is over its share, or the store is full.
    pub(super) is_essential: bool,
}

/// What an event changes in the indexes of open, due, asking and finished tasks.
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

pub(super) struct Page {
    /// How many entries the whole list has.
    pub(super) length: u64,
    pub(super) entries: Vec<StoredEntry<'static>>,
}

impl RedisCommands {
    /// After an error, the event may or may not have been stored.
    pub(super) async fn append(&self, append: &Append<'_>) -> Result<WriteReply, StoreError> {
        if !append.is_essential && self.connection.health().is_full {
            return Ok(WriteReply::Full);
        }
        let size = append.held + append.bytes.len();
        if append.bytes.len() <= MAIN_BYTES {
            return self.write(&self.append_script(append, &append.bytes, size)?).await;
        }
        // Redis is asked first, because merely receiving an entry that it will refuse could fill it.
        let mut turn = self.connection.bulk_turn().await;
        let reply = self.write(&self.append_script(append, &[], size)?).await?;
        if reply != WriteReply::Stored {
            return Ok(reply);
        }
        // A size of 0 skips the check of the share, which would count the entry's own buffer against it.
        let script = &self.append_script(append, &append.bytes, 0)?;
        let sent = self.connection.run_bulk(&mut turn, async |mut bulk| script.invoke_async(&mut bulk).await);
        sent.await.map(|code| self.write_reply(code))
    }

    fn append_script(
        &self,
        &Append { entry, change, is_essential, .. }: &Append,
        bytes: &[u8],
        size: usize,
    ) -> Result<ScriptInvocation<'static>, StoreError> {
        let (change, expires_at, limit) = match change {
            IndexChange::Nothing => ("", 0, 0),
            IndexChange::Opens { expires_at, limit } => ("opens", expires_at.as_millisecond(), limit),
            IndexChange::Asks => ("asks", 0, 0),
            IndexChange::Answers => ("answers", 0, 0),
            IndexChange::Finishes => ("finishes", 0, 0),
        };
        let root = Family::root_id(entry.member);
        let mut script = APPEND.key(key("task", root));
        script.key((key("turn", root), OPEN, DUE, ASKING, FINISHED, &self.unsynced, key("sessions", root)));
        script.arg((root, entry.step.ok_or(StoreError)?)).arg(bytes).arg(&self.writer);
        script.arg((change, expires_at, limit, size, is_essential, self.connection.health().sets_expiry));
        for charge in charges_of(entry.event) {
            let json = serde_json::to_vec(&LedgerEntry { at: entry.at, amount: charge.amount });
            script.key(key("ledger", &charge.ledger)).arg((charge.step, json.map_err(|_| StoreError)?));
        }
        Ok(script)
    }

    /// A page of the family's entries from `step` on. It is empty only if there are none.
    pub(super) async fn read(&self, root: &str, step: u64) -> Result<Page, StoreError> {
        self.read_page(root, step, PAGE).await
    }

    pub(super) async fn entry(
        &self,
        root: &str,
        step: u64,
    ) -> Result<Option<StoredEntry<'static>>, StoreError> {
        Ok(self.read_page(root, step, 1).await?.entries.pop())
    }

    async fn read_page(&self, root: &str, step: u64, count: u64) -> Result<Page, StoreError> {
        let list = &key("task", root);
        let read = |bytes: usize| {
            let mut script = READ.key(list);
            script.arg((step, count, bytes));
            script
        };
        let (length, page): (u64, Vec<Vec<u8>>) = {
            let _permit = self.readers.acquire().await.map_err(|_| StoreError)?;
            self.script(&read(MAIN_BYTES)).await?
        };
        if !page.is_empty() || length <= step {
            return parse_page(root, length, &page);
        }
        let mut turn = self.connection.bulk_turn().await;
        let reading = self.connection.run_bulk(&mut turn, async |mut bulk| {
            let (length, mut page): (u64, Vec<Vec<u8>>) = read(BULK_BYTES).invoke_async(&mut bulk).await?;
            if page.is_empty() && length > step {
                page = cmd("LRANGE").arg((list, step, step)).query_async(&mut bulk).await?;
            }
            Ok((length, page))
        });
        let ((length, page), root) = (reading.await?, root.to_owned());
        // The turn lasts until the page is parsed, so that this process parses one large page at a time.
        let parsing = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            parse_page(&root, length, &page)
        });
        parsing.await.map_err(|_| StoreError)?
    }
}

fn parse_page(root: &str, length: u64, page: &[Vec<u8>]) -> Result<Page, StoreError> {
    let entries = page.iter().map(|bytes| StoredEntry::read(root, bytes)).collect::<Result<_, _>>()?;
    Ok(Page { length, entries })
}
