//! The items of a response's `output`: which are calls, and what of the others may pass.

use serde_json::{Value, json};
use taskgate_core::ParseError;

use crate::server::llm::wire::Terms;
use crate::server::llm::wire::call::{Arguments, or_unnamed, qualified};
use crate::server::llm::wire::value::{field, is_among, list, lookalike, pick, set, text, update};

const CALLS: &str = "function_call custom_tool_call computer_call local_shell_call shell_call apply_patch_call \
    tool_search_call video_read_call video_metadata_call";
/// What the provider's own tools did.
const HOSTED: &str = "web_search_call file_search_call code_interpreter_call image_generation_call mcp_call \
    mcp_list_tools mcp_approval_request clock_call clock_call_output program program_output shell_call_output \
    tool_search_output video_read_call_output video_metadata_call_output";
const VIDEO: &str = "file_id video_id start_seconds end_seconds modalities frames compression";
/// Starts the id of a message that the guard wrote.
pub(super) const OWN_MESSAGE: &str = "msg_taskgate_";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Message,
    Reasoning,
    /// The client would run it.
    Call,
    Other,
}

/// The item as it is kept; `None` for a type that is not known to be harmless or to be a call.
pub(super) fn admit(item: &Value, terms: &Terms) -> Option<(Role, Value)> {
    let granted = |name: &str| {
        terms.hosted.iter().any(|it| it == name) && lookalike(item, "type execution environment").is_none()
    };
    let on_server = text(item, "execution") == "server";
    let is_hosted = match text(item, "type") {
        "shell_call" => {
            granted("hosted_shell")
                && item.pointer("/environment/type").is_some_and(|it| it == "container_reference")
        }
        "tool_search_call" => on_server && granted("hosted_tool_search"),
        "video_read_call" | "video_metadata_call" => on_server && granted("hosted_video_read"),
        kind => is_among(kind, HOSTED) && !terms.hosted.is_empty() && lookalike(item, "type").is_none(),
    };
    let with_parts = |keys, lists: &[&str]| {
        let mut kept = pick(item, keys);
        for key in lists.iter().filter(|key| field(item, key).is_some()) {
            set(&mut kept, key, list(item, key).iter().filter_map(part).collect::<Vec<_>>());
        }
        kept
    };
    Some(match text(item, "type") {
        _ if is_hosted => (Role::Other, item.clone()),
        "message" => (Role::Message, with_parts("type id role status phase", &["content"])),
        "reasoning" => {
            (Role::Reasoning, with_parts("type id status encrypted_content", &["summary", "content"]))
        }
        "compaction" | "reasoning_deadline" | "current_time_reminder" => {
            (Role::Other, pick(item, "type id encrypted_content created_by deadline reason current_time"))
        }
        kind if is_among(kind, CALLS) => (Role::Call, item.clone()),
        _ => return None,
    })
}

pub(super) fn part(part: &Value) -> Option<Value> {
    is_among(text(part, "type"), "output_text refusal summary_text reasoning_text")
        .then(|| pick(part, "type text refusal annotations logprobs"))
}

/// What a message says.
pub(super) fn spoken(message: &Value) -> String {
    list(message, "content").iter().flat_map(|part| [text(part, "text"), text(part, "refusal")]).collect()
}

pub(super) fn own_message(terms: &Terms, text: &str) -> Value {
    let content = json!([{ "type": "output_text", "text": text, "annotations": [], "logprobs": [] }]);
    let id = format!("{OWN_MESSAGE}{}", terms.nonce);
    json!({ "type": "message", "id": id, "role": "assistant", "status": "completed", "content": content })
}

/// The member that holds the arguments of a call which has them as a value.
fn payload(call: &Value) -> &'static str {
    match text(call, "type") {
        "computer_call" if field(call, "action").is_none() && !list(call, "actions").is_empty() => "actions",
        "apply_patch_call" => "operation",
        "tool_search_call" => "arguments",
        _ => "action",
    }
}

/// A call's action and arguments.
pub(super) fn read(call: &Value, exact: bool, terms: &Terms) -> (String, Result<Value, ParseError>) {
    let (kind, mut arguments) = (text(call, "type"), Arguments::default());
    let action = match kind {
        "function_call" | "custom_tool_call" => qualified(call, "namespace"),
        _ => kind.trim_end_matches("_call").to_owned(),
    };
    let given = match kind {
        "function_call" => Some(call.get("arguments").cloned().unwrap_or_default()),
        "custom_tool_call" => {
            field(call, "input").filter(|it| it.is_string()).map(|it| json!({ "value": it }))
        }
        "video_read_call" | "video_metadata_call" => Some(pick(call, VIDEO)),
        _ if payload(call) == "actions" => Some(json!({ "value": call.get("actions") })),
        _ => field(call, payload(call)).cloned(),
    };
    let Some(given) = given else { return (action, Err(ParseError::malformed("it has no arguments"))) };
    arguments.push(&given, exact);
    (action, arguments.object(terms))
}

/// The call, written from these arguments.
pub(super) fn write(call: &Value, id: &str, args: Value) -> Value {
    let kind = text(call, "type");
    let mut written = pick(call, "type id caller async pending_safety_checks");
    update(&mut written, json!({ "call_id": id, "status": "completed" }));
    if is_among(kind, "function_call custom_tool_call") {
        set(&mut written, "name", or_unnamed(text(call, "name")));
        if !text(call, "namespace").is_empty() {
            update(&mut written, pick(call, "namespace"));
        }
    } else if is_among(kind, "tool_search_call video_read_call video_metadata_call") {
        set(&mut written, "execution", "client");
    } else if kind == "shell_call" && field(call, "environment").is_some() {
        set(&mut written, "environment", json!({ "type": "local" }));
    }
    match kind {
        "function_call" => set(&mut written, "arguments", args.to_string()),
        "custom_tool_call" => set(&mut written, "input", text(&args, "value")),
        "video_read_call" | "video_metadata_call" => update(&mut written, args),
        _ if payload(call) == "actions" => set(&mut written, "actions", list(&args, "value")),
        _ => set(&mut written, payload(call), args),
    }
    written
}

/// The input item that answers a call with a text. A screenshot, a tool list or a video cannot be one.
pub(super) fn answer(call: &Value, id: &str, said: &str) -> Option<Value> {
    let kind = text(call, "type");
    let mut answer = json!({ "type": format!("{kind}_output"), "call_id": id, "output": said });
    match kind {
        "function_call" | "custom_tool_call" => {}
        "local_shell_call" => set(&mut answer, "id", id),
        "apply_patch_call" => set(&mut answer, "status", "failed"),
        "shell_call" => {
            let outcome = json!({ "type": "exit", "exit_code": 126 });
            set(&mut answer, "output", json!([{ "stdout": "", "stderr": said, "outcome": outcome }]));
        }
        _ => return None,
    }
    if field(call, "caller").is_some() {
        update(&mut answer, pick(call, "caller"));
    }
    Some(answer)
}

/// The id of the call that an input item answers.
pub(super) fn answered(item: &Value) -> Option<&str> {
    let kind = text(item, "type").strip_suffix("_output")?;
    let id = field(item, "call_id").or(field(item, "id"))?.as_str();
    id.filter(|_| is_among(kind, CALLS) || kind == "tool_search")
}

pub(super) fn is_call(item: &Value) -> bool {
    is_among(text(item, "type"), CALLS)
}
