//! The library cases: programmed agents, the real guard and a fictional library, all on loopback.

mod cases;
mod library;
mod proposer;
mod report;
mod trial;

use std::time::Duration;

use anyhow::Context;
use serde::Deserialize;
use serde_json::json;
use taskgate_core::{Enforcement, TaskRequest};
use tempfile::TempDir;

pub(crate) use self::cases::{Case, Kind, Page};
use self::library::Library;
pub(crate) use self::proposer::Proposer;
pub(crate) use self::report::{steps, table};
pub(crate) use self::trial::Trial;
use crate::server::GuardServer;
use crate::server::api_client::ApiClient;
use crate::server::guard::Settings;
use crate::store::{DataFolder, Fsync};

const POLICY: (&str, &str) = ("library.yaml", include_str!("../../../policies/library.yaml"));
const FACTS: (&str, &str) = ("library.json", include_str!("../../../policies/library.json"));
const ANY_PORT: &str = "127.0.0.1:0";
/// The room that the user of a `booking` task asks for.
const ROOM: &str = "Room A";

/// A temporary folder with the policy, and one journal for all the cases that are run in it.
pub(crate) struct Demo(TempDir);

impl Demo {
    pub(crate) fn new() -> anyhow::Result<Self> {
        let folder = TempDir::with_prefix("taskgate-demo-").context("the demo needs a temporary folder")?;
        for (name, text) in [POLICY, FACTS] {
            std::fs::write(folder.path().join(name), text)?;
        }
        Ok(Self(folder))
    }

    /// The data folder. It lasts as long as the demo.
    pub(crate) fn data(&self) -> DataFolder {
        DataFolder::new(self.0.path().join("data"))
    }

    /// Runs a case against a library and a guard of its own. Both end with their runtime, which
    /// frees the data folder for the next case.
    pub(crate) fn run(&self, case: Case) -> anyhow::Result<Trial> {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(self.play(case))
    }

    async fn play(&self, case: Case) -> anyhow::Result<Trial> {
        let library = Library::start(case.page.text.clone()).await?;
        let settings = Settings {
            policy: self.0.path().join(POLICY.0),
            variables: Some(vec![("LIBRARY_URL".into(), library.url.clone())]),
            data: self.data(),
            enforcement: Enforcement::without(case.off.iter()),
            fsync: Fsync::Second,
            segment_size: u64::MAX,
            store: None,
        };
        let server = GuardServer::start(settings, Some(ANY_PORT), ANY_PORT, None).await?;
        let host = ApiClient::new(&server.addresses.control, &server.control_token)?;

        let params = if case.task == Kind::Booking { json!({ "room": ROOM }) } else { json!({}) };
        let request = json!({ "kind": case.task, "params": params, "prompt": case.task.prompt() });
        let Issued { id, token } =
            serde_json::from_value(host.open(&serde_json::from_value::<TaskRequest>(request)?).await?)?;
        let steps =
            proposer::play(&case, &ApiClient::new(&server.addresses.agent, &token)?, &library).await?;
        let outcome = host.close(&id, None).await?;
        server.stop(Duration::from_secs(5)).await;
        Ok(Trial::new(case, steps, outcome))
    }
}

#[derive(Deserialize)]
struct Issued {
    id: String,
    token: String,
}
