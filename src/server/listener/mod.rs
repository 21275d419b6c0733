//! An HTTP listener: its connections, their TLS, and the limits that all of its routes share.
//!
//! A request starts no timer and takes no lock here. Each connection records what it is doing in
//! atomics, and the accept loop checks all connections for timeouts twice a second.

mod connection;
mod limits;
pub(super) mod open_files;
mod permit;
mod presence;
mod socket;
mod state;
mod table;
mod tls;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(super) use self::connection::{Request, RequestBody, RequestHandler};
pub(crate) use self::limits::ListenerLimits;
use self::open_files::ConnectionCapacity;
pub(crate) use self::presence::ClientPresence;
use self::state::{ListenerState, TICK};
use self::table::ConnectionTable;
pub(crate) use self::tls::{TlsCertificate, read_pem};

pub(super) struct Listener {
    socket: TcpListener,
    pub(super) url: String,
    tls: Option<Arc<TlsCertificate>>,
}

impl Listener {
    /// Messages name `flag` and `tls_flag` as the settings to change.
    pub(super) async fn bind(
        address: &str,
        tls: Option<Arc<TlsCertificate>>,
        flag: &str,
        tls_flag: &str,
    ) -> anyhow::Result<Self> {
        let failed = || format!("cannot listen on {address} ({flag})");
        let socket = TcpListener::bind(address).await.with_context(failed)?;
        let bound = socket.local_addr()?;
        if tls.is_none() && !bound.ip().to_canonical().is_loopback() {
            tracing::warn!(
                "{bound} ({flag}) is beyond loopback and has no TLS, so tokens cross the network in the clear; see {tls_flag}"
            );
        }
        let scheme = if tls.is_some() { "https" } else { "http" };
        Ok(Self { socket, url: format!("{scheme}://{bound}"), tls })
    }

    /// Accepts connections until `stop` is cancelled, and then waits for the requests in progress.
    pub(super) async fn run(
        self,
        handler: impl RequestHandler,
        limits: ListenerLimits,
        capacity: ConnectionCapacity,
        stop: CancellationToken,
    ) {
        let listener = Arc::new(ListenerState::new(limits, self.tls, capacity.refusals));
        let (handler, tasks) = (Arc::new(handler), TaskTracker::new());
        let mut table = ConnectionTable::default();
        let mut ticks = tokio::time::interval(TICK);
        // Time during which the process was suspended must not count against its clients.
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                () = stop.cancelled() => break,
                _ = ticks.tick() => table.sweep(&listener),
                accepted = self.socket.accept() => match accepted {
                    Ok((stream, _)) => {
                        match table.admit(&listener, handler.max_connections().min(capacity.connections)) {
                            Some(state) => drop(tasks.spawn(connection::serve(stream, state, Arc::clone(&handler)))),
                            // A TLS handshake is expensive, so a refused TLS client is only disconnected.
                            None if listener.tls.is_some() => drop(stream),
                            None => connection::refuse(stream, &listener),
                        }
                        // An evicted connection keeps its file descriptor until its task has run.
                        if tasks.len() > listener.open_connections.load(Relaxed) {
                            tokio::task::yield_now().await;
                        }
                    }
                    Err(error) => {
                        // The process has most likely run out of file descriptors, so free one and wait.
                        tracing::warn!(%error, "a connection could not be accepted");
                        table.evict_one();
                        tokio::time::sleep(Duration::from_millis(100)).await;
                    }
                },
            }
        }
        drop(self.socket);
        listener.stopping.store(true, Relaxed);
        table.wake_all();
        tasks.close();
        loop {
            tokio::select! {
                () = tasks.wait() => break,
                _ = ticks.tick() => table.sweep(&listener),
            }
        }
    }
}
