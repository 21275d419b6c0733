//! The running guard and its two listeners, one for agents and one for the host application.
//!
//! A request passes from `listener` through `router` to a front door (`propose`, `proxy`, `mcp` or
//! `llm`) or to `control`. A front door only translates its wire format, and `guard` does the rest.

pub(crate) mod api_client;
pub(crate) mod approvers;
mod body;
mod console;
mod control;
mod delegate;
mod door;
pub(crate) mod guard;
pub(crate) mod hook;
mod http;
mod listener;
mod llm;
pub(crate) mod mcp;
mod propose;
mod proxy;
mod query;
mod resume;
mod router;
mod run_to_completion;
mod serve;

pub(crate) use listener::{ListenerLimits, TlsCertificate, read_pem};
pub(crate) use serve::{GuardServer, ListenerSettings};

#[cfg(any(fuzzing, test))]
pub(crate) mod fuzz {
    pub use super::llm::fuzz::stream;
    pub(crate) use super::proxy::fuzz::rest_request;
}
