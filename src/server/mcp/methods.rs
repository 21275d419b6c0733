//! Dispatches a request by its method. The guard answers discovery itself, and relays everything else.

use std::sync::Arc;

use serde_json::{Value, json};
use taskgate_core::json::text_length;

use super::request::McpRequest;
use super::response;
use super::session::{ClientSession, McpClient};
use super::sessions::McpSessions;
use super::task::TaskContext;
use crate::upstream::mcp::protocol::{self as mcp, Params, ProtocolEra, RpcMessage, code, error};

/// Clients send these on their own, to learn what a server offers. One that the task does not grant is
/// reported as an unknown method, and costs the task none of its tries.
const AUTOMATIC_METHODS: [&str; 7] = [
    "resources/list",
    "resources/templates/list",
    "prompts/list",
    "completion/complete",
    "tasks/list",
    mcp::SET_LEVEL,
    mcp::LISTEN,
];
const LEGACY_METHODS: [&str; 5] =
    ["initialize", "ping", mcp::SET_LEVEL, "resources/subscribe", "resources/unsubscribe"];
const MAX_CAPABILITY_BYTES: u64 = 4 << 10;

/// Returns the response, or `None` if the client cancelled the request.
pub(super) async fn dispatch(
    sessions: Arc<McpSessions>,
    client: McpClient,
    mut request: McpRequest,
) -> Option<RpcMessage> {
    let context @ TaskContext { guard, task, .. } = &sessions.context;
    let (active, era) = (guard.active(), request.era);
    let unknown_method = || Err(error(code::NO_METHOD, "there is no such method").into());
    let mut answer = match (request.method.as_str(), era) {
        ("initialize", ProtocolEra::Legacy) => {
            Ok(initialize(context, &client.session, &request.params).into())
        }
        ("ping", ProtocolEra::Legacy) => Ok(json!({}).into()),
        ("server/discover", ProtocolEra::Modern) => {
            Ok(json!({ "supportedVersions": [mcp::MODERN], "capabilities": capabilities(context, era) })
                .into())
        }
        (method, ProtocolEra::Modern) if LEGACY_METHODS.contains(&method) => unknown_method(),
        (mcp::LISTEN, ProtocolEra::Legacy) => unknown_method(),
        (method, _) if AUTOMATIC_METHODS.contains(&method) && !guard.tools(&active, task).may_use(method) => {
            unknown_method()
        }
        (method, _) if let Err(cause) = guard.check_rate(&active, task) => {
            guard.metrics.rejected(cause);
            response::failure(method == mcp::CALL, code::REFUSED, cause.message(), Value::Null)
        }
        // The whole list is one page, so the guard never gives out a cursor.
        ("tools/list", _)
            if request.params.get("cursor").is_some_and(|cursor| !cursor.is_null() && cursor != "") =>
        {
            Err(error(code::INVALID_PARAMS, "there is no such cursor").into())
        }
        ("tools/list", _) => Ok(json!({ "tools": list_tools(context, &client.session, era).await }).into()),
        _ => sessions.relay.run(&client, &mut request).await,
    };
    response::adapt_to_era(&mut answer, era, &request.method, &request.id);
    (!request.cancelled).then_some(RpcMessage::Response { id: request.id, answer })
}

/// If a server's list comes too late for the response, a client that has a stream open is told to ask again.
async fn list_tools(context: &TaskContext, session: &Arc<ClientSession>, era: ProtocolEra) -> Vec<Value> {
    let (tools, late) = context.guard.tools(&context.guard.active(), &context.task).list(era).await;
    for has_changed in late {
        let session = Arc::clone(session);
        tokio::spawn(async move {
            if let (Ok(true), Some(stream)) = (has_changed.await, &session.state.lock().stream) {
                let _ = stream.try_send(RpcMessage::notice(mcp::TOOLS_CHANGED, Value::Null));
            }
        });
    }
    tools
}

fn initialize(context: &TaskContext, session: &ClientSession, params: &Params) -> Value {
    // A session keeps only the capabilities that a server could use, and only if they are of a sensible size.
    let declared = |name| {
        params
            .get("capabilities")?
            .get(name)
            .filter(|it| !it.is_null() && text_length(it) <= MAX_CAPABILITY_BYTES)
    };
    session.state.lock().settings.capabilities =
        mcp::ASKS.iter().filter_map(|(name, _)| Some((name.to_string(), declared(name)?.clone()))).collect();
    let requested = params.get("protocolVersion").and_then(Value::as_str);
    let version = requested.filter(|version| mcp::LEGACY.contains(version)).unwrap_or(mcp::NEWEST_LEGACY);
    json!({ "protocolVersion": version, "capabilities": capabilities(context, ProtocolEra::Legacy), "serverInfo": mcp::identity() })
}

/// Always offers tools. Any other capability is offered if the task grants it and a server has it.
fn capabilities(TaskContext { guard, task, .. }: &TaskContext, era: ProtocolEra) -> Value {
    let active = guard.active();
    let offered = |name, method| guard.tools(&active, task).capability(name, method, era);
    let tools = match era {
        ProtocolEra::Legacy => json!({ "listChanged": true }),
        ProtocolEra::Modern => offered("tools", mcp::LISTEN).unwrap_or(json!({})),
    };
    let others = [
        ("resources", "resources/read"),
        ("resources", "resources/list"),
        ("prompts", "prompts/get"),
        ("prompts", "prompts/list"),
        ("completions", "completion/complete"),
        ("logging", mcp::SET_LEVEL),
    ];
    let others = others.into_iter().filter_map(|(name, method)| Some((name, offered(name, method)?)));
    [("tools", tools)].into_iter().chain(others).collect()
}
