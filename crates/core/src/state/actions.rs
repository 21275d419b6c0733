//! What a task has done with each of its actions.

use foldhash::HashMap;

use super::ENTRY_MEMORY;
use super::spending::Spending;
use crate::event::Charge;

/// A guard holds a great many tasks, and many of them use only one action. So the first needs no table.
#[derive(Clone, Debug, Default)]
pub(super) struct ActionUses {
    first: Option<(Box<str>, ActionUse)>,
    others: Option<Box<HashMap<Box<str>, ActionUse>>>,
    /// An agent chooses the names under a glob, and the keys of totals, so their memory is counted.
    pub(super) memory: usize,
}

#[derive(Clone, Debug, Default)]
pub(super) struct ActionUse {
    pub(super) spending: Spending,
    /// How many calls completed with every check passing.
    pub(super) done: u64,
}

impl ActionUses {
    pub(super) fn get(&self, action: &str) -> Option<&ActionUse> {
        match &self.first {
            Some((name, used)) if **name == *action => Some(used),
            _ => self.others.as_ref()?.get(action),
        }
    }

    pub(super) fn get_mut(&mut self, action: &str) -> Option<&mut ActionUse> {
        match &mut self.first {
            Some((name, used)) if **name == *action => Some(used),
            _ => self.others.as_mut()?.get_mut(action),
        }
    }

    /// Notes a call of the action that goes ahead.
    pub(super) fn charge(&mut self, action: &str, charge: Option<&Charge>) {
        if self.get(action).is_none() {
            let entry = (action.into(), ActionUse::default());
            match self.first {
                None => self.first = Some(entry),
                Some(_) => self.others.get_or_insert_default().extend([entry]),
            }
            self.memory += ENTRY_MEMORY + action.len();
        }
        if let (Some(used), Some(charge)) = (self.get_mut(action), charge) {
            let totals_before = used.spending.total_count();
            used.spending.charge(charge);
            let memory_of_totals = used.spending.total_count() * ENTRY_MEMORY;
            self.memory = (self.memory + memory_of_totals).saturating_sub(totals_before * ENTRY_MEMORY);
        }
    }
}
