"""One server that stands in for a shop, two model providers, and something that is not a guard."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

CHAT = {
    "id": "c",
    "object": "chat.completion",
    "created": 0,
    "model": "m",
    "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "hello"}}],
}
MESSAGE = {
    "id": "m",
    "type": "message",
    "role": "assistant",
    "model": "m",
    "content": [{"type": "text", "text": "hello"}],
    "stop_reason": "end_turn",
    "usage": {"input_tokens": 1, "output_tokens": 1},
}


@dataclass
class Mock:
    url: str = ""
    #: The path, headers and body of each request.
    received: list[tuple[str, dict[str, str], Any]] = field(default_factory=list)
    #: A status and a body with which to answer every request.
    canned: tuple[int, bytes] | None = None

    def answer(self, path: str) -> tuple[int, bytes]:
        if path == "/ping/slow":
            time.sleep(1.5)
        body = {"/v1/chat/completions": CHAT, "/v1/messages": MESSAGE}.get(path, {"path": path})
        return self.canned or (500 if path == "/ping/broken" else 200, json.dumps(body).encode())


@contextmanager
def mock_server() -> Iterator[Mock]:
    mock = Mock()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {name.lower(): value for name, value in self.headers.items()}
            mock.received.append((self.path, headers, json.loads(sent or "null")))
            status, body = mock.answer(self.path)
            with suppress(OSError):
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        mock.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield mock
        server.shutdown()
