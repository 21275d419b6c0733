//! Loads a tool's `trusts`.

use crate::policy::{CaptureRule, Trusts, syntax};
use crate::yaml::{Kind, Node, Problem};

pub(super) fn trusts(node: &Node) -> Result<Trusts, Problem> {
    let rules = |node: &Node| {
        node.list().unwrap_or(std::slice::from_ref(node)).iter().map(rule).collect::<Result<_, _>>()
    };
    node.entries()?.iter().map(|(key, node)| Ok((key.name.clone(), rules(node)?))).collect()
}

fn rule(node: &Node) -> Result<CaptureRule, Problem> {
    if !matches!(node.kind, Kind::Map(_)) {
        return node.selector().map(CaptureRule::Values);
    }
    let section = syntax::TAKE.read(node)?;
    let path = |name| section.require(name)?.selector();
    if section.get("path").is_none() {
        section.forbid(&["keys"], "needs `path` beside it")?;
        return Ok(CaptureRule::Keyed { each: path("each")?, key: path("key")?, value: path("value")? });
    }
    section.forbid(&["each", "key", "value"], "does not go with `path`")?;
    Ok(if section.read("keys", Node::flag)? == Some(true) {
        CaptureRule::Keys(path("path")?)
    } else {
        CaptureRule::Values(path("path")?)
    })
}
