//! The format that a task's model replies must have.

use regex::Regex;

use crate::event::{Delivery, ReplyLines};
use crate::verdict::{Enforcement, Gate};
use crate::vpp::{self, Strictness};

pub struct ReplyContract {
    pub kind: ContractKind,
    /// How often a broken reply is asked for again before it is withheld.
    pub retries: u32,
}

pub enum ContractKind {
    Vpp(Strictness),
    /// At least one of the two patterns is set.
    Lines {
        first: Option<Regex>,
        last: Option<Regex>,
    },
}

impl ReplyContract {
    pub(crate) fn breaches(&self, command: &str, first_line: &str, last_line: &str) -> Vec<String> {
        match &self.kind {
            ContractKind::Vpp(strictness) => {
                vpp::breaches(command, &format!("{first_line}\n{last_line}"), *strictness)
                    .iter()
                    .map(ToString::to_string)
                    .collect()
            }
            ContractKind::Lines { first, last } => [("first", first, first_line), ("last", last, last_line)]
                .into_iter()
                .filter_map(|(which, pattern, line)| {
                    let missed = pattern.as_ref().filter(|pattern| !pattern.is_match(line))?;
                    Some(format!("the {which} line does not match the pattern `{missed}`"))
                })
                .collect(),
        }
    }

    /// Whether a recorded reply breaks this contract. Returns `None` if that depends on a line that was not
    /// kept.
    pub fn is_broken_by(&self, lines: &ReplyLines) -> Option<bool> {
        let ReplyLines { command, first_line, last_line } = lines;
        let is_known = match &self.kind {
            ContractKind::Vpp(_) => command.is_some() && first_line.is_some() && last_line.is_some(),
            ContractKind::Lines { first, last } => {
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
