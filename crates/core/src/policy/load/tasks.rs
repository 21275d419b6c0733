//! Loads a policy's `tasks` and their grants.

use regex::Regex;

use super::tools::schema_of;
use super::{DeclaredEntries, ToolNames, budgets, flows, replies};
use crate::event::Meter;
use crate::matchers::{Declarations, Fields, Scope};
use crate::policy::{
    ActionGrants, DEFAULT_MAX_BLOCKED, Extract, ExtractedField, Flow, FlowEffect, Glob, GlobMap, Grant,
    Others, Schema, TaskKind, Tool, syntax,
};
use crate::yaml::{MapKey, Node, NodeKind, Problem, Section};

pub(super) fn task(
    node: &Node,
    tools: &ToolNames,
    declared: &Declarations,
    kinds: DeclaredEntries,
    shared_flows: &[Flow],
    problems: &mut Vec<Problem>,
) -> Result<TaskKind, Problem> {
    let section = syntax::TASK.read(node)?;
    let params = DeclaredEntries(section.map("params")?);
    let param_names: Vec<_> = params.names().collect();
    let flows = section
        .list("flows")?
        .iter()
        .map(|node| flows::flow(node, tools, Scope::new(declared, &param_names)));
    let flows = flows.collect::<Result<Vec<_>, _>>()?;
    let all_flows = || shared_flows.iter().chain(&flows);
    let allow = DeclaredEntries(section.map("allow")?).load(problems, |key, node| {
        let mut action = action(key, node, tools, declared, &param_names)?;
        for fact in facts_beyond_grants(&key.name, &action, tools.tools, all_flows()) {
            if !action.facts.contains(fact) {
                action.facts.push(fact.clone());
            }
        }
        Ok(action)
    });
    let has_doubts = allow.values().flat_map(|action| &action.grants).any(|grant| grant.asks)
        || all_flows().any(|flow| flow.effect == FlowEffect::Ask && flow.unless.is_some());
    let done_when = section.list("done_when")?.iter().map(|name| tools.one(name));
    let delegates = section.get("delegates").into_iter().flat_map(Node::items);
    let delegates = delegates.map(|node| node.name_in("task kind", kinds.names()).map(str::to_owned));
    let max_blocked = match section.get("max_blocked") {
        None => Some(DEFAULT_MAX_BLOCKED),
        Some(node) if node.is_word("none") => None,
        Some(node) => {
            Some(node.whole(1..=u64::MAX).map_err(|problem| problem.help("`none` lifts the limit"))?)
        }
    };
    Ok(TaskKind {
        params: params.load(problems, |_, node| Schema::load(node)),
        allow: GlobMap::new(allow),
        flows,
        has_doubts,
        delegates: delegates.collect::<Result<_, _>>()?,
        done_when: done_when.collect::<Result<_, _>>()?,
        max_blocked,
        reply: section.read("reply", replies::contract)?,
        description: section.read("description", Node::text)?.map(str::to_owned),
        handoff: section.read("handoff", Node::text)?.map(str::to_owned),
    })
}

/// The facts that the flows and the `trusts` of a tool may need, for a call under this key of `allow`.
fn facts_beyond_grants<'a>(
    key: &str,
    action: &ActionGrants,
    tools: &'a GlobMap<Tool>,
    flows: impl Iterator<Item = &'a Flow>,
) -> Vec<&'a String> {
    let glob = Glob::of(key);
    let candidates: Vec<_> = match &glob {
        Some(glob) => tools
            .iter()
            .filter(|(name, _)| glob.matches(name) || Glob::of(name).is_some())
            .map(|it| it.1)
            .collect(),
        None => tools.candidates(key).collect(),
    };
    let labels = candidates.iter().flat_map(|tool| &tool.labels).chain(action.labels());
    let flows = flows.filter(|flow| glob.is_some() || flow.leads_to(key, labels.clone()));
    flows.flat_map(|flow| &flow.facts).chain(candidates.iter().flat_map(|tool| &tool.trusts.facts)).collect()
}

fn action(
    key: &MapKey,
    node: &Node,
    tools: &ToolNames,
    declared: &Declarations,
    params: &[&str],
) -> Result<ActionGrants, Problem> {
    let tool = tools.resolve(key.at, &key.name)?;
    let schema = tool.and_then(|tool| schema_of(&key.name, tool, tools.listings));
    let nodes = match &node.kind {
        NodeKind::List(grants) if grants.is_empty() => {
            return Err(node.at.problem("an empty list grants nothing").help("leave the action out"));
        }
        NodeKind::List(grants) => grants.as_slice(),
        NodeKind::Text(_) => {
            return Err(node.expected("a grant").help("to allow any arguments, write `{ args: any }`"));
        }
        _ => std::slice::from_ref(node),
    };
    let mut action =
        ActionGrants { grants: Vec::new(), facts: Vec::new(), meters: Vec::new(), ledgers: Vec::new() };
    for node in nodes {
        let mut scope = Scope::new(declared, params);
        let mut grant = grant(node, tool, schema, &mut scope)?;
        for fact in scope.used_facts {
            let list = if fact.arguments.is_empty() { &mut action.facts } else { &mut grant.call_facts };
            if !list.iter().any(|name| **name == *fact.name) {
                list.push(fact.name.to_string());
            }
        }
        for limit in grant.all_limits() {
            let ledger = (limit.meter.clone(), limit.across);
            if limit.uses_a_ledger() && !action.ledgers.contains(&ledger) {
                action.ledgers.push(ledger);
            } else if !limit.uses_a_ledger()
                && limit.meter != Meter::default()
                && !action.meters.contains(&limit.meter)
            {
                action.meters.push(limit.meter.clone());
            }
        }
        action.grants.push(grant);
    }
    Ok(action)
}

fn grant(
    node: &Node,
    tool: Option<&Tool>,
    schema: Option<&Schema>,
    scope: &mut Scope,
) -> Result<Grant, Problem> {
    let section = syntax::GRANT.read(node)?;
    let mut others = Others::load(&section)?;
    let named = match section.get("args") {
        Some(args) if args.is_word("any") => {
            others = Others::Any;
            &[]
        }
        _ => {
            section.map("args").map_err(|problem| problem.help("name each argument, or write `args: any`"))?
        }
    };
    let verified = section.map("verify")?;
    let in_schema = schema.and_then(Schema::property_names);
    if let Some(names) = &in_schema {
        for (key, _) in named {
            key.at.resolve(&key.name, "argument in the tool's schema", names.iter().copied())?;
        }
    }
    // These are the arguments that a call under this grant can have, if they are known.
    scope.arguments = match others {
        Others::Refused => Some(named.iter().map(|(key, _)| key.name.clone()).collect()),
        Others::Any => in_schema.map(|names| names.into_iter().map(str::to_owned).collect()),
    };
    verified.iter().try_for_each(|(key, _)| scope.argument(key.at, &key.name).map(drop))?;

    let condition = section.read("if", |node| scope.condition(node))?;
    let args = Fields::load(scope, named, others, None)?;
    scope.allows_call_facts = true;
    if tool.is_some_and(|tool| tool.upstream().is_none()) {
        section.forbid(&["extract"], "needs a result, and this tool has no upstream")?;
    }
    let verify = Fields::load(scope, verified, Others::Any, None)?;
    let limits = budgets::limits(&section, scope)?;
    let (approve, role) = budgets::approve(&section, scope)?;
    Ok(Grant {
        at: node.at,
        condition,
        args,
        verify,
        labels: section.read("labels", flows::labels)?.unwrap_or_default(),
        limits,
        approve,
        role,
        reads_messages: scope.reads_messages.get(),
        asks: scope.asks,
        extract: extract(&section)?,
        call_facts: Vec::new(),
    })
}

fn extract(section: &Section) -> Result<Option<Extract>, Problem> {
    if section.get("extract").is_none() {
        return section.forbid(&["extract_when"], "needs `extract` beside it").map(|()| None);
    }
    let fields = section.map("extract")?.iter().map(|(key, node)| Ok((key.name.clone(), field(node)?)));
    let after_block =
        section.read("extract_when", |node| node.choice(&[("always", false), ("after_block", true)]))?;
    Ok(Some(Extract {
        fields: fields.collect::<Result<_, Problem>>()?,
        after_block: after_block.unwrap_or(false),
    }))
}

fn field(node: &Node) -> Result<ExtractedField, Problem> {
    let section = syntax::FIELD.read(node).map_err(|problem| match node.kind {
        NodeKind::Text(_) => problem.help("write it like `{ path: $.text }`"),
        _ => problem,
    })?;
    if section.get("pattern").is_none() {
        section.require("path")?;
    }
    Ok(ExtractedField {
        path: section.read("path", Node::selector)?,
        pattern: section.read("pattern", pattern)?.map(crate::pattern::Pattern::new),
    })
}

pub(super) fn pattern(node: &Node) -> Result<Regex, Problem> {
    Regex::new(node.text()?).map_err(|error| {
        let why = error.to_string();
        node.at.problem(format!("not a usable pattern: {}", why.rsplit("error: ").next().unwrap_or(&why)))
    })
}
