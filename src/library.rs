//! The library's public face: the engine's decision, with no server, journal or tool around it.

use std::path::Path;

use jiff::Timestamp;
use taskgate_core::facts::FactReadings;
use taskgate_core::json::{MAX_DEPTH, StrictParser};
use taskgate_core::policy::{self};
use taskgate_core::{self as engine, Enforcement, TaskRequest, TaskState};

use crate::upstream::config::load_policy;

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
pub struct Policy(policy::Policy);

/// A task that has made no call yet.
pub struct Task<'p> {
    policy: &'p policy::Policy,
    state: TaskState,
}

/// A proposal as the `parse` gate read it.
#[derive(Debug)]
pub struct Call(Result<engine::Call, engine::ParseError>);

/// Why a call is not allowed. `Display` gives the message for the agent.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Refusal(engine::Refusal);

/// A policy, or a request for a task, that cannot be used.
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
        load_policy(path.as_ref()).map(Self).map_err(Error::new)
    }

    /// Opens a task from the JSON that `POST /v1/tasks` takes.
    pub fn open(&self, request: &str) -> Result<Task<'_>, Error> {
        let request = StrictParser { depth: MAX_DEPTH }.parse(request).map_err(Error::new)?;
        let request: TaskRequest = serde_json::from_value(request).map_err(Error::new)?;
        let now = Timestamp::now();
        Ok(Task { policy: &self.0, state: TaskState::new(request.open(&self.0, now).map_err(Error)?, now) })
    }

    /// Reads the JSON that `POST /v1/propose` takes. One that is malformed is refused when checked.
    pub fn parse(&self, proposal: &[u8]) -> Call {
        Call(engine::Call::from_json(proposal, StrictParser { depth: self.0.limits.depth }))
    }
}

impl Task<'_> {
    /// Runs every gate on the call. Nothing is charged, recorded or sent.
    ///
    /// Inline and host-given facts are read. A check that needs a file or an upstream is refused as
    /// `fact_unavailable`.
    pub fn check(&self, call: &Call) -> Result<(), Refusal> {
        let proposal = call.0.as_ref();
        let facts = proposal
            .map(|call| FactReadings::default().with_local(self.policy, &self.state, call))
            .unwrap_or_default();
        let decision = engine::decide(
            self.policy,
            &self.state,
            proposal,
            &facts,
            Timestamp::now(),
            Enforcement::default(),
        );
        decision.refusal.map_or(Ok(()), |refusal| Err(Refusal(refusal)))
    }
}

impl Refusal {
    /// The gate that refused, such as `permission`.
    pub fn gate(&self) -> Option<&'static str> {
        self.0.gate.map(engine::Gate::name)
    }

    /// The reason, such as `action_not_allowed`.
    pub fn reason(&self) -> &'static str {
        self.0.reason.name()
    }
}
