//! Clients for the servers behind the guard. Their credentials are used nowhere else.

mod active_policy;
mod client;
pub(crate) mod coalesced_writes;
pub(crate) mod config;
pub(crate) mod disk;
mod error;
pub(crate) mod facts;
pub(crate) mod lines;
mod masking;
pub(crate) mod mcp;
mod parsing;
mod payload;
mod pool;
mod response;
pub(crate) mod sse;
mod task_headers;
mod tls;

pub(crate) use active_policy::{ActivePolicy, ModelClient};
pub(crate) use client::HttpClient;
pub(crate) use error::SendError;
pub(crate) use payload::Payload;
pub(crate) use response::{StreamingResponse, UpstreamResponse};

/// Runs one job on a runtime of its own. Its connections and background tasks end when it returns.
pub(crate) fn block_on<T>(job: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(job)
}
pub(crate) use task_headers::{CallingTask, ValueSource};
