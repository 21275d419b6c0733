//! Clients for the servers behind the guard. Their credentials are used nowhere else.

mod active_policy;
mod client;
pub(crate) mod coalesced_writes;
pub(crate) mod config;
mod cookies;
mod decompression;
mod dialer;
pub(crate) mod disk;
mod error;
pub(crate) mod facts;
pub(crate) mod lines;
mod masking;
pub(crate) mod mcp;
mod media;
pub(crate) mod oauth;
mod parsing;
mod payload;
mod pool;
mod proxy;
mod response;
mod session_client;
pub(crate) mod sse;
mod task_headers;
mod tcp;
mod tls;

pub(crate) use active_policy::{ActivePolicy, ModelClient};
pub(crate) use client::HttpClient;
pub(crate) use error::SendError;
pub(crate) use media::read_result;
pub(crate) use payload::Payload;
pub(crate) use response::{StreamingResponse, UpstreamResponse};

/// Runs one job on a runtime of its own. Its connections and background tasks end when it returns.
pub(crate) fn block_on<T>(job: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(job)
}
pub(crate) use task_headers::{CallingTask, ValueSource};
