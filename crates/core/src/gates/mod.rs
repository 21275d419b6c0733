//! The gates that a call passes through. Every gate is evaluated, and the first one that objects and is
//! enforced refuses the call.

mod approval;
mod budget;
mod flows;
mod permission;
mod reference;
mod schema;

use std::sync::Arc;

use jiff::Timestamp;

use crate::call::{Call, ParseError};
use crate::digest::Digest;
use crate::event::{CallRecord, Charge, Doubt, IdempotencyKey, ModelCall, ToolLookup};
use crate::facts::FactReadings;
use crate::matchers::{Check, MatchContext, Matcher};
use crate::policy::{ActionGrants, Grant, Policy, Tool};
use crate::session_context::SessionContext;
use crate::state::{Fingerprinter, TaskState};
use crate::verdict::{Enforcement, Gate, Reason, Refusal, Verdict};
use crate::work::{OutOfSteps, WorkBudget};

/// A call as an agent proposed it, with every input that was gathered for its decision.
#[derive(Clone)]
pub struct Proposal {
    pub call: Result<Arc<Call>, ParseError>,
    pub facts: FactReadings,
    /// What the tool's MCP server says of the call. Without this, the lock file speaks for the server.
    pub lookup: Option<ToolLookup>,
    pub model: Option<ModelCall>,
    pub idempotency: Option<IdempotencyKey>,
    /// JSON Pointers to the arguments whose values are unknown. A check that needs one is undecided.
    pub unknown_arguments: Vec<String>,
    pub known: Option<Box<KnownFindings>>,
    /// The [size](CallRecord::size) of the call, if that is known and some of its arguments are not.
    pub size: Option<u64>,
}

impl Proposal {
    pub fn new(call: Result<impl Into<Arc<Call>>, ParseError>) -> Self {
        let (facts, lookup, model, idempotency, unknown_arguments, known, size) = Default::default();
        Self { call: call.map(Into::into), facts, lookup, model, idempotency, unknown_arguments, known, size }
    }
}

/// Findings that the caller already has, to stand in for checks that unknown arguments rule out.
#[derive(Clone, Default)]
pub struct KnownFindings {
    pub schema: Option<GateResult>,
    /// Whether the arguments are known to make no HTTP request.
    pub unsendable: bool,
    /// The index of the grant that matches.
    pub permission: Option<GateResult<usize>>,
    /// Whether a flow forbids the call.
    pub flows: Option<GateResult>,
    pub reference: Option<GateResult>,
    /// This is used only if the gate cannot decide, since its other limits still count.
    pub budget: Option<GateResult>,
    /// Why a person must be asked, if one must.
    pub question: Option<GateResult<Option<Question>>>,
    pub approval_key: Option<Digest>,
    pub charge: Option<Charge>,
}

/// What a person is asked about a call.
#[derive(Clone, Default)]
pub struct Question {
    pub why: String,
    pub doubts: Vec<Doubt>,
}

type GateResult<T = ()> = Result<T, Objection>;

/// Why a gate does not pass a call.
#[derive(Clone)]
pub struct Objection {
    verdict: Verdict,
    /// What the agent is told.
    message: String,
    /// The matcher that the call failed, for the policy's author.
    matcher: Option<Box<Matcher>>,
    arguments: Vec<String>,
}

impl Objection {
    fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            verdict: Verdict::Refuse(reason),
            message: message.into(),
            matcher: None,
            arguments: Vec::new(),
        }
    }

    /// Adds an argument that is at fault. A mismatch of the arguments as a whole has an empty name.
    fn about(mut self, argument: &str) -> Self {
        if !argument.is_empty() && !self.arguments.iter().any(|it| it == argument) {
            self.arguments.push(argument.to_owned());
        }
        self
    }

    /// `what` could not be checked, for the reason in the verdict.
    fn unchecked(verdict: Verdict, what: &str) -> Self {
        let why = match verdict.reason() {
            Some(Reason::FactMissing) => "there is no record to check it against",
            Some(Reason::FactStale) => "the record to check it against is out of date",
            Some(Reason::FactDisputed) => "the records to check it against disagree",
            _ => "the record to check it against cannot be read now",
        };
        Self {
            verdict,
            message: format!("{what} could not be checked: {why}."),
            matcher: None,
            arguments: Vec::new(),
        }
    }

    /// The result of a gate of which only the verdict is known.
    pub fn unless_passed(verdict: Verdict) -> GateResult {
        if verdict == Verdict::Pass {
            Ok(())
        } else {
            Err(Self { verdict, message: String::new(), matcher: None, arguments: Vec::new() })
        }
    }
}

impl From<OutOfSteps> for Objection {
    fn from(_: OutOfSteps) -> Self {
        Self::new(Reason::TooLarge, "This call takes too much work to check. Send less at once.")
    }
}

/// Everything that the gates read about one call.
pub struct GateInput<'a, 'p> {
    policy: &'p Policy,
    call: &'a Call,
    lookup: Option<&'a ToolLookup>,
    known: Option<&'a KnownFindings>,
    now: Timestamp,
    origin_key: Digest,
    matching: MatchContext<'a>,
    pub tool: Option<&'p Tool>,
    /// What the task grants of the call's action.
    action: Option<&'p ActionGrants>,
}

impl<'a, 'p> GateInput<'a, 'p> {
    pub fn new(
        SessionContext { policy, now, origin_key, logs_checks, .. }: SessionContext<'p>,
        task: &'a TaskState,
        call: &'a Call,
        proposal: &'a Proposal,
        lookup: Option<&'a ToolLookup>,
        work: &'a WorkBudget,
    ) -> Self
    where
        'p: 'a,
    {
        let Proposal { facts, unknown_arguments, known, .. } = proposal;
        Self {
            policy,
            call,
            lookup,
            known: known.as_deref(),
            now,
            origin_key,
            matching: MatchContext::new(task, call, unknown_arguments, &policy.facts, facts, now, work)
                .with_log(logs_checks),
            tool: policy.tool_for(&call.action, lookup),
            action: policy.action(&task.opened.kind, &call.action),
        }
    }

    /// Runs a check, unless its finding is known. One that uses up the call's work budget fails.
    fn run<T: Clone>(
        &self,
        known: fn(&KnownFindings) -> &Option<GateResult<T>>,
        check: impl FnOnce() -> GateResult<T>,
    ) -> GateResult<T> {
        let finding = || self.known.and_then(|it| known(it).clone()).unwrap_or_else(check);
        self.matching.work.all_or_nothing(finding)?
    }

    /// The earlier call whose result first held the value, if the task's index knows of one.
    fn origin_of(&self, value: &serde_json::Value) -> Option<crate::event::Origin> {
        let task = self.matching.task;
        task.origins.as_ref()?.origin_of(value, Fingerprinter::new(self.origin_key, &task.opened))
    }

    /// Whether [`Session::facts_needed`](crate::Session::facts_needed) has to check permission too.
    pub fn has_call_facts(&self) -> bool {
        self.action.is_some_and(ActionGrants::has_call_facts)
    }
}

/// The record of one call while the gates fill it in.
pub struct Evaluation<'p> {
    pub record: CallRecord,
    /// The grant that the later gates use.
    pub grant: Option<&'p Grant>,
    /// The path and query of the tool's request, built from the checked arguments.
    pub target: Option<String>,
    pub failed_matcher: Option<Matcher>,
    pub checks: Vec<Check>,
    enforcement: Enforcement,
}

impl<'p> Evaluation<'p> {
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
            ..CallRecord::default()
        };
        let mut evaluation =
            Self { record, grant: None, target: None, failed_matcher: None, checks: Vec::new(), enforcement };
        let parsed =
            proposal.call.as_ref().map(drop).map_err(|error| Objection::new(error.reason, &error.message));
        evaluation.record.verdicts.parse = evaluation.note(Gate::Parse, parsed);
        evaluation
    }

    /// Runs `schema` and `permission`. They need no fact that depends on the call's arguments.
    pub fn check_permission(&mut self, input: &GateInput<'_, 'p>) {
        self.record.verdicts.schema =
            self.note(Gate::Schema, input.run(|it| &it.schema, || schema::check(input)));
        let matched = input.run(|it| &it.permission, || permission::check(input));
        self.record.grant = matched.as_ref().ok().copied();
        let permitted = matched.and_then(|_| input.run(|it| &it.flows, || flows::check(input)));
        self.record.verdicts.permission = self.note(Gate::Permission, permitted);
        // Arguments that make no request cannot be sent, whichever gates are off.
        match schema::request_target(input) {
            Ok(target) => self.target = target,
            Err(objection) => self.refuse(Gate::Schema, objection),
        }
        // If no grant matches, the first stands in, so that turning one gate off never takes another with it.
        self.grant = input.action.and_then(|action| action.grants.get(self.record.grant.unwrap_or(0)));
    }

    /// Runs `reference`, `budget` and `approval`, and works out what an allowed call is charged and gains.
    pub fn check_grant(&mut self, input: &GateInput) {
        let grant = self.grant;
        let supported =
            input.run(|it| &it.reference, || grant.map_or(Ok(()), |it| reference::check(input, it)));
        self.record.verdicts.reference = self.note(Gate::Reference, supported);
        let affordable = input.run(|_| &None, || grant.map_or(Ok(()), |it| budget::check(input, it)));
        self.record.verdicts.budget = self.note(Gate::Budget, affordable);
        let (request, approved) = grant.map_or((None, Ok(())), |grant| approval::check(input, grant));
        self.record.approval = request;
        self.record.verdicts.approval = self.note(Gate::Approval, approved);
        self.record.charge = self.record.goes_ahead().then(|| budget::charge(input));
        let labels = input.tool.iter().flat_map(|tool| &tool.labels).filter(|_| self.record.goes_ahead());
        self.record.labels = labels.filter(|label| !input.matching.task.has_label(label)).cloned().collect();
        self.checks = input.matching.take_log();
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
