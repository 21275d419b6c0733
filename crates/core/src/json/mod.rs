//! JSON as the guard reads and compares it.

mod compare;
mod select;
mod strict;

pub use compare::{decimal, equal, fold, member, order, same_folded, scalar_text};
pub use select::JsonSelector;
pub use strict::{JsonError, MAX_DEPTH, StrictParser, document, verbatim};
