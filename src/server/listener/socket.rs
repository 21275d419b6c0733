//! A connection's stream, wrapped to notice a client that stops reading and a response that has been sent.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::permit::RequestPermit;

pub(super) struct WatchedSocket<'a, S> {
    pub(super) stream: &'a mut S,
    pub(super) permit: &'a RequestPermit,
    pub(super) has_written: &'a mut bool,
}

impl<S: Unpin> WatchedSocket<'_, S> {
    /// Runs a write operation, and records whether it has to wait for the client.
    fn watch<T>(&mut self, operation: impl FnOnce(Pin<&mut S>) -> Poll<T>) -> Poll<T> {
        let poll = operation(Pin::new(self.stream));
        self.permit.connection.set_blocked(poll.is_pending());
        poll
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for WatchedSocket<'_, S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let poll = Pin::new(&mut *self.stream).poll_read(cx, buffer);
        self.permit.connection.set_reading(poll.is_pending());
        poll
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for WatchedSocket<'_, S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        *self.has_written = true;
        self.watch(|stream| stream.poll_write(cx, bytes))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        *self.has_written = true;
        self.watch(|stream| stream.poll_write_vectored(cx, slices))
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        let flushed = std::task::ready!(self.watch(|stream| stream.poll_flush(cx)));
        // `hyper` flushes only after it has written everything that it has buffered.
        self.permit.finish_if_complete();
        Poll::Ready(flushed)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        self.watch(|stream| stream.poll_shutdown(cx))
    }
}
