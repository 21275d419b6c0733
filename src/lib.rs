//! A runtime guard between an AI agent and its tools.

mod digest;
mod json;
mod text;
mod yaml;
