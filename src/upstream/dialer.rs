//! Opens new HTTP connections to one upstream, directly or through the environment's proxy.

use std::io;
use std::task::{Context, Poll};

use anyhow::Context as _;
use futures_util::future::BoxFuture;
use hyper::Uri;
use hyper::client::conn::http1;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tower_service::Service;

use super::coalesced_writes::CoalescedWrites;
use super::config::HttpEndpoint;
use super::pool::HttpConnection;
use super::tls::TlsClient;
use super::{proxy, tcp};

/// How much a connection reads ahead. A response's headers must fit in this.
const MAX_BUFFER: usize = 128 << 10;
const SOCKS_PORT: u16 = 1080;

pub(super) struct Dialer {
    host: String,
    port: u16,
    tls: Option<TlsClient>,
    proxy: Option<(Intercept, ProxyConnector)>,
}

/// Connects to the proxy itself.
#[derive(Clone)]
struct ProxyConnector {
    tls: Option<TlsClient>,
}

trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}
impl<S: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for S {}

impl Dialer {
    pub(super) fn new(upstream: &HttpEndpoint) -> Result<Self, String> {
        let url = &upstream.url;
        let host = url.host_str().ok_or("its URL has no host")?.to_owned();
        let port = url.port_or_known_default().ok_or("its URL has no port")?;
        let tls = || TlsClient::new(&host, upstream.roots.as_deref(), upstream.identity.as_ref());
        let tls = (url.scheme() == "https").then(tls).transpose()?;
        let proxy = proxy::for_url(url)?.map(|proxy| {
            // The upstream's `ca_file` and certificate are not for the proxy.
            let tls = || TlsClient::new(proxy.uri().host().unwrap_or_default(), None, None);
            let tls = (proxy.uri().scheme_str() == Some("https")).then(tls).transpose()?;
            Ok::<_, String>((proxy, ProxyConnector { tls }))
        });
        Ok(Self { host, port, tls, proxy: proxy.transpose()? })
    }

    /// The proxy that reads each request and passes it on. Only plain HTTP is sent like that, and the rest is tunnelled.
    pub(super) fn forwarding_proxy(&self) -> Option<&Intercept> {
        self.proxy.as_ref().map(|(proxy, _)| proxy).filter(|proxy| self.tls.is_none() && !is_socks(proxy))
    }

    pub(super) async fn connect(&self) -> anyhow::Result<HttpConnection> {
        let Some((proxy, connector)) = &self.proxy else {
            return self.start_http(tcp::connect(&self.host, self.port).await?).await;
        };
        let stream = self.through_proxy(proxy, connector.clone()).await;
        let stream = stream.with_context(|| format!("the proxy {} gave no connection", proxy.uri()))?;
        self.start_http(stream.into_inner()).await
    }

    async fn through_proxy(
        &self,
        proxy: &Intercept,
        mut connector: ProxyConnector,
    ) -> anyhow::Result<TokioIo<Box<dyn Stream>>> {
        let (address, target) = (proxy.uri().clone(), format!("{}:{}", self.host, self.port).parse()?);
        if self.forwarding_proxy().is_some() {
            Ok(connector.call(address).await?)
        } else if is_socks(proxy) {
            let resolves_here = address.scheme_str() == Some("socks5");
            let mut socks = SocksV5::new(address, connector).local_dns(resolves_here);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            Ok(socks.call(target).await?)
        } else {
            let mut tunnel = Tunnel::new(address, connector);
            if let Some(credentials) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(credentials.clone());
            }
            Ok(tunnel.call(target).await?)
        }
    }

    async fn start_http(&self, stream: impl Stream) -> anyhow::Result<HttpConnection> {
        match &self.tls {
            Some(tls) => handshake(tls.connect(stream).await?).await,
            None => handshake(CoalescedWrites(stream)).await,
        }
    }
}

fn is_socks(proxy: &Intercept) -> bool {
    proxy.uri().scheme_str().is_some_and(|scheme| scheme.starts_with("socks"))
}

async fn handshake(stream: impl Stream) -> anyhow::Result<HttpConnection> {
    let (connection, driver) =
        http1::Builder::new().max_buf_size(MAX_BUFFER).handshake(TokioIo::new(stream)).await?;
    tokio::spawn(driver);
    Ok(connection)
}

impl Service<Uri> for ProxyConnector {
    type Response = TokioIo<Box<dyn Stream>>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, proxy: Uri) -> Self::Future {
        let tls = self.tls.clone();
        let port = proxy.port_u16().unwrap_or(match proxy.scheme_str() {
            Some("http") => 80,
            Some("https") => 443,
            _ => SOCKS_PORT,
        });
        Box::pin(async move {
            let stream = tcp::connect(proxy.host().unwrap_or_default(), port).await?;
            let stream: Box<dyn Stream> = match tls {
                Some(tls) => Box::new(tls.connect(stream).await?),
                None => Box::new(stream),
            };
            Ok(TokioIo::new(stream))
        })
    }
}
