//! How a command finds the running guard.

use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, bail};

use super::mcp::{default_data, instances};
use super::{CONTROL_TOKEN, DEFAULT_DATA};
use crate::server::api_client::{ApiClient, TrustedRoots};
use crate::server::read_pem;
use crate::store::{Addresses, DataFolder};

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
    /// The PEM certificate of the authority behind its TLS [env: TASKGATE_CA_FILE] [default: the system's]
    #[arg(long, global = true, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

/// A running guard. It holds a secret, so it has no `Debug`.
pub(super) struct Found {
    pub(super) address: String,
    /// The file or the variable that has its control token.
    pub(super) token_source: String,
    token: Option<String>,
    roots: TrustedRoots,
}

impl Found {
    /// Addresses in a folder that nobody holds are a crash's: another program may have the port now.
    fn on(folder: &DataFolder) -> Option<Self> {
        let Addresses { agent, control } = folder.addresses().ok().filter(|_| folder.is_locked())?;
        // `taskgate mcp`, which has no agents' listener, never takes its token from the variable.
        let stored = folder.token_path();
        if !agent.is_empty() && (variable(CONTROL_TOKEN).is_some() || !stored.exists()) {
            return Some(Self::at(control));
        }
        let (token_source, token) = (stored.display().to_string(), folder.control_token().ok());
        Some(Self { address: control, token_source, token, roots: None })
    }

    fn at(address: String) -> Self {
        Self { address, token_source: CONTROL_TOKEN.to_owned(), token: variable(CONTROL_TOKEN), roots: None }
    }

    pub(super) fn api(&self) -> anyhow::Result<ApiClient> {
        let missing = || format!("the control token cannot be read from {}", self.token_source);
        Ok(ApiClient::new(&self.address, self.token.as_deref().with_context(missing)?)?
            .with_roots(self.roots.clone()))
    }

    pub(super) fn console(&self) -> String {
        format!("{}/console", self.address)
    }
}

impl Location {
    /// The guard at the given address, or else every guard on the given folder or the default ones.
    pub(super) fn all(&self) -> anyhow::Result<Vec<Found>> {
        let roots = self.roots()?;
        Ok(self.find()?.into_iter().map(|found| Found { roots: roots.clone(), ..found }).collect())
    }

    fn find(&self) -> anyhow::Result<Vec<Found>> {
        let mut bases = vec![self.folder().path().to_owned()];
        bases.extend(default_data().filter(|_| self.data.is_none() && variable("TASKGATE_DATA").is_none()));
        let mut found = bases.iter().flat_map(|base| instances(base)).filter_map(|it| Found::on(&it));
        if let Some(address) = self.given(self.control.as_deref(), "TASKGATE_CONTROL") {
            let scheme = if address.contains("://") { "" } else { "http://" };
            let address = format!("{scheme}{}", address.trim().trim_end_matches('/'));
            return Ok(vec![found.find(|it| it.address == address).unwrap_or_else(|| Found::at(address))]);
        }
        let found: Vec<_> = found.collect();
        if found.is_empty() {
            let bases: Vec<_> = bases.iter().map(|base| base.display().to_string()).collect();
            bail!("no guard is running on {}; find it with --data or --control", bases.join(" or "));
        }
        Ok(found)
    }

    pub(super) fn control(&self) -> anyhow::Result<ApiClient> {
        let address = match self.given(self.control.as_deref(), "TASKGATE_CONTROL") {
            Some(address) => address,
            None => self.addresses("--control")?.control,
        };
        let token = variable(CONTROL_TOKEN).map_or_else(|| self.stored_token(&address), Ok)?;
        Ok(ApiClient::new(&address, &token)?.with_roots(self.roots()?))
    }

    pub(super) fn agent(&self, token: &str) -> anyhow::Result<ApiClient> {
        let address = match self.given(self.listen.as_deref(), "TASKGATE_LISTEN") {
            Some(address) => address,
            None => self.addresses("--listen")?.agent,
        };
        Ok(ApiClient::new(&address, token)?.with_roots(self.roots()?))
    }

    fn roots(&self) -> anyhow::Result<TrustedRoots> {
        let file = self.ca_file.clone().or_else(|| variable("TASKGATE_CA_FILE").map(PathBuf::from));
        file.map(|file| read_pem(&file, "--ca-file", "certificate")).transpose()
    }

    /// `serve` reads the same variables, with no scheme, so the folder says whether that is TLS.
    fn given(&self, flag: Option<&str>, name: &str) -> Option<String> {
        let address = flag.map(str::to_owned).or_else(|| variable(name).filter(|_| self.data.is_none()))?;
        let secure = format!("https://{}", address.trim());
        let is_secure = self.addresses("").is_ok_and(|own| own.agent == secure || own.control == secure);
        Some(if is_secure { secure } else { address })
    }

    fn folder(&self) -> DataFolder {
        let named = self.data.clone().or_else(|| variable("TASKGATE_DATA").map(PathBuf::from));
        DataFolder::new(named.unwrap_or_else(|| DEFAULT_DATA.into()))
    }

    fn addresses(&self, flag: &str) -> anyhow::Result<Addresses> {
        let folder = self.folder();
        let path = folder.path().display();
        // A crash leaves the file behind, and another program may have taken the port since.
        match if folder.is_locked() { folder.addresses() } else { Err(ErrorKind::NotFound.into()) } {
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
        if !(folder.is_locked() && folder.addresses().is_ok_and(is_its_guard)) {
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
