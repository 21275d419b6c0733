"""OpenAI Responses."""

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
    text_of,
)

USAGE = {
    "input_tokens": TOKENS_IN,
    "input_tokens_details": {"cached_tokens": 0},
    "output_tokens": TOKENS_OUT,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": TOKENS_IN + TOKENS_OUT,
}
ENDS = ("response.completed", "response.incomplete", "response.failed")
FREE_TEXT_TOOL = "exec"
"""A call of this name is a custom tool's, whose input is not JSON."""


def item(call: Call) -> Json:
    if call.name == FREE_TEXT_TOOL:
        fields = {"call_id": call.id, "name": call.name, "input": call.arguments}
        return {"type": "custom_tool_call", "id": f"ctc_{call.id}", **fields}
    fields = {"call_id": call.id, "name": call.name, "arguments": call.arguments, "status": "completed"}
    return {"type": "function_call", "id": f"fc_{call.id}", **fields}


def part(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": []}


def said_by(it: Json) -> str:
    """An item's text or arguments, which its deltas must add up to."""
    return str(it["arguments"]) if it["type"] == "function_call" else text_of(it.get("content"))


class Responses(Api):
    name, upstream, base, path, conversation = "responses", "openai", "/v1", "/v1/responses", "input"
    stop_for_calls = stop_for_text = "completed"

    def request(self, messages: list[Json]) -> Json:
        tools = [{"type": "function", "name": it, "parameters": SCHEMA, "strict": False} for it in TOOLS]
        return {"model": MODEL, "input": messages, "tools": tools}

    def results(self, results: dict[str, str]) -> list[Json]:
        return [{"type": "function_call_output", "call_id": id, "output": it} for id, it in results.items()]

    def calls_in(self, request: Json) -> list[str]:
        return [it["call_id"] for it in request["input"] if it.get("type") == "function_call"]

    def results_in(self, request: Json) -> dict[str, str]:
        results = (it for it in request["input"] if it.get("type") == "function_call_output")
        return {it["call_id"]: text_of(it["output"]) for it in results}

    def whole(self, turn: Turn) -> Json:
        message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
        output = [{**message, "content": [part(turn.text)]}] if turn.text else []
        return {
            "id": "resp_1",
            "object": "response",
            "created_at": 1_700_000_000,
            "model": MODEL,
            "status": "completed",
            "output": [*output, *map(item, turn.calls)],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": USAGE,
        }

    def events(self, turn: Turn) -> list[Json]:
        whole = self.whole(turn)
        opened: Json = {"response": whole | {"status": "in_progress", "output": [], "usage": None}}
        events: list[tuple[str, Json]] = [("created", opened), ("in_progress", opened)]
        for index, it in enumerate(whole["output"]):
            at, inside = {"output_index": index}, {"output_index": index, "item_id": it["id"]}
            empty: Json = {"content": []} if it["type"] == "message" else {"arguments": ""}
            events.append(("output_item.added", at | {"item": it | empty | {"status": "in_progress"}}))
            pieces = [{"delta": piece} for piece in turn.pieces(said_by(it))]
            if it["type"] == "message":
                inside |= {"content_index": 0}
                events.append(("content_part.added", inside | {"part": part("")}))
                events += [("output_text.delta", inside | piece | {"logprobs": []}) for piece in pieces]
                events.append(("output_text.done", inside | {"text": turn.text, "logprobs": []}))
                events.append(("content_part.done", inside | {"part": part(turn.text)}))
            elif it["type"] == "function_call":
                events += [("function_call_arguments.delta", inside | piece) for piece in pieces]
                done = {"name": it["name"], "arguments": it["arguments"]}
                events.append(("function_call_arguments.done", inside | done))
            events.append(("output_item.done", at | {"item": it}))
        events.append(("completed", {"response": whole}))
        return [{"type": f"response.{kind}", **fields} for kind, fields in events]

    def frames(self, events: list[Json]) -> list[bytes]:
        return super().frames([it | {"sequence_number": n} for n, it in enumerate(events)])

    def error(self, message: str) -> Json:
        return {"error": {"message": message, "type": "scripted_error", "param": None, "code": None}}

    def error_event(self, message: str) -> Json:
        failed = {"status": "failed", "error": {"code": "server_error", "message": message}}
        return {"type": "response.failed", "response": self.whole(Turn()) | failed}

    def text_in(self, event: Json) -> str:
        return str(event["delta"]) if event["type"] == "response.output_text.delta" else ""

    def fold(self, events: list[Json]) -> Json:
        kinds = [it["type"] for it in events]
        if not kinds or kinds[-1] not in ENDS:
            raise Failure(f"the stream has no end: {events[-1:]}")
        whole: Json = events[-1]["response"]
        if kinds[-1] == "response.failed":
            return whole
        assert [it["sequence_number"] for it in events] == list(range(len(events)))
        assert [it for it in kinds if it in ("response.created", *ENDS)] == ["response.created", kinds[-1]]
        deltas: list[str] = []
        done: list[Json] = []
        for event in events:
            if event["type"] == "response.output_item.added":
                assert event["output_index"] == len(deltas), event
                deltas.append(said_by(event["item"]))
            elif event["type"] in ("response.output_text.delta", "response.function_call_arguments.delta"):
                deltas[event["output_index"]] += event["delta"]
            elif event["type"] == "response.output_item.done":
                assert event["output_index"] == len(done), event
                done.append(event["item"])
        assert deltas == [said_by(it) for it in done], "the deltas and the items differ"
        assert done == whole["output"], "the items and the last event differ"
        return whole

    def read(self, whole: Json) -> Reply:
        if whole["status"] in ("failed", "in_progress"):
            raise Failure(f"{whole['status']}: {whole.get('error')}")
        text, calls, history = "", [], []
        for it in whole["output"]:
            if it["type"] == "message":
                text += text_of(it["content"])
                history.append({"role": "assistant", "content": text_of(it["content"])})
            elif it["type"] == "function_call":
                calls.append(Call(it["call_id"], it["name"], it["arguments"]))
                history.append(item(calls[-1]))
            else:
                history.append(it)
        usage = whole.get("usage")
        tokens = (usage["input_tokens"], usage["output_tokens"]) if usage else None
        return Reply(text, calls, whole["status"], tokens, history)


RESPONSES = Responses()
