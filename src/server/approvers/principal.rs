//! The checked sender of a request to the control listener.

use jiff::Timestamp;
use serde_json::{Value, json};

/// Who sent a request. Only a checked token creates one.
#[derive(Clone, Debug)]
pub(crate) enum Principal {
    /// The holder of the control token. It may use every route, and has no name and no role.
    Host,
    /// A person who may read and decide, and nothing else.
    Approver(Approver),
}

#[derive(Clone, Debug)]
pub(crate) struct Approver {
    pub(crate) name: String,
    pub(crate) roles: Vec<String>,
    /// When a JWT stops working. An approver's own token works until it is removed from the file.
    pub(crate) expires_at: Option<Timestamp>,
}

impl Principal {
    pub(crate) fn name(&self) -> Option<&str> {
        self.approver().map(|approver| approver.name.as_str())
    }

    pub(crate) fn roles(&self) -> &[String] {
        self.approver().map_or(&[], |approver| &approver.roles)
    }

    /// The answer to `GET /v1/me`.
    pub(crate) fn describe(&self) -> Value {
        json!({
            "kind": if self.approver().is_some() { "approver" } else { "host" },
            "name": self.name(),
            "roles": self.roles(),
            "expires_at": self.approver().and_then(|approver| approver.expires_at),
        })
    }

    fn approver(&self) -> Option<&Approver> {
        match self {
            Self::Host => None,
            Self::Approver(approver) => Some(approver),
        }
    }
}
