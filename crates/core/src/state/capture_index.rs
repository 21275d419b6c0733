//! Indexes of captured values that last from call to call, so that a call does not read every value again.
//!
//! An index is built when a matcher first needs it, and takes in new values at its next use. It only repeats what
//! the captures say, so a restart, a replica and a replay find the same with or without it.

use std::borrow::Cow;
use std::sync::{Mutex, PoisonError};

use foldhash::HashSet;

use crate::values::{List, TextType, sites};
use crate::work::{Price, WorkBudget, WorkResult};

/// No call pays for building an index, so these two limit that work, and the index's memory. A longer list is read
/// through by each call, at that call's cost.
pub(super) const MAX_INDEXED_VALUES: usize = 10_000;
pub(super) const MAX_INDEXED_BYTES: usize = 1 << 20;

/// What an index holds of each text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IndexedBy {
    /// Its canonical spelling.
    Spelling(TextType),
    Site,
}

/// The indexes of the values under one name. A copy starts empty.
#[derive(Debug, Default)]
pub(super) struct CaptureIndexes(Mutex<Vec<Index>>);

#[derive(Debug)]
struct Index {
    by: IndexedBy,
    /// How many of the values have been taken in. A list of captures only grows at its end.
    covered: usize,
    keys: HashSet<Box<str>>,
}

impl Clone for CaptureIndexes {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl CaptureIndexes {
    /// Whether one of the values has this key.
    pub(super) fn has(
        &self,
        by: IndexedBy,
        key: &str,
        values: &impl List,
        work: &WorkBudget,
    ) -> WorkResult<bool> {
        let mut indexes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if indexes.iter().all(|index| index.by != by) {
            indexes.push(Index { by, covered: 0, keys: HashSet::default() });
        }
        let Some(index) = indexes.iter_mut().find(|index| index.by == by) else { return Ok(false) };
        while let Some(value) = values.item(index.covered) {
            // A list that was captured whole names the sites of its items, but is not spelled like any of them.
            let texts =
                if by == IndexedBy::Site { crate::json::items(value) } else { std::slice::from_ref(value) };
            for text in texts.iter().filter_map(|it| it.as_str()) {
                work.spend_if_quick(text, by.price())?;
                index.keys.extend(by.key_of(text).map(Box::from));
            }
            index.covered += 1;
        }
        Ok(index.keys.contains(key))
    }
}

impl IndexedBy {
    fn key_of(self, text: &str) -> Option<Cow<'_, str>> {
        match self {
            Self::Spelling(text_type) => text_type.canonical(text),
            Self::Site => sites::site_of(text).map(Cow::Owned),
        }
    }

    fn price(self) -> Price {
        match self {
            Self::Spelling(text_type) => text_type.price(),
            Self::Site => sites::PRICE,
        }
    }
}
