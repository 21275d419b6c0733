//! Expands `${VAR}` in an upstream's settings. The values may be secrets, so no message repeats one.

use std::time::Duration;

use taskgate_core::json::scalar_text;
use taskgate_core::yaml::{Node, NodeKind, Problem, Section};

const TOOL_TIMEOUT: Duration = Duration::from_secs(30);
const MODEL_TIMEOUT: Duration = Duration::from_secs(600);

/// Where the values of `${VAR}` come from.
#[derive(Clone, Copy)]
pub(crate) enum Secrets<'a> {
    Environment,
    Given(&'a [(String, String)]),
    /// Nothing will be contacted, so only the settings that need no secret are checked.
    Unneeded,
}

/// Reads an upstream's `timeout`, which may be a variable.
pub(super) fn timeout(section: &Section, secrets: Secrets) -> Result<Duration, Problem> {
    let is_model = section.get("openai").or(section.get("anthropic")).is_some();
    let default = if is_model { MODEL_TIMEOUT } else { TOOL_TIMEOUT };
    let node = section.read("timeout", |node| expand(node, secrets))?.flatten();
    node.map_or(Ok(default), |node| Ok(node.duration()?.unsigned_abs()))
}

/// Replaces `${VAR}` and `${VAR:-default}`, and `$${` with `${`. Returns `None` if the text uses a
/// variable under [`Secrets::Unneeded`].
pub(crate) fn expand(node: &Node, secrets: Secrets) -> Result<Option<Node>, Problem> {
    expand_and_collect(node, secrets, &mut Vec::new())
}

/// Works like [`expand`], and also adds each variable's value to `used`.
pub(super) fn expand_and_collect(
    node: &Node,
    secrets: Secrets,
    used: &mut Vec<String>,
) -> Result<Option<Node>, Problem> {
    let value = node.to_value();
    let text = scalar_text(&value).ok_or_else(|| node.expected("text"))?;
    let (mut out, mut rest) = (String::new(), &*text);
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            out.extend([before, "${"]);
            rest = after;
            continue;
        }
        let malformed = || node.at.problem("a variable is written `${NAME}` or `${NAME:-default}`");
        let (inside, after) = after.split_once('}').ok_or_else(malformed)?;
        let (name, default) =
            inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(malformed());
        }
        let set = match secrets {
            Secrets::Environment => std::env::var(name).ok(),
            Secrets::Given(pairs) => pairs.iter().find(|(known, _)| known == name).map(|(_, it)| it.clone()),
            Secrets::Unneeded => return Ok(None),
        };
        let value = set.as_deref().filter(|value| !value.is_empty()).or(default).ok_or_else(|| {
            let help = format!("set it, or give a default: `${{{name}:-…}}`");
            node.at.problem(format!("the variable `{name}` is not set")).help(help)
        })?;
        out.extend([before, value]);
        used.push(value.to_owned());
        rest = after;
    }
    Ok(Some(Node { at: node.at, kind: NodeKind::Text(out + rest) }))
}
