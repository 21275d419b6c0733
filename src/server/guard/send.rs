//! Sends a cleared call to its tool. The request is built from the arguments that were checked.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Method};
use serde_json::Value;
use taskgate_core::event::ModelCall;
use taskgate_core::policy::{ContentType, Policy, UpstreamRoute};
use taskgate_core::{AllowedCall, Availability, Call, Digest, Proposal, ToolLookup, ToolOutcome};

use super::calls::{CheckedCall, Cleared};
use super::download::{self, Transfer};
use super::result::{Settled, Settler, ToolResult};
use super::telemetry::{CallSpan, TRACEPARENT};
use super::{Metrics, TaskTools};
use crate::resources::Lease;
use crate::upstream::mcp::protocol::{self as mcp, Params};
use crate::upstream::mcp::{McpCaller, McpResponse, ToolCatalog};
use crate::upstream::{HttpClient, SendError, StreamingResponse};

const NOT_CONNECTED: SendError = SendError::NeverSent("the tool's upstream is not connected");
const UNREACHABLE: SendError = SendError::NeverSent("the tool could not be reached");

/// The way by which a call came, as far as that bears on where it may go.
#[derive(Clone)]
pub(crate) enum CallSource {
    Propose,
    Proxy(Box<ProxyRequest>),
    /// An MCP client's `tools/call`, or else its request of the method that the action names.
    Mcp {
        caller: Box<McpCaller>,
        as_tool: bool,
    },
    /// An MCP server's request to the client. The guard only rules on it.
    ServerRequest {
        upstream: String,
    },
    /// A call in a model's reply, which the client runs. `id` is a digest of the provider's id for it. Without
    /// one, this is a tool that a request declares and the provider would run.
    Model {
        id: Option<Digest>,
    },
    /// A coding agent's hook. The agent runs the tool itself.
    Hook,
}

/// What a REST client's request adds to its call.
#[derive(Clone)]
pub(crate) struct ProxyRequest {
    pub(crate) upstream: String,
    pub(crate) headers: HeaderMap,
    pub(crate) forward: Forward,
}

#[derive(Clone)]
pub(crate) enum Forward {
    /// A tool's route, with the media type that the body came in, if there was one.
    Tool(Option<ContentType>),
    /// In shadow mode, a route that no tool has. This is the only request that is not rebuilt.
    Unlisted { method: Method, target: String, body: Bytes },
    /// A route that no tool has.
    Never,
}

impl CallSource {
    pub(super) fn model_call(&self, policy: &Policy, proposal: &Proposal) -> Option<ModelCall> {
        let Self::Model { id } = *self else { return None };
        let tool = proposal.call.as_ref().ok().and_then(|call| policy.tools.get(&call.action));
        let check_only = tool.is_some_and(|tool| tool.upstream().is_some())
            || proposal.lookup.as_ref().is_some_and(|lookup| lookup.upstream.is_some());
        Some(ModelCall { id, check_only, hosted: id.is_none() })
    }
}

/// Returns the result, and the transfer that is still to run if the result is a download.
pub(super) async fn send(
    tools: TaskTools<'_>,
    metrics: &Metrics,
    lease: &Arc<Lease>,
    cleared: Cleared<'_>,
    source: CallSource,
    span: &CallSpan,
) -> (Settled, Option<Box<Transfer>>) {
    lease.offload(lease.memory()).await;
    let CheckedCall { call, mut allowed, lookup, has_key, catalog } = cleared.into_checked();
    let (active, started, target) = (tools.active, Instant::now(), allowed.target.take());
    let (limit, allowed) = (active.policy.limits.result, &allowed);
    let settler = Settler { task: tools.task, allowed, lease, limit };
    let (upstream, settled) = match (source, &lookup) {
        (CallSource::Model { .. } | CallSource::ServerRequest { .. } | CallSource::Hook, _) => {
            return (settler.run_by_caller(), None);
        }
        (source @ (CallSource::Propose | CallSource::Mcp { .. }), Some(lookup)) => {
            let is_method = catalog.is_none();
            let exchange = async {
                let caller = match source {
                    CallSource::Mcp { caller, .. } => *caller,
                    _ => McpCaller { sessions: tools.task.pinned_attachment(), ..McpCaller::default() },
                };
                let caller =
                    McpCaller { lease: Some(Arc::clone(lease)), traceparent: span.traceparent(), ..caller };
                let response = send_mcp(tools, call, allowed, lookup, catalog, caller).await?;
                Ok((settler.mcp(response, is_method).await, None))
            };
            (lookup.upstream.as_deref(), Box::pin(exchange).await)
        }
        (source, _) => {
            let (is_proxied, keeps_request) =
                (matches!(source, CallSource::Proxy(_)), matches!(source, CallSource::Mcp { .. }));
            let (mut headers, forward) = match source {
                CallSource::Proxy(request) => (request.headers, request.forward),
                _ => (HeaderMap::new(), Forward::Tool(None)),
            };
            if let Some(Ok(traceparent)) = span.traceparent().map(HeaderValue::try_from) {
                headers.insert(TRACEPARENT, traceparent);
            }
            let request = allowed.tool.and_then(|tool| tool.request.as_ref());
            let upstream =
                lookup.as_ref().and_then(|it| it.upstream.as_deref()).or(request.map(|it| &*it.upstream));
            let Some(name) = upstream else { return (settler.run_by_caller(), None) };
            let exchange = async {
                let client = active.clients.get(name).ok_or(NOT_CONNECTED)?.for_task(tools.task)?;
                let request = http_request(&client, request.zip(target), forward, headers, call)?;
                let read = |mut response: StreamingResponse| async move {
                    // The arguments are gone by now. Keeping their memory while waiting for more could stall the task.
                    if !keeps_request && lease.is_large() {
                        lease.set_memory(0);
                    }
                    // A result is kept for a repeat of its key if it is known to be within the limit.
                    let is_kept = has_key && response.length.is_none_or(|length| length <= limit as u64);
                    let may_stream = is_proxied && !is_kept && !allowed.reads_result();
                    if may_stream {
                        response.keep_compressed();
                    }
                    if may_stream && (response.is_event_stream() || !response.is_small().await?) {
                        lease.grow_to(download::MEMORY).await;
                        return Ok(Err(response));
                    }
                    response.read_to_end(limit, Some(lease)).await.map(Ok)
                };
                Ok(match client.exchange(request, read).await? {
                    Ok(whole) => (settler.http(whole, is_proxied).await, None),
                    Err(unread) => {
                        let (record, download, transfer) = download::start(&settler, unread, client.timeout);
                        ((record, ToolResult::Download(download)), Some(Box::new(transfer)))
                    }
                })
            };
            (upstream, exchange.await)
        }
    };
    metrics.called_upstream(upstream.unwrap_or_default(), started.elapsed());
    settled.unwrap_or_else(|error| {
        upstream.into_iter().for_each(|name| metrics.upstream_failed(name, error));
        let outcome = match error {
            SendError::NeverSent(why) => ToolOutcome::NeverSent(why),
            SendError::Lost(why) => ToolOutcome::Lost(why),
        };
        ((settler.unread(outcome), ToolResult::Nothing), None)
    })
}

/// `route` has the tool's route, and the path and query that were built from the checked arguments.
fn http_request(
    client: &HttpClient,
    route: Option<(&UpstreamRoute, String)>,
    forward: Forward,
    headers: HeaderMap,
    call: Arc<Call>,
) -> Result<hyper::Request<Full<Bytes>>, SendError> {
    match (forward, route) {
        (Forward::Unlisted { method, target, body }, _) => {
            Ok(client.request(method, target, headers, None)?.map(|_| body.into()))
        }
        (Forward::Tool(content_type), Some((UpstreamRoute { route, .. }, target))) => {
            let body = route.request_body(&call.args, content_type.as_ref());
            let body =
                body.map_err(|_| SendError::NeverSent("the arguments make no body of that media type"))?;
            let (content_type, bytes) = body.map_or((None, None), |it| (it.content_type, Some(it.bytes)));
            let mut request = client.request(route.method.clone(), target, headers, bytes)?;
            // This replaces a type in the upstream's headers, under which the tool could read other arguments.
            if let Some(content_type) = content_type {
                request.headers_mut().insert(CONTENT_TYPE, content_type);
            }
            Ok(request)
        }
        _ => Err(NOT_CONNECTED),
    }
}

async fn send_mcp(
    tools: TaskTools<'_>,
    call: Arc<Call>,
    allowed: &AllowedCall<'_>,
    lookup: &ToolLookup,
    catalog: Option<Arc<ToolCatalog>>,
    mut caller: McpCaller,
) -> Result<McpResponse, SendError> {
    let upstream = lookup.upstream.as_deref().and_then(|name| tools.active.servers.get_key_value(name));
    let (upstream, server) = upstream.ok_or(UNREACHABLE)?;
    // A server that turns away a request without the task's headers also counts as unreachable.
    let server = server.with_headers_of(tools.task)?;
    if lookup.availability == Availability::Unreachable {
        return Err(UNREACHABLE);
    }
    tools.restrict(&mut caller, upstream);

    let Call { action, args } = Arc::unwrap_or_clone(call);
    let Some(catalog) = catalog else {
        let Value::Object(mut params) = args else {
            return Err(SendError::NeverSent("the params are no object"));
        };
        // Only the guard may write these two.
        params.retain(|key, _| !["inputResponses", "requestState"].contains(&key.as_str()));
        return server.call(&action, params, None, &caller).await;
    };
    let name = allowed
        .tool
        .and_then(|tool| tool.mcp.as_ref())
        .map_or(action.as_str().into(), |it| it.remote(&action));
    let params =
        Params::from_iter([("name".to_owned(), name.as_ref().into()), ("arguments".to_owned(), args)]);
    server.call(mcp::CALL, params, catalog.tools.get(&*name).map(|tool| &**tool), &caller).await
}
