//! Keeps a large fact from being recorded again with every call of a task.

use std::sync::Arc;

use super::{FactReadings, Reading, SourceValue};

/// A task's last bulky samples, so that a long list is recorded once and not with every call.
#[derive(Clone, Debug, Default)]
pub struct FactDeduplicator(Vec<(Arc<str>, usize, SourceValue)>);

impl FactDeduplicator {
    /// Replaces what the task's record already holds with [`SourceValue::Unchanged`].
    pub fn abridge(&mut self, readings: &mut FactReadings) {
        for (name, index, last) in &mut self.0 {
            let reading = readings.0.iter_mut().find(|reading| reading.name == *name);
            if let Some(said) = reading.and_then(|it| it.sources.get_mut(*index)).filter(|it| *it == last) {
                // The next call then compares two pointers, and not two lists.
                *last = std::mem::replace(said, SourceValue::Unchanged);
            }
        }
    }

    /// Learns what a record holds.
    pub fn note(&mut self, readings: &FactReadings) {
        for Reading { name, sources } in &readings.0 {
            for (index, said) in sources.iter().enumerate().filter(|(_, it)| it.is_bulky()) {
                self.0.retain(|(known, at, _)| (known, *at) != (name, index));
                self.0.push((Arc::clone(name), index, said.clone()));
            }
        }
    }

    /// Puts back what [`Self::abridge`] left out.
    pub fn restore(&mut self, readings: &mut FactReadings) {
        self.note(readings);
        for (name, index, last) in &self.0 {
            let reading = readings.0.iter_mut().find(|reading| reading.name == *name);
            let said = reading.and_then(|it| it.sources.get_mut(*index));
            said.filter(|it| **it == SourceValue::Unchanged).into_iter().for_each(|it| *it = last.clone());
        }
    }
}
