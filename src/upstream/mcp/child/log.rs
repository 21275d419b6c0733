//! Writes to the guard's log on behalf of an upstream's child processes, at a limited rate.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use taskgate_core::text::visible;
use tokio::process::ChildStderr;

use crate::upstream::lines::LineReader;

const MAX_LINE_LENGTH: usize = 8 << 10;
const PERIOD: Duration = Duration::from_secs(60);
const BYTES_PER_PERIOD: usize = 256 << 10;
/// Roughly what the log adds to each line: its time, its level and the upstream's name.
const LINE_OVERHEAD: usize = 128;

pub(super) struct ChildLog {
    upstream: String,
    /// Texts that may be secrets, with the longest first.
    hidden: Vec<String>,
    /// When the current period began, and how many bytes it has logged.
    used: Mutex<(Instant, usize)>,
}

impl ChildLog {
    pub(super) fn new(upstream: &str, hidden: &[String]) -> Self {
        let secret_lines = hidden.iter().flat_map(|value| value.lines()).filter(|line| line.len() >= 4);
        let mut hidden: Vec<_> = secret_lines.map(str::to_owned).collect();
        hidden.sort_by_key(|value| std::cmp::Reverse(value.len()));
        Self { upstream: upstream.to_owned(), hidden, used: Mutex::new((Instant::now(), 0)) }
    }

    /// Logs a child's standard error, from which an operator learns why it does not start. Past the limit
    /// the lines are still read, so that the child never blocks on them.
    pub(super) async fn copy(self: Arc<Self>, errors: ChildStderr) {
        let mut lines = LineReader::new(errors, MAX_LINE_LENGTH);
        while let Ok(Some(line)) = lines.next(|_| {}).await {
            let line = line.as_deref().map_or("(a line too long to show)".into(), String::from_utf8_lossy);
            let line =
                self.hidden.iter().fold(line.into_owned(), |it, secret| it.replace(secret, "[hidden]"));
            let line = visible(&line);
            if self.has_room_for(line.len()) {
                tracing::info!(upstream = self.upstream, "{line}");
            }
        }
    }

    pub(super) fn note_oversized_message(&self) {
        let message = "skipped a message that is larger than `limits.result` allows";
        if self.has_room_for(message.len()) {
            tracing::warn!(upstream = self.upstream, "{message}");
        }
    }

    pub(super) fn note_unreadable_output(&self) {
        let message = "ignored output that is not a JSON-RPC message";
        if tracing::enabled!(tracing::Level::DEBUG) && self.has_room_for(message.len()) {
            tracing::debug!(upstream = self.upstream, "{message}");
        }
    }

    fn has_room_for(&self, length: usize) -> bool {
        let (start, bytes) = &mut *self.used.lock();
        if start.elapsed() >= PERIOD {
            (*start, *bytes) = (Instant::now(), 0);
        }
        if *bytes > BYTES_PER_PERIOD {
            return false;
        }
        *bytes += length + LINE_OVERHEAD;
        if *bytes > BYTES_PER_PERIOD {
            tracing::warn!(
                upstream = self.upstream,
                "the MCP server logs too much, so its lines are dropped for up to a minute"
            );
        }
        *bytes <= BYTES_PER_PERIOD
    }
}
