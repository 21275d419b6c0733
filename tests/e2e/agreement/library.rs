//! The public library, with its tasks saved and restored along the way.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde_json::{Value, json};
use taskgate::{Admission, ApprovalId, CallResult, ChildId, FactRequest, FactValue, Policy, Task};
use taskgate_core::ApprovalAnswer;
use taskgate_core::testing::{CallStep, Driver, RecordState, ToolBehavior, WorldStep, accepted, refused};

use super::batches;
use crate::rig::Folder;

#[test]
fn the_library_with_saving_and_restoring() {
    for batch in batches(can_take) {
        let (folder, clock) = (Folder::new(), Arc::new(Mutex::new(SystemTime::UNIX_EPOCH)));
        folder.write("policy.yaml", &batch.policy);
        let shared = Arc::clone(&clock);
        let policy = Policy::load(folder.path("policy.yaml")).unwrap().with_clock(move || *shared.lock());
        let open = |index: usize| {
            let mut task = policy.open(&batch.worlds[index].request(index).to_string()).unwrap();
            let mut children = Vec::new();
            for request in batch.worlds[index].child_requests(index) {
                children.push(
                    as_member(&mut task, children.last(), |parent| parent.delegate(&request.to_string()))
                        .unwrap(),
                );
            }
            LibraryDriver {
                policy: &policy,
                task,
                children,
                clock: &clock,
                now: SystemTime::UNIX_EPOCH,
                latest_request: None,
            }
        };
        let mut drivers: Vec<_> = (0..batch.worlds.len()).map(open).collect();
        batch.play(&mut drivers, |drivers| {
            drivers.iter_mut().for_each(|driver| driver.task = policy.restore(&driver.task.save()).unwrap());
        });
        for ((driver, expected), world) in drivers.iter().zip(&batch.expected).zip(&batch.worlds) {
            assert_eq!(driver.task.status(), expected.outcome.status.name(), "in {world:?}");
        }
    }
}

/// The library reads only JSON proposals and takes each result at once. It has no model, MCP server or close.
pub(super) fn can_take(step: &WorldStep) -> bool {
    match step {
        WorldStep::Call(call) => !call.tool_changed,
        _ => matches!(
            step,
            WorldStep::Message(_)
                | WorldStep::Replacement(_)
                | WorldStep::Decide { .. }
                | WorldStep::Wait { .. }
        ),
    }
}

struct LibraryDriver<'p> {
    policy: &'p Policy,
    task: Task<'p>,
    children: Vec<ChildId>,
    /// The tasks share the policy's clock, so each sets it to its own time before a step.
    clock: &'p Mutex<SystemTime>,
    now: SystemTime,
    latest_request: Option<ApprovalId>,
}

impl Driver for LibraryDriver<'_> {
    fn take(&mut self, step: &WorldStep) -> Vec<Value> {
        *self.clock.lock() = self.now;
        match step {
            WorldStep::Call(call) => self.call(call).map_or(accepted(false), |verdict| vec![verdict]),
            WorldStep::Message(text) => accepted(self.task.add_message(text).is_ok()),
            WorldStep::Replacement(text) => accepted(self.task.replace_messages(text).is_ok()),
            WorldStep::Decide { answer } => accepted(self.latest_request.is_some_and(|id| match answer {
                ApprovalAnswer::ApproveAndRemember(_) => self.task.approve_and_remember(id, None).is_ok(),
                _ => self.task.decide_approval(id, *answer == ApprovalAnswer::Approve, None).is_ok(),
            })),
            WorldStep::Wait { seconds } => {
                self.now += Duration::from_secs(*seconds);
                accepted(true)
            }
            _ => unreachable!(),
        }
    }
}

impl LibraryDriver<'_> {
    /// Returns `None` if the task has ended.
    fn call(&mut self, call: &CallStep) -> Option<Value> {
        let (parsed, now) = (self.policy.parse(call.proposal().to_string().as_bytes()), self.now);
        let read_fact = |request: &FactRequest| match &call.record {
            RecordState::Is(value) => FactValue::Current(value.clone()),
            RecordState::Missing => FactValue::Missing,
            RecordState::Unavailable => FactValue::Unavailable,
            RecordState::Stale => FactValue::AsOf(json!(1), now - Duration::from_hours(1)),
            RecordState::Disputed => FactValue::Current(json!(request.source())),
        };
        let child = call.generation.checked_sub(1).map(|index| &self.children[index]);
        let admission = as_member(&mut self.task, child, |task| task.admit_with_facts(&parsed, read_fact));
        let permit = match admission.ok()? {
            Admission::Allowed(permit) => permit,
            Admission::Refused(refusal) => return Some(refused(refusal.gate(), refusal.reason())),
            Admission::Pending(id) => {
                self.latest_request = Some(id);
                return Some(refused(Some("approval"), "approval_required"));
            }
            _ => unreachable!(),
        };
        let is_note = call.action == "note";
        let result = match &call.tool {
            ToolBehavior::Succeeds(result) => CallResult::Success(result.clone()),
            ToolBehavior::Fails(result) => CallResult::Error(result.clone()),
            // The guard counts a `note` that the host never reports on as a success.
            _ if is_note => CallResult::Success(Value::Null),
            ToolBehavior::Rejects | ToolBehavior::Unreachable => CallResult::NotRun,
            ToolBehavior::HangsUp => CallResult::Unknown,
        };
        Some(match (&call.tool, self.task.report(permit, result).unwrap()) {
            _ if is_note => json!({"outcome": "completed", "result": null}),
            (ToolBehavior::Succeeds(_), Some(result)) => json!({"outcome": "completed", "result": result}),
            (ToolBehavior::HangsUp, _) => json!({"outcome": "unknown"}),
            _ => json!({"outcome": "failed"}),
        })
    }
}

fn as_member<'p, T>(
    root: &mut Task<'p>,
    child: Option<&ChildId>,
    work: impl FnOnce(&mut Task<'p>) -> T,
) -> T {
    match child {
        Some(child) => root.as_child(*child, work).unwrap(),
        None => work(root),
    }
}
