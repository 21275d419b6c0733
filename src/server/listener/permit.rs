//! Ties the current request on a connection to what it holds.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::limits::ListenerLimits;
use super::state::ConnectionState;
use crate::resources::{Lease, Overload};

/// A connection serves one request at a time, so it has one permit and reuses it.
pub(in crate::server) struct RequestPermit {
    pub(super) connection: Arc<ConnectionState>,
    /// The request's lease, from the time that its token is checked until its response has been written.
    lease: Mutex<Option<Arc<Lease>>>,
    /// The whole response has been produced, so the request ends with the next flush.
    pub(super) response_complete: AtomicBool,
}

impl RequestPermit {
    pub(super) fn new(connection: Arc<ConnectionState>) -> Self {
        Self { connection, lease: Mutex::default(), response_complete: AtomicBool::default() }
    }

    pub(in crate::server) fn limits(&self) -> ListenerLimits {
        self.connection.listener.limits
    }

    /// Keeps the lease, and protects the connection from eviction, until the response has been written.
    pub(in crate::server) fn hold(&self, lease: &Arc<Lease>) -> Result<(), Overload> {
        self.connection.set_active().then_some(()).ok_or(Overload::Connections)?;
        *self.lease.lock() = Some(Arc::clone(lease));
        Ok(())
    }

    pub(in crate::server) fn lease(&self) -> Option<Arc<Lease>> {
        self.lease.lock().clone()
    }

    /// Lets go of the lease. Extra calls are harmless.
    pub(super) fn release(&self) {
        self.lease.lock().take();
    }

    /// Ends the current request if its whole response has been produced.
    pub(super) fn finish_if_complete(&self) {
        if self.response_complete.load(Relaxed) {
            self.response_complete.store(false, Relaxed);
            self.release();
            self.connection.set_idle();
        }
    }
}

impl Drop for RequestPermit {
    fn drop(&mut self) {
        self.connection.close();
    }
}
