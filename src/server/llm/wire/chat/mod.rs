//! OpenAI Chat Completions, and the servers that imitate it.

mod calls;
pub(super) mod request;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use self::calls::{Form, Held};
use super::call::{MAX_CALLS, Proposals, TOO_MANY, note, or_unnamed};
use super::value::{add_usage, append, field, grow, is_among, list, number, pick, prose, set, text, update};
use super::{Broken, Delivery, Draft, ENDED_EARLY, Feedback, Out, Piece, Room, Terms, Verdict, Wire};

const HEAD: &str = "id created model system_fingerprint service_tier";
/// What a reply says of itself at its end.
const TAIL: &str = "moderation metadata timings";
const TEXTS: [&str; 3] = ["refusal", "reasoning", "reasoning_content"];
const CUT_SHORT: &str = "length model_length content_filter error abort";

pub(super) struct Chat {
    terms: Terms,
    head: Value,
    tail: Value,
    choices: BTreeMap<u64, Choice>,
    /// The choices that the client's stream has begun, and whether each has had text.
    begun: BTreeMap<u64, bool>,
    /// Of this attempt, and of those before it.
    usage: Value,
    spent: Value,
    /// The usage came in a chunk with no choices, which not every client expects.
    usage_apart: bool,
    proposals: Proposals,
    room: Room,
}

#[derive(Default)]
struct Choice {
    /// All but the calls.
    message: Value,
    logprobs: Value,
    calls: Vec<Held>,
    finish: String,
    /// Its message has left already.
    shown: bool,
}

impl Chat {
    pub(super) fn new(terms: Terms) -> Self {
        Self {
            room: Room(terms.limit),
            terms,
            head: json!({}),
            tail: json!({}),
            choices: BTreeMap::new(),
            begun: BTreeMap::new(),
            usage: Value::Null,
            spent: Value::Null,
            usage_apart: false,
            proposals: Proposals::default(),
        }
    }

    /// Takes a chunk, or with no `out` a whole reply.
    fn read(&mut self, Piece { value, exact }: Piece, mut out: Option<&mut Out>) -> Result<(), Broken> {
        if self.begun.is_empty() {
            update(&mut self.head, pick(&value, HEAD));
        }
        update(&mut self.tail, pick(&value, TAIL));
        if let Some(usage) = field(&value, "usage") {
            (self.usage, self.usage_apart) = (usage.clone(), list(&value, "choices").is_empty());
        }
        let whole = out.is_none();
        for (position, given) in (0..).zip(list(&value, "choices")) {
            let index = if whole { position } else { number(given, "index").unwrap_or(0) };
            if index >= MAX_CALLS as u64 {
                return Err(TOO_MANY);
            }
            // One reply is judged, so only one may leave.
            if self.terms.held && index > 0 {
                continue;
            }
            let choice = self.choices.entry(index).or_default();
            let part = field(given, if whole { "message" } else { "delta" }).unwrap_or(&Value::Null);
            let has_calls = calls::gather(&mut choice.calls, part, whole, exact, &mut self.room)?;
            if !text(given, "finish_reason").is_empty() && !is_among(&choice.finish, CUT_SHORT) {
                choice.finish = text(given, "finish_reason").chars().take(64).collect();
            }
            let mut said = said(part, self.terms.held);
            let has_text = !text(&said, "content").is_empty();
            // Log probabilities spell out the tokens of a call too.
            let logprobs = field(given, "logprobs")
                .filter(|_| !has_calls && (has_text || !text(&said, "refusal").is_empty()))
                .map(|logprobs| pick(logprobs, "content refusal"));
            let Some(out) = out.as_deref_mut().filter(|_| self.terms.live()) else {
                self.room.take(&said)?;
                grow(&mut choice.message, said);
                logprobs.iter().try_for_each(|it| self.room.take(it))?;
                grow(&mut choice.logprobs, logprobs.unwrap_or_default());
                continue;
            };
            let is_first_text = has_text && text(&choice.message, "content").is_empty();
            let kept = pick(&said, "content reasoning reasoning_content reasoning_details");
            self.room.take(&kept)?;
            grow(&mut choice.message, kept);
            choice.shown = true;
            if is_first_text {
                self.set_apart(index, &mut said);
            }
            let is_news = |it: &Value| !it.is_null() && it != "";
            if !self.begun.contains_key(&index) || said.as_object().is_some_and(|it| it.values().any(is_news))
            {
                out.data(&self.chunk(index, said, logprobs.unwrap_or_default(), None));
            }
        }
        Ok(())
    }

    /// Starts a new paragraph if the stream has had text before.
    fn set_apart(&self, index: u64, delta: &mut Value) {
        if self.begun.get(&index) == Some(&true) && !text(delta, "content").is_empty() {
            let content = format!("\n\n{}", text(delta, "content"));
            set(delta, "content", content);
        }
    }

    fn chunk(&mut self, index: u64, mut delta: Value, logprobs: Value, finish: Option<&str>) -> Value {
        if !self.begun.contains_key(&index) {
            set(&mut delta, "role", "assistant");
        }
        *self.begun.entry(index).or_default() |= !text(&delta, "content").is_empty();
        let mut choice = json!({ "index": index, "finish_reason": finish });
        set(&mut choice, "delta", delta);
        set(&mut choice, "logprobs", logprobs);
        self.envelope("chat.completion.chunk", vec![choice])
    }

    fn envelope(&self, object: &str, choices: Vec<Value>) -> Value {
        let mut envelope = self.head.clone();
        set(&mut envelope, "object", object);
        set(&mut envelope, "choices", choices);
        envelope
    }

    /// What the client has yet to get of a choice, in the form of a whole reply's.
    fn rest(&self, index: u64, choice: Choice, verdicts: &[Verdict]) -> Value {
        let note = note(verdicts);
        let mut message = json!({ "role": "assistant", "content": null });
        if !choice.shown {
            update(&mut message, choice.message);
        }
        if let Some(note) = &note {
            // Text after a judged reply would break its contract.
            let before = if self.terms.held { "" } else { text(&message, "content") };
            let content = if before.is_empty() { note.clone() } else { format!("{before}\n\n{note}") };
            set(&mut message, "content", content);
        }
        let mut finish = if is_among(&choice.finish, CUT_SHORT) { &choice.finish } else { "stop" };
        for (held, verdict) in choice.calls.iter().zip(verdicts) {
            let Ok(call) = &verdict.released else { continue };
            let call = held.write(&verdict.proposal.id, &call.args);
            if held.form == Form::Legacy {
                set(&mut message, "function_call", call);
                finish = "function_call";
            } else {
                append(&mut message, "tool_calls", [call]);
                finish = "tool_calls";
            }
        }
        let logprobs = if choice.calls.is_empty() { choice.logprobs } else { Value::Null };
        json!({ "index": index, "message": message, "logprobs": logprobs, "finish_reason": finish })
    }

    /// Writes all of [`Self::rest`] but the last chunk, and gives that.
    fn stream(&mut self, index: u64, rest: &Value, out: &mut Out) -> Value {
        let message = field(rest, "message").unwrap_or(&Value::Null);
        let mut said = said(message, false);
        self.set_apart(index, &mut said);
        if !self.begun.contains_key(&index)
            || said.as_object().is_some_and(|it| it.values().any(|it| !it.is_null()))
        {
            out.data(&self.chunk(index, said, rest.get("logprobs").cloned().unwrap_or_default(), None));
        }
        for (at, call) in list(message, "tool_calls").iter().enumerate() {
            let mut numbered = json!({ "index": at });
            update(&mut numbered, call.clone());
            out.data(&self.chunk(index, json!({ "tool_calls": [numbered] }), Value::Null, None));
        }
        if let Some(call) = field(message, "function_call") {
            out.data(&self.chunk(index, json!({ "function_call": call }), Value::Null, None));
        }
        self.chunk(index, json!({}), Value::Null, Some(text(rest, "finish_reason")))
    }
}

/// The members of a message or a delta that can hold no call.
fn said(part: &Value, held: bool) -> Value {
    // Speech is not judged, so it may not pass a contract.
    let mut said = pick(
        part,
        if held { "annotations reasoning_details" } else { "annotations reasoning_details audio" },
    );
    match part.get("content") {
        None => {}
        Some(Value::Null) => set(&mut said, "content", Value::Null),
        content => set(&mut said, "content", prose(content)),
    }
    for key in TEXTS {
        if let Some(text) = part.get(key).filter(|it| it.is_string() || it.is_null()) {
            set(&mut said, key, text.clone());
        }
    }
    said
}

impl Wire for Chat {
    fn event(&mut self, event: Piece, out: &mut Out) -> Result<bool, Broken> {
        // A call may come after `finish_reason`, so only `[DONE]` ends the reply.
        self.read(event, Some(out)).map(|()| false)
    }

    fn whole(&mut self, reply: Piece) -> Result<(), Broken> {
        self.read(reply, None)
    }

    fn draft(&mut self, marked: bool) -> Result<Draft, Broken> {
        if self.choices.is_empty() {
            return Err(Broken::Unreadable("it has no choices"));
        }
        if !marked && self.choices.values().any(|choice| choice.finish.is_empty()) {
            return Err(ENDED_EARLY);
        }
        let (mut spoken, mut cut_short) = (String::new(), false);
        for choice in self.choices.values() {
            spoken.extend([text(&choice.message, "content"), text(&choice.message, "refusal")]);
            cut_short |= !choice.calls.is_empty() && is_among(&choice.finish, CUT_SHORT);
            if choice.calls.iter().filter(|call| call.form == Form::Legacy).count() > 1 {
                return Err(Broken::Unreadable("it has more than one `function_call`"));
            }
            for call in &choice.calls {
                self.proposals.add(&self.terms, &call.id, call.name.clone(), call.arguments(&self.terms))?;
            }
        }
        add_usage(&mut self.spent, self.usage.take());
        let calls = self.proposals.take();
        Ok(Draft { text: Draft::spoken(spoken, &calls), calls, cut_short, single: self.choices.len() == 1 })
    }

    fn ask_again(&mut self, feedback: Feedback, request: &mut Value) {
        self.room = Room(self.terms.limit);
        let choice = std::mem::take(&mut self.choices).into_values().next().unwrap_or_default();
        let mut turn = json!({ "role": "assistant", "content": text(&choice.message, "content") });
        let mut answers = Vec::new();
        match feedback {
            Feedback::Correction(correction) => {
                answers.push(json!({ "role": "user", "content": correction }))
            }
            Feedback::Refusals(verdicts) => {
                // Reasoning models want their thoughts back with their calls.
                update(&mut turn, pick(&choice.message, "reasoning reasoning_content reasoning_details"));
                for (held, verdict) in choice.calls.iter().zip(verdicts) {
                    let (id, refusal) = (&verdict.proposal.id, verdict.refusal());
                    let call = held.write(id, &verdict.proposed());
                    if held.form == Form::Legacy {
                        set(&mut turn, "function_call", call);
                        answers.push(
                            json!({ "role": "function", "name": or_unnamed(&held.name), "content": refusal }),
                        );
                    } else {
                        append(&mut turn, "tool_calls", [call]);
                        answers.push(json!({ "role": "tool", "tool_call_id": id, "content": refusal }));
                    }
                }
            }
        }
        append(request, "messages", [turn].into_iter().chain(answers));
    }

    fn deliver(&mut self, delivery: Delivery, out: &mut Out) {
        let mut choices = std::mem::take(&mut self.choices);
        let mut verdicts = match delivery {
            Delivery::Reply(verdicts) => verdicts,
            Delivery::Handoff(handoff) => {
                choices =
                    [(0, Choice { message: json!({ "content": handoff }), ..Choice::default() })].into();
                &[]
            }
        };
        let mut rests = Vec::new();
        for (index, choice) in choices {
            let (own, others) = verdicts.split_at_checked(choice.calls.len()).unwrap_or((verdicts, &[]));
            verdicts = others;
            rests.push(self.rest(index, choice, own));
        }
        let mut tail = self.tail.take();
        if !self.spent.is_null() {
            set(&mut tail, "usage", self.spent.take());
        }
        if !self.terms.streamed {
            let mut reply = self.envelope("chat.completion", rests);
            update(&mut reply, tail);
            return out.json(&reply);
        }
        let mut last: Vec<_> =
            rests.iter().map(|rest| self.stream(number(rest, "index").unwrap_or(0), rest, out)).collect();
        last.extend(self.usage_apart.then(|| self.envelope("chat.completion.chunk", Vec::new())));
        last.last_mut().into_iter().for_each(|chunk| update(chunk, tail.take()));
        last.iter().for_each(|chunk| out.data(chunk));
        out.done();
    }

    fn fail(&mut self, error: Value, out: &mut Out) {
        out.data(&pick(&error, "error"));
    }
}
