//! Keeps the records of calls that do not run within their task's allowance.
//!
//! A refusal is recorded whole at first, then without its large arguments, and in the end only as a count. A
//! request for approval is of no use unless it is whole, so one that does not fit is refused.

use std::sync::Arc;

use serde_json::Value;

use super::Session;
use crate::call::Call;
use crate::event::CallRecord;
use crate::facts::FactReading;
use crate::json::text_length;
use crate::policy::{Policy, REDACTED};
use crate::state::{DOUBT_BYTES, SMALL_CALL_BYTES};
use crate::text::shorten;
use crate::verdict::{Gate, Reason, Refusal, Verdict};

/// An abridged record keeps the arguments that are no longer than this, such as a recipient or an amount.
const SHORT_ARGUMENT_BYTES: u64 = 256;
const MAX_ACTION_CHARS: usize = 64;
const MAX_MESSAGE_CHARS: usize = 300;
/// Once refusals are only counted, the count is recorded when it has doubled, and has grown by at least this.
const MIN_COUNT_STEP: u64 = 100;

/// The bytes of a record that the agent chose, or 0 if they are few. `call` is as it was proposed.
pub(super) fn size(policy: &Policy, call: &Call, record: &CallRecord) -> u64 {
    let facts = record.facts.0.iter().filter(|reading| depends_on_call(policy, reading));
    let size = text_length(&(call, &record.redacted, facts.collect::<Vec<_>>()))
        + record.disk.as_ref().map_or(0, text_length);
    // The origins are left out of this, because no verdict may depend on them.
    let size =
        size + record.approval.as_ref().map_or(0, |request| (request.doubts.len() * DOUBT_BYTES) as u64);
    if size > SMALL_CALL_BYTES { size } else { 0 }
}

impl Session {
    /// Refuses a new request for approval if the task's requests are too large together.
    pub(super) fn limit_request(&self, record: &mut CallRecord, now: jiff::Timestamp) {
        if record.opens_request() && !self.approvals().has_room_for(record.size, now) {
            let (gate, reason) = (Some(Gate::Approval), Reason::TooLarge);
            let message = "This task has put too much to a person that nobody has answered.".to_owned();
            record.refusal = Some(Refusal { gate, reason, message, arguments: Vec::new() });
            record.verdicts.approval = Verdict::Refuse(reason);
            record.approval.iter_mut().for_each(|request| request.doubts.clear());
        }
    }

    /// Shortens the record of a refusal as far as the allowance requires. Returns `false` if it is only counted.
    pub(super) fn abridge(&self, policy: &Policy, record: &mut CallRecord) -> bool {
        if record.refusal.is_none() || record.opens_request() {
            return true;
        }
        let uses_a_try = record.uses_an_attempt() && self.tries_left(policy).is_some() && !self.handed_off;
        let is_blocked = !record.is_pending();
        // Later verdicts depend on these refusals, and the policy limits their number.
        let is_needed = uses_a_try && !record.shadow || is_blocked && !self.was_blocked();
        let count_is_due =
            is_blocked && self.extras().unrecorded >= self.recorded_refusals().max(MIN_COUNT_STEP);
        let has_room = self.allowance().records > 0;
        if !(has_room || is_needed || count_is_due) {
            return false;
        }
        record.unrecorded = self.extras().unrecorded;
        if record.size > if has_room { self.allowance().bytes } else { 0 } {
            omit_large_parts(policy, record);
        }
        true
    }
}

fn depends_on_call(policy: &Policy, reading: &FactReading) -> bool {
    policy.facts.get(&*reading.name).is_some_and(|fact| !fact.arguments.is_empty())
}

/// What is left out is marked as redacted, so replay treats it as unknown.
fn omit_large_parts(policy: &Policy, record: &mut CallRecord) {
    let Some(call) = record.proposal.take() else { return };
    record.digest = Some(call.digest());
    record.facts.0.retain(|reading| !depends_on_call(policy, reading));
    record.disk.iter_mut().for_each(|disk| disk.forget_paths());
    if let Some(refusal) = &mut record.refusal {
        refusal.message = shorten(&refusal.message, MAX_MESSAGE_CHARS).into_owned();
    }
    if let Some(request) = &mut record.approval {
        request.why = shorten(&request.why, MAX_MESSAGE_CHARS).into_owned();
    }
    let (args, hidden) = short_arguments(&call, &record.redacted)
        .filter(|kept| text_length(kept) <= SMALL_CALL_BYTES)
        .unwrap_or_else(|| (REDACTED.into(), vec![String::new()]));
    record.redacted = hidden;
    record.proposal =
        Some(Arc::new(Call { action: shorten(&call.action, MAX_ACTION_CHARS).into_owned(), args }));
}

/// The arguments with a placeholder for each long one, and the JSON Pointers to all the placeholders.
fn short_arguments(call: &Call, redacted: &[String]) -> Option<(Value, Vec<String>)> {
    let all = call.args.as_object().filter(|all| all.len() as u64 <= SHORT_ARGUMENT_BYTES)?;
    let (mut args, mut hidden) = (serde_json::Map::new(), Vec::new());
    for (name, value) in all {
        let pointer = format!("/{}", name.replace('~', "~0").replace('/', "~1"));
        if text_length(value) > SHORT_ARGUMENT_BYTES {
            args.insert(name.clone(), REDACTED.into());
            hidden.push(pointer);
        } else {
            args.insert(name.clone(), value.clone());
            let is_inside = |it: &&String| {
                it.strip_prefix(&pointer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            };
            hidden.extend(redacted.iter().filter(is_inside).cloned());
        }
    }
    Some((args.into(), hidden))
}
