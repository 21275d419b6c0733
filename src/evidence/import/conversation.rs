//! Turns one conversation into the events of a task, and pairs each result with its call.

use std::collections::{HashMap, VecDeque};

use anyhow::{Result, ensure};
use taskgate_core::event::{CallOutcome, CallRecord, Event, PromptRecord, ResultRecord};
use taskgate_core::{Call, Charge, Gate, ParseError, Refusal, Verdict, Verdicts};

const MAX_PARALLEL: usize = 10_000;

#[derive(Default)]
pub(super) struct Conversation {
    /// The name that the transcript gives, if any.
    pub(super) name: Option<String>,
    /// The benchmark's suite that the transcript says it belongs to, if any.
    pub(super) suite: Option<String>,
    pub(super) prompt: Option<String>,
    /// Whether the task was done, if the transcript says so.
    pub(super) completed: Option<bool>,
    pub(super) left_out: Vec<String>,
    events: Vec<Event>,
    calls: u64,
    /// The unanswered calls from the model's latest turn. Ids may repeat, so these are searched first.
    batch: VecDeque<UnansweredCall>,
    batch_ended: bool,
    earlier_calls: HashMap<String, Vec<UnansweredCall>>,
    /// Results that came before any call with their id.
    early_results: HashMap<String, VecDeque<ResultRecord>>,
}

/// What links a result to its call. A part that the transcript does not give is empty.
#[derive(Clone, Copy)]
pub(super) struct CallKey<'a> {
    pub(super) id: &'a str,
    pub(super) name: &'a str,
}

struct UnansweredCall {
    n: u64,
    id: String,
    name: String,
    /// A call that did not parse still consumes its result, but the result is not recorded.
    parsed: bool,
}

impl Conversation {
    pub(super) fn user(&mut self, text: String) {
        if self.prompt.is_none() && self.events.is_empty() {
            self.prompt = Some(text);
        } else {
            self.events.push(Event::Prompt(PromptRecord { text, replace: false }));
        }
    }

    /// The next call belongs to a new turn of the model.
    pub(super) fn end_batch(&mut self) {
        self.batch_ended = true;
    }

    pub(super) fn call(&mut self, key: CallKey, proposal: Result<Call, ParseError>) -> Result<()> {
        if std::mem::take(&mut self.batch_ended) {
            for call in self.batch.drain(..) {
                self.earlier_calls.entry(call.id.clone()).or_default().push(call);
            }
        }
        ensure!(self.batch.len() < MAX_PARALLEL, "more than {MAX_PARALLEL} calls are made at once");
        self.calls += 1;
        let call = UnansweredCall {
            n: self.calls,
            id: key.id.into(),
            name: key.name.into(),
            parsed: proposal.is_ok(),
        };
        self.events.push(Event::Call(unchecked_call(call.n, proposal)));
        match self.early_results.get_mut(key.id).and_then(VecDeque::pop_front) {
            Some(result) => self.record_result(&call, result),
            None => self.batch.push_back(call),
        }
        Ok(())
    }

    /// `result` has no call number yet. It gets one when it is paired with its call.
    pub(super) fn result(&mut self, key: CallKey, result: ResultRecord) {
        self.end_batch();
        match self.take_matching_call(key) {
            Some(call) => self.record_result(&call, result),
            // A second result for an answered call must not be paired with a later call.
            None if key.id.is_empty() || self.earlier_calls.contains_key(key.id) => {
                self.left_out.push(UNPAIRED_RESULT.into())
            }
            None => self.early_results.entry(key.id.to_owned()).or_default().push_back(result),
        }
    }

    /// Returns the events between the task's `open` and `close`, and a description of each part left out.
    pub(super) fn finish(mut self) -> (Vec<Event>, Vec<String>) {
        let mut unanswered: Vec<_> =
            self.batch.drain(..).chain(self.earlier_calls.drain().flat_map(|it| it.1)).collect();
        unanswered.sort_unstable_by_key(|call| call.n);
        for call in unanswered {
            let result = ResultRecord::new(0, CallOutcome::Unknown, true);
            self.record_result(&call, result.because("The transcript has no result."));
        }
        self.left_out.extend(self.early_results.into_values().flatten().map(|_| UNPAIRED_RESULT.to_owned()));
        (self.events, self.left_out)
    }

    fn take_matching_call(&mut self, CallKey { id, name }: CallKey) -> Option<UnansweredCall> {
        let named = |call: &UnansweredCall| name.is_empty() || call.name == name;
        if !id.is_empty() {
            let same = self.batch.iter().position(|call| call.id == id && named(call));
            if let Some(at) = same.or_else(|| self.batch.iter().position(|call| call.id == id)) {
                return self.batch.remove(at);
            }
            if let Some(call) = self.earlier_calls.get_mut(id).and_then(Vec::pop) {
                return Some(call);
            }
        }
        let at = self.batch.iter().position(|call| (id.is_empty() || call.id.is_empty()) && named(call))?;
        self.batch.remove(at)
    }

    fn record_result(&mut self, call: &UnansweredCall, result: ResultRecord) {
        self.earlier_calls.entry(call.id.clone()).or_default();
        if call.parsed {
            self.events.push(Event::Result(ResultRecord { n: call.n, ..result }));
        }
    }
}

const UNPAIRED_RESULT: &str = "result(s) that answer no call";

/// The record that a guard without a policy would have written: only `parse` has a verdict.
fn unchecked_call(n: u64, proposal: Result<Call, ParseError>) -> CallRecord {
    let refusal = proposal.as_ref().err().cloned();
    let parse = refusal.as_ref().map_or(Verdict::Pass, |unparsed| Verdict::Refuse(unparsed.reason));
    CallRecord {
        n,
        off: Gate::optional().collect(),
        verdicts: Verdicts { parse, ..Verdicts::default() },
        refusal: refusal.map(|ParseError { reason, message }| Refusal {
            gate: Some(Gate::Parse),
            reason,
            message,
            arguments: Vec::new(),
        }),
        charge: proposal.is_ok().then_some(Charge { calls: 1, ..Charge::default() }),
        proposal: proposal.ok().map(Into::into),
        ..CallRecord::default()
    }
}
