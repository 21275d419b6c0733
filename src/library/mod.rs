//! The library: the guard's decisions inside a Rust program, with no server, journal or tool around them.

mod approvals;
mod facts;
mod saved;
mod task;

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use taskgate_core::json::{MAX_DEPTH, StrictParser};
use taskgate_core::policy::Limits;
use taskgate_core::{Gate, Ledgers, ParseError, Session, SessionContext, TaskRequest};

pub use self::approvals::{Answer, Doubt, WaitingCall};
pub use self::facts::{FactRequest, FactValue};
pub use self::task::{Admission, ApprovalId, CallResult, ChildId, Permit, Task};
use crate::upstream::config::load_policy;
use crate::upstream::disk::local_disk;

/// A policy that loaded cleanly.
///
/// ```
/// let policy = taskgate::Policy::load("policies/library.yaml")?;
/// let task = policy.open(r#"{"kind": "booking", "params": {"room": "Room A"}}"#)?;
///
/// let call = policy.parse(br#"{"action": "reserve", "value": "Room B"}"#);
/// assert_eq!(task.check(&call).unwrap_err().reason(), "argument_not_allowed");
///
/// let call = policy.parse(br#"{"action": "reserve", "value": "Room A"}"#);
/// assert!(task.check(&call).is_ok());
/// # Ok::<(), taskgate::Error>(())
/// ```
pub struct Policy {
    rules: taskgate_core::policy::Policy,
    /// What all of this policy's tasks share, for limits with `across` and for `remember: subject`.
    ledgers: Mutex<Arc<Ledgers>>,
    clock: Box<dyn Fn() -> SystemTime + Send + Sync>,
}

/// A proposal as the `parse` gate read it.
#[derive(Debug)]
pub struct Call {
    parsed: Result<Arc<taskgate_core::Call>, ParseError>,
    disk: Option<Arc<taskgate_core::Disk>>,
}

/// Why a call is not allowed. `Display` gives the message for the agent.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Refusal(taskgate_core::Refusal);

/// A policy, a request or a saved task that cannot be used, or a step that a task cannot take.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    fn new(why: impl ToString) -> Self {
        Self(why.to_string())
    }
}

impl Policy {
    /// Reads and checks a policy file. No upstream is contacted, so its variables need not be set.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let rules = load_policy(path.as_ref()).map_err(Error::new)?;
        Ok(Self { rules, ledgers: Mutex::default(), clock: Box::new(SystemTime::now) })
    }

    /// Makes this policy's tasks take the time from `clock`, so that a test of expiry need not sleep.
    #[must_use]
    pub fn with_clock(self, clock: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        Self { clock: Box::new(clock), ..self }
    }

    /// The totals of the limits with `across`, and the values that are remembered for subjects, as JSON text.
    ///
    /// They are not part of any [saved task](Task::save). Save them after each admitted call, and before it runs.
    pub fn save_ledgers(&self) -> String {
        saved::write_ledgers(&self.ledgers.lock())
    }

    /// Takes up the text of [`Self::save_ledgers`]. The policy may have changed since.
    pub fn with_ledgers(self, saved: &str) -> Result<Self, Error> {
        Ok(Self { ledgers: Mutex::new(saved::read_ledgers(saved)?.into()), ..self })
    }

    /// Opens a task from the JSON that `POST /v1/tasks` takes. The library sends nothing, so it takes no `secrets`.
    pub fn open(&self, request: &str) -> Result<Task<'_>, Error> {
        let (request, now) = (parse_request::<TaskRequest>(request)?, self.context().now);
        Ok(Task::resume(self, Session::new(request.open(&self.rules, now).map_err(Error)?, now), Vec::new()))
    }

    /// Takes up a task from the text of [`Task::save`]. The policy may have changed since.
    ///
    /// A call that was admitted and had no result yet may have run, so it ends as unknown and stays charged.
    pub fn restore(&self, saved: &str) -> Result<Task<'_>, Error> {
        let (session, events) = saved::read(saved)?;
        Ok(Task::resume(self, session, events))
    }

    /// Reads the JSON that `POST /v1/propose` takes. A malformed proposal is refused when it is checked.
    pub fn parse(&self, proposal: &[u8]) -> Call {
        let Limits { body, depth, .. } = self.rules.limits;
        if proposal.len() > body {
            let parsed = Err(ParseError::too_large(format!("larger than the limit of {body} bytes")));
            return Call { parsed, disk: None };
        }
        Call {
            parsed: taskgate_core::Call::from_json(proposal, StrictParser { depth }).map(Arc::new),
            disk: None,
        }
    }

    fn context(&self) -> SessionContext<'_> {
        // A time that cannot be represented counts as so late that everything has expired.
        SessionContext::new(&self.rules, Timestamp::try_from((self.clock)()).unwrap_or(Timestamp::MAX))
    }
}

fn parse_request<T: DeserializeOwned>(json: &str) -> Result<T, Error> {
    let request = StrictParser { depth: MAX_DEPTH }.parse(json).map_err(Error::new)?;
    serde_json::from_value(request).map_err(Error::new)
}

impl Call {
    /// Says that the call would run on this machine, in the absolute path `folder`. The `path` and `shell` matchers then
    /// read the disk to follow symbolic links and to expand wildcards.
    #[must_use]
    pub fn in_folder(self, folder: impl AsRef<Path>) -> Self {
        Self { disk: Some(local_disk(folder.as_ref(), std::env::home_dir().as_deref())), ..self }
    }
}

impl Refusal {
    /// The gate that refused, such as `permission`. It is `None` once the task has been handed off.
    pub fn gate(&self) -> Option<&'static str> {
        self.0.gate.map(Gate::name)
    }

    /// The reason, such as `action_not_allowed`.
    pub fn reason(&self) -> &'static str {
        self.0.reason.name()
    }
}
