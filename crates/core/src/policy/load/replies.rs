//! Loads a task's `reply`.

use super::tasks::pattern;
use crate::policy::{ContractKind, ReplyContract, syntax};
use crate::vpp::Strictness;
use crate::yaml::{Node, NodeKind, Problem};

/// Each retry is another request to the model, which the client has to wait for.
const MAX_RETRIES: u64 = 5;

pub(super) fn contract(node: &Node) -> Result<ReplyContract, Problem> {
    let section = syntax::REPLY.read(node).map_err(|problem| match node.kind {
        NodeKind::Text(_) => problem.help("write it like `{ contract: vpp }`"),
        _ => problem,
    })?;
    let kind = if section.read("contract", |node| node.choice(&[("vpp", ())]))?.is_some() {
        section.forbid(&["first_line", "last_line"], "cannot stand beside a `contract`")?;
        let is_strict = section.read("strict", Node::flag)? == Some(true);
        ContractKind::Vpp(if is_strict { Strictness::Strict } else { Strictness::Loose })
    } else {
        section.forbid(&["strict"], "is for `contract: vpp`")?;
        match (section.read("first_line", pattern)?, section.read("last_line", pattern)?) {
            (None, None) => {
                return Err(section.at.problem("a `reply` needs `contract`, `first_line` or `last_line`"));
            }
            (first, last) => ContractKind::Lines { first, last },
        }
    };
    let retries = section.read("retries", |node| node.whole(0..=MAX_RETRIES))?;
    Ok(ReplyContract { kind, retries: retries.and_then(|it| it.try_into().ok()).unwrap_or(1) })
}
