//! Keeps a large fact from being recorded again with every call of a task.

use std::sync::Arc;

use super::{FactReading, FactReadings, SourceValue};

/// Remembers the last large value of each source in a task, by the fact's name and the source's index.
#[derive(Clone, Debug, Default)]
pub struct FactDeduplicator(Vec<(Arc<str>, usize, SourceValue)>);

impl FactDeduplicator {
    /// Replaces each value that the task has already recorded with [`SourceValue::Unchanged`].
    pub fn abridge(&mut self, readings: &mut FactReadings) {
        for (name, index, last) in &mut self.0 {
            let reading = readings.0.iter_mut().find(|reading| reading.name == *name);
            if let Some(value) = reading.and_then(|it| it.sources.get_mut(*index)).filter(|it| *it == last) {
                // Keeping the newer copy lets the next call compare two pointers instead of two lists.
                *last = std::mem::replace(value, SourceValue::Unchanged);
            }
        }
    }

    /// Remembers the large values that a record holds.
    pub fn note(&mut self, readings: &FactReadings) {
        for FactReading { name, sources } in &readings.0 {
            for (index, value) in sources.iter().enumerate().filter(|(_, it)| it.is_large()) {
                self.0.retain(|(known, at, _)| (known, *at) != (name, index));
                self.0.push((Arc::clone(name), index, value.clone()));
            }
        }
    }

    /// Puts back what [`Self::abridge`] left out.
    pub fn restore(&mut self, readings: &mut FactReadings) {
        self.note(readings);
        for (name, index, last) in &self.0 {
            let reading = readings.0.iter_mut().find(|reading| reading.name == *name);
            let value = reading.and_then(|it| it.sources.get_mut(*index));
            value.filter(|it| **it == SourceValue::Unchanged).into_iter().for_each(|it| *it = last.clone());
        }
    }
}
