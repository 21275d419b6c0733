//! A connection's stream, which notes whether its client is taking what is written.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::peer::Peer;
use super::visit;

pub(super) struct Socket<'a, S> {
    pub(super) stream: &'a mut S,
    pub(super) peer: &'a Peer,
    /// Set by the first write.
    pub(super) spoken: &'a mut bool,
}

impl<S> Socket<'_, S> {
    fn noted(&mut self, write: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        *self.spoken = true;
        self.peer.note_write(write.is_pending());
        write
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Socket<'_, S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream).poll_read(cx, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Socket<'_, S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut *self.stream).poll_write(cx, bytes);
        self.noted(write)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut *self.stream).poll_write_vectored(cx, slices);
        self.noted(write)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    /// `hyper` flushes only once it has written all that it holds.
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        let flush = Pin::new(&mut *self.stream).poll_flush(cx);
        self.peer.note_write(flush.is_pending());
        if flush.is_ready() {
            visit::written();
        }
        flush
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        let shutdown = Pin::new(&mut *self.stream).poll_shutdown(cx);
        self.peer.note_write(shutdown.is_pending());
        shutdown
    }
}
