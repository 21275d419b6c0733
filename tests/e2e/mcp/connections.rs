//! What stands in front of an MCP server: redirects, a load balancer's cookies, a proxy and compression.

use serde_json::{Value, json};

use super::server::text;
use super::{Agent, ERAS, Era, MODERN, policy, prepare};
use crate::connections::with_proxy;
use crate::media::gzip;
use crate::rig::{Answer, Rig, ToolServer};

const NOTE: &str = "note: { args: any }";

#[test]
fn a_redirect_within_the_origin_is_followed_and_the_call_runs_once() {
    for (era, status) in ERAS.into_iter().zip([307, 308]) {
        let (setup, server) = prepare(&policy(NOTE), era, true);
        let rig = setup.start();
        // The server's own script takes every other path.
        let moved = if status == 307 { "/new/".to_owned() } else { format!("{}/new/", rig.tool.url()) };
        rig.tool.on("POST /mcp", Answer::empty(status).header("Location", &moved));
        Agent::new(&rig, era).done("note");
        assert_eq!(server.ran(), ["note"]);
    }
}

#[test]
fn no_other_redirect_is_followed() {
    let elsewhere = ToolServer::http();
    for (status, location) in [
        (307, elsewhere.url()),
        (308, elsewhere.url().replace("http:", "")),
        (302, "/new".into()),
        (307, "/mcp".into()),
    ] {
        let (setup, server) = prepare(&policy(NOTE), Era::Legacy, true);
        let rig = setup.start();
        rig.tool.on("POST /mcp", Answer::empty(status).header("Location", &location));
        assert_eq!(Agent::new(&rig, Era::Legacy).call("note", json!({}))["isError"], true);
        assert_eq!((elsewhere.count(), server.ran().len()), (0, 0));
        assert!(rig.tool.lines().iter().all(|line| line.ends_with(" /mcp")), "{:?}", rig.tool.lines());
    }
}

/// A server that sets a new cookie in each handshake, and answers a call with the cookies that it got.
fn echoing_cookies(rig: &Rig, era: Era) {
    let handshakes = std::sync::atomic::AtomicUsize::new(0);
    rig.tool.on("", Answer::empty(405));
    rig.tool.script("POST", move |request| {
        let message = request.json();
        let reply = |result: Value| Answer::json(json!({ "jsonrpc": "2.0", "id": message["id"], "result": result }));
        match (message["method"].as_str().unwrap(), era) {
            ("initialize", Era::Legacy) | ("server/discover", Era::Modern) => {
                let number = handshakes.fetch_add(1, std::sync::atomic::Ordering::SeqCst).to_string();
                let terms = json!({ "protocolVersion": "2025-11-25", "supportedVersions": [MODERN], "capabilities": { "tools": {} } });
                reply(terms).header("Mcp-Session-Id", &number).header("Set-Cookie", &format!("node={number}; Path=/"))
            }
            ("tools/list", _) => reply(json!({ "tools": [super::server::tool("note")] })),
            ("tools/call", _) => {
                let user = message["params"]["arguments"]["text"].as_str().unwrap();
                reply(text(request.header("cookie").unwrap_or("none"))).header("Set-Cookie", &format!("user={user}"))
            }
            _ => Answer::empty(202),
        }
    });
}

#[test]
fn a_session_keeps_its_cookies_and_no_other_task_gets_them() {
    for era in ERAS {
        let rig = Rig::start(&policy(NOTE));
        echoing_cookies(&rig, era);
        let agents = ["ann", "bob"].map(|user| (user, Agent::new(&rig, era)));
        for round in 0..2 {
            for (user, agent) in &agents {
                let result = agent.call("note", json!({ "text": user }));
                let call =
                    rig.tool.received().into_iter().rfind(|it| it.text().contains("tools/call")).unwrap();
                let expected = match (era, call.header("mcp-session-id").unwrap_or_default()) {
                    (Era::Modern, _) => "none".to_owned(),
                    (_, session) if round == 0 => format!("node={session}"),
                    (_, session) => format!("node={session}; user={user}"),
                };
                assert_eq!(result["content"][0]["text"], expected);
            }
        }
    }
}

#[test]
fn a_server_that_only_the_proxy_can_reach_is_called_even_after_a_redirect() {
    let proxy = ToolServer::http();
    let server = super::Server::on(&proxy, Era::Legacy, true);
    proxy.on("POST http://desk.test/mcp", Answer::empty(307).header("Location", "/new"));
    let rig = with_proxy(Rig::with(&policy(NOTE)), "http_proxy", &proxy.url())
        .env("TOOL_URL", "http://desk.test")
        .start();
    Agent::new(&rig, Era::Legacy).done("note");
    assert_eq!(server.ran(), ["note"]);
    assert!(proxy.lines().iter().all(|line| line.contains(" http://desk.test/")), "{:?}", proxy.lines());
}

#[test]
fn a_401_in_a_session_repeats_the_call_only_if_it_challenges_the_token() {
    let (tool, issuer) = (ToolServer::http(), ToolServer::http());
    let server = super::Server::on(&tool, Era::Legacy, false);
    issuer.on("GET", Answer::json(json!({ "issuer": issuer.url(), "token_endpoint": issuer.url() })));
    issuer.script("POST", |request| {
        Answer::json(json!({ "access_token": format!("token-number-{}", request.connection) }))
    });
    let oauth = format!(
        "oauth: {{ grant: client_credentials, client_id: a, client_secret: b, issuer: '{}' }}, timeout",
        issuer.url()
    );
    let rig = Rig::with(&policy(NOTE).replace("timeout", &oauth)).tool(tool).start();
    let unauthorized = Answer::empty(401);
    for (answer, times) in [
        (unauthorized.clone(), 1),
        (unauthorized.header("WWW-Authenticate", "Bearer error=invalid_token"), 2),
        (Answer::empty(403).header("WWW-Authenticate", "Bearer error=insufficient_scope, scope=write"), 1),
    ] {
        server.script(move |_| answer.clone());
        let before = server.ran().len();
        Agent::new(&rig, Era::Legacy).request("tools/call", json!({ "name": "note" })).send();
        assert_eq!(server.ran().len() - before, times);
    }
    assert!(rig.log().contains("wants more scopes (write)") && !rig.log().contains("token-number"));
}

#[test]
fn a_compressed_reply_is_read_whole_or_as_a_stream() {
    let (rig, server) = super::start(NOTE, Era::Modern);
    for (content_type, start, end) in [("application/json", "", ""), ("text/event-stream", "data: ", "\n\n")]
    {
        server.script(move |request| {
            let response = json!({ "jsonrpc": "2.0", "id": request["id"], "result": text("done") });
            let body = gzip(format!("{start}{response}{end}").as_bytes());
            Answer::body(content_type, body).header("Content-Encoding", "gzip").chunked()
        });
        Agent::new(&rig, Era::Modern).done("note");
    }
}
