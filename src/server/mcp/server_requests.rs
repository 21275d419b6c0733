//! A server's requests to the client: sampling, elicitation and roots. The guard decides each like a call.

use serde_json::json;
use taskgate_core::Call;

use super::response;
use super::session::McpClient;
use super::task::TaskContext;
use crate::server::guard::CallSource;
use crate::upstream::mcp::InputRequests;
use crate::upstream::mcp::protocol::{self as mcp, Params, RawObject, RpcMessage, code, error};

/// Returns `ask` if the task allows all of its requests and the client supports them. Otherwise this
/// sends the server an error.
pub(super) async fn authorize(
    context: &TaskContext,
    ask: InputRequests,
    capabilities: &Params,
) -> Option<InputRequests> {
    for (_, method, params) in &ask.requests {
        let mut args = params.clone();
        args.shift_remove("_meta");
        let call = Call { action: method.clone(), args: args.into() };
        let reply = context
            .propose(None, Ok(call), CallSource::ServerRequest { upstream: ask.upstream.clone() })
            .await;
        let missing =
            mcp::ASKS.iter().find(|(name, asked)| asked == method && !capabilities.contains_key(*name));
        let mut refusal: RawObject = match (response::from_reply(reply, false, Vec::new), missing) {
            (Ok(_), None) => continue,
            (Ok(_), Some((name, _))) => {
                let data = json!({ "requiredCapabilities": { *name: {} } });
                json!({ "code": code::MISSING_CAPABILITY, "message": "the client cannot be asked this", "data": data }).into()
            }
            (Err(refusal), _) => refusal,
        };
        // If this error reached the client, it would read "no such method" as being about its own request.
        if refusal.get("code") == Some(code::NO_METHOD.into()) {
            refusal.insert("code", code::REFUSED);
        }
        let _ = ask.reply.send(Err(refusal.to_value().unwrap_or_default()));
        return None;
    }
    Some(ask)
}

/// Sends the allowed requests to a legacy client, and returns its answers to the server in the background.
pub(super) async fn forward(
    context: &TaskContext,
    McpClient { session, sender }: &McpClient,
    ask: InputRequests,
) {
    let capabilities = session.state.lock().settings.capabilities.clone();
    let Some(InputRequests { requests, mut reply, .. }) = authorize(context, ask, &capabilities).await else {
        return;
    };
    let mut pending = Vec::new();
    for (key, method, params) in requests {
        let id = {
            let state = &mut *session.state.lock();
            state.last_request_id += 1;
            state.last_request_id.into()
        };
        let receiver = session.expect_response(&id);
        if sender.send(RpcMessage::Request { id, method, params }).await.is_err() {
            return;
        }
        pending.push((key, receiver));
    }
    let all_answers = async {
        let mut answers = Params::new();
        for (key, receiver) in pending {
            let answer = receiver.await.map_err(|_| error(code::INTERNAL, "the client has gone"))?;
            answers.insert(key, answer?);
        }
        Ok(answers.into())
    };
    tokio::spawn(session.ended.clone().run_until_cancelled_owned(async move {
        tokio::select! {
            answers = all_answers => drop(reply.send(answers)),
            () = reply.closed() => {}
        }
    }));
}
