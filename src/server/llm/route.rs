//! Sorts a provider's routes into those that are guarded, those that are harmless, and the rest.

use hyper::{Method, Uri};
use percent_encoding::percent_decode_str;

use super::wire::LlmApi;
use crate::upstream::config::{ModelApi, ModelEndpoint};

pub(crate) const PREFIX: &str = "/llm/";
/// The query parameters that the SDKs put on the routes below.
const PARAMETERS: [&str; 8] =
    ["beta", "client_version", "api-version", "limit", "order", "after", "after_id", "before_id"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum LlmRoute {
    /// The model generates a reply.
    Guarded(LlmApi),
    /// The provider only counts the tokens of a request.
    CountTokens(LlmApi),
    /// The provider shortens a history of the Responses API.
    Compact,
    Harmless,
    Other,
}

/// Returns the upstream's name, and the path under it.
pub(super) fn split(uri: &Uri) -> (String, &str) {
    let rest = uri.path().strip_prefix(PREFIX).unwrap_or_default();
    let (name, path) = rest.split_at_checked(rest.find('/').unwrap_or(rest.len())).unwrap_or_default();
    (percent_decode_str(name).decode_utf8_lossy().into_owned(), path)
}

/// Returns the route, and its path under the upstream's URL.
pub(super) fn find<'a>(endpoint: &ModelEndpoint, method: &Method, path: &'a str) -> (LlmRoute, &'a str) {
    let (api, base) = (endpoint.api, endpoint.upstream.url.path().trim_end_matches('/'));
    // Azure's clients add `/openai`, and then `/v1` or the name of a deployment, or nothing.
    let in_azure = under(path, "/openai").filter(|_| api == ModelApi::OpenAi);
    let versioned = in_azure.unwrap_or(path);
    let unversioned = under(versioned, "/v1").unwrap_or(versioned);
    let deployment = unversioned.strip_prefix("/deployments/").filter(|_| api == ModelApi::OpenAi);
    let deployment = deployment.and_then(|rest| rest.split_at_checked(rest.find('/')?));
    let bare = deployment.filter(|(name, _)| is_safe_subpath(name)).map_or(unversioned, |(_, rest)| rest);
    // The upstream's URL may already end with the start of the path. OpenAI's own ends with `/v1`.
    let target = match in_azure {
        Some(_) if base.ends_with("/openai") => versioned,
        Some(_) if base.ends_with("/openai/v1") => unversioned,
        None if api == ModelApi::OpenAi => unversioned,
        _ => path,
    };
    let route = match (api, method.as_str(), bare) {
        (ModelApi::OpenAi, "POST", "/responses/compact") => LlmRoute::Compact,
        (ModelApi::OpenAi, "POST", "/chat/completions") => LlmRoute::Guarded(LlmApi::Chat),
        (ModelApi::OpenAi, "POST", "/responses") => LlmRoute::Guarded(LlmApi::Responses),
        (ModelApi::OpenAi, "POST", "/responses/input_tokens") => LlmRoute::CountTokens(LlmApi::Responses),
        (ModelApi::OpenAi, "POST", "/embeddings" | "/moderations") => LlmRoute::Harmless,
        (ModelApi::Anthropic, "POST", "/messages") => LlmRoute::Guarded(LlmApi::Messages),
        (ModelApi::Anthropic, "POST", "/messages/count_tokens") => LlmRoute::CountTokens(LlmApi::Messages),
        (_, "GET", "/models") => LlmRoute::Harmless,
        (_, "GET", other) if other.strip_prefix("/models/").is_some_and(is_safe_subpath) => {
            LlmRoute::Harmless
        }
        _ => LlmRoute::Other,
    };
    (route, target)
}

fn under<'a>(path: &'a str, prefix: &str) -> Option<&'a str> {
    path.strip_prefix(prefix).filter(|rest| rest.starts_with('/'))
}

/// Returns true if no server could read the path as one that leads out of its parent.
pub(super) fn is_safe_subpath(path: &str) -> bool {
    let decoded = percent_decode_str(path).decode_utf8_lossy();
    decoded.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.:@+=".contains(c))
        && decoded.split('/').all(|segment| !segment.trim_matches('.').is_empty())
}

/// Returns the query with its `?`. Unknown parameters could override the body, so they are dropped.
pub(super) fn allowed_query(uri: &Uri) -> String {
    let pairs = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    let known = pairs.filter(|(name, _)| PARAMETERS.contains(&&**name));
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(known).finish();
    if query.is_empty() { query } else { format!("?{query}") }
}
