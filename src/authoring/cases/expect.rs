//! Compares how a call is expected to end with how it ended.

use std::str::FromStr;

use serde_json::Value;
use taskgate_core::text::shorten;
use taskgate_core::yaml::{Node, NodeKind, Problem};
use taskgate_core::{Fate, FateKind, Gate, Reason, json};

use super::syntax;

pub(super) struct Expectation {
    /// A gate or a reason that is `None` matches any.
    pub(super) fate: Fate,
    result: Option<Value>,
}

impl Expectation {
    pub(super) fn read(node: &Node) -> Result<Self, Problem> {
        let outcome = |node: &Node| {
            node.choice(&[
                ("completed", FateKind::Completed),
                ("blocked", FateKind::Blocked),
                ("pending", FateKind::Pending),
                ("failed", FateKind::Failed),
                ("unknown", FateKind::Unknown),
            ])
        };
        if matches!(node.kind, NodeKind::Text(_)) {
            return Ok(Self {
                fate: Fate { outcome: outcome(node)?, gate: None, reason: None },
                result: None,
            });
        }
        let section = syntax::EXPECTATION.read(node)?;
        let outcome = outcome(section.require("outcome")?)?;
        match outcome {
            FateKind::Blocked | FateKind::Pending => {
                section.forbid(&["result"], "is not for a blocked call, which has none")?
            }
            _ => section.forbid(&["gate", "reason"], "needs `outcome: blocked`")?,
        }
        let gate = section.read("gate", |node| word::<Gate>(node, "gate"))?;
        let reason = section.read("reason", |node| word::<Reason>(node, "reason"))?;
        Ok(Self { fate: Fate { outcome, gate, reason }, result: section.get("result").map(Node::to_value) })
    }

    pub(super) fn is_refusal(&self) -> bool {
        self.fate.is_held_back()
    }

    pub(super) fn allows_unknown_action(&self) -> bool {
        self.fate.reason == Some(Reason::UnknownAction)
    }

    /// Says how the call ended differently than expected, if it did. `why` is the guard's own message.
    pub(super) fn mismatch(&self, fate: Fate, why: Option<&str>, result: &Value) -> Option<String> {
        let Fate { outcome, gate, reason } = self.fate;
        if outcome != fate.outcome || gate.or(fate.gate) != fate.gate || reason.or(fate.reason) != fate.reason
        {
            let why = why.map_or(String::new(), |why| format!(": {why}"));
            return Some(format!("expected {}, got {}{why}", in_full(self.fate), in_full(fate)));
        }
        let expected = self.result.as_ref().filter(|expected| !json::equal(expected, result))?;
        let [expected, got] = [expected, result].map(|value| shorten(&value.to_string(), 300).into_owned());
        Some(format!("expected the result {expected}, got {got}"))
    }
}

fn in_full(fate: Fate) -> String {
    fate.gate.map_or_else(|| fate.to_string(), |gate| format!("{fate} at the {gate} gate"))
}

/// Reads a name such as a gate's or a reason's. An error calls it a `what`.
pub(super) fn word<T: FromStr<Err = String>>(node: &Node, what: &str) -> Result<T, Problem> {
    let text = node.text()?;
    text.parse().map_err(|hint| node.at.problem(format!("no {what} named `{text}`")).help(hint))
}
