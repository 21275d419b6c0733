//! From a proposal to the record of its decision.

use std::sync::Arc;

use super::contents::CaptureInputs;
use super::outcome::own_tries_left;
use super::{AllowedCall, Session, SessionContext, SessionError, abridge};
use crate::call::Call;
use crate::disk::DiskReader;
use crate::event::CallRecord;
use crate::fact_query::{FactQuery, FactScope};
use crate::facts::{Fact, FactReading};
use crate::gates::{Evaluation, GateInput, Proposal, approval};
use crate::ledger::LedgerReader;
use crate::matchers::{CallReaders, Check, Matcher};
use crate::state::KeyStatus;
use crate::verdict::{Enforcement, Gate};
use crate::work::{Price, WorkBudget};

#[must_use]
pub struct Decision<'p> {
    /// Applying this record is what charges the budget. It holds no argument that the journal hides.
    pub record: CallRecord,
    /// This is false for a refusal that the task has no room to store. Give it to [`Session::count_unrecorded`].
    pub is_recorded: bool,
    /// This is set if the call is to be run once the record is stored.
    pub allowed: Option<AllowedCall<'p>>,
    /// The matcher that refused the call, if one did. It is for the policy's author and not for the agent.
    pub failed_matcher: Option<Matcher>,
    /// The grants and flows that were tried, if the context [asks for them](SessionContext::logs_checks).
    pub checks: Vec<Check>,
    /// How many steps of the work budget the gates took.
    pub steps: u64,
}

/// Facts that must be read for one task: the caller, or one of its ancestors.
pub struct FactsNeeded<'p> {
    pub names: &'p [String],
    pub scope: FactScope,
}

impl Session {
    /// Whether the task's calls go through the gates. After a handoff they are refused without that work.
    pub fn checks_calls(&self, enforcement: Enforcement) -> bool {
        !self.handed_off || enforcement.shadow
    }

    /// If a person has approved this call with other words in its tool's `approval_ignores`, puts the call that they
    /// saw in its place. This comes before any input is gathered. Returns whether the call was replaced.
    pub fn use_approved_wording(&self, context: SessionContext, proposal: &mut Proposal) -> bool {
        let approved = self.approved_wording(context, proposal);
        approved.map(|call| proposal.call = Ok(Arc::new(call))).is_some()
    }

    fn approved_wording(&self, context: SessionContext, proposal: &Proposal) -> Option<Call> {
        let call = proposal.call.as_ref().ok().filter(|_| proposal.unknown_arguments.is_empty())?;
        let folder = DiskReader::new(proposal.disk.as_deref()).folder();
        approval::approved_wording(context.policy, self, call, folder, context.now)
    }

    /// The facts that must be added to `proposal.facts` next. Ask again until there are none.
    ///
    /// Facts that depend on the call's arguments come last, and only if the call is permitted, because the
    /// arguments of a refused call must reach no server.
    pub fn facts_needed<'p>(
        &self,
        context: SessionContext<'p>,
        proposal: &Proposal,
    ) -> Result<Vec<FactsNeeded<'p>>, SessionError> {
        let (Ok(call), true) = (&proposal.call, self.checks_calls(context.enforcement)) else {
            return Ok(Vec::new());
        };
        let (mut needed, mut has_call_facts) = (Vec::new(), false);
        for (distance, task) in self.lineage().enumerate() {
            let Some(action) = context.policy.action(&task.opened.kind, &call.action) else { continue };
            match action.facts.get(proposal.facts.of(distance).count()..) {
                None => return Ok(Vec::new()),
                Some([]) => has_call_facts |= action.has_call_facts(),
                Some(names) => needed.push(FactsNeeded { names, scope: task.fact_scope(distance) }),
            }
        }
        if !needed.is_empty() || !has_call_facts {
            return Ok(needed);
        }
        let (evaluation, ()) = with_budget(context, |work| {
            self.with_permission_checked(context, proposal, call, work, |_, inputs| {
                for ((distance, task), input) in self.lineage().enumerate().zip(inputs) {
                    let names = input.grant.get().map(|grant| &*grant.call_facts).filter(|it| !it.is_empty());
                    needed.extend(names.map(|names| FactsNeeded { names, scope: task.fact_scope(distance) }));
                }
            })
        })?;
        let is_refused =
            evaluation.record.refusal.is_some_and(|refusal| refusal.gate < Some(Gate::Reference));
        Ok(if is_refused { Vec::new() } else { needed })
    }

    /// Takes the steps before [`Self::decide`], for a caller that has its files and upstreams at hand.
    pub fn read_facts<E>(
        &self,
        context: SessionContext,
        proposal: &mut Proposal,
        mut read: impl FnMut(&Fact, FactQuery) -> Result<FactReading, E>,
    ) -> Result<(), E> {
        let context = SessionContext { quick: false, ..context };
        self.use_approved_wording(context, proposal);
        while let (Ok(needed), Ok(call)) = (self.facts_needed(context, proposal), &proposal.call)
            && !needed.is_empty()
        {
            for FactsNeeded { names, scope } in needed {
                for fact in names.iter().filter_map(|name| context.policy.facts.get(name)) {
                    proposal.facts.0.push(read(fact, scope.query(&call.args))?);
                }
            }
        }
        Ok(())
    }

    /// Decides a call, unless the task has ended or the call's `Idempotency-Key` is taken.
    pub fn decide<'p>(
        &self,
        context: SessionContext<'p>,
        proposal: Proposal,
    ) -> Result<Decision<'p>, SessionError> {
        self.ensure_open(context.now)?;
        ensure_small_if_quick(context, &proposal)?;
        if let (Some(key), Ok(call)) = (proposal.idempotency, &proposal.call)
            && !matches!(self.key_status(key, call), KeyStatus::Free)
        {
            return Err(SessionError::KeyTaken);
        }
        if self.approved_wording(context, &proposal).is_some() {
            return Err(SessionError::ApprovedOtherWording);
        }
        with_budget(context, |work| self.run_gates_within(context, proposal, work))
    }

    /// Runs every gate, as [`Self::decide`] does, without asking whether the task still takes calls. It is
    /// never a quick try.
    pub fn run_gates<'p>(&self, context: SessionContext<'p>, proposal: Proposal) -> Decision<'p> {
        self.run_gates_within(context, proposal, &WorkBudget::full())
    }

    fn run_gates_within<'p>(
        &self,
        context: SessionContext<'p>,
        proposal: Proposal,
        work: &WorkBudget,
    ) -> Decision<'p> {
        let SessionContext { policy, enforcement, .. } = context;
        let mut extracts = Vec::new();
        let (evaluation, tool) = match &proposal.call {
            Ok(call) if self.checks_calls(enforcement) => {
                self.with_permission_checked(context, &proposal, call, work, |evaluation, inputs| {
                    evaluation.check_grant(inputs);
                    for (task, input) in self.lineage().zip(inputs).filter(|_| !enforcement.shadow) {
                        let extract = input.grant.get().and_then(|grant| grant.extract.as_ref());
                        extracts.extend(extract.filter(|it| !it.after_block || task.was_blocked()));
                    }
                    inputs.first().and_then(|own| own.tool)
                })
            }
            _ => (Evaluation::start(policy, self, &proposal, enforcement), None),
        };
        let Evaluation { mut record, target, failed_matcher, checks, .. } = evaluation;
        record.facts = proposal.facts;
        record.redacted = proposal.unknown_arguments.clone();
        let mut inputs = None;
        if let Ok(call) = proposal.call {
            record.proposal = Some(policy.journal.redact_call(Arc::clone(&call), &mut record.redacted));
            if let Some(disk) = record.disk.as_mut().filter(|_| !record.redacted.is_empty()) {
                disk.forget_paths();
            }
            if record.refusal.is_some() {
                record.size = proposal.size.unwrap_or_else(|| abridge::size(policy, &call, &record));
            } else if let Some(tool) = tool.filter(|tool| !tool.trusts.is_empty()) {
                let unknown = &proposal.unknown_arguments;
                inputs =
                    Some(Box::new(CaptureInputs::of_call(tool, &call, unknown, &mut record, context.now)));
            }
        }
        if let Some(request) = &mut record.approval {
            request.expires_at = self.within_lifetime(request.expires_at);
        }
        self.limit_request(&mut record, context.now);
        let mut last_tries = self.lineage().map(|task| own_tries_left(task, policy) == Some(1));
        if record.uses_an_attempt() && !enforcement.shadow {
            record.hands_off = last_tries.next() == Some(true);
            record.ancestors.iter_mut().zip(last_tries).for_each(|(it, is_last)| it.hands_off = is_last);
        }
        let is_recorded = self.abridge(policy, &mut record);
        let (extract, other_extracts) = (extracts.pop(), extracts);
        let allowed = AllowedCall {
            target,
            extract,
            other_extracts,
            inputs,
            ..self.allowed_call(context, record.n, tool)
        };
        let allowed = record.goes_ahead().then_some(allowed);
        Decision { allowed, record, is_recorded, failed_matcher, checks, steps: work.spent() }
    }

    /// Runs the gates up to `permission`, and then `next`.
    fn with_permission_checked<'p, T>(
        &self,
        context: SessionContext<'p>,
        proposal: &Proposal,
        call: &Call,
        work: &WorkBudget,
        next: impl FnOnce(&mut Evaluation, &[GateInput<'_, 'p>]) -> T,
    ) -> (Evaluation, T) {
        let SessionContext { policy, enforcement, .. } = context;
        let asks_lock = proposal.lookup.is_none() && proposal.unknown_arguments.is_empty();
        let locked = asks_lock.then(|| policy.look_up_in_lock(call)).flatten();
        let lookup = proposal.lookup.as_ref().or(locked.as_ref());
        let ledgers = LedgerReader::new(proposal.ledgers.as_deref(), self.subject(), context.now);
        let readers = CallReaders { ledgers, disk: DiskReader::new(proposal.disk.as_deref()) };
        let input = |task| GateInput::new(context, task, call, proposal, lookup, &readers, work);
        let inputs: Vec<_> = self.lineage().enumerate().map(input).collect();
        let mut evaluation = Evaluation::start(policy, self, proposal, enforcement);
        if inputs.iter().any(GateInput::has_call_facts) {
            // `facts_needed` checks permission too, and the two checks together must stay within the budget.
            work.at_double_price(|| evaluation.check_permission(&inputs));
        } else {
            evaluation.check_permission(&inputs);
        }
        let output = next(&mut evaluation, &inputs);
        (evaluation, output)
    }
}

/// Apart from its checks, a decision hashes the arguments, redacts them and builds a request from them. That is
/// linear work, but too much for a quick try if they are large.
fn ensure_small_if_quick(context: SessionContext, proposal: &Proposal) -> Result<(), SessionError> {
    match &proposal.call {
        Ok(call) if context.quick => WorkBudget::quick()
            .spend_on_value(&call.args, Price::DIGEST)
            .map_err(|_| SessionError::NeedsMoreWork),
        _ => Ok(()),
    }
}

/// Runs a step with the call's work budget. The output of a quick try that runs out is thrown away.
fn with_budget<T>(context: SessionContext, step: impl FnOnce(&WorkBudget) -> T) -> Result<T, SessionError> {
    let work = if context.quick { WorkBudget::quick() } else { WorkBudget::full() };
    let output = step(&work);
    if context.quick && work.has_run_out() { Err(SessionError::NeedsMoreWork) } else { Ok(output) }
}
