//! Tools for the author of a policy: starter policies, lock files and policy tests.

pub(crate) mod cases;
pub(crate) mod init;
pub(crate) mod lock;
