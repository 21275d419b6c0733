//! A streamed response. The future that writes it is dropped when the client disconnects.

use std::pin::{Pin, pin};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::mpsc;
use tokio::time::{Instant, Sleep, sleep};

use super::wire::ReplyTranslator;
use crate::server::http::{self, Response};

/// After this long with nothing to send, the client is shown that the stream is alive.
const KEEP_ALIVE: Duration = Duration::from_secs(1);

pub(super) struct ClientStream {
    sender: mpsc::Sender<Bytes>,
    idle_timer: Pin<Box<Sleep>>,
}

impl ClientStream {
    /// Waits for a slow client, so that nothing piles up.
    pub(super) async fn send(&mut self, bytes: Bytes) {
        if !bytes.is_empty() {
            // The receiver outlives the future that sends.
            drop(self.sender.send(bytes).await);
            self.idle_timer.as_mut().reset(Instant::now() + KEEP_ALIVE);
        }
    }
}

/// Waits for `work`, and meanwhile keeps the client's stream alive if there is one.
pub(super) async fn keeping_alive<T>(
    stream: Option<&mut ClientStream>,
    translator: &mut ReplyTranslator,
    work: impl Future<Output = T>,
) -> T {
    let mut work = pin!(work);
    let Some(ClientStream { sender, idle_timer }) = stream else { return work.await };
    loop {
        tokio::select! {
            biased;
            output = &mut work => return output,
            () = idle_timer.as_mut() => {
                // The work may hold its task's turn, so it must not wait for a client that is not reading.
                if let Ok(room) = sender.try_reserve() {
                    translator.write_keep_alive();
                    room.send(translator.take_output());
                }
                idle_timer.as_mut().reset(Instant::now() + KEEP_ALIVE);
            }
        }
    }
}

/// The connection polls `write` directly, so no other task or thread delays a token.
pub(super) fn respond<F>(write: impl FnOnce(ClientStream) -> F) -> Response
where
    F: Future<Output = ()> + Send + 'static,
{
    let (sender, mut receiver) = mpsc::channel(1);
    let mut writing = Some(Box::pin(write(ClientStream { sender, idle_timer: Box::pin(sleep(KEEP_ALIVE)) })));
    http::event_stream(futures_util::stream::poll_fn(move |context| {
        writing.take_if(|writing| writing.as_mut().poll(context).is_ready());
        receiver.poll_recv(context)
    }))
}
