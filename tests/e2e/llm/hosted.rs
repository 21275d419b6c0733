//! The tools and options through which the provider itself would act.

use serde_json::{Value, json};

use super::{ROUTES, ask, code, sending};
use crate::rig::Rig;

const POLICY: &str = r#"
version: 1
upstreams:
  gpt: { openai: "${TOOL_URL}/v1" }
  claude: { anthropic: "${TOOL_URL}" }
  lenient: { openai: "${TOOL_URL}/v1", omit_hosted_tools: true }
  own: { http: "${TOOL_URL}" }
tools: { web_search: {}, multi_agent: {}, data_sources: {}, send: {} }
tasks:
  plain: { allow: { send: { args: any } }, max_blocked: 1 }
  research:
    allow: { web_search: { args: any, max_calls: 1 }, multi_agent: { args: any }, data_sources: { args: any } }
    done_when: [web_search]
"#;
const RESPONSES: &str = ROUTES[1];

fn start(policy: &str) -> Rig {
    let rig = Rig::start(policy);
    rig.tool.on("POST", sending(RESPONSES, &[]));
    rig
}

fn searching() -> Value {
    json!({ "tools": [{ "type": "web_search" }] })
}

#[test]
fn an_own_tools_grant_does_not_cover_the_providers_tool_of_that_name() {
    let own = POLICY.replace("web_search: {}", "web_search: { upstream: own, request: GET /search }");
    let rig = start(&own);
    let task = rig.open("research");
    let anthropic = json!({ "tools": [{ "type": "web_search_20250305", "name": "web_search" }] });
    for (route, body) in [(RESPONSES, searching()), (ROUTES[2], anthropic)] {
        assert_eq!(code(ask(&rig, &task, route, body), 403), "tool_not_granted");
    }
    assert_eq!(rig.tool.count(), 0);
    let function = json!({ "type": "function", "name": "web_search" });
    ask(&rig, &task, RESPONSES, json!({ "tools": [function] })).send().expect(200);

    let rig = start(&own.replace("multi_agent", "hosted_web_search"));
    ask(&rig, &rig.open("research"), RESPONSES, searching()).send().expect(200);
    let rig = start(POLICY);
    let both = json!({ "tools": [function, { "type": "web_search" }] });
    assert_eq!(code(ask(&rig, &rig.open("research"), RESPONSES, both), 403), "tool_not_granted");
}

#[test]
fn declaring_a_tool_completes_nothing_and_uses_no_attempt() {
    let rig = start(POLICY);
    let (granted, other) = (rig.open("research"), rig.open("plain"));
    ask(&rig, &granted, RESPONSES, searching()).send().expect(200);
    assert_eq!(granted.status(), "incomplete");
    for _ in 0..6 {
        assert_eq!(code(ask(&rig, &other, RESPONSES, searching()), 403), "tool_not_granted");
    }
    rig.restart();
    other.call("send", json!({})).completed();
    rig.replays_as_it_ran(&[&granted, &other]);
}

#[test]
fn an_upstream_can_have_the_tools_that_are_not_granted_left_out() {
    let rig = start(POLICY);
    let (task, route) = (rig.open("plain"), "lenient/v1/responses");
    let (search, function) = (json!({ "type": "web_search" }), json!({ "type": "function", "name": "send" }));
    let added = |tools: Value| json!({ "input": [{ "type": "additional_tools", "tools": tools }] });
    for (sent, expected) in [
        (json!({ "tools": [search, function] }), json!({ "tools": [function] })),
        (json!({ "tools": [search], "tool_choice": "auto", "multi_agent": { "enabled": true } }), json!({})),
        (added(json!([function, search])), added(json!([function]))),
    ] {
        ask(&rig, &task, route, sent).send().expect(200);
        assert_eq!(rig.tool.last().json(), expected);
    }
    assert_eq!(task.calls("blocked"), 0);
    for needs_it in [
        json!({ "tools": [search], "tool_choice": search }),
        json!({ "tools": [{ "type": "namespace", "tools": [search] }] }),
        json!({ "prompt": { "id": "stored" } }),
    ] {
        assert_eq!(code(ask(&rig, &task, route, needs_it), 403), "tool_not_granted");
    }
    assert_eq!(rig.tool.count(), 3);

    let task = rig.open("research");
    for expected in [searching(), json!({})] {
        ask(&rig, &task, route, searching()).send().expect(200);
        assert_eq!(rig.tool.last().json(), expected, "the grant is for one request");
    }
}

#[test]
fn an_option_that_makes_the_provider_act_needs_a_grant_unless_it_is_off() {
    let rig = start(POLICY);
    let task = rig.open("plain");
    let source =
        json!({ "type": "azure_search", "parameters": { "authentication": { "key": "search-key" } } });
    let options = json!({ "multi_agent": { "enabled": true }, "data_sources": [source] });
    let others = json!({ "plugins": [{ "id": "web" }], "search_parameters": {}, "enable_search": true });
    for (key, value) in [&options, &others].into_iter().flat_map(|it| it.as_object().unwrap()) {
        for route in ROUTES {
            assert_eq!(
                code(ask(&rig, &task, route, json!({ key: value })), 403),
                "tool_not_granted",
                "{key}"
            );
        }
    }
    assert_eq!(rig.tool.count(), 0);
    let off = json!({
        "multi_agent": { "enabled": false }, "search_parameters": { "mode": "off" }, "plugins": [], "enable_search": false,
        "conversation": "", "background": null, "prompt": {}, "tools": {}, "previous_response_id": "",
    });
    for (task, body) in [(task, off), (rig.open("research"), options)] {
        ask(&rig, &task, RESPONSES, body.clone()).send().expect(200);
        assert_eq!(rig.tool.last().json(), body);
    }
    assert!(!rig.folder.stored().contains("search-key"));
}
