//! The connections to Redis. While it is down, every command fails at once, until a heartbeat succeeds.
//!
//! An error that Redis itself answers may concern one key, so it fails only that command. Whether Redis as
//! a whole takes writes is for the heartbeat to find out.
//!
//! All tasks share the main connection, and a command on it waits for those that were sent before it. So
//! large entries go over a second one, the bulk connection, which serves one task at a time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, Cmd, ErrorKind, FromRedisValue, RedisError, RedisResult};
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};

use crate::store::StoreError;

const TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct RedisConnection {
    client: Client,
    /// The write that shows that this replica is alive. Its reply is a [`StoreHealth`].
    heartbeat: Cmd,
    main: ArcSwapOption<MultiplexedConnection>,
    bulk: Arc<AsyncMutex<Option<MultiplexedConnection>>>,
    health: Mutex<StoreHealth>,
    /// Whether a refused command has been logged since the last heartbeat, so that one task cannot flood the log.
    has_logged: AtomicBool,
}

/// What the last heartbeat found.
#[derive(Clone, Copy, Default)]
pub(super) struct StoreHealth {
    /// Only events that bring a call or a task to its end are stored.
    pub(super) is_full: bool,
    /// Finished tasks should be dropped to make room.
    pub(super) is_crowded: bool,
    /// Whether open tasks, indexes and ledgers get an expiry. They get none if that could get them evicted.
    pub(super) sets_expiry: bool,
}

/// The sole use of the bulk connection, until this is dropped.
pub(super) struct BulkTurn(OwnedMutexGuard<Option<MultiplexedConnection>>);

impl RedisConnection {
    /// `heartbeat` must succeed. No message repeats the URL, which may hold a password.
    pub(super) async fn new(url: &str, heartbeat: Cmd) -> anyhow::Result<Self> {
        let client = Client::open(url.trim()).ok().context(
            "--store is not a URL like redis://HOST:6379/0 or rediss://USER:PASSWORD@HOST; percent-encode the password",
        )?;
        let address = client.get_connection_info().addr().to_string();
        let (main, bulk, health, has_logged) = Default::default();
        let new = Self { client, heartbeat, main, bulk, health, has_logged };
        new.connect_main()
            .await
            .map_err(|error| anyhow::anyhow!("the store at {address} cannot be used: {error}"))?;
        Ok(new)
    }

    pub(super) fn is_up(&self) -> bool {
        self.main.load().is_some()
    }

    pub(super) fn health(&self) -> StoreHealth {
        *self.health.lock()
    }

    /// Redis has refused a write for lack of memory. It counts as full until the next heartbeat.
    pub(super) fn note_full(&self) {
        self.set_health(StoreHealth { is_full: true, is_crowded: true, ..self.health() });
    }

    /// Says that this process is running, on a new connection if there is none. That also follows a failover.
    pub(super) async fn heartbeat(&self) -> Result<(), StoreError> {
        self.has_logged.store(false, Ordering::Relaxed);
        if let Some(used) = self.main.load_full() {
            return self
                .send_heartbeat((*used).clone())
                .await
                .map_err(|error| self.disconnect(&used, &error));
        }
        // The bulk connection was probably lost too. One that is in use is dropped when its command fails.
        if let Ok(mut bulk) = self.bulk.try_lock() {
            *bulk = None;
        }
        self.connect_main().await.map_err(|_| StoreError)?;
        tracing::info!("the store answers again");
        Ok(())
    }

    pub(super) async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, StoreError> {
        self.run(|mut connection| async move { command.query_async(&mut connection).await }).await
    }

    pub(super) async fn run<T, F: Future<Output = RedisResult<T>>>(
        &self,
        send: impl FnOnce(MultiplexedConnection) -> F,
    ) -> Result<T, StoreError> {
        let used = self.main.load_full().ok_or(StoreError)?;
        send((*used).clone()).await.map_err(|error| {
            if error.is_io_error() { self.disconnect(&used, &error) } else { self.log_failure(&error) }
        })
    }

    pub(super) async fn bulk_turn(&self) -> BulkTurn {
        BulkTurn(Arc::clone(&self.bulk).lock_owned().await)
    }

    /// As [`Self::run`], but a command that times out fails alone, because its size may be the cause.
    pub(super) async fn run_bulk<T, F: Future<Output = RedisResult<T>>>(
        &self,
        BulkTurn(bulk): &mut BulkTurn,
        send: impl FnOnce(MultiplexedConnection) -> F,
    ) -> Result<T, StoreError> {
        if !self.is_up() {
            return Err(StoreError);
        }
        // The connection is put back only after a success, so nobody waits behind an abandoned command.
        let connection = match bulk.take() {
            Some(connection) => connection,
            None => self.connect().await.map_err(|error| self.log_failure(&error))?,
        };
        let reply = send(connection.clone()).await.map_err(|error| self.log_failure(&error))?;
        **bulk = Some(connection);
        Ok(reply)
    }

    /// A server may close a connection that is idle, and the next large entry would then fail.
    pub(super) async fn keep_bulk_alive(&self) {
        let Ok(mut bulk) = self.bulk.try_lock() else { return };
        if let Some(connection) = &mut *bulk
            && redis::cmd("PING").exec_async(connection).await.is_err()
        {
            *bulk = None;
        }
    }

    async fn connect(&self) -> RedisResult<MultiplexedConnection> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(TIMEOUT))
            .set_response_timeout(Some(TIMEOUT))
            .set_pipeline_buffer_size(1024);
        self.client.get_multiplexed_async_connection_with_config(&config).await
    }

    async fn connect_main(&self) -> RedisResult<()> {
        let connection = self.connect().await?;
        refuse_cluster(connection.clone()).await?;
        self.send_heartbeat(connection.clone()).await?;
        self.main.store(Some(Arc::new(connection)));
        Ok(())
    }

    async fn send_heartbeat(&self, mut connection: MultiplexedConnection) -> RedisResult<()> {
        let (is_full, is_crowded, sets_expiry) = self.heartbeat.query_async(&mut connection).await?;
        self.set_health(StoreHealth { is_full, is_crowded, sets_expiry });
        Ok(())
    }

    fn set_health(&self, health: StoreHealth) {
        let before = std::mem::replace(&mut *self.health.lock(), health);
        match (before.is_full, health.is_full) {
            (false, true) => tracing::error!("the store is full; every call is refused until it has room"),
            (true, false) => tracing::info!("the store has room again"),
            _ => {}
        }
    }

    fn log_failure(&self, error: &RedisError) -> StoreError {
        if !self.has_logged.swap(true, Ordering::Relaxed) {
            tracing::error!(%error, "the store refused a command, so the request that needed it fails");
        }
        StoreError
    }

    fn disconnect(&self, used: &Arc<MultiplexedConnection>, error: &RedisError) -> StoreError {
        // A late failure of an old connection must not take a new one down.
        let before = self.main.compare_and_swap(used, None);
        if before.as_ref().is_some_and(|before| Arc::ptr_eq(before, used)) {
            tracing::error!(%error, "the store is lost; every call is refused until it answers");
        }
        StoreError
    }
}

/// The scripts use several keys at once, which a cluster spreads over its nodes. A server that does not let this user run
/// `INFO` is taken to be a single one.
async fn refuse_cluster(mut connection: MultiplexedConnection) -> RedisResult<()> {
    let info = redis::cmd("INFO").arg("cluster").query_async::<String>(&mut connection).await;
    if info.is_ok_and(|info| info.contains("cluster_enabled:1")) {
        let why =
            "it runs in cluster mode, which is not supported; use a single primary, with or without replicas";
        return Err((ErrorKind::InvalidClientConfig, why).into());
    }
    Ok(())
}
