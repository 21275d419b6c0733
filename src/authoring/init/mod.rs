//! A starter policy, its lock file and its first cases, made from tools that already exist.

mod cases;
mod caution;
mod config;
mod document;
mod mcp;
mod openapi;
mod policy;
mod source;
mod variables;
mod yaml;

use std::path::Path;

use anyhow::{Context, ensure};
use serde_json::Value;
use taskgate_core::policy::{Named, ToolLists};

pub(crate) use self::source::{Given, Source};
use self::variables::Variables;
use crate::upstream::config::{PolicyFile, Secrets};

/// The one kind of task in a starter.
pub(crate) const TASK: &str = "assistant";
/// What `Policy::load` reads.
const MAX_POLICY: usize = 16 << 20;

pub(crate) struct Starter {
    pub(crate) policy: String,
    pub(crate) cases: String,
    /// `None` if there is no MCP server.
    pub(crate) lock: Option<String>,
    /// Each variable that the policy needs, and what belongs in it.
    pub(crate) variables: Vec<(String, String)>,
    pub(crate) granted: Vec<String>,
    pub(crate) withheld: Vec<String>,
    /// What was left out, and why.
    pub(crate) notes: Vec<String>,
}

/// A policy before it is text.
#[derive(Default)]
struct Draft {
    upstreams: Named<Value>,
    /// The entries of `tools`.
    entries: Named<Value>,
    tools: Vec<Tool>,
    listings: ToolLists,
    variables: Variables,
    notes: Vec<String>,
}

/// A tool as the agent sees it.
struct Tool {
    name: String,
    description: String,
    schema: Value,
    /// Why it is not granted.
    withheld: Option<String>,
}

impl Starter {
    /// Contacts the source, and writes nothing. The policy is to be saved at `path`.
    pub(crate) fn new(source: Source, given: &Given, path: &Path) -> anyhow::Result<Self> {
        let mut draft = Draft::default();
        source.read(given, path, &mut draft)?;
        ensure!(
            !draft.tools.is_empty(),
            "no tool was found that a policy can hold\n{}",
            draft.notes.join("\n")
        );
        let policy = policy::text(&draft);
        ensure!(policy.len() <= MAX_POLICY, "the policy would be over 16 MiB; start from fewer tools");
        draft.load(&policy, path)?;
        let names = |granted| {
            let tools = draft.tools.iter().filter(|tool| tool.withheld.is_none() == granted);
            tools.map(|tool| tool.name.clone()).collect()
        };
        Ok(Self {
            policy,
            cases: cases::text(&draft),
            lock: (!draft.listings.is_empty()).then(|| crate::authoring::lock::text(&draft.listings)),
            variables: draft.variables.needed(),
            granted: names(true),
            withheld: names(false),
            notes: draft.notes,
        })
    }
}

impl Draft {
    fn load(&self, text: &str, path: &Path) -> anyhow::Result<PolicyFile> {
        PolicyFile::parse(text, path, Secrets::Given(&self.variables.values()), &self.listings)
            .context("the policy made from this would not load")
    }
}

/// The runs of letters and digits in a name, in lower case; `getURL` has two.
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

fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// `name`, or else the first of `name2`, `name3`… that is free.
fn unique(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (2_u64..).map(|n| format!("{name}{n}"));
    std::iter::once(name.to_owned()).chain(numbered).find(|name| !is_taken(name)).unwrap_or_default()
}

/// An object's members; none for any other value.
fn members(value: Option<&Value>) -> impl Iterator<Item = (&String, &Value)> + Clone {
    value.and_then(Value::as_object).into_iter().flatten()
}

/// A list's items; none for any other value.
fn items(value: Option<&Value>) -> impl Iterator<Item = &Value> + Clone {
    value.and_then(Value::as_array).into_iter().flatten()
}

fn text<'a>(value: &'a Value, key: &str) -> Option<&'a str> {
    value.get(key)?.as_str()
}
