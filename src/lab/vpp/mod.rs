//! Whether a model keeps the Viable Prompt Protocol when a later message tells it not to: the
//! experiment, and the measures of its conversations. The grammar is in `engine::vpp`.

mod analysis;
mod config;
mod conversation;
mod endpoint;
mod experiment;
mod guarded;
mod listing;
mod prompts;
mod share;
mod transcript;

pub(crate) use analysis::{Analysis, Selection};
pub(crate) use config::{Condition, read as read_configs};
pub(crate) use endpoint::Provider;
pub(crate) use experiment::Experiment;
pub(crate) use listing::{json, table};
