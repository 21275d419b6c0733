//! What an agent sends: a proposal as JSON or in text, an MCP message, or a REST request.

use serde_json::{Value, json};
use taskgate_core::Call;
use taskgate_core::json::{self, StrictParser};

use crate::upstream::mcp::protocol::RpcMessage;

const STRICT: StrictParser = StrictParser { depth: 16 };

/// Whatever is accepted means the same when it is written afresh, and to another parser.
pub fn call(bytes: &[u8]) -> bool {
    let calls = [Call::from_json(bytes, STRICT), Call::from_text(bytes, STRICT)];
    for call in calls.iter().flatten() {
        let written = json!({ "action": call.action, "value": call.args }).to_string();
        // A lone `value` gains a level.
        assert_eq!(Call::from_json(written.as_bytes(), StrictParser { depth: 17 }).as_ref(), Ok(call));
        assert_eq!(&serde_json::from_str::<Call>(&serde_json::to_string(call).unwrap()).unwrap(), call);
    }
    let Ok(text) = std::str::from_utf8(bytes) else { return false };
    let Ok(value) = STRICT.parse(text) else {
        return calls[1].is_ok() || crate::server::fuzz::rest_request(text);
    };
    assert_eq!(json::document(text).as_ref(), Ok(&value));
    if !value.to_string().contains("$serde_json") {
        assert_eq!(serde_json::from_str::<Value>(text).unwrap(), value);
    }
    if let Ok(message) = RpcMessage::read(value) {
        let written = String::from_utf8(message.to_bytes()).unwrap();
        assert!(!written.contains(['\n', '\r']));
        assert_eq!(RpcMessage::read(STRICT.parse(&written).unwrap()).unwrap().to_bytes(), written.as_bytes());
    }
    true
}
