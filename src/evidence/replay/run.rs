//! Replays one family of tasks in one run, by taking each recorded call through a `Session` again.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use jiff::Timestamp;
use taskgate_core::event::{CallOutcome, CallRecord, CloseRecord, Event, ResultRecord};
use taskgate_core::policy::Policy;
use taskgate_core::{
    AllowedCall, Decision, Delivery, Digest, Enforcement, Family, Fate, FateKind, Gate, Proposal,
    ReplyRecord, Session, SessionContext, TaskOutcome, ToolOutcome, Verdict, Verdicts,
};

use super::inputs::{self, SameRules};
use super::ledgers::{ReplayedLedgers, TraceLedgers};
use super::pair::Decided;
use super::replies::Retries;
use super::{
    Caveat, Caveats, ChangeSubject, OutcomeChange, ReplayObserver, ReplaySetup, RunSummary, UndecidedCheck,
};
use crate::evidence::wording::Grounds;
use crate::store::ReplayedCall;

pub(super) struct TaskRun<'p> {
    index: usize,
    policy: &'p Policy,
    assumes_runs: bool,
    enforcement: Enforcement,
    pub(super) family: Family,
    /// The gate whose refusal handed the task off in this run.
    handed_off_by: Option<Gate>,
    /// Whether a call or a reply that went through at the time is stopped now.
    stopped_something: bool,
    has_undecided_call: bool,
    awaited: Vec<AwaitedCall<'p>>,
    /// The keys of the calls that need a person in this run.
    asked: HashSet<Digest>,
    /// Each member has its own, under its number.
    retries: HashMap<usize, Retries>,
}

/// A recorded call, with the state that its task was in at the time.
pub(super) struct RecordedCall<'a> {
    pub(super) task: &'a str,
    pub(super) at: Timestamp,
    pub(super) record: &'a CallRecord,
    /// For the task and each of its ancestors, whether a call had been blocked.
    pub(super) was_blocked: Vec<bool>,
    pub(super) ledgers: &'a TraceLedgers,
    pub(super) handed_off_by: Option<Gate>,
}

/// A call that was allowed at the time, and whose recorded result is still to come.
struct AwaitedCall<'p> {
    n: u64,
    /// The number of the task that made it.
    member: usize,
    action: Option<String>,
    now: Fate,
    gate: Option<Gate>,
    arguments: Vec<String>,
    /// This is set if the call is allowed in this run too.
    allowed: Option<AllowedCall<'p>>,
    same_rules: SameRules,
}

impl AwaitedCall<'_> {
    fn change<'a>(&'a self, task: &'a str, was: Fate) -> OutcomeChange<'a> {
        let subject =
            ChangeSubject::Call { call: self.n, action: self.action.as_deref(), arguments: &self.arguments };
        OutcomeChange { task, subject, gate: self.gate, was, now: self.now, assumed: false }
    }
}

impl<'p> TaskRun<'p> {
    pub(super) fn new(
        index: usize,
        setup: ReplaySetup<'p>,
        enforcement: Enforcement,
        family: Family,
    ) -> Self {
        Self {
            index,
            policy: setup.policy,
            assumes_runs: setup.assumes_runs,
            enforcement,
            family,
            handed_off_by: None,
            stopped_something: false,
            has_undecided_call: false,
            awaited: Vec::new(),
            asked: HashSet::new(),
            retries: HashMap::new(),
        }
    }

    pub(super) fn call(
        &mut self,
        recorded: &RecordedCall,
        summary: &mut RunSummary,
        observer: &mut impl ReplayObserver,
    ) -> io::Result<Decided> {
        let RecordedCall { task, at, record, .. } = *recorded;
        let (n, action) = (record.n, record.proposal.as_ref().map(|call| call.action.as_str()));
        let same_policy = record.policy == self.policy.hash;
        let same_extraction = same_policy
            && record.shadow == self.enforcement.shadow
            && self
                .session(task)
                .lineage()
                .map(|it| it.was_blocked())
                .eq(recorded.was_blocked.iter().copied());
        let context = self.context(recorded.at);
        let ledgers = ReplayedLedgers::new(&summary.ledgers, recorded.ledgers, record, same_policy);
        let Decision { record: new_record, allowed: allowed_call, .. } =
            self.session(task).run_gates(context, self.proposal(recorded, &ledgers, &mut summary.caveats));
        if ledgers.lacked_a_reading() {
            summary.caveats.note(Caveat::TotalFromTraces);
        }
        // An undecided call is not applied, so this run may count fewer calls than the trace does.
        let allowed_call = allowed_call.map(|mut call| {
            call.n = n;
            call
        });
        self.asked.extend(new_record.approval.as_ref().map(|request| request.key));

        let grounds = Grounds::of(&new_record);
        let subject = ChangeSubject::Call { call: n, action, arguments: &grounds.arguments };
        let (was, mut now, verdicts) = (Fate::of(record), Fate::of(&new_record), new_record.verdicts);
        // Once a gate has stopped a call, it makes no difference whether the later gates could check it.
        let (allowed, stopping_gate, as_recorded) = (new_record.refusal.is_none(), now.gate, was == now);
        let reached = Gate::ALL.iter().copied().filter(|gate| allowed || Some(*gate) <= stopping_gate);
        for gate in reached.filter(|gate| verdicts.of(*gate) == Verdict::Undecided) {
            // A call that the live guard could not check either was refused then, and is refused now.
            let enforced = stopping_gate == Some(gate) && self.enforcement.enforces(gate);
            if enforced && as_recorded {
                continue;
            }
            if enforced {
                now = Fate { outcome: FateKind::Undecided, gate: Some(gate), reason: None };
            }
            summary.caveats.note(Caveat::Undecided);
            observer.undecided(self.index, &UndecidedCheck { task, call: n, action, gate, enforced })?;
        }

        observer.call(&ReplayedCall {
            recorded: record,
            session: self.session(task),
            context,
            proposal: &|| self.proposal(recorded, &ledgers, &mut Caveats::default()),
            decided: &new_record,
            fate: now,
        });
        // The ledgers would have to be copied to be charged while this reads them.
        drop(ledgers);
        if !self.assumes_runs && was.outcome != FateKind::UnderWay && allowed_call.is_some() {
            return Ok(Decided { fate: now, verdicts, grounds, assumed: false });
        }

        let refuses = |gate| verdicts.refusals().any(|(it, _)| it == gate);
        if now.outcome == FateKind::UnderWay
            && [Gate::Schema, Gate::Budget].into_iter().any(refuses)
            && ![Gate::Permission, Gate::Reference].into_iter().any(refuses)
        {
            summary.caveats.note(Caveat::DespiteSchemaOrBudget);
        }

        summary.totals.add_decision(now);
        let gate = now.gate.or(self.handed_off_by.filter(|_| now.outcome == FateKind::Blocked));
        if now.outcome == FateKind::Undecided {
            summary.totals.undecided += 1;
            self.has_undecided_call = true;
        } else {
            let hands_off = new_record.hands_off || new_record.ancestors.iter().any(|it| it.hands_off);
            self.handed_off_by = if hands_off { now.gate } else { self.handed_off_by };
            self.apply(
                task,
                at,
                &Event::Call(CallRecord { n, unrecorded: record.unrecorded, ..new_record }),
                summary,
            );
        }
        if was.outcome == FateKind::UnderWay {
            self.stopped_something |= now.outcome != FateKind::UnderWay;
            let same_rules = SameRules { policy: same_policy, extraction: same_extraction };
            let (action, arguments) = (action.map(str::to_owned), grounds.arguments.clone());
            self.awaited.push(AwaitedCall {
                n,
                member: self.session(task).number,
                action,
                now,
                gate,
                arguments,
                allowed: allowed_call,
                same_rules,
            });
        } else if let Some(call) = allowed_call {
            let (result, _) = call.settle(self.session(task), ToolOutcome::UnknownResult);
            self.apply(task, at, &Event::Result(result), summary);
            now = Fate::ended(CallOutcome::Completed);
            summary.totals.assumed += 1;
            summary.caveats.note(Caveat::AssumedCompleted);
            let gate = was.gate.or(recorded.handed_off_by);
            self.compare(OutcomeChange { task, subject, gate, was, now, assumed: true }, summary, observer)?;
        } else {
            let gate = gate.or(was.gate).or(recorded.handed_off_by);
            self.compare(OutcomeChange { task, subject, gate, was, now, assumed: false }, summary, observer)?;
        }
        Ok(Decided {
            fate: now,
            verdicts,
            grounds,
            assumed: was.outcome != FateKind::UnderWay && now.outcome == FateKind::Completed,
        })
    }

    pub(super) fn reply(
        &mut self,
        task: &str,
        at: Timestamp,
        reply: &ReplyRecord,
        summary: &mut RunSummary,
        observer: &mut impl ReplayObserver,
    ) -> io::Result<Decided> {
        let (opened, number) = (Arc::clone(&self.session(task).opened), self.session(task).number);
        let outcome = self.retries.entry(number).or_default().judge(
            self.policy,
            &opened.kind,
            self.enforcement,
            reply,
            &mut summary.caveats,
        );
        if let FateKind::Reply(outcome) = outcome {
            self.apply(task, at, &Event::Reply(ReplyRecord { outcome, ..reply.clone() }), summary);
        }
        let (was, now) = (Fate::of_reply(FateKind::Reply(reply.outcome)), Fate::of_reply(outcome));
        self.stopped_something |= outcome == FateKind::Reply(Delivery::Withheld) && !was.is_held_back();
        // A reply that went out at the time, and has no contract now, goes out just the same.
        if outcome != FateKind::Delivered || was.is_held_back() {
            let (subject, gate) = (ChangeSubject::Reply { reply: reply.n }, Some(Gate::Format));
            self.compare(OutcomeChange { task, subject, gate, was, now, assumed: false }, summary, observer)?;
        }
        Ok(Decided { fate: now, verdicts: Verdicts::default(), grounds: Grounds::default(), assumed: false })
    }

    /// Every run has all the members that the recorded family has.
    fn session(&self, task: &str) -> &Session {
        self.family.member(task).unwrap_or(self.family.root())
    }

    fn apply(&mut self, task: &str, at: Timestamp, event: &Event, summary: &mut RunSummary) {
        self.family.apply(task, at, event);
        summary.ledgers.apply(event, at);
    }

    fn context(&self, now: Timestamp) -> SessionContext<'p> {
        SessionContext { enforcement: self.enforcement, ..SessionContext::new(self.policy, now) }
    }

    /// The call with the facts that it needs.
    fn proposal(
        &self,
        RecordedCall { task, record, at, .. }: &RecordedCall,
        ledgers: &Arc<ReplayedLedgers>,
        caveats: &mut Caveats,
    ) -> Proposal {
        let context = self.context(*at);
        let (mut proposal, mut uses_recorded_facts) = (inputs::proposal(record, self.policy, caveats), false);
        proposal.ledgers = Some(Arc::clone(ledgers) as _);
        let Ok(()) = self.session(task).read_facts::<Infallible>(context, &mut proposal, |fact, query| {
            uses_recorded_facts |=
                !fact.is_local() && record.facts.get(&fact.name, query.ancestor()).is_some();
            inputs::fact(record, fact, query)
        });
        if uses_recorded_facts && record.policy != self.policy.hash {
            caveats.note(Caveat::RecordedFacts);
        }
        proposal
    }

    /// Applies a recorded result, and returns the call's fate in this run.
    pub(super) fn result(
        &mut self,
        task: &str,
        at: Timestamp,
        result_record: &ResultRecord,
        summary: &mut RunSummary,
        observer: &mut impl ReplayObserver,
    ) -> io::Result<Option<Fate>> {
        let Some(place) = self.awaited.iter().position(|call| call.n == result_record.n) else {
            return Ok(None);
        };
        let mut call = self.awaited.swap_remove(place);
        if let Some(allowed) = &call.allowed {
            let result = inputs::result(
                self.session(task),
                allowed,
                result_record,
                call.same_rules,
                &mut summary.caveats,
            );
            call.now = Fate::ended(result.outcome);
            self.apply(task, at, &self.session(task).end_call(result), summary);
        }
        self.compare(call.change(task, Fate::ended(result_record.outcome)), summary, observer)?;
        Ok(Some(call.now))
    }

    /// Applies a message from the user in every run. A person's decision counts only in a run that asked for
    /// it, and a host's report only in a run that allowed its call.
    pub(super) fn apply_host_event(
        &mut self,
        task: &str,
        event: &Event,
        at: Timestamp,
        same_policy: bool,
        summary: &mut RunSummary,
    ) {
        let report = match event {
            Event::Report(report) => report,
            Event::Approval(decision) if !self.asked.contains(&decision.key) => return,
            _ => return self.apply(task, at, event, summary),
        };
        if let Some(call) = self.session(task).awaiting_report(self.context(at), report.n) {
            let same_rules = SameRules { policy: same_policy, extraction: true };
            let result = inputs::result(self.session(task), &call, report, same_rules, &mut summary.caveats);
            self.apply(task, at, &Event::Report(result), summary);
        }
    }

    pub(super) fn close(
        &mut self,
        task: &str,
        at: Timestamp,
        closed: &CloseRecord,
        summary: &mut RunSummary,
    ) {
        let mut closed = closed.clone();
        // The host's report of success counted on calls that this run would have stopped.
        if self.stopped_something && closed.completed == Some(true) {
            closed.completed = None;
            summary.caveats.note(Caveat::HostReportDropped);
        }
        self.apply(task, at, &Event::Close(closed), summary);
    }

    pub(super) fn conclude(
        self,
        root: &str,
        now: Timestamp,
        summary: &mut RunSummary,
        observer: &mut impl ReplayObserver,
    ) -> io::Result<TaskOutcome> {
        for call in &self.awaited {
            let was = Fate::plain(FateKind::UnderWay);
            self.compare(call.change(&Family::id_of(root, call.member), was), summary, observer)?;
        }
        let outcome = self.family.outcome(self.family.root(), self.policy, now);
        summary.totals.add(&outcome, self.family.root().in_flight().count(), self.has_undecided_call);
        Ok(outcome)
    }

    fn compare(
        &self,
        change: OutcomeChange,
        summary: &mut RunSummary,
        observer: &mut impl ReplayObserver,
    ) -> io::Result<()> {
        if change.was.outcome == change.now.outcome {
            return Ok(());
        }
        summary.totals.changed += 1;
        observer.change(self.index, &change)
    }
}
