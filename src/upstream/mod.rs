//! The servers behind the guard. Only here are their credentials attached to anything.

mod active_policy;
mod client;
pub(crate) mod coalesced_writes;
pub(crate) mod config;
pub(crate) mod facts;
mod incoming;
pub(crate) mod lines;
pub(crate) mod mcp;
mod payload;
pub(crate) mod sse;
mod tls;

pub(crate) use active_policy::ActivePolicy;
pub(crate) use client::{Client, Response, SendError};
pub(crate) use incoming::{Incoming, TOO_LARGE};
pub(crate) use payload::Payload;
