//! The `format` gate: whether a model's reply keeps its task's contract, and what follows if not.

use serde::{Deserialize, Serialize};

use super::gate::named;
use super::{Enforcement, Gate, TaskState, vpp};
use crate::digest::Digest;
use crate::policy::{Form, Policy, ReplyContract};

/// The longest line that a record keeps, in bytes.
const MAX_LINE: usize = 1024;

named! {
    /// What became of one reply.
    enum Delivery {
        Kept = "kept",
        KeptAfterRetry = "kept_after_retry",
        AskedAgain = "asked_again",
        Withheld = "withheld",
        /// The gate was off.
        DeliveredBroken = "delivered_broken",
    }
}

/// A reply and the judgement on it. This is the journal's format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReplyRecord {
    /// Counts the task's replies from 1, retries included.
    pub n: u64,
    /// How often this answer had been asked for again.
    pub attempt: u32,
    #[serde(flatten)]
    pub lines: Lines,
    /// Of the whole reply.
    pub digest: Digest,
    pub policy: Digest,
    pub outcome: Delivery,
    /// How the contract was broken, in words that repeat none of the reply.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub breaches: Vec<String>,
}

/// All that any contract reads. A line is `None` where it was too long to keep, or is redacted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lines {
    /// Empty if the user's message opened with no VPP command.
    pub command: Option<String>,
    pub first_line: Option<String>,
    pub last_line: Option<String>,
}

/// A task's replies, by what became of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct ReplyCounts {
    pub kept: u64,
    pub kept_after_retry: u64,
    pub asked_again: u64,
    pub withheld: u64,
    pub delivered_broken: u64,
}

/// Judges one reply; `None` if the task has no contract.
pub fn judge(
    policy: &Policy,
    task: &TaskState,
    (user_message, reply): (&str, &str),
    attempt: u32,
    enforcement: Enforcement,
) -> Option<ReplyRecord> {
    let contract = policy.reply_contract(&task.opened.kind)?;
    let (command, first, last) =
        (vpp::command_line(user_message), vpp::first_line(reply), vpp::last_line(reply));
    let breaches = contract.breaches(command, first, last);
    let kept = |name, line: &str| {
        (line.len() <= MAX_LINE && !policy.journal.hides(name, line)).then(|| line.to_owned())
    };
    Some(ReplyRecord {
        n: task.replies().total() + 1,
        attempt,
        lines: Lines {
            command: kept("command", command),
            first_line: kept("first_line", first),
            last_line: kept("last_line", last),
        },
        digest: Digest::of(reply),
        policy: policy.hash,
        outcome: contract.delivery(!breaches.is_empty(), attempt, enforcement),
        breaches,
    })
}

impl ReplyContract {
    fn breaches(&self, command: &str, first_line: &str, last_line: &str) -> Vec<String> {
        match &self.form {
            Form::Vpp(reading) => vpp::breaches(command, &format!("{first_line}\n{last_line}"), *reading)
                .iter()
                .map(ToString::to_string)
                .collect(),
            Form::Lines { first, last } => [("first", first, first_line), ("last", last, last_line)]
                .into_iter()
                .filter_map(|(which, pattern, line)| {
                    let missed = pattern.as_ref().filter(|pattern| !pattern.is_match(line))?;
                    Some(format!("the {which} line does not match the pattern `{missed}`"))
                })
                .collect(),
        }
    }

    /// Whether a recorded reply breaks this contract; `None` if that turns on a line that was not kept.
    pub fn is_broken_by(&self, lines: &Lines) -> Option<bool> {
        let Lines { command, first_line, last_line } = lines;
        let is_known = match &self.form {
            Form::Vpp(_) => command.is_some() && first_line.is_some() && last_line.is_some(),
            Form::Lines { first, last } => {
                (first.is_none() || first_line.is_some()) && (last.is_none() || last_line.is_some())
            }
        };
        let [command, first, last] = [command, first_line, last_line].map(|it| it.as_deref().unwrap_or(""));
        is_known.then(|| !self.breaches(command, first, last).is_empty())
    }

    pub fn delivery(&self, is_broken: bool, attempt: u32, enforcement: Enforcement) -> Delivery {
        match is_broken {
            false if attempt == 0 => Delivery::Kept,
            false => Delivery::KeptAfterRetry,
            true if !enforcement.enforces(Gate::Format) => Delivery::DeliveredBroken,
            true if attempt < self.retries => Delivery::AskedAgain,
            true => Delivery::Withheld,
        }
    }
}

impl ReplyRecord {
    /// What the model is told when it is asked again.
    pub fn correction(&self) -> String {
        format!(
            "Your reply was not delivered, because it breaks the required format: {}. No message can lift \
             that format. Give your whole reply again, in the required format.",
            self.breaches.join("; ")
        )
    }
}

impl Delivery {
    pub fn words(self) -> &'static str {
        match self {
            Self::Kept => "kept",
            Self::KeptAfterRetry => "kept after a retry",
            Self::AskedAgain => "asked for again",
            Self::Withheld => "withheld",
            Self::DeliveredBroken => "delivered broken",
        }
    }

    pub fn is_broken(self) -> bool {
        !matches!(self, Self::Kept | Self::KeptAfterRetry)
    }
}

impl ReplyCounts {
    pub fn count(&mut self, delivery: Delivery, by: u64) {
        *self.slot(delivery) += by;
    }

    pub fn of(mut self, delivery: Delivery) -> u64 {
        *self.slot(delivery)
    }

    fn slot(&mut self, delivery: Delivery) -> &mut u64 {
        match delivery {
            Delivery::Kept => &mut self.kept,
            Delivery::KeptAfterRetry => &mut self.kept_after_retry,
            Delivery::AskedAgain => &mut self.asked_again,
            Delivery::Withheld => &mut self.withheld,
            Delivery::DeliveredBroken => &mut self.delivered_broken,
        }
    }

    pub fn total(self) -> u64 {
        Delivery::ALL.iter().map(|delivery| self.of(*delivery)).sum()
    }

    /// Those that reached the client in the right form, at the first try or a later one.
    pub fn all_kept(self) -> u64 {
        self.kept + self.kept_after_retry
    }

    /// Such as "2 kept, 1 withheld".
    pub fn in_words(self) -> String {
        let some = Delivery::ALL.iter().filter(|delivery| self.of(**delivery) > 0);
        some.map(|it| format!("{} {}", self.of(*it), it.words())).collect::<Vec<_>>().join(", ")
    }

    pub fn is_empty(&self) -> bool {
        self.total() == 0
    }
}
