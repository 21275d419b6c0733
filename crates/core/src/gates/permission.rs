//! The `permission` gate: the task grants this action with these arguments.

use super::{GateInput, GateResult, Objection};
use crate::matchers::{Check, CheckOutcome, CheckSubject, MatchContext, Mismatch, MismatchKind, NoMatch};
use crate::policy::Grant;
use crate::text::{names, shorten};
use crate::verdict::Reason;

/// Returns the index of the first grant whose `if` holds and whose `args` match.
pub(super) fn check(input: &GateInput) -> GateResult<usize> {
    let action = || shorten(&input.call.action, 64);
    if input.tool.is_none() {
        return Err(Objection::new(Reason::UnknownAction, format!("There is no action `{}`.", action())));
    }
    let mut reported: Option<(&Grant, Mismatch)> = None;
    // Each grant may fail on a different argument.
    let (mut at_fault, mut causes) = (Vec::new(), String::new());
    for (index, grant) in input.action.iter().flat_map(|action| &action.grants).enumerate() {
        let entry = |tried: &Option<_>, parts: &[Check]| {
            let outcome =
                tried.as_ref().map_or(CheckOutcome::Skipped, |it| CheckOutcome::of_arguments(it, parts));
            Check::new(CheckSubject::Grant(index), grant.at, outcome)
        };
        let mismatch = match input.matching.logged(|| try_grant(grant, &input.matching), entry) {
            None => continue,
            Some(Ok(())) => return Ok(index),
            Some(Err(mismatch)) => mismatch,
        };
        // The last grant is usually the widest, so its causes say best what cannot be done.
        causes = Some(input.matching.take_causes()).filter(|it| !it.is_empty()).unwrap_or(causes);
        let might_apply = mismatch.cause() != NoMatch::Differs;
        // A grant that might apply is passed over only if it restricts nothing. Otherwise the outage of a
        // fact would let the call fall through to a laxer grant.
        if might_apply && grant.restricts() {
            return Err(objection(&action(), grant, &mismatch));
        }
        at_fault.push(mismatch.name);
        if reported.as_ref().is_none_or(|(_, earlier)| might_apply && earlier.cause() == NoMatch::Differs) {
            reported = Some((grant, mismatch));
        }
    }
    Err(match reported {
        Some((grant, mismatch)) if mismatch.cause() == NoMatch::Differs => {
            let mut objection = objection(&action(), grant, &mismatch);
            objection.message.push_str(&causes);
            at_fault.into_iter().fold(objection, Objection::about)
        }
        Some((grant, mismatch)) => objection(&action(), grant, &mismatch),
        None if input.action.is_some() => Objection::new(
            Reason::ActionNotAllowed,
            format!("This task allows `{}` only under a condition, which does not hold.", action()),
        ),
        None => Objection::new(Reason::ActionNotAllowed, format!("This task does not allow `{}`.", action())),
    })
}

/// Returns `None` if the grant's `if` is false.
fn try_grant<'v>(grant: &'v Grant, context: &'v MatchContext) -> Option<Result<(), Mismatch<'v>>> {
    let condition = grant.condition.as_ref().map_or(Ok(()), |it| it.check_condition(context));
    (condition != Err(NoMatch::Differs)).then(|| {
        grant.args.check_arguments(context)?;
        condition.map_err(|cause| Mismatch { name: "", kind: MismatchKind::Condition(cause) })
    })
}

fn objection(action: &str, grant: &Grant, mismatch: &Mismatch) -> Objection {
    let (argument, named) = (shorten(mismatch.name, 64), &grant.args.named);
    let message = match mismatch.kind {
        MismatchKind::Condition(NoMatch::Unchecked(verdict)) => {
            return Objection::unchecked(verdict, &format!("The condition for `{action}`"));
        }
        MismatchKind::Condition(_) => {
            let message = format!("The condition for `{action}` could not be evaluated.");
            return Objection::new(Reason::ActionNotAllowed, message);
        }
        MismatchKind::Value(NoMatch::Unchecked(verdict)) => {
            return Objection::unchecked(verdict, &format!("`{argument}`")).about(mismatch.name);
        }
        MismatchKind::Value(NoMatch::Broken) => {
            format!("The rule for `{argument}` of `{action}` could not be evaluated.")
        }
        MismatchKind::Value(_) => {
            format!("This task does not allow that value of `{argument}` for `{action}`.")
        }
        MismatchKind::Absent => format!("`{action}` needs the argument `{argument}`."),
        MismatchKind::Unnamed if named.is_empty() => {
            format!("This task allows `{action}` with no arguments.")
        }
        MismatchKind::Unnamed => {
            let named = names(named.keys().map(String::as_str));
            format!("This task does not allow the argument `{argument}` for `{action}`, which takes {named}.")
        }
    };
    Objection {
        matcher: named.get(mismatch.name).cloned().map(Box::new),
        ..Objection::new(Reason::ArgumentNotAllowed, message).about(mismatch.name)
    }
}
