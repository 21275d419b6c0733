//! The grammar of the Viable Prompt Protocol, v1.4.
