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

mod authoring;
mod case_result;
#[doc(hidden)]
pub mod cli;
mod evidence;
mod files;
#[cfg(fuzzing)]
pub mod fuzz;
#[cfg(all(test, not(fuzzing)))]
mod fuzz;
mod html;
mod lab;
mod library;
mod resources;
mod server;
mod store;
mod upstream;

pub use library::{
    Admission, Answer, ApprovalId, Call, CallResult, ChildId, Doubt, Error, FactRequest, FactValue, Permit,
    Policy, Refusal, Task, WaitingCall,
};
