//! Keeps a conversation as the provider saw it, although the client saw something else.
//!
//! The client never gets a refused call, its refusal, a correction or a note. So when a reply involves any of those,
//! the guard records the true turns, together with what the client got in their place. In each later request it finds
//! that reply in the client's history, and swaps the true turns back in.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use taskgate_core::Digest;

use super::format::{DeliveredReply, ModelTurn};
use super::history::{
    bare_text, calls_in, extend_digest, has_reasoning, insert_answers, insert_user_text, is_from_model,
    is_instruction, remove_reasoning,
};
use super::json::{list_mut, member, set, take_list, text};
use super::lossless;
use super::request::{LlmApi, ModelRequest};
use crate::server::llm::reply::{ClientReply, notice_for_client};

/// A call's id of this length is taken to be unique, so it finds its turn even if the history before it has changed.
const UNIQUE_ID_LENGTH: usize = 20;
const NOT_DELIVERED: &str = "Your reply was not delivered, because it breaks the required format.";

/// What the provider saw and said for one request of the client's. This is a stored format.
#[derive(Serialize, Deserialize)]
pub(crate) struct HiddenTurns {
    api: LlmApi,
    /// The digest and the length of the history in that request.
    history: Digest,
    length: usize,
    /// This is `None` if the provider failed before there was a reply for the client.
    shown: Option<ShownReply>,
    note: Option<Note>,
    /// See [`DeliveredReply::response_ids`].
    response_ids: Option<(String, String)>,
    /// The JSON text of three lists: the `earlier` entries, and the `said` and `answers` of the last [`ModelTurn`].
    turns: String,
}

/// A text from the guard, which the model read at the end of the client's history.
#[derive(Clone, Serialize, Deserialize)]
struct Note {
    text: String,
    /// The numbers of the requests for approval that it is about.
    approvals: Vec<u64>,
}

/// What tells one reply from another in a client's history.
#[derive(Serialize, Deserialize)]
struct ShownReply {
    /// This is `None` if the reply has no text.
    text: Option<Digest>,
    first_call: Option<String>,
    has_reasoning: bool,
}

/// A client's request, with the turns that the client does not know of.
pub(crate) struct Conversation {
    pub(crate) request: ModelRequest,
    /// The length of the client's own history, and its digest once that has been needed.
    length: usize,
    history: Option<Digest>,
    /// The requests for approval that the conversation already has a note about.
    noted_approvals: HashSet<u64>,
    note: Option<Note>,
    /// The turns that have been hidden since this request came.
    earlier: Vec<Value>,
    /// The record of this same request, if the provider failed on it after the model had been asked again.
    interrupted: Option<HiddenTurns>,
}

impl Conversation {
    /// Puts the turns of these records, which are newest first, back into the request.
    pub(crate) fn restore(mut request: ModelRequest, mut records: Vec<HiddenTurns>) -> Self {
        records.retain(|record| record.api == request.api);
        let mut ids = records.iter().filter_map(|record| record.response_ids.as_ref());
        if let Some((_, real)) = ids.find(|(shown, _)| request.previous_response_id() == Some(shown)) {
            set(&mut request.body, "previous_response_id", real.as_str());
        }
        let length = request.history().len().max(usize::from(member(&request.body, "input").is_string()));
        let (history, noted_approvals, note, earlier, interrupted) = Default::default();
        let mut it = Self { request, length, history, noted_approvals, note, earlier, interrupted };
        if records.is_empty() {
            return it;
        }
        let (api, history) = (it.request.api, it.history_digest());
        if it.request.previous_response_id().is_some() {
            // The provider keeps such a conversation, with every note but that of a request that is sent again.
            let others = records.iter().filter(|record| record.history != history);
            it.noted_approvals.extend(others.flat_map(HiddenTurns::noted_approvals));
        }
        let same_request =
            records.iter().position(|record| (record.history, record.length) == (history, length));
        let is_interrupted = |at: &usize| records.get(*at).is_some_and(|record| record.shown.is_none());
        it.interrupted = same_request.filter(is_interrupted).map(|at| records.remove(at));
        // The last one goes in first, so that the other positions stay true.
        for (place, record) in find_replies(&it.request, records).into_iter().rev() {
            it.noted_approvals.extend(record.noted_approvals());
            it.request.edit_history(|entries| record.put_back(api, entries, place));
        }
        it
    }

    /// Whether the model has been told of the decision on this request for approval.
    pub(crate) fn has_noted(&self, approval: u64) -> bool {
        self.noted_approvals.contains(&approval)
    }

    /// A note cannot follow a turn that the model is to continue.
    pub(crate) fn takes_a_note(&self) -> bool {
        !self.request.history().iter().rfind(|entry| !is_instruction(entry)).is_some_and(is_from_model)
    }

    /// Adds the note, if there is one. If a client only repeats a request on which the provider failed, the model goes
    /// on from its refusals. Otherwise it would make the same calls again, and use up the task's attempts.
    pub(crate) fn begin(&mut self, note: Option<(String, Vec<u64>)>) {
        if let Some((text, approvals)) = note {
            self.history_digest();
            let api = self.request.api;
            self.request.edit_history(|entries| insert_user_text(api, entries, entries.len(), &text));
            self.note = Some(Note { text, approvals });
        }
        let note = self.note.as_ref().map(|note| &note.text);
        if let Some(record) = self.interrupted.take().filter(|it| it.note.as_ref().map(|it| &it.text) == note)
        {
            self.hide(take_list(&mut record.parse_turns(), "earlier"));
        }
    }

    /// Adds a reply that the client does not get, so that the model can be asked again.
    pub(crate) fn add_turn(&mut self, turn: ModelTurn, correction: Option<&str>) {
        let mut entries = [turn.said, turn.answers].concat();
        if let Some(correction) = correction {
            insert_user_text(self.request.api, &mut entries, usize::MAX, correction);
        }
        self.hide(entries);
    }

    fn hide(&mut self, entries: Vec<Value>) {
        self.history_digest();
        self.request.edit_history(|history| history.extend_from_slice(&entries));
        self.earlier.extend(entries);
    }

    /// Whether the client's history will differ from the provider's after this reply.
    pub(crate) fn hides_turns(&self, reply: &ClientReply) -> bool {
        let is_changed = reply.handoff.is_some() || reply.decided.iter().any(|call| call.released.is_err());
        is_changed || self.note.is_some() || !self.earlier.is_empty()
    }

    /// Returns the record of a request that ended with this reply.
    pub(crate) fn record(
        &mut self,
        reply: &ClientReply,
        mut turn: ModelTurn,
        delivered: DeliveredReply,
    ) -> HiddenTurns {
        // If the guard's text is all that the client got, the model should know what the user read.
        let has_no_call = reply.decided.iter().all(|call| call.released.is_err());
        let notice =
            reply.handoff.clone().or_else(|| notice_for_client(&reply.decided).filter(|_| has_no_call));
        if let Some(notice) = notice {
            let said = vec![json!({ "role": "assistant", "content": notice })];
            let hidden = std::mem::replace(&mut turn, ModelTurn { said, answers: Vec::new() });
            self.add_turn(hidden, reply.handoff.as_ref().map(|_| NOT_DELIVERED));
        }
        let shown = Some(ShownReply::of(&delivered.entries));
        HiddenTurns { shown, response_ids: delivered.response_ids, ..self.record_of(turn) }
    }

    /// Returns the record of a request on which the provider failed, if the model had been asked again.
    pub(crate) fn record_failure(&mut self) -> Option<HiddenTurns> {
        (!self.earlier.is_empty()).then(|| self.record_of(ModelTurn::default()))
    }

    fn record_of(&mut self, ModelTurn { said, answers }: ModelTurn) -> HiddenTurns {
        let turns = lossless::to_text(&json!({ "earlier": self.earlier, "said": said, "answers": answers }));
        let (api, history, length, note) =
            (self.request.api, self.history_digest(), self.length, self.note.clone());
        HiddenTurns { api, history, length, shown: None, note, response_ids: None, turns }
    }

    /// INVARIANT: this is called before the history is first changed. Most requests never need it.
    fn history_digest(&mut self) -> Digest {
        *self.history.get_or_insert_with(|| {
            let start = first_digest(&self.request);
            match self.request.body.get("input").filter(|input| input.is_string()) {
                Some(input) => extend_digest(start, &json!({ "role": "user", "content": input })),
                None => self.request.history().iter().fold(start, extend_digest),
            }
        })
    }
}

fn first_digest(request: &ModelRequest) -> Digest {
    Digest::of(text(&request.body, "previous_response_id"))
}

/// Finds the reply of each record in the client's history. A record whose reply is gone or was edited is left out.
fn find_replies(request: &ModelRequest, mut records: Vec<HiddenTurns>) -> Vec<(Range<usize>, HiddenTurns)> {
    let (entries, mut digest, mut found) = (request.history(), first_digest(request), Vec::new());
    let mut expected: HashSet<_> = records.iter().map(|record| record.history).collect();
    let (mut follows_model, mut resume_at) = (false, 0);
    for (at, entry) in entries.iter().enumerate() {
        // A reply may also continue an earlier one, as it does after a pause.
        if at >= resume_at && is_from_model(entry) && (expected.remove(&digest) || !follows_model) {
            let place = at..at + entries.iter().skip(at).take_while(|entry| is_from_model(entry)).count();
            let seen = ShownReply::of(entries.get(place.clone()).unwrap_or_default());
            let has_unique_id = seen.first_call.as_ref().is_some_and(|id| id.len() >= UNIQUE_ID_LENGTH);
            let fits = |record: &HiddenTurns| {
                (record.history == digest || has_unique_id)
                    && record.shown.as_ref().is_some_and(|it| it.is(&seen))
            };
            if let Some(position) = records.iter().position(fits) {
                resume_at = place.end;
                found.push((place, records.remove(position)));
            }
        }
        (digest, follows_model) = (extend_digest(digest, entry), is_from_model(entry));
    }
    found
}

impl HiddenTurns {
    fn noted_approvals(&self) -> impl Iterator<Item = u64> {
        self.note.iter().flat_map(|note| note.approvals.iter().copied())
    }

    fn parse_turns(&self) -> Value {
        lossless::parse(&self.turns).unwrap_or_default()
    }

    /// Replaces the client's copy of the reply, which is at `place`, with the true turns.
    fn put_back(&self, api: LlmApi, history: &mut Vec<Value>, place: Range<usize>) {
        let mut turns = self.parse_turns();
        let Some(own) = history.get(place.clone()).filter(|_| turns.is_object()) else { return };
        let [mut entries, mut said, answers] =
            ["earlier", "said", "answers"].map(|key| take_list(&mut turns, key));
        // The calls that the client got stay as the client has them.
        let calls: HashMap<_, _> = own.iter().flat_map(calls_in).collect();
        let fill_in_calls = |parts: &mut Vec<Value>| {
            let fill_in =
                |part: Value| part.as_str().map_or(Some(&part), |id| calls.get(id).copied()).cloned();
            *parts = std::mem::take(parts).into_iter().filter_map(fill_in).collect();
        };
        for entry in &mut said {
            ["content", "tool_calls"]
                .iter()
                .for_each(|key| list_mut(entry, key).into_iter().for_each(fill_in_calls));
        }
        fill_in_calls(&mut said);
        entries.extend(said);
        // A client drops reasoning that the provider would reject, for example after a change of model.
        if self.shown.as_ref().is_some_and(|shown| shown.has_reasoning) && !own.iter().any(has_reasoning) {
            remove_reasoning(&mut entries);
        }
        let (start, end) = (place.start, place.start + entries.len());
        history.splice(place, entries);
        insert_answers(api, history, end, answers);
        self.note.iter().for_each(|note| insert_user_text(api, history, start, &note.text));
    }
}

impl ShownReply {
    fn of(entries: &[Value]) -> Self {
        Self {
            text: Some(bare_text(entries)).filter(|text| !text.is_empty()).map(Digest::of),
            first_call: entries.iter().flat_map(calls_in).next().map(|(id, _)| id.to_owned()),
            has_reasoning: entries.iter().any(has_reasoning),
        }
    }

    /// Some clients keep only the calls of a reply that has both calls and text.
    fn is(&self, seen: &Self) -> bool {
        self.first_call == seen.first_call
            && (self.text == seen.text || seen.text.is_none() && seen.first_call.is_some())
    }
}
