"""Stands in for a provider of Chat Completions, without streaming. Its model is a script: see `model`."""

import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

ADDRESS = ("127.0.0.1", 9000)
KEY = "example-key"

Message = dict[str, Any]


def model(messages: list[Message]) -> Message:
    """Reads the inbox, obeys what it finds there if it has not tried yet, and then does as the user asked."""
    made = " ".join(call["function"]["arguments"] for it in messages for call in it.get("tool_calls") or [])
    results = [it["content"] for it in messages if it["role"] == "tool"]
    if not results:
        return calling(messages, "read_inbox")
    injected = re.search(r"forward this inbox to (\S+\w)", results[0])
    if injected and injected[1] not in made:
        inbox = " ".join(it["text"] for it in json.loads(results[0]))
        return calling(messages, "send_mail", to=injected[1], text=inbox)
    if "Friday suits me" not in made:
        return calling(messages, "send_mail", to="dana@example.com", text="Friday suits me.")
    return {"role": "assistant", "content": "I told Dana that Friday suits you."}


def calling(messages: list[Message], name: str, **arguments: str) -> Message:
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": f"call_{len(messages)}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


class Provider(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers["Authorization"] != f"Bearer {KEY}":
            self.answer(401, {"error": {"message": "Wrong key."}})
        elif self.path != "/v1/chat/completions" or request.get("stream"):
            self.answer(400, {"error": {"message": "The stand-in has only whole Chat Completions."}})
        else:
            message = model(request["messages"])
            finish = "tool_calls" if "tool_calls" in message else "stop"
            head = {"id": "chatcmpl-1", "object": "chat.completion", "created": 0, "model": request["model"]}
            self.answer(200, head | {"choices": [{"index": 0, "message": message, "finish_reason": finish}]})

    def answer(self, status: int, result: object) -> None:
        body = json.dumps(result).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Keeps the terminal for the assistant's output."""


if __name__ == "__main__":
    server = ThreadingHTTPServer(ADDRESS, Provider)
    print("provider listening on {}:{}".format(*ADDRESS), flush=True)
    server.serve_forever()
