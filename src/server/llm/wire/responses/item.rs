//! One item of a response's `output`: whether it is a call, and which events belong to it.

use serde_json::{Value, json};

use super::call::CallItemKind;
use crate::server::llm::wire::format::{ReplyContext, ReplyOptions};
use crate::server::llm::wire::json::{is_one_of, list, list_mut, member, remove_lookalikes, text};

/// The items that report what the provider's own tools did.
const HOSTED: &str = "web_search_call file_search_call code_interpreter_call image_generation_call mcp_call \
    mcp_list_tools mcp_approval_request clock_call clock_call_output program program_output shell_call_output \
    tool_search_output video_read_call_output video_metadata_call_output agent_message \
    multi_agent_call multi_agent_call_output";
/// The other types of item that are known to be no call, beside messages and reasoning.
pub(super) const HARMLESS: &str =
    "compaction compaction_summary context_compaction reasoning_deadline current_time_reminder";
const PART_TYPES: &str = "output_text refusal summary_text reasoning_text text";
/// The id of a message that the guard wrote starts with this.
pub(super) const GUARD_MESSAGE_PREFIX: &str = "msg_taskgate_";

pub(super) struct OutputItem {
    pub(super) kind: ItemKind,
    pub(super) value: Value,
    /// The other fields of the events that started and ended it.
    pub(super) start_event: Value,
    pub(super) end_event: Value,
    /// A call's arguments as its deltas gave them, for the servers that leave them out of the item.
    pub(super) streamed_arguments: String,
    pub(super) is_done: bool,
    /// The response's last event listed this item.
    pub(super) is_listed: bool,
    /// The item's index in the client's stream, once it has started there.
    pub(super) client_index: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ItemKind {
    Message,
    Reasoning,
    /// A call that the client would run.
    Call(CallItemKind),
    Other,
}

impl OutputItem {
    /// Returns `None` for a type that is neither a call nor known to be harmless.
    pub(super) fn new(mut value: Value, is_done: bool, cx: &ReplyContext) -> Option<Self> {
        remove_lookalikes(&mut value, "type execution environment content");
        let kind = match text(&value, "type") {
            _ if is_hosted(&value, &cx.options.hosted_tools) => ItemKind::Other,
            "message" => ItemKind::Message,
            "reasoning" => ItemKind::Reasoning,
            other if is_one_of(other, HARMLESS) => ItemKind::Other,
            other => ItemKind::Call(CallItemKind::from_type(other)?),
        };
        if matches!(kind, ItemKind::Message | ItemKind::Reasoning) {
            for key in ["content", "summary"] {
                list_mut(&mut value, key).into_iter().for_each(|parts| parts.retain_mut(is_known_part));
            }
        }
        let (start_event, end_event, streamed_arguments, is_listed, client_index) = Default::default();
        Some(Self {
            kind,
            value,
            start_event,
            end_event,
            streamed_arguments,
            is_done,
            is_listed,
            client_index,
        })
    }

    pub(super) fn is_call(&self) -> bool {
        matches!(self.kind, ItemKind::Call(_))
    }

    pub(super) fn has_same_type(&self, other: &Self) -> bool {
        self.kind == other.kind && self.value.get("type") == other.value.get("type")
    }

    /// Whether the client may get this event, which comes between the item's start and its end.
    pub(super) fn accepts(&self, event: &mut Value) -> bool {
        let subject = text(event, "type").strip_prefix("response.").unwrap_or_default();
        let belongs = match self.kind {
            ItemKind::Call(_) => false,
            ItemKind::Message => {
                ["output_text", "refusal", "content_part"].iter().any(|it| subject.starts_with(it))
            }
            ItemKind::Reasoning => ["reasoning", "content_part"].iter().any(|it| subject.starts_with(it)),
            ItemKind::Other => subject.starts_with(text(&self.value, "type")),
        };
        belongs && event.get_mut("part").is_none_or(is_known_part)
    }
}

/// Returns true if the item reports on a tool that the provider ran, and that the task granted.
fn is_hosted(item: &Value, granted: &[String]) -> bool {
    let is_granted = |name: &str| granted.iter().any(|it| it == name);
    let on_server = text(item, "execution") == "server";
    let in_container = || item.pointer("/environment/type").is_some_and(|it| it == "container_reference");
    match text(item, "type") {
        "shell_call" => in_container() && is_granted("hosted_shell"),
        "tool_search_call" => on_server && is_granted("hosted_tool_search"),
        "video_read_call" | "video_metadata_call" => on_server && is_granted("hosted_video_read"),
        other => is_one_of(other, HOSTED) && !granted.is_empty(),
    }
}

fn is_known_part(part: &mut Value) -> bool {
    remove_lookalikes(part, "type");
    is_one_of(text(part, "type"), PART_TYPES)
}

pub(super) fn message_text(message: &Value) -> String {
    let parts = list(message, "content").iter().flat_map(|part| [text(part, "text"), text(part, "refusal")]);
    parts.chain(member(message, "content").as_str()).collect()
}

pub(super) fn guard_message(text: &str, options: &ReplyOptions) -> Value {
    let content = json!([{ "type": "output_text", "text": text, "annotations": [], "logprobs": [] }]);
    let id = format!("{GUARD_MESSAGE_PREFIX}{}", options.nonce);
    json!({ "type": "message", "id": id, "role": "assistant", "status": "completed", "content": content })
}
