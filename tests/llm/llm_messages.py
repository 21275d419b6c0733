"""Anthropic Messages."""

import json

from llm_wire import (
    MODEL,
    SCHEMA,
    TOKENS_IN,
    TOKENS_OUT,
    TOOLS,
    Api,
    Call,
    Failure,
    Json,
    Reply,
    Turn,
    Verbatim,
    text_of,
)

FIELD_OF_DELTA = {
    "text_delta": "text",
    "input_json_delta": "partial_json",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
}


def block(call: Call) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": Verbatim(call.arguments)}


def block_events(index: int, start: Json, deltas: list[Json]) -> list[Json]:
    return [
        {"type": "content_block_start", "index": index, "content_block": start},
        *({"type": "content_block_delta", "index": index, "delta": it} for it in deltas),
        {"type": "content_block_stop", "index": index},
    ]


def blocks_in(request: Json, kind: str) -> list[Json]:
    lists = (it["content"] for it in request["messages"] if isinstance(it["content"], list))
    return [it for content in lists for it in content if it["type"] == kind]


class Messages(Api):
    name, upstream, base, path, conversation = "messages", "anthropic", "", "/v1/messages", "messages"
    stop_for_calls, stop_for_text = "tool_use", "end_turn"

    def request(self, messages: list[Json]) -> Json:
        tools = [{"name": it, "input_schema": SCHEMA} for it in TOOLS]
        return {"model": MODEL, "max_tokens": 1000, "messages": messages, "tools": tools}

    def results(self, results: dict[str, str]) -> list[Json]:
        content = [{"type": "tool_result", "tool_use_id": id, "content": it} for id, it in results.items()]
        return [{"role": "user", "content": content}]

    def calls_in(self, request: Json) -> list[str]:
        return [it["id"] for it in blocks_in(request, "tool_use")]

    def results_in(self, request: Json) -> dict[str, str]:
        return {it["tool_use_id"]: text_of(it["content"]) for it in blocks_in(request, "tool_result")}

    def whole(self, turn: Turn) -> Json:
        text = [{"type": "text", "text": turn.text}] if turn.text else []
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": MODEL,
            "content": [*text, *map(block, turn.calls)],
            "stop_reason": "tool_use" if turn.calls else "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": TOKENS_IN, "output_tokens": TOKENS_OUT},
        }

    def events(self, turn: Turn) -> list[Json]:
        whole = self.whole(turn)
        opened = {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
        events: list[Json] = [{"type": "message_start", "message": whole | opened}, {"type": "ping"}]
        for index, it in enumerate(whole["content"]):
            if it["type"] == "text":
                start, kind, said = it | {"text": ""}, "text_delta", turn.text
            else:
                start, kind, said = it | {"input": {}}, "input_json_delta", it["input"].text
            deltas = [{"type": kind, FIELD_OF_DELTA[kind]: piece} for piece in turn.pieces(said)]
            events += block_events(index, start, deltas)
        delta = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        events.append({"type": "message_delta", "delta": delta, "usage": {"output_tokens": TOKENS_OUT}})
        return [*events, {"type": "message_stop"}]

    def error(self, message: str) -> Json:
        return {"type": "error", "error": {"type": "api_error", "message": message}}

    def text_in(self, event: Json) -> str:
        return str(event["delta"].get("text", "")) if event["type"] == "content_block_delta" else ""

    def fold(self, events: list[Json]) -> Json:
        kinds = [it["type"] for it in events]
        if kinds[-1:] != ["message_stop"]:
            raise Failure("the stream has no message_stop")
        outline = [it for it in kinds if it.startswith("message_")]
        assert outline == ["message_start", "message_delta", "message_stop"], outline
        assert kinds.count("content_block_start") == kinds.count("content_block_stop")
        whole: Json = events[0]["message"]
        content = whole["content"]
        for event in events:
            if event["type"] == "content_block_start":
                assert event["index"] == len(content), event
                content.append(event["content_block"])
            elif event["type"] == "content_block_delta":
                it, key = content[event["index"]], FIELD_OF_DELTA[event["delta"]["type"]]
                it[key] = it.get(key, "") + event["delta"][key]
            elif event["type"] == "content_block_stop":
                if arguments := content[event["index"]].pop("partial_json", ""):
                    content[event["index"]]["input"] = json.loads(arguments)
            elif event["type"] == "message_delta":
                whole |= event["delta"] | {"usage": whole["usage"] | event["usage"]}
        return whole

    def read(self, whole: Json) -> Reply:
        if not whole.get("stop_reason"):
            raise Failure("the message has no stop_reason")
        uses = [it for it in whole["content"] if it["type"] == "tool_use"]
        calls = [Call(it["id"], it["name"], json.dumps(it["input"])) for it in uses]
        tokens = whole["usage"]["input_tokens"], whole["usage"]["output_tokens"]
        history = [{"role": "assistant", "content": whole["content"]}]
        return Reply(text_of(whole["content"]), calls, whole["stop_reason"], tokens, history)


MESSAGES = Messages()
