//! Which headers cross the guard, in each direction.

use hyper::HeaderMap;
use hyper::header::{ACCEPT, CONNECTION};

/// These describe one connection, or how one message is framed.
const HOP_BY_HOP: [&str; 7] =
    ["connection", "content-length", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"];
/// The task's token, and what would make the request another than the recorded one.
const KEPT_FROM_UPSTREAM: [&str; 9] = [
    "authorization",
    "x-api-key",
    "host",
    "expect",
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
];
/// Credentials and challenges, and what a client would take to be about the guard's own address.
const KEPT_FROM_CLIENT: [&str; 8] = [
    "set-cookie",
    "set-cookie2",
    "www-authenticate",
    "authentication-info",
    "authorization",
    "x-api-key",
    "alt-svc",
    "strict-transport-security",
];

/// All that a tool gets of the client's headers.
pub(super) fn accept(headers: &HeaderMap) -> HeaderMap {
    headers.get_all(ACCEPT).iter().map(|value| (ACCEPT, value.clone())).collect()
}

/// For a route that shadow mode forwards.
pub(super) fn as_sent(headers: &HeaderMap) -> HeaderMap {
    // CGI and its heirs read `_` as `-`.
    end_to_end(headers, |name| KEPT_FROM_UPSTREAM.contains(&&*name.replace('_', "-")))
}

pub(super) fn for_client(headers: &HeaderMap) -> HeaderMap {
    end_to_end(headers, |name| KEPT_FROM_CLIENT.contains(&name) || name.starts_with("access-control-"))
}

fn end_to_end(headers: &HeaderMap, is_kept_back: impl Fn(&str) -> bool) -> HeaderMap {
    let named = headers.get_all(CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let named: Vec<_> = named.flat_map(|list| list.split(',')).map(str::trim).collect();
    let stays = |name: &str| {
        HOP_BY_HOP.contains(&name)
            || name.starts_with("proxy-")
            || named.iter().any(|it| it.eq_ignore_ascii_case(name))
            || is_kept_back(name)
    };
    headers
        .iter()
        .filter(|(name, _)| !stays(name.as_str()))
        .map(|(name, it)| (name.clone(), it.clone()))
        .collect()
}
