//! The connection to Redis. While it is down, every command fails at once, until a heartbeat succeeds.
//!
//! An error that Redis itself answers may concern one key, so it fails only that command. Whether Redis as
//! a whole takes writes is for the heartbeat to find out.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use arc_swap::ArcSwapOption;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, Cmd, FromRedisValue, RedisError, RedisResult};

use crate::store::StoreError;

const TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct RedisConnection {
    client: Client,
    /// The write that shows that this replica is alive, and that Redis takes writes.
    heartbeat: Cmd,
    connection: ArcSwapOption<MultiplexedConnection>,
    /// Whether a refused command has been logged since the last heartbeat, so that one task cannot flood the log.
    has_logged: AtomicBool,
}

impl RedisConnection {
    /// `heartbeat` must succeed. No message repeats the URL, which may hold a password.
    pub(super) async fn new(url: &str, heartbeat: Cmd) -> anyhow::Result<Self> {
        let client = Client::open(url.trim()).ok().context(
            "--store is not a URL like redis://HOST:6379/0 or rediss://USER:PASSWORD@HOST; percent-encode the password",
        )?;
        let address = client.get_connection_info().addr().to_string();
        let (connection, has_logged) = Default::default();
        let new = Self { client, heartbeat, connection, has_logged };
        new.connect()
            .await
            .map_err(|error| anyhow::anyhow!("the store at {address} cannot be used: {error}"))?;
        Ok(new)
    }

    pub(super) fn is_up(&self) -> bool {
        self.connection.load().is_some()
    }

    /// Says that this process is running, on a new connection if there is none. That also follows a failover.
    pub(super) async fn heartbeat(&self) -> Result<(), StoreError> {
        self.has_logged.store(false, Ordering::Relaxed);
        if let Some(used) = self.connection.load_full() {
            let written = self.heartbeat.exec_async(&mut (*used).clone()).await;
            return written.map_err(|error| self.disconnect(&used, &error));
        }
        self.connect().await.map_err(|_| StoreError)?;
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
        let used = self.connection.load_full().ok_or(StoreError)?;
        send((*used).clone()).await.map_err(|error| {
            if error.is_io_error() {
                return self.disconnect(&used, &error);
            }
            if !self.has_logged.swap(true, Ordering::Relaxed) {
                tracing::error!(%error, "the store refused a command, so the request that needed it fails");
            }
            StoreError
        })
    }

    async fn connect(&self) -> RedisResult<()> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(TIMEOUT))
            .set_response_timeout(Some(TIMEOUT))
            .set_pipeline_buffer_size(1024);
        let mut connection = self.client.get_multiplexed_async_connection_with_config(&config).await?;
        self.heartbeat.exec_async(&mut connection).await?;
        self.connection.store(Some(Arc::new(connection)));
        Ok(())
    }

    fn disconnect(&self, used: &Arc<MultiplexedConnection>, error: &RedisError) -> StoreError {
        // A late failure of an old connection must not take a new one down.
        let before = self.connection.compare_and_swap(used, None);
        if before.as_ref().is_some_and(|before| Arc::ptr_eq(before, used)) {
            tracing::error!(%error, "the store is lost; every call is refused until it answers");
        }
        StoreError
    }
}
