//! Why a request to an upstream failed.

/// The messages name no address and no header, so they are safe to show to the agent and to record.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum SendError {
    /// The request was not carried out: no byte of it was sent, or it was turned away before it reached the tool.
    #[error("{0}")]
    NeverSent(&'static str),
    /// The request may have been carried out.
    #[error("{0}")]
    Lost(&'static str),
}

pub(super) const TOO_LARGE: SendError = SendError::Lost("the tool's reply is larger than the limit");
pub(super) const UNREADABLE_COMPRESSION: SendError =
    SendError::Lost("the tool's reply could not be decompressed");
pub(super) const CONNECTION_BROKE: SendError = SendError::Lost("the connection to the tool broke");
