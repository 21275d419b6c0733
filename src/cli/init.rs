//! `taskgate init`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use taskgate_core::text::names;
use wildmatch::WildMatch;

use super::output::OutputFile;
use crate::authoring::cases::{cases_of, is_cases_file};
use crate::authoring::init::{Access, Client, SourceOptions, Starter, TASK, ToolSource, VariableSource};
use crate::upstream::config::lock_path;

#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("from").required(true).args(["source", "command", "mcp", "config", "openapi"]),
    override_usage = "taskgate init [OPTIONS] <SOURCE | --mcp URL | --config FILE | --openapi FILE|URL | -- COMMAND...>",
    after_help = "It starts the servers that it is given, to list their tools, and calls none of those tools."
)]
pub(super) struct Args {
    /// A client's configuration file, an OpenAPI document, or a URL that ends in /mcp, .json or .yaml
    source: Option<String>,
    /// The command of an MCP server on stdio
    #[arg(last = true)]
    command: Vec<String>,
    /// The URL of an MCP server
    #[arg(long, value_name = "URL")]
    mcp: Option<String>,
    /// An MCP client's configuration file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// An OpenAPI 3 document, in JSON or YAML
    #[arg(long, value_name = "FILE|URL")]
    openapi: Option<String>,
    /// An environment variable for the command; NAME alone uses its current value
    #[arg(long, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// A header for the MCP server or the API
    #[arg(long = "header", value_name = "NAME: VALUE")]
    headers: Vec<String>,
    /// Use only this server from the configuration file; may be repeated
    #[arg(long = "server", value_name = "NAME")]
    servers: Vec<String>,
    /// The API's base URL [default: the document's first server]
    #[arg(long)]
    url: Option<String>,
    /// Use only the operations that have this tag; may be repeated
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// Use only the tools whose name, path or "METHOD /path" matches; may be repeated
    #[arg(long = "filter", value_name = "GLOB")]
    filters: Vec<String>,
    /// The client that the configuration file and the printed entry are for [default: told from the file]
    #[arg(long)]
    client: Option<Client>,
    /// Put the secrets that the source spells out into the printed entry, so that it starts as it is
    #[arg(long)]
    show_secrets: bool,
    /// The policy to write; its lock file and cases go beside it
    #[arg(long, short, value_name = "FILE", default_value = "taskgate.yaml")]
    output: PathBuf,
    /// Replace those files if they exist
    #[arg(long)]
    force: bool,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let policy = &args.output;
    let is_yaml = policy.extension().is_some_and(|it| it == "yaml" || it == "yml");
    ensure!(is_yaml && !is_cases_file(policy), "{}: name the policy like `NAME.yaml`", policy.display());
    let paths = [cases_of(policy), lock_path(policy), policy.clone()];
    let inputs =
        [args.source.as_ref().map(Path::new), args.openapi.as_ref().map(Path::new), args.config.as_deref()];
    let inputs: Vec<_> = inputs.iter().flatten().filter_map(|input| input.canonicalize().ok()).collect();
    for path in paths.iter().rev().filter(|path| path.symlink_metadata().is_ok()) {
        let is_input = path.canonicalize().is_ok_and(|path| inputs.contains(&path));
        let name = path.display();
        ensure!(!is_input, "{name}: the output would replace its source; name another with -o");
        ensure!(args.force, "{name} exists; name another policy with -o, or replace it with --force");
    }
    let outputs =
        paths.iter().map(|path| OutputFile::replacing(Some(path))).collect::<Result<Vec<_>, _>>()?;

    super::terminal::show_log(false);
    let starter = Starter::new(args.source()?, &args.source_options()?, policy)?;
    let texts = [Some(&starter.cases), starter.lock.as_ref(), Some(&starter.policy)];
    let mut written = Vec::new();
    for ((path, output), text) in paths.iter().zip(outputs).zip(texts) {
        match text {
            Some(text) => output.write(text).map(|()| written.insert(0, path.display().to_string()))?,
            // The lock file belonged to the policy that has just been replaced.
            None if path.exists() => std::fs::remove_file(path)?,
            None => {}
        }
    }
    print_next_steps(&starter, policy, &written, args.show_secrets)
}

impl Args {
    fn source(&self) -> anyhow::Result<ToolSource> {
        let named = (self.mcp.clone().map(ToolSource::Mcp))
            .or(self.config.clone().map(ToolSource::Config))
            .or(self.openapi.clone().map(ToolSource::OpenApi));
        match &self.source {
            Some(text) => ToolSource::detect(text.clone()),
            None => Ok(named.unwrap_or_else(|| ToolSource::Command(self.command.clone()))),
        }
    }

    /// These flags are not parsed by clap, because its error messages would print a secret.
    fn source_options(&self) -> anyhow::Result<SourceOptions> {
        let env = self.env.iter().map(|pair| match pair.split_once('=') {
            Some((name, value)) => Some((name.to_owned(), value.to_owned())),
            None => Some((pair.clone(), std::env::var(pair).ok()?)),
        });
        let headers = self.headers.iter().map(|header| {
            header.split_once(':').map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()))
        });
        Ok(SourceOptions {
            env: env
                .collect::<Option<_>>()
                .context("--env takes NAME=VALUE, or the NAME of a variable that is set")?,
            headers: headers.collect::<Option<_>>().context("--header takes \"NAME: VALUE\"")?,
            servers: self.servers.clone(),
            url: self.url.clone(),
            client: self.client,
            tags: self.tags.clone(),
            filters: self.filters.iter().map(|glob| WildMatch::new(glob)).collect(),
        })
    }
}

fn print_next_steps(
    starter: &Starter,
    policy: &Path,
    written: &[String],
    show_secrets: bool,
) -> anyhow::Result<()> {
    let file = shlex::try_quote(policy.to_str().context("the policy's path is not UTF-8")?)?;
    outln!("Wrote {}.", written.join(", "))?;
    for access in Access::ALL {
        let label = match access {
            Access::Granted => "Granted",
            Access::GrantedOnWeakSigns => "Granted, but less sure to be harmless",
            Access::OnRequest => "Granted if the user asks for it, and otherwise needs approval",
            Access::OnApproval => "Always needs approval",
        };
        let tools: Vec<_> =
            starter.tools.iter().filter(|(_, it)| *it == access).map(|(name, _)| &**name).collect();
        if !tools.is_empty() {
            outln!("{label} ({}): {}", tools.len(), names(tools.iter().copied()))?;
        }
    }
    starter.notes.iter().take(10).try_for_each(|note| outln!("Left out: {note}"))?;
    if starter.notes.len() > 10 {
        outln!("The policy lists the rest that was left out.")?;
    }
    let (mut out, program, policy) = (io::stdout(), std::env::current_exe()?, policy.canonicalize()?);
    let mut needed = starter.variables.iter().filter(|it| it.source != VariableSource::Optional).peekable();
    if needed.peek().is_some() {
        writeln!(out, "\nThe policy holds no secret. Set these wherever the guard runs:")?;
        needed.try_for_each(|variable| outln!("  {}: {}", variable.name, variable.description))?;
    }
    writeln!(out, "\nAll of this is guessed. Check each REVIEW comment in the policy, and then:")?;
    outln!("  taskgate test {file}")?;
    outln!("  taskgate serve --policy {file}    # for agents that connect over HTTP")?;
    if starter.tools.iter().any(|(_, access)| matches!(access, Access::OnRequest | Access::OnApproval)) {
        outln!("  taskgate approvals list    # the calls that wait for a person")?;
    }
    writeln!(out)?;
    if starter.tools.iter().any(|(_, access)| *access == Access::OnRequest) {
        outln!(
            "The guard knows what the user asked only from the task's prompt. `taskgate mcp` takes it as --prompt."
        )?;
    }
    let secrets = starter.variables.iter().filter(|it| it.source == VariableSource::Secret);
    let missing: Vec<_> = secrets.filter(|it| it.printable_value(show_secrets).is_none()).collect();
    if !missing.is_empty() {
        outln!("The entry below has no value for {}.", names(missing.iter().map(|it| &*it.name)))?;
        let inherits = !matches!(starter.client, Client::ClaudeDesktop | Client::Other);
        outln!(
            "{}",
            if inherits { "Set those variables where the client starts." } else { "Fill in those values." }
        )?;
        if missing.iter().any(|it| it.printable_value(true).is_some()) {
            outln!("With --force --show-secrets, `init` prints the values that it was given.")?;
        }
    }
    let client = starter.client;
    outln!("For {}, put this in its configuration, in place of the servers that it guards:", client.name())?;
    let args = ["mcp", "--policy", &policy.to_string_lossy(), "--task", TASK];
    Ok(write!(out, "{}", client.entry(&program.to_string_lossy(), &args, &starter.variables, show_secrets))?)
}
