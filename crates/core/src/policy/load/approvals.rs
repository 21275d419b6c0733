//! Loads a policy's `approvals`.

use jiff::SignedDuration;

use super::{DeclaredEntries, request};
use crate::policy::approvals::{APPROVALS, ApprovalSettings, WEBHOOK, WebhookEvent};
use crate::yaml::{Node, NodeKind, Problem};

pub(super) fn settings(node: &Node, upstreams: DeclaredEntries) -> Result<ApprovalSettings, Problem> {
    let section = APPROVALS.read(node)?;
    let webhook = section.read("webhook", |node| {
        let hook = WEBHOOK.read(node).map_err(|problem| match node.kind {
            NodeKind::Text(_) => {
                problem.help("put the URL under `upstreams`, and write `{ upstream: NAME, request: POST / }`")
            }
            _ => problem,
        })?;
        let line = hook.require("request")?;
        let request = request(&hook, upstreams)?
            .filter(|it| it.route.placeholders().next().is_none() && it.route.method == http::Method::POST);
        let request =
            request.ok_or_else(|| line.at.problem("a webhook is a POST to a path with no placeholders"))?;
        Ok((request, hook.read("events", events)?.unwrap_or(vec![WebhookEvent::Requested])))
    })?;
    let (webhook, webhook_events) = webhook.unzip();
    Ok(ApprovalSettings {
        wait: section.read("wait", Node::duration)?.map(|wait| wait.unsigned_abs()),
        expires: section.read("expires", Node::duration)?.unwrap_or(SignedDuration::from_hours(1)),
        remembers_for: section
            .read("remember_for", Node::duration)?
            .unwrap_or(SignedDuration::from_hours(30 * 24)),
        webhook,
        webhook_events: webhook_events.unwrap_or_default(),
        trust_mcp_client_to_approve: section
            .read("trust_mcp_client_to_approve", Node::flag)?
            .unwrap_or(false),
    })
}

fn events(node: &Node) -> Result<Vec<WebhookEvent>, Problem> {
    let choices: Vec<_> = WebhookEvent::ALL.iter().map(|event| (event.name(), *event)).collect();
    match node.list()? {
        [] => Err(node.at.problem("a webhook needs at least one event")),
        items => items.iter().map(|item| item.choice(&choices)).collect(),
    }
}
