//! A streamed response. The future that writes it is dropped when the client disconnects.

use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use crate::server::http::{self, Response};

/// After this long with nothing to send, a comment shows the client that the stream is alive.
const KEEP_ALIVE: Duration = Duration::from_secs(1);

pub(super) struct ClientStream(mpsc::Sender<Bytes>);

impl ClientStream {
    /// Waits for a slow client, so that nothing piles up.
    pub(super) async fn send(&self, bytes: Bytes) {
        if !bytes.is_empty() {
            // The receiver outlives the future that sends.
            drop(self.0.send(bytes).await);
        }
    }
}

/// The connection polls `write` directly, so no other task or thread delays a token. With `keep_alive`,
/// everything that is sent must end at the end of an event.
pub(super) fn respond<F>(keep_alive: bool, write: impl FnOnce(ClientStream) -> F) -> Response
where
    F: Future<Output = ()> + Send + 'static,
{
    let (sender, mut receiver) = mpsc::channel(1);
    let (mut writing, mut idle_timer) =
        (Some(Box::pin(write(ClientStream(sender)))), Box::pin(sleep(KEEP_ALIVE)));
    http::event_stream(futures_util::stream::poll_fn(move |context| {
        writing.take_if(|writing| writing.as_mut().poll(context).is_ready());
        let next = match receiver.poll_recv(context) {
            Poll::Pending if keep_alive && idle_timer.as_mut().poll(context).is_ready() => {
                Some(Bytes::from_static(b": keep-alive\n\n"))
            }
            Poll::Pending => return Poll::Pending,
            Poll::Ready(next) => next,
        };
        idle_timer.as_mut().reset(Instant::now() + KEEP_ALIVE);
        Poll::Ready(next)
    }))
}
