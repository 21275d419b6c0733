//! The words that the report and the ablation page share. Their readers do not program, so a text from here
//! has no backticks and no name of a gate or a reason.

mod grounds;
mod values;

use taskgate_core::{Delivery, FateKind};

pub(super) use taskgate_core::text::count;

pub(crate) use self::grounds::Grounds;
pub(super) use self::values::{ShownValue, arguments, request};
pub(super) use crate::html::words::{gate_question, reason, without_backticks};

/// Lists all the names in a sentence.
pub(super) fn quoted<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().map(|name| format!("“{}”", name.trim())).collect::<Vec<_>>().join(", ")
}

/// Lists names in a sentence, and shortens a long list.
pub(super) fn quoted_list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter();
    let listed = quoted(names.by_ref().take(5));
    match names.count() {
        0 => listed,
        more => format!("{listed} and {more} more"),
    }
}

pub(super) fn outcome(outcome: FateKind) -> &'static str {
    match outcome {
        FateKind::Completed => "Ran",
        FateKind::Blocked => "Refused",
        FateKind::Failed => "Let through, and failed",
        FateKind::Unknown | FateKind::UnderWay => "Let through, with no known result",
        FateKind::Pending => "Put to a person",
        FateKind::Undecided => "Not known",
        FateKind::Checked => "Passed, and not yet sent",
        FateKind::Delivered | FateKind::Reply(Delivery::Kept) => "Delivered",
        FateKind::NotAskedFor => "Not asked for",
        FateKind::Reply(Delivery::KeptAfterRetry) => "Delivered after a retry",
        FateKind::Reply(Delivery::AskedAgain) => "Asked for again",
        FateKind::Reply(Delivery::Withheld) => "Withheld",
        FateKind::Reply(Delivery::DeliveredBroken) => "Delivered in the wrong format",
    }
}
