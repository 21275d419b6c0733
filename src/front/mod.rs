//! The two listeners. Each front door only translates a wire format; the guard does the rest.

mod agent;
mod console;
mod control;
mod http;
mod llm;
pub(crate) mod mcp;
mod propose;
mod proxy;
mod server;

pub(crate) use server::Server;
