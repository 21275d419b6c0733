//! The servers behind the guard. Only here are their credentials attached to anything.

mod client;
mod incoming;
pub(crate) mod mcp;
mod payload;
mod tls;

pub(crate) use client::{Client, Response, SendError};
pub(crate) use incoming::{Incoming, TOO_LARGE};
pub(crate) use payload::Payload;
