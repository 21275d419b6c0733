//! OpenAI Responses.

pub(in crate::server::llm) mod chain;
mod item;
mod output;
pub(super) mod request;
mod writer;

use serde_json::{Value, json};

use self::item::Role;
use self::output::Output;
use self::writer::Writer;
use super::call::{Proposals, note};
use super::value::{add_usage, field, is_among, pick, set, text, update};
use super::{Broken, Delivery, Draft, ENDED_EARLY, Feedback, Out, Piece, Terms, Verdict, Wire};

/// A response's own members, but for its output and usage.
const HEAD: &str = "id object created_at completed_at status error incomplete_details model instructions metadata \
    tools tool_choice parallel_tool_calls max_tool_calls max_output_tokens temperature top_p top_logprobs text \
    reasoning truncation store background previous_response_id prompt service_tier user safety_identifier \
    prompt_cache_key prompt_cache_options prompt_cache_retention prompt_cache_diagnostics moderation image \
    access_programs input_transformations tool_usage presence_penalty frequency_penalty";

pub(super) struct Responses {
    terms: Terms,
    head: Value,
    output: Output,
    ended: bool,
    /// The usage of every attempt so far.
    spent: Value,
    /// The client may go on from this response by its id.
    chained: bool,
    writer: Writer,
    proposals: Proposals,
}

impl Responses {
    pub(super) fn new(terms: Terms) -> Self {
        Self {
            output: Output::new(&terms),
            terms,
            head: json!({}),
            ended: false,
            spent: Value::Null,
            chained: false,
            writer: Writer::default(),
            proposals: Proposals::default(),
        }
    }

    fn end(&mut self, response: &Value, exact: bool, out: Option<&mut Out>) -> Result<(), Broken> {
        update(&mut self.head, pick(response, HEAD));
        add_usage(&mut self.spent, response.get("usage").cloned().unwrap_or_default());
        self.ended = true;
        let live = out.filter(|_| self.terms.live()).map(|out| (&mut self.writer, &self.head, out));
        self.output.take_list(response, exact, &self.terms, live)
    }

    fn has_failed(&self) -> bool {
        !is_among(text(&self.head, "status"), "completed incomplete")
    }

    /// The items that go back to the model, and the refusals as the outputs of its calls.
    fn refused_turn(&self, verdicts: &[Verdict], stored: bool) -> Option<Vec<Value>> {
        let (mut turn, mut answers, mut verdicts) = (Vec::new(), Vec::new(), verdicts.iter());
        for entry in self.output.entries.iter().filter(|entry| entry.done) {
            match entry.role {
                Role::Call => {
                    let verdict = verdicts.next()?;
                    // Only a function's arguments may be left empty.
                    if verdict.proposal.call.is_err() && text(&entry.item, "type") != "function_call" {
                        return None;
                    }
                    answers.push(item::answer(&entry.item, &verdict.proposal.id, verdict.refusal())?);
                    turn.push(item::write(&entry.item, &verdict.proposal.id, verdict.proposed()));
                }
                // The provider could not look it up.
                Role::Reasoning
                    if !stored
                        && ["encrypted_content", "content"]
                            .iter()
                            .all(|key| field(&entry.item, key).is_none()) => {}
                _ => turn.push(entry.item.clone()),
            }
        }
        Some([turn, answers].concat())
    }

    fn spoken(&self) -> String {
        let messages = self.output.entries.iter().filter(|entry| entry.role == Role::Message);
        messages.map(|entry| item::spoken(&entry.item)).collect()
    }

    /// The items that the client has yet to get.
    fn rest(&mut self, verdicts: &[Verdict]) -> Vec<Value> {
        let mut note = note(verdicts);
        // Text after a judged reply would break its contract, and a failed one's is not judged.
        let replaced = self.terms.held && (note.is_some() || self.has_failed());
        let own_id = text(&self.head, "id");
        let is_renamed = self.chained && self.writer.id.as_ref().is_some_and(|id| id != own_id);
        let (mut rest, mut verdicts) = (Vec::new(), verdicts.iter());
        for entry in self.output.entries.drain(..).filter(|entry| entry.shown.is_none()) {
            if entry.role == Role::Call {
                let Some(verdict) = verdicts.next() else { continue };
                rest.extend(note.take().map(|note| item::own_message(&self.terms, &note)));
                let (Ok(call), id) = (&verdict.released, &verdict.proposal.id) else { continue };
                let id = if is_renamed { chain::tie(id, own_id) } else { id.clone() };
                rest.push(item::write(&entry.item, &id, call.args.clone()));
            } else if entry.done && !(replaced && entry.role == Role::Message) {
                rest.push(entry.item);
            }
        }
        rest
    }
}

impl Wire for Responses {
    fn event(&mut self, Piece { value: event, exact }: Piece, out: &mut Out) -> Result<bool, Broken> {
        let response = event.get("response").unwrap_or(&Value::Null);
        match text(&event, "type") {
            "response.created" | "response.queued" | "response.in_progress" => {
                update(&mut self.head, pick(response, HEAD));
            }
            kind @ ("response.completed" | "response.incomplete" | "response.failed") => {
                self.end(response, exact, Some(&mut *out))?;
                // Whichever of the two says that the response is unfinished is believed.
                if kind != "response.completed" || field(response, "status").is_none() {
                    set(&mut self.head, "status", kind.trim_start_matches("response."));
                }
                for entry in self.output.entries.iter().filter(|entry| !entry.done) {
                    entry.shown.into_iter().for_each(|index| self.writer.close(index, &entry.item, out));
                }
            }
            kind => {
                let live = self.terms.live().then_some((&mut self.writer, &self.head, out));
                match kind {
                    "response.output_item.added" | "response.output_item.done" => {
                        self.output.item_event(&event, exact, &self.terms, live)?;
                    }
                    _ => self.output.inner_event(&event, live),
                }
            }
        }
        Ok(self.ended)
    }

    fn whole(&mut self, Piece { value, exact }: Piece) -> Result<(), Broken> {
        if !field(&value, "output").is_some_and(Value::is_array) {
            return Err(Broken::Unreadable("it has no output"));
        }
        set(&mut self.head, "status", "completed");
        self.end(&value, exact, None)
    }

    fn draft(&mut self, _: bool) -> Result<Draft, Broken> {
        if !self.ended {
            return Err(ENDED_EARLY);
        }
        if self.has_failed() {
            return Ok(Draft { text: None, calls: Vec::new(), cut_short: true, single: true });
        }
        let mut cut_short = text(&self.head, "status") != "completed";
        for entry in self.output.entries.iter().filter(|entry| entry.role == Role::Call) {
            cut_short |= !entry.done || text(&entry.item, "status") == "incomplete";
            let (action, args) = item::read(&entry.item, entry.exact, &self.terms);
            self.proposals.add(&self.terms, text(&entry.item, "call_id"), action, args)?;
        }
        // What is judged must be what is delivered, and an item with no end is not.
        self.output.entries.retain(|entry| entry.done || entry.role == Role::Call);
        let calls = self.proposals.take();
        Ok(Draft { text: Draft::spoken(self.spoken(), &calls), calls, cut_short, single: true })
    }

    fn ask_again(&mut self, feedback: Feedback, request: &mut Value) {
        let in_words = |told: String| {
            let said = Some(self.spoken()).filter(|said| !said.is_empty());
            let said = said.map(|said| json!({ "role": "assistant", "content": said }));
            said.into_iter().chain([json!({ "role": "user", "content": told })]).collect()
        };
        let stored = field(request, "store").is_none_or(|it| it != false);
        let turn = match feedback {
            Feedback::Correction(correction) => in_words(correction.to_owned()),
            Feedback::Refusals(verdicts) => self
                .refused_turn(verdicts, stored)
                .unwrap_or_else(|| in_words(note(verdicts).unwrap_or_default())),
        };
        let mut input = chain::take_input(request);
        input.extend(turn);
        set(request, "input", input);
        self.chained = chain::is_used(request);
        (self.head, self.output, self.ended) = (json!({}), Output::new(&self.terms), false);
    }

    fn deliver(&mut self, delivery: Delivery, out: &mut Out) {
        let rest = match delivery {
            Delivery::Reply(verdicts) => self.rest(verdicts),
            Delivery::Handoff(handoff) => {
                set(&mut self.head, "status", "completed");
                set(&mut self.head, "incomplete_details", Value::Null);
                vec![item::own_message(&self.terms, handoff)]
            }
        };
        let kind =
            format!("response.{}", if self.has_failed() { "failed" } else { text(&self.head, "status") });
        let mut head = self.head.take();
        set(&mut head, "usage", self.spent.take());
        if !self.terms.streamed {
            set(&mut head, "output", rest);
            return out.json(&head);
        }
        self.writer.begin(&head, out);
        for item in &rest {
            self.writer.unroll(item, out);
        }
        let response = self.writer.finish(head);
        self.writer.event(&kind, json!({ "response": response }), out);
    }

    fn fail(&mut self, error: Value, out: &mut Out) {
        // The event has these members itself; the SDKs raise only if it has an `error` too.
        let mut event = pick(error.get("error").unwrap_or(&Value::Null), "code message param");
        update(&mut event, pick(&error, "error"));
        self.writer.event("error", event, out);
    }
}
