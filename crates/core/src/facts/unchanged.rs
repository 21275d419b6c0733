//! Reads the word `unchanged`, which a journal of version 1 may have in place of a large fact.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{FactReading, FactReadings, SourceValue};

/// Remembers the last large value of each source in a task, by the fact's name and the source's index.
#[derive(Clone, Debug, Default)]
pub struct UnchangedFacts(BTreeMap<(Arc<str>, usize), SourceValue>);

impl UnchangedFacts {
    /// Takes the facts of the task's next call, and replaces each [`SourceValue::Unchanged`] with its value.
    pub fn restore(&mut self, readings: &mut FactReadings) {
        for FactReading { name, sources, .. } in &mut readings.0 {
            for (index, value) in sources.iter_mut().enumerate() {
                if is_large(value) {
                    self.0.insert((Arc::clone(name), index), value.clone());
                } else if *value == SourceValue::Unchanged
                    && let Some(last) = self.0.get(&(Arc::clone(name), index))
                {
                    *value = last.clone();
                }
            }
        }
    }
}

/// This rule is part of the stored format, so it must not change.
fn is_large(source: &SourceValue) -> bool {
    let SourceValue::Found { value, .. } = source else { return false };
    value.is_array() || value.is_object() || value.as_str().is_some_and(|text| text.len() > 256)
}
