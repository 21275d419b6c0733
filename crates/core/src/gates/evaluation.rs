//! Runs the gates in order, for the task that makes a call and for each of its ancestors, and fills in the record.

use super::{
    GateInput, GateResult, Objection, Proposal, approval, budget, flows, permission, reference, schema,
};
use crate::event::{AncestorCheck, CallRecord};
use crate::matchers::{Check, CheckOutcome, CheckSubject, Matcher};
use crate::policy::{Grant, Policy};
use crate::state::TaskState;
use crate::verdict::{Enforcement, Gate, Reason, Refusal, Verdict};

/// The record of one call while the gates fill it in.
pub struct Evaluation {
    pub record: CallRecord,
    /// The path and query of the tool's request, built from the checked arguments.
    pub target: Option<String>,
    pub failed_matcher: Option<Matcher>,
    pub checks: Vec<Check>,
    enforcement: Enforcement,
}

impl Evaluation {
    /// Starts with the `parse` gate, whose work the front door has already done.
    pub fn start(policy: &Policy, task: &TaskState, proposal: &Proposal, enforcement: Enforcement) -> Self {
        let handed_off = || {
            let message = "This task has been handed off, and takes no more calls.".to_owned();
            Refusal { gate: None, reason: Reason::TaskHandedOff, message, arguments: Vec::new() }
        };
        let record = CallRecord {
            n: task.next_call(),
            policy: policy.hash,
            off: enforcement.off.for_calls(),
            shadow: enforcement.shadow,
            lookup: proposal.lookup.clone(),
            refusal: (task.handed_off && !enforcement.shadow).then(handed_off),
            idempotency: proposal.idempotency,
            model: proposal.model,
            ancestors: task.lineage().skip(1).map(|_| AncestorCheck::default()).collect(),
            ..CallRecord::default()
        };
        let mut evaluation =
            Self { record, target: None, failed_matcher: None, checks: Vec::new(), enforcement };
        let parsed =
            proposal.call.as_ref().map(drop).map_err(|error| Objection::new(error.reason, &error.message));
        evaluation.record.verdicts.parse = evaluation.note(Gate::Parse, parsed);
        evaluation
    }

    /// Runs `schema` and `permission`. They need no fact that depends on the call's arguments. The first of the
    /// `inputs` is the caller's.
    pub fn check_permission(&mut self, inputs: &[GateInput]) {
        let [own, ..] = inputs else { return };
        self.record.verdicts.schema =
            self.note(Gate::Schema, own.run(|it| &it.schema, || schema::check(own)));
        let permitted = for_each_task(inputs, |input| {
            let matched = input.run(|it| &it.permission, || permission::check(input));
            let is_known = input.known.is_some_and(|known| known.permission.is_some());
            let index = match input.known_ancestor().filter(|_| is_known) {
                Some(known) => known.grant,
                None => matched.as_ref().ok().copied(),
            };
            match ancestor_check(&mut self.record, input) {
                Some(ancestor) => ancestor.grant = index,
                None => self.record.grant = index,
            }
            // If no grant matches, the first stands in, so that turning one gate off never takes another with it.
            input.grant.set(input.action.and_then(|action| action.grants.get(index.unwrap_or(0))));
            matched.and_then(|_| input.run(|it| &it.flows, || flows::check(input)))
        });
        self.record.verdicts.permission = self.note(Gate::Permission, permitted);
        // Arguments that make no request cannot be sent, whichever gates are off.
        match schema::request_target(own) {
            Ok(target) => self.target = target,
            Err(objection) => self.refuse(Gate::Schema, objection),
        }
    }

    /// Runs `reference`, `budget` and `approval`, and works out what an allowed call is charged and gains.
    pub fn check_grant(&mut self, inputs: &[GateInput]) {
        let [own, ancestors @ ..] = inputs else { return };
        let with_grant = |input: &GateInput, check: fn(&GateInput, &Grant) -> GateResult| {
            input.grant.get().map_or(Ok(()), |grant| check(input, grant))
        };
        let supported =
            for_each_task(inputs, |it| it.run(|known| &known.reference, || with_grant(it, reference::check)));
        self.record.verdicts.reference = self.note(Gate::Reference, supported);
        let affordable = for_each_task(inputs, |it| it.run(|_| &None, || with_grant(it, budget::check)));
        self.record.verdicts.budget = self.note(Gate::Budget, affordable);
        let (request, approved) = approval::check(inputs);
        self.record.approval = request;
        self.record.verdicts.approval = self.note(Gate::Approval, approved);
        if self.record.goes_ahead() {
            self.add_effects(own, ancestors);
        }
        own.matching.shared.add_to(&mut self.record);
        self.record.disk = own.matching.disk.take_findings();
        self.checks = own.matching.take_log();
        self.checks.extend(ancestors.iter().filter_map(checks_of_ancestor));
    }

    fn add_effects<'p>(&mut self, own: &GateInput<'_, 'p>, ancestors: &[GateInput<'_, 'p>]) {
        let mut charge = budget::charge(own);
        for (input, check) in ancestors.iter().zip(&mut self.record.ancestors) {
            for shared in std::mem::take(&mut check.charge.insert(budget::charge(input)).ledgers) {
                if charge.ledgers.iter().all(|known| known.ledger != shared.ledger) {
                    charge.ledgers.push(shared);
                }
            }
        }
        self.record.charge = Some(charge);
        let Some(tool) = own.tool else { return };
        for label in own.labels().chain(ancestors.iter().flat_map(GateInput::labels)) {
            if !own.matching.task.has_label(label) && !self.record.labels.contains(label) {
                self.record.labels.push(label.clone());
            }
        }
        let owes_nothing = |input: &GateInput| input.grant.get().is_some_and(|grant| !grant.reads_messages);
        if owes_nothing(own) && ancestors.iter().all(owes_nothing) {
            self.record.lasting.clone_from(&tool.trusts.lasting);
        }
    }

    fn note(&mut self, gate: Gate, result: GateResult) -> Verdict {
        let Err(objection) = result else { return Verdict::Pass };
        let verdict = objection.verdict;
        // An action that names no tool has nowhere to go, unless shadow mode has found it an upstream.
        let has_upstream =
            self.enforcement.shadow && self.record.lookup.as_ref().is_some_and(|it| it.upstream.is_some());
        if self.enforcement.enforces(gate)
            || (verdict == Verdict::Refuse(Reason::UnknownAction) && !has_upstream)
        {
            self.refuse(gate, objection);
        }
        verdict
    }

    fn refuse(&mut self, gate: Gate, Objection { verdict, message, matcher, arguments }: Objection) {
        // The guard does not send a model's call itself, so in shadow mode it has no cause to stop one.
        let only_watches = self.enforcement.shadow && self.record.model.is_some() && gate != Gate::Parse;
        if self.record.refusal.is_none() && !only_watches {
            // A check that is undecided is refused like a fact that could not be read.
            let reason = verdict.reason().unwrap_or(Reason::FactUnavailable);
            self.record.refusal = Some(Refusal { gate: Some(gate), reason, message, arguments });
            self.failed_matcher = matcher.map(|matcher| *matcher);
        }
    }
}

/// Runs a check for every task, since each gate is always evaluated. The objection nearest to the caller counts.
fn for_each_task(inputs: &[GateInput], mut check: impl FnMut(&GateInput) -> GateResult) -> GateResult {
    let mut nearest = Ok(());
    for input in inputs {
        let result = check(input).map_err(|mut objection| {
            if input.matching.distance > 0 && !objection.message.is_empty() {
                let start = "This task was delegated by one that could not make this call either.";
                objection.message = format!("{start} {}", objection.message);
            }
            objection
        });
        nearest = nearest.and(result);
    }
    nearest
}

fn ancestor_check<'r>(record: &'r mut CallRecord, input: &GateInput) -> Option<&'r mut AncestorCheck> {
    record.ancestors.get_mut(input.matching.distance.checked_sub(1)?)
}

/// Puts an ancestor's checks under one entry, if checks are being logged.
fn checks_of_ancestor(input: &GateInput) -> Option<Check> {
    let parts = input.matching.keeps_log().then(|| input.matching.take_log())?;
    let grant = parts.iter().rfind(|check| matches!(check.subject, CheckSubject::Grant(_)));
    let others = parts.iter().filter(|check| !matches!(check.subject, CheckSubject::Grant(_)));
    let outcomes = grant.into_iter().chain(others.filter(|it| it.outcome != CheckOutcome::Skipped));
    let mut outcomes = outcomes.map(|check| check.outcome);
    let outcome = match grant {
        Some(_) => outcomes.find(|it| *it != CheckOutcome::Passed).unwrap_or(CheckOutcome::Passed),
        None => CheckOutcome::Failed,
    };
    let subject = CheckSubject::Ancestor { kind: input.matching.task.opened.kind.clone() };
    Some(Check { parts, ..Check::new(subject, Default::default(), outcome) })
}
