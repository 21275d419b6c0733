//! Which records `log show` prints.

use std::collections::HashMap;

use taskgate_core::event::{CallOutcome, CallRecord, Event};
use taskgate_core::{Delivery, Gate};

use super::time::Window;
use crate::store::JournalRecord;

#[derive(clap::Args)]
pub(super) struct Filter {
    /// Only this task; may be repeated
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    task: Vec<String>,
    /// Only calls and replies that ended this way; may be repeated
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    outcome: Vec<Outcome>,
    /// Only calls and replies that this gate refused, whether it was on or off; may be repeated
    #[arg(long, value_delimiter = ',', value_parser = str::parse::<Gate>)]
    gate: Vec<Gate>,
    /// Only calls and replies that were let through although a gate that was off refused them
    #[arg(long)]
    would_block: bool,
    #[command(flatten)]
    pub(super) window: Window,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Outcome {
    Completed,
    Blocked,
    Failed,
    Unknown,
    Pending,
    Checked,
    Kept,
    Withheld,
}

/// A record, and its stored text.
pub(super) type Entry = (JournalRecord, Vec<u8>);

/// Applies a filter to a journal's records. A call and its result are chosen together.
pub(super) struct Sieve<'f> {
    filter: &'f Filter,
    /// Chosen calls that await their result. One is held back here if its outcome must be seen first.
    under_way: HashMap<(Option<String>, u64), Option<Entry>>,
}

impl<'f> Sieve<'f> {
    pub(super) fn new(filter: &'f Filter) -> Self {
        Self { filter, under_way: HashMap::new() }
    }

    /// What to print now that this record was read.
    pub(super) fn take(&mut self, entry: Entry) -> Vec<Entry> {
        let (filter, record) = (self.filter, &entry.0);
        let in_scope = filter.window.holds(record.at)
            && (filter.task.is_empty() || record.task.as_ref().is_some_and(|id| filter.task.contains(id)));
        if filter.outcome.is_empty() && filter.gate.is_empty() && !filter.would_block {
            return Vec::from_iter(in_scope.then_some(entry));
        }
        match &record.event {
            Event::Call(called) if in_scope && filter.takes_verdicts(called) => {
                if called.refusal.is_some() {
                    let outcome = if called.is_pending() { Outcome::Pending } else { Outcome::Blocked };
                    return Vec::from_iter(filter.takes(outcome).then_some(entry));
                }
                if called.is_only_checked() {
                    return Vec::from_iter(filter.takes(Outcome::Checked).then_some(entry));
                }
                let key = (record.task.clone(), called.n);
                let (shown, held) =
                    if filter.outcome.is_empty() { (Some(entry), None) } else { (None, Some(entry)) };
                self.under_way.insert(key, held);
                Vec::from_iter(shown)
            }
            Event::Result(settled) => match self.under_way.remove(&(record.task.clone(), settled.n)) {
                Some(held) if filter.takes(settled.outcome.into()) => {
                    held.into_iter().chain([entry]).collect()
                }
                _ => Vec::new(),
            },
            Event::Reply(replied) if in_scope && filter.takes_reply(replied.outcome) => vec![entry],
            _ => Vec::new(),
        }
    }

    /// What to print at the journal's end: the calls that have no result, if those are asked for.
    pub(super) fn finish(self) -> Vec<Entry> {
        let wanted = self.filter.takes(Outcome::Pending);
        let mut pending: Vec<_> = self.under_way.into_values().flatten().filter(|_| wanted).collect();
        pending.sort_unstable_by_key(|(record, _)| record.seq);
        pending
    }
}

impl Filter {
    fn takes(&self, outcome: Outcome) -> bool {
        self.outcome.is_empty() || self.outcome.contains(&outcome)
    }

    fn takes_reply(&self, delivery: Delivery) -> bool {
        let ended_so = match delivery {
            Delivery::Kept | Delivery::KeptAfterRetry => self.takes(Outcome::Kept),
            Delivery::AskedAgain => self.takes(Outcome::Blocked),
            Delivery::Withheld => self.takes(Outcome::Blocked) || self.takes(Outcome::Withheld),
            Delivery::DeliveredBroken => self.outcome.is_empty(),
        };
        ended_so
            && (self.gate.is_empty() || (self.gate.contains(&Gate::Format) && delivery.is_broken()))
            && (!self.would_block || delivery == Delivery::DeliveredBroken)
    }

    fn takes_verdicts(&self, called: &CallRecord) -> bool {
        let mut refusing = called.verdicts.refusals().map(|(gate, _)| gate);
        if self.would_block {
            called.refusal.is_none() && refusing.any(|gate| self.gate.is_empty() || self.gate.contains(&gate))
        } else {
            let stopper = called.refusal.as_ref().and_then(|refusal| refusal.gate);
            self.gate.is_empty() || refusing.chain(stopper).any(|gate| self.gate.contains(&gate))
        }
    }
}

impl From<CallOutcome> for Outcome {
    fn from(ending: CallOutcome) -> Self {
        match ending {
            CallOutcome::Completed => Self::Completed,
            CallOutcome::Failed => Self::Failed,
            CallOutcome::Unknown => Self::Unknown,
        }
    }
}
