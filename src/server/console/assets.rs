//! The console's static files. They hold no data, so they need no token.

use hyper::StatusCode;
use hyper::header::{self, HeaderName};

use crate::server::http::{self, Response};

const CSP: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
    img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
const SECURITY_HEADERS: [(HeaderName, &str); 5] = [
    (header::CONTENT_SECURITY_POLICY, CSP),
    (header::X_FRAME_OPTIONS, "DENY"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
];
const STYLE: &str = concat!(
    include_str!("../../html/style.css"),
    include_str!("assets/style.css"),
    include_str!("assets/card.css"),
);
const SCRIPTS: &[(&str, &str)] = &[
    ("/console/api.js", include_str!("assets/api.js")),
    ("/console/card.js", include_str!("assets/card.js")),
    ("/console/card-list.js", include_str!("assets/card-list.js")),
    ("/console/dom.js", include_str!("assets/dom.js")),
    ("/console/main.js", include_str!("assets/main.js")),
    ("/console/session.js", include_str!("assets/session.js")),
    ("/console/sign-in.js", include_str!("assets/sign-in.js")),
    ("/console/times.js", include_str!("assets/times.js")),
];

/// Links are relative, so a proxy may add a path prefix.
pub(in crate::server) fn file(path: &str) -> Option<Response> {
    let file = |kind, text: &'static str| http::reply(StatusCode::OK, kind, text);
    let redirect = |to| http::with_header(http::empty(StatusCode::SEE_OTHER), header::LOCATION, to);
    let response = match path {
        "/" => redirect("console"),
        "/console/" => redirect("../console"),
        "/console" => file("text/html; charset=utf-8", include_str!("assets/page.html")),
        "/console/style.css" => file("text/css; charset=utf-8", STYLE),
        _ => file("text/javascript; charset=utf-8", SCRIPTS.iter().find(|(name, _)| *name == path)?.1),
    };
    Some(SECURITY_HEADERS.into_iter().fold(response, |it, (name, value)| http::with_header(it, name, value)))
}
