//! A runtime guard between an AI agent and its tools: only the user's task authorizes an action.
//!
//! The product is the `taskgate` command. This library lets a Rust program ask the same engine
//! whether a task allows a call; see [`Policy`].

#![warn(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::unreachable
)]

mod api;
mod cases;
#[doc(hidden)]
pub mod cli;
mod demo;
mod digest;
mod embed;
mod engine;
mod facts;
mod front;
#[cfg(fuzzing)]
pub mod fuzz;
#[cfg(all(test, not(fuzzing)))]
mod fuzz;
mod gathered;
mod guard;
mod html;
mod import;
mod init;
mod json;
mod lines;
mod lock;
mod mcp;
mod policy;
mod replay;
mod report;
mod sse;
mod store;
mod text;
mod unstoppable;
mod upstream;
mod vpp;
mod yaml;

pub use embed::{Call, Error, Policy, Refusal, Task};
