//! How a cleared call goes to an `http` upstream.

use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Method};
use taskgate_core::policy::Request;
use taskgate_core::{Call, Offer, ToolLookup};

use super::{ActivePolicy, Via};
use crate::upstream::{HttpClient, SendError, UpstreamResponse};

const NOT_CONNECTED: SendError = SendError::NeverSent("the tool's upstream is not connected");

/// What a REST client's request adds to its call.
#[derive(Clone)]
pub(crate) struct Proxied {
    pub(crate) upstream: String,
    pub(crate) headers: HeaderMap,
    pub(crate) forward: Forward,
}

#[derive(Clone)]
pub(crate) enum Forward {
    Json,
    Form,
    /// A route that no tool has, in shadow mode. It is the one request that is not rebuilt.
    Unlisted {
        method: Method,
        target: String,
        body: Bytes,
    },
    /// A route that no tool has.
    Never,
}

impl Proxied {
    /// `None` if the action is a tool of this upstream. A reload may have moved it since it was matched.
    pub(super) fn served(&self, active: &ActivePolicy, action: &str) -> Option<ToolLookup> {
        let request = active.policy.tools.get(action).and_then(|tool| tool.request.as_ref());
        match self.forward {
            Forward::Json | Forward::Form if request.is_some_and(|it| it.upstream == self.upstream) => None,
            Forward::Unlisted { .. } if active.clients.contains_key(&self.upstream) => {
                Some(ToolLookup::by(&self.upstream, Offer::Fits))
            }
            _ => Some(ToolLookup::absent()),
        }
    }
}

/// Gives the upstream's name with its answer, or `None` for a tool that has no upstream.
pub(super) async fn send(
    active: &ActivePolicy,
    call: Call,
    target: Option<String>,
    via: Via,
) -> Option<(&str, Result<UpstreamResponse, SendError>)> {
    let tool = active.policy.tools.get(&call.action).and_then(|tool| tool.request.as_ref());
    let (headers, is_form) = match via {
        Via::Proxy(proxied) => match *proxied {
            Proxied { upstream, headers, forward: Forward::Unlisted { method, target, body } } => {
                let (name, client) = active.clients.get_key_value(&upstream)?;
                let request = client.request(method, target, headers, None);
                return Some((
                    name,
                    exchange(active, client, request.map(|it| it.map(|_| body.into()))).await,
                ));
            }
            Proxied { headers, forward, .. } => (headers, matches!(forward, Forward::Form)),
        },
        _ => (HeaderMap::new(), false),
    };
    let tool = tool?;
    let Some((client, target)) = active.clients.get(&tool.upstream).zip(target) else {
        return Some((&tool.upstream, Err(NOT_CONNECTED)));
    };
    let request = rebuild(client, tool, call, target, headers, is_form);
    Some((&tool.upstream, exchange(active, client, request).await))
}

type Outgoing = Result<hyper::Request<Full<Bytes>>, SendError>;

fn rebuild(
    client: &HttpClient,
    tool: &Request,
    call: Call,
    target: String,
    headers: HeaderMap,
    is_form: bool,
) -> Outgoing {
    let route = &tool.route;
    if !(is_form && route.has_body()) {
        return client.request(route.method.clone(), target, headers, route.body(&call.args));
    }
    let form = route.form(&call.args).map_err(|_| SendError::NeverSent("the arguments make no form"))?;
    let mut request = client.request(route.method.clone(), target, headers, Some(form.into()))?;
    // Under a label that the policy fixes, the tool could read these bytes as other arguments.
    request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
    Ok(request)
}

async fn exchange(
    active: &ActivePolicy,
    client: &HttpClient,
    request: Outgoing,
) -> Result<UpstreamResponse, SendError> {
    client.exchange(request?, active.policy.limits.result).await
}
