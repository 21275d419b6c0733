//! The `reference` gate: the arguments agree with independent records.

use super::{GateInput, GateResult, Objection};
use crate::matchers::{Check, CheckOutcome, CheckSubject, NoMatch};
use crate::policy::Grant;
use crate::text::shorten;
use crate::verdict::Reason;

pub(super) fn check(input: &GateInput, grant: &Grant) -> GateResult {
    let checked = input.matching.logged(
        || grant.verify.check_arguments(&input.matching),
        |result, parts| Check::new(CheckSubject::Verify, grant.at, CheckOutcome::of_arguments(result, parts)),
    );
    let Err(mismatch) = checked else { return Ok(()) };
    let argument = format!("`{}`", shorten(mismatch.name, 64));
    let message = match mismatch.cause() {
        NoMatch::Unchecked(verdict) => {
            return Err(Objection::unchecked(verdict, &argument).about(mismatch.name));
        }
        NoMatch::Broken => format!("The rule for {argument} could not be evaluated."),
        NoMatch::Differs | NoMatch::Ask => format!("{argument} does not agree with the record."),
    };
    let matcher = grant.verify.named.get(mismatch.name).cloned().map(Box::new);
    Err(Objection { matcher, ..Objection::new(Reason::Contradicted, message).about(mismatch.name) })
}
