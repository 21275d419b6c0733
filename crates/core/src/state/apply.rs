//! How each event changes a task's state.

use super::{EventOwner, RunningCall, TaskState};
use crate::event::{CallOutcome, CallRecord, Event, ResultRecord};
use crate::verdict::{Reason, Verdict};

/// How many calls of tools with no upstream stay open to the host's report.
const MAX_REPORTABLE: usize = 256;

impl RunningCall {
    /// Whether it counts towards `done_when` if it succeeds.
    fn can_complete(&self) -> bool {
        self.verdicts.all_pass() && !self.is_hosted
    }
}

impl TaskState {
    /// Applies an event of this task or of one of its descendants.
    pub(crate) fn apply(&mut self, event: &Event, owner: EventOwner) {
        let is_own = owner.distance == 0;
        match event {
            Event::Call(record) => self.apply_call(record, owner),
            Event::Result(result) => self.apply_result(result),
            Event::Report(report) => self.apply_report(report),
            Event::Close(closed) => {
                self.apply_count(closed.unrecorded, is_own);
                if is_own {
                    self.closed = Some(closed.clone());
                }
            }
            Event::Approval(decision) if self.is_root() => {
                self.family_mut().approvals.apply_decision(decision)
            }
            Event::Prompt(prompt) if self.is_root() => self.family_mut().apply_prompt(prompt),
            Event::Reply(reply) => {
                self.extras_mut().replies.count(reply.outcome, 1);
                if self.handed_off || owner.is_handed_off {
                    self.allowance.use_record();
                }
            }
            Event::History(history) => {
                self.allowance.apply_history(history);
                if is_own {
                    let extras = self.extras_mut();
                    extras.model_calls.apply_history(history);
                    history.hidden_turns.iter().for_each(|record| extras.hidden_turns.add(record));
                }
            }
            _ => {}
        }
    }

    fn is_root(&self) -> bool {
        self.number == 0
    }

    fn apply_call(&mut self, record: &CallRecord, owner: EventOwner) {
        let (is_own, (charge, hands_off)) = (owner.distance == 0, record.effect_on(owner.distance));
        self.handed_off |= hands_off;
        self.apply_count(record.unrecorded, is_own);
        if self.is_root() {
            self.last_call = record.n;
            self.allowance.apply_call(record, hands_off);
            if record.approval.is_some() || !record.labels.is_empty() {
                self.family_mut().apply_call(record, owner.number);
            }
        }
        if let Some(key) = record.idempotency.filter(|_| is_own) {
            self.extras_mut().keys.apply_call(record, key);
        }
        if let Some(id) =
            record.model.and_then(|model| model.id).filter(|_| is_own && record.refusal.is_none())
        {
            self.extras_mut().model_calls.released(id, record.n);
        }
        if record.refusal.is_some() {
            self.calls.blocked = self.calls.blocked.saturating_add(u64::from(!record.is_pending()));
            self.tries_used += u64::from(record.uses_an_attempt() && !record.shadow);
        }
        let Some(call) = record.proposal.as_ref().filter(|_| record.goes_ahead()) else { return };
        self.actions.charge(&call.action, charge);
        self.calls.pending += 1;
        let for_root = self.is_root().then_some(record);
        self.in_flight.push(RunningCall {
            n: record.n,
            action: call.action.clone(),
            charge: charge.cloned(),
            verdicts: record.verdicts,
            is_hosted: record.is_hosted(),
            child: owner.number,
            kept_args: for_root.and_then(|it| it.kept_args.clone()),
            ledgers: for_root.and_then(|it| it.charge.as_ref()).map_or(Vec::new(), |it| it.ledgers.clone()),
            lasting: for_root.map_or(Vec::new(), |it| it.lasting.clone()),
            replaced_at: self.own_family.as_ref().and_then(|family| family.replaced_at),
        });
    }

    fn apply_count(&mut self, refusals: u64, is_own: bool) {
        self.calls.blocked = self.calls.blocked.saturating_add(refusals);
        if let Some(extras) = self.extras.as_mut().filter(|_| is_own) {
            extras.unrecorded = extras.unrecorded.saturating_sub(refusals);
        }
    }

    fn apply_result(&mut self, result: &ResultRecord) {
        let Some(at) = self.in_flight.iter().position(|call| call.n == result.n) else { return };
        let call = self.in_flight.swap_remove(at);
        if self.in_flight.is_empty() {
            self.in_flight = Vec::new();
        }
        let verdicts = call.verdicts;
        self.calls.pending -= 1;
        match result.outcome {
            CallOutcome::Completed => self.calls.completed += 1,
            CallOutcome::Failed => self.calls.failed += 1,
            CallOutcome::Unknown => self.calls.unknown += 1,
        }
        if result.ran && !verdicts.all_pass() {
            self.extras_mut().executed.count(&verdicts);
            self.contradicted |= verdicts.reference == Verdict::Refuse(Reason::Contradicted);
        }
        if let Some(used) = self.actions.get_mut(&call.action) {
            used.done += u64::from(result.outcome == CallOutcome::Completed && call.can_complete());
            call.charge.iter().filter(|_| !result.ran).for_each(|charge| used.spending.refund(charge));
        }
        self.apply_contents(result, &call);
        self.extras.iter_mut().for_each(|extras| extras.keys.apply_result(result));
        if result.local {
            let reportable = &mut self.extras_mut().reportable;
            reportable.drain(..reportable.len().saturating_sub(MAX_REPORTABLE - 1));
            reportable.push_back(call);
        }
    }

    fn apply_contents(&mut self, result: &ResultRecord, call: &RunningCall) {
        let has_captures = !result.captured.is_empty() || !result.unknown_captures.is_empty();
        if self.is_root() && (has_captures || !result.fingerprints.is_empty()) {
            self.family_mut().apply_contents(result, call);
        }
    }

    /// A call that the host reports as failed no longer counts as completed, but it stays charged.
    fn apply_report(&mut self, report: &ResultRecord) {
        let at = self.extras().reportable.iter().position(|call| call.n == report.n);
        let Some(call) = at.and_then(|at| self.extras_mut().reportable.remove(at)) else { return };
        self.apply_contents(report, &call);
        if report.outcome != CallOutcome::Completed {
            self.calls.completed = self.calls.completed.saturating_sub(1);
            self.calls.failed += 1;
            if let Some(used) = self.actions.get_mut(&call.action).filter(|_| call.can_complete()) {
                used.done = used.done.saturating_sub(1);
            }
        }
    }
}
