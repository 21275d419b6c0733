//! JSON as the guard reads and compares it.

mod compare;
mod select;
mod strict;
mod text;
mod value;

pub use compare::{canonical, decimal, equal, fold, member, order, same_folded, scalar_text, simplest};
pub use select::JsonSelector;
pub use strict::{JsonError, MAX_DEPTH, StrictParser, document, verbatim};
pub use text::{JsonText, text_length};
pub use value::{SharedJson, children, items, size};
