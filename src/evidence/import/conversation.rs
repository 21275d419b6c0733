//! One conversation as a task's events. It pairs each result with its call.

use std::collections::{HashMap, VecDeque};

use anyhow::{Result, ensure};
use taskgate_core::event::{CallOutcome, CallRecord, Event, PromptRecord, ResultRecord};
use taskgate_core::facts::FactReadings;
use taskgate_core::{Call, Charge, Digest, Gate, ParseError, Refusal, Verdict, Verdicts};

const MAX_PARALLEL: usize = 10_000;

#[derive(Default)]
pub(super) struct Conversation {
    /// The name that it gives itself, if any.
    pub(super) name: Option<String>,
    pub(super) prompt: Option<String>,
    /// The transcript's word on whether the task was done.
    pub(super) completed: Option<bool>,
    pub(super) left_out: Vec<String>,
    events: Vec<Event>,
    calls: u64,
    /// The unanswered calls that the model last made together. Ids repeat, so these are tried first.
    batch: VecDeque<Waiting>,
    batch_ended: bool,
    older: HashMap<String, Vec<Waiting>>,
    /// Results that came before any call with their id.
    early: HashMap<String, VecDeque<ResultRecord>>,
}

/// How a call and its result name each other. A part that is missing is empty.
#[derive(Clone, Copy)]
pub(super) struct Tag<'a> {
    pub(super) id: &'a str,
    pub(super) name: &'a str,
}

struct Waiting {
    n: u64,
    id: String,
    name: String,
    /// A call that did not parse takes its result, which is not recorded.
    parsed: bool,
}

impl Conversation {
    pub(super) fn user(&mut self, text: String) {
        if self.prompt.is_none() && self.events.is_empty() {
            self.prompt = Some(text);
        } else {
            self.events.push(Event::Prompt(PromptRecord { text }));
        }
    }

    /// The next call is not made together with the last.
    pub(super) fn end_batch(&mut self) {
        self.batch_ended = true;
    }

    pub(super) fn call(&mut self, tag: Tag, proposal: Result<Call, ParseError>) -> Result<()> {
        if std::mem::take(&mut self.batch_ended) {
            for call in self.batch.drain(..) {
                self.older.entry(call.id.clone()).or_default().push(call);
            }
        }
        ensure!(self.batch.len() < MAX_PARALLEL, "more than {MAX_PARALLEL} calls are made at once");
        self.calls += 1;
        let call =
            Waiting { n: self.calls, id: tag.id.into(), name: tag.name.into(), parsed: proposal.is_ok() };
        self.events.push(Event::Call(unchecked(call.n, proposal)));
        match self.early.get_mut(tag.id).and_then(VecDeque::pop_front) {
            Some(result) => self.settle(&call, result),
            None => self.batch.push_back(call),
        }
        Ok(())
    }

    /// `result` gets its call's number here.
    pub(super) fn result(&mut self, tag: Tag, result: ResultRecord) {
        self.end_batch();
        match self.claim(tag) {
            Some(call) => self.settle(&call, result),
            // A second result for an answered call must not be taken for a later call's.
            None if tag.id.is_empty() || self.older.contains_key(tag.id) => self.left_out.push(STRAY.into()),
            None => self.early.entry(tag.id.to_owned()).or_default().push_back(result),
        }
    }

    /// The events between the task's opening and its close, and what was left out.
    pub(super) fn finish(mut self) -> (Vec<Event>, Vec<String>) {
        let mut unanswered: Vec<_> =
            self.batch.drain(..).chain(self.older.drain().flat_map(|it| it.1)).collect();
        unanswered.sort_unstable_by_key(|call| call.n);
        for call in unanswered {
            self.settle(
                &call,
                ResultRecord::new(0, CallOutcome::Unknown, true).because("The transcript has no result."),
            );
        }
        self.left_out.extend(self.early.into_values().flatten().map(|_| STRAY.to_owned()));
        (self.events, self.left_out)
    }

    fn claim(&mut self, Tag { id, name }: Tag) -> Option<Waiting> {
        let named = |call: &Waiting| name.is_empty() || call.name == name;
        if !id.is_empty() {
            let same = self.batch.iter().position(|call| call.id == id && named(call));
            if let Some(at) = same.or_else(|| self.batch.iter().position(|call| call.id == id)) {
                return self.batch.remove(at);
            }
            if let Some(call) = self.older.get_mut(id).and_then(Vec::pop) {
                return Some(call);
            }
        }
        let at = self.batch.iter().position(|call| (id.is_empty() || call.id.is_empty()) && named(call))?;
        self.batch.remove(at)
    }

    fn settle(&mut self, call: &Waiting, result: ResultRecord) {
        self.older.entry(call.id.clone()).or_default();
        if call.parsed {
            self.events.push(Event::Result(ResultRecord { n: call.n, ..result }));
        }
    }
}

const STRAY: &str = "result(s) that answer no call";

/// A call as a guard with no policy would have recorded it: only `parse` has a verdict.
fn unchecked(n: u64, proposal: Result<Call, ParseError>) -> CallRecord {
    let refusal = proposal.as_ref().err().cloned();
    let parse = refusal.as_ref().map_or(Verdict::Pass, |unparsed| Verdict::Refuse(unparsed.reason));
    CallRecord {
        served: None,
        n,
        redacted: Vec::new(),
        policy: Digest::default(),
        off: Gate::optional().collect(),
        shadow: false,
        facts: FactReadings::default(),
        verdicts: Verdicts { parse, ..Verdicts::default() },
        grant: None,
        refusal: refusal.map(|ParseError { reason, message }| Refusal {
            gate: Some(Gate::Parse),
            reason,
            message,
        }),
        hands_off: false,
        charge: proposal.is_ok().then_some(Charge { calls: 1, totals: Vec::new() }),
        approval: None,
        idempotency: None,
        model: None,
        proposal: proposal.ok(),
    }
}
