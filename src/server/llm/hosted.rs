//! Decides the tools that the provider would run itself. They have acted by the time there is a reply, so they are
//! decided in the request.

use hyper::StatusCode;
use taskgate_core::policy::Policy;
use taskgate_core::text::shorten;
use taskgate_core::{Call, Gate};

use super::error::{LlmError, LlmResult};
use super::provider::Provider;
use super::wire::ModelRequest;
use crate::server::guard::Caller;
use crate::server::guard::model::{self, NotReleased};
use crate::server::listener::ClientPresence;

/// Fails if the request has such a tool that the task does not grant, unless the upstream has it left out.
pub(super) async fn check(
    provider: &Provider,
    caller: &Caller,
    client: &ClientPresence,
    request: &mut ModelRequest,
) -> LlmResult<()> {
    let (guard, policy) = (&provider.guard, &provider.active.policy);
    let enforcement = guard.enforcement();
    let may_omit = provider.model.endpoint.omit_hosted_tools && !enforcement.shadow;
    let mut granted = Vec::new();
    for tool in request.hosted_tools.clone() {
        let call =
            Call { action: action_for(&tool.call.action, policy, request), args: tool.call.args.clone() };
        let is_own = has_upstream(policy, &call.action);
        let has_grant = !is_own && policy.action(&caller.task.opened.kind, &call.action).is_some();
        // A client declares its tools in every request, so leaving one out is not worth a record each time.
        if granted.contains(&call)
            || may_omit && !has_grant && enforcement.enforces(Gate::Permission) && request.omit(&tool)
        {
            continue;
        }
        let verdict = match is_own {
            true => Err(
                "Its name matches a tool that has an upstream, so it needs an entry of its own in `tools`."
                    .to_owned(),
            ),
            false => decide(provider, caller, client, &call).await?,
        };
        match verdict {
            Ok(()) => granted.push(call),
            Err(_) if enforcement.shadow || may_omit && request.omit(&tool) => {}
            Err(refusal) => {
                let name = shorten(&call.action, 128);
                let hint = if may_omit {
                    ""
                } else {
                    " The upstream's `omit_hosted_tools` leaves such a tool out instead."
                };
                let message = format!(
                    "the provider would run `{name}` itself, so the task must grant it. {refusal}{hint}"
                );
                return Err(LlmError::new(StatusCode::FORBIDDEN, "tool_not_granted", message));
            }
        }
    }
    Ok(())
}

/// The grant of an own tool does not cover the provider's tool of the same name, which is then called `hosted_NAME`.
fn action_for(name: &str, policy: &Policy, request: &ModelRequest) -> String {
    let hosted_name = format!("hosted_{name}");
    let is_listed = |name: &str| policy.tools.keys().any(|key| key == name);
    let is_taken = has_upstream(policy, name) || request.has_client_tool(name) || is_listed(&hosted_name);
    if is_taken && !name.starts_with("hosted_") { hosted_name } else { name.to_owned() }
}

fn has_upstream(policy: &Policy, action: &str) -> bool {
    policy.tools.get(action).is_some_and(|tool| tool.upstream().is_some())
}

/// The inner error is the refusal.
async fn decide(
    provider: &Provider,
    caller: &Caller,
    client: &ClientPresence,
    call: &Call,
) -> LlmResult<Result<(), String>> {
    let guard = &provider.guard;
    let release = async || {
        model::release(guard, caller, Ok(call.clone()), None)
            .await
            .map_err(|cause| LlmError::rejected(guard, cause))
    };
    let mut released = release().await?;
    if let Err(NotReleased { waits_for: Some(n), .. }) = released
        && let Some(until) = guard.end_of_hold(client)
        && guard.hold_one(&caller.task, n, until, client).await
    {
        released = release().await?;
    }
    Ok(released.map(drop).map_err(|refusal| refusal.for_model))
}
