//! `/llm/{upstream}/…`: a model provider's API, with each tool call decided before the client sees it.

use std::sync::Arc;

use hyper::StatusCode;

use super::http::{self, Request, Response};
use crate::guard::Guard;

pub(super) const PREFIX: &str = "/llm/";

pub(super) async fn serve(_: &Arc<Guard>, _: &mut Request) -> Response {
    http::error(StatusCode::NOT_FOUND, "not_found", "the policy names no such model upstream")
}
