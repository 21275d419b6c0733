//! How a command finds the running guard.

use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, bail};

use super::{CONTROL_TOKEN, DEFAULT_DATA};
use crate::api::Api;
use crate::store::{Addresses, Folder};

/// The variables are read here and not by `clap`, so that a typed `--data` beats an inherited address.
#[derive(clap::Args)]
#[command(next_help_heading = "Finding the guard")]
pub(super) struct Location {
    /// The guard's data folder, which has its addresses and control token [env: TASKGATE_DATA] [default: taskgate-data]
    #[arg(long, global = true, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Its control address instead, with the token in TASKGATE_CONTROL_TOKEN [env: TASKGATE_CONTROL]
    #[arg(long, global = true, value_name = "ADDRESS")]
    control: Option<String>,
    /// Its agents' address instead, for `propose` [env: TASKGATE_LISTEN]
    #[arg(long, global = true, value_name = "ADDRESS")]
    listen: Option<String>,
}

impl Location {
    pub(super) fn control(&self) -> anyhow::Result<Api> {
        let address = match self.given(self.control.as_deref(), "TASKGATE_CONTROL") {
            Some(address) => address,
            None => self.addresses("--control")?.control,
        };
        let token = variable(CONTROL_TOKEN).map_or_else(|| self.stored_token(&address), Ok)?;
        Api::new(&address, &token)
    }

    pub(super) fn agent(&self, token: &str) -> anyhow::Result<Api> {
        match self.given(self.listen.as_deref(), "TASKGATE_LISTEN") {
            Some(address) => Api::new(&address, token),
            None => Api::new(&self.addresses("--listen")?.agent, token),
        }
    }

    fn given(&self, flag: Option<&str>, name: &str) -> Option<String> {
        flag.map(str::to_owned).or_else(|| variable(name).filter(|_| self.data.is_none()))
    }

    fn folder(&self) -> Folder {
        let named = self.data.clone().or_else(|| variable("TASKGATE_DATA").map(PathBuf::from));
        Folder::new(named.unwrap_or_else(|| DEFAULT_DATA.into()))
    }

    fn addresses(&self, flag: &str) -> anyhow::Result<Addresses> {
        let folder = self.folder();
        let path = folder.path().display();
        match folder.addresses() {
            Err(error) if error.kind() == ErrorKind::NotFound => bail!(
                "no guard is running on the data folder {path}; start `taskgate serve`, or find it with --data or {flag}"
            ),
            read => read.with_context(|| format!("the guard's addresses in {path} cannot be read")),
        }
    }

    /// A folder's token is sent only to the guard that runs on that folder.
    fn stored_token(&self, address: &str) -> anyhow::Result<String> {
        let folder = self.folder();
        let is_its_guard =
            |own: Addresses| own.control == address || own.control == format!("http://{address}");
        if !folder.addresses().is_ok_and(is_its_guard) {
            bail!("set {CONTROL_TOKEN} to the guard's control token");
        }
        folder.control_token().with_context(|| {
            format!("{CONTROL_TOKEN} is not set, and {} cannot be read", folder.token_path().display())
        })
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
