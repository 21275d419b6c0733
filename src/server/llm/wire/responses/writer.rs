//! Writes a response's events for the client, with one response id and no gaps in the numbering.

use serde_json::{Value, json};

use super::item::OutputItem;
use crate::server::llm::wire::format::ReplyContext;
use crate::server::llm::wire::json::{field, list, merge, merged, number, pick, remove, set, text};

#[derive(Default)]
pub(super) struct EventWriter {
    /// The fields of the provider's current response, other than its output.
    pub(super) header: Value,
    /// The provider's `response.created` and the like, until the client's stream starts.
    pub(super) first_events: Vec<Value>,
    /// The id that the client knows, once its stream has started.
    pub(super) response_id: Option<String>,
    pub(super) output: Vec<Value>,
    sequence: u64,
}

impl EventWriter {
    pub(super) fn write(&mut self, mut event: Value, cx: &mut ReplyContext) {
        if !cx.options.streamed {
            return;
        }
        let item =
            number(&event, "output_index").and_then(|index| self.output.get(usize::try_from(index).ok()?));
        if let Some(id) = item.and_then(|item| field(item, "id"))
            && let Some(given) = event.get_mut("item_id").filter(|given| *given != id)
        {
            given.clone_from(id);
        }
        set(&mut event, "sequence_number", self.sequence);
        self.sequence += 1;
        cx.write_event(&event);
    }

    pub(super) fn write_as(&mut self, kind: &str, fields: Value, cx: &mut ReplyContext) {
        let mut event = merged(json!({ "type": kind }), fields);
        set(&mut event, "type", kind);
        self.write(event, cx);
    }

    pub(super) fn start(&mut self, cx: &mut ReplyContext) {
        if self.response_id.is_some() {
            return;
        }
        self.response_id = Some(text(&self.header, "id").to_owned());
        if self.first_events.first().is_none_or(|event| text(event, "type") != "response.created") {
            let mut response = merged(self.header.clone(), json!({ "status": "in_progress", "output": [] }));
            ["error", "incomplete_details", "usage"]
                .into_iter()
                .for_each(|key| set(&mut response, key, Value::Null));
            remove(&mut response, "output_text");
            self.write_as("response.created", json!({ "response": response }), cx);
        }
        for event in std::mem::take(&mut self.first_events) {
            self.write(event, cx);
        }
    }

    pub(super) fn open_item(&mut self, item: &OutputItem, cx: &mut ReplyContext) -> usize {
        self.open(item.value.clone(), &item.start_event, cx)
    }

    /// Returns the item's index. Its id is kept unique and stable, because the SDKs depend on that.
    fn open(&mut self, mut item: Value, event: &Value, cx: &mut ReplyContext) -> usize {
        let index = self.output.len();
        if field(&item, "id").is_some_and(|id| self.output.iter().any(|it| it.get("id") == Some(id))) {
            let id = format!("{}_{index}", text(&item, "id"));
            set(&mut item, "id", id);
        }
        let event = merged(event.clone(), json!({ "output_index": index, "item": item }));
        self.output.push(item);
        self.write_as("response.output_item.added", event, cx);
        index
    }

    /// Replaces the copy of an item that the last event will list, and returns that copy.
    pub(super) fn update_item(&mut self, index: usize, item: &Value) -> Option<&Value> {
        let kept = self.output.get_mut(index)?;
        *kept = merged(item.clone(), pick(kept, "id"));
        Some(kept)
    }

    pub(super) fn close_item(&mut self, index: usize, item: &OutputItem, cx: &mut ReplyContext) {
        let Some(value) = self.update_item(index, &item.value) else { return };
        let event = merged(item.end_event.clone(), json!({ "output_index": index, "item": value }));
        self.write_as("response.output_item.done", event, cx);
    }

    /// Writes a finished item as the events that would have streamed it.
    pub(super) fn write_item(&mut self, finished: &OutputItem, cx: &mut ReplyContext) -> usize {
        let item = &finished.value;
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
        let index = self.open(empty, &finished.start_event, cx);
        let location = json!({ "output_index": index, "item_id": text(item, "id") });
        match streamed_field {
            Some(("content", ..)) => {
                for (at, part) in list(item, "content").iter().enumerate() {
                    self.write_part(merged(location.clone(), json!({ "content_index": at })), part, cx);
                }
            }
            Some((key, _, events)) => {
                let delta = merged(location.clone(), json!({ "delta": text(item, key) }));
                self.write_as(&format!("{events}.delta"), delta, cx);
                let done = merged(merged(location.clone(), pick(item, "name")), pick(item, key));
                self.write_as(&format!("{events}.done"), done, cx);
            }
            None => {}
        }
        self.close_item(index, finished, cx);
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
        let (content, common) = (text(part, key), merged(location.clone(), more));
        self.write_as("response.content_part.added", merged(location.clone(), json!({ "part": blank })), cx);
        self.write_as(&format!("{events}.delta"), merged(common.clone(), json!({ "delta": content })), cx);
        self.write_as(&format!("{events}.done"), merged(common.clone(), json!({ key: content })), cx);
        self.write_as("response.content_part.done", merged(location.clone(), json!({ "part": part })), cx);
    }

    /// Writes the last event, which holds the response as the client has seen it.
    pub(super) fn finish(&mut self, event: Value, has_failed: bool, cx: &mut ReplyContext) {
        let mut response = self.header.take();
        let kind = format!("response.{}", if has_failed { "failed" } else { text(&response, "status") });
        set(&mut response, "id", self.response_id.clone());
        set(&mut response, "output", self.output.clone());
        self.write_as(&kind, merged(event, json!({ "response": response })), cx);
    }
}
