//! `taskgate login`.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::json;
use taskgate_core::policy::ToolLists;
use taskgate_core::text::{suggest, visible};
use tokio::sync::mpsc;
use url::Url;

use crate::upstream::block_on;
use crate::upstream::config::{
    HttpEndpoint, McpEndpoint, OAuthSettings, PolicyFile, Secrets, UpstreamConfig, http_url, loopback_url,
};
use crate::upstream::oauth::{LoginFile, PendingLogin};

const MAX_WAIT: Duration = Duration::from_secs(15 * 60);
/// This variable has no flag, because a command line is visible in the process list.
const CLIENT_SECRET: &str = "TASKGATE_CLIENT_SECRET";

#[derive(clap::Args)]
#[command(
    after_help = "Logins are kept in $TASKGATE_LOGINS, or else in taskgate-logins in $XDG_STATE_HOME or \
    ~/.local/state. Flags take the place of the policy's `oauth` settings."
)]
pub(super) struct Args {
    /// The name of an MCP upstream in the policy, or the URL of an MCP server
    upstream: String,
    /// The policy file
    #[arg(long, env = "TASKGATE_POLICY", value_name = "FILE", default_value = "taskgate.yaml")]
    policy: PathBuf,
    /// Only print the page's address, to open it on any machine
    #[arg(long)]
    no_browser: bool,
    /// A scope to ask for; may be repeated [default: those that the server names]
    #[arg(long = "scope", value_name = "SCOPE")]
    scopes: Vec<String>,
    /// A client that was registered by hand; give its secret, if it has one, in $TASKGATE_CLIENT_SECRET
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// The authorization server [default: the one that the MCP server names]
    #[arg(long, value_name = "URL")]
    issuer: Option<Url>,
    /// The loopback URL that the client was registered with [default: a free port]
    #[arg(long, value_name = "URL", value_parser = loopback_url)]
    redirect_uri: Option<Url>,
    /// Delete the stored login instead
    #[arg(long)]
    forget: bool,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    super::terminal::show_log(true);
    let (name, endpoint, settings) = args.upstream()?;
    if args.forget {
        let file =
            LoginFile::of(&endpoint.url, settings.account.as_deref()).filter(|file| file.path.exists());
        block_on(file.context("there is no such login")?.remove())?;
        return Ok(outln!("The login is deleted. A running guard stops using it at its next reload.")?);
    }
    let settings = args.applied_to(settings)?;
    // The messages quote what servers have sent, which must stay on one line.
    block_on(log_in(&name, &endpoint, &settings, !args.no_browser))
        .map_err(|error| anyhow!("{}", visible(&format!("{error:#}"))))
}

/// A warning for each upstream that requires a login and has none.
pub(super) fn missing(file: &PolicyFile, path: &Path) -> Vec<String> {
    let warning = |(name, config): (&String, &UpstreamConfig)| {
        let UpstreamConfig::Mcp(McpEndpoint::Url(endpoint, Some(oauth))) = config else { return None };
        let exists =
            || LoginFile::of(&endpoint.url, oauth.account.as_deref()).is_some_and(|it| it.path.exists());
        let command = format!("taskgate login {name} --policy {}", path.display());
        (oauth.is_required && !oauth.is_service && !exists())
            .then(|| format!("the upstream `{name}` has no login; run `{command}`"))
    };
    file.upstreams.iter().filter_map(warning).collect()
}

impl Args {
    fn upstream(&self) -> anyhow::Result<(String, HttpEndpoint, OAuthSettings)> {
        let (name, mut file) = if http_url(&self.upstream).is_some() {
            let upstreams = json!({ "server": { "mcp": "${URL}" } });
            let text = json!({ "version": 1, "upstreams": upstreams, "tasks": { "none": { "allow": {} } } })
                .to_string();
            let secrets = Secrets::Given(&[("URL".to_owned(), self.upstream.clone())]);
            let file = PolicyFile::parse(&text, "URL".as_ref(), secrets, &ToolLists::default());
            ("server", file.ok().context("the URL cannot have credentials or a fragment")?)
        } else {
            (
                &*self.upstream,
                PolicyFile::load_against(&self.policy, Secrets::Environment, &ToolLists::default())?,
            )
        };
        match file.upstreams.swap_remove(name) {
            Some(UpstreamConfig::Mcp(McpEndpoint::Url(endpoint, Some(settings)))) => {
                ensure!(!settings.is_service, "`{name}` uses client credentials, so it needs no login");
                Ok((name.to_owned(), endpoint, *settings))
            }
            Some(UpstreamConfig::Mcp(McpEndpoint::Url(_, None))) => {
                bail!(
                    "`{name}` has `headers` or a certificate, so it uses a login only if you add `oauth: {{}}` to it"
                )
            }
            Some(_) => bail!("`{name}` is not an MCP server with a URL"),
            None => bail!(
                "the policy has no upstream `{name}`; {}",
                suggest(name, file.upstreams.keys().map(String::as_str))
            ),
        }
    }

    fn applied_to(&self, mut settings: OAuthSettings) -> anyhow::Result<OAuthSettings> {
        if self.client_id.is_some() {
            settings.client_id.clone_from(&self.client_id);
            settings.client_secret = std::env::var(CLIENT_SECRET).ok().filter(|secret| !secret.is_empty());
        }
        settings.issuer = self.issuer.clone().or(settings.issuer);
        settings.redirect_uri = self.redirect_uri.clone().or(settings.redirect_uri);
        settings.scopes = Some(self.scopes.clone()).filter(|scopes| !scopes.is_empty()).or(settings.scopes);
        let why = "a client's secret needs --issuer, so that no other server can ask for it";
        ensure!(settings.client_secret.is_none() || settings.issuer.is_some(), why);
        Ok(settings)
    }
}

async fn log_in(
    name: &str,
    endpoint: &HttpEndpoint,
    settings: &OAuthSettings,
    opens_browser: bool,
) -> anyhow::Result<()> {
    let login = PendingLogin::start(name, endpoint, settings).await?;
    outln!("Open this page to log in:")?;
    outln!("  {}", login.page)?;
    outln!(
        "A browser on another machine ends at a page that does not load. Paste that page's address here."
    )?;
    if opens_browser {
        open_browser(&login.page);
    }
    let answer = tokio::select! {
        answer = login.wait_for_browser() => answer?,
        Some(answer) = wait_for_pasted_answer(&login) => answer,
        () = tokio::time::sleep(MAX_WAIT) => bail!("nobody logged in within {} minutes", MAX_WAIT.as_secs() / 60),
    };
    let can_be_renewed = login.finish(&answer).await?;
    outln!("Logged in. The login is kept in {}.", login.file.path.display())?;
    if !can_be_renewed {
        outln!("The server gave no refresh token, so you will have to log in again when this one expires.")?;
    }
    Ok(())
}

/// Returns `None` at the end of the input.
async fn wait_for_pasted_answer(login: &PendingLogin) -> Option<Url> {
    let (sender, mut lines) = mpsc::channel(1);
    // The runtime would wait at its end for a read of its own, so this has a plain thread.
    std::thread::spawn(move || {
        io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.blocking_send(line))
    });
    loop {
        match Url::parse(lines.recv().await?.trim()) {
            Ok(url) if login.is_answered_by(&url) => return Some(url),
            _ => errln!(
                "That is not the address at which this login ends. Paste all of it, from `http://` on."
            )
            .ok()?,
        }
    }
}

/// The address has been printed, so a failure here does not matter.
fn open_browser(page: &Url) {
    let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let program = std::env::var_os("BROWSER").filter(|it| !it.is_empty()).unwrap_or_else(|| usual.into());
    let _ = Command::new(program)
        .arg(page.as_str())
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
}
