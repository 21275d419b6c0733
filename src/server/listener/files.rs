//! The process's limit on open files, which connections must not use up.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const CONTROL: usize = 512;
const FAREWELLS: usize = 64;
/// For the journal, fact files and children.
const SPARE: usize = 128;
/// Enough for the most that a policy may ask for. A far higher limit slows some children's start.
const ENOUGH: u64 = 1 << 21;

/// The limit, shared out. Under a low one, every share shrinks.
#[derive(Clone, Copy)]
pub(in crate::server) struct Files(usize);

/// One listener's share.
#[derive(Clone, Copy)]
pub(in crate::server) struct Room {
    pub(super) connections: usize,
    /// How many refused connections may be told why at once. Any more are only closed.
    pub(super) farewells: usize,
}

impl Files {
    /// Raises the soft limit as far as it goes.
    pub(in crate::server) fn raise() -> Self {
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let (current, wanted) = (current.unwrap_or(u64::MAX), maximum.unwrap_or(ENOUGH).min(ENOUGH));
        let raised = current < wanted
            && setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum }).is_ok();
        Self(usize::try_from(if raised { wanted } else { current }).unwrap_or(usize::MAX))
    }

    pub(in crate::server) fn for_control(self) -> Room {
        Room { connections: CONTROL.min(self.0 / 8), farewells: FAREWELLS.min(self.0 / 32) }
    }

    /// An agent's connection may need a second, to a tool. Warns if fewer than `wanted` fit.
    pub(in crate::server) fn for_agents(self, wanted: usize) -> Room {
        let (files, control) = (self.0, self.for_control());
        let connections = (files - control.connections - 2 * control.farewells - SPARE.min(files / 4)) / 2;
        if connections < wanted {
            let needed = 2 * wanted + CONTROL + 2 * FAREWELLS + SPARE;
            tracing::warn!(
                "a limit of {files} open files has room for {connections} connections; `limits.connections` is {wanted}, and needs `ulimit -n {needed}`"
            );
        }
        Room { connections, ..control }
    }
}
