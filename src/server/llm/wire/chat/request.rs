//! Finds the hosted tools and the tool results in a Chat Completions request.

use serde_json::Value;

use crate::server::guard::model::ClientResult;
use crate::server::llm::wire::inspect::{
    HostedTools, RequestError, client_result, reject_lookalikes, strict_list, tool_type,
};
use crate::server::llm::wire::json::{member, text};

pub(crate) fn inspect(body: &Value, hosted: &mut HostedTools) -> Result<(), RequestError> {
    reject_lookalikes(body, "messages n")?;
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
