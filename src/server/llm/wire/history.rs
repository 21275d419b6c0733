//! Reads and edits the entries of a conversation's history, in any of the three APIs.

use serde_json::{Value, json};
use taskgate_core::Digest;

use super::json::{
    content_text, is_blank, is_one_of, list, list_mut, member, remove, retain, set, take, text,
};
use super::request::LlmApi;
use super::responses::answered_id;

const REASONING_FIELDS: &str = "reasoning reasoning_content reasoning_details thinking_blocks";
const REASONING_TYPES: &str = "reasoning thinking redacted_thinking";

/// Whether the entry is a part of a model's reply. Most items of the Responses API have no role.
pub(super) fn is_from_model(entry: &Value) -> bool {
    match text(entry, "role") {
        "" => answered_id(entry).is_none() && !is_one_of(text(entry, "type"), NOT_FROM_MODEL),
        role => role == "assistant",
    }
}

const NOT_FROM_MODEL: &str = "mcp_approval_response additional_tools configuration_update compaction_trigger";

pub(super) fn is_instruction(entry: &Value) -> bool {
    matches!(text(entry, "role"), "system" | "developer")
}

/// The calls in an entry, each with its id.
pub(super) fn calls_in(entry: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let blocks = list(entry, "content").iter().filter(|block| text(block, "type") == "tool_use");
    let inner = blocks.chain(list(entry, "tool_calls")).map(|call| (text(call, "id"), call));
    let is_call = text(entry, "type").ends_with("_call") && entry.get("call_id").is_some();
    inner.chain(is_call.then(|| (text(entry, "call_id"), entry)))
}

/// The entries' text without white space, which clients trim and join in their own ways.
pub(super) fn bare_text(entries: &[Value]) -> String {
    let mut bare = String::new();
    for entry in entries.iter().filter(|entry| matches!(text(entry, "role"), "user" | "assistant")) {
        bare.extend(content_text(member(entry, "content")).split_whitespace());
    }
    bare
}

/// Adds an entry to the digest of a history. Only what the user and the model said counts, because clients change
/// instructions, cache marks, old reasoning and old results from one request to the next.
pub(super) fn extend_digest(digest: Digest, entry: &Value) -> Digest {
    let mut said = bare_text(std::slice::from_ref(entry));
    said.extend(calls_in(entry).map(|(id, _)| id));
    if said.is_empty() { digest } else { digest.chain(said.as_bytes()) }
}

pub(super) fn has_reasoning(entry: &Value) -> bool {
    list(entry, "content").iter().chain([entry]).any(is_reasoning)
        || REASONING_FIELDS.split_ascii_whitespace().any(|key| !is_blank(member(entry, key)))
}

fn is_reasoning(part: &Value) -> bool {
    is_one_of(text(part, "type"), REASONING_TYPES)
}

pub(super) fn remove_reasoning(entries: &mut Vec<Value>) {
    entries.retain_mut(|entry| {
        retain(entry, |key, _| !is_one_of(key, REASONING_FIELDS));
        list_mut(entry, "content").into_iter().for_each(|parts| parts.retain(|part| !is_reasoning(part)));
        // The Responses API rejects an item that has its id and lacks the reasoning before it.
        if matches!(text(entry, "type"), "message" | "function_call" | "custom_tool_call") {
            remove(entry, "id");
        }
        !is_reasoning(entry) && *member(entry, "content") != json!([])
    });
}

/// Adds a text in the user's role after the first `position` entries. It joins a user's message that ends there, since
/// some servers require the roles to alternate.
pub(super) fn insert_user_text(api: LlmApi, history: &mut Vec<Value>, position: usize, added: &str) {
    let part = json!({ "type": if api == LlmApi::Responses { "input_text" } else { "text" }, "text": added });
    // In Messages, an instruction must be the last thing before the model's turn.
    let last =
        history.iter_mut().take(position).rfind(|entry| api != LlmApi::Messages || !is_instruction(entry));
    match last.filter(|entry| text(entry, "role") == "user").and_then(|entry| entry.get_mut("content")) {
        Some(Value::String(content)) if api != LlmApi::Messages => content.extend(["\n\n", added]),
        Some(content) => *content = parts_of(content.take()).into_iter().chain([part]).collect(),
        None => {
            let content = if api == LlmApi::Messages { json!([part]) } else { added.into() };
            history.insert(position.min(history.len()), json!({ "role": "user", "content": content }));
        }
    }
}

/// Inserts the answers to refused calls. In Messages, one user's message must hold the results of all of a turn's calls.
pub(super) fn insert_answers(
    api: LlmApi,
    history: &mut Vec<Value>,
    position: usize,
    mut answers: Vec<Value>,
) {
    let next =
        history.get_mut(position).filter(|next| api == LlmApi::Messages && text(next, "role") == "user");
    match (next, answers.as_mut_slice()) {
        (Some(next), [answers]) => {
            let content = [take(answers, "content"), take(next, "content")].map(parts_of).concat();
            set(next, "content", content);
        }
        _ => drop(history.splice(position..position, answers)),
    }
}

/// Clients write the same content as a text in one request, and as a list of blocks in the next.
fn parts_of(content: Value) -> Vec<Value> {
    match content {
        Value::Array(parts) => parts,
        Value::String(text) => vec![json!({ "type": "text", "text": text })],
        _ => Vec::new(),
    }
}
