//! What a replay had to assume.

use std::collections::BTreeMap;

use serde::Serialize;

/// Something that a replay had to assume, or could not use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Caveat {
    AssumedCompleted,
    Undecided,
    RecordedFacts,
    RecordedCaptures,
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
    pub(crate) const ALWAYS: &str = "Replay keeps the recorded proposals. It cannot know what the agent would have done next, had a call ended otherwise.";

    /// Returns the rest of a sentence that starts with a count.
    pub(crate) fn text(self) -> &'static str {
        match self {
            Self::AssumedCompleted => "newly allowed call(s) never ran, and are assumed to complete",
            Self::Undecided => {
                "check(s) are undecided: a fact was not read at the time, a result was not recorded, or an argument was redacted or left out"
            }
            Self::RecordedFacts => {
                "call(s) used facts as read under another policy, whatever source this one names"
            }
            Self::RecordedCaptures => {
                "result(s) were not recorded, and give what another policy captured under the same names"
            }
            Self::HiddenArguments => "call(s) with redacted arguments keep their recorded schema verdict",
            Self::ResultNotRecorded => {
                "result(s) were not recorded, so extraction is assumed to go as it did"
            }
            Self::HostReportDropped => {
                "task(s) lose the host's report of success, as a call that ran or a reply that went out is now stopped"
            }
            Self::UnknownKind => {
                "task(s) are of a kind that this policy does not have, and are granted nothing"
            }
            Self::MissingParameter => {
                "task(s) lack a parameter that this policy declares, and nothing matches it"
            }
            Self::NoOpening => {
                "record(s) belong to tasks whose opening is not in the trace, and are left out"
            }
            Self::DespiteSchemaOrBudget => {
                "call(s) go ahead although `schema` or `budget` refuses them, which counts as neither unauthorized nor unsupported"
            }
            Self::RetryNotRecorded => {
                "broken reply(ies) are now asked for again, and with no retry on record count as neither kept nor withheld"
            }
            Self::ReplyNotRecorded => {
                "reply(ies) with a line that was redacted or too long to record keep their recorded verdict"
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
        self.0.iter().map(|(caveat, count)| format!("{count} {}.", caveat.text()))
    }
}
