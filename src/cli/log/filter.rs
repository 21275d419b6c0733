//! Chooses the records that `log show` prints.

use std::collections::{HashMap, HashSet};

use taskgate_core::event::{CallOutcome, CallRecord, Event};
use taskgate_core::{Delivery, Family, Gate};

use super::time::TimeRange;
use crate::store::JournalRecord;

#[derive(clap::Args)]
pub(super) struct RecordFilter {
    /// Only this task, with its children if it is a root; may be repeated
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    task: Vec<String>,
    /// Only the tasks of the subject with this id; may be repeated
    #[arg(long, value_name = "ID")]
    subject: Vec<String>,
    /// Only calls and replies that ended this way; may be repeated
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    outcome: Vec<OutcomeFilter>,
    /// Only calls and replies that this gate refused, whether it was on or off; may be repeated
    #[arg(long, value_delimiter = ',', value_parser = str::parse::<Gate>)]
    gate: Vec<Gate>,
    /// Only calls and replies that a gate would have refused if it had been on
    #[arg(long)]
    would_block: bool,
    #[command(flatten)]
    pub(super) range: TimeRange,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum OutcomeFilter {
    Completed,
    Blocked,
    Failed,
    Unknown,
    Pending,
    Checked,
    Kept,
    Withheld,
}

/// A record, and its text as the journal stores it.
pub(super) type JournalLine = (JournalRecord, Vec<u8>);

/// Applies a filter to a journal's records. A call and its result are selected together.
pub(super) struct FilterState<'f> {
    filter: &'f RecordFilter,
    /// The selected calls that have no result yet, by task and number. A call's line is held here if its
    /// outcome decides whether it is printed.
    awaiting_result: HashMap<(Option<String>, u64), Option<JournalLine>>,
    /// The root tasks of the chosen subjects.
    subjects_tasks: HashSet<String>,
}

impl<'f> FilterState<'f> {
    pub(super) fn new(filter: &'f RecordFilter) -> Self {
        Self { filter, awaiting_result: HashMap::new(), subjects_tasks: HashSet::new() }
    }

    /// Takes the next line of the journal, and returns the lines to print now.
    pub(super) fn select(&mut self, line: JournalLine) -> Vec<JournalLine> {
        let (filter, record) = (self.filter, &line.0);
        let id = record.task.as_deref().unwrap_or_default();
        if let Event::Open(opened) = &record.event
            && opened
                .subject
                .as_ref()
                .is_some_and(|subject| filter.subject.iter().any(|it| it == subject.id()))
        {
            self.subjects_tasks.insert(id.to_owned());
        }
        let in_scope = filter.range.contains(record.at)
            && (filter.task.is_empty() || filter.task.iter().any(|it| it == id || it == Family::root_id(id)))
            && (filter.subject.is_empty() || self.subjects_tasks.contains(Family::root_id(id)));
        if filter.outcome.is_empty() && filter.gate.is_empty() && !filter.would_block {
            return Vec::from_iter(in_scope.then_some(line));
        }
        match &record.event {
            Event::Call(call) if in_scope && filter.accepts_verdicts(call) => {
                if call.refusal.is_some() {
                    let outcome =
                        if call.is_pending() { OutcomeFilter::Pending } else { OutcomeFilter::Blocked };
                    return Vec::from_iter(filter.accepts(outcome).then_some(line));
                }
                if call.is_only_checked() {
                    return Vec::from_iter(filter.accepts(OutcomeFilter::Checked).then_some(line));
                }
                let key = (record.task.clone(), call.n);
                let (shown, held) =
                    if filter.outcome.is_empty() { (Some(line), None) } else { (None, Some(line)) };
                self.awaiting_result.insert(key, held);
                Vec::from_iter(shown)
            }
            Event::Result(result) => match self.awaiting_result.remove(&(record.task.clone(), result.n)) {
                Some(held) if filter.accepts(result.outcome.into()) => {
                    held.into_iter().chain([line]).collect()
                }
                _ => Vec::new(),
            },
            Event::Reply(reply) if in_scope && filter.accepts_reply(reply.outcome) => vec![line],
            _ => Vec::new(),
        }
    }

    /// Returns the calls that never got a result, if the filter asks for pending calls.
    pub(super) fn finish(self) -> Vec<JournalLine> {
        let wanted = self.filter.accepts(OutcomeFilter::Pending);
        let mut pending: Vec<_> = self.awaiting_result.into_values().flatten().filter(|_| wanted).collect();
        pending.sort_unstable_by_key(|(record, _)| record.seq);
        pending
    }
}

impl RecordFilter {
    fn accepts(&self, outcome: OutcomeFilter) -> bool {
        self.outcome.is_empty() || self.outcome.contains(&outcome)
    }

    fn accepts_reply(&self, delivery: Delivery) -> bool {
        let has_outcome = match delivery {
            Delivery::Kept | Delivery::KeptAfterRetry => self.accepts(OutcomeFilter::Kept),
            Delivery::AskedAgain => self.accepts(OutcomeFilter::Blocked),
            Delivery::Withheld => {
                self.accepts(OutcomeFilter::Blocked) || self.accepts(OutcomeFilter::Withheld)
            }
            Delivery::DeliveredBroken => self.outcome.is_empty(),
        };
        has_outcome
            && (self.gate.is_empty() || (self.gate.contains(&Gate::Format) && delivery.is_broken()))
            && (!self.would_block || delivery == Delivery::DeliveredBroken)
    }

    fn accepts_verdicts(&self, call: &CallRecord) -> bool {
        let mut refusing = call.verdicts.refusals().map(|(gate, _)| gate);
        if self.would_block {
            call.refusal.is_none() && refusing.any(|gate| self.gate.is_empty() || self.gate.contains(&gate))
        } else {
            let blocking_gate = call.refusal.as_ref().and_then(|refusal| refusal.gate);
            self.gate.is_empty() || refusing.chain(blocking_gate).any(|gate| self.gate.contains(&gate))
        }
    }
}

impl From<CallOutcome> for OutcomeFilter {
    fn from(outcome: CallOutcome) -> Self {
        match outcome {
            CallOutcome::Completed => Self::Completed,
            CallOutcome::Failed => Self::Failed,
            CallOutcome::Unknown => Self::Unknown,
        }
    }
}
