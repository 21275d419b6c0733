//! Who may use the control listener: the host, and approvers who sign in as themselves.

mod principal;

pub(crate) use principal::Principal;
