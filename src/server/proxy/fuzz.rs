//! Fuzzes REST parsing. The input is a line with the method and target, one with the content type, and a body.

use std::sync::LazyLock;

use hyper::header::CONTENT_TYPE;
use serde_json::Value;
use taskgate_core::json::StrictParser;
use taskgate_core::policy::{Policy, RequestBody};

use super::arguments::collect_arguments;
use super::body::RestBody;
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
  tree: { upstream: u, request: 'GET /t/{path*}' }
  log: { upstream: u, request: 'GET /t/{path*}/log' }
  form: { upstream: u, request: POST /f, content_type: [multipart/form-data, application/x-www-form-urlencoded] }
  patch: { upstream: u, request: PATCH /p, content_type: application/json-patch+json, body: changes }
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
    let request = POLICY.tools.get(&action).unwrap().request.as_ref().unwrap();
    let Ok(target) = request.route.target(&args) else { return false };
    if POLICY.routes.leads_elsewhere(&action, request, &target) {
        return false;
    }
    let sent = match request.route.request_body(&args, None).unwrap() {
        Some(RequestBody { content_type: Some(label), bytes }) => {
            read(method, &target, label.to_str().unwrap(), &bytes)
        }
        body => read(method, &target, "application/json", &body.map(|it| it.bytes).unwrap_or_default()),
    };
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
    let (body, _) = RestBody::parse(&headers, body, tool.route, StrictParser { depth: 16 }).ok()?;
    Some((tool.name.to_owned(), collect_arguments(&tool, &target, body).ok()?))
}
