//! Loads a tool's `trusts`.

use crate::policy::{CaptureRule, TrustedFields, syntax};
use crate::yaml::{Node, NodeKind, Problem};

pub(super) fn trusts(node: &Node) -> Result<TrustedFields, Problem> {
    let rules = |node: &Node| {
        node.list().unwrap_or(std::slice::from_ref(node)).iter().map(rule).collect::<Result<_, _>>()
    };
    node.entries()?.iter().map(|(key, node)| Ok((key.name.clone(), rules(node)?))).collect()
}

fn rule(node: &Node) -> Result<CaptureRule, Problem> {
    if !matches!(node.kind, NodeKind::Map(_)) {
        return node.selector().map(CaptureRule::Values);
    }
    let section = syntax::CAPTURE.read(node)?;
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
