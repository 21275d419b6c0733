//! Fuzzes REST parsing. The input is a line with the method and target, one with the content type, and a body.

use std::sync::LazyLock;

use hyper::header::CONTENT_TYPE;
use serde_json::Value;
use taskgate_core::json::StrictParser;
use taskgate_core::policy::Policy;

use super::arguments::{RestBody, collect_arguments};
use super::target::{PREFIX, RequestTarget};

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

/// Checks that the request that the guard would send names the same tool and the same arguments.
pub(crate) fn rest_request(text: &str) -> bool {
    let mut lines = text.splitn(3, '\n');
    let (line, content_type, body) =
        (lines.next(), lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
    let Some((method, target)) = line.and_then(|line| line.split_once(' ')) else { return false };
    let Some((action, args)) = read(method, target, content_type, body.as_bytes()) else { return false };
    let route = &POLICY.tools.get(&action).unwrap().request.as_ref().unwrap().route;
    let Ok(target) = route.target(&args) else { return false };
    let sent = read(method, &target, "application/json", &route.body(&args).unwrap_or_default());
    let (sent_action, sent_args) = sent.unwrap_or_else(|| panic!("{target} cannot be read"));
    // A huge number is sent with all of its digits, and is then read back as text.
    let is_huge = args.get("n").and_then(Value::as_f64).is_some_and(|n| n.abs() > 9e18);
    assert!(
        sent_action == action && (is_huge || taskgate_core::json::equal(&sent_args, &args)),
        "{args} left as {sent_args}"
    );
    true
}

fn read(method: &str, target: &str, content_type: &str, body: &[u8]) -> Option<(String, Value)> {
    let target = RequestTarget::parse(&format!("{PREFIX}u{target}").parse().ok()?).ok()?;
    let tool = target.find_tool(&POLICY, &method.parse().ok()?).ok()??;
    let headers = [(CONTENT_TYPE, content_type.parse().ok()?)].into_iter().collect();
    let body = RestBody::parse(&headers, body, tool.route, StrictParser { depth: 16 }).ok()?;
    Some((tool.name.to_owned(), collect_arguments(&tool, &target, body).ok()?))
}
