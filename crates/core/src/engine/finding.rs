//! A gate's objection, with its message for the agent.

use super::{Reason, Verdict};

pub(super) struct Finding {
    pub(super) verdict: Verdict,
    pub(super) message: String,
}

impl Finding {
    pub(super) fn new(reason: Reason, message: String) -> Self {
        Self { verdict: Verdict::Refuse(reason), message }
    }

    pub(super) fn recorded(verdict: Verdict) -> Result<(), Self> {
        if verdict == Verdict::Pass {
            Ok(())
        } else {
            Err(Self { verdict, message: "As recorded.".to_owned() })
        }
    }

    pub(super) fn unchecked(verdict: Verdict, what: &str) -> Self {
        let why = match verdict.reason() {
            Some(Reason::FactMissing) => "there is no record to check it against",
            Some(Reason::FactStale) => "the record to check it against is out of date",
            Some(Reason::FactDisputed) => "the records to check it against disagree",
            _ => "the record to check it against cannot be read now",
        };
        Self { verdict, message: format!("{what} could not be checked: {why}.") }
    }
}
