"""A streamed request and its reply in each of the three APIs, for first_token.py."""

import json
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

TOKEN = "Certainly"
PROPERTIES = {"order": {"type": "string"}, "amount": {"type": "number"}}
SCHEMA = {"type": "object", "properties": PROPERTIES, "required": list(PROPERTIES)}


@dataclass(frozen=True)
class Api:
    name: str
    upstream: str
    path: str
    key_header: str
    """Up to the key."""
    conversation: str
    """The key of the request that holds the messages."""
    request: Json
    opening: str
    """The stream up to and with the first token."""
    closing: str


def named(*events: Json) -> str:
    return "".join(f"event: {it['type']}\ndata: {json.dumps(it)}\n\n" for it in events)


def chat() -> Api:
    def chunk(delta: Json, finish: str | None = None) -> str:
        head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "bench"}
        choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
        return f"data: {json.dumps(head | {'choices': choices})}\n\n"

    request = {"tools": [{"type": "function", "function": {"name": "refund", "parameters": SCHEMA}}]}
    opening = chunk({"role": "assistant", "content": ""}) + chunk({"content": TOKEN})
    closing = chunk({}, "stop") + "data: [DONE]\n\n"
    return Api(
        "Chat Completions",
        "openai",
        "/v1/chat/completions",
        "Authorization: Bearer",
        "messages",
        request,
        opening,
        closing,
    )


def responses() -> Api:
    request = {"tools": [{"type": "function", "name": "refund", "parameters": SCHEMA}]}
    response = {"id": "resp_1", "object": "response", "created_at": 1, "model": "bench", **request}
    part: Json = {"type": "output_text", "text": TOKEN, "annotations": []}
    item: Json = {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "status": "completed",
        "content": [part],
    }
    inside = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
    opened = {"response": response | {"status": "in_progress", "output": []}}
    steps: list[tuple[str, Json]] = [
        ("created", opened),
        ("in_progress", opened),
        ("output_item.added", {"output_index": 0, "item": item | {"status": "in_progress", "content": []}}),
        ("content_part.added", inside | {"part": part | {"text": ""}}),
        ("output_text.delta", inside | {"delta": TOKEN}),
        ("output_text.done", inside | {"text": TOKEN}),
        ("content_part.done", inside | {"part": part}),
        ("output_item.done", {"output_index": 0, "item": item}),
        ("completed", {"response": response | {"status": "completed", "output": [item]}}),
    ]
    events = [{"type": f"response.{kind}", "sequence_number": n, **it} for n, (kind, it) in enumerate(steps)]
    opening, closing = named(*events[:5]), named(*events[5:])
    return Api(
        "Responses", "openai", "/v1/responses", "Authorization: Bearer", "input", request, opening, closing
    )


def messages() -> Api:
    request = {"max_tokens": 1000, "tools": [{"name": "refund", "input_schema": SCHEMA}]}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "bench", "content": []}
    opening = named(
        {"type": "message_start", "message": {**message, "usage": {"input_tokens": 9, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": TOKEN}},
    )
    closing = named(
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 1}},
        {"type": "message_stop"},
    )
    return Api("Messages", "anthropic", "/v1/messages", "x-api-key:", "messages", request, opening, closing)


APIS = [chat(), responses(), messages()]
