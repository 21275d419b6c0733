//! Which of a provider's routes are guarded, which are harmless, and so which are left.

use hyper::{Method, Uri};
use percent_encoding::percent_decode_str;

use super::PREFIX;
use super::wire::Api;
use crate::upstream::config::ModelApi;

/// The query parameters that the SDKs put on the routes below.
const PARAMETERS: [&str; 7] = ["beta", "api-version", "limit", "order", "after", "after_id", "before_id"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Route {
    /// The model replies.
    Guarded(Api),
    /// It takes such a request, and only counts its tokens.
    Counting(Api),
    Harmless,
    Other,
}

/// The upstream's name, and the path under it.
pub(super) fn split(uri: &Uri) -> (String, &str) {
    let rest = uri.path().strip_prefix(PREFIX).unwrap_or_default();
    let (name, path) = rest.split_at_checked(rest.find('/').unwrap_or(rest.len())).unwrap_or_default();
    (percent_decode_str(name).decode_utf8_lossy().into_owned(), path)
}

/// The route, and its path under the upstream's URL. OpenAI's base URL ends with the `/v1`.
pub(super) fn find<'a>(api: ModelApi, method: &Method, path: &'a str) -> (Route, &'a str) {
    let bare = path.strip_prefix("/v1").filter(|rest| rest.starts_with('/'));
    let target = if api == ModelApi::OpenAi { bare.unwrap_or(path) } else { path };
    let route = match (api, method.as_str(), bare.unwrap_or(path)) {
        (ModelApi::OpenAi, "POST", "/chat/completions") => Route::Guarded(Api::Chat),
        (ModelApi::OpenAi, "POST", "/responses") => Route::Guarded(Api::Responses),
        (ModelApi::OpenAi, "POST", "/responses/input_tokens") => Route::Counting(Api::Responses),
        (ModelApi::OpenAi, "POST", "/embeddings" | "/moderations") => Route::Harmless,
        (ModelApi::Anthropic, "POST", "/messages") => Route::Guarded(Api::Messages),
        (ModelApi::Anthropic, "POST", "/messages/count_tokens") => Route::Counting(Api::Messages),
        (_, "GET", "/models") => Route::Harmless,
        (_, "GET", other) if other.strip_prefix("/models/").is_some_and(stays_below) => Route::Harmless,
        _ => Route::Other,
    };
    (route, target)
}

/// Whether no server could read the path as one that leads out of its folder.
pub(super) fn stays_below(path: &str) -> bool {
    let decoded = percent_decode_str(path).decode_utf8_lossy();
    decoded.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.:@+=".contains(c))
        && decoded.split('/').all(|segment| !segment.trim_matches('.').is_empty())
}

/// The query with its `?`, less any parameter that could stand in for a member of the body.
pub(super) fn query(uri: &Uri) -> String {
    let pairs = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    let known = pairs.filter(|(name, _)| PARAMETERS.contains(&&**name));
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(known).finish();
    if query.is_empty() { query } else { format!("?{query}") }
}
