//! The two listeners. Each front door only translates a wire format; the guard does the rest.

mod agent;
pub(crate) mod api_client;
mod body;
mod console;
mod control;
mod doors;
pub(crate) mod guard;
mod http;
mod listener;
mod llm;
pub(crate) mod mcp;
mod propose;
mod proxy;
mod run_to_completion;
mod serve;

pub(crate) use listener::{Allowance, Identity, read_pem};
pub(crate) use serve::{Listeners, Server};

#[cfg(any(fuzzing, test))]
pub(crate) mod fuzz {
    pub use super::llm::fuzz::stream;
    pub(crate) use super::proxy::fuzz::rest_request;
}
