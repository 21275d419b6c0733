//! The gates that a call passes through. Every gate is evaluated, and the first one that objects and is
//! enforced refuses the call.

pub(crate) mod approval;
pub(crate) mod budget;
mod evaluation;
mod flows;
mod permission;
mod reference;
mod schema;

use std::cell::Cell;
use std::sync::Arc;

use jiff::Timestamp;

pub use self::evaluation::Evaluation;
use crate::call::{Call, ParseError};
use crate::digest::Digest;
use crate::disk::Disk;
use crate::event::{AncestorCheck, Charge, Doubt, IdempotencyKey, ModelCall, ToolLookup};
use crate::facts::FactReadings;
use crate::ledger::LedgerSource;
use crate::matchers::{CallReaders, MatchContext, Matcher};
use crate::policy::{ActionGrants, Grant, Policy, Tool};
use crate::session_context::SessionContext;
use crate::state::{Fingerprinter, TaskState};
use crate::verdict::{Reason, Verdict};
use crate::work::{OutOfSteps, WorkBudget};

/// A call as an agent proposed it, with every input that was gathered for its decision.
#[derive(Clone)]
pub struct Proposal {
    pub call: Result<Arc<Call>, ParseError>,
    pub facts: FactReadings,
    /// Without these, a limit with `across` is undecided.
    pub ledgers: Option<Arc<dyn LedgerSource>>,
    /// The disk on which the call would run. Without it, paths are taken as they are written.
    pub disk: Option<Arc<Disk>>,
    /// What the tool's MCP server says of the call. Without this, the lock file speaks for the server.
    pub lookup: Option<ToolLookup>,
    pub model: Option<ModelCall>,
    pub idempotency: Option<IdempotencyKey>,
    /// JSON Pointers to the arguments whose values are unknown. A check that needs one is undecided.
    pub unknown_arguments: Vec<String>,
    pub known: Option<Box<KnownFindings>>,
    /// The [size](crate::event::CallRecord::size) of the call, if that is known and some of its arguments are not.
    pub size: Option<u64>,
}

impl Proposal {
    pub fn new(call: Result<impl Into<Arc<Call>>, ParseError>) -> Self {
        let (facts, ledgers, lookup, model, idempotency, unknown_arguments, known, size) = Default::default();
        Self {
            call: call.map(Into::into),
            facts,
            ledgers,
            disk: None,
            lookup,
            model,
            idempotency,
            unknown_arguments,
            known,
            size,
        }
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
    /// The grant and the charge of each ancestor. The findings above cover the ancestors too.
    pub ancestors: Vec<AncestorCheck>,
}

/// What a person is asked about a call.
#[derive(Clone, Default)]
pub struct Question {
    pub why: String,
    pub doubts: Vec<Doubt>,
    /// The approver must have all of these.
    pub roles: Vec<String>,
}

pub(crate) type GateResult<T = ()> = Result<T, Objection>;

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

/// Everything that the gates read about one call, for the task that makes it or for one of its ancestors.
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
    /// The grant that the later gates use. The `permission` gate sets it.
    pub grant: Cell<Option<&'p Grant>>,
}

impl<'a, 'p> GateInput<'a, 'p> {
    pub fn new(
        SessionContext { policy, now, origin_key, logs_checks, .. }: SessionContext<'p>,
        (distance, task): (usize, &'a TaskState),
        call: &'a Call,
        proposal: &'a Proposal,
        lookup: Option<&'a ToolLookup>,
        readers: &'a CallReaders<'a>,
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
            matching: MatchContext::new(task, call, unknown_arguments, &policy.facts, facts, readers, work)
                .at_distance(distance)
                .with_causes(policy.journal.redact.is_empty())
                .with_log(logs_checks),
            tool: policy.tool_for(&call.action, lookup),
            grant: Cell::new(None),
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

    /// The labels of the call: its tool's, and those of the grant that it runs under.
    fn labels(&self) -> impl Iterator<Item = &'p String> + Clone + use<'p> {
        let of_grant = self.grant.get().into_iter().flat_map(|grant| &grant.labels);
        self.tool.into_iter().flat_map(|tool| &tool.labels).chain(of_grant)
    }

    /// What is known of this task's part in the call, if it is an ancestor of the caller.
    fn known_ancestor(&self) -> Option<&AncestorCheck> {
        self.known?.ancestors.get(self.matching.distance.checked_sub(1)?)
    }

    /// The earlier call whose result first held the value, if the task's index knows of one.
    fn origin_of(&self, value: &serde_json::Value) -> Option<crate::event::Origin> {
        let task = self.matching.task;
        task.family()
            .origins
            .as_ref()?
            .origin_of(value, Fingerprinter::new(self.origin_key, &task.root().opened))
    }

    /// Whether [`Session::facts_needed`](crate::Session::facts_needed) has to check permission too.
    pub fn has_call_facts(&self) -> bool {
        self.action.is_some_and(ActionGrants::has_call_facts)
    }
}
