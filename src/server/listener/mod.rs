//! One listener: its connections, their TLS, and the limits that every route shares.
//!
//! A request arms no timer and takes no lock here. Each connection notes what it is doing in a
//! [`peer::Peer`], and the accepting task looks over them all twice a second.

mod busy;
mod connection;
mod files;
mod peer;
mod roster;
mod shares;
mod socket;
mod tls;
pub(super) mod visit;
pub(super) mod weight;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(super) use self::files::Files;
use self::files::Room;
use self::roster::Roster;
use self::shares::Shares;
pub(crate) use self::tls::{Identity, read_pem};
use super::http::{Request, Response};

/// What a listener serves.
pub(super) trait Routes: Send + Sync + 'static {
    fn serve(&self, request: &mut Request) -> impl Future<Output = Response> + Send;

    /// How many connections may be open now, if the process has files for them.
    fn connections(&self) -> usize {
        usize::MAX
    }
}

/// What a listener allows its clients, apart from the policy's limits.
#[derive(Clone, Copy)]
pub(crate) struct Allowance {
    /// For a handshake, for a request's body, and for taking the next piece of a response.
    pub(crate) patience: Duration,
    /// For all request bodies together, by [`weight`].
    pub(crate) body_memory: usize,
}

impl Default for Allowance {
    fn default() -> Self {
        Self { patience: Duration::from_secs(30), body_memory: 256 << 20 }
    }
}

pub(super) struct Listener {
    socket: TcpListener,
    pub(super) url: String,
    identity: Option<Arc<Identity>>,
}

/// What a listener's connections have in common.
struct Shared {
    allowance: Allowance,
    identity: Option<Arc<Identity>>,
    census: peer::Census,
    shares: Shares,
    farewells: Arc<Semaphore>,
    stopping: AtomicBool,
}

impl Listener {
    /// `flag` and `tls_flag` name the settings, for messages.
    pub(super) async fn bind(
        address: &str,
        identity: Option<Arc<Identity>>,
        (flag, tls_flag): (&str, &str),
    ) -> anyhow::Result<Self> {
        let socket = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address} ({flag})"))?;
        let bound = socket.local_addr()?;
        if identity.is_none() && !bound.ip().to_canonical().is_loopback() {
            tracing::warn!(
                "{bound} ({flag}) is beyond loopback and has no TLS, so tokens cross the network in the clear; see {tls_flag}"
            );
        }
        let scheme = if identity.is_some() { "https" } else { "http" };
        Ok(Self { socket, url: format!("{scheme}://{bound}"), identity })
    }

    /// Accepts until `stop`, and then waits for the requests under way.
    pub(super) async fn run(
        self,
        routes: impl Routes,
        allowance: Allowance,
        room: Room,
        stop: CancellationToken,
    ) {
        let Self { socket, identity, .. } = self;
        let shared = Arc::new(Shared {
            allowance,
            identity,
            census: peer::Census::default(),
            shares: Shares::default(),
            farewells: Arc::new(Semaphore::new(room.farewells)),
            stopping: AtomicBool::new(false),
        });
        let (routes, tasks, mut roster) = (Arc::new(routes), TaskTracker::new(), Roster::new(&shared));
        let mut ticks = tokio::time::interval(peer::TICK);
        // A process that was suspended must not blame its clients for the time.
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let accepted = tokio::select! {
                biased;
                () = stop.cancelled() => break,
                _ = ticks.tick() => {
                    roster.sweep();
                    continue;
                }
                accepted = socket.accept() => accepted,
            };
            match accepted {
                Ok((stream, _)) => {
                    match roster.admit(routes.connections().min(room.connections)) {
                        Some(peer) => drop(tasks.spawn(connection::serve(stream, peer, Arc::clone(&routes)))),
                        None => connection::refuse(stream, &shared),
                    }
                    // One that was dismissed to make room has its file until its task has run.
                    if tasks.len() > shared.census.open.load(Relaxed) {
                        tokio::task::yield_now().await;
                    }
                }
                Err(error) => {
                    // Most likely the process is out of file descriptors; some will come free.
                    tracing::warn!(%error, "a connection could not be accepted");
                    roster.make_room();
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
        drop(socket);
        shared.stopping.store(true, Relaxed);
        roster.wake_all();
        tasks.close();
        loop {
            tokio::select! {
                () = tasks.wait() => break,
                _ = ticks.tick() => roster.sweep(),
            }
        }
    }
}
