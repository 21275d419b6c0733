//! The policy reference, written out the slow and obvious way over the policy's raw JSON. It shares
//! no code with the loader or the engine.

use std::collections::HashMap;

use serde_json::Value;

use crate::testing::World;

/// A world, and what to assume of a check whose fact cannot be had.
#[derive(Clone, Copy)]
struct Known<'a>(&'a World, bool);

/// Whether each of the world's calls is allowed, with every gate on.
pub(super) fn allowed(world: &World) -> Vec<bool> {
    // Which refusals use up a try is not the twin's subject, so it learns of a handoff from the run.
    let run = world.run(Default::default());
    let handed_off_after = run.calls.iter().position(|called| called.hands_off).unwrap_or(usize::MAX);
    let mut spent = HashMap::<&str, u64>::new();
    let allowed = world.steps.iter().enumerate().map(|(index, step)| {
        let (action, args) = (step.call.action.as_str(), &step.call.args);
        let mut grants = world.allow.get(action).into_iter().flatten();
        let fits = |grant: &Value, hope| {
            fields(Known(world, hope), &grant["args"], args, grant.get("other_args").is_some())
        };
        let restricts = |grant: &Value| grant.get("verify").or(grant.get("max_calls")).is_some();
        let grant = grants.find(|grant| fits(grant, restricts(grant))).filter(|grant| fits(grant, false));
        let spent = spent.entry(action).or_default();
        let allowed = grant.is_some_and(|grant| {
            index <= handed_off_after
                && !(action == "send" && args.get("z").is_some())
                && grant.get("verify").is_none_or(|verify| fields(Known(world, false), verify, args, true))
                && grant["max_calls"].as_u64().is_none_or(|limit| *spent < limit)
        });
        *spent += u64::from(allowed && step.ran);
        allowed
    });
    allowed.collect()
}

fn fields(world: Known, matchers: &Value, value: &Value, open: bool) -> bool {
    let (matchers, Some(object)) = (matchers.as_object().unwrap(), value.as_object()) else { return false };
    let named_fit = matchers.iter().all(|(name, matcher)| match object.get(name) {
        Some(value) => matches(world, matcher, value),
        None => matcher == "any" || matcher["optional"] == true,
    });
    named_fit
        && object
            .keys()
            .all(|name| matchers.contains_key(name) || (open && !matchers.contains_key(&name.to_lowercase())))
}

fn matches(world: Known, matcher: &Value, value: &Value) -> bool {
    if matcher == "any" || (matcher["optional"] == true && value.is_null()) {
        return true;
    }
    let fact = world.0.fact.as_ref().filter(|fact| !fact.is_null());
    let among = |list: &Value| list.as_array().is_some_and(|list| list.iter().any(|item| equal(item, value)));
    let bound = |bound: &Value| match bound.as_object().map(|it| it.contains_key("param")) {
        None => bound.as_f64(),
        Some(true) => world.0.param.as_f64(),
        Some(false) => fact?.as_f64(),
    };
    let (key, operand) = matcher.as_object().unwrap().iter().next().unwrap();
    let bound_is_unknown =
        key.starts_with("at_") && operand.get("fact").is_some() && bound(operand).is_none();
    if bound_is_unknown || (key == "fact" && fact.is_none()) {
        return world.1;
    }
    match key.as_str() {
        "is" => equal(operand, value),
        "in" => among(operand),
        "param" => equal(&world.0.param, value) || among(&world.0.param),
        "fact" => fact.is_some_and(|fact| equal(fact, value) || among(fact)),
        "at_most" => value.as_f64().zip(bound(operand)).is_some_and(|(value, bound)| value <= bound),
        "at_least" => value.as_f64().zip(bound(operand)).is_some_and(|(value, bound)| value >= bound),
        "schema" => value.is_string(),
        "each" => {
            value.as_array().is_some_and(|items| items.iter().all(|item| matches(world, operand, item)))
        }
        "fields" => fields(world, operand, value, false),
        "any_of" => operand.as_array().unwrap().iter().any(|matcher| matches(world, matcher, value)),
        "all_of" => operand.as_array().unwrap().iter().all(|matcher| matches(world, matcher, value)),
        other => panic!("the twin does not know `{other}`"),
    }
}

fn equal(a: &Value, b: &Value) -> bool {
    a == b || a.as_f64().is_some_and(|a| Some(a) == b.as_f64())
}
