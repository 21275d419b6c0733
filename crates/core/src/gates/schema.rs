//! The `schema` gate: the tool is as it was pinned, and the arguments fit it.

use super::{GateInput, GateResult, Objection};
use crate::event::{Availability, ToolLookup};
use crate::text::shorten;
use crate::verdict::{Reason, Verdict};
use crate::work::OutOfSteps;

pub(super) fn check(input: &GateInput) -> GateResult {
    // The agent learns nothing about the schema of a tool that its task does not have.
    let misfit = |why: &str| invalid(input, if input.action.is_some() { why } else { "they do not fit" });
    match (input.lookup, input.tool.and_then(|tool| tool.schema.as_ref())) {
        (Some(ToolLookup { availability: Availability::Changed, .. }), _) => {
            let name = shorten(&input.call.action, 64);
            let message =
                format!("`{name}` has changed since it was pinned; a person must accept the change.");
            Err(Objection::new(Reason::ToolChanged, message))
        }
        (Some(ToolLookup { availability: Availability::Misfit, why, .. }), _) => Err(misfit(why)),
        (Some(ToolLookup { availability: Availability::TooLarge, .. }), _) => Err(OutOfSteps.into()),
        (_, None) => Ok(()),
        _ if input.matching.has_unknown_part(&input.call.args) => {
            Objection::unless_passed(Verdict::Undecided)
        }
        (_, Some(schema)) => {
            schema.check_within(&input.call.args, input.matching.work)?.map_err(|why| misfit(&why))
        }
    }
}

/// The path and query of the call's HTTP request, if its tool has one.
pub(super) fn request_target(input: &GateInput) -> GateResult<Option<String>> {
    let Some(request) = input.tool.and_then(|tool| tool.request.as_ref()) else { return Ok(None) };
    if input.known.is_some_and(|known| known.unsendable) {
        return Err(invalid(input, "they make no request"));
    }
    if input.matching.is_unknown(&input.call.args) {
        return Ok(None);
    }
    let target = request.route.target(&input.call.args).map_err(|why| invalid(input, &why))?;
    // A value can make the path another tool's: `export` turns `/orders/{id}` into `/orders/export`.
    if request.route.placeholders().next().is_some()
        && input.policy.routes.leads_elsewhere(&input.call.action, request, &target)
    {
        return Err(invalid(input, "they make the path of another tool"));
    }
    Ok(Some(target))
}

fn invalid(input: &GateInput, why: &str) -> Objection {
    Objection::new(
        Reason::InvalidArguments,
        format!("The arguments of `{}` are invalid: {why}.", input.call.action),
    )
}
