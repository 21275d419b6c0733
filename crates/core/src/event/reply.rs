//! The record of a model's reply, and what the `format` gate did with it.

use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::text::named;

named! {
    /// What became of one reply.
    enum Delivery {
        Kept = "kept",
        KeptAfterRetry = "kept_after_retry",
        AskedAgain = "asked_again",
        Withheld = "withheld",
        /// The reply broke the contract, and went out because the gate was off.
        DeliveredBroken = "delivered_broken",
    }
}

/// A reply and the verdict on it, as the journal stores them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReplyRecord {
    /// The reply's number in its task. It counts from 1, and retries are included.
    pub n: u64,
    /// How many retries came before this reply.
    pub attempt: u32,
    #[serde(flatten)]
    pub lines: ReplyLines,
    /// The digest of the whole reply.
    pub digest: Digest,
    pub policy: Digest,
    pub outcome: Delivery,
    /// How the contract was broken. These messages repeat none of the reply.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub breaches: Vec<String>,
}

/// The only lines that a contract reads. A line is `None` if it was too long to keep or is redacted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReplyLines {
    /// This is empty if the user's message did not open with a VPP command.
    pub command: Option<String>,
    pub first_line: Option<String>,
    pub last_line: Option<String>,
}

/// How many of a task's replies ended in each way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct ReplyCounts {
    pub kept: u64,
    pub kept_after_retry: u64,
    pub asked_again: u64,
    pub withheld: u64,
    pub delivered_broken: u64,
}

impl ReplyRecord {
    /// Returns the message that asks the model for its reply again.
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

    /// Counts the replies that reached the client in the right format, at once or after a retry.
    pub fn all_kept(self) -> u64 {
        self.kept + self.kept_after_retry
    }

    /// Returns a text such as "2 kept, 1 withheld".
    pub fn in_words(self) -> String {
        let some = Delivery::ALL.iter().filter(|delivery| self.of(**delivery) > 0);
        some.map(|it| format!("{} {}", self.of(*it), it.words())).collect::<Vec<_>>().join(", ")
    }

    pub fn is_empty(&self) -> bool {
        self.total() == 0
    }
}
