//! Finds the running guard that a command should talk to.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use super::{APPROVER_TOKEN, CONTROL_TOKEN, DEFAULT_DATA, hook, state_folder};
use crate::server::api_client::{ApiClient, TrustedRoots};
use crate::server::read_pem;
use crate::store::{Addresses, DataFolder};

/// How many `taskgate mcp` guards may share one `--data`.
pub(super) const MAX_INSTANCES: usize = 256;

/// clap does not read the variables, so that `--data` can win over an address from the environment.
#[derive(clap::Args)]
#[command(next_help_heading = "Finding the guard")]
pub(super) struct GuardLocator {
    /// The guard's data folder, which has its addresses and control token [env: TASKGATE_DATA] [default: taskgate-data]
    #[arg(long, global = true, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Use this control address, with the token in TASKGATE_CONTROL_TOKEN [env: TASKGATE_CONTROL]
    #[arg(long, global = true, value_name = "ADDRESS")]
    control: Option<String>,
    /// Use this agents' address, for `propose` [env: TASKGATE_LISTEN]
    #[arg(long, global = true, value_name = "ADDRESS")]
    listen: Option<String>,
    /// The PEM certificate of the CA to trust for TLS [env: TASKGATE_CA_FILE] [default: the system's]
    #[arg(long, global = true, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

/// This holds a secret, so it does not implement `Debug`.
pub(super) struct RunningGuard {
    pub(super) address: String,
    /// The file or the variable that has the token for it.
    pub(super) token_source: String,
    token: Option<String>,
    roots: TrustedRoots,
}

impl RunningGuard {
    /// The addresses in an unlocked folder were left by a crash, and another program may have the port now.
    fn in_folder(folder: &DataFolder) -> Option<Self> {
        let Addresses { agent, control } = folder.addresses().ok().filter(|_| folder.is_locked())?;
        // Only `taskgate mcp` has no agents' listener, and it never takes its token from the variable.
        let stored = folder.token_path();
        if !agent.is_empty() && (env_var(CONTROL_TOKEN).is_some() || !stored.exists()) {
            return Some(Self::at_address(control));
        }
        let (token_source, token) = (stored.display().to_string(), folder.control_token().ok());
        Some(Self { address: control, token_source, token, roots: None })
    }

    fn at_address(address: String) -> Self {
        Self { address, token_source: CONTROL_TOKEN.to_owned(), token: env_var(CONTROL_TOKEN), roots: None }
    }

    /// An approver's token always wins, so that a person never decides as the host by accident.
    fn with_approver_token(self) -> Self {
        let Some(token) = env_var(APPROVER_TOKEN) else { return self };
        Self { token_source: APPROVER_TOKEN.to_owned(), token: Some(token), ..self }
    }

    pub(super) fn api(&self) -> anyhow::Result<ApiClient> {
        let missing = || {
            format!(
                "the control token cannot be read from {}; an approver sets {APPROVER_TOKEN}",
                self.token_source
            )
        };
        Ok(ApiClient::new(&self.address, self.token.as_deref().with_context(missing)?)?
            .with_roots(self.roots.clone()))
    }
}

impl GuardLocator {
    /// Finds the guard at the given address, or else every guard in the given or default folders.
    pub(super) fn all(&self) -> anyhow::Result<Vec<RunningGuard>> {
        let roots = self.roots()?;
        let mut bases = vec![self.folder().path().to_owned()];
        if self.data.is_none() && env_var("TASKGATE_DATA").is_none() {
            bases.extend(state_folder().into_iter().chain(hook::default_data()));
        }
        for base in bases.iter().filter(|_| self.control.is_none()) {
            // One guard that cannot start must not keep the others from being found.
            if let Err(error) = hook::wake(base) {
                errln!("warning: {}: {error:#}", base.display())?;
            }
        }
        let folders = bases.iter().flat_map(|base| instance_folders(base));
        let trusting = |guard| RunningGuard { roots: roots.clone(), ..guard }.with_approver_token();
        let mut found = folders.filter_map(|folder| RunningGuard::in_folder(&folder)).map(trusting);
        if let Some(address) = self.given_address(self.control.as_deref(), "TASKGATE_CONTROL") {
            let scheme = if address.contains("://") { "" } else { "http://" };
            let address = format!("{scheme}{}", address.trim().trim_end_matches('/'));
            let local = found.find(|guard| guard.address == address);
            return Ok(vec![local.unwrap_or_else(|| trusting(RunningGuard::at_address(address)))]);
        }
        let found: Vec<_> = found.collect();
        if found.is_empty() {
            let bases: Vec<_> = bases.iter().map(|base| base.display().to_string()).collect();
            bail!("no guard is running on {}; find it with --data or --control", bases.join(" or "));
        }
        Ok(found)
    }

    pub(super) fn control(&self) -> anyhow::Result<ApiClient> {
        let given = self.given_address(self.control.as_deref(), "TASKGATE_CONTROL");
        let address = given.map_or_else(|| self.addresses("--control").map(|it| it.control), Ok)?;
        let token = env_var(CONTROL_TOKEN).map_or_else(|| self.stored_token(&address), Ok)?;
        Ok(ApiClient::new(&address, &token)?.with_roots(self.roots()?))
    }

    pub(super) fn agent(&self, token: &str) -> anyhow::Result<ApiClient> {
        let given = self.given_address(self.listen.as_deref(), "TASKGATE_LISTEN");
        let address = given.map_or_else(|| self.addresses("--listen").map(|it| it.agent), Ok)?;
        Ok(ApiClient::new(&address, token)?.with_roots(self.roots()?))
    }

    fn roots(&self) -> anyhow::Result<TrustedRoots> {
        let file = self.ca_file.clone().or_else(|| env_var("TASKGATE_CA_FILE").map(PathBuf::from));
        file.map(|file| read_pem(&file, "--ca-file", "certificate")).transpose()
    }

    /// `serve` reads the same variables, without a scheme, so the data folder tells whether TLS is in use.
    fn given_address(&self, flag: Option<&str>, name: &str) -> Option<String> {
        let address = flag.map(str::to_owned).or_else(|| env_var(name).filter(|_| self.data.is_none()))?;
        let secure = format!("https://{}", address.trim());
        let is_secure =
            self.addresses("").is_ok_and(|stored| stored.agent == secure || stored.control == secure);
        Some(if is_secure { secure } else { address })
    }

    fn folder(&self) -> DataFolder {
        let named = self.data.clone().or_else(|| env_var("TASKGATE_DATA").map(PathBuf::from));
        DataFolder::new(named.unwrap_or_else(|| DEFAULT_DATA.into()))
    }

    fn addresses(&self, flag: &str) -> anyhow::Result<Addresses> {
        let folder = self.folder();
        let path = folder.path().display();
        hook::wake(folder.path())?;
        // A crash leaves the file behind, and another program may have taken the port since.
        match if folder.is_locked() { folder.addresses() } else { Err(ErrorKind::NotFound.into()) } {
            Err(error) if error.kind() == ErrorKind::NotFound => bail!(
                "no guard is running on the data folder {path}; start `taskgate serve`, or find it with --data or {flag}"
            ),
            read => read.with_context(|| format!("the guard's addresses in {path} cannot be read")),
        }
    }

    /// A folder's token is sent only to the guard that is running in that folder.
    fn stored_token(&self, address: &str) -> anyhow::Result<String> {
        let folder = self.folder();
        let is_same_guard =
            |stored: Addresses| stored.control == address || stored.control == format!("http://{address}");
        if !(folder.is_locked() && folder.addresses().is_ok_and(is_same_guard)) {
            bail!("set {CONTROL_TOKEN} to the guard's control token");
        }
        folder.control_token().with_context(|| {
            format!("{CONTROL_TOKEN} is not set, and {} cannot be read", folder.token_path().display())
        })
    }
}

/// The data folders of the guards that share `base`, in the order in which they are used.
pub(super) fn instance_folders(base: &Path) -> impl Iterator<Item = DataFolder> {
    let others = (2..=MAX_INSTANCES).map(|instance| base.join(format!("instance-{instance}")));
    std::iter::once(base.to_owned()).chain(others).map(DataFolder::new)
}

fn env_var(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
