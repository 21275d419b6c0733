//! `taskgate test`, on a cases file that expects what the core decided.

use serde_json::{Value, json};
use taskgate_core::ApprovalAnswer;
use taskgate_core::testing::{CallStep, RecordState, ToolBehavior, World, WorldRun, WorldStep};

use super::batches;
use crate::rig::Folder;

#[test]
fn a_generated_cases_file() {
    for batch in batches(can_take) {
        let cases = batch.worlds.iter().zip(&batch.expected).enumerate();
        let cases: Vec<_> = cases.filter_map(|(index, (world, run))| case(index, world, run)).collect();
        let folder = Folder::new();
        folder.write("policy.yaml", &batch.policy);
        folder.write("policy.cases.yaml", format!("{:#}", json!({"cases": cases})));
        folder.run("test policy.yaml").exits(0).says(&format!("{0} of {0} clean", cases.len()));
    }
}

/// A case does not expire, and a person or the host answers at once or never.
pub(super) fn can_take(step: &WorldStep) -> bool {
    match step {
        WorldStep::Call(call) => !call.tool_changed,
        _ => matches!(
            step,
            WorldStep::Prose | WorldStep::Message(_) | WorldStep::Replacement(_) | WorldStep::Replies(_)
        ),
    }
}

/// Returns `None` for a world with no call and no reply, which makes no case.
fn case(index: usize, world: &World, run: &WorldRun) -> Option<Value> {
    let (mut calls, mut messages, mut replaces) = (Vec::new(), Vec::new(), false);
    for (step, verdicts) in world.steps.iter().zip(&run.verdicts) {
        let mut entry = match step {
            WorldStep::Call(call) => call_entry(call, verdicts.len() > 1),
            WorldStep::Prose => json!({"text": "I am done."}),
            WorldStep::Message(text) => {
                messages.push(text.as_str());
                continue;
            }
            WorldStep::Replacement(text) => {
                (messages, replaces) = (vec![text.as_str()], true);
                continue;
            }
            WorldStep::Replies(replies) => {
                calls.extend(
                    replies
                        .iter()
                        .zip(verdicts)
                        .map(|(reply, it)| json!({"reply": reply, "expect": it["outcome"]})),
                );
                continue;
            }
            _ => unreachable!(),
        };
        entry["expect"] = verdicts.last().unwrap().clone();
        if entry["action"] == "Send" && entry["expect"]["reason"] != "unknown_action" {
            // An unknown `action` counts as a typo unless that is the reason expected, but `text` may name one.
            let call = step.call().unwrap();
            entry = json!({"text": format!("PROPOSE {}", call.proposal()), "expect": entry["expect"]});
        }
        if !messages.is_empty() {
            entry["prompt"] = json!(std::mem::take(&mut messages).join("\n"));
            entry["replace"] = json!(std::mem::take(&mut replaces));
        }
        entry["child"] = json!(world.child_requests(index)[..step.call().map_or(0, |call| call.generation)]);
        calls.push(entry);
    }
    // A case opens a child only when it is first named, which a task that has been handed off cannot do.
    let has_handoff =
        run.calls().any(|(_, call)| call.hands_off || call.ancestors.iter().any(|it| it.hands_off));
    calls.retain(|_| world.descendants.is_empty() || !has_handoff);
    let (name, task) = (format!("World {index}"), world.request(index));
    (!calls.is_empty()).then(
        || json!({"name": name, "type": "clean", "task": task, "calls": calls, "status": run.outcome.status}),
    )
}

fn call_entry(call: &CallStep, asks_a_person: bool) -> Value {
    let mut entry = call.proposal();
    entry["facts"]["record"] = match &call.record {
        RecordState::Is(value) => json!({"value": value}),
        RecordState::Missing => json!("missing"),
        RecordState::Unavailable => json!("unavailable"),
        RecordState::Stale => json!("stale"),
        RecordState::Disputed => json!("disputed"),
    };
    if call.action != "note" || call.report().is_some() {
        entry["tool"] = match &call.tool {
            ToolBehavior::Succeeds(result) => json!({"result": result}),
            ToolBehavior::Fails(result) => json!({"status": 500, "result": result}),
            ToolBehavior::Rejects => json!({"status": 409}),
            ToolBehavior::HangsUp => json!("timeout"),
            ToolBehavior::Unreachable => json!("unreachable"),
        };
    }
    if asks_a_person {
        entry["approver"] = json!(match call.approver {
            Some(ApprovalAnswer::Approve) => "approve",
            Some(ApprovalAnswer::ApproveAndRemember(_)) => "remember",
            _ => "deny",
        });
    }
    entry
}
