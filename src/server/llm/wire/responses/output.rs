//! Collects a response's items from its events and its final list, and streams those that may pass.

use std::collections::HashMap;

use serde_json::Value;

use super::item::{ItemKind, OutputItem};
use super::writer::EventWriter;
use crate::server::llm::wire::arguments::ArgumentText;
use crate::server::llm::wire::format::{ReplyContext, ReplyError};
use crate::server::llm::wire::json::{field, is_blank, member, merge, number, set, take, text};

const MAX_ITEMS: usize = 1024;

#[derive(Default)]
pub(super) struct ResponseOutput {
    pub(super) items: Vec<OutputItem>,
    /// Maps the provider's `output_index` to a position in `items`.
    positions: HashMap<u64, usize>,
    /// The position of the first call in `items`.
    first_call: Option<usize>,
}

impl ResponseOutput {
    /// Reads `response.output_item.added` or `response.output_item.done`.
    pub(super) fn read_item_event(
        &mut self,
        mut event: Value,
        writer: &mut EventWriter,
        cx: &mut ReplyContext,
    ) -> Result<(), ReplyError> {
        let index = number(&event, "output_index").unwrap_or(0);
        let is_done = text(&event, "type").ends_with(".done");
        cx.count(&event);
        let Some(mut item) = OutputItem::new(take(&mut event, "item"), is_done, cx) else {
            self.positions.remove(&index);
            return Ok(());
        };
        *(if is_done { &mut item.end_event } else { &mut item.start_event }) = event;
        let fits = |earlier: &OutputItem| is_done && !earlier.is_done && earlier.has_same_type(&item);
        let at = self.store(self.find(&item, index, fits), item)?;
        self.positions.insert(index, at);
        let Some(item) = self.items.get(at).filter(|_| self.is_live(at, cx)) else { return Ok(()) };
        match (item.client_index, item.kind) {
            (Some(index), _) => writer.close_item(index, item, cx),
            // While the client has seen nothing, the model can be asked again without leaving a trace.
            (None, ItemKind::Reasoning) if writer.response_id.is_none() || !is_done => {}
            (None, _) => self.send_up_to(at, writer, cx),
        }
        Ok(())
    }

    /// Reads an event that comes between an item's start and its end.
    pub(super) fn read_inner_event(
        &mut self,
        mut event: Value,
        writer: &mut EventWriter,
        cx: &mut ReplyContext,
    ) {
        let kind = text(&event, "type");
        if kind.starts_with("response.function_call_arguments.")
            || kind.starts_with("response.custom_tool_call_input.")
        {
            return self.read_arguments(&event, cx);
        }
        let Some(at) = self.locate(&event, |item| !item.is_done).filter(|at| self.is_live(*at, cx)) else {
            return;
        };
        let Some(item) = self.items.get(at).filter(|item| item.accepts(&mut event)) else { return };
        if item.client_index.is_none() {
            self.send_up_to(at, writer, cx);
        }
        set(&mut event, "output_index", self.items.get(at).and_then(|item| item.client_index));
        writer.write(event, cx);
    }

    fn read_arguments(&mut self, event: &Value, cx: &mut ReplyContext) {
        let at = self
            .locate(event, OutputItem::is_call)
            .or_else(|| self.items.iter().rposition(OutputItem::is_call));
        let Some(call) = at.and_then(|at| self.items.get_mut(at)) else { return };
        let whole = field(event, "arguments").or(field(event, "input"));
        if let Some(whole) = whole.and_then(Value::as_str).filter(|whole| !whole.is_empty()) {
            call.streamed_arguments.clear();
            call.streamed_arguments.push_str(whole);
        }
        cx.count(member(event, "delta"));
        call.streamed_arguments.push_str(text(event, "delta"));
    }

    /// Reads the items of a complete response, which may repeat those of earlier events.
    pub(super) fn read_list(
        &mut self,
        listed: Vec<Value>,
        writer: &mut EventWriter,
        cx: &mut ReplyContext,
    ) -> Result<(), ReplyError> {
        for (index, given) in (0..).zip(listed) {
            let Some(item) = OutputItem::new(given, true, cx) else { continue };
            let found = self.find(&item, index, |earlier| !earlier.is_listed && earlier.has_same_type(&item));
            match found.and_then(|at| self.items.get(at)).and_then(|it| Some((it.client_index?, it.is_done)))
            {
                Some((index, true)) => drop(writer.update_item(index, &item.value)),
                Some((index, false)) => writer.close_item(index, &item, cx),
                None => {}
            }
            self.store(found, OutputItem { is_listed: true, ..item })?;
        }
        // The client gets each call from its item, so that is where the arguments must be.
        for item in &mut self.items {
            if let ItemKind::Call(kind) = item.kind
                && let Some(key) = kind.streamed_key()
                && lacks_arguments(member(&item.value, key))
                && !item.streamed_arguments.is_empty()
            {
                set(&mut item.value, key, std::mem::take(&mut item.streamed_arguments));
            }
        }
        Ok(())
    }

    /// Whether the item goes to the client as it arrives. From the first call on, the items wait, and keep their order.
    fn is_live(&self, position: usize, cx: &ReplyContext) -> bool {
        cx.is_live() && self.first_call.is_none_or(|first| position < first)
    }

    /// Finds an earlier copy of an item. Some servers give each copy another id, so its index is the last resort.
    fn find(
        &self,
        item: &OutputItem,
        output_index: u64,
        fits: impl Fn(&OutputItem) -> bool,
    ) -> Option<usize> {
        let by_key = |key| {
            let id = field(&item.value, key).filter(|id| !is_blank(id))?;
            self.items.iter().position(|earlier| fits(earlier) && earlier.value.get(key) == Some(id))
        };
        by_key("call_id").or_else(|| by_key("id")).or_else(|| self.position(output_index, &fits))
    }

    /// Finds the item that an event is about. Some servers name it only by its id, or not at all.
    fn locate(&self, event: &Value, fits: impl Fn(&OutputItem) -> bool) -> Option<usize> {
        if let Some(index) = number(event, "output_index") {
            return self.position(index, fits);
        }
        let id = field(event, "item_id");
        self.items.iter().rposition(|item| fits(item) && (id.is_none() || item.value.get("id") == id))
    }

    fn position(&self, output_index: u64, fits: impl Fn(&OutputItem) -> bool) -> Option<usize> {
        self.positions.get(&output_index).copied().filter(|at| self.items.get(*at).is_some_and(fits))
    }

    /// Replaces the item at `position`, or else adds a new one. Returns where it is.
    fn store(&mut self, position: Option<usize>, item: OutputItem) -> Result<usize, ReplyError> {
        if let Some((at, earlier)) = position.and_then(|at| Some((at, self.items.get_mut(at)?))) {
            if let ItemKind::Call(kind) = earlier.kind
                && let Some(given) = kind.streamed_key().map(|key| member(&earlier.value, key))
                && (earlier.is_done || earlier.streamed_arguments.is_empty())
                && !lacks_arguments(given)
            {
                earlier.streamed_arguments = ArgumentText::text_of(given);
            }
            merge(&mut earlier.end_event, item.end_event);
            (earlier.value, earlier.is_done, earlier.is_listed) = (item.value, item.is_done, item.is_listed);
            return Ok(at);
        }
        if self.items.len() >= MAX_ITEMS {
            return Err(ReplyError::Unreadable("it has more than 1024 items"));
        }
        self.first_call = self.first_call.or(item.is_call().then_some(self.items.len()));
        self.items.push(item);
        Ok(self.items.len() - 1)
    }

    /// Starts an item in the client's stream, after the finished items before it that were held back.
    fn send_up_to(&mut self, last: usize, writer: &mut EventWriter, cx: &mut ReplyContext) {
        writer.start(cx);
        for (at, item) in self.items.iter_mut().enumerate().take(last + 1) {
            if item.client_index.is_none() && (item.is_done || at == last) {
                let send = if item.is_done { EventWriter::write_item } else { EventWriter::open_item };
                item.client_index = Some(send(writer, item, cx));
            }
        }
    }
}

fn lacks_arguments(given: &Value) -> bool {
    matches!(ArgumentText::text_of(given).trim(), "" | "{}")
}
