//! Divides the process's limit on open files, so that connections cannot use all of it.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const CONTROL_CONNECTIONS: usize = 512;
const REFUSALS: usize = 64;
/// Files that are kept for the journal, fact files and child processes.
const RESERVED: usize = 128;
/// This is enough for any policy. A much higher limit makes some child processes slow to start.
const HIGHEST_LIMIT: u64 = 1 << 21;

/// One listener's share of the open files. Under a low limit, every share shrinks.
pub(in crate::server) struct ConnectionCapacity {
    pub(super) connections: usize,
    /// How many refused connections may be sent a 503 at once. Any others are just closed.
    pub(super) refusals: usize,
}

/// Raises the soft limit on open files as far as possible, and returns it.
pub(in crate::server) fn raise_limit() -> usize {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let (current, wanted) = (current.unwrap_or(u64::MAX), maximum.unwrap_or(u64::MAX).min(HIGHEST_LIMIT));
    let raised =
        current < wanted && setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum }).is_ok();
    usize::try_from(if raised { wanted } else { current }).unwrap_or(usize::MAX)
}

pub(in crate::server) fn control_capacity(files: usize) -> ConnectionCapacity {
    ConnectionCapacity { connections: CONTROL_CONNECTIONS.min(files / 8), refusals: REFUSALS.min(files / 32) }
}

/// Counts two files for each agent, as it may need a connection to a tool. Warns if fewer than `wanted` fit.
pub(in crate::server) fn agent_capacity(files: usize, wanted: usize) -> ConnectionCapacity {
    let control = control_capacity(files);
    let connections = (files - control.connections - 2 * control.refusals - RESERVED.min(files / 4)) / 2;
    if connections < wanted {
        let needed = 2 * wanted + CONTROL_CONNECTIONS + 2 * REFUSALS + RESERVED;
        tracing::warn!(
            "a limit of {files} open files has room for {connections} connections; `limits.connections` is {wanted}, and needs `ulimit -n {needed}`"
        );
    }
    ConnectionCapacity { connections, ..control }
}
