//! One block of a message's content.

use serde_json::{Value, json};

use crate::server::llm::reply::ProposedCall;
use crate::server::llm::wire::arguments::{ArgumentText, or_unnamed, proposed_call, qualified_name};
use crate::server::llm::wire::format::ReplyContext;
use crate::server::llm::wire::json::{
    append, apply_delta, field, is_one_of, lookalike_key, member, merge, pick, set, text,
};

/// The blocks that report what the provider's own tools did.
const HOSTED: &str = "server_tool_use mcp_tool_use mcp_tool_result mcp_tool_listing container_upload \
    web_search_tool_result web_fetch_tool_result advisor_tool_result tool_search_tool_result \
    code_execution_tool_result bash_code_execution_tool_result text_editor_code_execution_tool_result";

pub(super) struct ContentBlock {
    pub(super) kind: BlockKind,
    pub(super) value: Value,
    /// The input that came with the block's start. It counts only if none came in deltas.
    initial_input: ArgumentText,
    streamed_input: ArgumentText,
    pub(super) is_open: bool,
    /// The block's index in the client's stream, once it has started there.
    pub(super) client_index: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum BlockKind {
    Text,
    Thinking,
    Compaction,
    /// A call that the client would run.
    Call,
    /// A call that the provider runs itself.
    HostedCall,
    Other,
}

impl ContentBlock {
    /// Returns `None` for a type that is neither a call nor known to be harmless.
    pub(super) fn new(start: &Value, cx: &ReplyContext) -> Option<Self> {
        let may_be_hosted = || !cx.options.hosted_tools.is_empty() && lookalike_key(start, "type").is_none();
        let (kind, value) = match text(start, "type") {
            "text" => (BlockKind::Text, pick(start, "type text citations")),
            "thinking" => (BlockKind::Thinking, pick(start, "type thinking signature")),
            "redacted_thinking" => (BlockKind::Other, pick(start, "type data")),
            "compaction" => {
                (BlockKind::Compaction, pick(start, "type content encrypted_content signature tool_changes"))
            }
            "fallback" => (BlockKind::Other, pick(start, "type from to trigger")),
            "tool_use" => (BlockKind::Call, pick(start, "type id name caller toolset_name")),
            "server_tool_use" | "mcp_tool_use" if may_be_hosted() => (BlockKind::HostedCall, start.clone()),
            other if is_one_of(other, HOSTED) && may_be_hosted() => (BlockKind::Other, start.clone()),
            _ => return None,
        };
        let (mut initial_input, streamed_input): (ArgumentText, _) = Default::default();
        initial_input.push_value(member(start, "input"), cx.exact);
        Some(Self { kind, value, initial_input, streamed_input, is_open: true, client_index: None })
    }

    fn input(&self) -> &ArgumentText {
        if self.streamed_input.text.trim().is_empty() { &self.initial_input } else { &self.streamed_input }
    }

    /// Applies a delta, and returns what the client may get of it. A delta of the wrong type is dropped.
    pub(super) fn apply(&mut self, delta: &Value, exact: bool) -> Option<Value> {
        let delta_type = text(delta, "type");
        let key = match (self.kind, delta_type) {
            (BlockKind::Text, "text_delta") => "text",
            (BlockKind::Thinking, "thinking_delta") => "thinking",
            (BlockKind::Thinking, "signature_delta") => "signature",
            (BlockKind::Text, "citations_delta") => {
                append(&mut self.value, "citations", field(delta, "citation").cloned());
                return Some(pick(delta, "type citation"));
            }
            (BlockKind::Compaction, "compaction_delta") => {
                merge(&mut self.value, pick(delta, "content encrypted_content signature tool_changes"));
                return None;
            }
            (_, "input_json_delta") => {
                self.streamed_input.push(member(delta, "partial_json"), exact);
                return None;
            }
            _ => return None,
        };
        let piece = text(delta, key);
        if key == "signature" {
            set(&mut self.value, key, piece);
        } else {
            apply_delta(&mut self.value, json!({ key: piece }));
        }
        Some(json!({ "type": delta_type, key: piece }))
    }

    pub(super) fn close(&mut self, max_depth: usize) {
        self.is_open = false;
        if self.kind == BlockKind::HostedCall
            && let Ok(input) = self.input().parse(max_depth)
        {
            set(&mut self.value, "input", input);
        }
    }

    pub(super) fn proposed(&self, max_depth: usize) -> ProposedCall {
        let action = qualified_name(&self.value, "toolset_name");
        proposed_call(text(&self.value, "id"), action, self.input().parse(max_depth))
    }

    /// Builds this call's block with the given id and arguments.
    pub(super) fn build_call(&self, id: &str, args: Value) -> Value {
        let mut call = json!({ "type": "tool_use", "id": id, "name": or_unnamed(text(&self.value, "name")) });
        set(&mut call, "input", args);
        let has_toolset = !text(&self.value, "toolset_name").is_empty();
        merge(&mut call, pick(&self.value, if has_toolset { "caller toolset_name" } else { "caller" }));
        call
    }
}

/// Writes a finished block as the events that would have streamed it.
pub(super) fn write_events(mut block: Value, index: usize, cx: &mut ReplyContext) {
    let mut deltas = Vec::new();
    let mut move_to_delta = |block: &mut Value, key: &str| {
        if !text(block, key).is_empty() {
            deltas.push(json!({ "type": format!("{key}_delta"), key: text(block, key) }));
        }
        set(block, key, "");
    };
    match text(&block, "type") {
        "text" => move_to_delta(&mut block, "text"),
        "thinking" => ["thinking", "signature"].into_iter().for_each(|key| move_to_delta(&mut block, key)),
        "tool_use" | "server_tool_use" | "mcp_tool_use" => {
            let input = block.get_mut("input").map(|input| std::mem::replace(input, json!({})).to_string());
            deltas.extend(input.map(|input| json!({ "type": "input_json_delta", "partial_json": input })));
        }
        _ => {}
    }
    cx.write_event(&json!({ "type": "content_block_start", "index": index, "content_block": block }));
    for delta in deltas {
        cx.write_event(&json!({ "type": "content_block_delta", "index": index, "delta": delta }));
    }
    write_stop(index, cx);
}

pub(super) fn write_stop(index: usize, cx: &mut ReplyContext) {
    cx.write_event(&json!({ "type": "content_block_stop", "index": index }));
}
