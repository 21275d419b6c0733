//! JSON as the guard reads and compares it.

mod compare;
mod select;
mod strict;

pub(crate) use compare::{decimal, equal, fold, member, order, same_folded, scalar_text};
pub(crate) use select::Selector;
pub(crate) use strict::{Fault, MAX_DEPTH, Strict, document, verbatim};
