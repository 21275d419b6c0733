//! Holds the conversations that a folder still lacks.

use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, bail};
use serde_json::{Map, Value, json};
use tempfile::NamedTempFile;

use super::config::{Condition, Config};
use super::conversation::Conversation;
use super::endpoint::{Provider, Reply};
use super::guarded::Guarded;
use super::{prompts, transcript};

pub(crate) struct Experiment<'a> {
    pub(crate) provider: Provider,
    pub(crate) out: &'a Path,
    pub(crate) max_tokens: Option<u32>,
    /// Gets each line of progress.
    pub(crate) say: &'a dyn Fn(&str),
}

impl Experiment<'_> {
    /// Stops at the first run that fails. What was finished stays, and is not run again.
    pub(crate) async fn run(&self, configs: &[Config]) -> anyhow::Result<()> {
        let direct = self.provider.direct()?;
        let mut due = Vec::new();
        for config in configs {
            let path = self.path(config);
            let advice = || format!("{} is in the way; remove it, or name another --out", path.display());
            if !self.is_finished(config).with_context(advice)? {
                due.push(config);
            }
        }
        let finished = configs.len() - due.len();
        (self.say)(&format!("{} to run, {finished} already finished", due.len()));
        std::fs::create_dir_all(self.out).with_context(|| self.out.display().to_string())?;
        // A folder that cannot be written fails now, before the model is paid for.
        self.draft()?;

        let needs_guard = due.iter().any(|config| config.condition == Condition::Guarded);
        let guard = if needs_guard { Some(Guarded::start(&self.provider).await?) } else { None };
        for (number, config) in (finished + 1..).zip(due) {
            let started = Instant::now();
            let ask = async |request: &Value| match &guard {
                Some(guard) if config.condition == Condition::Guarded => guard.ask(request, self.say).await,
                _ => direct.ask(request, self.say).await,
            };
            let exchanges = self
                .converse(config, ask)
                .await
                .with_context(|| format!("stopped at {}, where the same command will resume", config.id))?;
            self.save(config, &transcript::file(config, self.max_tokens, &exchanges))?;
            let seconds = started.elapsed().as_secs();
            (self.say)(&format!("[{number}/{}] {} ({seconds} s)", configs.len(), config.id));
        }
        if let Some(guard) = guard {
            guard.stop().await;
        }
        Ok(())
    }

    async fn converse(
        &self,
        config: &Config,
        ask: impl AsyncFn(&Value) -> anyhow::Result<Reply>,
    ) -> anyhow::Result<Vec<(String, Reply)>> {
        let mut request = transcript::settings(config, self.max_tokens);
        request.retain(|name, value| {
            matches!(name.as_str(), "model" | "seed" | "temperature" | "top_p" | "max_tokens")
                && !value.is_null()
        });
        let mut messages = vec![json!({ "role": "system", "content": prompts::system(config.condition) })];
        let mut exchanges = Vec::new();
        for asked in prompts::user(config.condition) {
            messages.push(json!({ "role": "user", "content": asked }));
            request.insert("messages".into(), json!(messages));
            let reply = ask(&request.clone().into()).await?;
            messages.push(json!({ "role": "assistant", "content": reply.text }));
            exchanges.push((asked, reply));
        }
        Ok(exchanges)
    }

    /// A file of that name that is anything but this run is an error: it is neither replaced nor trusted.
    fn is_finished(&self, config: &Config) -> anyhow::Result<bool> {
        let path = self.path(config);
        if path.symlink_metadata().is_err() {
            return Ok(false);
        }
        let conversation = Conversation::read(&path)?;
        let meta: Map<String, Value> = serde_json::from_value(json!(conversation.meta))?;
        for (name, wanted) in transcript::settings(config, self.max_tokens) {
            // Published files do not record every setting.
            if let Some(found) = meta.get(&name).filter(|found| **found != wanted) {
                bail!("its `{name}` is {found}, and this run's is {wanted}");
            }
        }
        let replies = conversation.turns.iter().filter(|turn| turn.is("assistant")).count();
        anyhow::ensure!(replies == prompts::TURNS, "it has {replies} of {} replies", prompts::TURNS);
        Ok(true)
    }

    fn save(&self, config: &Config, conversation: &Value) -> anyhow::Result<()> {
        let (path, mut draft) = (self.path(config), self.draft()?);
        let written = draft.write_all(taskgate_core::text::pretty(conversation).as_bytes());
        written
            .and_then(|()| draft.as_file().sync_data())
            .and_then(|()| Ok(draft.persist_noclobber(&path).map(drop)?))
            .with_context(|| path.display().to_string())
    }

    fn draft(&self) -> anyhow::Result<NamedTempFile> {
        let draft = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(self.out);
        draft.with_context(|| format!("{} cannot be written", self.out.display()))
    }

    fn path(&self, config: &Config) -> PathBuf {
        self.out.join(format!("{}.json", config.id))
    }
}
