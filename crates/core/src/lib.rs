//! The decision core of taskgate.

#![expect(missing_docs, reason = "this API is internal, so only what a name does not say is documented")]
#![deny(clippy::disallowed_methods, clippy::disallowed_types)]
#![warn(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::unreachable
)]

mod digest;
mod engine;
mod fate;
pub mod json;
pub mod policy;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
pub mod text;
mod top_level_domains;
pub mod yaml;

pub use digest::Digest;
pub use engine::*;
pub use fate::{Fate, FateKind};
