//! The client's side of a response: one id, and items and events numbered without gaps.

use serde_json::{Value, json};

use crate::server::llm::wire::Out;
use crate::server::llm::wire::value::{field, list, number, pick, set, text, update};

#[derive(Default)]
pub(super) struct Writer {
    /// The response's id, once its stream has begun.
    pub(super) id: Option<String>,
    output: Vec<Value>,
    sequence: u64,
}

impl Writer {
    pub(super) fn event(&mut self, kind: &str, mut event: Value, out: &mut Out) {
        set(&mut event, "type", kind);
        let item =
            number(&event, "output_index").and_then(|index| self.output.get(usize::try_from(index).ok()?));
        if let Some(id) = item.and_then(|item| field(item, "id")).filter(|_| event.get("item_id").is_some()) {
            set(&mut event, "item_id", id.clone());
        }
        set(&mut event, "sequence_number", self.sequence);
        self.sequence += 1;
        out.event(&event);
    }

    pub(super) fn begin(&mut self, head: &Value, out: &mut Out) {
        if self.id.is_some() {
            return;
        }
        self.id = Some(text(head, "id").to_owned());
        let mut response = head.clone();
        set(&mut response, "status", "in_progress");
        set(&mut response, "output", json!([]));
        for key in ["error", "incomplete_details", "usage"] {
            set(&mut response, key, Value::Null);
        }
        for kind in ["response.created", "response.in_progress"] {
            self.event(kind, json!({ "response": response }), out);
        }
    }

    /// Gives the item's index. The SDKs need its id to be its own and to stay, which not every server's does.
    pub(super) fn open(&mut self, item: &Value, out: &mut Out) -> usize {
        let (index, mut item) = (self.output.len(), item.clone());
        if field(&item, "id")
            .is_some_and(|id| self.output.iter().any(|earlier| earlier.get("id") == Some(id)))
        {
            let id = format!("{}_{index}", text(&item, "id"));
            set(&mut item, "id", id);
        }
        self.output.push(item.clone());
        self.event("response.output_item.added", json!({ "output_index": index, "item": item }), out);
        index
    }

    pub(super) fn close(&mut self, index: usize, item: &Value, out: &mut Out) {
        let (Some(kept), mut item) = (self.output.get_mut(index), item.clone()) else { return };
        update(&mut item, pick(kept, "id"));
        kept.clone_from(&item);
        self.event("response.output_item.done", json!({ "output_index": index, "item": item }), out);
    }

    /// Writes a finished item as the events that would have brought it.
    pub(super) fn unroll(&mut self, item: &Value, out: &mut Out) -> usize {
        let (kind, mut empty) = (text(item, "type"), item.clone());
        let flowing = match kind {
            "message" => Some(("content", json!([]), "")),
            "function_call" => Some(("arguments", json!(""), "response.function_call_arguments")),
            "custom_tool_call" => Some(("input", json!(""), "response.custom_tool_call_input")),
            _ => None,
        };
        if let Some((key, nothing, _)) = &flowing {
            update(&mut empty, json!({ *key: nothing, "status": "in_progress" }));
        }
        let index = self.open(&empty, out);
        let within = json!({ "output_index": index, "item_id": text(item, "id") });
        match flowing {
            Some(("content", ..)) => {
                for (at, part) in list(item, "content").iter().enumerate() {
                    self.part(with(&within, json!({ "content_index": at })), part, out);
                }
            }
            Some((key, _, events)) => {
                self.event(
                    &format!("{events}.delta"),
                    with(&within, json!({ "delta": text(item, key) })),
                    out,
                );
                let done = with(&with(&within, pick(item, "name")), pick(item, key));
                self.event(&format!("{events}.done"), done, out);
            }
            None => {}
        }
        self.close(index, item, out);
        index
    }

    fn part(&mut self, within: Value, part: &Value, out: &mut Out) {
        let (events, key, blank, more) = match text(part, "type") {
            "refusal" => {
                ("response.refusal", "refusal", json!({ "type": "refusal", "refusal": "" }), json!({}))
            }
            _ => {
                let blank = json!({ "type": "output_text", "text": "", "annotations": [] });
                ("response.output_text", "text", blank, json!({ "logprobs": [] }))
            }
        };
        let (said, inside) = (text(part, key), with(&within, more));
        self.event("response.content_part.added", with(&within, json!({ "part": blank })), out);
        self.event(&format!("{events}.delta"), with(&inside, json!({ "delta": said })), out);
        self.event(&format!("{events}.done"), with(&inside, json!({ key: said })), out);
        self.event("response.content_part.done", with(&within, json!({ "part": part })), out);
    }

    /// The response as the client has seen it.
    pub(super) fn finish(&mut self, mut head: Value) -> Value {
        self.id.iter().for_each(|id| set(&mut head, "id", id.as_str()));
        set(&mut head, "output", std::mem::take(&mut self.output));
        head
    }
}

fn with(base: &Value, more: Value) -> Value {
    let mut both = base.clone();
    update(&mut both, more);
    both
}
