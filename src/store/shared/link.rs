//! The connection to the store. While it is down every command fails at once, until a check succeeds.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use arc_swap::ArcSwapOption;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, Cmd, FromRedisValue, Pipeline, RedisResult, ScriptInvocation};

use crate::store::StoreError;

const DEADLINE: Duration = Duration::from_secs(3);

pub(super) struct Link {
    client: Client,
    connection: ArcSwapOption<MultiplexedConnection>,
}

impl Link {
    /// `check` must succeed. No message repeats the URL, which may hold a password.
    pub(super) async fn new(url: &str, check: &Cmd) -> anyhow::Result<Self> {
        let client = Client::open(url.trim()).ok().context(
            "--store is not a URL like redis://HOST:6379/0 or rediss://USER:PASSWORD@HOST; percent-encode the password",
        )?;
        let link = Self { client, connection: ArcSwapOption::empty() };
        let address = link.client.get_connection_info().addr().to_string();
        link.connect(check)
            .await
            .map_err(|error| anyhow::anyhow!("the store at {address} cannot be used: {error}"))?;
        Ok(link)
    }

    pub(super) fn is_up(&self) -> bool {
        self.connection.load().is_some()
    }

    /// Runs a write, on a new connection if there is none. A failover is followed in this way too.
    pub(super) async fn check(&self, check: &Cmd) -> Result<(), StoreError> {
        if self.is_up() {
            return self.run(check).await;
        }
        self.connect(check).await.map_err(|_| StoreError)?;
        tracing::info!("the store answers again");
        Ok(())
    }

    async fn connect(&self, check: &Cmd) -> RedisResult<()> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(DEADLINE))
            .set_response_timeout(Some(DEADLINE))
            .set_pipeline_buffer_size(1024);
        let mut connection = self.client.get_multiplexed_async_connection_with_config(&config).await?;
        check.exec_async(&mut connection).await?;
        self.connection.store(Some(Arc::new(connection)));
        Ok(())
    }

    pub(super) async fn run<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, StoreError> {
        let used = self.connection.load_full().ok_or(StoreError)?;
        self.heed(&used, command.query_async(&mut (*used).clone()).await)
    }

    pub(super) async fn run_all<T: FromRedisValue>(&self, commands: &Pipeline) -> Result<T, StoreError> {
        let used = self.connection.load_full().ok_or(StoreError)?;
        self.heed(&used, commands.query_async(&mut (*used).clone()).await)
    }

    pub(super) async fn invoke(&self, script: &ScriptInvocation<'_>) -> Result<u8, StoreError> {
        let used = self.connection.load_full().ok_or(StoreError)?;
        self.heed(&used, script.invoke_async(&mut (*used).clone()).await)
    }

    fn heed<T>(&self, used: &Arc<MultiplexedConnection>, result: RedisResult<T>) -> Result<T, StoreError> {
        result.map_err(|error| {
            // A late failure of an old connection must not take a new one down.
            let before = self.connection.compare_and_swap(used, None);
            if before.as_ref().is_some_and(|before| Arc::ptr_eq(before, used)) {
                tracing::error!(%error, "the store is lost; every call is refused until it answers");
            }
            StoreError
        })
    }
}
