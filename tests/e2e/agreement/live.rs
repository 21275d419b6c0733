//! The binary: as it runs, across crashes, as two replicas, and as `taskgate replay` reads its journal.

use std::collections::VecDeque;
use std::fs::File;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde_json::{Value, json};
use taskgate_core::ApprovalAnswer;
use taskgate_core::testing::{CallStep, Driver, RecordState, ToolBehavior, WorldStep, accepted, refused};

use super::{Batch, batches};
use crate::replicas::{folders, replicas, store::Store};
use crate::rig::{Answer, Request, Response, Rig, Task};

#[test]
fn the_live_guard_and_the_replay_of_its_journal() {
    for batch in batches(can_take) {
        play_and_replay(&batch, &[Rig::start(&batch.policy)], |_| ());
    }
}

#[test]
fn a_guard_that_is_killed_and_restarted() {
    for batch in batches(can_take) {
        play_and_replay(&batch, &[Rig::start(&batch.policy)], Rig::restart);
    }
}

#[test]
#[ignore = "needs valkey-server"]
fn two_replicas_that_take_turns() {
    for batch in batches(can_take) {
        let store = Store::start("");
        play_and_replay(&batch, &replicas(&batch.policy, [&store.url(); 2]), |_| ());
    }
}

/// The binary has its own clock. Its tools are on one HTTP server, which stays up.
pub(super) fn can_take(step: &WorldStep) -> bool {
    match step {
        WorldStep::Call(call) => !call.tool_changed && call.tool != ToolBehavior::Unreachable,
        WorldStep::Wait { .. } | WorldStep::History(_) | WorldStep::WithheldCall => false,
        _ => true,
    }
}

fn play_and_replay(batch: &Batch, guards: &[Rig], restart: fn(&Rig)) {
    let open = |index: usize| {
        let opened =
            guards[0].control("POST /v1/tasks").json(&batch.worlds[index].request(index)).send().expect(201);
        let mut opened = vec![opened];
        for request in batch.worlds[index].child_requests(index) {
            let (guard, parent) = (guards.last().unwrap(), opened.last().unwrap()["token"].as_str().unwrap());
            opened.push(guard.agent("POST /v1/delegate").bearer(parent).json(&request).send().expect(201));
        }
        LiveDriver { guards, turn: 0, opened, latest_request: None, latest_note: None, is_closed: false }
    };
    let mut drivers: Vec<_> = (0..batch.worlds.len()).map(open).collect();
    batch.play(&mut drivers, |_| restart(&guards[0]));
    batch.check_outcomes(&drivers.iter().map(|driver| driver.task().outcome()).collect::<Vec<_>>());

    guards.iter().for_each(Rig::stop);
    let journals = folders(&guards.iter().collect::<Vec<_>>());
    let replay = guards[0].folder.run(&format!("replay {journals} --policy policy.yaml --json")).json();
    assert_eq!(
        [&replay["changed"], &replay["undecided"], &replay["caveats"]],
        [&json!([]), &json!([]), &json!({})]
    );
    batch.check_outcomes(replay["tasks"].as_array().unwrap());
}

struct LiveDriver<'a> {
    /// They take the task's steps in turn, and all use the first one's tool server.
    guards: &'a [Rig],
    turn: usize,
    /// The root, and then each of its descendants.
    opened: Vec<Value>,
    latest_request: Option<String>,
    latest_note: Option<Value>,
    is_closed: bool,
}

impl Driver for LiveDriver<'_> {
    fn take(&mut self, step: &WorldStep) -> Vec<Value> {
        self.turn += 1;
        let (guard, task) = (self.guard(), self.task());
        let post = |path: &str, body: Value| {
            let response = guard.control(&format!("POST /v1/{path}")).json(&body).send();
            assert!([200, 404, 409].contains(&response.status), "{response:?}");
            accepted(response.status == 200)
        };
        match step {
            WorldStep::Call(call) => self.call(call),
            WorldStep::Prose => self.propose(task.propose().body("text/plain", "I am done.")),
            WorldStep::Replies(replies) => self.chat(*replies),
            WorldStep::Message(text) => post(&format!("tasks/{}/prompt", task.id), json!({"text": text})),
            WorldStep::Replacement(text) => {
                post(&format!("tasks/{}/prompt", task.id), json!({"text": text, "replace": true}))
            }
            WorldStep::Close { completed } => {
                let answer = post(&format!("tasks/{}/close", task.id), json!({"completed": completed}));
                // A repeated close changes nothing, as the task's outcome shows. It gets 409 if its word differs.
                if std::mem::replace(&mut self.is_closed, true) { accepted(true) } else { answer }
            }
            WorldStep::Decide { answer } if let Some(id) = &self.latest_request => {
                let remember = matches!(answer, ApprovalAnswer::ApproveAndRemember(_)).then_some("task");
                post(
                    &format!("approvals/{id}"),
                    json!({"approve": *answer != ApprovalAnswer::Deny, "remember": remember}),
                )
            }
            WorldStep::Report { ok, result } if let Some(call) = &self.latest_note => {
                let (caller, _) = call.as_str().unwrap().rsplit_once('-').unwrap();
                post(&format!("tasks/{caller}/results"), json!({"call": call, "ok": ok, "result": result}))
            }
            WorldStep::Decide { .. } | WorldStep::Report { .. } => accepted(false),
            _ => unreachable!(),
        }
    }
}

impl<'a> LiveDriver<'a> {
    fn guard(&self) -> &'a Rig {
        &self.guards[self.turn % self.guards.len()]
    }

    fn task(&self) -> Task<'a> {
        Task::new(self.guard(), &self.opened[0])
    }

    fn call(&mut self, call: &CallStep) -> Vec<Value> {
        self.set_record(&call.record);
        let answer = match &call.tool {
            ToolBehavior::Succeeds(result) => Answer::json(result.clone()),
            ToolBehavior::Fails(result) => Answer::json(result.clone()).status(500),
            ToolBehavior::Rejects => Answer::empty(409),
            ToolBehavior::HangsUp => Answer::raw(""),
            ToolBehavior::Unreachable => unreachable!(),
        };
        self.guards[0].tool.on("POST /tools/", answer);
        let verdicts = self
            .propose(Task::new(self.guard(), &self.opened[call.generation]).propose().json(&call.proposal()));
        if let Some(report) = call.report().filter(|_| verdicts[0]["outcome"] == "completed") {
            assert_eq!(self.take(&report), accepted(true));
        }
        verdicts
    }

    /// The fact `record` has two sources: the tool server and a file.
    fn set_record(&self, record: &RecordState) {
        let in_file = if let RecordState::Is(value) = record { value.clone() } else { json!(1) };
        let answer = match record {
            RecordState::Is(_) | RecordState::Stale => Answer::json(in_file.clone()),
            RecordState::Disputed => Answer::json(json!(0)),
            RecordState::Missing => Answer::empty(404),
            RecordState::Unavailable => Answer::empty(500),
        };
        self.guards[0].tool.on("GET /record", answer);
        let (folder, age) =
            (&self.guard().folder, Duration::from_hours(matches!(record, RecordState::Stale).into()));
        folder.write("record.json", in_file.to_string());
        File::open(folder.path("record.json")).unwrap().set_modified(SystemTime::now() - age).unwrap();
    }

    fn propose(&mut self, request: Request) -> Vec<Value> {
        let tool = &self.guards[0].tool;
        let (before, response) = (tool.count(), request.send());
        let was_sent = tool.count() > before && tool.last().line.starts_with("POST /tools/");
        let Some(reply) = unless_ended(&response) else { return accepted(false) };
        if let Some(reason) = reply["reason"].as_str() {
            assert!(!was_sent, "a refused call reached the tool: {reply}");
            self.latest_request =
                reply["approval"].as_str().map(str::to_owned).or(self.latest_request.take());
            let mut verdict = refused(reply["gate"].as_str(), reason);
            verdict["outcome"] = reply["outcome"].clone();
            return vec![verdict];
        }
        if !was_sent {
            self.latest_note = Some(reply["call"].clone());
        }
        vec![match reply["outcome"].as_str().unwrap() {
            "completed" => json!({"outcome": "completed", "result": reply["result"]}),
            outcome => json!({"outcome": outcome}),
        }]
    }

    /// A client is not told what became of each reply, so this reads it from the task's counts.
    fn chat(&self, replies: [&'static str; 2]) -> Vec<Value> {
        let replies = Mutex::new(VecDeque::from(replies));
        self.guards[0].tool.script("POST /v1/chat/completions", move |_| {
            let message = json!({"role": "assistant", "content": replies.lock().pop_front()});
            Answer::json(
                json!({"id": "c", "choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}),
            )
        });
        let (task, body) =
            (self.task(), json!({"model": "m", "messages": [{"role": "user", "content": "Hello"}]}));
        let before = task.outcome();
        let request = self.guard().agent("POST /llm/model/v1/chat/completions").bearer(&task.token);
        if unless_ended(&request.json(&body).send()).is_none() {
            return accepted(false);
        }
        let after = task.outcome();
        let has_grown =
            |name: &&str| after["replies"][name].as_u64() > before["replies"][name].as_u64().or(Some(0));
        let outcomes = ["asked_again", "kept", "kept_after_retry", "withheld", "delivered_broken"];
        outcomes.into_iter().filter(has_grown).map(|outcome| json!({"outcome": outcome})).collect()
    }
}

/// The token of a task that has ended is no longer known.
fn unless_ended(response: &Response) -> Option<Value> {
    (response.status != 401).then(|| response.json())
}
