//! JSON as the guard reads and compares it.

mod canonical;
mod compare;
mod named;
mod select;
mod strict;
mod text;
mod value;

pub use canonical::{SortedJson, canonical, canonical_digest};
pub use compare::{decimal, equal, fold, member, order, same_folded, scalar_text, simplest};
pub use named::NamedValues;
pub use select::{JsonSelector, pointer_segment};
pub use strict::{JsonError, MAX_DEPTH, StrictParser, after_string, document, verbatim};
pub use text::{JsonText, text_length};
pub(crate) use value::is_zero;
pub use value::{SharedJson, children, heap_size, items};

/// The text that replaces a hidden value in a record.
pub const REDACTED: &str = "[redacted]";
