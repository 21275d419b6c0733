//! The operator's console: a static page without data, and the view that its script fetches.
//!
//! The script sends the control token in a header, like any other API client. There is no cookie, so a
//! browser cannot attach credentials to another site's request or leak them to another port on this host.

mod activity;
mod card;
mod recent_calls;

use std::sync::Arc;

use hyper::StatusCode;
use hyper::header::{self, HeaderName};
use serde_json::{Value, json};

use super::http::{self, Response};
use crate::server::guard::{Guard, pending_in};

const CSP: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
    img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
const SECURITY_HEADERS: [(HeaderName, &str); 5] = [
    (header::CONTENT_SECURITY_POLICY, CSP),
    (header::X_FRAME_OPTIONS, "DENY"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
];
const STYLE: &str = concat!(include_str!("../../html/style.css"), include_str!("style.css"));
const MAX_CARDS: usize = 100;
/// The cards that do not fit in one view come with the next.
const MAX_VIEW_BYTES: usize = 4 << 20;

/// Serves the static files, which need no token. Links are relative, so a proxy may add a path prefix.
pub(super) fn file(path: &str) -> Option<Response> {
    let file = |kind, text: &'static str| http::reply(StatusCode::OK, kind, text);
    let redirect = |to| http::with_header(http::empty(StatusCode::SEE_OTHER), header::LOCATION, to);
    let response = match path {
        "/" => redirect("console"),
        "/console/" => redirect("../console"),
        "/console" => file("text/html; charset=utf-8", include_str!("page.html")),
        "/console/style.css" => file("text/css; charset=utf-8", STYLE),
        "/console/script.js" => file("text/javascript; charset=utf-8", include_str!("script.js")),
        _ => return None,
    };
    Some(SECURITY_HEADERS.into_iter().fold(response, |it, (name, value)| http::with_header(it, name, value)))
}

/// Renders what the page should show now. The query lists the keys of the cards that it already has.
pub(super) async fn view(guard: &Arc<Guard>, query: &str) -> Response {
    let (guard, query) = (Arc::clone(guard), query.to_owned());
    let rendered = tokio::task::spawn_blocking(move || http::json(StatusCode::OK, &render(&guard, &query)));
    rendered.await.unwrap_or_else(|error| http::error(StatusCode::SERVICE_UNAVAILABLE, "stopping", error))
}

fn render(guard: &Guard, query: &str) -> Value {
    let approvals = pending_in(&guard.store.asking());
    let mut rendered = 0;
    let cards = approvals.iter().take(MAX_CARDS).map(|approval| {
        let key = card::key(approval);
        let is_due = rendered < MAX_VIEW_BYTES && !query.split('&').any(|known| known == key);
        let html = is_due.then(|| card::render(approval).into_string());
        rendered += html.as_ref().map_or(0, String::len);
        json!({ "id": approval.id, "key": key, "html": html })
    });
    json!({
        "waiting": approvals.len(),
        "cards": cards.collect::<Vec<_>>(),
        "mode": activity::mode_warning(guard),
        "tasks": activity::render_tasks(guard).into_string(),
        "calls": activity::render_calls(guard).into_string(),
    })
}
