"""A model that makes a fixed list of calls, in the wire format of each of the three coding agents."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]
LAST_WORDS = "I have finished."


@dataclass(frozen=True)
class Call:
    name: str
    #: This is text for a tool that takes no JSON, such as Codex's `apply_patch`.
    arguments: Json | str


@dataclass
class Server:
    """Keeps what it receives. Each request that lists tools gets the script's next call, and then text."""

    script: list[Call] = field(default_factory=list)
    received: list[str] = field(default_factory=list)
    url: str = ""

    def answer(self, path: str, body: str) -> list[Json] | None:
        self.received.append(f"{path}\n{body}")
        for ending, events in (
            ("/v1/messages", messages),
            ("/v1/responses", responses),
            (":streamGenerateContent", gemini),
        ):
            if path.partition("?")[0].endswith(ending):
                is_turn = self.script and json.loads(body).get("tools")
                return events(self.script.pop(0) if is_turn else None, f"call_{len(self.received)}")
        return None

    def declared_tools(self) -> set[str]:
        bodies = (json.loads(it.partition("\n")[2] or "{}") for it in self.received)
        tools = (tool for body in bodies for tool in body.get("tools", []))
        return {
            it["name"] for tool in tools for it in tool.get("functionDeclarations", [tool]) if "name" in it
        }


def messages(call: Call | None, call_id: str) -> list[Json]:
    block: Json = {"type": "text", "text": ""}
    delta: Json = {"type": "text_delta", "text": LAST_WORDS}
    if call:
        block = {"type": "tool_use", "id": f"toolu_{call_id}", "name": call.name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
    usage = {"input_tokens": 1, "output_tokens": 1}
    start = {"id": f"msg_{call_id}", "type": "message", "role": "assistant", "model": "scripted"}
    return [
        {"type": "message_start", "message": {**start, "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use" if call else "end_turn"},
            "usage": usage,
        },
        {"type": "message_stop"},
    ]


def responses(call: Call | None, call_id: str) -> list[Json]:
    item: Json = {"type": "message", "role": "assistant"}
    item["content"] = [{"type": "output_text", "text": LAST_WORDS}]
    if call and isinstance(call.arguments, str):
        item = {"type": "custom_tool_call", "call_id": call_id, "name": call.name, "input": call.arguments}
    elif call:
        item = {"type": "function_call", "call_id": call_id, "name": call.name}
        item["arguments"] = json.dumps(call.arguments)
    response = {"id": f"resp_{call_id}"}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response},
    ]


def gemini(call: Call | None, _: str) -> list[Json]:
    part = {"functionCall": {"name": call.name, "args": call.arguments}} if call else {"text": LAST_WORDS}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


@contextmanager
def serving(script: list[Call]) -> Iterator[Server]:
    """Runs a server on a free loopback port."""
    server = Server(list(script))

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            events = server.answer(self.path, body)
            self.send_response(404 if events is None else 200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for event in events or []:
                name = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

        do_GET = do_POST

        def log_message(self, format: str, *args: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        server.url = f"http://127.0.0.1:{listener.server_port}"
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            listener.shutdown()
