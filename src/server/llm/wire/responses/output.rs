//! Collects a response's items from its events and its final list, and streams those that may pass.

use std::collections::HashMap;

use serde_json::Value;

use super::item::{ItemKind, OutputItem};
use super::writer::EventWriter;
use crate::server::llm::wire::format::{ReplyContext, ReplyError};
use crate::server::llm::wire::json::{field, list, member, number, set, text};

const MAX_ITEMS: usize = 1024;

#[derive(Default)]
pub(super) struct ResponseOutput {
    pub(super) items: Vec<OutputItem>,
    /// Maps the provider's `output_index` to a position in `items`.
    positions: HashMap<u64, usize>,
}

impl ResponseOutput {
    /// Reads `response.output_item.added` or `response.output_item.done`.
    pub(super) fn read_item_event(
        &mut self,
        event: &Value,
        writer: &mut EventWriter,
        cx: &mut ReplyContext,
    ) -> Result<(), ReplyError> {
        let index = number(event, "output_index").unwrap_or(0);
        let is_done = text(event, "type").ends_with(".done");
        let Some(item) = OutputItem::new(member(event, "item"), is_done, cx) else {
            self.positions.remove(&index);
            return Ok(());
        };
        cx.count(&item.value);
        let earlier =
            self.position(index, |earlier| is_done && !earlier.is_done && earlier.has_same_type(&item));
        let at = self.store(earlier, item)?;
        self.positions.insert(index, at);
        let Some(item) = self.items.get(at).filter(|_| cx.is_live()) else { return Ok(()) };
        match (item.client_index, item.kind) {
            (Some(index), _) => writer.close_item(index, &item.value, cx),
            (None, ItemKind::Call(_)) => {}
            // While the client has seen nothing, the model can be asked again without leaving a trace.
            (None, ItemKind::Reasoning) if writer.response_id.is_none() || !is_done => {}
            (None, _) => self.send_up_to(at, writer, cx),
        }
        Ok(())
    }

    /// Passes on an event that comes between an item's start and its end.
    pub(super) fn read_inner_event(
        &mut self,
        event: &Value,
        writer: &mut EventWriter,
        cx: &mut ReplyContext,
    ) {
        let at = number(event, "output_index").and_then(|index| self.position(index, |item| !item.is_done));
        let Some(at) = at.filter(|_| cx.is_live()) else { return };
        let Some(item) = self.items.get(at) else { return };
        let Some(mut kept) = item.filter_event(event) else { return };
        if item.client_index.is_none() {
            self.send_up_to(at, writer, cx);
        }
        set(&mut kept, "output_index", self.items.get(at).and_then(|item| item.client_index));
        writer.write(text(event, "type"), kept, cx);
    }

    /// Reads the items of a complete response, which may repeat those of earlier events.
    pub(super) fn read_list(
        &mut self,
        response: &Value,

        writer: &mut EventWriter,
        cx: &mut ReplyContext,
    ) -> Result<(), ReplyError> {
        for (index, given) in (0..).zip(list(response, "output")) {
            let Some(item) = OutputItem::new(given, true, cx) else { continue };
            let fits = |earlier: &OutputItem| !earlier.is_listed && earlier.has_same_type(&item);
            let by_key = |key| {
                let id = field(&item.value, key)?;
                self.items.iter().position(|earlier| fits(earlier) && earlier.value.get(key) == Some(id))
            };
            // Some servers give an item a different id in each copy, so its index is the last resort.
            let found = by_key("call_id").or_else(|| by_key("id")).or_else(|| self.position(index, fits));
            if let Some(earlier) = found.and_then(|at| self.items.get_mut(at)) {
                earlier.is_listed = true;
                match earlier.client_index {
                    Some(_) if earlier.is_done => continue,
                    Some(index) => writer.close_item(index, &item.value, cx),
                    None => {}
                }
            }
            self.store(found, OutputItem { is_listed: true, ..item })?;
        }
        Ok(())
    }

    fn position(&self, output_index: u64, fits: impl Fn(&OutputItem) -> bool) -> Option<usize> {
        self.positions.get(&output_index).copied().filter(|at| self.items.get(*at).is_some_and(fits))
    }

    /// Replaces the item at `position`, or else adds a new one. Returns where it is.
    fn store(&mut self, position: Option<usize>, item: OutputItem) -> Result<usize, ReplyError> {
        if let Some((at, earlier)) = position.and_then(|at| Some((at, self.items.get_mut(at)?))) {
            *earlier = OutputItem { client_index: earlier.client_index, ..item };
            return Ok(at);
        }
        if self.items.len() >= MAX_ITEMS {
            return Err(ReplyError::Unreadable("it has more than 1024 items"));
        }
        self.items.push(item);
        Ok(self.items.len() - 1)
    }

    /// Starts an item in the client's stream, after the finished items before it that were held back.
    fn send_up_to(&mut self, last: usize, writer: &mut EventWriter, cx: &mut ReplyContext) {
        writer.start(cx);
        for (at, item) in self.items.iter_mut().enumerate().take(last + 1) {
            if item.client_index.is_none() && !item.is_call() && (item.is_done || at == last) {
                let send = if item.is_done { EventWriter::write_item } else { EventWriter::open_item };
                item.client_index = Some(send(writer, &item.value, cx));
            }
        }
    }
}
