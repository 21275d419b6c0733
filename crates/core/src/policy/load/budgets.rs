//! Loads a grant's limits and its `approve`.

use crate::event::Meter;
use crate::matchers::{Bound, Scope};
use crate::policy::{Across, ApprovalRule, BudgetLimit, syntax};
use crate::yaml::{Node, NodeKind, Problem, Section};

/// Loads `max_calls` and `max_total`.
pub(super) fn limits(grant: &Section, scope: &mut Scope) -> Result<Vec<BudgetLimit>, Problem> {
    let calls = grant.read("max_calls", |node| limit(None, node, scope))?;
    Ok(calls
        .into_iter()
        .chain(grant.read("max_total", |node| totals(node, scope))?.unwrap_or_default())
        .collect())
}

/// Also returns the role that the approver must have.
pub(super) fn approve(grant: &Section, scope: &mut Scope) -> Result<(ApprovalRule, Option<String>), Problem> {
    let expected = "`true`, `{ by: ROLE }` or `{ over_total: { amount: 200 } }`";
    match grant.get("approve").map(|node| (node, &node.kind)) {
        None | Some((_, NodeKind::Bool(false))) => Ok((ApprovalRule::Never, None)),
        Some((_, NodeKind::Bool(true))) => Ok((ApprovalRule::Always, None)),
        Some((node, NodeKind::Map(_))) => {
            let section = syntax::APPROVE.read(node)?;
            let role = section.read("by", |node| match node.text()?.trim() {
                "" => Err(node.at.problem("expected the name of a role")),
                role => Ok(role.to_owned()),
            })?;
            match (section.read("over_total", |node| totals(node, scope))?, role) {
                (Some(limits), role) => Ok((ApprovalRule::OverTotal(limits), role)),
                (None, role @ Some(_)) => Ok((ApprovalRule::Always, role)),
                (None, None) => Err(node.expected(expected)),
            }
        }
        Some((node, _)) => Err(node.expected(expected)),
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
    let (mut bound, mut per, mut across, mut window) = (node.clone(), None, None, None);
    if let NodeKind::Map(entries) = &mut bound.kind {
        let argument = |node: &Node| scope.argument(node.at, node.text()?);
        let section = syntax::LIMIT.read(node)?;
        per = section.read("per", argument)?;
        let choices = [Across::Task, Across::Subject, Across::All].map(|it| (it.name(), it));
        across = section.read("across", |node| node.choice(&choices))?;
        window = section.read("window", Node::duration)?;
        entries.retain(|(key, _)| !["per", "across", "window"].contains(&key.name.as_str()));
    }
    let (constant, bound) = (node.get("is").unwrap_or(node), Bound::load(scope, &bound)?);
    match &bound {
        Bound::Is(_) if of.is_none() => drop(constant.whole(0..=u64::MAX)?),
        Bound::Is(number) if number.as_f64() < Some(0.0) => {
            return Err(constant.at.problem("a limit cannot be negative"));
        }
        _ => {}
    }
    let window = window.map(|it| it.as_millis().try_into().unwrap_or(i64::MAX).max(1));
    Ok(BudgetLimit { meter: Meter { of, per }, bound, across: across.unwrap_or(Across::Task), window })
}
