//! One block of a message's content.

use serde_json::{Value, json};

use crate::server::llm::reply::ProposedCall;
use crate::server::llm::wire::arguments::{ArgumentText, or_unnamed, proposed_call, qualified_name, rebuild};
use crate::server::llm::wire::format::ReplyContext;
use crate::server::llm::wire::json::{
    append, apply_delta, field, is_blank, is_one_of, member, merge, merged, pick, remove, remove_lookalikes,
    set, text,
};
use crate::server::llm::wire::lossless;

/// The blocks that report what the provider's own tools did.
const HOSTED: &str = "server_tool_use mcp_tool_use mcp_tool_result mcp_tool_listing container_upload \
    web_search_tool_result web_fetch_tool_result advisor_tool_result tool_search_tool_result \
    code_execution_tool_result bash_code_execution_tool_result text_editor_code_execution_tool_result";

pub(super) struct ContentBlock {
    pub(super) kind: BlockKind,
    pub(super) value: Value,
    /// The input that came in deltas. If there is none, the one that came with the block's start counts.
    pub(super) streamed_input: ArgumentText,
    /// The deltas of types that the guard does not know how to add to `value`.
    other_deltas: Vec<Value>,
    /// The fields of the events that started and stopped it.
    pub(super) start_event: Value,
    pub(super) stop_event: Value,
    pub(super) is_open: bool,
    /// The block's index in the client's stream, once it has started there.
    pub(super) client_index: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum BlockKind {
    Text,
    /// A call that the client would run.
    Call,
    /// A call that the provider runs itself.
    HostedCall,
    Other,
    /// The provider has taken it back, because the model did not get to finish it.
    Retracted {
        is_call: bool,
    },
}

impl ContentBlock {
    /// Returns `None` for a type that is neither a call nor known to be harmless.
    pub(super) fn new(mut value: Value, is_open: bool, cx: &ReplyContext) -> Option<Self> {
        remove_lookalikes(&mut value, "type");
        let may_be_hosted = !cx.options.hosted_tools.is_empty();
        let kind = match text(&value, "type") {
            "text" => BlockKind::Text,
            "thinking" | "redacted_thinking" | "compaction" | "fallback" => BlockKind::Other,
            "tool_use" => BlockKind::Call,
            "server_tool_use" | "mcp_tool_use" if may_be_hosted => BlockKind::HostedCall,
            other if is_one_of(other, HOSTED) && may_be_hosted => BlockKind::Other,
            _ => return None,
        };
        let (streamed_input, other_deltas, start_event, stop_event, client_index) = Default::default();
        Some(Self {
            kind,
            value,
            streamed_input,
            other_deltas,
            start_event,
            stop_event,
            is_open,
            client_index,
        })
    }

    pub(super) fn takes_input(&self) -> bool {
        matches!(self.kind, BlockKind::Call | BlockKind::HostedCall)
    }

    pub(super) fn is_retracted(&self) -> bool {
        matches!(self.kind, BlockKind::Retracted { .. })
    }

    pub(super) fn apply(&mut self, delta: &Value) {
        match text(delta, "type") {
            "input_json_delta" => {
                self.streamed_input.push(&ArgumentText::text_of(member(delta, "partial_json")))
            }
            _ if self.kind == BlockKind::Call => {}
            "text_delta" => apply_delta(&mut self.value, json!({ "text": text(delta, "text") })),
            "thinking_delta" => apply_delta(&mut self.value, json!({ "thinking": text(delta, "thinking") })),
            "signature_delta" => merge(&mut self.value, pick(delta, "signature")),
            "citations_delta" => append(&mut self.value, "citations", field(delta, "citation").cloned()),
            "compaction_delta" => {
                let mut fields = delta.clone();
                remove(&mut fields, "type");
                remove_lookalikes(&mut fields, "type");
                merge(&mut self.value, fields);
            }
            _ => self.other_deltas.push(delta.clone()),
        }
    }

    pub(super) fn close(&mut self, mut stop_event: Value) {
        remove_lookalikes(&mut stop_event, "incomplete");
        if let Some(flag) = stop_event.get_mut("incomplete").filter(|flag| !flag.is_null()) {
            // Languages disagree on whether a value such as `{}` is true, so the client gets the guard's reading.
            *flag = (!is_blank(flag)).into();
        }
        if member(&stop_event, "incomplete") == true {
            self.kind = BlockKind::Retracted { is_call: self.kind == BlockKind::Call };
        }
        if self.kind == BlockKind::HostedCall
            && let Some(input) = lossless::plain_text(&self.streamed_input.text)
            && let Ok(input) = lossless::parse(&input)
        {
            set(&mut self.value, "input", input);
        }
        (self.is_open, self.stop_event) = (false, stop_event);
    }

    pub(super) fn proposed(&self, max_depth: usize) -> ProposedCall {
        let args = match self.streamed_input.is_blank() {
            true => ArgumentText::of(member(&self.value, "input")).parse(max_depth),
            false => self.streamed_input.parse(max_depth),
        };
        proposed_call(text(&self.value, "id"), qualified_name(&self.value, "toolset_name"), args)
    }

    /// Builds this call's block with the given id and arguments.
    pub(super) fn build_call(&self, id: &str, args: Value) -> Value {
        let mut call = json!({ "type": "tool_use", "id": id, "name": or_unnamed(text(&self.value, "name")) });
        set(&mut call, "input", args);
        if !text(&self.value, "toolset_name").is_empty() {
            merge(&mut call, pick(&self.value, "toolset_name"));
        }
        rebuild(&self.value, call)
    }

    /// Writes a finished block as the events that would have streamed it.
    pub(super) fn write_events(&self, index: usize, cx: &mut ReplyContext) {
        let (mut block, mut deltas) = (self.value.clone(), Vec::new());
        let streamed_keys = match text(&block, "type") {
            "text" => "text",
            "thinking" => "thinking signature",
            _ => "",
        };
        for key in streamed_keys.split_ascii_whitespace().filter(|key| !text(&self.value, key).is_empty()) {
            deltas.push(json!({ "type": format!("{key}_delta"), key: text(&block, key) }));
            set(&mut block, key, "");
        }
        if let Some(input) = block.get_mut("input").filter(|_| self.takes_input()) {
            let input = ArgumentText::text_of(&std::mem::replace(input, json!({})));
            deltas.push(json!({ "type": "input_json_delta", "partial_json": input }));
        }
        let start = json!({ "type": "content_block_start", "index": index, "content_block": block });
        cx.write_event(&merged(self.start_event.clone(), start));
        for delta in deltas.iter().chain(&self.other_deltas) {
            cx.write_event(&json!({ "type": "content_block_delta", "index": index, "delta": delta }));
        }
        self.write_stop(index, cx);
    }

    pub(super) fn write_stop(&self, index: usize, cx: &mut ReplyContext) {
        cx.write_event(&merged(
            self.stop_event.clone(),
            json!({ "type": "content_block_stop", "index": index }),
        ));
    }
}
