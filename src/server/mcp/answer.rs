//! The guard's reply to a call, in MCP's forms.

use serde_json::{Value, json};
use taskgate_core::event::CallOutcome;
use taskgate_core::{Reason, Refusal};

use crate::server::guard::{Answer, Declined, Rejection, Reply, Returned};
use crate::upstream::Payload;
use crate::upstream::mcp::protocol::{self as mcp, Era, code, meta};

/// The key of the guard's own notes in a result's `_meta`.
const NOTES: &str = "taskgate";

/// A result, or a JSON-RPC error object.
pub(super) type Answered = Result<Value, Value>;

/// A tool's refusal or failure is a result, which the model sees; another method's is an error.
pub(super) fn of(
    reply: Result<Reply, Declined>,
    as_tool: bool,
    allowed: impl FnOnce() -> Vec<String>,
) -> Answered {
    let Reply { answer, task, .. } = match reply {
        Ok(reply) => reply,
        Err(declined) => {
            return trouble(
                as_tool,
                code::INTERNAL,
                Rejection::from(declined).message().to_owned(),
                Value::Null,
            );
        }
    };
    let (settled, returned) = match answer {
        Answer::Ended { settled, returned } => (settled, returned),
        Answer::Pending { refusal: Refusal { gate, reason, message }, approval, .. } => {
            let notes = json!({ "outcome": "pending", "gate": gate, "reason": reason, "approval": approval, "task": task });
            return trouble(
                as_tool,
                code::REFUSED,
                format!("Pending ({reason}, id {approval}): {message}"),
                notes,
            );
        }
        Answer::Blocked(refusal) => {
            let allowed = if refusal.reason == Reason::TaskHandedOff { Vec::new() } else { allowed() };
            let text = refusal.explained(&allowed, &task);
            let Refusal { gate, reason, .. } = refusal;
            let code = if matches!(reason, Reason::UnknownAction | Reason::ActionNotAllowed) {
                code::NO_METHOD
            } else {
                code::REFUSED
            };
            return trouble(
                as_tool,
                code,
                text,
                json!({ "outcome": "blocked", "gate": gate, "reason": reason, "allowed": allowed, "task": task }),
            );
        }
    };
    let failed = settled.outcome != CallOutcome::Completed;
    match returned {
        Returned::Mcp(answer) => answer,
        Returned::Nothing => {
            let warning = if settled.outcome == CallOutcome::Unknown {
                " It may have run; do not repeat it blindly."
            } else {
                ""
            };
            let text = format!("The call did not complete: {}.{warning}", settled.error.unwrap_or_default());
            trouble(as_tool, code::INTERNAL, text, json!({ "outcome": settled.outcome, "task": task }))
        }
        Returned::Value(value) if !as_tool => Ok(value),
        Returned::Value(Value::Null) => Ok(result("Allowed.".to_owned(), None, false)),
        Returned::Value(value) | Returned::Http(_, Payload::Value(value)) => {
            Ok(result(value.as_str().map_or_else(|| value.to_string(), str::to_owned), Some(value), failed))
        }
        Returned::Http(_, ref payload @ Payload::Verbatim(ref bytes)) => {
            Ok(result(String::from_utf8_lossy(bytes).into_owned(), payload.to_value().ok(), failed))
        }
    }
}

fn result(text: String, structured: Option<Value>, is_error: bool) -> Value {
    let content = json!([{ "type": "text", "text": text }]);
    let structured = structured.filter(Value::is_object).map(|it| ("structuredContent", it));
    [("content", content), ("isError", is_error.into())].into_iter().chain(structured).collect()
}

pub(super) fn trouble(as_tool: bool, code: i64, text: String, notes: Value) -> Answered {
    if as_tool {
        Ok(
            json!({ "content": [{ "type": "text", "text": text }], "isError": true, "_meta": { NOTES: notes } }),
        )
    } else {
        Err(json!({ "code": code, "message": text, "data": notes }))
    }
}

/// Gives an answer the fields and codes of the client's era, whichever its server spoke.
pub(super) fn dress(answer: &mut Answered, era: Era, method: &str, id: &Value) {
    if let Some(code) = answer.as_mut().err().and_then(|fault| fault.get_mut("code"))
        && (era, method, code.as_i64()) == (Era::Modern, "resources/read", Some(code::LEGACY_NO_RESOURCE))
    {
        *code = code::INVALID_PARAMS.into();
    }
    let Ok(Value::Object(result)) = answer else { return };
    if let Some(Value::Object(notes)) = result.get_mut("_meta") {
        notes.shift_remove(meta::SERVER);
    }
    if era == Era::Legacy {
        return;
    }
    let is_complete = *result.entry("resultType").or_insert("complete".into()) == "complete";
    if is_complete && (method.ends_with("/list") || matches!(method, "resources/read" | "server/discover")) {
        result.entry("ttlMs").or_insert(0.into());
        // What one task may see, another may not.
        result.insert("cacheScope".to_owned(), "private".into());
    }
    if let Value::Object(notes) = result.entry("_meta").or_insert(json!({})) {
        notes.insert(meta::SERVER.to_owned(), mcp::identity());
        if method == mcp::LISTEN {
            notes.insert(meta::SUBSCRIPTION.to_owned(), id.clone());
        }
    }
}
