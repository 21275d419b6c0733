//! Loads `flows`, and a tool's `labels`.

use super::ToolNames;
use crate::matchers::{Fields, Others, Scope};
use crate::policy::{Flow, FlowEffect, Glob, syntax};
use crate::text::suggest;
use crate::yaml::{Node, Problem};

pub(super) fn labels(node: &Node) -> Result<Vec<String>, Problem> {
    let label = |node: &Node| {
        let label = node.text()?;
        if !(1..=64).contains(&label.len())
            || !label.chars().all(|c| c.is_alphanumeric() || "_-.:".contains(c))
        {
            let help = "write a short word such as `private`, and several labels as `[untrusted, private]`";
            return Err(node.at.problem("this is not a label").help(help));
        }
        Ok(label.to_owned())
    };
    node.items().iter().map(label).collect()
}

/// A misspelt label would make a flow that never applies, so every name must be known.
pub(super) fn flow(node: &Node, tools: &ToolNames, mut scope: Scope) -> Result<Flow, Problem> {
    let section = syntax::FLOW.read(node)?;
    let at_least_one = |key| match section.require(key)? {
        node if node.items().is_empty() => Err(node.at.problem(format!("`{key}` needs at least one name"))),
        node => Ok(node.items()),
    };
    let known = tools.labels();
    let after = at_least_one("after")?
        .iter()
        .map(|node| node.name_in("label of any tool", known.clone()).map(str::to_owned));
    let after = after.collect::<Result<_, _>>()?;
    let target = |node: &Node| {
        let name = node.text()?;
        if !known.clone().any(|label| label == name) {
            tools.resolve(node.at, name).map_err(|_| {
                let help = suggest(name, known.clone().chain(tools.declared.names()));
                node.at.problem(format!("no label or tool named `{name}`")).help(help)
            })?;
        }
        Ok(name.to_owned())
    };
    let to: Vec<_> = at_least_one("to")?.iter().map(target).collect::<Result<_, Problem>>()?;
    let unless = section.read("unless", |node| match node.entries()? {
        [] => Err(node.at.problem("an empty `unless` would exempt every call")),
        entries => Ok(Fields::load(&mut scope, entries, Others::Any, None)?.require_presence(entries)),
    })?;
    Ok(Flow {
        at: node.at,
        after,
        globs: to.iter().filter_map(|name| Glob::of(name)).collect(),
        to,
        effect: section
            .require("then")?
            .choice(&[("ask", FlowEffect::Ask), ("refuse", FlowEffect::Refuse)])?,
        unless,
        facts: scope.used_facts.iter().map(|fact| fact.name.to_string()).collect(),
    })
}
