//! The front door for the hooks of coding agents.
//!
//! An agent starts `taskgate hook` for every event. That short-lived process sends a [`Request`] to a guard which
//! runs in the background, and which the first event starts. `service` is that guard's life, and `conversations`
//! is what it does with each event.

mod conversations;
mod folder;
mod opening;
mod protocol;
mod service;

pub(crate) use self::folder::HookFolder;
pub(crate) use self::opening::choose_kind;
pub(crate) use self::protocol::{
    Agent, AgentEvent, Answer, EventKind, GuardSetup, Request, Surroundings, ToolCall,
};
pub(crate) use self::service::{READY, serve};
