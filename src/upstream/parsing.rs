//! Parses what an upstream sends for no request in particular, so that a large reply does not stall the guard.

/// A reply that is longer than this is parsed off the I/O threads.
const MAX_INLINE_LENGTH: usize = 64_000;

/// Runs `parse` on a thread that suits an input of this length. Returns `None` if that thread failed.
pub(super) async fn run_parser<T: Send + 'static>(
    length: usize,
    parse: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    if length <= MAX_INLINE_LENGTH { Some(parse()) } else { tokio::task::spawn_blocking(parse).await.ok() }
}
