//! The loopback listener to which the browser returns at the end of a login.

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr};

use anyhow::{Context, anyhow};
use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use url::{Host, Url};

pub(super) struct CallbackListener {
    listener: TcpListener,
    pub(super) url: Url,
}

impl CallbackListener {
    /// Without a URL, it takes any free port.
    pub(super) async fn bind(url: Option<&Url>) -> anyhow::Result<Self> {
        let mut url = url.cloned().map_or_else(|| Url::parse("http://127.0.0.1:0/callback"), Ok)?;
        let address: IpAddr = match url.host() {
            Some(Host::Ipv4(address)) => address.into(),
            Some(Host::Ipv6(address)) => address.into(),
            _ => Ipv4Addr::LOCALHOST.into(),
        };
        let listener = TcpListener::bind((address, url.port_or_known_default().unwrap_or_default())).await;
        let listener = listener.with_context(|| format!("cannot listen at {url}"))?;
        url.set_port(Some(listener.local_addr()?.port()))
            .map_err(|()| anyhow!("{url} cannot have a port"))?;
        Ok(Self { listener, url })
    }

    /// Returns the URL of the first request that has this `state`. Any other request is turned away.
    pub(super) async fn wait(&self, state: &str) -> anyhow::Result<Url> {
        // A browser opens connections that it never uses, so they are served side by side.
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept() => {
                    connections.spawn(serve(accepted?.0, self.url.clone(), state.to_owned()));
                }
                Some(served) = connections.join_next() => {
                    if let Some(url) = served? {
                        return Ok(url);
                    }
                }
            }
        }
    }
}

pub(super) fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

async fn serve(stream: TcpStream, base: Url, state: String) -> Option<Url> {
    let found = parking_lot::Mutex::new(None);
    let answer = service_fn(|request| {
        let url = base.join(&request.uri().to_string()).ok();
        let url = url.filter(|url| parameter(url, "state").as_ref() == Some(&state));
        let (status, text) = match url {
            Some(_) => {
                (StatusCode::OK, "You can close this page. The terminal shows whether the login worked.\n")
            }
            None => (StatusCode::BAD_REQUEST, "This is not the login that taskgate is waiting for.\n"),
        };
        *found.lock() = url;
        let mut response = Response::new(Full::new(Bytes::from(text)));
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
        std::future::ready(Ok::<_, Infallible>(response))
    });
    let _ = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), answer).await;
    found.into_inner()
}
