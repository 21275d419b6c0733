//! One task in one run: each recorded call goes through the engine again.

use std::collections::HashSet;
use std::io;

use jiff::Timestamp;
use serde_json::Value;
use taskgate_core::event::{CallOutcome, CallRecord, CloseRecord, Event, ModelCall, ResultRecord};
use taskgate_core::facts::FactReadings;
use taskgate_core::policy::{Extract, Policy};
use taskgate_core::{
    Call, Captured, Case, Delivery, Digest, Enforcement, Gate, Hidden, ParseError, REDACTED, Reason,
    ReplyRecord, TaskOutcome, TaskState, Verdict, Verdicts, capture,
};

use super::awaited::Awaited;
use super::pair::Decided;
use super::replies::Retries;
use super::{Caveat, Change, Fate, FateKind, Observer, RunSummary, Subject, Undecided};

pub(super) struct Run<'p> {
    index: usize,
    policy: &'p Policy,
    enforcement: Enforcement,
    state: TaskState,
    handed_off_by: Option<Gate>,
    /// A call that was allowed at the time is not allowed now.
    stopped_something: bool,
    awaited: Vec<Awaited<'p>>,
    /// The keys of the calls that need a person in this run.
    asked: HashSet<Digest>,
    retries: Retries,
}

/// A recorded call, with what the task's record says around it.
pub(super) struct Recorded<'a> {
    pub(super) task: &'a str,
    pub(super) at: Timestamp,
    pub(super) called: &'a CallRecord,
    pub(super) facts: &'a FactReadings,
    pub(super) was_blocked: bool,
    pub(super) handed_off_by: Option<Gate>,
}

impl<'p> Run<'p> {
    pub(super) fn new(index: usize, policy: &'p Policy, enforcement: Enforcement, state: TaskState) -> Self {
        Self {
            index,
            policy,
            enforcement,
            state,
            handed_off_by: None,
            stopped_something: false,
            awaited: Vec::new(),
            asked: HashSet::new(),
            retries: Retries::default(),
        }
    }

    pub(super) fn call(
        &mut self,
        recorded: &Recorded,
        summary: &mut RunSummary,
        observer: &mut impl Observer,
    ) -> io::Result<Decided> {
        let Recorded { task, called, .. } = *recorded;
        let (n, action) = (called.n, called.proposal.as_ref().map(|call| call.action.as_str()));
        let subject = Subject::Call { call: n, action };
        let same_policy = called.policy == self.policy.hash;
        let extracted_alike = same_policy
            && called.shadow == self.enforcement.shadow
            && recorded.was_blocked == self.state.was_blocked();
        let (again, extract) = self.decide(recorded, summary);
        self.asked.extend(again.approval.as_ref().map(|need| need.key));

        let (was, mut now, verdicts) = (Fate::of(called), Fate::of(&again), again.verdicts);
        // Past the gate that stops a call, what could not be checked makes no difference.
        let (allowed, stopper, as_recorded) = (again.refusal.is_none(), now.gate, was == now);
        let reached = Gate::ALL.iter().copied().filter(|gate| allowed || Some(*gate) <= stopper);
        for gate in reached.filter(|gate| verdicts.of(*gate) == Verdict::Undecided) {
            // A call that the live guard could not check either was refused then, and is refused now.
            let enforced = stopper == Some(gate) && self.enforcement.enforces(gate);
            if enforced && as_recorded {
                continue;
            }
            if enforced {
                now = Fate { outcome: FateKind::Undecided, gate: Some(gate), reason: None };
            }
            summary.caveats.note(Caveat::Undecided);
            observer.undecided(self.index, &Undecided { task, call: n, action, gate, enforced })?;
        }

        let refuses = |gate| verdicts.refusals().any(|(it, _)| it == gate);
        if now.outcome == FateKind::UnderWay
            && [Gate::Schema, Gate::Budget].into_iter().any(refuses)
            && ![Gate::Permission, Gate::Reference].into_iter().any(refuses)
        {
            summary.caveats.note(Caveat::DespiteSchemaOrBudget);
        }

        let gate = now.gate.or(self.handed_off_by.filter(|_| now.outcome == FateKind::Blocked));
        if now.outcome == FateKind::Undecided {
            summary.totals.undecided += 1;
        } else {
            self.handed_off_by = if again.hands_off { now.gate } else { self.handed_off_by };
            self.state.apply(&Event::Call(CallRecord { n, ..again }));
        }
        if was.outcome == FateKind::UnderWay {
            self.stopped_something |= now.outcome != FateKind::UnderWay;
            self.awaited.push(Awaited {
                n,
                action: action.map(str::to_owned),
                now,
                gate,
                extract,
                extracted_alike,
                same_policy,
            });
        } else if now.outcome == FateKind::UnderWay {
            let assumed =
                self.with_captures(action, ResultRecord::new(n, CallOutcome::Completed, true), None, summary);
            self.state.apply(&Event::Result(assumed));
            now = Fate::ended(CallOutcome::Completed);
            summary.totals.assumed += 1;
            summary.caveats.note(Caveat::AssumedCompleted);
            let gate = was.gate.or(recorded.handed_off_by);
            self.compare(Change { task, subject, gate, was, now, assumed: true }, summary, observer)?;
        } else {
            let gate = gate.or(was.gate).or(recorded.handed_off_by);
            self.compare(Change { task, subject, gate, was, now, assumed: false }, summary, observer)?;
        }
        Ok(Decided {
            fate: now,
            verdicts,
            assumed: was.outcome != FateKind::UnderWay && now.outcome == FateKind::Completed,
        })
    }

    pub(super) fn reply(
        &mut self,
        task: &str,
        replied: &ReplyRecord,
        summary: &mut RunSummary,
        observer: &mut impl Observer,
    ) -> io::Result<Decided> {
        let under = (self.policy, &*self.state.opened.kind);
        let outcome = self.retries.judge(under, self.enforcement, replied, &mut summary.caveats);
        if let FateKind::Reply(outcome) = outcome {
            self.state.apply(&Event::Reply(ReplyRecord { outcome, ..replied.clone() }));
        }
        let (was, now) = (Fate::of_reply(FateKind::Reply(replied.outcome)), Fate::of_reply(outcome));
        self.stopped_something |= outcome == FateKind::Reply(Delivery::Withheld) && !was.is_held_back();
        // A reply that went out at the time, and has no contract now, goes out just the same.
        if outcome != FateKind::Delivered || was.is_held_back() {
            let (subject, gate) = (Subject::Reply { reply: replied.n }, Some(Gate::Format));
            self.compare(Change { task, subject, gate, was, now, assumed: false }, summary, observer)?;
        }
        Ok(Decided { fate: now, verdicts: Verdicts::default(), assumed: false })
    }

    /// The engine's record of the call, without the arguments, which the fold does not read.
    fn decide(
        &self,
        Recorded { called, facts, at, .. }: &Recorded,
        summary: &mut RunSummary,
    ) -> (CallRecord, Option<&'p Extract>) {
        let hidden = Hidden::of(called);
        let unparsed = ParseError {
            reason: called.verdicts.parse.reason().unwrap_or(Reason::Malformed),
            message: String::new(),
        };
        // What was blocked at its check never came back to be sent, so here it stands for that too.
        let came_back = Fate::of(called).outcome != FateKind::Blocked;
        let case = Case {
            model: called.model.map(|model| ModelCall { check_only: model.check_only && came_back, ..model }),
            hidden: hidden.as_ref(),
            served: called.served.as_ref(),
            ..Case::new(self.policy, &self.state, facts, *at)
        };
        let decision = case.decide(self.policy, called.proposal.as_ref().ok_or(&unparsed), self.enforcement);
        if called.policy != self.policy.hash {
            let has_schema =
                |call: &Call| self.policy.tools.get(&call.action).is_some_and(|tool| tool.schema.is_some());
            if hidden.is_some() && called.proposal.as_ref().is_some_and(has_schema) {
                summary.caveats.note(Caveat::HiddenArguments);
            }
            if facts
                .0
                .iter()
                .any(|reading| self.policy.facts.get(&*reading.name).is_some_and(|fact| !fact.is_local()))
            {
                summary.caveats.note(Caveat::RecordedFacts);
            }
        }
        let bare =
            called.proposal.as_ref().map(|call| Call { action: call.action.clone(), args: Value::Null });
        (decision.record(bare, FactReadings::default()), decision.extract)
    }

    /// Takes a recorded result, and gives the call's fate in this run.
    pub(super) fn result(
        &mut self,
        task: &str,
        settled: &ResultRecord,
        summary: &mut RunSummary,
        observer: &mut impl Observer,
    ) -> io::Result<Option<Fate>> {
        let Some(at) = self.awaited.iter().position(|call| call.n == settled.n) else { return Ok(None) };
        let mut call = self.awaited.swap_remove(at);
        if call.now.outcome == FateKind::UnderWay {
            let ending = call.ending(settled, summary);
            let again =
                ResultRecord { local: settled.local, ..ResultRecord::new(call.n, ending, settled.ran) };
            let again =
                self.with_captures(call.action.as_deref(), again, Some((settled, call.same_policy)), summary);
            self.state.apply(&Event::Result(again));
            call.now = Fate::ended(ending);
        }
        self.compare(call.change(task, Fate::ended(settled.outcome)), summary, observer)?;
        Ok(Some(call.now))
    }

    /// Gives a call's ending what this policy captures from it: as recorded under the same policy, and
    /// else read anew from the result. What cannot be known is noted, and makes checks undecided.
    fn with_captures(
        &mut self,
        action: Option<&str>,
        mut again: ResultRecord,
        recorded: Option<(&ResultRecord, bool)>,
        summary: &mut RunSummary,
    ) -> ResultRecord {
        let Some(tool) =
            action.and_then(|action| self.policy.tools.get(action)).filter(|tool| !tool.trusts.is_empty())
        else {
            return again;
        };
        let succeeded = recorded.is_none_or(|(it, _)| {
            it.outcome == CallOutcome::Completed
                || it.status.is_some_and(|it| it / 100 == 2)
                || !it.captured.is_empty()
        });
        let mut is_partial = false;
        again.captured = match recorded {
            _ if again.local || !succeeded => return again,
            Some((ResultRecord { result: Some(result), .. }, false)) => {
                is_partial = has_placeholder(result);
                capture(&tool.trusts, Some(result))
            }
            Some((settled, same_policy)) => {
                let mut captured = settled.captured.clone();
                captured.retain(|name, _| tool.trusts.contains_key(name));
                if !same_policy && !captured.is_empty() {
                    summary.caveats.note(Caveat::RecordedCaptures);
                }
                captured
            }
            None => Captured::default(),
        };
        for name in tool.trusts.keys() {
            if is_partial || !again.captured.contains_key(name) {
                self.state.seen.doubt(name);
            }
        }
        again
    }

    /// A user's message holds in every run; a decision, where it was asked for; a report, where its call ran.
    pub(super) fn hear(&mut self, event: &Event, same_policy: bool, summary: &mut RunSummary) {
        let report = match event {
            Event::Report(report) => report,
            Event::Approval(ruling) if !self.asked.contains(&ruling.key) => return,
            _ => return self.state.apply(event),
        };
        if let Some(action) = self.state.reportable(report.n).map(str::to_owned) {
            let again = self.with_captures(
                Some(&action),
                ResultRecord::new(report.n, report.outcome, true),
                Some((report, same_policy)),
                summary,
            );
            self.state.apply(&Event::Report(again));
        }
    }

    pub(super) fn close(&mut self, closed: &CloseRecord, summary: &mut RunSummary) {
        let mut closed = closed.clone();
        // The host spoke of the task as it went, with calls that this run would have stopped.
        if self.stopped_something && closed.completed == Some(true) {
            closed.completed = None;
            summary.caveats.note(Caveat::HostReportDropped);
        }
        self.state.apply(&Event::Close(closed));
    }

    pub(super) fn conclude(
        self,
        task: &str,
        summary: &mut RunSummary,
        observer: &mut impl Observer,
    ) -> io::Result<TaskOutcome> {
        for call in &self.awaited {
            let was = Fate::plain(FateKind::UnderWay);
            self.compare(call.change(task, was), summary, observer)?;
        }
        let outcome = self.state.outcome(task, self.policy);
        summary.totals.add(&outcome);
        Ok(outcome)
    }

    fn compare(
        &self,
        change: Change,
        summary: &mut RunSummary,
        observer: &mut impl Observer,
    ) -> io::Result<()> {
        if change.was.outcome == change.now.outcome {
            return Ok(());
        }
        summary.totals.changed += 1;
        observer.change(self.index, &change)
    }
}

/// A placeholder may stand for a trusted field, its key, or anything that holds them.
fn has_placeholder(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_placeholder),
        Value::Object(fields) => fields.values().any(has_placeholder),
        _ => value == REDACTED,
    }
}
