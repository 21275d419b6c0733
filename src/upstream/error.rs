//! Why a request to an upstream failed.

/// The messages name no address and no header, so they are safe to show to the agent and to record.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SendError {
    /// No byte of the request was sent.
    #[error("{0}")]
    NeverSent(&'static str),
    /// The request may have been carried out.
    #[error("{0}")]
    Lost(&'static str),
}

pub(super) const TOO_LARGE: SendError = SendError::Lost("the tool's reply is larger than the limit");
pub(super) const CONNECTION_BROKE: SendError = SendError::Lost("the connection to the tool broke");
