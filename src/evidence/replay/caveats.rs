//! What a replay had to assume.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::RunSummary;

/// Something that a replay had to assume, or could not use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Caveat {
    AssumedCompleted,
    Undecided,
    RecordedFacts,
    RecordedCaptures,
    TotalFromTraces,
    HiddenArguments,
    ResultNotRecorded,
    HostReportDropped,
    UnknownKind,
    MissingParameter,
    NoOpening,
    DespiteSchemaOrBudget,
    RetryNotRecorded,
    ReplyNotRecorded,
}

impl Caveat {
    /// This caveat applies to every replay.
    pub(crate) const ALWAYS: &str = "Only the recorded calls are decided again. Nothing shows what the agent would have done next, had a call ended otherwise.";

    /// The pages say this beside their counts of failed tasks.
    pub(crate) const FAILURES_STAND: &str =
        "A task that was reported as failed stays failed, even if the call that spoiled it is now held back.";

    /// Says what is counted. The count follows after a colon.
    fn text(self) -> &'static str {
        match self {
            Self::AssumedCompleted => {
                "Calls that were held back at the time, and are assumed to succeed when let through"
            }
            Self::Undecided => {
                "Checks that could not be made, because a record, a result or a value of the call was not kept"
            }
            Self::RecordedFacts => {
                "Calls checked against records as another policy read them, whatever source this policy names"
            }
            Self::RecordedCaptures => {
                "Results that were not kept, so that the values which another policy trusted in them are used"
            }
            Self::TotalFromTraces => {
                "Calls checked against a shared total that was not kept at the time, so that only these recordings count towards it"
            }
            Self::HiddenArguments => "Calls with hidden values, whose form is judged as it was at the time",
            Self::ResultNotRecorded => {
                "Results that were not kept, so that picking out their fields is assumed to go as it did"
            }
            Self::HostReportDropped => {
                "Tasks whose report of success is set aside, because a call or reply that went out is now held back"
            }
            Self::UnknownKind => "Tasks of a kind that this policy does not have, and so are allowed nothing",
            Self::MissingParameter => {
                "Tasks that lack a value which this policy expects from the application, so that no call can match it"
            }
            Self::NoOpening => {
                "Entries that are left out, because the start of their task is not in the recordings"
            }
            Self::DespiteSchemaOrBudget => {
                "Calls let through in a form that the tool does not expect or past a limit, which a real tool might turn down"
            }
            Self::RetryNotRecorded => {
                "Replies in the wrong format whose retry is not on record, and that count as neither delivered nor withheld"
            }
            Self::ReplyNotRecorded => {
                "Replies with a hidden or very long line, which are judged as they were at the time"
            }
        }
    }
}

/// How often each caveat applied.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Caveats(BTreeMap<Caveat, u64>);

impl Caveats {
    pub(super) fn note(&mut self, caveat: Caveat) {
        *self.0.entry(caveat).or_default() += 1;
    }

    pub(super) fn count(&self, caveat: Caveat) -> u64 {
        self.0.get(&caveat).copied().unwrap_or(0)
    }

    /// Returns a sentence for each caveat that applied.
    pub(crate) fn sentences(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(caveat, count)| format!("{}: {count}.", caveat.text()))
    }
}

/// Returns one sentence for each caveat that applied in any of the named runs, with its count in each.
pub(crate) fn ablation_notes(runs: &[(String, &RunSummary)]) -> Vec<String> {
    let applied: BTreeSet<_> = runs.iter().flat_map(|(_, run)| run.caveats.0.keys().copied()).collect();
    let sentence = |caveat: Caveat| {
        let counts = || runs.iter().map(|(name, run)| (name, run.caveats.count(caveat)));
        let usual = counts().next().map_or(0, |(_, count)| count);
        let others = counts().filter(|(_, count)| *count != usual);
        let others =
            others.map(|(name, count)| format!("{count} with {name}")).collect::<Vec<_>>().join(", ");
        let counts = match (usual, others.is_empty()) {
            (_, true) => format!("{usual} in every run"),
            (0, false) => others,
            (_, false) => format!("{others}, and {usual} in the other runs"),
        };
        format!("{}: {counts}.", caveat.text())
    };
    applied.into_iter().map(sentence).chain([Caveat::ALWAYS.to_owned()]).collect()
}
