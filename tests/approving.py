"""A guard whose `send` needs a person, and the tool behind it."""

import json
import threading
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import harness

Json = dict[str, Any]


@dataclass(frozen=True)
class Tool:
    """It keeps what is posted to it. A GET gives an empty page, which stands for another site."""

    url: str
    received: list[Json]

    def policy(self, folder: Path, **more: object) -> Path:
        allow = {"send": {"args": "any", "approve": True}, "note": {"args": "any"}}
        policy = {
            "version": 1,
            "upstreams": {"mail": {"http": self.url}},
            "tools": {name: {"upstream": "mail", "request": f"POST /{name}"} for name in [*allow, "wipe"]},
            "tasks": {"mail": {"allow": allow, "max_blocked": "none"}},
            **more,
        }
        path = folder / "policy.yaml"
        path.write_text(json.dumps(policy))
        return path


@contextmanager
def tool_server() -> Iterator[Tool]:
    received: list[Json] = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.answer("application/json", b'{"sent": true}')

        def do_GET(self) -> None:
            self.answer("text/html", b"<!DOCTYPE html><body>")

        def answer(self, kind: str, body: bytes) -> None:
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield Tool(f"http://127.0.0.1:{server.server_port}", received)
        finally:
            server.shutdown()


class Task:
    def __init__(self, guard: harness.Guard, prompt: str = "Send Ada the minutes.") -> None:
        opened = guard.control("/v1/tasks", {"kind": "mail", "prompt": prompt})
        self.id: str = opened["id"]
        self.token: str = opened["token"]
        self.url = f"{guard.agent_url}/v1/propose"

    def call(self, action: str, value: Json) -> Any:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        request = urllib.request.Request(
            self.url, json.dumps({"action": action, "value": value}).encode(), headers
        )
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as it:
                return json.load(it)
        except urllib.error.HTTPError as refusal:
            return json.load(refusal)
