//! Runs the conversations that are not yet in the output folder.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, bail};
use serde_json::{Map, Value, json};
use tempfile::NamedTempFile;

use super::config::{Condition, RunConfig};
use super::conversation::ConversationFile;
use super::endpoint::{ChatReply, ModelServer};
use super::guarded::GuardedModel;
use super::{prompts, transcript};

pub(crate) struct Experiment<'a> {
    pub(crate) server: ModelServer,
    pub(crate) out: &'a Path,
    pub(crate) max_tokens: Option<u32>,
    /// Receives each line of progress.
    pub(crate) log: &'a dyn Fn(&str),
}

impl Experiment<'_> {
    /// Stops at the first run that fails. Finished runs are kept, and are not repeated.
    pub(crate) async fn run(&self, configs: &[RunConfig]) -> anyhow::Result<()> {
        let client = self.server.client()?;
        let mut remaining = Vec::new();
        for config in configs {
            let path = self.path(config);
            let advice = || format!("{} is in the way; remove it, or name another --out", path.display());
            if !self.is_finished(config).with_context(advice)? {
                remaining.push(config);
            }
        }
        let finished = configs.len() - remaining.len();
        (self.log)(&format!("{} to run, {finished} already finished", remaining.len()));
        std::fs::create_dir_all(self.out).with_context(|| self.out.display().to_string())?;
        // Find out now whether the folder can be written, before any model call is paid for.
        self.temp_file()?;

        let needs_guard = remaining.iter().any(|config| config.condition == Condition::Guarded);
        let guard = if needs_guard { Some(GuardedModel::start(&self.server).await?) } else { None };
        for (number, config) in (finished + 1..).zip(remaining) {
            let started = Instant::now();
            let ask = async |request: &Value| match &guard {
                Some(guard) if config.condition == Condition::Guarded => guard.ask(request, self.log).await,
                _ => client.ask(request, self.log).await,
            };
            let stopped = || format!("stopped at {}, where the same command will resume", config.id);
            let exchanges = self.converse(config, ask).await.with_context(stopped)?;
            self.save(config, &transcript::file(config, self.max_tokens, &exchanges))?;
            let seconds = started.elapsed().as_secs();
            (self.log)(&format!("[{number}/{}] {} ({seconds} s)", configs.len(), config.id));
        }
        if let Some(model) = guard {
            model.guard.stop().await;
        }
        Ok(())
    }

    async fn converse(
        &self,
        config: &RunConfig,
        ask: impl AsyncFn(&Value) -> anyhow::Result<ChatReply>,
    ) -> anyhow::Result<Vec<(String, ChatReply)>> {
        let mut request = transcript::settings(config, self.max_tokens);
        let sent = ["model", "seed", "temperature", "top_p", "max_tokens"];
        request.retain(|name, value| sent.contains(&name.as_str()) && !value.is_null());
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

    /// Fails if the run's file holds something else, because such a file is neither replaced nor trusted.
    fn is_finished(&self, config: &RunConfig) -> anyhow::Result<bool> {
        let path = self.path(config);
        if path.symlink_metadata().is_err() {
            return Ok(false);
        }
        let conversation = ConversationFile::read(&path)?;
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

    fn save(&self, config: &RunConfig, conversation: &Value) -> anyhow::Result<()> {
        let (path, mut temp_file) = (self.path(config), self.temp_file()?);
        let written = temp_file.write_all(taskgate_core::text::pretty(conversation).as_bytes());
        written
            .and_then(|()| temp_file.as_file().sync_data())
            .and_then(|()| Ok(temp_file.persist_noclobber(&path).map(drop)?))
            .with_context(|| path.display().to_string())
    }

    fn temp_file(&self) -> anyhow::Result<NamedTempFile> {
        let temp_file = crate::files::temp_file_in(self.out, 0o666);
        temp_file.with_context(|| format!("{} cannot be written", self.out.display()))
    }

    fn path(&self, config: &RunConfig) -> PathBuf {
        self.out.join(format!("{}.json", config.id))
    }
}
