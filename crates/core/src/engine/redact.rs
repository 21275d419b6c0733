//! Hides what `journal.redact` selects, and says what can still be decided without it.

use std::collections::HashSet;

use serde_json::Value;

use super::event::CallRecord;
use super::{Call, Gate, Verdict};
use crate::policy::{JournalSettings, Matcher, Policy, Test};

pub const REDACTED: &str = "[redacted]";

impl CallRecord {
    /// Hides the selected arguments in this record. If there were any, returns the call as it was.
    pub fn redact(&mut self, journal: &JournalSettings) -> Option<Call> {
        let call = self.proposal.as_mut()?;
        self.redacted = journal.selected(&call.args);
        let whole = (!self.redacted.is_empty()).then(|| call.clone());
        hide(&mut call.args, &self.redacted);
        whole
    }
}

/// The hidden arguments of a recorded call.
pub struct Hidden<'a> {
    recorded: &'a CallRecord,
    /// The placeholders themselves, known by address: an agent could send the same text.
    parts: HashSet<usize>,
}

impl<'a> Hidden<'a> {
    pub fn of(recorded: &'a CallRecord) -> Option<Self> {
        let args = &recorded.proposal.as_ref()?.args;
        let parts: HashSet<_> =
            recorded.redacted.iter().filter_map(|pointer| args.pointer(pointer)).map(address).collect();
        (!parts.is_empty()).then_some(Self { recorded, parts })
    }

    /// The recorded verdict, where it stands in: under the policy that gave it, and for a tool's
    /// schema, which cannot be checked in part, under any.
    pub(super) fn verdict(&self, gate: Gate, policy: &Policy) -> Option<Verdict> {
        (gate == Gate::Schema || self.recorded.policy == policy.hash).then(|| self.recorded.verdicts.of(gate))
    }

    pub(super) fn need(&self) -> Option<&'a super::ApprovalRequest> {
        self.recorded.approval.as_ref()
    }

    pub(super) fn charge(&self) -> Option<&'a super::Charge> {
        self.recorded.charge.as_ref()
    }

    pub(super) fn grant(&self) -> Option<usize> {
        self.recorded.grant
    }

    /// The call was refused at `schema` without that gate's own verdict being the cause.
    pub(super) fn was_unsendable(&self) -> bool {
        let CallRecord { refusal, verdicts, off, .. } = self.recorded;
        refusal.as_ref().is_some_and(|refusal| refusal.gate == Some(Gate::Schema))
            && (verdicts.schema == Verdict::Pass || off.contains(Gate::Schema))
    }

    /// Whether the matcher's answer turns on something that was hidden.
    pub(super) fn obscures(&self, matcher: &Matcher, value: &Value) -> bool {
        match matcher.test {
            Test::Ask => false,
            Test::Any if matcher.meaning.is_none() => false,
            Test::AnyOf(_) | Test::AllOf(_) if !matcher.optional => false,
            Test::AnyOf(_) | Test::AllOf(_) | Test::Each(_) | Test::Fields(_) => self.is(value),
            _ => self.is_in(value),
        }
    }

    fn is(&self, value: &Value) -> bool {
        self.parts.contains(&address(value))
    }

    pub(super) fn is_in(&self, value: &Value) -> bool {
        self.is(value)
            || value.as_array().is_some_and(|items| items.iter().any(|item| self.is_in(item)))
            || value.as_object().is_some_and(|fields| fields.values().any(|field| self.is_in(field)))
    }
}

fn address(value: &Value) -> usize {
    std::ptr::from_ref(value).addr()
}

impl JournalSettings {
    /// A result as the journal may hold it.
    pub fn result(&self, result: &Value) -> Value {
        let mut copy = result.clone();
        hide(&mut copy, &self.selected(result));
        copy
    }

    /// Whether a path such as `$.first_line` hides that line of a reply.
    pub(super) fn hides(&self, name: &str, line: &str) -> bool {
        !self.redact.is_empty() && !self.selected(&serde_json::json!({ name: line })).is_empty()
    }

    fn selected(&self, value: &Value) -> Vec<String> {
        self.redact.iter().flat_map(|path| path.pointers(value)).collect()
    }
}

fn hide(value: &mut Value, pointers: &[String]) {
    for pointer in pointers {
        if let Some(part) = value.pointer_mut(pointer) {
            *part = REDACTED.into();
        }
    }
}
