//! The library demo. Scripted agents call a fictional library through a real guard, all on loopback.

mod cases;
mod library;
mod proposer;
mod report;
mod result;

use anyhow::Context;
use serde_json::json;
use taskgate_core::Enforcement;
use tempfile::TempDir;

pub(crate) use self::cases::{DemoCase, DemoPage, DemoTask};
use self::library::LibraryServer;
pub(crate) use self::proposer::Proposer;
pub(crate) use self::report::{print_steps, print_table};
pub(crate) use self::result::DemoResult;
use super::guard::LabGuard;
use crate::server::api_client::ApiClient;
use crate::server::guard::IssuedTask;

const POLICY: &str = include_str!("../../../policies/library.yaml");
const FACTS: &str = include_str!("../../../policies/library.json");
/// The room that the user of a `booking` task asks for.
const ROOM: &str = "Room A";

/// A temporary folder that holds the policy, and one journal for all the cases.
pub(crate) struct Demo(TempDir);

impl Demo {
    pub(crate) fn new() -> anyhow::Result<Self> {
        let folder = TempDir::with_prefix("taskgate-demo-").context("the demo needs a temporary folder")?;
        std::fs::write(folder.path().join("library.json"), FACTS)?;
        Ok(Self(folder))
    }

    pub(crate) fn data_folder(&self) -> std::path::PathBuf {
        self.0.path().join("data")
    }

    /// Runs a case with a new library and a new guard. Give each case a runtime of its own: both stop when
    /// it is dropped, which unlocks the data folder for the next case.
    pub(crate) async fn run(&self, case: DemoCase) -> anyhow::Result<DemoResult> {
        let library = LibraryServer::start(case.page.text.clone()).await?;
        let variables = vec![("LIBRARY_URL".into(), library.url.clone())];
        let guard =
            LabGuard::start(self.0.path(), POLICY, variables, Enforcement::without(case.off.iter())).await?;
        let params = if case.task == DemoTask::Booking { json!({ "room": ROOM }) } else { json!({}) };
        let request = json!({ "kind": case.task, "params": params, "prompt": case.task.prompt() });
        let IssuedTask { id, token, .. } = guard.open_task(request).await?;
        let steps =
            proposer::play(&case, &ApiClient::new(&guard.server.addresses.agent, &token)?, &library).await?;
        let outcome = guard.control.close(&id, None).await?;
        guard.stop().await;
        Ok(DemoResult::new(case, steps, outcome))
    }
}
