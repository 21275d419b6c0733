//! The MCP front door, on HTTP and on stdio. The guard is the server that the client sees; whatever
//! goes on to an upstream is written afresh.

mod answer;
mod asks;
mod desk;
pub(super) mod http;
mod intake;
mod relay;
mod roaming;
pub(crate) mod stdio;
