//! Writes a response's events for the client, with one response id and no gaps in the numbering.

use serde_json::{Value, json};

use crate::server::llm::wire::format::ReplyContext;
use crate::server::llm::wire::json::{field, list, merge, number, pick, set, text};

#[derive(Default)]
pub(super) struct EventWriter {
    /// The fields of the provider's current response, other than its output.
    pub(super) header: Value,
    /// The id that the client knows, once its stream has started.
    pub(super) response_id: Option<String>,
    output: Vec<Value>,
    sequence: u64,
}

impl EventWriter {
    pub(super) fn write(&mut self, kind: &str, mut event: Value, cx: &mut ReplyContext) {
        if !cx.options.streamed {
            return;
        }
        set(&mut event, "type", kind);
        let item =
            number(&event, "output_index").and_then(|index| self.output.get(usize::try_from(index).ok()?));
        if let Some(id) = item.and_then(|item| field(item, "id")).filter(|_| event.get("item_id").is_some()) {
            set(&mut event, "item_id", id.clone());
        }
        set(&mut event, "sequence_number", self.sequence);
        self.sequence += 1;
        cx.write_event(&event);
    }

    pub(super) fn start(&mut self, cx: &mut ReplyContext) {
        if self.response_id.is_some() {
            return;
        }
        self.response_id = Some(text(&self.header, "id").to_owned());
        let mut response = json!({});
        merge(&mut response, self.header.clone());
        set(&mut response, "status", "in_progress");
        set(&mut response, "output", json!([]));
        for key in ["error", "incomplete_details", "usage"] {
            set(&mut response, key, Value::Null);
        }
        for kind in ["response.created", "response.in_progress"] {
            self.write(kind, json!({ "response": response }), cx);
        }
    }

    /// Returns the item's index. Its id is kept unique and stable, because the SDKs depend on that.
    pub(super) fn open_item(&mut self, item: &Value, cx: &mut ReplyContext) -> usize {
        let (index, mut item) = (self.output.len(), item.clone());
        if field(&item, "id").is_some_and(|id| self.output.iter().any(|it| it.get("id") == Some(id))) {
            let id = format!("{}_{index}", text(&item, "id"));
            set(&mut item, "id", id);
        }
        self.output.push(item.clone());
        self.write("response.output_item.added", json!({ "output_index": index, "item": item }), cx);
        index
    }

    pub(super) fn close_item(&mut self, index: usize, item: &Value, cx: &mut ReplyContext) {
        let (Some(kept), mut item) = (self.output.get_mut(index), item.clone()) else { return };
        merge(&mut item, pick(kept, "id"));
        kept.clone_from(&item);
        self.write("response.output_item.done", json!({ "output_index": index, "item": item }), cx);
    }

    /// Writes a finished item as the events that would have streamed it.
    pub(super) fn write_item(&mut self, item: &Value, cx: &mut ReplyContext) -> usize {
        let (kind, mut empty) = (text(item, "type"), item.clone());
        let streamed_field = match kind {
            "message" => Some(("content", json!([]), "")),
            "function_call" => Some(("arguments", json!(""), "response.function_call_arguments")),
            "custom_tool_call" => Some(("input", json!(""), "response.custom_tool_call_input")),
            _ => None,
        };
        if let Some((key, empty_value, _)) = &streamed_field {
            merge(&mut empty, json!({ *key: empty_value, "status": "in_progress" }));
        }
        let index = self.open_item(&empty, cx);
        let location = json!({ "output_index": index, "item_id": text(item, "id") });
        match streamed_field {
            Some(("content", ..)) => {
                for (at, part) in list(item, "content").iter().enumerate() {
                    self.write_part(merged(&location, json!({ "content_index": at })), part, cx);
                }
            }
            Some((key, _, events)) => {
                let delta = merged(&location, json!({ "delta": text(item, key) }));
                self.write(&format!("{events}.delta"), delta, cx);
                let done = merged(&merged(&location, pick(item, "name")), pick(item, key));
                self.write(&format!("{events}.done"), done, cx);
            }
            None => {}
        }
        self.close_item(index, item, cx);
        index
    }

    fn write_part(&mut self, location: Value, part: &Value, cx: &mut ReplyContext) {
        let (events, key, blank, more) = match text(part, "type") {
            "refusal" => {
                ("response.refusal", "refusal", json!({ "type": "refusal", "refusal": "" }), json!({}))
            }
            _ => {
                let blank = json!({ "type": "output_text", "text": "", "annotations": [] });
                ("response.output_text", "text", blank, json!({ "logprobs": [] }))
            }
        };
        let (content, common) = (text(part, key), merged(&location, more));
        self.write("response.content_part.added", merged(&location, json!({ "part": blank })), cx);
        self.write(&format!("{events}.delta"), merged(&common, json!({ "delta": content })), cx);
        self.write(&format!("{events}.done"), merged(&common, json!({ key: content })), cx);
        self.write("response.content_part.done", merged(&location, json!({ "part": part })), cx);
    }

    /// Writes the last event, which holds the response as the client has seen it.
    pub(super) fn finish(&mut self, has_failed: bool, cx: &mut ReplyContext) {
        let mut response = self.header.take();
        let kind = format!("response.{}", if has_failed { "failed" } else { text(&response, "status") });
        set(&mut response, "id", self.response_id.clone());
        set(&mut response, "output", std::mem::take(&mut self.output));
        self.write(&kind, json!({ "response": response }), cx);
    }
}

fn merged(base: &Value, more: Value) -> Value {
    let mut both = base.clone();
    merge(&mut both, more);
    both
}
