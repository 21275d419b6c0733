//! The policy of tests that need no rule of their own.

use super::{Rig, Setup};

/// A school library: `hours` answers from a record, `booking` reserves once, `notes` takes anything.
pub const LIBRARY: &str = r#"
version: 1
upstreams:
  library:
    http: ${TOOL_URL}
tools:
  lookup:  { upstream: library, request: "GET /pages/{value}" }
  reserve: { upstream: library, request: POST /reservations }
  export:  { upstream: library, request: POST /exports }
  note:    { upstream: library, request: POST /notes }
  answer:
    schema: { type: object, properties: { value: { type: string } }, required: [value] }
facts:
  closing_time: { value: "17:00" }
tasks:
  hours:
    allow:
      lookup: { args: { value: { is: library-hours } } }
      answer:
        args: { value: any }
        verify: { value: { fact: closing_time, as: time } }
    done_when: [answer]
    max_blocked: 3
    handoff: Please ask the library desk.
  booking:
    params: { room: { enum: [Room A, Room B] } }
    allow:
      reserve: { args: { value: { param: room } }, max_calls: 1 }
    done_when: [reserve]
  notes:
    allow:
      note: { args: any }
    max_blocked: none
"#;

impl Rig {
    /// Prepares a guard with [`LIBRARY`] and more top-level keys, such as `limits`.
    pub fn library_with(more: &str) -> Setup {
        Self::with(&format!("{LIBRARY}{more}\n"))
    }

    /// Opens [`LIBRARY`]'s task that may reserve Room A, once.
    #[track_caller]
    pub fn open_booking(&self) -> super::Task<'_> {
        self.open_with(serde_json::json!({ "kind": "booking", "params": { "room": "Room A" } }))
    }
}
