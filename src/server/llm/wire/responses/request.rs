//! Finds the hosted tools and the tool results in a Responses request.

use serde_json::Value;

use crate::server::guard::model::ClientResult;
use crate::server::llm::wire::inspect::{
    HostedTools, RequestError, client_result, is_turned_on, reject_lookalikes, strict_list, tool_type,
};
use crate::server::llm::wire::json::{field, is_blank, is_one_of, list, member, text};

const CLIENT_TOOLS: &str = "function custom computer computer_use local_shell apply_patch";

pub(crate) fn inspect(body: &Value, hosted: &mut HostedTools) -> Result<(), RequestError> {
    reject_lookalikes(body, "input background conversation prompt previous_response_id store")?;
    if is_turned_on(body, "background") {
        return Err(RequestError::Unguarded(
            "a `background` response would be fetched unchecked; leave that out",
        ));
    }
    if is_turned_on(body, "conversation") {
        return Err(RequestError::Unguarded(
            "a `conversation` keeps refused calls at the provider; use `previous_response_id`, or send the history in `input`",
        ));
    }
    // A stored prompt can bring tools that the request does not show.
    if let Some(prompt) = field(body, "prompt").filter(|prompt| !is_blank(prompt)) {
        hosted.add("stored_prompt", prompt)?;
    }
    inspect_tools(strict_list(body, "tools")?, hosted)?;
    if !field(body, "input").is_some_and(Value::is_string) {
        strict_list(body, "input")?;
    }
    for item in list(body, "input") {
        reject_lookalikes(item, "type tools")?;
        match field(item, "tools") {
            // This only repeats what an MCP server offered.
            _ if text(item, "type") == "mcp_list_tools" => {}
            Some(changes @ Value::Object(_)) => {
                reject_lookalikes(changes, "add replace")?;
                for entry in strict_list(changes, "add")?.iter().chain(strict_list(changes, "replace")?) {
                    reject_lookalikes(entry, "type definition")?;
                    match field(entry, "definition") {
                        Some(tool) => inspect_tools(std::slice::from_ref(tool), hosted)?,
                        None if field(entry, "reference").is_some() => {}
                        None => inspect_tools(std::slice::from_ref(entry), hosted)?,
                    }
                }
            }
            _ => inspect_tools(strict_list(item, "tools")?, hosted)?,
        }
    }
    Ok(())
}

fn inspect_tools(declared: &[Value], hosted: &mut HostedTools) -> Result<(), RequestError> {
    for tool in declared {
        reject_lookalikes(tool, "tools environment execution")?;
        match tool_type(tool)? {
            "namespace" => inspect_tools(strict_list(tool, "tools")?, hosted)?,
            kind if is_one_of(kind, CLIENT_TOOLS) => {}
            // Either side can run these tools. The name without `hosted_` means the client's.
            "shell" => {
                let environment = field(tool, "environment");
                if environment.map(tool_type).transpose()?.is_some_and(|kind| kind != "local") {
                    hosted.add("hosted_shell", tool)?;
                }
            }
            "tool_search" | "video_read" if text(tool, "execution") == "client" => {}
            kind @ ("tool_search" | "video_read") => hosted.add(&format!("hosted_{kind}"), tool)?,
            "" => return Err(RequestError::malformed("a tool has no `type`")),
            kind => hosted.add(kind, tool)?,
        }
    }
    Ok(())
}

pub(crate) fn result(item: &Value) -> Option<ClientResult> {
    let ok = text(item, "status") != "failed";
    client_result(super::call::answered_id(item)?, ok, member(item, "output"))
}
