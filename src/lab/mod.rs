//! Experiments that run a guard of their own: the library demo and the VPP experiment.

pub(crate) mod demo;
mod guard;
pub(crate) mod vpp;
