//! Hides what `journal.redact` selects.

use serde_json::Value;

use super::Call;
use super::event::Called;
use crate::policy::JournalSettings;

impl Called {
    /// Hides the selected arguments in this record. If there were any, returns the call as it was.
    pub(crate) fn redact(&mut self, journal: &JournalSettings) -> Option<Call> {
        let call = self.proposal.as_mut()?;
        self.redacted = journal.selected(&call.args);
        let whole = (!self.redacted.is_empty()).then(|| call.clone());
        hide(&mut call.args, &self.redacted);
        whole
    }
}

impl JournalSettings {
    /// A result as the journal may hold it.
    pub(crate) fn result(&self, result: &Value) -> Value {
        let mut copy = result.clone();
        hide(&mut copy, &self.selected(result));
        copy
    }

    fn selected(&self, value: &Value) -> Vec<String> {
        self.redact.iter().flat_map(|path| path.pointers(value)).collect()
    }
}

fn hide(value: &mut Value, pointers: &[String]) {
    for pointer in pointers {
        if let Some(part) = value.pointer_mut(pointer) {
            *part = "[redacted]".into();
        }
    }
}
