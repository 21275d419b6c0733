"""OpenAI Chat Completions."""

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
    encode,
    text_of,
)

HEAD = {"id": "chatcmpl-1", "created": 1_700_000_000, "model": MODEL}
USAGE = {"prompt_tokens": TOKENS_IN, "completion_tokens": TOKENS_OUT, "total_tokens": TOKENS_IN + TOKENS_OUT}


def chunk(delta: Json, finish: str | None = None, choice: int = 0) -> Json:
    choices = [{"index": choice, "delta": delta, "finish_reason": finish}]
    return {**HEAD, "object": "chat.completion.chunk", "choices": choices}


def entry(call: Call) -> Json:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}


class Chat(Api):
    name, upstream, base, path, conversation = "chat", "openai", "/v1", "/v1/chat/completions", "messages"
    stop_for_calls, stop_for_text = "tool_calls", "stop"

    def request(self, messages: list[Json]) -> Json:
        tools = [{"type": "function", "function": {"name": it, "parameters": SCHEMA}} for it in TOOLS]
        return {"model": MODEL, "messages": messages, "tools": tools}

    def results(self, results: dict[str, str]) -> list[Json]:
        return [{"role": "tool", "tool_call_id": id, "content": text} for id, text in results.items()]

    def calls_in(self, request: Json) -> list[str]:
        return [call["id"] for it in request["messages"] for call in it.get("tool_calls") or []]

    def results_in(self, request: Json) -> dict[str, str]:
        results = (it for it in request["messages"] if it["role"] == "tool")
        return {it["tool_call_id"]: text_of(it["content"]) for it in results}

    def whole(self, turn: Turn) -> Json:
        message: Json = {"role": "assistant", "content": turn.text or None}
        if turn.calls:
            message["tool_calls"] = [entry(it) for it in turn.calls]
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if turn.calls else "stop"}
        return {**HEAD, "object": "chat.completion", "choices": [choice], "usage": USAGE}

    def events(self, turn: Turn) -> list[Json]:
        deltas: list[Json] = [{"role": "assistant", "content": ""}]
        deltas += [{"content": it} for it in turn.pieces(turn.text) if it]
        for index, call in enumerate(turn.calls):
            parts = [entry(Call(call.id, call.name, ""))]
            parts += [{"function": {"arguments": it}} for it in turn.pieces(call.arguments)]
            deltas += [{"tool_calls": [{"index": index, **it}]} for it in parts]
        finish = chunk({}, "tool_calls" if turn.calls else "stop")
        return [*map(chunk, deltas), finish, chunk({}) | {"choices": [], "usage": USAGE}]

    def frames(self, events: list[Json]) -> list[bytes]:
        return [b"data: %s\n\n" % it for it in (*map(encode, events), b"[DONE]")]

    def error(self, message: str) -> Json:
        return {"error": {"message": message, "type": "scripted_error", "param": None, "code": None}}

    def text_in(self, event: Json) -> str:
        return "".join(it["delta"].get("content") or "" for it in event["choices"])

    def fold(self, events: list[Json]) -> Json:
        choices: dict[int, Json] = {}
        for part in (it for event in events for it in event["choices"]):
            choice = choices.setdefault(part["index"], {"message": {"content": ""}, "finish_reason": None})
            message, delta = choice["message"], part["delta"]
            assert choice["finish_reason"] is None, f"a chunk after the finish: {part}"
            choice["finish_reason"] = part.get("finish_reason")
            message["role"] = delta.get("role") or message["role"]
            message["content"] += delta.get("content") or ""
            if blocks := delta.get("thinking_blocks"):
                message.setdefault("thinking_blocks", []).extend(blocks)
            if piece := delta.get("function_call"):
                legacy = message.setdefault("function_call", {"name": piece.get("name"), "arguments": ""})
                legacy["arguments"] += piece.get("arguments") or ""
            for piece in delta.get("tool_calls") or []:
                calls = message.setdefault("tool_calls", [])
                if piece.get("id"):
                    assert (piece["index"], piece["type"]) == (len(calls), "function"), piece
                    calls.append(entry(Call(piece["id"], piece["function"]["name"], "")))
                calls[piece["index"]]["function"]["arguments"] += piece["function"].get("arguments") or ""
        if not choices or not all(it["finish_reason"] for it in choices.values()):
            raise Failure("the stream has no finish_reason")
        usage = [it["usage"] for it in events if it.get("usage")]
        assert len(usage) <= 1, usage
        return {"choices": list(choices.values()), "usage": usage[0] if usage else None}

    def read(self, whole: Json) -> Reply:
        messages, calls = [it["message"] for it in whole["choices"]], []
        for message in messages:
            assert message.get("tool_calls") != [], "an empty `tool_calls` cannot be sent back"
            found = [(it["id"], it["function"]) for it in message.get("tool_calls") or []]
            found += [("", message["function_call"])] if message.get("function_call") else []
            calls += [Call(id, it["name"], it["arguments"]) for id, it in found]
        text, usage = "".join(it.get("content") or "" for it in messages), whole.get("usage")
        said: Json = {"role": "assistant", "content": text or None}
        said |= {"tool_calls": [entry(it) for it in calls]} if calls else {}
        said |= {key: value for key, value in messages[0].items() if key == "thinking_blocks"}
        tokens = (usage["prompt_tokens"], usage["completion_tokens"]) if usage else None
        return Reply(text, calls, whole["choices"][0].get("finish_reason"), tokens, [said])


CHAT = Chat()
