//! The listeners: their TLS, and their limits on connections, requests and memory.

mod connections;
mod memory;
mod requests;
mod tls;

use std::io::{ErrorKind, Read};

pub use self::memory::capped;

/// Waits until the guard has ended the connection, and gives what it sent before.
#[track_caller]
pub fn read_to_close(mut stream: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Err(error) = stream.read_to_end(&mut bytes) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset, "the connection is still open");
    }
    bytes
}
