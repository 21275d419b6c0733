//! One block of a message's content.

use serde_json::{Value, json};

use crate::server::llm::wire::call::{Arguments, or_unnamed};
use crate::server::llm::wire::value::{append, field, grow, is_among, lookalike, pick, set, text, update};
use crate::server::llm::wire::{Out, Terms};

/// What the provider's own tools did.
const HOSTED: &str = "server_tool_use mcp_tool_use mcp_tool_result mcp_tool_listing container_upload \
    web_search_tool_result web_fetch_tool_result advisor_tool_result tool_search_tool_result \
    code_execution_tool_result bash_code_execution_tool_result text_editor_code_execution_tool_result";

pub(super) struct Block {
    pub(super) value: Value,
    /// The input that came in deltas, and the one that came with the block's start.
    streamed: Arguments,
    given: Arguments,
    pub(super) open: bool,
    /// Its index in the client's stream, once it has begun there.
    pub(super) shown: Option<usize>,
}

impl Block {
    /// `None` for a type that is not known to be harmless or to be a call.
    pub(super) fn new(start: &Value, exact: bool, terms: &Terms) -> Option<Self> {
        let value = match text(start, "type") {
            "text" => pick(start, "type text citations"),
            "thinking" => pick(start, "type thinking signature"),
            "redacted_thinking" => pick(start, "type data"),
            "compaction" => pick(start, "type content encrypted_content signature tool_changes"),
            "fallback" => pick(start, "type from to trigger"),
            "tool_use" => pick(start, "type id name caller toolset_name"),
            kind if is_among(kind, HOSTED)
                && !terms.hosted.is_empty()
                && lookalike(start, "type").is_none() =>
            {
                start.clone()
            }
            _ => return None,
        };
        let mut given = Arguments::default();
        field(start, "input").into_iter().for_each(|input| given.push_value(input, exact));
        Some(Self { value, streamed: Arguments::default(), given, open: true, shown: None })
    }

    pub(super) fn kind(&self) -> &str {
        text(&self.value, "type")
    }

    pub(super) fn is_call(&self) -> bool {
        self.kind() == "tool_use"
    }

    /// Whether its deltas may leave as they come.
    pub(super) fn flows(&self) -> bool {
        matches!(self.kind(), "text" | "thinking")
    }

    pub(super) fn input(&self) -> &Arguments {
        if self.streamed.as_str().trim().is_empty() { &self.given } else { &self.streamed }
    }

    /// Takes a delta, and gives it as it may be passed on. One that does not fit the block is dropped.
    pub(super) fn add(&mut self, delta: &Value, exact: bool) -> Option<Value> {
        let (kind, key) = match (self.kind(), text(delta, "type")) {
            ("text", kind @ "text_delta") => (kind, "text"),
            ("thinking", kind @ "thinking_delta") => (kind, "thinking"),
            ("thinking", kind @ "signature_delta") => (kind, "signature"),
            ("text", "citations_delta") => {
                append(&mut self.value, "citations", field(delta, "citation").cloned());
                return Some(pick(delta, "type citation"));
            }
            ("compaction", "compaction_delta") => {
                update(&mut self.value, pick(delta, "content encrypted_content signature tool_changes"));
                return None;
            }
            (_, "input_json_delta") => {
                self.streamed.push(delta.get("partial_json")?, exact);
                return None;
            }
            _ => return None,
        };
        let piece = text(delta, key);
        if key == "signature" {
            set(&mut self.value, key, piece);
        } else {
            grow(&mut self.value, json!({ key: piece }));
        }
        Some(json!({ "type": kind, key: piece }))
    }

    pub(super) fn close(&mut self, terms: &Terms) {
        self.open = false;
        if is_among(self.kind(), "server_tool_use mcp_tool_use")
            && let Ok(input) = self.input().object(terms)
        {
            set(&mut self.value, "input", input);
        }
    }

    /// The call, written from these arguments.
    pub(super) fn write(&self, id: &str, args: Value) -> Value {
        let mut call = json!({ "type": "tool_use", "id": id, "name": or_unnamed(text(&self.value, "name")) });
        set(&mut call, "input", args);
        update(&mut call, pick(&self.value, "caller"));
        if !text(&self.value, "toolset_name").is_empty() {
            update(&mut call, pick(&self.value, "toolset_name"));
        }
        call
    }
}

/// Writes a finished block as the events that would have brought it.
pub(super) fn unroll(mut block: Value, index: usize, out: &mut Out) {
    let mut deltas = Vec::new();
    let mut defer = |block: &mut Value, key: &str, kind: &str| {
        if !text(block, key).is_empty() {
            deltas.push(json!({ "type": kind, key: text(block, key) }));
        }
        set(block, key, "");
    };
    match text(&block, "type") {
        "text" => defer(&mut block, "text", "text_delta"),
        "thinking" => {
            defer(&mut block, "thinking", "thinking_delta");
            defer(&mut block, "signature", "signature_delta");
        }
        "tool_use" | "server_tool_use" | "mcp_tool_use" => {
            let input = block.get_mut("input").map(|input| std::mem::replace(input, json!({})));
            deltas.extend(
                input.map(|it| json!({ "type": "input_json_delta", "partial_json": it.to_string() })),
            );
        }
        _ => {}
    }
    out.event(&json!({ "type": "content_block_start", "index": index, "content_block": block }));
    for delta in deltas {
        out.event(&json!({ "type": "content_block_delta", "index": index, "delta": delta }));
    }
    out.event(&json!({ "type": "content_block_stop", "index": index }));
}
