//! A fuzzer's REST request: a line with the method and target, one with the content type, and the body.

use std::sync::LazyLock;

use hyper::header::CONTENT_TYPE;
use serde_json::Value;
use taskgate_core::json::StrictParser;
use taskgate_core::policy::Policy;

use super::arguments::{Body, gather};
use super::target::Target;

static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    crate::fuzz::policy(
        "version: 1
upstreams: { u: { http: 'http://127.0.0.1:9' } }
tools:
  get:
    upstream: u
    request: GET /a/{id}
    schema: { properties: { id: { type: string }, n: { type: number }, l: { type: array }, b: { type: boolean } } }
  file: { upstream: u, request: 'GET /a/{id}/{name}.txt' }
  put: { upstream: u, request: 'POST /a/{id}?kind=x&q={q}' }
tasks: { t: { allow: {} } }",
    )
});

/// The request that the guard would send names the same tool, with the same arguments.
pub(crate) fn rest_request(text: &str) -> bool {
    let mut lines = text.splitn(3, '\n');
    let (line, label, body) =
        (lines.next(), lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
    let Some((method, target)) = line.and_then(|line| line.split_once(' ')) else { return false };
    let Some((action, args)) = read(method, target, label, body.as_bytes()) else { return false };
    let route = &POLICY.tools.get(&action).unwrap().request.as_ref().unwrap().route;
    let Ok(target) = route.target(&args) else { return false };
    let sent = read(method, &target, "application/json", &route.body(&args).unwrap_or_default());
    let (sent_action, sent_args) = sent.unwrap_or_else(|| panic!("{target} cannot be read"));
    // It leaves with all its digits, and so many are read back as text.
    let is_huge = args.get("n").and_then(Value::as_f64).is_some_and(|n| n.abs() > 9e18);
    assert!(
        sent_action == action && (is_huge || taskgate_core::json::equal(&sent_args, &args)),
        "{args} left as {sent_args}"
    );
    true
}

fn read(method: &str, target: &str, label: &str, body: &[u8]) -> Option<(String, Value)> {
    let target = Target::parse(&format!("{}u{target}", super::PREFIX).parse().ok()?).ok()?;
    let found = target.tool(&POLICY, &method.parse().ok()?).ok()??;
    let headers = [(CONTENT_TYPE, label.parse().ok()?)].into_iter().collect();
    let body = Body::parse(&headers, body, found.route, StrictParser { depth: 16 }).ok()?;
    Some((found.name.to_owned(), gather(&found, &target, body).ok()?))
}
