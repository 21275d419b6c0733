//! Random policies, tasks and sequences of events, for property tests.
#![allow(clippy::unwrap_used, clippy::indexing_slicing, reason = "only tests use this module")]

mod generate;
mod run;
pub mod shell;

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

pub use self::generate::{families, gates_off, journal_settings, seeded, similar_worlds, worlds};
pub use self::run::{ROOT, TimedEvent, WorldRun};
use crate::ApprovalAnswer;
use crate::policy::Policy;
use crate::yaml::Node;

/// These limits are in seconds.
pub const APPROVALS_EXPIRE: u64 = 300;
pub const FACT_MAX_AGE: u64 = 600;
pub const WINDOW: u64 = 500;
pub const TASK_TTL: u64 = 3_600;

/// One task kind, one task of that kind, and everything that happens to the task.
#[derive(Clone, Debug, Default)]
pub struct World {
    /// The grants of each action, as a policy has them.
    pub allow: BTreeMap<String, Vec<Value>>,
    pub flows: Vec<Value>,
    pub done_when: Vec<&'static str>,
    pub max_blocked: Option<u64>,
    /// How often a broken reply is asked for again.
    pub retries: usize,
    /// The policy's `journal` section.
    pub journal: Value,
    /// The value of the parameter `p`.
    pub param: Value,
    /// The value of the fact `given`, which the host sends with the task.
    pub fact: Option<Value>,
    pub prompt: Option<String>,
    /// The attribute `a` of the task's subject. Without it, the task has no subject.
    pub attribute: Option<Value>,
    /// The task's child, then that one's child. They are opened before the first step. Only their rules and their
    /// parameters are used.
    pub descendants: Vec<World>,
    pub steps: Vec<WorldStep>,
}

#[derive(Clone, Debug)]
pub enum WorldStep {
    Call(CallStep),
    /// The agent sends text that holds no proposal.
    Prose,
    /// A model's call is withheld, because the reply that holds it cannot be used.
    WithheldCall,
    /// The user sends a further message.
    Message(String),
    /// The user sends a message that replaces the earlier ones.
    Replacement(String),
    /// A person answers the latest request for approval.
    Decide {
        answer: ApprovalAnswer,
    },
    /// The host reports on the latest call of `note` that was allowed.
    Report {
        ok: bool,
        result: Value,
    },
    /// The model gives these replies in turn, for as long as it is asked again.
    Replies([&'static str; 2]),
    /// A model's client sends a history that holds this many tool results.
    History(usize),
    Close {
        completed: Option<bool>,
    },
    Wait {
        seconds: u64,
    },
}

#[derive(Clone, Debug)]
pub struct CallStep {
    pub action: &'static str,
    pub args: Value,
    /// What the sources of the fact `record` say during this call.
    pub record: RecordState,
    /// What the tool does, if the call is allowed.
    pub tool: ToolBehavior,
    /// If the call has to wait, a person gives this answer at once and the call is proposed again.
    pub approver: Option<ApprovalAnswer>,
    /// Whether an MCP server says that the tool is no longer as it was pinned.
    pub tool_changed: bool,
    /// Which task makes the call: 0 for the root, 1 for its child, and so on.
    pub generation: usize,
}

#[derive(Clone, Debug)]
pub enum RecordState {
    Is(Value),
    Missing,
    Unavailable,
    Stale,
    Disputed,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ToolBehavior {
    Succeeds(Value),
    /// It answers with HTTP 409.
    Rejects,
    /// It answers with HTTP 500 and this body.
    Fails(Value),
    HangsUp,
    Unreachable,
}

/// One way to take a task through a world's steps.
///
/// A step gives verdicts, which are written as a cases file writes `expect`. A call has an `outcome`, and
/// with it either a `gate` and a `reason` or the agent's `result`. Each reply has an `outcome`. So does any
/// other step that can be turned down: see [`accepted`].
pub trait Driver {
    fn take(&mut self, step: &WorldStep) -> Vec<Value>;

    /// Takes the step, and what its `approver` adds to it.
    fn play(&mut self, step: &WorldStep) -> Vec<Value> {
        let mut verdicts = self.take(step);
        if let WorldStep::Call(CallStep { approver: Some(answer), .. }) = *step
            && verdicts[0]["outcome"] == "pending"
        {
            assert_eq!(self.take(&WorldStep::Decide { answer }), accepted(true));
            verdicts.extend(self.take(step));
        }
        verdicts
    }
}

/// The verdict on a step that is neither a call nor a reply, and on any step after the task's end.
pub fn accepted(is_accepted: bool) -> Vec<Value> {
    vec![json!({"outcome": if is_accepted { "accepted" } else { "turned_down" }})]
}

/// The verdict on a call that was refused, or that waits for a person.
pub fn refused(gate: Option<&str>, reason: &str) -> Value {
    let outcome = if reason == "approval_required" { "pending" } else { "blocked" };
    match gate {
        Some(gate) => json!({"outcome": outcome, "gate": gate, "reason": reason}),
        None => json!({"outcome": outcome, "reason": reason}),
    }
}

/// A policy with the task kinds `job0`, `job1` and so on, and the first world's `journal` section.
pub fn policy_text(worlds: &[World]) -> String {
    let trusts = json!({
        "x": {"each": "$.rows[*]", "key": "$.id", "value": "$.x"},
        "text": "$.text",
        "picked": [
            {"each": "$.rows[*]", "when": {"$.x": "prompt"}, "value": "$.x"},
            {"arg": "x", "when_args": {"id": {"is": 8}}},
        ],
    });
    let kind = |world: &World, child: Option<String>| {
        json!({
            "delegates": Vec::from_iter(child),
            "params": {"p": {}},
            "allow": world.allow,
            "flows": world.flows,
            "done_when": world.done_when,
            "max_blocked": world.max_blocked.map_or(json!("none"), Value::from),
            "reply": {"first_line": "^Dear", "retries": world.retries},
        })
    };
    let mut tasks = json!({});
    for (index, root) in worlds.iter().enumerate() {
        for (generation, world) in [root].into_iter().chain(&root.descendants).enumerate() {
            let child = (generation < root.descendants.len()).then(|| kind_name(index, generation + 1));
            tasks[kind_name(index, generation)] = kind(world, child);
        }
    }
    let policy = json!({
        "version": 1,
        "journal": worlds[0].journal.as_object().cloned().unwrap_or_default(),
        "rules": {"prompt_rule": "prompt", "seen_rule": {"seen": "x", "description": "be known"}},
        "commands": ["cat READ"],
        "limits": {"depth": 6},
        "approvals": {"expires": format!("{APPROVALS_EXPIRE}s")},
        "upstreams": {"shop": {"http": "${TOOL_URL}"}, "model": {"openai": "${TOOL_URL}/v1"}},
        "tools": {
            "read": {"upstream": "shop", "request": "POST /tools/read", "trusts": trusts, "labels": ["private"]},
            "send": {"upstream": "shop", "request": "POST /tools/send", "labels": ["outbound"], "schema": {"not": {"required": ["z"]}}},
            "wipe": {"upstream": "shop", "request": "POST /tools/wipe"},
            "note": {"trusts": trusts, "labels": ["untrusted"]},
        },
        "facts": {
            "given": {"given": true, "max_age": format!("{FACT_MAX_AGE}s")},
            "record": {"sources": [
                {"upstream": "shop", "request": "GET /record"},
                {"file": "record.json", "max_age": format!("{FACT_MAX_AGE}s")},
            ]},
        },
        "tasks": tasks,
    });
    format!("{policy:#}")
}

fn kind_name(index: usize, generation: usize) -> String {
    format!("job{index}{}", "_child".repeat(generation))
}

impl World {
    pub fn policy(&self) -> Policy {
        let text = policy_text(std::slice::from_ref(self));
        Policy::parse(&text, &Node::parse(&text).unwrap(), Path::new(""), &Default::default()).unwrap()
    }

    /// The request that opens the task, if this world has the given place in [`policy_text`].
    pub fn request(&self, index: usize) -> Value {
        let mut request = json!({"kind": format!("job{index}"), "params": {"p": self.param}, "facts": {"given": self.fact}});
        if let Some(prompt) = &self.prompt {
            request["prompt"] = json!(prompt);
        }
        if let Some(attribute) = &self.attribute {
            request["subject"] = json!({"id": format!("user{index}"), "a": attribute});
        }
        request
    }

    /// The requests that open the task's descendants, each for the one before it.
    pub fn child_requests(&self, index: usize) -> Vec<Value> {
        let request = |(child, generation): (&Self, _)| json!({"kind": kind_name(index, generation), "params": {"p": child.param}});
        self.descendants.iter().zip(1..).map(request).collect()
    }

    pub fn keeping_steps(mut self, keep: impl Fn(&WorldStep) -> bool) -> Self {
        self.steps.retain(keep);
        self
    }

    /// Turns each approval that is remembered into a plain one.
    pub fn without_remembering(mut self) -> Self {
        for step in &mut self.steps {
            if let WorldStep::Decide { answer } | WorldStep::Call(CallStep { approver: Some(answer), .. }) =
                step
            {
                *answer = (*answer != ApprovalAnswer::Deny).into();
            }
        }
        self
    }

    /// Drops every grant whose text has one of these words.
    pub fn without_grants_using(mut self, words: &[&str]) -> Self {
        self.allow.retain(|_, grants| {
            grants.retain(|grant| !words.iter().any(|word| grant.to_string().contains(word)));
            !grants.is_empty()
        });
        self
    }
}

impl WorldStep {
    pub fn call(&self) -> Option<&CallStep> {
        if let Self::Call(call) = self { Some(call) } else { None }
    }
}

impl CallStep {
    /// A call whose tool succeeds.
    pub fn new(action: &'static str, args: Value) -> Self {
        let (record, tool) = (RecordState::Missing, ToolBehavior::Succeeds(json!({"text": "Done"})));
        Self { action, args, record, tool, approver: None, tool_changed: false, generation: 0 }
    }

    /// The body for `POST /v1/propose`.
    pub fn proposal(&self) -> Value {
        json!({"action": self.action, "value": self.args})
    }

    /// `note` has no upstream. If it has a result, the host reports that as soon as the call is allowed.
    pub fn report(&self) -> Option<WorldStep> {
        let (ToolBehavior::Succeeds(result) | ToolBehavior::Fails(result)) = &self.tool else { return None };
        let ok = matches!(self.tool, ToolBehavior::Succeeds(_));
        (self.action == "note").then(|| WorldStep::Report { ok, result: result.clone() })
    }
}
