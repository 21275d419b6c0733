//! Sessions that any replica can take up: the store says which there are, and what each client has set.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::desk::{Desk, MAX_SESSIONS, Session};
use crate::store::StoreError;
use crate::upstream::mcp::protocol::{self as mcp, Params};

/// The most that one session may keep in the store.
const MAX_KEPT: usize = 16 << 10;

#[derive(Default, Serialize, Deserialize)]
struct Kept {
    capabilities: Params,
    log_level: Option<Value>,
}

impl Desk {
    /// The session of this id, whichever replica started it.
    pub(super) async fn find_session(self: &Arc<Self>, id: &str) -> Result<Option<Arc<Session>>, StoreError> {
        if !self.guard.shares(&self.task) {
            return Ok(self.session(id));
        }
        let Some(kept) = self.guard.shared_session(&self.task, id).await? else {
            self.end_session(id);
            return Ok(None);
        };
        let Kept { capabilities, log_level } = serde_json::from_str(&kept).unwrap_or_default();
        let session = self.session(id).unwrap_or_else(|| self.seat(id.to_owned()));
        let mut state = session.state.lock();
        (state.capabilities, state.log_level) = (capabilities, log_level);
        drop(state);
        Ok(Some(session))
    }

    /// Whether a request of this method changes what the store keeps of its session.
    pub(super) fn must_share(&self, method: &str) -> bool {
        ["initialize", mcp::SET_LEVEL].contains(&method) && self.guard.shares(&self.task)
    }

    pub(super) async fn share_session(&self, id: &str, session: &Session) -> Result<(), StoreError> {
        let kept = {
            let state = session.state.lock();
            let mut capabilities = state.capabilities.clone();
            capabilities.retain(|name, _| mcp::ASKS.iter().any(|(asked, _)| asked == name));
            Kept { capabilities, log_level: state.log_level.clone() }
        };
        let kept = serde_json::to_string(&kept).ok().filter(|kept| kept.len() <= MAX_KEPT);
        self.guard.share_session(&self.task, id, &kept.unwrap_or_default(), MAX_SESSIONS).await
    }
}
