//! What a task's refused and pending calls can write.

use serde_json::{Value, json};

use super::{MIB, policy, text};
use crate::rig::{Answer, Rig, Task, connect};

/// What `docs/reference/limits.md` promises.
const AFTER_HANDOFF: usize = 768 << 10;

fn journal(rig: &Rig) -> String {
    let mut files: Vec<_> =
        rig.folder.path("data").read_dir().unwrap().map(|it| it.unwrap().path()).collect();
    files.retain(|file| file.file_name().unwrap().to_str().unwrap().starts_with("journal-"));
    files.sort();
    files.iter().map(|file| std::fs::read_to_string(file).unwrap()).collect()
}

fn calls(rig: &Rig) -> Vec<Value> {
    rig.folder.events("call")
}

fn hand_off(rig: &Rig) -> Task<'_> {
    let task = rig.open("brief");
    (0..2).for_each(|_| drop(task.refused("steal", json!({}), "permission", "unknown_action")));
    task
}

/// Sends the calls over one connection, and returns the last reply.
fn refuse_many(rig: &Rig, task: &Task, count: usize, args: &Value) -> Value {
    let mut stream = connect(rig.address("agent"));
    let replies =
        (0..count).map(|_| task.proposal("steal", args.clone()).send_on(&mut stream).unwrap().expect(403));
    replies.fold(Value::Null, |_, reply| reply)
}

#[test]
fn large_refused_calls_are_recorded_whole_at_first_and_then_by_their_digests() {
    let rig = policy("").start();
    let task = rig.open("work");
    rig.tool.on("GET /price", Answer::json(json!("tea")));
    for _ in 0..5 {
        let args = json!({ "item": "gold", "text": text(3 * MIB) });
        task.call("buy", args).blocked("permission", "argument_not_allowed");
    }
    // Nothing of this one is short enough to keep.
    let many: Value = (0..300).map(|key| (key.to_string(), text(10_000))).collect();
    task.call("buy", many).blocked("permission", "argument_not_allowed");
    assert!(!rig.tool.lines().contains(&"POST /buy".to_owned()));

    let calls = calls(&rig);
    let kept: Vec<_> = calls.iter().map(|call| call.get("digest").is_none()).collect();
    assert_eq!(kept, [true, true, false, false, false, false]);
    assert_eq!(calls[4]["proposal"]["args"], json!({ "item": "gold", "text": "[redacted]" }));
    assert_eq!((&calls[4]["digest"], &calls[4]["size"]), (&calls[2]["digest"], &calls[0]["size"]));
    assert_eq!(calls[5]["redacted"], json!([""]));
    assert!(journal(&rig).len() < 7 * MIB);
    rig.replays_as_it_ran(&[&task]);

    rig.restart();
    task.call("buy", json!({ "item": "gold", "text": text(3 * MIB) })).expect(403);
    assert!(journal(&rig).len() < 7 * MIB);
}

#[test]
fn a_handed_off_task_adds_a_constant_to_the_journal_and_every_refusal_is_counted() {
    let rig = policy("").start();
    let task = hand_off(&rig);
    let before = journal(&rig).len();
    refuse_many(&rig, &task, 3, &json!({ "text": text(MIB) }));
    refuse_many(&rig, &task, 50, &json!({ "text": text(20_000) }));
    let last = refuse_many(&rig, &task, 1500, &json!({ "text": text(950) }));
    assert_eq!(
        (&last["reason"], &last["call"]),
        (&json!("task_handed_off"), &json!(format!("{}-0", task.id)))
    );

    let message = json!({ "role": "assistant", "content": "\u{1}".repeat(1000) });
    rig.tool.on(
        "POST /v1/chat",
        Answer::json(json!({ "choices": [{ "message": message, "finish_reason": "stop" }] })),
    );
    let ask = |results: usize| {
        let history = vec![json!({ "role": "tool", "tool_call_id": "a", "content": "x" }); results];
        let request = json!({ "model": "m", "messages": history });
        rig.agent("POST /llm/gpt/v1/chat/completions").bearer(&task.token).json(&request).send().expect(200);
    };
    let full = journal(&rig).len();
    (1..5).for_each(ask);
    assert_eq!(journal(&rig).len(), full);
    assert!(full - before < AFTER_HANDOFF, "{}", full - before);

    assert_eq!(rig.metric("taskgate_calls_total", &[("reason", "task_handed_off")]), 1553.0);
    assert_eq!(task.close(json!({}))["calls"]["blocked"], 1555);
    rig.restart();
    assert_eq!(task.calls("blocked"), 1555);
    rig.replays_as_it_ran(&[&task]);
}

#[test]
fn a_handed_off_tasks_calls_are_not_evaluated() {
    let rig = policy("").start();
    let task = hand_off(&rig);
    task.refused("buy", json!({ "item": "tea" }), "", "task_handed_off");
    assert_eq!(rig.tool.count(), 0, "a fact was read");
    assert_eq!(calls(&rig)[2]["verdicts"]["permission"], "undecided");
}

#[test]
fn a_task_that_is_never_handed_off_runs_out_of_records_and_still_works() {
    let rig = policy("").start();
    let task = rig.open("work");
    assert_eq!(refuse_many(&rig, &task, 10_050, &json!({}))["reason"], "unknown_action");
    assert_eq!((calls(&rig).len(), task.calls("blocked")), (10_000, 10_050));

    // An allowed call earns another record, and that record carries the count.
    task.call("note", json!({})).completed();
    refuse_many(&rig, &task, 1, &json!({}));
    assert_eq!(calls(&rig).last().unwrap()["unrecorded"], 50);
    assert_eq!(task.calls("blocked"), 10_051);
}

#[test]
fn requests_for_approval_are_limited_in_size_together_and_a_decision_makes_room() {
    let rig = policy("").start();
    let task = rig.open("work");
    let args = |disk: usize| json!({ "disk": disk, "text": text(3 * MIB) });
    let first = task.call("wipe", args(0)).expect(202)["approval"].take();
    task.call("wipe", args(1)).expect(202);
    rig.restart();
    task.refused("wipe", args(2), "approval", "too_large");
    task.call("wipe", json!({})).expect(202);

    // Repeats of a waiting call use up the allowance for refusals, and then leave only their digests.
    (0..3).for_each(|_| assert_eq!(task.call("wipe", args(0)).expect(202)["approval"], first));
    assert!(journal(&rig).len() < 13 * MIB);
    let listed = rig.control("GET /v1/approvals").send().expect(200);
    assert_eq!(listed["approvals"][0]["args"], args(0));

    let decision = rig.control(&format!("POST /v1/approvals/{}", first.as_str().unwrap()));
    decision.json(&json!({ "approve": true })).send().expect(200);
    task.call("wipe", args(0)).completed();
    task.call("wipe", args(2)).expect(202);
    assert_eq!(rig.tool.lines(), ["POST /wipe"]);
    rig.replays_as_it_ran(&[&task]);
}
