//! A reply with no refused call reaches the client equal to what the provider sent.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::{LlmApi, ReplyOptions, ReplyTranslator};
use crate::server::llm::reply::{ClientReply, DecidedCall, ProposedCall};

/// JSON that `serde_json` would change or reject. A reply is built with `"@0"` for the first, and so on.
const FRAGILE: [&str; 7] = [
    "1.50",
    "1e400",
    "-0",
    "10000000000000000000000001",
    "0.10000000000000000001",
    r#""\ud83d""#,
    r#""\ufdd0n1""#,
];

/// What the model says, in the terms that the three APIs share.
#[derive(Clone, Debug)]
enum Part {
    Text(Vec<String>),
    Reasoning(String),
    Call(Value),
}

/// Gives out fields that the guard does not know.
struct UnknownFields(std::iter::Cycle<std::vec::IntoIter<Option<(String, Value)>>>);

impl UnknownFields {
    fn on(&mut self, mut object: Value) -> Value {
        object.as_object_mut().unwrap().extend(self.0.next().flatten());
        object
    }
}

fn any_value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<i64>().prop_map(Value::from),
        "[a-zé🙂\"\\\\\n]{0,6}".prop_map(Value::from),
        (0..FRAGILE.len()).prop_map(|at| format!("@{at}").into()),
    ];
    leaf.prop_recursive(2, 8, 3, |inner| {
        let entries = vec((select(&["type", "id", "text", "tool_calls", "x"][..]), inner.clone()), 0..3);
        prop_oneof![vec(inner, 0..3).prop_map(Value::from), entries.prop_map(Value::from_iter)]
    })
}

fn any_part() -> impl Strategy<Value = Part> {
    let text = || "[a-zé🙂\"][a-z \n]{0,5}";
    prop_oneof![
        vec(text(), 1..4).prop_map(Part::Text),
        text().prop_map(Part::Reasoning),
        (text(), any::<i64>()).prop_map(|(to, count)| Part::Call(json!({ "to": to, "count": count }))),
    ]
}

fn has_call(parts: &[Part]) -> bool {
    parts.iter().any(|part| matches!(part, Part::Call(_)))
}

/// Returns the whole reply and its events. What waits with a call comes in one piece, as the guard would write it.
fn chat(parts: &[Part], unknown: &mut UnknownFields) -> (Value, Vec<Value>) {
    let chunk =
        |choices| json!({ "id": "r", "object": "chat.completion.chunk", "model": "m", "choices": choices });
    let (mut deltas, mut calls, mut text) = (vec![json!({ "role": "assistant" })], Vec::new(), String::new());
    for (at, part) in parts.iter().enumerate() {
        match part {
            Part::Text(pieces) => {
                deltas.extend(pieces.iter().map(|piece| json!({ "content": piece })));
                text += &pieces.concat();
            }
            Part::Reasoning(it) => {
                deltas.push(json!({ "thinking_blocks": [{ "thinking": it, "signature": "s" }] }))
            }
            Part::Call(args) => {
                let function = unknown.on(json!({ "name": "send", "arguments": args.to_string() }));
                calls.push(
                    unknown
                        .on(json!({ "id": format!("call_{at}"), "type": "function", "function": function })),
                );
            }
        }
    }
    let mut events = Vec::new();
    for delta in deltas {
        let choice = json!({ "index": 0, "delta": unknown.on(delta), "finish_reason": null });
        let choice = unknown.on(choice);
        events.push(unknown.on(chunk(json!([choice]))));
    }
    for (at, mut call) in calls.iter().cloned().enumerate() {
        call["index"] = at.into();
        events.push(chunk(json!([{ "index": 0, "delta": { "tool_calls": [call] }, "finish_reason": null }])));
    }
    let reason = if calls.is_empty() { "eos" } else { "tool_calls" };
    events.push(chunk(json!([unknown.on(json!({ "index": 0, "delta": {}, "finish_reason": reason }))])));
    let usage = unknown.on(json!({ "prompt_tokens": 3, "cost": "@0" }));
    events.push(unknown.on(json!({ "id": "r", "choices": [], "usage": usage })));
    let message = unknown.on(json!({ "role": "assistant", "content": text, "tool_calls": calls }));
    let choice = unknown.on(json!({ "index": 0, "message": message, "finish_reason": reason }));
    (
        unknown.on(json!({ "id": "r", "object": "chat.completion", "choices": [choice], "usage": usage })),
        events,
    )
}

fn messages(parts: &[Part], unknown: &mut UnknownFields) -> (Value, Vec<Value>) {
    let usage = unknown.on(json!({ "input_tokens": 3, "output_tokens": 1 }));
    let mut whole =
        json!({ "type": "message", "role": "assistant", "content": [], "stop_reason": null, "usage": usage });
    whole = unknown.on(whole);
    let mut events =
        vec![unknown.on(json!({ "type": "message_start", "message": whole })), json!({ "type": "ping" })];
    for (index, part) in parts.iter().enumerate() {
        let is_held = has_call(&parts[..=index]);
        let (start, key, full, deltas): (_, _, Value, Vec<Value>) = match part {
            Part::Text(pieces) => {
                let pieces = if is_held { vec![pieces.concat()] } else { pieces.clone() };
                let deltas = pieces.iter().map(|it| json!({ "type": "text_delta", "text": it })).collect();
                (
                    json!({ "type": "text", "text": "", "citations": [{ "url": "u" }] }),
                    "text",
                    pieces.concat().into(),
                    deltas,
                )
            }
            Part::Reasoning(it) => {
                let deltas =
                    vec![json!({ "type": "thinking_delta", "thinking": it }), json!({ "type": "new_delta" })];
                (json!({ "type": "thinking", "thinking": "" }), "thinking", it.as_str().into(), deltas)
            }
            Part::Call(args) => {
                let start =
                    json!({ "type": "tool_use", "id": format!("call_{index}"), "name": "send", "input": {} });
                (
                    start,
                    "input",
                    args.clone(),
                    vec![json!({ "type": "input_json_delta", "partial_json": args.to_string() })],
                )
            }
        };
        let mut block = unknown.on(start);
        events.push(
            unknown.on(json!({ "type": "content_block_start", "index": index, "content_block": block })),
        );
        for delta in deltas {
            let event = json!({ "type": "content_block_delta", "index": index, "delta": delta });
            events.push(if is_held { event } else { unknown.on(event) });
        }
        events.push(unknown.on(json!({ "type": "content_block_stop", "index": index })));
        block[key] = full;
        whole["content"].as_array_mut().unwrap().push(block);
    }
    whole["stop_reason"] = if has_call(parts) { "tool_use" } else { "new_reason" }.into();
    let delta = unknown.on(json!({ "stop_reason": whole["stop_reason"] }));
    events.push(
        unknown.on(json!({ "type": "message_delta", "delta": delta, "usage": { "output_tokens": 9 } })),
    );
    events.push(unknown.on(json!({ "type": "message_stop" })));
    (whole, events)
}

fn responses(parts: &[Part], unknown: &mut UnknownFields) -> (Value, Vec<Value>) {
    let mut whole =
        unknown.on(json!({ "id": "r", "status": "in_progress", "output": [], "end_turn": false }));
    let mut events = vec![unknown.on(json!({ "type": "response.created", "response": whole }))];
    for (index, part) in parts.iter().enumerate() {
        let (id, is_held) = (format!("item_{index}"), has_call(&parts[..=index]));
        let inner = |kind: &str, fields: Value| {
            let event = json!({ "type": format!("response.{kind}"), "output_index": index, "item_id": id });
            super::json::merged(event, fields)
        };
        let (item, blanked, inner_events) = match part {
            Part::Text(pieces) if !is_held => {
                let content = [unknown
                    .on(json!({ "type": "output_text", "text": pieces.concat(), "annotations": ["@3"] }))];
                let deltas =
                    pieces.iter().map(|it| unknown.on(inner("output_text.delta", json!({ "delta": it }))));
                let item = json!({ "type": "message", "id": id, "role": "assistant", "content": content });
                (item, json!({ "content": [] }), deltas.collect())
            }
            Part::Text(_) | Part::Reasoning(_) => (
                json!({ "type": "reasoning", "id": id, "summary": [], "encrypted_content": "e" }),
                json!({}),
                Vec::new(),
            ),
            Part::Call(args) => {
                let args = args.to_string();
                let item = json!({ "type": "function_call", "id": id, "call_id": id, "name": "send", "arguments": args, "status": "completed" });
                let delta = inner("function_call_arguments.delta", json!({ "delta": args }));
                let done =
                    inner("function_call_arguments.done", json!({ "name": "send", "arguments": args }));
                (item, json!({ "arguments": "", "status": "in_progress" }), vec![delta, done])
            }
        };
        let item = unknown.on(item);
        let added = super::json::merged(item.clone(), blanked);
        events.push(
            unknown.on(json!({ "type": "response.output_item.added", "output_index": index, "item": added })),
        );
        events.extend(inner_events);
        events.push(
            unknown.on(json!({ "type": "response.output_item.done", "output_index": index, "item": item })),
        );
        whole["output"].as_array_mut().unwrap().push(item);
    }
    whole["status"] = "completed".into();
    events.push(unknown.on(json!({ "type": "response.completed", "response": whole })));
    events.iter_mut().enumerate().for_each(|(at, event)| event["sequence_number"] = at.into());
    (whole, events)
}

/// Returns the whole reply or the events that the client gets, when every call is allowed.
fn relay(api: LlmApi, sent: &str, streamed: bool, chunk_size: usize) -> Vec<Value> {
    let placeholders = || FRAGILE.iter().enumerate().map(|(at, text)| (format!("\"@{at}\""), *text));
    let sent =
        placeholders().fold(sent.to_owned(), |sent, (placeholder, text)| sent.replace(&placeholder, text));
    let (hosted_tools, nonce) = Default::default();
    let options = ReplyOptions {
        streamed,
        has_contract: false,
        is_stored: true,
        hosted_tools,
        nonce,
        max_size: 1 << 20,
        max_depth: 8,
    };
    let mut translator = ReplyTranslator::new(api, options);
    translator.begin();
    for chunk in sent.as_bytes().chunks(chunk_size) {
        translator.feed(chunk).unwrap();
    }
    let allow = |proposed: ProposedCall| DecidedCall { released: Ok(proposed.proposal().unwrap()), proposed };
    let decided = translator.finish().unwrap().take_calls().into_iter().map(allow).collect();
    translator.deliver(&ClientReply { decided, handoff: None });
    let mut received = String::from_utf8(translator.take_output().into()).unwrap();
    for (placeholder, text) in placeholders() {
        for before in [':', '[', ','] {
            received = received.replace(&format!("{before}{text}"), &format!("{before}{placeholder}"));
        }
    }
    let texts =
        received.lines().filter_map(|line| if streamed { line.strip_prefix("data: ") } else { Some(line) });
    texts.filter(|text| *text != "[DONE]").map(|text| serde_json::from_str(text).unwrap()).collect()
}

proptest! {
    #![proptest_config(Config { cases: 400, rng_seed: RngSeed::Fixed(14), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_reply_with_no_refused_call_reaches_the_client_as_the_provider_sent_it(
        parts in vec(any_part(), 0..5),
        fields in vec(proptest::option::of(("x_[a-zA-Z]{1,2}", any_value())), 1..8),
        chunk_size in 1..200_usize,
    ) {
        type Build = fn(&[Part], &mut UnknownFields) -> (Value, Vec<Value>);
        for (api, build) in [(LlmApi::Chat, chat as Build), (LlmApi::Messages, messages), (LlmApi::Responses, responses)] {
            let (whole, events) = build(&parts, &mut UnknownFields(fields.clone().into_iter().cycle()));
            prop_assert_eq!(relay(api, &whole.to_string(), false, chunk_size), [whole]);
            let stream = events.iter().map(|event| format!("data: {event}\n\n")).collect::<Vec<_>>().concat();
            prop_assert_eq!(relay(api, &stream, true, chunk_size), events);
        }
    }
}
