//! One item of a response's `output`: whether it is a call, and which of its fields the client may get.

use serde_json::{Value, json};

use super::call::CallItemKind;
use crate::server::llm::wire::format::{ReplyContext, ReplyOptions};
use crate::server::llm::wire::json::{field, is_one_of, list, lookalike_key, pick, set, text};

/// The items that report what the provider's own tools did.
const HOSTED: &str = "web_search_call file_search_call code_interpreter_call image_generation_call mcp_call \
    mcp_list_tools mcp_approval_request clock_call clock_call_output program program_output shell_call_output \
    tool_search_output video_read_call_output video_metadata_call_output";
/// The fields of the events between an item's start and its end, for ordinary items and for hosted tools.
const EVENT_FIELDS: &str = "item_id content_index summary_index annotation_index command_index delta text \
    refusal logprobs annotation obfuscation status";
const HOSTED_EVENT_FIELDS: &str = "item_id command_index delta obfuscation code arguments command output \
    partial_image_b64 partial_image_index background output_format quality size";
/// The last part of the type of such an event.
const EVENT_STEPS: &str = "delta done added in_progress completed failed searching interpreting generating partial_image compacting";
/// The id of a message that the guard wrote starts with this.
pub(super) const GUARD_MESSAGE_PREFIX: &str = "msg_taskgate_";

pub(super) struct OutputItem {
    pub(super) kind: ItemKind,
    pub(super) value: Value,
    /// None of its numbers was rounded.
    pub(super) exact: bool,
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
    pub(super) fn new(item: &Value, is_done: bool, cx: &ReplyContext) -> Option<Self> {
        let with_parts = |keys, lists: &[&str]| {
            let mut kept = pick(item, keys);
            for key in lists.iter().filter(|key| field(item, key).is_some()) {
                set(&mut kept, key, list(item, key).iter().filter_map(known_part).collect::<Vec<_>>());
            }
            kept
        };
        let (kind, value) = match text(item, "type") {
            _ if is_hosted(item, &cx.options.hosted_tools) => (ItemKind::Other, item.clone()),
            "message" => (ItemKind::Message, with_parts("type id role status phase", &["content"])),
            "reasoning" => {
                (ItemKind::Reasoning, with_parts("type id status encrypted_content", &["summary", "content"]))
            }
            "compaction" | "reasoning_deadline" | "current_time_reminder" => (
                ItemKind::Other,
                pick(item, "type id encrypted_content created_by deadline reason current_time"),
            ),
            other => (ItemKind::Call(CallItemKind::from_type(other)?), item.clone()),
        };
        Some(Self { kind, value, exact: cx.exact, is_done, is_listed: false, client_index: None })
    }

    pub(super) fn is_call(&self) -> bool {
        matches!(self.kind, ItemKind::Call(_))
    }

    pub(super) fn has_same_type(&self, other: &Self) -> bool {
        self.kind == other.kind && self.value.get("type") == other.value.get("type")
    }

    /// Returns the form of an event that the client may get, if it is an event that this kind of item has.
    pub(super) fn filter_event(&self, event: &Value) -> Option<Value> {
        let (subject, step) = text(event, "type").strip_prefix("response.")?.rsplit_once('.')?;
        let belongs = match self.kind {
            ItemKind::Call(_) => false,
            ItemKind::Message => {
                is_one_of(subject, "output_text refusal content_part output_text.annotation")
            }
            ItemKind::Reasoning => is_one_of(
                subject,
                "reasoning_summary_part reasoning_summary_text reasoning_text content_part",
            ),
            ItemKind::Other => subject
                .strip_prefix(text(&self.value, "type"))
                .is_some_and(|rest| matches!(rest, "" | "_code" | "_arguments" | "_command" | "_content")),
        };
        if !(belongs && is_one_of(step, EVENT_STEPS)) {
            return None;
        }
        let mut kept =
            pick(event, if self.kind == ItemKind::Other { HOSTED_EVENT_FIELDS } else { EVENT_FIELDS });
        if subject.ends_with("_part") {
            set(&mut kept, "part", known_part(event.get("part")?)?);
        }
        Some(kept)
    }
}

/// Returns true if the item reports on a tool that the provider ran, and that the task granted.
fn is_hosted(item: &Value, granted: &[String]) -> bool {
    let is_granted = |name: &str| {
        granted.iter().any(|it| it == name) && lookalike_key(item, "type execution environment").is_none()
    };
    let on_server = text(item, "execution") == "server";
    let in_container = || item.pointer("/environment/type").is_some_and(|it| it == "container_reference");
    match text(item, "type") {
        "shell_call" => in_container() && is_granted("hosted_shell"),
        "tool_search_call" => on_server && is_granted("hosted_tool_search"),
        "video_read_call" | "video_metadata_call" => on_server && is_granted("hosted_video_read"),
        other => is_one_of(other, HOSTED) && !granted.is_empty() && lookalike_key(item, "type").is_none(),
    }
}

fn known_part(part: &Value) -> Option<Value> {
    is_one_of(text(part, "type"), "output_text refusal summary_text reasoning_text")
        .then(|| pick(part, "type text refusal annotations logprobs"))
}

pub(super) fn message_text(message: &Value) -> String {
    list(message, "content").iter().flat_map(|part| [text(part, "text"), text(part, "refusal")]).collect()
}

pub(super) fn guard_message(text: &str, options: &ReplyOptions) -> Value {
    let content = json!([{ "type": "output_text", "text": text, "annotations": [], "logprobs": [] }]);
    let id = format!("{GUARD_MESSAGE_PREFIX}{}", options.nonce);
    json!({ "type": "message", "id": id, "role": "assistant", "status": "completed", "content": content })
}
