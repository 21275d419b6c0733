//! Sends the experiment's requests through a guard, whose `format` gate checks the model's replies.

use anyhow::{Context, bail};
use serde_json::{Value, json};
use taskgate_core::Enforcement;
use tempfile::TempDir;

use super::conversation::GateResult;
use super::endpoint::{ChatReply, ModelServer};
use crate::lab::guard::LabGuard;
use crate::server::guard::IssuedTask;

/// This is longer than any reply can take, including every wait and retry.
const TASK_SECONDS: u64 = 86_400;

const POLICY: &str = "\
version: 1
limits: { connections: 16 }
tasks:
  chat:
    allow: {}
    reply: { contract: vpp, retries: 1 }
    handoff: The reply was withheld.
upstreams:
  model:
    openai: ${URL}
    timeout: ${TIMEOUT}
";
const WITH_KEY: &str = "    headers: { Authorization: \"Bearer ${KEY}\" }\n";

pub(super) struct GuardedModel<'a> {
    server: &'a ModelServer,
    pub(super) guard: LabGuard,
    _folder: TempDir,
}

impl<'a> GuardedModel<'a> {
    pub(super) async fn start(server: &'a ModelServer) -> anyhow::Result<Self> {
        let folder = TempDir::with_prefix("taskgate-vpp-").context("the guard needs a temporary folder")?;
        let policy = [POLICY, if server.key.is_some() { WITH_KEY } else { "" }].concat();
        let mut variables = vec![
            ("URL".into(), server.url.to_string()),
            ("TIMEOUT".into(), format!("{}s", server.timeout.as_secs())),
        ];
        variables.extend(server.key.clone().map(|key| ("KEY".into(), key)));
        let guard = LabGuard::start(folder.path(), &policy, variables, Enforcement::default()).await?;
        Ok(Self { server, guard, _folder: folder })
    }

    /// Each request gets its own task, whose outcome then shows what the gate did with the reply.
    pub(super) async fn ask(&self, request: &Value, log: &dyn Fn(&str)) -> anyhow::Result<ChatReply> {
        let task = json!({ "kind": "chat", "ttl_seconds": TASK_SECONDS });
        let IssuedTask { id, token, .. } = self.guard.open_task(task).await?;
        let url = format!("{}/llm/model/v1", self.guard.server.addresses.agent).parse()?;
        // The guard may ask the model twice.
        let client = self.server.client_via(url, Some(&token), self.server.timeout * 3)?;
        let reply = client.ask(request, log).await?;

        let outcome = self.guard.control.close(&id, None).await?;
        let any = |name| outcome.pointer(&format!("/replies/{name}")).and_then(Value::as_u64) > Some(0);
        let result = match (any("withheld"), any("kept") || any("kept_after_retry")) {
            (true, false) => GateResult::Withheld,
            // This also covers a retry that a rate limit interrupted, if the next request then succeeded.
            (false, true) if any("asked_again") => GateResult::KeptAfterRetry,
            (false, true) => GateResult::Kept,
            _ => bail!("the `format` gate gave no single ruling on the reply"),
        };
        Ok(ChatReply { gate: Some(result), ..reply })
    }
}
