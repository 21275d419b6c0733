//! Translates the guard's reply to a call into an MCP result or error.

use serde_json::{Value, json};
use taskgate_core::event::CallOutcome;
use taskgate_core::{Reason, Refusal};

use super::binary;
use crate::server::guard::{CallAnswer, CallReply, Rejection, ToolResult, shorten_allowed};
use crate::upstream::Payload;
use crate::upstream::mcp::protocol::{self as mcp, ProtocolEra, code, meta};

/// A JSON-RPC result, or a JSON-RPC error object.
pub(super) type RpcResult = Result<Value, Value>;

/// `as_tool` says whether the request was a `tools/call`. `allowed` lists the actions to offer in a refusal.
pub(super) fn from_reply(
    reply: Result<CallReply, Rejection>,
    as_tool: bool,
    allowed: impl FnOnce() -> Vec<String>,
) -> RpcResult {
    let CallReply { answer, task, .. } = match reply {
        Ok(reply) => reply,
        Err(cause) => return failure(as_tool, code::INTERNAL, cause.message(), Value::Null),
    };
    let (record, result) = match answer {
        CallAnswer::Ended { record, result } => (record, result),
        CallAnswer::Pending { refusal: Refusal { gate, reason, message, .. }, approval, .. } => {
            let text = format!("Pending ({reason}, id {approval}): {message}");
            let details = json!({ "outcome": "pending", "gate": gate, "reason": reason, "approval": approval, "task": task });
            return failure(as_tool, code::REFUSED, &text, details);
        }
        CallAnswer::Blocked(refusal @ Refusal { gate, reason, .. }) => {
            let mut allowed = if reason == Reason::TaskHandedOff { Vec::new() } else { allowed() };
            let total = shorten_allowed(&mut allowed);
            let is_unknown = matches!(reason, Reason::UnknownAction | Reason::ActionNotAllowed);
            let code = if is_unknown { code::NO_METHOD } else { code::REFUSED };
            let mut details = json!({ "outcome": "blocked", "gate": gate, "reason": reason, "allowed": allowed, "task": task });
            if let (Some(details), Some(total)) = (details.as_object_mut(), total) {
                details.insert("allowed_total".into(), total.into());
            }
            return failure(as_tool, code, &task.explain(&refusal, &allowed), details);
        }
    };
    let failed = record.outcome != CallOutcome::Completed;
    match result {
        ToolResult::Mcp(answer) => answer,
        ToolResult::Nothing | ToolResult::Download(_) => {
            let may_have_run = record.outcome == CallOutcome::Unknown;
            let warning = if may_have_run { " It may have run; do not repeat it blindly." } else { "" };
            let text = format!("The call did not complete: {}.{warning}", record.error.unwrap_or_default());
            failure(as_tool, code::INTERNAL, &text, json!({ "outcome": record.outcome, "task": task }))
        }
        ToolResult::Value(value) if !as_tool => Ok(value),
        ToolResult::Value(Value::Null) => Ok(tool_result("Allowed.".to_owned(), None, false)),
        ToolResult::Http(_, Payload::Value(Value::Object(data))) => Ok(binary::tool_result(data, failed)),
        ToolResult::Value(value) | ToolResult::Http(_, Payload::Value(value)) => {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            Ok(tool_result(text, Some(value), failed))
        }
        ToolResult::Http(_, ref payload @ Payload::Verbatim(ref bytes)) => Ok(tool_result(
            String::from_utf8_lossy(bytes).into_owned(),
            payload.to_value_within(bytes.len()),
            failed,
        )),
    }
}

fn tool_result(text: String, structured: Option<Value>, is_error: bool) -> Value {
    let content = json!([{ "type": "text", "text": text }]);
    let structured = structured.filter(Value::is_object).map(|value| ("structuredContent", value));
    [("content", content), ("isError", is_error.into())].into_iter().chain(structured).collect()
}

/// A failed tool call is reported as a result, so that the model sees it. Other methods get an error.
pub(super) fn failure(as_tool: bool, code: i64, text: &str, details: Value) -> RpcResult {
    if as_tool {
        let content = json!([{ "type": "text", "text": text }]);
        Ok(json!({ "content": content, "isError": true, "_meta": { "taskgate": details } }))
    } else {
        Err(json!({ "code": code, "message": text, "data": details }))
    }
}

/// Gives an answer the fields and codes of the client's era, whichever era its server belongs to.
pub(super) fn adapt_to_era(answer: &mut RpcResult, era: ProtocolEra, method: &str, id: &Value) {
    if let Some(code) = answer.as_mut().err().and_then(|error| error.get_mut("code"))
        && (era, method, code.as_i64())
            == (ProtocolEra::Modern, "resources/read", Some(code::LEGACY_NO_RESOURCE))
    {
        *code = code::INVALID_PARAMS.into();
    }
    let Ok(Value::Object(result)) = answer else { return };
    if let Some(Value::Object(result_meta)) = result.get_mut("_meta") {
        result_meta.shift_remove(meta::SERVER);
    }
    if era == ProtocolEra::Legacy {
        return;
    }
    let is_complete = *result.entry("resultType").or_insert("complete".into()) == "complete";
    if is_complete && (method.ends_with("/list") || matches!(method, "resources/read" | "server/discover")) {
        result.entry("ttlMs").or_insert(0.into());
        // Tasks see different things, so no cache may share this result.
        result.insert("cacheScope".to_owned(), "private".into());
    }
    if let Value::Object(result_meta) = result.entry("_meta").or_insert(json!({})) {
        result_meta.insert(meta::SERVER.to_owned(), mcp::identity());
        if method == mcp::LISTEN {
            result_meta.insert(meta::SUBSCRIPTION.to_owned(), id.clone());
        }
    }
}
