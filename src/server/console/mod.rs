//! The console, where people decide approval requests and look up what has happened.
//!
//! It is a static page without data, whose script fetches views that are rendered here. The script sends its token
//! in a header, like any other API client. There is no cookie, so a browser cannot attach credentials to another
//! site's request or leak them to another port on this host.

mod activity;
mod assets;
mod budgets;
mod calls;
mod card;
mod cards;
mod decisions;
mod member;
mod phrases;
mod task_page;
mod values;
mod view;
mod waiting;

use std::sync::Arc;

use hyper::{Method, StatusCode};
use jiff::Timestamp;
use serde_json::json;

pub(super) use self::assets::file;
use self::view::{ViewError, ViewRequest};
use super::approvers::Principal;
use super::guard::Guard;
use super::http::{self, Response};
use super::listener::Request;
use super::query;

const QUERY_KEYS: &[&str] = &["id", "q", "group", "after", "before", "shown", "version"];

/// Answers a request for a view, from somebody who has signed in.
pub(super) async fn serve(guard: &Arc<Guard>, principal: &Principal, request: &mut Request) -> Response {
    if request.method() != Method::GET {
        return http::wrong_method("GET");
    }
    let uri = request.uri().clone();
    render(guard, principal, &uri).await.unwrap_or_else(|error| match error {
        ViewError::Malformed(why) => http::error(StatusCode::BAD_REQUEST, "malformed", why),
        ViewError::NotFound => {
            http::error(StatusCode::NOT_FOUND, "not_found", "the console has no such page")
        }
        ViewError::Unavailable => http::error(
            StatusCode::SERVICE_UNAVAILABLE,
            "unavailable",
            "the guard cannot read its tasks just now",
        ),
    })
}

async fn render(guard: &Arc<Guard>, principal: &Principal, uri: &hyper::Uri) -> Result<Response, ViewError> {
    let query = query::read(uri, QUERY_KEYS).map_err(ViewError::Malformed)?;
    let request = Arc::new(ViewRequest {
        guard: Arc::clone(guard),
        policy: Arc::clone(&guard.active().policy),
        principal: principal.clone(),
        query,
        now: Timestamp::now(),
    });
    // While the shared store is down, the pages that read only the journal still work.
    let unseen = guard.store.refresh_some_asking().await;
    let uncounted = *unseen.as_ref().unwrap_or(&0);
    let view = match uri.path() {
        "/console/view" => activity::view(&request).await?,
        "/console/view/waiting" => waiting::view(&request, unseen?).await?,
        "/console/view/request" => cards::single(&request).await?,
        "/console/view/decisions" => decisions::view(&request).await?,
        "/console/view/task" => task_page::view(&request).await?,
        _ => return Err(ViewError::NotFound),
    };
    request
        .offload(move |request| {
            let body = json!({
                "now": request.now,
                "waiting": waiting::count(request) + uncounted,
                "notice": notice(&request.guard),
                "version": view.version,
                "content": view.content,
                "cards": view.cards,
            });
            http::json(StatusCode::OK, &body)
        })
        .await
}

/// Returns a warning if the guard is not enforcing or recording everything, and otherwise an empty string.
fn notice(guard: &Guard) -> String {
    let enforcement = guard.enforcement();
    if !guard.is_ready() {
        "The guard cannot keep its records, so it lets no call through.".to_owned()
    } else if enforcement.shadow {
        "The guard is only watching. It stops nothing, and asks nobody.".to_owned()
    } else if enforcement.off.is_empty() {
        String::new()
    } else {
        let checks: Vec<_> = enforcement.off.iter().map(phrases::check).collect();
        format!("These checks are switched off: {}.", checks.join(", "))
    }
}
