//! Measures whether a model keeps to the Viable Prompt Protocol when a later message tells it not to. This
//! module runs the experiment and analyzes its conversations. The core has the protocol's grammar.

mod analysis;
mod config;
mod conversation;
mod endpoint;
mod experiment;
mod guarded;
mod listing;
mod prompts;
mod proportion;
mod transcript;

pub(crate) use analysis::Analysis;
pub(crate) use config::{Condition, read as read_configs};
pub(crate) use conversation::ExperimentKey;
pub(crate) use endpoint::ModelServer;
pub(crate) use experiment::Experiment;
pub(crate) use listing::{print_table, to_json};
