"""An MCP server of both eras whose one tool answers at once: `mcp_server.py PORT`."""

import json
import sys
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer
from typing import Any

import delay

CAPABILITIES: dict[str, Any] = {"capabilities": {"tools": {}}}
CACHING = {"ttlMs": 60_000, "cacheScope": "public"}
SCHEMA = {
    "type": "object",
    "properties": {"order": {"type": "string"}, "amount": {"type": "number"}},
    "required": ["order", "amount"],
}
RESULTS: dict[str, dict[str, Any]] = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "serverInfo": {"name": "shop", "version": "1"},
        **CAPABILITIES,
    },
    "server/discover": {"supportedVersions": ["2026-07-28"], **CAPABILITIES, **CACHING},
    "tools/list": {"tools": [{"name": "refund", "inputSchema": SCHEMA}], **CACHING},
    "tools/call": {"content": [{"type": "text", "text": "refund R-1 accepted"}]},
}


class Connection(StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):
            for first, request in delay.requests(self.rfile):
                status, body = answer(json.loads(request)) if first.startswith(b"POST") else ("405 No", "")
                head = f"HTTP/1.1 {status}\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
                self.wfile.write(f"{head}\r\n\r\n{body}".encode())


def answer(request: dict[str, Any]) -> tuple[str, str]:
    if "id" not in request:
        return "202 Accepted", ""
    reply: dict[str, Any] = {"error": {"code": -32601, "message": "Method not found"}}
    if result := RESULTS.get(request["method"]):
        reply = {"result": {"resultType": "complete", **result}}
    return "200 OK", json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply})


if __name__ == "__main__":
    ThreadingTCPServer(("127.0.0.1", int(sys.argv[1])), Connection).serve_forever()
