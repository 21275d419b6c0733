//! Generates a starter policy, its lock file and its first test cases from existing tools.

mod captures;
mod cases;
mod client;
mod config;
mod document;
mod grants;
mod guess;
mod mcp;
mod openapi;
mod policy;
mod sample;
mod setting;
mod source;
mod variables;
pub(super) mod yaml;

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde_json::{Map, Value};
use taskgate_core::policy::{Named, ToolLists};

pub(crate) use self::client::Client;
use self::guess::{Effect, ToolGuess};
pub(crate) use self::source::{SourceOptions, ToolSource};
use self::variables::SecretVariables;
pub(crate) use self::variables::{Variable, VariableSource};
use crate::upstream::config::{PolicyFile, Secrets};

/// The only kind of task in a starter policy.
pub(crate) const TASK: &str = "assistant";
/// The largest policy that the loader accepts.
const MAX_POLICY: usize = 16 << 20;

pub(crate) struct Starter {
    pub(crate) policy: String,
    pub(crate) cases: String,
    /// `None` if there is no MCP server.
    pub(crate) lock: Option<String>,
    /// The environment variables that the policy refers to.
    pub(crate) variables: Vec<Variable>,
    /// The client whose configuration was read, or that `--client` names.
    pub(crate) client: Client,
    /// The name of each tool, and how it is granted.
    pub(crate) tools: Vec<(String, Access)>,
    /// What was left out, and why.
    pub(crate) notes: Vec<String>,
}

/// What it takes for a call of a tool to pass.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Granted,
    /// Nothing, as for `Granted`, but the tool is less sure to be harmless.
    GrantedOnWeakSigns,
    /// Either the user's messages or an approver.
    OnRequest,
    OnApproval,
}

impl Access {
    pub(crate) const ALL: [Self; 4] =
        [Self::Granted, Self::GrantedOnWeakSigns, Self::OnRequest, Self::OnApproval];
}

/// The parts of a policy, before they are written as YAML.
#[derive(Default)]
struct PolicyDraft {
    /// Where the policy will be saved.
    path: PathBuf,
    client: Option<Client>,
    upstreams: Named<Value>,
    tools: Vec<StarterTool>,
    listings: ToolLists,
    variables: SecretVariables,
    notes: Vec<String>,
}

/// A tool as the agent sees it.
struct StarterTool {
    name: String,
    description: String,
    schema: Value,
    /// Its entry in `tools`, without the guesses.
    entry: Map<String, Value>,
    guess: ToolGuess,
}

impl StarterTool {
    fn access(&self) -> Access {
        match self.guess.effect {
            Effect::Reads => Access::Granted,
            Effect::ProbablyReads => Access::GrantedOnWeakSigns,
            // A read has no `if`, so only a required argument can keep it from passing unasked.
            Effect::ReadsOutside if !self.guess.requires_named_value() => Access::GrantedOnWeakSigns,
            Effect::ReadsOutside | Effect::Acts(_) => Access::OnRequest,
            Effect::Unsafe => Access::OnApproval,
        }
    }
}

impl Starter {
    /// Contacts the source, but writes nothing.
    pub(crate) fn new(source: ToolSource, options: &SourceOptions, path: &Path) -> anyhow::Result<Self> {
        let mut draft =
            PolicyDraft { path: path.to_owned(), client: options.client, ..PolicyDraft::default() };
        source.read(options, &mut draft)?;
        let notes = draft.notes.join("\n");
        let among = if options.filters.is_empty() { "" } else { " among those that --filter matches" };
        ensure!(!draft.tools.is_empty(), "no tool was found that a policy can hold{among}\n{notes}");
        grants::fit_within_limit(&mut draft.tools);
        let policy = policy::to_yaml(&draft);
        ensure!(
            policy.len() <= MAX_POLICY,
            "the policy would be over 16 MiB; choose fewer tools with --tag or --filter"
        );
        let loaded = draft.load(&policy)?.policy;
        Ok(Self {
            policy,
            cases: cases::to_yaml(&draft, loaded).context("the cases made from this would not load")?,
            lock: (!draft.listings.is_empty()).then(|| crate::authoring::lock::to_text(&draft.listings)),
            variables: draft.variables.needed().cloned().collect(),
            client: draft.client.unwrap_or(Client::Other),
            tools: draft.tools.iter().map(|tool| (tool.name.clone(), tool.access())).collect(),
            notes: draft.notes,
        })
    }
}

impl PolicyDraft {
    fn load(&self, text: &str) -> anyhow::Result<PolicyFile> {
        PolicyFile::parse(text, &self.path, Secrets::Given(&self.variables.values()), &self.listings)
            .context("the policy made from this would not load")
    }
}

/// Splits a name into lower-case words. For example, `getURL` becomes `get` and `url`.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (previous, c) in " ".chars().chain(name.chars()).zip(name.chars()) {
        if previous.is_ascii_lowercase() && c.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

/// `list` is a list of words separated by spaces.
fn is_one_of(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// Returns `name` if it is free, or else the first of `name2`, `name3`… that is.
fn unique_name(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (2_u64..).map(|n| format!("{name}{n}"));
    std::iter::once(name.to_owned()).chain(numbered).find(|name| !is_taken(name)).unwrap_or_default()
}

/// The members of an object. Any other value has none.
fn members(value: Option<&Value>) -> impl Iterator<Item = (&String, &Value)> + Clone {
    value.and_then(Value::as_object).into_iter().flatten()
}

/// The items of a list. Any other value has none.
fn items(value: Option<&Value>) -> impl Iterator<Item = &Value> + Clone {
    value.and_then(Value::as_array).into_iter().flatten()
}

fn text<'a>(value: &'a Value, key: &str) -> Option<&'a str> {
    value.get(key)?.as_str()
}
