//! Chooses the headers that pass through the guard in each direction.

use hyper::HeaderMap;
use hyper::header::CONNECTION;

use crate::server::http::select_headers;

/// These headers describe a single connection or a message's framing, so a proxy never forwards them.
const HOP_BY_HOP: [&str; 7] =
    ["connection", "content-length", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"];
/// These carry the task's token, or could make the upstream run a different request from the recorded one.
const WITHHELD_FROM_UPSTREAM: [&str; 9] = [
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
/// These carry credentials or challenges, or a client would apply them to the guard's own address.
const WITHHELD_FROM_CLIENT: [&str; 8] = [
    "set-cookie",
    "set-cookie2",
    "www-authenticate",
    "authentication-info",
    "authorization",
    "x-api-key",
    "alt-svc",
    "strict-transport-security",
];

/// A tool receives only the client's `Accept` header.
pub(super) fn for_tool(headers: &HeaderMap) -> HeaderMap {
    select_headers(headers, |name| name == "accept")
}

/// Shadow mode forwards a route that the policy does not list with nearly all of its headers.
pub(super) fn for_unlisted_route(headers: &HeaderMap) -> HeaderMap {
    // Servers in the style of CGI treat `_` and `-` in a header's name as the same.
    end_to_end(headers, |name| WITHHELD_FROM_UPSTREAM.contains(&&*name.replace('_', "-")))
}

pub(super) fn for_client(headers: &HeaderMap) -> HeaderMap {
    end_to_end(headers, |name| WITHHELD_FROM_CLIENT.contains(&name) || name.starts_with("access-control-"))
}

fn end_to_end(headers: &HeaderMap, is_withheld: impl Fn(&str) -> bool) -> HeaderMap {
    let named = headers.get_all(CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let named: Vec<_> = named.flat_map(|list| list.split(',')).map(str::trim).collect();
    let is_dropped = |name: &str| {
        HOP_BY_HOP.contains(&name)
            || name.starts_with("proxy-")
            || named.iter().any(|it| it.eq_ignore_ascii_case(name))
            || is_withheld(name)
    };
    select_headers(headers, |name| !is_dropped(name))
}
