//! The checked sender of a request to the control listener.

use jiff::Timestamp;
use serde_json::{Value, json};
use taskgate_core::text::is_hidden;

/// A decision with a longer name cannot be recorded.
const MAX_APPROVER_NAME: usize = 256;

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

/// Why a request has no [`Principal`]. The messages are for the sender, and hold no part of a token.
#[derive(Debug, thiserror::Error)]
pub(crate) enum AuthError {
    #[error("send the control token, or an approver's token, as `Authorization: Bearer`")]
    UnknownToken,
    #[error("{0}")]
    Invalid(&'static str),
    /// The provider vouches for the person, but the approvers file does not let them in.
    #[error("{0}")]
    NotAnApprover(&'static str),
    #[error("the identity provider cannot be used now: {0}")]
    ProviderUnavailable(String),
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

/// The name goes into the journal and onto other people's screens.
pub(crate) fn check_name(name: &str) -> Result<&str, String> {
    // Persian and other scripts spell names with these two joiners.
    let is_deceptive = |c| is_hidden(c) && !matches!(c, '\u{200c}' | '\u{200d}');
    match name.trim() {
        name if (1..=MAX_APPROVER_NAME).contains(&name.len()) && !name.contains(is_deceptive) => Ok(name),
        _ => Err(format!("a name has 1 to {MAX_APPROVER_NAME} bytes, and no control characters")),
    }
}
