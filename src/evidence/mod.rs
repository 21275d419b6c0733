//! Tools that turn recorded traces into evidence: replay, ablation, import and the brief.

pub(crate) mod brief;
pub(crate) mod import;
pub(crate) mod replay;
mod wording;
