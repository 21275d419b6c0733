//! A guard of the experiment's own, on loopback, whose `format` gate stands before the model.

use std::time::Duration;

use anyhow::{Context, bail};
use serde::Deserialize;
use serde_json::{Value, json};
use taskgate_core::Enforcement;
use tempfile::TempDir;

use super::conversation::Passage;
use super::endpoint::{Provider, Reply};
use crate::server::GuardServer;
use crate::server::api_client::ApiClient;
use crate::server::guard::Settings;
use crate::store::{DataFolder, Fsync};

const ANY_PORT: &str = "127.0.0.1:0";
/// Above what a reply can take, with every wait and retry.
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

pub(super) struct Guarded<'a> {
    provider: &'a Provider,
    server: GuardServer,
    host: ApiClient,
    _folder: TempDir,
}

#[derive(Deserialize)]
struct Issued {
    id: String,
    token: String,
}

impl<'a> Guarded<'a> {
    pub(super) async fn start(provider: &'a Provider) -> anyhow::Result<Self> {
        let folder = TempDir::with_prefix("taskgate-vpp-").context("the guard needs a temporary folder")?;
        let policy = folder.path().join("policy.yaml");
        std::fs::write(&policy, [POLICY, if provider.key.is_some() { WITH_KEY } else { "" }].concat())?;
        let mut variables = vec![
            ("URL".into(), provider.url.to_string()),
            ("TIMEOUT".into(), format!("{}s", provider.timeout.as_secs())),
        ];
        variables.extend(provider.key.clone().map(|key| ("KEY".into(), key)));
        let settings = Settings {
            policy,
            variables: Some(variables),
            data: DataFolder::new(folder.path().join("data")),
            enforcement: Enforcement::without([]),
            fsync: Fsync::Second,
            segment_size: u64::MAX,
            store: None,
        };
        let server = GuardServer::start(settings, Some(ANY_PORT), ANY_PORT, None).await?;
        let host = ApiClient::new(&server.addresses.control, &server.control_token)?;
        Ok(Self { provider, server, host, _folder: folder })
    }

    /// Each reply has a task of its own, whose outcome says how it fared.
    pub(super) async fn ask(&self, request: &Value, say: &dyn Fn(&str)) -> anyhow::Result<Reply> {
        let task = serde_json::from_value(json!({ "kind": "chat", "ttl_seconds": TASK_SECONDS }))?;
        let Issued { id, token } = serde_json::from_value(self.host.open(&task).await?)?;
        let url = format!("{}/llm/model/v1", self.server.addresses.agent).parse()?;
        // The guard may ask the model twice.
        let door = self.provider.by_way_of(url, Some(&token), self.provider.timeout * 3)?;
        let reply = door.ask(request, say).await?;

        let outcome = self.host.close(&id, None).await?;
        let any = |name| outcome.pointer(&format!("/replies/{name}")).and_then(Value::as_u64) > Some(0);
        let passage = match (any("withheld"), any("kept") || any("kept_after_retry")) {
            (true, false) => Passage::Withheld,
            // Also if a rate limit cut the gate's retry short, and the next request did well at once.
            (false, true) if any("asked_again") => Passage::KeptAfterRetry,
            (false, true) => Passage::Kept,
            _ => bail!("the `format` gate gave no single ruling on the reply"),
        };
        Ok(Reply { gate: Some(passage), ..reply })
    }

    pub(super) async fn stop(self) {
        self.server.stop(Duration::from_secs(5)).await;
    }
}
