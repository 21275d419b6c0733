//! A streamed reply, written by a future that lives exactly as long as its client.

use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use crate::server::http::{self, Response};

/// After this long with nothing to send, a comment shows the client that the stream is alive.
const KEEP_ALIVE: Duration = Duration::from_secs(1);

pub(super) struct Outlet(mpsc::Sender<Bytes>);

impl Outlet {
    /// Waits for a slow client, so that nothing piles up.
    pub(super) async fn send(&self, bytes: Option<Bytes>) {
        if let Some(bytes) = bytes {
            // The receiver outlives the future that sends.
            drop(self.0.send(bytes).await);
        }
    }
}

/// The connection itself drives `write`: no task or thread stands between a token and its client.
/// `keep_alive` needs each piece that is sent to end with an event.
pub(super) fn stream<F>(keep_alive: bool, write: impl FnOnce(Outlet) -> F) -> Response
where
    F: Future<Output = ()> + Send + 'static,
{
    let (sender, mut receiver) = mpsc::channel(1);
    let (mut writing, mut quiet) = (Some(Box::pin(write(Outlet(sender)))), Box::pin(sleep(KEEP_ALIVE)));
    http::event_stream(futures_util::stream::poll_fn(move |context| {
        writing.take_if(|writing| writing.as_mut().poll(context).is_ready());
        let next = match receiver.poll_recv(context) {
            Poll::Pending if keep_alive && quiet.as_mut().poll(context).is_ready() => {
                Some(Bytes::from_static(b": keep-alive\n\n"))
            }
            Poll::Pending => return Poll::Pending,
            Poll::Ready(next) => next,
        };
        quiet.as_mut().reset(Instant::now() + KEEP_ALIVE);
        Poll::Ready(next)
    }))
}
