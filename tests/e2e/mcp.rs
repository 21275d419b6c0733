//! The MCP door and MCP upstreams, against a scripted server and a bash child.

mod agent;
mod approvals;
mod child_faults;
mod child_messages;
mod child_server;
mod children;
mod connections;
mod globs;
mod isolation;
mod methods;
mod names;
mod parsing;
mod results;
mod server;
mod sessions;

use self::agent::Agent;
use self::server::Server;
use crate::rig::{Rig, Setup, ToolServer};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Era {
    Legacy,
    Modern,
}

const ERAS: [Era; 2] = [Era::Legacy, Era::Modern];
const MODERN: &str = "2026-07-28";

/// `allow` is the inside of the grants of the task kind `work`.
fn policy(allow: &str) -> String {
    format!(
        r#"version: 1
upstreams:
  desk: {{ mcp: "${{TOOL_URL}}/mcp", timeout: "${{TIMEOUT:-30s}}" }}
tools:
  "*": {{ upstream: desk }}
  "*/*": {{ upstream: desk }}
tasks:
  work:
    max_blocked: none
    allow: {{ {allow} }}
"#
    )
}

/// A guard that has not started yet, and its server of this era, which answers in JSON or as a stream.
fn prepare(policy: &str, era: Era, streams: bool) -> (Setup, Server) {
    let tool = ToolServer::http();
    let server = Server::on(&tool, era, streams);
    (Rig::with(policy).tool(tool), server)
}

fn start(allow: &str, era: Era) -> (Rig, Server) {
    let (setup, server) = prepare(&policy(allow), era, true);
    (setup.start(), server)
}

/// Runs `check` for each era of client and of server, in JSON and as streams.
fn in_every_form(allow: &str, check: impl Fn(&Rig, &Server, &Agent)) {
    for (era, streams) in ERAS.into_iter().flat_map(|era| [(era, false), (era, true)]) {
        for client in ERAS {
            println!("client: {client:?}, server: {era:?}, streams: {streams}");
            let (setup, server) = prepare(&policy(allow), era, streams);
            let rig = setup.start();
            check(&rig, &server, &Agent::new(&rig, client));
        }
    }
}
