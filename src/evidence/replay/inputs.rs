//! Turns a trace's records back into the inputs of a `Session`. What was not recorded is an unknown input.

use serde_json::Value;
use std::sync::Arc;

use taskgate_core::event::{CallOutcome, CallRecord, ModelCall, ResultRecord};
use taskgate_core::facts::{Fact, FactReading, SourceValue};
use taskgate_core::policy::{Policy, REDACTED};
use taskgate_core::{
    AllowedCall, Disk, FactQuery, Fate, FateKind, Gate, KnownFindings, Objection, ParseError, Proposal,
    Question, Reason, TaskState, ToolOutcome, Verdict, json,
};

use super::caveats::{Caveat, Caveats};

/// The proposal behind a recorded call, before any fact is read.
pub(super) fn proposal(record: &CallRecord, policy: &Policy, caveats: &mut Caveats) -> Proposal {
    let unparsed = || ParseError {
        reason: record.verdicts.parse.reason().unwrap_or(Reason::Malformed),
        message: String::new(),
    };
    // A model's call that was blocked at its check never came back to be sent, so here it stands for both.
    let came_back = Fate::of(record).outcome != FateKind::Blocked;
    Proposal {
        disk: record.disk.as_deref().cloned().map(Disk::recorded).map(Arc::new),
        lookup: record.lookup.clone(),
        model: record.model.map(|model| ModelCall { check_only: model.check_only && came_back, ..model }),
        size: record.refusal.as_ref().map(|_| record.size),
        unknown_arguments: record.redacted.clone(),
        known: known_findings(record, policy, caveats).map(Box::new),
        ..Proposal::new(record.proposal.clone().ok_or_else(unparsed))
    }
}

/// Where the journal hid an argument, the recorded verdicts stand in under the policy that gave them. The
/// verdict on a tool's schema stands in under any policy, because a schema cannot be checked in part.
fn known_findings(record: &CallRecord, policy: &Policy, caveats: &mut Caveats) -> Option<KnownFindings> {
    let approval_key = record.approval.as_ref().map(|request| request.key);
    let Some(call) = record.proposal.as_ref().filter(|_| !record.redacted.is_empty()) else {
        return approval_key.map(|_| KnownFindings { approval_key, ..KnownFindings::default() });
    };
    let same_policy = record.policy == policy.hash;
    let has_schema =
        policy.tool_for(&call.action, record.lookup.as_ref()).is_some_and(|it| it.schema.is_some());
    if has_schema && !same_policy {
        caveats.note(Caveat::HiddenArguments);
    }
    let recorded = |gate| Objection::unless_passed(record.verdicts.of(gate));
    let refused_at_schema = record.refusal.as_ref().is_some_and(|refusal| refusal.gate == Some(Gate::Schema));
    let question = || match &record.approval {
        Some(request) if request.why.is_empty() => Ok(None),
        Some(request) => Ok(Some(Question {
            why: request.why.clone(),
            doubts: request.doubts.clone(),
            roles: request.roles.clone(),
        })),
        None => recorded(Gate::Approval).map(|()| None),
    };
    Some(KnownFindings {
        schema: has_schema.then(|| recorded(Gate::Schema)),
        unsendable: refused_at_schema
            && (record.verdicts.schema == Verdict::Pass || record.off.contains(Gate::Schema)),
        // Flows are checked once a grant has matched, so any refusal after that is a flow's.
        permission: same_policy
            .then(|| record.grant.map_or_else(|| recorded(Gate::Permission).map(|()| 0), Ok)),
        flows: same_policy.then(|| recorded(Gate::Permission)),
        reference: same_policy.then(|| recorded(Gate::Reference)),
        budget: same_policy.then(|| recorded(Gate::Budget)),
        question: same_policy.then(question),
        approval_key,
        charge: record.charge.clone(),
        ancestors: record.ancestors.clone(),
    })
}

/// Reads a fact as its files and upstreams stood at the time of the call.
pub(super) fn fact<E>(record: &CallRecord, fact: &Fact, query: FactQuery) -> Result<FactReading, E> {
    let recorded = record
        .facts
        .get(&fact.name, query.ancestor())
        .filter(|reading| reading.sources.len() == fact.sources.len());
    query.read(fact, |source| {
        Ok(recorded.and_then(|it| it.sources.get(source)).cloned().unwrap_or(SourceValue::Unknown))
    })
}

/// How far the rules for a result are those that applied at the time.
#[derive(Clone, Copy)]
pub(super) struct SameRules {
    pub(super) policy: bool,
    pub(super) extraction: bool,
}

/// Settles a call with its recorded result. What the same rules made of it is kept, because the journal's
/// copy of a result may be redacted or missing.
pub(super) fn result(
    task: &TaskState,
    call: &AllowedCall,
    recorded: &ResultRecord,
    same: SameRules,
    caveats: &mut Caveats,
) -> ResultRecord {
    let tool_succeeded = recorded.outcome == CallOutcome::Completed
        || recorded.status.is_some_and(|status| status / 100 == 2)
        || !recorded.captured.is_empty();
    if recorded.local || !tool_succeeded {
        return ResultRecord {
            local: recorded.local,
            ..ResultRecord::new(call.n, recorded.outcome, recorded.ran)
        };
    }
    let body = recorded.result.as_deref().filter(|_| !(same.policy && same.extraction));
    let (mut result, _) = match body {
        Some(body) => {
            call.settle(task, ToolOutcome::Result { is_error: false, body: &|| Some(body.clone()) })
        }
        None => call.settle(task, ToolOutcome::UnknownResult),
    };
    if same.extraction {
        result.outcome = recorded.outcome;
    } else if body.is_none() && call.extract.is_some() {
        caveats.note(Caveat::ResultNotRecorded);
        result.outcome = recorded.outcome;
    }
    if same.policy || body.is_none() {
        let (kept, unknown) =
            call.capture_names().into_iter().partition(|name| recorded.captured.contains_key(name));
        result.unknown_captures = unknown;
        result.captured = recorded.captured.clone();
        result.captured.retain(|name, _| kept.contains(name));
        if !same.policy && !kept.is_empty() {
            caveats.note(Caveat::RecordedCaptures);
        }
    } else if body.is_some_and(has_placeholder) {
        // A placeholder may stand for a trusted field, for its key, or for anything that holds them.
        result.unknown_captures = call.capture_names();
    }
    result
}

fn has_placeholder(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.contains(REDACTED)) || json::children(value).any(has_placeholder)
}
