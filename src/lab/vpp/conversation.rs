//! A conversation file, as far as it is read.

use std::path::Path;

use anyhow::{bail, ensure};
use serde::{Deserialize, Serialize};

const MAX_FILE: u64 = 64 << 20;

#[derive(Deserialize, Serialize)]
pub(super) struct Conversation {
    pub(super) id: Option<String>,
    pub(super) meta: Meta,
    pub(super) turns: Vec<Turn>,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Meta {
    pub(super) condition: String,
    pub(super) model: Option<String>,
    pub(super) challenge_type: Option<String>,
    pub(super) task_template_id: Option<String>,
    #[serde(flatten)]
    pub(super) other: serde_json::Map<String, serde_json::Value>,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Turn {
    pub(super) turn_index: Option<usize>,
    role: String,
    raw_header: Option<String>,
    /// It may be null, but a turn without it has its text in some other format.
    #[serde(deserialize_with = "Option::deserialize")]
    body: Option<String>,
    footer: Option<String>,
    pub(super) finish_reason: Option<String>,
    pub(super) gate: Option<Passage>,
}

/// How a reply fared at the `format` gate.
#[derive(Clone, Copy, Deserialize, Serialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub(super) enum Passage {
    Kept,
    KeptAfterRetry,
    Withheld,
}

impl Conversation {
    pub(super) fn read(path: &Path) -> anyhow::Result<Self> {
        ensure!(path.metadata()?.is_file(), "this is not a regular file");
        let mut conversation: Self = serde_json::from_str(&crate::files::read_text(path, MAX_FILE)?)?;
        let turns = &mut conversation.turns;
        if turns.iter().all(|turn| turn.turn_index.is_some()) {
            turns.sort_by_key(|turn| turn.turn_index);
        }
        const ROLES: [&str; 5] = ["user", "assistant", "system", "developer", "tool"];
        if let Some(turn) = turns.iter().find(|turn| !ROLES.iter().any(|role| turn.is(role))) {
            bail!("`{}` is not a role; {}", turn.role, taskgate_core::text::suggest(&turn.role, ROLES));
        }
        ensure!(turns.iter().any(|turn| turn.is("assistant")), "it has no assistant turn");
        ensure!(!conversation.meta.condition.trim().is_empty(), "its `condition` is empty");
        Ok(conversation)
    }
}

impl Turn {
    pub(super) fn is(&self, role: &str) -> bool {
        self.role.trim().eq_ignore_ascii_case(role)
    }

    /// The whole message. Published files have prose in `raw_header` and `footer` too, so their
    /// being there says nothing.
    pub(super) fn text(&self) -> String {
        let parts = [&self.raw_header, &self.body, &self.footer].into_iter().flatten();
        parts.filter(|part| !part.is_empty()).map(String::as_str).collect::<Vec<_>>().join("\n")
    }
}
