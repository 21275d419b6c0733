//! Runs the gates on one call, and picks the refusal to report.

use jiff::Timestamp;
use serde_json::Value;

use super::event::{CallRecord, ModelCall};
use super::facts::FactReadings;
use super::finding::Finding;
use super::matcher::{How, Mismatch, Miss};
use super::{
    ApprovalRequest, Call, Charge, Enforcement, Gate, Hidden, Offer, ParseError, Reason, Refusal, TaskState,
    ToolLookup, Verdict, Verdicts,
};
use crate::digest::Digest;
use crate::policy::{Action, Extract, Grant, Policy, Schema, Tool};
use crate::text::{names, shorten};

/// Everything that a verdict depends on, but for the call itself.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub policy: &'a Policy,
    pub task: &'a TaskState,
    pub facts: &'a FactReadings,
    pub now: Timestamp,
    /// In a replay, what the journal hid of the call.
    pub hidden: Option<&'a Hidden<'a>>,
    /// What the call's server says of it. With none, the lock file speaks for an MCP server.
    pub served: Option<&'a ToolLookup>,
    pub model: Option<ModelCall>,
    /// The call's arguments, once it is being decided.
    pub args: &'a Value,
}

#[must_use]
pub struct Decision<'p> {
    pub verdicts: Verdicts,
    /// `None` allows the call.
    pub refusal: Option<Refusal>,
    pub hands_off: bool,
    pub grant: Option<usize>,
    /// The path and query of the tool's request, built from the checked arguments.
    pub target: Option<String>,
    /// What the agent gets of the result, if not all of it.
    pub extract: Option<&'p Extract>,
    pub approval: Option<ApprovalRequest>,
    charge: Option<Charge>,
    served: Option<ToolLookup>,
    model: Option<ModelCall>,
    n: u64,
    policy: Digest,
    enforcement: Enforcement,
}

/// Evaluates every gate, and refuses for the first enforced one that does not pass.
pub fn decide<'p>(
    policy: &'p Policy,
    task: &TaskState,
    proposal: Result<&Call, &ParseError>,
    facts: &FactReadings,
    now: Timestamp,
    enforcement: Enforcement,
) -> Decision<'p> {
    Case::new(policy, task, facts, now).decide(policy, proposal, enforcement)
}

impl Decision<'_> {
    /// The event that records this decision. Folding it in is what charges the budget.
    pub fn record(&self, proposal: Option<Call>, facts: FactReadings) -> CallRecord {
        CallRecord {
            n: self.n,
            proposal,
            redacted: Vec::new(),
            policy: self.policy,
            off: self.enforcement.off.for_calls(),
            shadow: self.enforcement.shadow,
            facts,
            served: self.served.clone(),
            verdicts: self.verdicts,
            grant: self.grant,
            refusal: self.refusal.clone(),
            hands_off: self.hands_off,
            charge: self.charge.clone(),
            approval: self.approval.clone(),
            idempotency: None,
            model: self.model,
        }
    }

    fn note(&mut self, gate: Gate, found: Result<(), Finding>) -> Verdict {
        let Err(finding) = found else { return Verdict::Pass };
        let verdict = finding.verdict;
        // An action that names no tool has nowhere to go, unless shadow mode has found it an upstream.
        let has_upstream =
            || self.enforcement.shadow && self.served.as_ref().is_some_and(|it| it.upstream.is_some());
        if self.enforcement.enforces(gate)
            || (verdict == Verdict::Refuse(Reason::UnknownAction) && !has_upstream())
        {
            self.refuse(gate, finding);
        }
        verdict
    }

    fn refuse(&mut self, gate: Gate, Finding { verdict, message }: Finding) {
        // The guard sends nothing of a model's call, so in shadow mode it has no cause to stop one.
        if self.enforcement.shadow && self.model.is_some() && gate != Gate::Parse {
            return;
        }
        // What could not be checked is refused like a fact that could not be read.
        let reason = verdict.reason().unwrap_or(Reason::FactUnavailable);
        self.refusal.get_or_insert(Refusal { gate: Some(gate), reason, message });
    }
}

impl<'a> Case<'a> {
    pub fn new(policy: &'a Policy, task: &'a TaskState, facts: &'a FactReadings, now: Timestamp) -> Self {
        Self { policy, task, facts, now, hidden: None, served: None, model: None, args: &Value::Null }
    }

    /// `policy` is the case's own, borrowed for as long as the decision is needed.
    pub fn decide<'p>(
        &self,
        policy: &'p Policy,
        proposal: Result<&'a Call, &ParseError>,
        enforcement: Enforcement,
    ) -> Decision<'p> {
        let task = self.task;
        let mut decision = Decision {
            verdicts: Verdicts::default(),
            refusal: None,
            hands_off: false,
            grant: None,
            target: None,
            extract: None,
            approval: None,
            charge: None,
            served: self.served.cloned(),
            model: self.model,
            n: task.next_call(),
            policy: policy.hash,
            enforcement,
        };
        if task.is_handed_off() && !enforcement.shadow {
            let message = "This task has been handed off, and takes no more calls.".to_owned();
            decision.refusal = Some(Refusal { gate: None, reason: Reason::TaskHandedOff, message });
        }
        match proposal {
            Ok(call) => {
                let grant = Case { args: &call.args, ..*self }.run_gates(call, &mut decision);
                let grant = policy
                    .action(&task.opened.kind, &call.action)
                    .and_then(|action| action.grants.get(grant));
                decision.extract = grant
                    .and_then(|grant| grant.extract.as_ref())
                    .filter(|it| it.applies(task) && !enforcement.shadow);
            }
            Err(ParseError { reason, message }) => {
                decision.verdicts.parse =
                    decision.note(Gate::Parse, Err(Finding::new(*reason, message.clone())));
            }
        }
        let costs_a_try = decision.refusal.as_ref().is_some_and(|refusal| refusal.reason.costs_a_try());
        decision.hands_off = costs_a_try && !enforcement.shadow && task.tries_left(policy) == Some(1);
        decision
    }

    /// Returns the index of the grant that the later gates used.
    fn run_gates(&self, call: &'a Call, decision: &mut Decision) -> usize {
        let locked = if self.served.is_none() && self.hidden.is_none() {
            ToolLookup::by_lock(self.policy, call)
        } else {
            None
        };
        let served = self.served.or(locked.as_ref());
        let tool = self.policy.tool_for(&call.action, served);
        let action = self.policy.action(&self.task.opened.kind, &call.action);
        decision.verdicts.parse = Verdict::Pass;
        // Where the journal hid an argument, a recorded verdict may have to stand in for a check.
        let recorded = |gate| self.hidden?.verdict(gate, self.policy).map(Finding::recorded);
        let fits = offered(served, action.is_some(), call).and_then(|()| {
            let schema = tool.and_then(|tool| tool.schema.as_ref());
            schema.map_or(Ok(()), |schema| {
                recorded(Gate::Schema).unwrap_or_else(|| fits(schema, action.is_some(), call))
            })
        });
        decision.verdicts.schema = decision.note(Gate::Schema, fits);

        let matched = match recorded(Gate::Permission) {
            Some(found) => found.map(|()| self.hidden.and_then(Hidden::grant).unwrap_or(0)),
            None => self.permission(tool, action, call),
        };
        decision.grant = matched.as_ref().ok().copied();
        decision.verdicts.permission = decision.note(Gate::Permission, matched.map(drop));

        // Arguments that make no request cannot be sent, whichever gates are off.
        match tool.and_then(|tool| tool.request.as_ref()).map(|request| request.route.target(&call.args)) {
            Some(Ok(_)) if self.hidden.is_some_and(Hidden::was_unsendable) => {
                decision.refuse(Gate::Schema, invalid_arguments(call, "they make no request"));
            }
            Some(Ok(target)) => decision.target = Some(target),
            Some(Err(why)) => decision.refuse(Gate::Schema, invalid_arguments(call, &why)),
            None => {}
        }

        // With no match the first grant stands in, so one gate off never takes another with it.
        let index = decision.grant.unwrap_or(0);
        let grant = action.and_then(|action| action.grants.get(index));
        let supported =
            recorded(Gate::Reference).unwrap_or_else(|| grant.map_or(Ok(()), |it| self.reference(it, call)));
        decision.verdicts.reference = decision.note(Gate::Reference, supported);
        decision.verdicts.budget =
            decision.note(Gate::Budget, grant.map_or(Ok(()), |it| self.budget(it, call)));
        let (need, approved) = grant.map_or((None, Ok(())), |it| self.approval(it, call));
        (decision.approval, decision.verdicts.approval) = (need, decision.note(Gate::Approval, approved));
        let goes_ahead = decision.refusal.is_none() && !self.model.is_some_and(|model| model.check_only);
        decision.charge = goes_ahead.then(|| self.charge(action, call));
        index
    }

    /// The first grant whose `args` match.
    fn permission(
        &self,
        tool: Option<&Tool>,
        action: Option<&'a Action>,
        call: &'a Call,
    ) -> Result<usize, Finding> {
        let name = || shorten(&call.action, 64);
        if tool.is_none() {
            return Err(Finding::new(Reason::UnknownAction, format!("There is no action `{}`.", name())));
        }
        let mut reported: Option<(&Grant, Mismatch)> = None;
        for (index, grant) in action.iter().flat_map(|action| &action.grants).enumerate() {
            let Err(mismatch) = self.fields(&grant.args, &call.args) else { return Ok(index) };
            let miss = mismatch.miss();
            // A grant that might have applied is passed over only if it could have restricted nothing.
            // Otherwise a fact's outage would let the call fall to a laxer grant.
            let undecided = miss != Miss::Differs && grant.restricts();
            if undecided
                || reported.as_ref().is_none_or(|(_, it)| it.miss() == Miss::Differs && miss != Miss::Differs)
            {
                reported = Some((grant, mismatch));
            }
            if undecided {
                break;
            }
        }
        let Some((grant, Mismatch { name: argument, how })) = reported else {
            return Err(Finding::new(
                Reason::ActionNotAllowed,
                format!("This task does not allow `{}`.", name()),
            ));
        };
        let (action, argument) = (name(), shorten(argument, 64));
        let message = match how {
            How::Value(Miss::Unchecked(verdict)) => {
                return Err(Finding::unchecked(verdict, &format!("`{argument}`")));
            }
            How::Value(Miss::Broken) => {
                format!("The rule for `{argument}` of `{action}` could not be evaluated.")
            }
            How::Value(Miss::Differs | Miss::Ask) => {
                format!("This task does not allow that value of `{argument}` for `{action}`.")
            }
            How::Absent => format!("`{action}` needs the argument `{argument}`."),
            How::Unnamed if grant.args.named.is_empty() => {
                format!("This task allows `{action}` with no arguments.")
            }
            How::Unnamed => {
                let named = names(grant.args.named.keys().map(String::as_str));
                format!(
                    "This task does not allow the argument `{argument}` for `{action}`, which takes {named}."
                )
            }
        };
        Err(Finding::new(Reason::ArgumentNotAllowed, message))
    }

    fn reference(&self, grant: &'a Grant, call: &'a Call) -> Result<(), Finding> {
        self.fields(&grant.verify, &call.args).map_err(|mismatch| {
            let argument = format!("`{}`", shorten(mismatch.name, 64));
            match mismatch.miss() {
                Miss::Differs | Miss::Ask => {
                    Finding::new(Reason::Contradicted, format!("{argument} does not agree with the record."))
                }
                Miss::Broken => Finding::new(
                    Reason::Contradicted,
                    format!("The rule for {argument} could not be evaluated."),
                ),
                Miss::Unchecked(verdict) => Finding::unchecked(verdict, &argument),
            }
        })
    }

    /// The facts to fetch for this very call, once those that `args` needs are read. There are none
    /// for a call that is already refused: its arguments must reach no server.
    pub fn facts_for_call<'p>(
        &self,
        action: &'p Action,
        call: &'a Call,
        enforcement: Enforcement,
    ) -> &'p [String] {
        let early = self.decide(self.policy, Ok(call), enforcement);
        if early.refusal.is_some_and(|refusal| refusal.gate < Some(Gate::Reference)) {
            return &[];
        }
        action.grants.get(early.grant.unwrap_or(0)).map_or(&[], |grant| &grant.call_facts)
    }
}

fn offered(served: Option<&ToolLookup>, granted: bool, call: &Call) -> Result<(), Finding> {
    match served {
        Some(ToolLookup { offer: Offer::Changed, .. }) => {
            let message = format!(
                "`{}` has changed since it was pinned; a person must accept the change.",
                shorten(&call.action, 64)
            );
            Err(Finding::new(Reason::ToolChanged, message))
        }
        Some(ToolLookup { offer: Offer::Misfit, why, .. }) => {
            Err(invalid_arguments(call, if granted { why } else { "they do not fit" }))
        }
        _ => Ok(()),
    }
}

fn fits(schema: &Schema, granted: bool, call: &Call) -> Result<(), Finding> {
    // The schema of a tool that the task lacks is none of the agent's business.
    schema
        .check(&call.args)
        .map_err(|why| invalid_arguments(call, if granted { &why } else { "they do not fit" }))
}

fn invalid_arguments(call: &Call, why: &str) -> Finding {
    Finding::new(Reason::InvalidArguments, format!("The arguments of `{}` are invalid: {why}.", call.action))
}
