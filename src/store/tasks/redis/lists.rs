//! Appends to a family's list in Redis, and reads it in pages of bounded size.

use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use redis::{Script, ScriptInvocation, cmd};
use taskgate_core::Family;
use tokio_util::task::AbortOnDropHandle;

use super::commands::{ASKING, DUE, FINISHED, OPEN, PAGE, RedisCommands, WriteReply, key, script};
use super::entry::StoredEntry;
use crate::store::StoreError;
use crate::store::tasks::NewEntry;
use crate::store::tasks::ledgers::LedgerWrite;

/// The largest entry, and the largest page of entries, that goes over the main connection.
pub(super) const MAIN_BYTES: usize = 64 << 10;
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
    pub(super) ledgers: &'a [LedgerWrite],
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

/// The length of a list, and some of its entries as Redis holds them.
type RawPage = (u64, Vec<Vec<u8>>);

pub(super) struct Page {
    /// How many entries the whole list has.
    pub(super) length: u64,
    pub(super) entries: Vec<StoredEntry<'static>>,
}

impl RedisCommands {
    /// After an error, the event may or may not have been stored.
    pub(super) async fn append(self: &Arc<Self>, append: &Append<'_>) -> Result<WriteReply, StoreError> {
        if !append.is_essential && self.connection.health().is_full {
            return Ok(WriteReply::Full);
        }
        let size = append.held + append.bytes.len();
        if append.bytes.len() <= MAIN_BYTES {
            return self.write(&self.append_script(append, &append.bytes, size)?).await;
        }
        let question = self.append_script(append, &[], size)?;
        // A size of 0 skips the check of the share, which would count the entry's own buffer against it.
        let (script, redis) = (self.append_script(append, &append.bytes, 0)?, Arc::clone(self));
        spawn_bulk(async move {
            let mut turn = redis.connection.bulk_turn().await;
            // Redis is asked first, because merely receiving an entry that it will refuse could fill it.
            let reply = redis.write(&question).await?;
            if reply != WriteReply::Stored {
                return Ok(reply);
            }
            let send = |mut bulk| async move { script.invoke_async(&mut bulk).await };
            redis.connection.run_bulk(&mut turn, send).await.map(|code| redis.write_reply(code))
        })
        .await
    }

    fn append_script(
        &self,
        &Append { entry, change, is_essential, ledgers, .. }: &Append,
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
        super::ledgers::add_to_script(&mut script, ledgers);
        Ok(script)
    }

    /// A page of the family's entries from `step` on. It is empty only if there are none.
    pub(super) async fn read(self: &Arc<Self>, root: &str, step: u64) -> Result<Page, StoreError> {
        self.read_page(root, step, PAGE).await
    }

    pub(super) async fn entry(
        self: &Arc<Self>,
        root: &str,
        step: u64,
    ) -> Result<Option<StoredEntry<'static>>, StoreError> {
        Ok(self.read_page(root, step, 1).await?.entries.pop())
    }

    async fn read_page(self: &Arc<Self>, root: &str, step: u64, count: u64) -> Result<Page, StoreError> {
        let (length, page): RawPage = {
            let _permit = self.readers.acquire().await.map_err(|_| StoreError)?;
            self.script(READ.key(key("task", root)).arg((step, count, MAIN_BYTES))).await?
        };
        if !page.is_empty() || length <= step {
            return parse_page(root, length, &page);
        }
        spawn_bulk(Arc::clone(self).read_large_page(root.to_owned(), step, count)).await
    }

    async fn read_large_page(
        self: Arc<Self>,
        root: String,
        step: u64,
        count: u64,
    ) -> Result<Page, StoreError> {
        let (list, mut turn) = (key("task", &root), self.connection.bulk_turn().await);
        let read = |mut bulk| async move {
            let (length, mut page): RawPage =
                READ.key(&list).arg((step, count, BULK_BYTES)).invoke_async(&mut bulk).await?;
            if page.is_empty() && length > step {
                page = cmd("LRANGE").arg((&list, step, step)).query_async(&mut bulk).await?;
            }
            Ok((length, page))
        };
        let (length, page) = self.connection.run_bulk(&mut turn, read).await?;
        // The turn lasts until the page is parsed, so that this process parses one large page at a time.
        let parsing = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            parse_page(&root, length, &page)
        });
        parsing.await.map_err(|_| StoreError)?
    }
}

/// Work on the bulk connection runs apart from its request, so a request that waits for a thread does not
/// keep the connection from other tasks. It still ends if its request is dropped.
async fn spawn_bulk<T: Send + 'static>(
    work: impl Future<Output = Result<T, StoreError>> + Send + 'static,
) -> Result<T, StoreError> {
    AbortOnDropHandle::new(tokio::spawn(work)).await.map_err(|_| StoreError)?
}

fn parse_page(root: &str, length: u64, page: &[Vec<u8>]) -> Result<Page, StoreError> {
    let entries = page.iter().map(|bytes| StoredEntry::read(root, bytes)).collect::<Result<_, _>>()?;
    Ok(Page { length, entries })
}
