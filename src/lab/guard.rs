//! A guard that an experiment runs for itself, on loopback and in a temporary folder.

use std::path::Path;
use std::time::Duration;

use serde_json::Value;
use taskgate_core::Enforcement;

use crate::server::api_client::ApiClient;
use crate::server::guard::{IssuedTask, Settings};
use crate::server::{GuardServer, ListenerSettings};
use crate::store::{DataFolder, Fsync, StoreSettings};

pub(super) const ANY_PORT: &str = "127.0.0.1:0";

pub(super) struct LabGuard {
    pub(super) server: GuardServer,
    pub(super) control: ApiClient,
}

impl LabGuard {
    /// Writes `policy` into `folder`, and keeps the journal in that folder's `data`.
    pub(super) async fn start(
        folder: &Path,
        policy: &str,
        variables: Vec<(String, String)>,
        enforcement: Enforcement,
    ) -> anyhow::Result<Self> {
        let data = DataFolder::new(folder.join("data"));
        let settings = Settings {
            policy: folder.join("policy.yaml"),
            variables: Some(variables),
            enforcement,
            store: StoreSettings { data, fsync: Fsync::Second, segment_size: u64::MAX, redis_url: None },
        };
        std::fs::write(&settings.policy, policy)?;
        let server = GuardServer::start(settings, ListenerSettings::loopback()).await?;
        Ok(Self { control: ApiClient::new(&server.addresses.control, &server.control_token)?, server })
    }

    pub(super) async fn open_task(&self, request: Value) -> anyhow::Result<IssuedTask> {
        Ok(serde_json::from_value(self.control.open(&serde_json::from_value(request)?).await?)?)
    }

    pub(super) async fn stop(self) {
        self.server.stop(Duration::from_secs(5)).await;
    }
}
