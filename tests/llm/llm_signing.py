"""A model that signs its reasoning over the history before it, and rejects any other history."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field

from llm_chat import CHAT, chunk
from llm_messages import MESSAGES, block_events
from llm_provider import Answer
from llm_responses import RESPONSES
from llm_wire import MODEL, Api, Json, Turn, encode, text_of

Step = tuple[str, ...]
"""One thing that was said: a text, some reasoning, a call or a result."""


def canonical(arguments: object) -> str:
    return json.dumps(json.loads(arguments) if isinstance(arguments, str) else arguments, sort_keys=True)


def steps_of(entry: Json) -> Iterator[Step]:
    """Leaves out what a provider ignores: cache marks, and whether a content is a text or a list."""
    kind, role, content = entry.get("type"), entry.get("role", ""), entry.get("content") or []
    if kind == "reasoning":
        yield "reasoning", entry["encrypted_content"]
    elif kind == "function_call":
        yield "call", entry["call_id"], entry["name"], canonical(entry["arguments"])
    elif kind == "custom_tool_call":
        yield "call", entry["call_id"], entry["name"], entry["input"]
    elif kind in ("function_call_output", "custom_tool_call_output") or role == "tool":
        yield "result", entry.get("call_id") or entry["tool_call_id"], text_of(entry.get("output", content))
        return
    yield from (("reasoning", it["signature"]) for it in entry.get("thinking_blocks", []))
    for part in [{"type": "text", "text": content}] if isinstance(content, str) else content:
        if part["type"] == "thinking":
            yield "reasoning", part["signature"]
        elif part["type"] == "tool_use":
            yield "call", part["id"], part["name"], canonical(part["input"])
        elif part["type"] == "tool_result":
            yield "result", part["tool_use_id"], text_of(part["content"])
        elif "text" in part:
            yield role, part["text"].strip()
    for call in entry.get("tool_calls", []):
        yield "call", call["id"], call["function"]["name"], canonical(call["function"]["arguments"])


def history_of(api: Api, request: Json) -> list[Step]:
    return [step for entry in request[api.conversation] for step in steps_of(entry)]


def signature_of(history: list[Step]) -> str:
    return hashlib.sha256(json.dumps(history).encode()).hexdigest()


def faults_in(api: Api, request: Json) -> Iterator[str]:
    history, unanswered, seen = history_of(api, request), set(), set()
    for at, (kind, first, *_) in enumerate(history):
        if kind == "reasoning" and first != signature_of(history[:at]):
            yield f"Invalid `signature` in `thinking` block {at}: it is bound to a different conversation"
        elif kind == "call":
            if first in seen:
                yield f"the id {first} is used twice"
            seen.add(first)
            unanswered.add(first)
        elif kind == "result":
            if first not in unanswered:
                yield f"the result {first} has no call"
            unanswered.discard(first)
        elif kind == "user" and unanswered:
            yield f"the user speaks before {sorted(unanswered)} have results"
    if unanswered:
        yield f"{sorted(unanswered)} have no results"
    if api is MESSAGES:
        messages = request["messages"]
        for message, following in zip(messages, [*messages[1:], {}], strict=True):
            calls = {it[1] for it in steps_of(message) if it[0] == "call"}
            if calls - {it[1] for it in steps_of(following) if it[0] == "result"}:
                yield "a call's result is not in the next message"
            if message["role"] == "system" and following.get("role") == "user":
                yield "a user's message follows a system message"


@dataclass
class SigningModel:
    api: Api
    complaints: list[str] = field(default_factory=list)
    replies: int = 0

    def answer(self, request: Json, turn: Turn) -> Answer:
        if faults := list(faults_in(self.api, request)):
            self.complaints += faults
            error = {"type": "invalid_request_error", "message": faults[0]}
            return Answer(encode({"type": "error", "error": error}), status=400)
        self.replies += 1
        whole, events = self.api.whole(turn), self.api.events(turn)
        think = {CHAT: think_in_chat, MESSAGES: think_in_messages, RESPONSES: think_in_responses}[self.api]
        answer = Answer.of(self.api, whole, think(whole, events, signature_of(history_of(self.api, request))))

        def with_own_ids(sent: bytes) -> bytes:
            for prefix in (b"msg", b"resp", b"rs"):
                sent = sent.replace(b'"%s_1"' % prefix, b'"%s_%d"' % (prefix, self.replies))
            # Claude Code drops the reasoning of any model but the one that it asks for.
            return sent.replace(MODEL.encode(), request["model"].encode())

        frames = [with_own_ids(it) for it in answer.stream or [] if isinstance(it, bytes)]
        return Answer(with_own_ids(answer.whole or b""), frames)


def think_in_chat(whole: Json, events: list[Json], signature: str) -> list[Json]:
    block = {"type": "thinking", "thinking": "Let me see.", "signature": signature}
    whole["choices"][0]["message"]["thinking_blocks"] = [block]
    return [events[0], chunk({"thinking_blocks": [block | {"index": 0}]}), *events[1:]]


def think_in_messages(whole: Json, events: list[Json], signature: str) -> list[Json]:
    block = {"type": "thinking", "thinking": "Let me see.", "signature": signature}
    whole["content"].insert(0, block)
    deltas = [{"type": f"{key}_delta", key: block[key]} for key in ("thinking", "signature")]
    rest = [it | {"index": it["index"] + 1} if "index" in it else it for it in events[1:]]
    return [events[0], *block_events(0, block | {"thinking": "", "signature": ""}, deltas), *rest]


def think_in_responses(whole: Json, events: list[Json], signature: str) -> list[Json]:
    item = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": signature}
    whole["output"].insert(0, item)
    events[-1]["response"]["output"].insert(0, item)
    own = [
        {"type": f"response.output_item.{it}", "output_index": 0, "item": item} for it in ("added", "done")
    ]
    rest = [
        it | {"output_index": it["output_index"] + 1} if "output_index" in it else it for it in events[2:]
    ]
    return [*events[:2], *own, *rest]
