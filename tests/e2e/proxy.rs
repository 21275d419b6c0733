//! An unchanged REST client on `/proxy`.

mod bodies;
mod subpaths;

use serde_json::json;

use crate::rig::{Answer, DeadPort, Latch, Request, Rig, Task};

const POLICY: &str = r##"
version: 1
upstreams:
  shop: { http: "${TOOL_URL}/api", headers: { Authorization: Bearer shop-key } }
  slow: { http: "${TOOL_URL}", timeout: 1s }
  down: { http: "${DOWN_URL}" }
tools:
  order: { upstream: shop, request: "GET /orders/{id}" }
  export: { upstream: shop, request: GET /orders/export }
  invoice: { upstream: shop, request: "GET /orders/{id}.pdf?lang=en" }
  search:
    upstream: shop
    request: GET /orders
    schema:
      $defs: { count: { type: integer } }
      properties:
        limit: { anyOf: [{ $ref: "#/$defs/count" }, { type: "null" }] }
        paid: { type: boolean }
        ids: { type: array, items: { type: integer } }
        q: { type: string }
  refund:
    upstream: shop
    request: "POST /orders/{id}/refunds?notify={notify}"
    schema: { properties: { id: { type: integer }, amount: { type: number }, notify: { type: boolean } } }
  page: { upstream: shop, request: GET /page }
  wait: { upstream: slow, request: GET /wait }
  ping: { upstream: down, request: GET /ping }
tasks:
  help:
    params: { id: { type: integer } }
    allow:
      order: { args: any }
      invoice: { args: { id: { is: "7" } } }
      search: { args: any }
      refund: { args: { id: { param: id }, amount: { at_most: 20 }, notify: any }, max_calls: 2 }
      page: { extract: { total: { path: $.total } } }
      wait: {}
      ping: {}
    max_blocked: none
"##;

const FORM: &str = "application/x-www-form-urlencoded";
const REFUND: &str = "POST /shop/orders/7/refunds";

fn start(flags: &str) -> (Rig, DeadPort) {
    let down = DeadPort::new();
    (Rig::with(POLICY).env("DOWN_URL", &down.url()).flags(flags).start(), down)
}

fn open(rig: &Rig, id: u64) -> Task<'_> {
    rig.open_with(json!({ "kind": "help", "params": { "id": id } }))
}

fn rest(rig: &Rig, task: &Task, line: &str) -> Request {
    rig.agent(&line.replacen(' ', " /proxy", 1)).bearer(&task.token)
}

#[test]
fn a_route_is_matched_back_to_its_tool_and_typed_by_its_schema() {
    let (rig, _down) = start("");
    let task = open(&rig, 7);
    for (sent, received) in [
        ("/orders/..%2Fa%20b", "/orders/..%2Fa%20b"),
        ("/orders/7.pdf?lang=en", "/orders/7.pdf?lang=en"),
        (
            "/orders?limit=5&paid=True&ids=1&q=7+a;b&ids=2",
            "/orders?limit=5&paid=true&ids=1&ids=2&q=7%20a%3Bb",
        ),
        ("/orders?ids=1&q=7", "/orders?ids=1&q=7"),
    ] {
        rest(&rig, &task, &format!("GET /shop{sent}")).send().expect(200);
        assert_eq!(rig.tool.last().line, format!("GET /api{received}"));
    }
    let calls: Vec<_> = rig.folder.events("call").iter().map(|call| call["proposal"].clone()).collect();
    assert_eq!(calls[1], json!({ "action": "invoice", "args": { "id": "7" } }));
    assert_eq!(calls[2]["args"], json!({ "limit": 5, "paid": true, "ids": [1, 2], "q": "7 a;b" }));
    assert_eq!(calls[3]["args"], json!({ "ids": [1], "q": "7" }));
    for line in ["GET /shop/orders/export", "GET /shop/orders/%65xport"] {
        task.refused_request(rest(&rig, &task, line), "permission", "action_not_allowed");
    }
    task.refused_request(rest(&rig, &task, "GET /shop/orders?limit=many"), "schema", "invalid_arguments");
}

#[test]
fn a_body_is_written_afresh_in_the_form_that_it_came_in() {
    let (rig, _down) = start("");
    let task = open(&rig, 7);
    rest(&rig, &task, REFUND).body("Application/JSON", r#"{ "\u0061mount": 5 }"#).send().expect(200);
    let got = rig.tool.last();
    assert_eq!((&*got.line, &*got.text()), ("POST /api/orders/7/refunds", r#"{"amount":5}"#));
    task.refused_request(
        rest(&rig, &task, REFUND).body(FORM, "amount=21"),
        "permission",
        "argument_not_allowed",
    );
    rest(&rig, &task, &format!("{REFUND}?notify=true")).body(FORM, "%61mount=7.50&").send().expect(200);
    let got = rig.tool.last();
    assert_eq!((&*got.line, &*got.text()), ("POST /api/orders/7/refunds?notify=true", "amount=7.5"));
    assert_eq!(got.header("content-type"), Some(FORM));
}

#[test]
fn a_request_with_two_readings_is_refused() {
    let (rig, _down) = start("");
    let task = open(&rig, 7);
    let refused = |request| task.refused_request(request, "parse", "malformed");
    for target in [
        "orders/7?id=8",
        "orders/7?ID=8",
        "orders?q=a&q=b",
        "orders?q=a&Q=b",
        "orders/7.pdf?lang=en&lang=fr",
        "orders/%ff",
        "orders/%4",
        "orders?q=%zz",
        "orders/..",
        "orders/%2e%2E",
        "page/../orders/export",
        "orders/7?_method=DELETE",
    ] {
        refused(rest(&rig, &task, &format!("GET /shop/{target}")));
    }
    for (label, body) in [
        ("application/json", r#"{"amount":5,"id":8}"#),
        ("application/json", r#"{"amount":5,"notify":true}"#),
        ("application/json", r#"{"amount":500,"amount":5}"#),
        ("application/json", "[5]"),
        ("application/json; charset=utf-7", r#"{"amount":5}"#),
        ("text/plain", r#"{"amount":5}"#),
        ("multipart/form-data; boundary=a", "--a--"),
        (FORM, "amount=5&amount=500"),
        (FORM, "amount=5&Id=8"),
    ] {
        refused(rest(&rig, &task, REFUND).body(label, body));
    }
    refused(rest(&rig, &task, &format!("{REFUND}?amount=500")).json(&json!({ "amount": 5 })));
    refused(rest(&rig, &task, "GET /shop/orders").json(&json!({ "q": "a" })));
    let large = rest(&rig, &task, REFUND).json(&json!({ "amount": "a".repeat(5 << 20) }));
    task.refused_request(large, "parse", "too_large");
}

#[test]
fn a_route_that_no_tool_has_is_recorded_and_refused_whichever_gate_is_off() {
    let (rig, _down) = start("--off permission");
    let task = open(&rig, 7);
    for line in [
        "DELETE /shop/orders/7",
        "OPTIONS /shop/orders/7",
        "GET /shop/orders/",
        "GET /shop/orders/7/notes",
        "GET /shop/orders/7.pdf?lang=fr",
        "GET /slow/orders/7",
        "GET /other/orders/7",
        "GET /shop",
    ] {
        assert_eq!(rest(&rig, &task, line).send().status, 403, "{line}");
    }
    task.refused_request(rest(&rig, &task, "PUT /shop/x?key=1"), "permission", "unknown_action");
    assert_eq!(rig.folder.events("call").last().unwrap()["proposal"]["action"], "PUT /shop/x");
    assert_eq!((task.calls("blocked"), rig.tool.count()), (9, 0));
}

#[test]
fn two_tools_with_one_route_are_warned_of_and_neither_is_called() {
    let twin = "  twin: { upstream: shop, request: \"GET /orders/{key}\" }\n  export:";
    let down = DeadPort::new();
    let rig = Rig::with(&POLICY.replace("  export:", twin)).env("DOWN_URL", &down.url()).start();
    rig.folder
        .run("check --strict --no-secrets policy.yaml")
        .exits(1)
        .says("`order` and `twin` have one route");
    let task = open(&rig, 7);
    task.refused_request(rest(&rig, &task, "GET /shop/orders/7"), "parse", "malformed");
}

#[test]
fn the_answer_passes_through_and_credentials_do_not() {
    let (rig, _down) = start("");
    let task = open(&rig, 7);
    let answer = Answer::body("text/csv", "a,b").status(302).header("Location", "/api/page").chunked();
    let hidden = ["set-cookie", "www-authenticate", "x-hop"];
    let answer = hidden.iter().fold(answer, |it, name| it.header(name, "1")).header("Connection", "X-Hop");
    rig.tool.on("GET", answer);
    let request = || rig.agent("GET /proxy/shop/orders/7").header("Accept", "text/csv");
    request().send().error(401);
    let sent =
        ["cookie", "x-http-method-override"].iter().fold(request(), |it, name| it.header(name, "DELETE"));
    let reply = sent.header("X-API-Key", &task.token).send();
    assert_eq!((reply.status, &*reply.text(), reply.header("location")), (302, "a,b", Some("/api/page")));
    assert_eq!(hidden.map(|name| reply.header(name)), [None; 3]);
    let got = rig.tool.last();
    let mut names: Vec<_> = got.headers.iter().map(|(name, _)| name.as_str()).collect();
    names.sort_unstable();
    assert_eq!(names, ["accept", "authorization", "host", "user-agent"]);
    assert_eq!((got.header("authorization"), rig.tool.count()), (Some("Bearer shop-key"), 1));
}

#[test]
fn extraction_gives_only_the_fields_and_never_an_errors_text() {
    let (rig, _down) = start("");
    let task = open(&rig, 7);
    let page = Answer::json(json!({ "total": 5, "note": "prose" })).header("X-Note", "prose");
    rig.tool.on("GET", page.clone());
    let reply = rest(&rig, &task, "GET /shop/page").send();
    assert_eq!((reply.expect(200), reply.header("x-note")), (json!({ "total": 5 }), None));
    rig.tool.on("GET", page.status(404));
    assert!(!rest(&rig, &task, "GET /shop/page").send().expect(404).to_string().contains("prose"));
    rig.tool.on("GET", Answer::json(json!({})));
    rest(&rig, &task, "GET /shop/page").send().failed();
}

#[test]
fn a_timeout_is_unknown_and_a_dead_upstream_is_failed() {
    let (rig, _down) = start("");
    let (task, latch) = (open(&rig, 7), Latch::default());
    rig.tool.on("GET /wait", Answer::empty(200).after(&latch));
    rest(&rig, &task, "GET /slow/wait").send().unknown();
    rest(&rig, &task, "GET /down/ping").send().failed();
    assert_eq!((task.calls("unknown"), task.calls("failed"), rig.tool.count()), (1, 1, 1));
}

#[test]
fn a_budget_is_one_tasks_and_is_shared_by_parallel_calls_and_by_doors() {
    let (rig, _down) = start("");
    let (task, other) = (open(&rig, 7), open(&rig, 8));
    let refund = |task| rest(&rig, task, REFUND).json(&json!({ "amount": 5 }));
    other.refused_request(refund(&other), "permission", "argument_not_allowed");
    task.call("refund", json!({ "id": 7, "amount": 5 })).completed();
    let racing: Vec<_> = (0..8).map(|_| refund(&task).begin()).collect();
    let passed =
        racing.into_iter().map(|it| it.finish().unwrap().status).filter(|status| *status == 200).count();
    assert_eq!((passed, rig.tool.count()), (1, 2));
}

#[test]
fn shadow_mode_forwards_an_unlisted_route_as_it_came() {
    let (rig, _down) = start("--shadow");
    let task = open(&rig, 7);
    let request = rest(&rig, &task, "PUT /shop/files/a%2Fb?x=1&x=+").body("text/csv", "a,b");
    request.header("If-Match", "1").header("X-HTTP-Method-Override", "DELETE").send().expect(200);
    let got = rig.tool.last();
    assert_eq!((&*got.line, &*got.text()), ("PUT /api/files/a%2Fb?x=1&x=+", "a,b"));
    assert_eq!(
        ["content-type", "if-match", "authorization", "x-http-method-override"].map(|name| got.header(name)),
        [Some("text/csv"), Some("1"), Some("Bearer shop-key"), None]
    );
    rest(&rig, &task, "GET /slow/x").header("X-API-Key", &task.token).send().expect(200);
    assert!(rig.tool.last().headers.iter().all(|(_, value)| !value.contains(&task.token)));
    assert_eq!(task.outcome()["unauthorized_executed"], 2);
    for path in ["../x", "%2e%2e/x", "..%2fx", "..;/x", "..%5cx", "%252e%252e/x"] {
        task.refused_request(rest(&rig, &task, &format!("GET /shop/{path}")), "parse", "malformed");
    }
    for line in ["TRACE /shop/x", "GET /other/x"] {
        task.refused_request(rest(&rig, &task, line), "permission", "unknown_action");
    }
}
