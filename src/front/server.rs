//! Binds the listeners, serves their connections, and shuts down in good order.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use hyper::StatusCode;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::control::Control;
use super::http::{self, Request, Response};
use super::{llm, mcp, propose, proxy};
use crate::digest::Digest;
use crate::guard::{Guard, Settings};
use crate::store::{Addresses, Folder};

/// How long a connection may take to send a request's head, or stay idle between two.
const HEAD_DEADLINE: Duration = Duration::from_secs(120);
const MAX_HEAD: usize = 64 << 10;
/// Twice a second, so that with the sync's own time a record is on the disk within one.
const TIDY_EVERY: Duration = Duration::from_millis(500);
const MIN_TOKEN: usize = 16;

/// A guard that is listening.
pub(crate) struct Server {
    pub(crate) guard: Arc<Guard>,
    pub(crate) addresses: Addresses,
    pub(crate) control_token: String,
    folder: Folder,
    stopping: CancellationToken,
    stopped: CancellationToken,
    agents: Option<JoinHandle<()>>,
    hosts: JoinHandle<()>,
}

enum Door {
    Agents(Arc<Guard>, mcp::http::Endpoint),
    Hosts(Control),
}

impl Server {
    /// With no `control_token`, the one in the data folder is used, and made if need be.
    /// With no `listen`, agents have no listener.
    pub(crate) async fn start(
        settings: Settings,
        listen: Option<&str>,
        control: &str,
        control_token: Option<String>,
    ) -> anyhow::Result<Self> {
        let folder = settings.data.clone();
        let guard = Guard::start(settings).await?;
        let control_token = control_token.map_or_else(|| stored_token(&folder), Ok)?;
        anyhow::ensure!(!control_token.trim().is_empty(), "the control token is empty");
        if control_token.len() < MIN_TOKEN {
            tracing::warn!("the control token has fewer than {MIN_TOKEN} characters, and could be guessed");
        }
        let bind = async |address, flag| {
            TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address} ({flag})"))
        };
        let agents = match listen {
            Some(listen) => Some(bind(listen, "--listen").await?),
            None => None,
        };
        let hosts = bind(control, "--control").await?;
        let url = |listener: &TcpListener| listener.local_addr().map(|address| format!("http://{address}"));
        let addresses = Addresses {
            agent: agents.as_ref().map(url).transpose()?.unwrap_or_default(),
            control: url(&hosts)?,
        };

        let (stopping, stopped) = (guard.stopping.clone(), CancellationToken::new());
        let control = Control {
            guard: Arc::clone(&guard),
            token: Digest::of(control_token.trim()),
            stopping: stopping.clone(),
        };
        let door =
            Door::Agents(Arc::clone(&guard), mcp::http::Endpoint::new(Arc::clone(&guard), stopping.clone()));
        let agents = agents.map(|agents| tokio::spawn(accept(agents, door, stopping.clone())));
        let hosts = tokio::spawn(accept(hosts, Door::Hosts(control), stopped.clone()));
        tokio::spawn(stopped.clone().run_until_cancelled_owned(keep_tidy(Arc::clone(&guard))));
        folder.set_addresses(Some(&addresses)).context("the data folder cannot be written")?;
        Ok(Self { guard, addresses, control_token, folder, stopping, stopped, agents, hosts })
    }

    /// Takes no new calls, and gives those under way `grace` to settle. Any that do not are
    /// `unknown` from the next start. The control listener answers until then.
    pub(crate) async fn stop(self, grace: Duration) {
        self.stopping.cancel();
        let drained = async {
            if let Some(agents) = self.agents {
                let _ = agents.await;
            }
            self.guard.drained().await;
        };
        if tokio::time::timeout(grace, drained).await.is_err() {
            tracing::warn!("calls were still under way when the time to stop ran out");
        }
        self.guard.live().stop().await;
        self.stopped.cancel();
        let _ = tokio::time::timeout(Duration::from_secs(1), self.hosts).await;
        let _ = self.folder.set_addresses(None);
        let _ = tokio::task::spawn_blocking(move || self.guard.tidy()).await;
    }
}

fn stored_token(folder: &Folder) -> anyhow::Result<String> {
    match folder.control_token() {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
            let token = crate::guard::secret().map_err(anyhow::Error::msg)?;
            folder.set_control_token(&token).context("the control token cannot be stored")?;
            Ok(token)
        }
        stored => stored.with_context(|| format!("{} cannot be read", folder.token_path().display())),
    }
}

async fn keep_tidy(guard: Arc<Guard>) {
    loop {
        tokio::time::sleep(TIDY_EVERY).await;
        let guard = Arc::clone(&guard);
        let _ = tokio::task::spawn_blocking(move || guard.tidy()).await;
    }
}

async fn accept(listener: TcpListener, door: Door, stop: CancellationToken) {
    let (door, connections) = (Arc::new(door), GracefulShutdown::new());
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEAD_DEADLINE).max_buf_size(MAX_HEAD);
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        let stream = match accepted {
            Ok((stream, _)) => stream,
            Err(error) => {
                // Most likely the process is out of file descriptors; some will come free.
                tracing::warn!(%error, "a connection could not be accepted");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let _ = stream.set_nodelay(true);
        let door = Arc::clone(&door);
        let service = service_fn(move |request| Arc::clone(&door).serve(request));
        tokio::spawn(connections.watch(builder.serve_connection(TokioIo::new(stream), service)));
    }
    drop(listener);
    connections.shutdown().await;
}

impl Door {
    async fn serve(self: Arc<Self>, mut request: Request) -> Result<Response, Infallible> {
        let response = match &*self {
            Self::Hosts(control) => Box::pin(control.serve(&mut request)).await,
            Self::Agents(guard, _) if request.uri().path() == "/v1/propose" => {
                propose::serve(guard, &mut request).await
            }
            Self::Agents(_, mcp) if request.uri().path().trim_end_matches('/') == "/mcp" => {
                Box::pin(mcp.serve(&mut request)).await
            }
            Self::Agents(guard, _) if request.uri().path().starts_with(proxy::PREFIX) => {
                Box::pin(proxy::serve(guard, &mut request)).await
            }
            Self::Agents(guard, _) if request.uri().path().starts_with(llm::PREFIX) => {
                Box::pin(llm::serve(guard, &mut request)).await
            }
            Self::Agents(..) => {
                let message = "agents have /v1/propose, /proxy/{upstream}/…, /llm/{upstream}/… and /mcp; tasks, metrics and health are on the control listener";
                http::error(StatusCode::NOT_FOUND, "not_found", message)
            }
        };
        http::discard_rest(request);
        Ok(response)
    }
}
