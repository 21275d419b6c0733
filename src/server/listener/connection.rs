//! One connection, from its handshake to its end.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use http_body_util::{BodyExt, Either};
use hyper::body::Body;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::busy::Busy;
use super::peer::{Peer, Phase};
use super::socket::Socket;
use super::{Routes, Shared, visit};
use crate::server::http::{self, Request, Response};
use crate::upstream::coalesced_writes::CoalescedWrites;

const MAX_HEAD: usize = 64 << 10;
const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(10);
const FAREWELL_DEADLINE: Duration = Duration::from_secs(1);
/// A response that is larger keeps its task's place until the client has taken it.
const SMALL_RESPONSE: u64 = 64 << 10;

trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for S {}

pub(super) fn serve(
    stream: TcpStream,
    peer: Arc<Peer>,
    routes: Arc<impl Routes>,
) -> impl Future<Output = ()> {
    visit::scope(Arc::clone(&peer), async move {
        let _ = stream.set_nodelay(true);
        match &peer.shared.identity {
            Some(identity) => Box::pin(secure(identity.acceptor(), stream, &peer, &routes)).await,
            None => converse(CoalescedWrites(stream), &peer, &routes).await,
        }
    })
}

/// A handshake is not cheap, so a refused TLS client is only cut off.
pub(super) fn refuse(stream: TcpStream, shared: &Shared) {
    if shared.identity.is_none() {
        say_farewell(stream, shared);
    }
}

async fn secure(acceptor: TlsAcceptor, stream: TcpStream, peer: &Peer, routes: &Arc<impl Routes>) {
    let deadline = HANDSHAKE_DEADLINE.min(peer.shared.allowance.patience);
    let mut handshake = pin!(timeout(deadline, acceptor.accept(stream)));
    let shaken = poll_fn(|cx| {
        peer.waker.register(cx.waker());
        if peer.is(Phase::Gone) || peer.shared.stopping.load(Relaxed) {
            return Poll::Ready(None);
        }
        handshake.as_mut().poll(cx).map(Result::ok)
    });
    match shaken.await {
        Some(Ok(stream)) => converse(stream, peer, routes).await,
        Some(Err(error)) => tracing::debug!(%error, "a TLS handshake failed"),
        None => {}
    }
}

async fn converse(mut stream: impl Stream, peer: &Peer, routes: &Arc<impl Routes>) {
    let (mut spoken, mut stopping) = (false, false);
    let dismissed = {
        let socket = TokioIo::new(Socket { stream: &mut stream, peer, spoken: &mut spoken });
        let service = service_fn(|request| answer(&**routes, request));
        let mut connection = pin!(
            http1::Builder::new()
                .header_read_timeout(None)
                .max_buf_size(MAX_HEAD)
                .serve_connection(socket, service)
        );
        poll_fn(|cx| {
            peer.waker.register(cx.waker());
            if peer.is(Phase::Gone) {
                return Poll::Ready(true);
            }
            if !stopping && peer.shared.stopping.load(Relaxed) {
                stopping = true;
                connection.as_mut().graceful_shutdown();
            }
            connection.as_mut().poll(cx).map(|_| false)
        })
        .await
    };
    // One that only ran out of time is told nothing.
    if dismissed && !spoken && peer.quiet_for() < peer.shared.allowance.patience {
        say_farewell(stream, &peer.shared);
    }
}

async fn answer(routes: &impl Routes, mut request: Request) -> Result<Response, Infallible> {
    visit::written();
    let response = {
        let mut door = pin!(routes.serve(&mut request));
        poll_fn(|cx| match door.as_mut().poll(cx) {
            Poll::Pending => visit::refusal().map_or(Poll::Pending, |busy| Poll::Ready(busy.response())),
            ready => ready,
        })
        .await
    };
    http::discard_rest(request);
    Ok(response.map(|body| match body {
        Either::Left(whole) => {
            visit::answered(whole.size_hint().lower() <= SMALL_RESPONSE);
            Either::Left(whole)
        }
        Either::Right(stream) => {
            // The stream is under way until `hyper` drops it, and with it the closure that owns `end`.
            let end = EndOfStream;
            Either::Right(
                stream
                    .map_err(move |never| {
                        let _ = &end;
                        never
                    })
                    .boxed_unsync(),
            )
        }
    }))
}

struct EndOfStream;

impl Drop for EndOfStream {
    fn drop(&mut self) {
        visit::answered(true);
    }
}

/// Answers 503 unasked. The request is then read off, or closing would reset the connection.
fn say_farewell(mut stream: impl Stream, shared: &Shared) {
    let Ok(turn) = Arc::clone(&shared.farewells).try_acquire_owned() else { return };
    tokio::spawn(timeout(FAREWELL_DEADLINE, async move {
        let _turn = turn;
        stream.write_all(Busy::Connections.on_the_wire().as_bytes()).await?;
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    }));
}
