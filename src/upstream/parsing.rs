//! Limits on parsing what an upstream sends, so that one large reply neither stalls nor fills the guard.

/// The most memory that one reply may take once it is parsed, as `memory::parsed_size` estimates it.
pub(super) const MAX_PARSED_SIZE: usize = 96 << 20;
/// A reply that is longer than this is parsed off the I/O threads.
const MAX_INLINE_LENGTH: usize = 64_000;

/// [`MAX_PARSED_SIZE`] is six times the default `limits.result`, and grows with a higher one.
pub(super) fn max_parsed_size(result_limit: usize) -> usize {
    MAX_PARSED_SIZE.max(result_limit.saturating_mul(6))
}

/// Runs `parse` on a thread that suits an input of this length. Returns `None` if that thread failed.
pub(super) async fn run_parser<T: Send + 'static>(
    length: usize,
    parse: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    if length <= MAX_INLINE_LENGTH { Some(parse()) } else { tokio::task::spawn_blocking(parse).await.ok() }
}
