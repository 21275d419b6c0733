//! Serves one connection, from its TLS handshake to its last response.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use futures_util::stream::unfold;
use http_body_util::{BodyExt, Either, Limited, StreamBody};
use hyper::body::{Body, Incoming};
use hyper::header::EXPECT;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsAcceptor;

use super::permit::RequestPermit;
use super::socket::WatchedSocket;
use super::state::{ConnectionPhase, ConnectionState, ListenerState};
use crate::resources::{Overload, drive};
use crate::server::http::Response;
use crate::upstream::coalesced_writes::CoalescedWrites;

const MAX_HEADER_BYTES: usize = 64 << 10;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(1);
/// A larger response keeps its permit until the client has read it.
const SMALL_RESPONSE_BYTES: usize = 64 << 10;
const MAX_DISCARDED_BYTES: usize = 64 << 20;
const DISCARD_TIMEOUT: Duration = Duration::from_secs(5);

pub(in crate::server) trait RequestHandler: Send + Sync + 'static {
    fn handle(&self, request: &mut Request) -> impl Future<Output = Response> + Send;

    /// How many connections may be open now, if the process has enough file descriptors.
    fn max_connections(&self) -> usize {
        usize::MAX
    }
}

pub(in crate::server) type Request = hyper::Request<RequestBody>;

/// A request's unread body, with the permit that counts the request against the listener's limits.
pub(in crate::server) struct RequestBody {
    pub(in crate::server) incoming: Incoming,
    pub(in crate::server) permit: Arc<RequestPermit>,
    pub(super) arrived: Instant,
}

pub(super) trait ClientIo: AsyncRead + AsyncWrite + Unpin + Send + 'static {}
impl<S: AsyncRead + AsyncWrite + Unpin + Send + 'static> ClientIo for S {}

pub(super) async fn serve(stream: TcpStream, state: Arc<ConnectionState>, handler: Arc<impl RequestHandler>) {
    let permit = Arc::new(RequestPermit::new(state));
    let _ = stream.set_nodelay(true);
    match &permit.connection.listener.tls {
        Some(certificate) => Box::pin(serve_tls(certificate.acceptor(), stream, &permit, &handler)).await,
        None => serve_http(CoalescedWrites(stream), &permit, &handler).await,
    }
}

async fn serve_tls(
    tls: TlsAcceptor,
    stream: TcpStream,
    permit: &Arc<RequestPermit>,
    handler: &Arc<impl RequestHandler>,
) {
    let state = &permit.connection;
    let time_allowed = HANDSHAKE_TIMEOUT.min(permit.limits().client_timeout);
    let mut handshake = pin!(timeout(time_allowed, tls.accept(stream)));
    let finished = poll_fn(|cx| {
        state.waker.register(cx.waker());
        if state.is(ConnectionPhase::Closed) || state.listener.stopping.load(Relaxed) {
            return Poll::Ready(None);
        }
        handshake.as_mut().poll(cx).map(Result::ok)
    });
    match finished.await {
        Some(Ok(stream)) => serve_http(stream, permit, handler).await,
        Some(Err(error)) => tracing::debug!(%error, "a TLS handshake failed"),
        None => {}
    }
}

async fn serve_http(
    mut stream: impl ClientIo,
    permit: &Arc<RequestPermit>,
    handler: &Arc<impl RequestHandler>,
) {
    let state = &permit.connection;
    let (mut has_written, mut stopping) = (false, false);
    let evicted = {
        let socket = WatchedSocket { stream: &mut stream, permit, has_written: &mut has_written };
        let service = service_fn(|request| respond(request, permit, handler));
        let mut builder = http1::Builder::new();
        builder.header_read_timeout(None).max_buf_size(MAX_HEADER_BYTES);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(socket), service));
        poll_fn(|cx| {
            state.waker.register(cx.waker());
            if state.is(ConnectionPhase::Closed) {
                return Poll::Ready(true);
            }
            if !stopping && state.listener.stopping.load(Relaxed) {
                stopping = true;
                connection.as_mut().graceful_shutdown();
            }
            connection.as_mut().poll(cx).map(|_| false)
        })
        .await
    };
    // A new client that was evicted to make room is told why. One that timed out is not.
    if evicted && !has_written && state.idle_time() < permit.limits().client_timeout {
        refuse(stream, &state.listener);
    }
}

async fn respond(
    request: hyper::Request<Incoming>,
    permit: &Arc<RequestPermit>,
    handler: &Arc<impl RequestHandler>,
) -> Result<Response, Infallible> {
    // A pipelined request can start before the previous response has been flushed.
    permit.finish_if_complete();
    let mut request =
        request.map(|incoming| RequestBody { incoming, permit: Arc::clone(permit), arrived: Instant::now() });
    let handler = Arc::clone(handler);
    let handling = async move { (handler.handle(&mut request).await, request) };
    let (response, request) = drive(|| permit.lease(), handling).await;
    // Most clients read no response until they have sent their whole body, so unread data is drained.
    if !request.body().incoming.is_end_stream() && !request.headers().contains_key(EXPECT) {
        let mut rest = Limited::new(request.into_body().incoming, MAX_DISCARDED_BYTES);
        tokio::spawn(timeout(DISCARD_TIMEOUT, async move { while let Some(Ok(_)) = rest.frame().await {} }));
    }
    Ok(response.map(|body| match body {
        Either::Left(whole) => {
            // The slot is freed before the client sees the response, or its next request could be refused.
            match usize::try_from(whole.size_hint().lower()).unwrap_or(usize::MAX) {
                ..=SMALL_RESPONSE_BYTES => permit.release(),
                size => permit.lease().iter().for_each(|lease| lease.set_memory(size)),
            }
            permit.response_complete.store(true, Relaxed);
            Either::Left(whole)
        }
        Either::Right(stream) => {
            // `hyper` drops the stream when it has ended or the client has gone.
            let frames =
                unfold((stream, ReleaseOnDrop(Arc::clone(permit))), |(mut stream, end)| async move {
                    let next = async move { (stream.frame().await, stream) };
                    let (frame, stream) = drive(|| end.0.lease(), next).await;
                    Some((frame?, (stream, end)))
                });
            Either::Right(StreamBody::new(frames).boxed_unsync())
        }
    }))
}

struct ReleaseOnDrop(Arc<RequestPermit>);

impl Drop for ReleaseOnDrop {
    fn drop(&mut self) {
        self.0.release();
        self.0.response_complete.store(true, Relaxed);
    }
}

/// Sends a 503 without waiting for a request, unless too many refusals are already being sent.
pub(super) fn refuse(mut stream: impl ClientIo, listener: &ListenerState) {
    let Ok(slot) = Arc::clone(&listener.refusal_slots).try_acquire_owned() else { return };
    let (status, body) = Overload::Connections.status_and_body();
    let headers = "content-type: application/json\r\nretry-after: 1\r\nconnection: close";
    let response = format!("HTTP/1.1 {status}\r\n{headers}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    tokio::spawn(timeout(REFUSAL_TIMEOUT, async move {
        let _slot = slot;
        stream.write_all(response.as_bytes()).await?;
        stream.shutdown().await?;
        // Closing a socket with unread data resets the connection, and the client would lose the 503.
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    }));
}
