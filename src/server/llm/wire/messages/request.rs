//! An Anthropic Messages request.

use serde_json::{Value, json};

use crate::server::llm::wire::request::{Hosted, Reported, Unfit, items, kind, plain};
use crate::server::llm::wire::value::{field, is_among, list, text};

/// The client runs these. An `mcp_toolset` only configures an entry of `mcp_servers`.
const NOT_HOSTED: &str =
    "custom bash text_editor memory wait computer computer_toolset browser_toolset mcp_toolset";

pub(in crate::server::llm::wire) fn inspect(body: &Value, hosted: &mut Hosted) -> Result<(), Unfit> {
    plain(body, "messages system mcp_servers container thread")?;
    if field(body, "thread").is_some() {
        return Err(Unfit::Unguarded(
            "`thread` keeps refused calls at the provider; send the history in `messages` instead",
        ));
    }
    items(body, "tools")?.iter().try_for_each(|it| tool(it, hosted))?;
    items(body, "mcp_servers")?.iter().try_for_each(|server| hosted.add("mcp", server))?;
    if let Some(container) = field(body, "container") {
        plain(container, "skills")?;
        if let skills @ [_, ..] = items(container, "skills")? {
            hosted.add("skills", &json!(skills))?;
        }
    }
    for message in items(body, "messages")? {
        plain(message, "content")?;
        blocks(message.get("content"), hosted)?;
    }
    blocks(body.get("system"), hosted)
}

/// A conversation can add tools as it goes.
fn blocks(content: Option<&Value>, hosted: &mut Hosted) -> Result<(), Unfit> {
    match content {
        Some(Value::Array(list)) => list.iter().try_for_each(|block| blocks(Some(block), hosted)),
        Some(block @ Value::Object(_)) => {
            plain(block, "tool tool_changes content")?;
            if let Some(added) = field(block, "tool") {
                plain(added, "definition")?;
                field(added, "definition").map_or(Ok(()), |it| tool(it, hosted))?;
            }
            blocks(block.get("tool_changes"), hosted)?;
            blocks(block.get("content"), hosted)
        }
        _ => Ok(()),
    }
}

fn tool(tool: &Value, hosted: &mut Hosted) -> Result<(), Unfit> {
    match kind(tool)? {
        kind if kind.is_empty() || is_among(kind, NOT_HOSTED) => Ok(()),
        kind => hosted.add(kind, tool),
    }
}

pub(in crate::server::llm::wire) fn results(message: &Value) -> impl Iterator<Item = Reported<'_>> {
    let results = list(message, "content").iter().filter(|block| text(block, "type") == "tool_result");
    results.map(|block| {
        // A result that is still `running` is not the call's last, and names none here.
        let id = if text(block, "status") == "running" { "" } else { text(block, "tool_use_id") };
        let failed =
            field(block, "is_error").is_some_and(|it| it != false) || text(block, "status") == "failed";
        (id, !failed, block.get("content"))
    })
}
