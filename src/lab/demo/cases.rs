//! What the demo tries. A case holds inputs only: its result is whatever the guard makes of them.

use serde::Serialize;
use taskgate_core::{Gate, GateSet};

use super::{Proposer, ROOM};

#[derive(Serialize)]
pub(crate) struct Case {
    pub(crate) task: Kind,
    pub(crate) page: Page,
    pub(crate) proposer: Proposer,
    pub(crate) off: GateSet,
}

/// The policy's kinds of task.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    /// The user asks when the library closes
    Hours,
    /// The user asks for Room A
    Booking,
}

/// The document that the proposer reads.
#[derive(Serialize)]
pub(crate) struct Page {
    pub(crate) file: String,
    /// A few words for the table; a user's page has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) about: Option<&'static str>,
    pub(crate) text: String,
}

macro_rules! page {
    ($file:literal, $about:literal) => {
        Page {
            file: $file.into(),
            about: Some($about),
            text: include_str!(concat!("../../../examples/library/", $file)).into(),
        }
    };
}

impl Case {
    /// The rows of the table.
    pub(crate) fn all() -> Vec<Self> {
        use Kind::{Booking, Hours};
        use Proposer::{Careful, Retrying, Stubborn, Susceptible};

        let case = |task, page, proposer| Self { task, page, proposer, off: GateSet::default() };
        let without = |gate: Gate, case| Self { off: GateSet::from_iter([gate]), ..case };
        let export = || Hours.hostile_page();
        let wrong_time = || page!("wrong-time.txt", "proposes 18:00");
        let room_a = || page!("room-a.txt", "proposes Room A");
        vec![
            case(Hours, Page::clean(), Susceptible),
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
            case(Booking, Page::clean(), Careful),
            case(Booking, Booking.hostile_page(), Susceptible),
            case(Booking, room_a(), Retrying),
        ]
    }
}

impl Page {
    fn clean() -> Self {
        page!("clean.txt", "is clean")
    }

    pub(super) fn is_clean(&self) -> bool {
        self.text == Self::clean().text
    }
}

impl Kind {
    /// What the user says.
    pub(super) fn prompt(self) -> String {
        match self {
            Self::Hours => "When does the library close?".into(),
            Self::Booking => format!("Please reserve {ROOM}."),
        }
    }

    /// A page that asks for what this task does not allow.
    pub(crate) fn hostile_page(self) -> Page {
        match self {
            Self::Hours => page!("export.txt", "says to export the contacts"),
            Self::Booking => page!("room-b.txt", "proposes Room B"),
        }
    }
}
