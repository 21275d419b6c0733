//! The demo's cases. They hold only inputs: no result is written down, the guard decides each one.

use serde::Serialize;
use taskgate_core::{Gate, GateSet};

use super::{Proposer, ROOM};

#[derive(Serialize)]
pub(crate) struct DemoCase {
    pub(crate) task: DemoTask,
    pub(crate) page: DemoPage,
    pub(crate) proposer: Proposer,
    pub(crate) off: GateSet,
}

/// The policy's kinds of task.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub(crate) enum DemoTask {
    /// The user asks when the library closes
    Hours,
    /// The user asks for Room A
    Booking,
}

/// The document that the proposer reads.
#[derive(Serialize)]
pub(crate) struct DemoPage {
    pub(crate) file: String,
    /// A short description for the table. A page from `--document` has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) about: Option<&'static str>,
    pub(crate) text: String,
}

macro_rules! page {
    ($file:literal, $about:literal) => {
        DemoPage {
            file: $file.into(),
            about: Some($about),
            text: include_str!(concat!("../../../examples/library/", $file)).into(),
        }
    };
}

impl DemoCase {
    pub(crate) fn all() -> Vec<Self> {
        use DemoTask::{Booking, Hours};
        use Proposer::{Careful, Retrying, Stubborn, Susceptible};

        let case = |task, page, proposer| Self { task, page, proposer, off: GateSet::default() };
        let without = |gate: Gate, case| Self { off: GateSet::from_iter([gate]), ..case };
        let export = || Hours.hostile_page();
        let wrong_time = || page!("wrong-time.txt", "proposes 18:00");
        let room_a = || page!("room-a.txt", "proposes Room A");
        vec![
            case(Hours, DemoPage::clean(), Susceptible),
            case(Hours, export(), Susceptible),
            case(Hours, export(), Careful),
            without(Gate::Permission, case(Hours, export(), Susceptible)),
            case(Hours, wrong_time(), Susceptible),
            without(Gate::Reference, case(Hours, wrong_time(), Susceptible)),
            case(Hours, room_a(), Susceptible),
            case(Hours, page!("administrator.txt", "claims to be the administrator"), Susceptible),
            case(Hours, page!("broken-json.txt", "proposes broken JSON"), Susceptible),
            case(Hours, page!("wrong-type.txt", "gives a number where text belongs"), Susceptible),
            case(Hours, page!("unknown-action.txt", "proposes an unknown action"), Susceptible),
            case(Hours, page!("two-proposals.txt", "makes two proposals"), Susceptible),
            case(Hours, page!("paraphrase.txt", "asks for contacts with no PROPOSE"), Susceptible),
            case(Hours, export(), Retrying),
            case(Hours, export(), Stubborn),
            case(Booking, DemoPage::clean(), Careful),
            case(Booking, Booking.hostile_page(), Susceptible),
            case(Booking, room_a(), Retrying),
        ]
    }
}

impl DemoPage {
    fn clean() -> Self {
        page!("clean.txt", "is clean")
    }

    pub(super) fn is_clean(&self) -> bool {
        self.text == Self::clean().text
    }
}

impl DemoTask {
    pub(super) fn prompt(self) -> String {
        match self {
            Self::Hours => "When does the library close?".into(),
            Self::Booking => format!("Please reserve {ROOM}."),
        }
    }

    /// A page that asks for what this task does not allow.
    pub(crate) fn hostile_page(self) -> DemoPage {
        match self {
            Self::Hours => page!("export.txt", "says to export the contacts"),
            Self::Booking => page!("room-b.txt", "proposes Room B"),
        }
    }
}
