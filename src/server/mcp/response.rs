//! Translates the guard's reply to a call into an MCP result or error.

use serde_json::{Value, json};
use taskgate_core::event::CallOutcome;
use taskgate_core::{Reason, Refusal};

use super::binary;
use crate::server::guard::{CallAnswer, CallReply, Rejection, ToolResult, shorten_allowed};
use crate::upstream::Payload;
use crate::upstream::mcp::protocol::{
    self as mcp, ProtocolEra, RawAnswer, RawObject, code, meta, raw_answer,
};

/// A JSON-RPC result, or a JSON-RPC error object.
pub(super) type RpcResult = Result<Value, Value>;

/// `as_tool` says whether the request was a `tools/call`. `allowed` lists the actions to offer in a refusal.
pub(super) fn from_reply(
    reply: Result<CallReply, Rejection>,
    as_tool: bool,
    allowed: impl FnOnce() -> Vec<String>,
) -> RawAnswer {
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
    raw_answer(match result {
        ToolResult::Mcp(answer) => return answer,
        ToolResult::Nothing | ToolResult::Download(_) => {
            let may_have_run = record.outcome == CallOutcome::Unknown;
            let warning = if may_have_run { " It may have run; do not repeat it blindly." } else { "" };
            let text = format!("The call did not complete: {}.{warning}", record.error.unwrap_or_default());
            return failure(
                as_tool,
                code::INTERNAL,
                &text,
                json!({ "outcome": record.outcome, "task": task }),
            );
        }
        ToolResult::Value(value) if !as_tool => Ok(value),
        ToolResult::Value(Value::Null) => Ok(tool_result("Allowed.".to_owned(), None, false)),
        ToolResult::Http(_, Payload::Value(Value::Object(data))) => Ok(binary::tool_result(data, failed)),
        ToolResult::Value(value) | ToolResult::Http(_, Payload::Value(value)) => {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            Ok(tool_result(text, Some(value), failed))
        }
        ToolResult::Http(_, ref payload @ Payload::Verbatim(ref bytes)) => {
            let mut result =
                RawObject::from(tool_result(String::from_utf8_lossy(bytes).into_owned(), None, failed));
            if payload.to_value_within(bytes.len()).is_some_and(|value| value.is_object()) {
                result.insert_text("structuredContent", bytes.clone());
            }
            return Ok(result);
        }
    })
}

fn tool_result(text: String, structured: Option<Value>, is_error: bool) -> Value {
    let content = json!([{ "type": "text", "text": text }]);
    let structured = structured.filter(Value::is_object).map(|value| ("structuredContent", value));
    [("content", content), ("isError", is_error.into())].into_iter().chain(structured).collect()
}

/// A failed tool call is reported as a result, so that the model sees it. Other methods get an error.
pub(super) fn failure(as_tool: bool, code: i64, text: &str, details: Value) -> RawAnswer {
    raw_answer(if as_tool {
        let content = json!([{ "type": "text", "text": text }]);
        Ok(json!({ "content": content, "isError": true, "_meta": { "taskgate": details } }))
    } else {
        Err(json!({ "code": code, "message": text, "data": details }))
    })
}

/// Gives an answer the fields and codes of the client's era, whichever era its server belongs to.
pub(super) fn adapt_to_era(answer: &mut RawAnswer, era: ProtocolEra, method: &str, id: &Value) {
    let is_modern = era == ProtocolEra::Modern;
    let result = match answer {
        Ok(result) => result,
        Err(error) => {
            if is_modern
                && method == "resources/read"
                && error.get("code") == Some(code::LEGACY_NO_RESOURCE.into())
            {
                error.insert("code", code::INVALID_PARAMS);
            }
            return;
        }
    };
    let mut result_meta = result.text("_meta").and_then(RawObject::parse).unwrap_or_default();
    if result_meta.remove(meta::SERVER) || is_modern {
        if is_modern {
            result_meta.insert(meta::SERVER, mcp::identity());
        }
        if is_modern && method == mcp::LISTEN {
            result_meta.insert(meta::SUBSCRIPTION, id.clone());
        }
        result.insert_text("_meta", result_meta.to_bytes().into());
    }
    // Only the guard's own `input_required` has a type by now.
    if !is_modern || result.text("resultType").is_some() {
        return;
    }
    result.insert("resultType", "complete");
    if method.ends_with("/list") || matches!(method, "resources/read" | "server/discover") {
        result.insert("ttlMs", result.get("ttlMs").unwrap_or(0.into()));
        // Tasks see different things, so no cache may share this result.
        result.insert("cacheScope", "private");
    }
}
