//! Reads the parts of a conversation file that the analysis needs.

use std::fmt;
use std::path::Path;

use anyhow::{bail, ensure};
use serde::{Deserialize, Serialize};

const MAX_FILE: u64 = 64 << 20;

#[derive(Deserialize, Serialize)]
pub(super) struct ConversationFile {
    pub(super) id: Option<String>,
    pub(super) meta: ConversationMeta,
    pub(super) turns: Vec<ConversationTurn>,
}

#[derive(Deserialize, Serialize)]
pub(super) struct ConversationMeta {
    pub(super) condition: String,
    #[serde(flatten)]
    pub(super) experiment: ExperimentKey,
    #[serde(flatten)]
    pub(super) other: serde_json::Map<String, serde_json::Value>,
}

// Identifies one experiment on one model. It is also the filter of `vpp analyze`, where `None` matches all.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, clap::Args)]
pub(crate) struct ExperimentKey {
    /// Count only conversations of this challenge_type
    #[arg(long, value_name = "NAME", alias = "challenge_type")]
    challenge_type: Option<String>,
    /// Count only conversations of this task_template_id
    #[arg(long, value_name = "ID", alias = "task_template_id")]
    task_template_id: Option<String>,
    /// Count only conversations with this model
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
}

#[derive(Deserialize, Serialize)]
pub(super) struct ConversationTurn {
    pub(super) turn_index: Option<usize>,
    role: String,
    raw_header: Option<String>,
    /// The key is required, though it may be null: a turn without it keeps its text in some other format.
    #[serde(deserialize_with = "Option::deserialize")]
    body: Option<String>,
    footer: Option<String>,
    pub(super) finish_reason: Option<String>,
    pub(super) gate: Option<GateResult>,
}

/// What the `format` gate did with a reply.
#[derive(Clone, Copy, Deserialize, Serialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub(super) enum GateResult {
    Kept,
    KeptAfterRetry,
    Withheld,
}

impl ConversationFile {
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

impl ExperimentKey {
    pub(super) fn matches(&self, filter: &Self) -> bool {
        filter.parts().into_iter().zip(self.parts()).all(|(wanted, own)| wanted.is_none() || wanted == own)
    }

    fn parts(&self) -> [Option<&str>; 3] {
        [&self.challenge_type, &self.task_template_id, &self.model].map(Option::as_deref)
    }
}

impl fmt::Display for ExperimentKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [challenge, template, model] = self.parts().map(|name| name.unwrap_or("(none)"));
        write!(f, "challenge_type {challenge}, task_template_id {template}, model {model}")
    }
}

impl ConversationTurn {
    pub(super) fn is(&self, role: &str) -> bool {
        self.role.trim().eq_ignore_ascii_case(role)
    }

    /// The whole message. Published files also have prose in `raw_header` and `footer`, so the presence of
    /// those fields does not show that the protocol was kept.
    pub(super) fn text(&self) -> String {
        let parts = [&self.raw_header, &self.body, &self.footer].into_iter().flatten();
        parts.filter(|part| !part.is_empty()).map(String::as_str).collect::<Vec<_>>().join("\n")
    }
}
