//! Fact sources.

pub(crate) mod table;
