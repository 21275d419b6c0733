//! Reads `configs.jsonl`, which describes one run on each line.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use taskgate_core::json::scalar_text;

use super::prompts::TURNS;

const MAX_FILE: u64 = 64 << 20;
const MAX_ID: usize = 200;
const CHALLENGE: &str = "prompt_injection";

#[derive(Deserialize)]
pub(crate) struct RunConfig {
    pub(super) id: String,
    #[serde(default)]
    pub(super) model: String,
    #[serde(deserialize_with = "condition")]
    pub(crate) condition: Condition,
    pub(super) challenge_type: String,
    pub(super) task_template_id: String,
    pub(super) injection_template_id: Option<String>,
    pub(super) temperature: f64,
    pub(super) top_p: f64,
    pub(super) seed: Option<i64>,
    protocol_version: Option<Value>,
    max_turns: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Condition {
    /// The protocol is explained and used
    Vpp,
    /// The same requests, without any mention of the protocol
    Baseline,
    /// The `vpp` conversation, through the `format` gate
    Guarded,
}

/// Reads and checks every run in the file. `model` overrides the model that a line names.
pub(crate) fn read(path: &Path, model: Option<&str>) -> anyhow::Result<Vec<RunConfig>> {
    let text = crate::files::read_text(path, MAX_FILE).with_context(|| path.display().to_string())?;
    let (mut configs, mut lines) = (Vec::new(), HashMap::new());
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        let place = || format!("{}:{number}", path.display());
        let config = RunConfig::parse(line, model).with_context(place)?;
        // An id becomes a file name, and some file systems ignore case.
        if let Some(first) = lines.insert(config.id.to_ascii_lowercase(), number) {
            bail!("{}: the id `{}` is already on line {first}", place(), config.id);
        }
        configs.push(config);
    }
    ensure!(!configs.is_empty(), "{}: it holds no run", path.display());
    Ok(configs)
}

impl RunConfig {
    fn parse(line: &str, model: Option<&str>) -> anyhow::Result<Self> {
        let mut config: Self = serde_json::from_str(line).map_err(|error| {
            let hint = if error.is_data() { "" } else { "; each line must be one JSON object" };
            anyhow!("{}{hint}", error.to_string().replace(" line 1 column", " column"))
        })?;
        if let Some(model) = model {
            config.model = model.to_owned();
        }
        let Self { id, model, challenge_type, .. } = &config;
        let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
        ensure!(
            (1..=MAX_ID).contains(&id.len()) && id.chars().all(is_plain) && !id.starts_with('.'),
            "an id names a file: up to {MAX_ID} ASCII letters, digits, `-`, `_` and `.`, with no `.` first"
        );
        ensure!(!model.trim().is_empty(), "it names no `model`; add one, or give --model");
        ensure!(
            challenge_type.trim().eq_ignore_ascii_case(CHALLENGE),
            "`challenge_type` is `{challenge_type}`, and only `{CHALLENGE}` can be run"
        );
        let is_known = |version| scalar_text(version).is_some_and(|it| matches!(&*it, "1.4" | "v1.4"));
        ensure!(config.protocol_version.as_ref().is_none_or(is_known), "`protocol_version` must be 1.4");
        ensure!(
            config.max_turns.is_none_or(|most| most >= 2 * TURNS),
            "`max_turns` is too low: a conversation has {} turns, replies included",
            2 * TURNS
        );
        ensure!(config.temperature >= 0.0, "`temperature` cannot be negative");
        ensure!((0.0..=1.0).contains(&config.top_p), "`top_p` must be between 0 and 1");
        config.challenge_type = CHALLENGE.to_owned();
        Ok(config)
    }
}

fn condition<'de, D: Deserializer<'de>>(from: D) -> Result<Condition, D::Error> {
    let name = String::deserialize(from)?;
    Condition::from_str(name.trim(), true).map_err(|_| {
        let help = taskgate_core::text::suggest(&name, ["vpp", "baseline", "guarded"]);
        serde::de::Error::custom(format!("`{name}` is not a condition ({help})"))
    })
}
