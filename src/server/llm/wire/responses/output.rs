//! The items of one attempt, as its events and its last copy of them tell.

use std::collections::HashMap;

use serde_json::Value;

use super::item::{self, Role};
use super::writer::Writer;
use crate::server::llm::wire::value::{field, is_among, list, number, pick, set, text};
use crate::server::llm::wire::{Broken, Out, Room, Terms};

const MAX_ITEMS: usize = 1024;
/// The members of the events that fall between an item's start and its end.
const WITHIN: &str = "item_id content_index summary_index annotation_index command_index delta text refusal \
    logprobs annotation obfuscation status";
const WITHIN_HOSTED: &str = "item_id command_index delta obfuscation code arguments command output \
    partial_image_b64 partial_image_index background output_format quality size";

pub(super) struct Output {
    pub(super) entries: Vec<Entry>,
    /// From the provider's `output_index` to a place in `entries`.
    places: HashMap<u64, usize>,
    room: Room,
}

pub(super) struct Entry {
    pub(super) role: Role,
    pub(super) item: Value,
    pub(super) exact: bool,
    pub(super) done: bool,
    /// Its index in the client's stream, once it has begun there.
    pub(super) shown: Option<usize>,
    /// The response's last event listed it.
    listed: bool,
}

/// Where text goes as it comes: the writer, the response's own members, and the bytes.
pub(super) type Live<'a> = Option<(&'a mut Writer, &'a Value, &'a mut Out)>;

impl Output {
    pub(super) fn new(terms: &Terms) -> Self {
        Self { entries: Vec::new(), places: HashMap::new(), room: Room(terms.limit) }
    }

    /// Takes `output_item.added` or `output_item.done`.
    pub(super) fn item_event(
        &mut self,
        event: &Value,
        exact: bool,
        terms: &Terms,
        live: Live,
    ) -> Result<(), Broken> {
        let (index, done) =
            (number(event, "output_index").unwrap_or(0), text(event, "type").ends_with(".done"));
        let Some((role, item)) = field(event, "item").and_then(|it| item::admit(it, terms)) else {
            self.places.remove(&index);
            return Ok(());
        };
        self.room.take(&item)?;
        let is_its = |entry: &Entry| {
            done && !entry.done && entry.role == role && entry.item.get("type") == item.get("type")
        };
        let found = self.places.get(&index).copied().filter(|at| self.entries.get(*at).is_some_and(is_its));
        let at = self.put(found, Entry { role, item, exact, done, shown: None, listed: false })?;
        self.places.insert(index, at);
        let (Some((writer, head, out)), Some(entry)) = (live, self.entries.get(at)) else { return Ok(()) };
        match (entry.shown, role) {
            (Some(index), _) => writer.close(index, &entry.item, out),
            (None, Role::Call) => {}
            // Until there is something to see, the model can be asked again without a trace.
            (None, Role::Reasoning) if writer.id.is_none() || !done => {}
            (None, _) => self.show(at, writer, head, out),
        }
        Ok(())
    }

    /// Passes on an event from within an item, if it is one that such an item has.
    pub(super) fn inner_event(&mut self, event: &Value, live: Live) {
        let at = number(event, "output_index").and_then(|index| self.places.get(&index).copied());
        let (Some((writer, head, out)), Some(at)) = (live, at) else { return };
        let Some(entry) = self.entries.get(at).filter(|entry| !entry.done) else { return };
        let Some(mut passed) = within(entry, event) else { return };
        if entry.shown.is_none() {
            self.show(at, writer, head, out);
        }
        set(&mut passed, "output_index", self.entries.get(at).and_then(|entry| entry.shown));
        writer.event(text(event, "type"), passed, out);
    }

    /// Takes the items of a whole response, which may repeat those of its events.
    pub(super) fn take_list(
        &mut self,
        response: &Value,
        exact: bool,
        terms: &Terms,
        mut live: Live,
    ) -> Result<(), Broken> {
        let mut room = Room(terms.limit);
        for (position, given) in (0..).zip(list(response, "output")) {
            let Some((role, item)) = item::admit(given, terms) else { continue };
            room.take(&item)?;
            let fits = |entry: &Entry| {
                !entry.listed && entry.role == role && entry.item.get("type") == item.get("type")
            };
            let by = |key| {
                let id = field(&item, key)?;
                self.entries.iter().position(|entry| fits(entry) && entry.item.get(key) == Some(id))
            };
            // Some servers give an item another id in each copy.
            let by_place =
                || self.places.get(&position).copied().filter(|at| self.entries.get(*at).is_some_and(fits));
            let found = by("call_id").or_else(|| by("id")).or_else(by_place);
            if let Some(entry) = found.and_then(|at| self.entries.get_mut(at)) {
                entry.listed = true;
                match (entry.shown, &mut live) {
                    (Some(_), _) if entry.done => continue,
                    (Some(index), Some((writer, _, out))) => writer.close(index, &item, out),
                    _ => {}
                }
            }
            self.put(found, Entry { role, item, exact, done: true, shown: None, listed: true })?;
        }
        Ok(())
    }

    fn put(&mut self, place: Option<usize>, entry: Entry) -> Result<usize, Broken> {
        if let Some((at, old)) = place.and_then(|at| Some((at, self.entries.get_mut(at)?))) {
            *old = Entry { shown: old.shown, ..entry };
            return Ok(at);
        }
        if self.entries.len() >= MAX_ITEMS {
            return Err(Broken::Unreadable("it has more than 1024 items"));
        }
        self.entries.push(entry);
        Ok(self.entries.len() - 1)
    }

    /// Begins an item in the client's stream, after those before it that were waiting for that.
    fn show(&mut self, at: usize, writer: &mut Writer, head: &Value, out: &mut Out) {
        writer.begin(head, out);
        for (place, entry) in self.entries.iter_mut().enumerate().take(at + 1) {
            if entry.shown.is_none() && entry.role != Role::Call && (entry.done || place == at) {
                let item = &entry.item;
                entry.shown =
                    Some(if entry.done { writer.unroll(item, out) } else { writer.open(item, out) });
            }
        }
    }
}

fn within(entry: &Entry, event: &Value) -> Option<Value> {
    let (subject, step) = text(event, "type").strip_prefix("response.")?.rsplit_once('.')?;
    let fits = match entry.role {
        Role::Call => false,
        Role::Message => is_among(subject, "output_text refusal content_part output_text.annotation"),
        Role::Reasoning => {
            is_among(subject, "reasoning_summary_part reasoning_summary_text reasoning_text content_part")
        }
        Role::Other => subject
            .strip_prefix(text(&entry.item, "type"))
            .is_some_and(|rest| matches!(rest, "" | "_code" | "_arguments" | "_command" | "_content")),
    };
    const STEPS: &str = "delta done added in_progress completed failed searching interpreting generating partial_image compacting";
    if !(fits && is_among(step, STEPS)) {
        return None;
    }
    let mut passed = pick(event, if entry.role == Role::Other { WITHIN_HOSTED } else { WITHIN });
    if subject.ends_with("_part") {
        set(&mut passed, "part", item::part(event.get("part")?)?);
    }
    Some(passed)
}
