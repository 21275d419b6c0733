//! The two listeners. Each front door only translates a wire format; the guard does the rest.

mod control;
mod http;
mod propose;
mod server;

pub(crate) use server::Server;
