//! A Responses request.

use serde_json::Value;

use crate::server::llm::wire::request::{Hosted, Reported, Unfit, items, kind, plain};
use crate::server::llm::wire::value::{field, is_among, list, text};

const CLIENT_RUN: &str = "function custom computer computer_use local_shell apply_patch";

pub(in crate::server::llm::wire) fn inspect(body: &Value, hosted: &mut Hosted) -> Result<(), Unfit> {
    plain(body, "input background conversation prompt previous_response_id store")?;
    if field(body, "background").is_some_and(|it| it != false) {
        return Err(Unfit::Unguarded("a `background` response would be fetched unchecked; leave that out"));
    }
    if field(body, "conversation").is_some() {
        return Err(Unfit::Unguarded(
            "a `conversation` keeps refused calls at the provider; use `previous_response_id`, or send the history in `input`",
        ));
    }
    // A stored prompt can bring tools that the request does not show.
    if let Some(prompt) = field(body, "prompt") {
        hosted.add("stored_prompt", prompt)?;
    }
    tools(items(body, "tools")?, hosted)?;
    if !field(body, "input").is_some_and(Value::is_string) {
        items(body, "input")?;
    }
    for item in list(body, "input") {
        plain(item, "type tools")?;
        match field(item, "tools") {
            // This only repeats what an MCP server offered.
            _ if text(item, "type") == "mcp_list_tools" => {}
            Some(update @ Value::Object(_)) => {
                plain(update, "add replace")?;
                for entry in items(update, "add")?.iter().chain(items(update, "replace")?) {
                    plain(entry, "type definition")?;
                    match field(entry, "definition") {
                        Some(tool) => tools(std::slice::from_ref(tool), hosted)?,
                        None if field(entry, "reference").is_some() => {}
                        None => tools(std::slice::from_ref(entry), hosted)?,
                    }
                }
            }
            _ => tools(items(item, "tools")?, hosted)?,
        }
    }
    Ok(())
}

fn tools(declared: &[Value], hosted: &mut Hosted) -> Result<(), Unfit> {
    for tool in declared {
        plain(tool, "tools environment execution")?;
        match kind(tool)? {
            "namespace" => tools(items(tool, "tools")?, hosted)?,
            kind if is_among(kind, CLIENT_RUN) => {}
            // Either side can run these, and the plain name is the client's.
            "shell" => {
                let environment = field(tool, "environment");
                if environment.map(kind).transpose()?.is_some_and(|kind| kind != "local") {
                    hosted.add("hosted_shell", tool)?;
                }
            }
            "tool_search" | "video_read" if text(tool, "execution") == "client" => {}
            kind @ ("tool_search" | "video_read") => hosted.add(&format!("hosted_{kind}"), tool)?,
            "" => return Err(Unfit::Malformed("a tool has no `type`".to_owned())),
            kind => hosted.add(kind, tool)?,
        }
    }
    Ok(())
}

pub(in crate::server::llm::wire) fn result(item: &Value) -> Option<Reported<'_>> {
    let ok = text(item, "status") != "failed";
    super::item::answered(item).map(|id| (id, ok, item.get("output")))
}
