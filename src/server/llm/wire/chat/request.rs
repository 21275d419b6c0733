//! A Chat Completions request.

use serde_json::Value;

use crate::server::llm::wire::request::{Hosted, Reported, Unfit, items, kind, plain};
use crate::server::llm::wire::value::{field, text};

pub(in crate::server::llm::wire) fn inspect(body: &Value, hosted: &mut Hosted) -> Result<(), Unfit> {
    plain(body, "messages n web_search_options")?;
    if let Some(options) = field(body, "web_search_options") {
        hosted.add("web_search", options)?;
    }
    for tool in items(body, "tools")? {
        match kind(tool)? {
            "" | "function" | "custom" => {}
            other => hosted.add(other, tool)?,
        }
    }
    Ok(())
}

pub(in crate::server::llm::wire) fn result(message: &Value) -> Option<Reported<'_>> {
    (text(message, "role") == "tool").then(|| (text(message, "tool_call_id"), true, message.get("content")))
}
