//! Loads a grant's limits and its `approve`.

use crate::event::Meter;
use crate::matchers::{Bound, Scope};
use crate::policy::{ApprovalRule, BudgetLimit, syntax};
use crate::yaml::{Node, NodeKind, Problem, Section};

/// Loads `max_calls` and `max_total`.
pub(super) fn limits(grant: &Section, scope: &mut Scope) -> Result<Vec<BudgetLimit>, Problem> {
    let calls = grant.read("max_calls", |node| limit(None, node, scope))?;
    Ok(calls
        .into_iter()
        .chain(grant.read("max_total", |node| totals(node, scope))?.unwrap_or_default())
        .collect())
}

pub(super) fn approve(grant: &Section, scope: &mut Scope) -> Result<ApprovalRule, Problem> {
    match grant.get("approve").map(|node| (node, &node.kind)) {
        None | Some((_, NodeKind::Bool(false))) => Ok(ApprovalRule::Never),
        Some((_, NodeKind::Bool(true))) => Ok(ApprovalRule::Always),
        Some((node, NodeKind::Map(_))) => {
            totals(syntax::APPROVE.read(node)?.require("over_total")?, scope).map(ApprovalRule::OverTotal)
        }
        Some((node, _)) => Err(node.expected("`true`, or `{ over_total: { amount: 200 } }`")),
    }
}

fn totals(node: &Node, scope: &mut Scope) -> Result<Vec<BudgetLimit>, Problem> {
    let help = "name the argument to add up, as in `{ amount: 100 }`";
    let entries = node
        .entries()
        .ok()
        .filter(|entries| !entries.is_empty())
        .ok_or_else(|| node.expected("a limit for each amount").help(help))?;
    entries
        .iter()
        .map(|(key, node)| scope.argument(key.at, &key.name).and_then(|name| limit(Some(name), node, scope)))
        .collect()
}

fn limit(of: Option<String>, node: &Node, scope: &mut Scope) -> Result<BudgetLimit, Problem> {
    let (mut bound, mut per) = (node.clone(), None);
    if let NodeKind::Map(entries) = &mut bound.kind {
        let argument = |node: &Node| scope.argument(node.at, node.text()?);
        per = syntax::LIMIT.read(node)?.read("per", argument)?;
        entries.retain(|(key, _)| key.name != "per");
    }
    let (constant, bound) = (node.get("is").unwrap_or(node), Bound::load(scope, &bound)?);
    match &bound {
        Bound::Is(_) if of.is_none() => drop(constant.whole(0..=u64::MAX)?),
        Bound::Is(number) if number.as_f64() < Some(0.0) => {
            return Err(constant.at.problem("a limit cannot be negative"));
        }
        _ => {}
    }
    Ok(BudgetLimit { meter: Meter { of, per }, bound })
}
