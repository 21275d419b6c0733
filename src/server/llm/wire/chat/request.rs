//! Finds the hosted tools and the tool results in a Chat Completions request.

use serde_json::Value;

use crate::server::guard::model::ClientResult;
use crate::server::llm::wire::inspect::{
    HostedTools, RequestError, client_result, reject_lookalikes, strict_list, tool_type,
};
use crate::server::llm::wire::json::{field, member, text};

pub(crate) fn inspect(body: &Value, hosted: &mut HostedTools) -> Result<(), RequestError> {
    reject_lookalikes(body, "messages n web_search_options")?;
    if let Some(options) = field(body, "web_search_options") {
        hosted.add("web_search", options)?;
    }
    for tool in strict_list(body, "tools")? {
        match tool_type(tool)? {
            "" | "function" | "custom" => {}
            other => hosted.add(other, tool)?,
        }
    }
    Ok(())
}

pub(crate) fn result(message: &Value) -> Option<ClientResult> {
    let call_id = (text(message, "role") == "tool").then(|| text(message, "tool_call_id"))?;
    client_result(call_id, true, member(message, "content"))
}
