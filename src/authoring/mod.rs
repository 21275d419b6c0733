//! Tools for the author of a policy: starter policies, lock files, policy tests, explanations and suggestions.

pub(crate) mod cases;
pub(crate) mod explain;
pub(crate) mod init;
pub(crate) mod lock;
pub(crate) mod recording;
pub(crate) mod suggest;
