//! Finds the hosted tools and the tool results in an Anthropic Messages request.

use serde_json::{Value, json};

use crate::server::guard::model::ClientResult;
use crate::server::llm::wire::inspect::{
    HostedTools, RequestError, client_result, is_turned_on, reject_lookalikes, strict_list, tool_type,
};
use crate::server::llm::wire::json::{field, is_one_of, list, member, text};

/// The client runs these tools. An `mcp_toolset` only configures an entry of `mcp_servers`.
const NOT_HOSTED: &str =
    "custom bash text_editor memory wait computer computer_toolset browser_toolset mcp_toolset";

pub(crate) fn inspect(body: &Value, hosted: &mut HostedTools) -> Result<(), RequestError> {
    reject_lookalikes(body, "messages system container thread")?;
    if is_turned_on(body, "thread") {
        return Err(RequestError::Unguarded(
            "`thread` keeps refused calls at the provider; send the history in `messages` instead",
        ));
    }
    strict_list(body, "tools")?.iter().try_for_each(|it| inspect_tool(it, hosted))?;
    if let Some(container) = field(body, "container") {
        reject_lookalikes(container, "skills")?;
        if let skills @ [_, ..] = strict_list(container, "skills")? {
            hosted.add("skills", &json!(skills))?;
        }
    }
    for message in strict_list(body, "messages")? {
        reject_lookalikes(message, "content")?;
        inspect_blocks(message.get("content"), hosted)?;
    }
    inspect_blocks(body.get("system"), hosted)
}

/// Content blocks can add tools in the middle of a conversation.
fn inspect_blocks(content: Option<&Value>, hosted: &mut HostedTools) -> Result<(), RequestError> {
    match content {
        Some(Value::Array(list)) => list.iter().try_for_each(|block| inspect_blocks(Some(block), hosted)),
        Some(block @ Value::Object(_)) => {
            reject_lookalikes(block, "tool tool_changes content")?;
            if let Some(added) = field(block, "tool") {
                reject_lookalikes(added, "definition")?;
                field(added, "definition").map_or(Ok(()), |it| inspect_tool(it, hosted))?;
            }
            inspect_blocks(block.get("tool_changes"), hosted)?;
            inspect_blocks(block.get("content"), hosted)
        }
        _ => Ok(()),
    }
}

fn inspect_tool(tool: &Value, hosted: &mut HostedTools) -> Result<(), RequestError> {
    match tool_type(tool)? {
        kind if kind.is_empty() || is_one_of(kind, NOT_HOSTED) => Ok(()),
        kind => hosted.add(kind, tool),
    }
}

pub(crate) fn result_blocks(message: &Value) -> impl Iterator<Item = &Value> {
    list(message, "content").iter().filter(|block| text(block, "type") == "tool_result")
}

pub(crate) fn result(block: &Value) -> Option<ClientResult> {
    // A result that is still `running` is not the call's final one.
    let status = Some(text(block, "status")).filter(|status| *status != "running")?;
    let failed = field(block, "is_error").is_some_and(|it| it != false) || status == "failed";
    client_result(text(block, "tool_use_id"), !failed, member(block, "content"))
}
