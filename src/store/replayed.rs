//! One recorded call as a replay has decided it again. Replay makes these, and `explain` and `suggest` read them.

use taskgate_core::event::CallRecord;
use taskgate_core::{Fate, Proposal, Session, SessionContext};

pub(crate) struct ReplayedCall<'a> {
    pub(crate) recorded: &'a CallRecord,
    /// The task as it stands in the replay, just before this call.
    pub(crate) session: &'a Session,
    pub(crate) context: SessionContext<'a>,
    /// Gives the call with all the inputs that the replay decided it on.
    pub(crate) proposal: &'a dyn Fn() -> Proposal,
    pub(crate) decided: &'a CallRecord,
    pub(crate) fate: Fate,
}
