//! What a task keeps of a result's contents: the captures, and the fingerprints that say where a value came from.

use std::convert::Infallible;

use jiff::Timestamp;
use serde_json::Value;

use super::{AllowedCall, Session, SessionContext};
use crate::call::Call;
use crate::digest::Digest;
use crate::disk::DiskReader;
use crate::event::{CallRecord, Fingerprints, ResultRecord};
use crate::facts::{FactReading, FactReadings, SourceValue};
use crate::json::{self, SharedJson};
use crate::ledger::LedgerReader;
use crate::matchers::{CallReaders, MatchContext, NoMatch};
use crate::policy::Tool;
use crate::state::{Fingerprinter, TaskState};
use crate::work::WorkBudget;

/// How much memory the arguments that a tool's `trusts` read may take. They are kept until the result comes.
const MAX_KEPT_ARGUMENTS: usize = 16 << 10;

/// What the conditions in a tool's `trusts` need from the time of the call.
pub(super) struct CaptureInputs {
    /// The arguments that they read, or why those are not at hand.
    args: Result<SharedJson, NoMatch>,
    facts: FactReadings,
    decided_at: Timestamp,
}

impl CaptureInputs {
    /// Also stores the arguments in the record, if the result will come in a report. `unknown` points to the
    /// arguments whose values are not known.
    pub(super) fn of_call(
        tool: &Tool,
        call: &Call,
        unknown: &[String],
        record: &mut CallRecord,
        now: Timestamp,
    ) -> Self {
        let names = &tool.trusts.arguments;
        let is_reported = tool.upstream().is_none();
        let args = if touches(unknown, names) {
            Err(NoMatch::UNDECIDED)
        } else if is_reported && touches(&record.redacted, names) {
            Err(NoMatch::Broken)
        } else {
            kept_arguments(call, names).ok_or(NoMatch::Broken)
        };
        record.kept_args = args.clone().ok().filter(|_| is_reported && !names.is_empty());
        let facts = record.facts.0.iter().filter(|it| {
            it.ancestor == record.ancestors.len() && tool.trusts.facts.iter().any(|name| **name == *it.name)
        });
        let facts = facts.map(|reading| FactReading { ancestor: 0, ..reading.clone() });
        Self { args, facts: FactReadings(facts.collect()), decided_at: now }
    }
}

/// Whether one of the JSON Pointers leads to one of these arguments, into it, or to all arguments.
fn touches(pointers: &[String], names: &[String]) -> bool {
    let is_named = |segment: &str| names.iter().any(|name| json::pointer_segment(name) == segment);
    !names.is_empty() && pointers.iter().any(|pointer| pointer.split('/').nth(1).is_none_or(is_named))
}

/// A tool that ignores letter case would take `Path` for `path`, so such a twin is kept too, and fails the check.
fn kept_arguments(call: &Call, names: &[String]) -> Option<SharedJson> {
    let kept = || {
        call.args
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, _)| names.iter().any(|name| json::same_folded(name, key)))
    };
    let fits =
        kept().map(|(key, value)| key.len() + json::heap_size(value)).sum::<usize>() <= MAX_KEPT_ARGUMENTS;
    fits.then(|| kept().map(|(key, value)| (key.clone(), value.clone())).collect::<Value>().into())
}

impl Session {
    /// Call `n`, if the host may still report its result.
    pub fn awaiting_report<'p>(&self, context: SessionContext<'p>, n: u64) -> Option<AllowedCall<'p>> {
        let (action, args) = self.reportable(n)?;
        let tool = context.policy.tools.get(action);
        let mut call = self.allowed_call(context, n, tool);
        let (no_args, names) =
            (Value::Object(Default::default()), tool.iter().flat_map(|tool| &tool.trusts.facts));
        let scope = self.root().fact_scope(0);
        let query = scope.query(&no_args);
        let facts = names.filter_map(|name| context.policy.facts.get(name)).map(|fact| {
            let Ok(reading) = query.read(fact, |_| Ok::<_, Infallible>(SourceValue::Unavailable));
            reading
        });
        let (args, facts) = (args.cloned().ok_or(NoMatch::Broken), FactReadings(facts.collect()));
        call.inputs = Some(Box::new(CaptureInputs { args, facts, decided_at: context.now }));
        Some(call)
    }

    pub(super) fn allowed_call<'p>(
        &self,
        context: SessionContext<'p>,
        n: u64,
        tool: Option<&'p Tool>,
    ) -> AllowedCall<'p> {
        let SessionContext { policy, origin_key, .. } = context;
        let origin_key =
            (!self.handed_off && policy.traces_origins(&self.root().opened.kind)).then_some(origin_key);
        AllowedCall {
            n,
            tool,
            target: None,
            extract: None,
            other_extracts: Vec::new(),
            policy,
            inputs: None,
            origin_key,
        }
    }
}

impl AllowedCall<'_> {
    /// Adds what the tool's `trusts` take from a successful result. `result` is `None` if it could not be parsed.
    pub(super) fn capture(&self, task: &TaskState, result: Option<&Value>, record: &mut ResultRecord) {
        let (Some(tool), Some(inputs)) = (self.tool, &self.inputs) else { return };
        let args = inputs.args.as_deref().map_or(Value::Object(Default::default()), Value::clone);
        let (call, work) = (Call { action: String::new(), args }, WorkBudget::full());
        // An agent chooses a child's parameters, so only the root's may decide what the whole family trusts.
        let (root, ledgers) = (task.root(), LedgerReader::new(None, None, inputs.decided_at));
        let readers = CallReaders { ledgers, disk: DiskReader::new(None) };
        let context = MatchContext::new(root, &call, &[], &self.policy.facts, &inputs.facts, &readers, &work);
        tool.trusts.capture(result, inputs.args.as_ref().map(drop).map_err(|why| *why), &context, record);
    }

    /// What the journal hides is left out, since a fingerprint would let a guess at it be tested.
    pub(super) fn fingerprints(&self, task: &TaskState, result: &Value, key: Digest) -> Fingerprints {
        let redacted =
            (!self.policy.journal.redact.is_empty()).then(|| self.policy.journal.redact_result(result));
        let index =
            task.family().origins.as_deref().map_or_else(Default::default, std::borrow::Cow::Borrowed);
        index.new_in(redacted.as_ref().unwrap_or(result), Fingerprinter::new(key, &task.root().opened))
    }
}
