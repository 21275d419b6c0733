//! The control API's error responses, and the status and code of each kind of failure.

use hyper::StatusCode;
use taskgate_core::SessionError;

use crate::resources::Overload;
use crate::server::approvers::AuthError;
use crate::server::body::BodyError;
use crate::server::guard::{DecisionError, TaskError};
use crate::server::http::{self, Response};
use crate::store::WriteError;

pub(super) struct ControlError(pub(super) Box<Response>);

pub(super) fn malformed(why: impl ToString) -> ControlError {
    refuse(StatusCode::BAD_REQUEST, "malformed", why)
}

pub(super) fn refuse(status: StatusCode, code: &str, message: impl ToString) -> ControlError {
    ControlError(Box::new(http::error(status, code, message)))
}

pub(super) fn classify(error: &TaskError) -> (StatusCode, &'static str) {
    match error {
        TaskError::Invalid(_)
        | TaskError::Session(
            SessionError::MessagesTooLong | SessionError::NameTooLong | SessionError::ReasonTooLong,
        ) => (StatusCode::UNPROCESSABLE_ENTITY, "invalid_task"),
        TaskError::Unknown => (StatusCode::NOT_FOUND, "unknown_task"),
        TaskError::Session(SessionError::NoApproval) => (StatusCode::NOT_FOUND, "unknown_approval"),
        TaskError::Session(SessionError::RoleRequired) => (StatusCode::FORBIDDEN, "role_required"),
        TaskError::Session(_) => (StatusCode::CONFLICT, "conflict"),
        TaskError::AlreadyClosed => (StatusCode::CONFLICT, "already_closed"),
        TaskError::TooMany(_) => (StatusCode::TOO_MANY_REQUESTS, "too_many_tasks"),
        TaskError::Write(WriteError::OverShare) => (StatusCode::TOO_MANY_REQUESTS, "over_store_share"),
        TaskError::Store(_) | TaskError::Write(_) | TaskError::NoRandomness => {
            (StatusCode::SERVICE_UNAVAILABLE, "unrecorded")
        }
    }
}

impl From<TaskError> for ControlError {
    fn from(error: TaskError) -> Self {
        let (status, code) = classify(&error);
        refuse(status, code, error)
    }
}

impl From<DecisionError> for ControlError {
    fn from(error: DecisionError) -> Self {
        match error {
            DecisionError::Refused(refusal) => TaskError::from(refusal).into(),
            DecisionError::NotRecorded => refuse(StatusCode::SERVICE_UNAVAILABLE, "unrecorded", error),
            DecisionError::OutcomeUnknown => {
                refuse(StatusCode::SERVICE_UNAVAILABLE, "outcome_unknown", error)
            }
        }
    }
}

impl From<AuthError> for ControlError {
    fn from(error: AuthError) -> Self {
        match error {
            AuthError::UnknownToken | AuthError::Invalid(_) => {
                Self(Box::new(http::unauthorized(&error.to_string())))
            }
            AuthError::NotAnApprover(_) => refuse(StatusCode::FORBIDDEN, "not_an_approver", error),
            AuthError::ProviderUnavailable(_) => {
                refuse(StatusCode::SERVICE_UNAVAILABLE, "provider_unavailable", error)
            }
        }
    }
}

impl From<BodyError> for ControlError {
    fn from(error: BodyError) -> Self {
        match error {
            BodyError::TooLarge(_) => {
                refuse(StatusCode::PAYLOAD_TOO_LARGE, "too_large", format!("the body is {error}"))
            }
            BodyError::Incomplete => malformed(error),
            // The control listener's requests all draw on one share, which is no task's.
            BodyError::Overloaded(_) => Overload::GuardMemory.into(),
        }
    }
}

impl From<Overload> for ControlError {
    fn from(overload: Overload) -> Self {
        Self(Box::new(overload.response()))
    }
}
