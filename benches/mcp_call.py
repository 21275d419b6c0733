"""Times one MCP tools/call made directly, through taskgate and through FastMCP's proxy, in turns.

Needs Linux and the `fastmcp` package. One keep-alive connection makes one call at a time to a server
that does nothing, so a proxy's time less the direct time is the delay that it adds.
"""

import json
import socket
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import delay
import harness

Json = dict[str, Any]

MODERN, LEGACY = "2026-07-28", "2025-11-25"
META = {"io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": {}}
CALL = {"name": "refund", "arguments": {"order": "A-100245", "amount": 40}}
TASK = {"kind": "support", "params": {"order": "A-100245"}}
FASTMCP = """
import sys
from fastmcp.server import create_proxy
proxy = create_proxy(sys.argv[1])
proxy.run("http", host="127.0.0.1", port=int(sys.argv[2]), show_banner=False, log_level="error")
"""


class Client:
    """As little of HTTP and MCP as will do, so that the client's own time hides nothing."""

    def __init__(self, url: str, revision: str, token: str) -> None:
        target = urlsplit(url)
        self.socket = socket.create_connection(("127.0.0.1", target.port), timeout=30)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.replies = self.socket.makefile("rb")
        self.head = (
            f"POST {target.path} HTTP/1.1\r\nHost: {target.netloc}\r\nAuthorization: Bearer {token}\r\n"
        )
        self.head += "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
        self.head += f"MCP-Protocol-Version: {revision}\r\n"
        self.params, self.last_id = CALL, 0
        if revision == MODERN:
            self.head += f"Mcp-Method: tools/call\r\nMcp-Name: {CALL['name']}\r\n"
            self.params = CALL | {"_meta": META}
            return
        hello = {
            "protocolVersion": revision,
            "capabilities": {},
            "clientInfo": {"name": "bench", "version": "1"},
        }
        headers, _ = self.exchange(self.request({"id": 0, "method": "initialize", "params": hello}))
        if session := headers.get(b"mcp-session-id"):
            self.head += f"Mcp-Session-Id: {session.decode()}\r\n"
        self.exchange(self.request({"method": "notifications/initialized"}))

    def request(self, message: Json) -> bytes:
        body = json.dumps({"jsonrpc": "2.0", **message})
        return f"{self.head}Content-Length: {len(body)}\r\n\r\n{body}".encode()

    def exchange(self, request: bytes) -> tuple[dict[bytes, bytes], bytes]:
        self.socket.sendall(request)
        headers = {}
        while line := self.replies.readline().strip():
            name, _, value = line.partition(b": ")
            headers[name.lower()] = value
        if b"transfer-encoding" not in headers:
            return headers, self.replies.read(int(headers[b"content-length"]))
        body = b""
        while size := int(self.replies.readline(), 16):
            body += self.replies.read(size + 2)[:-2]
        self.replies.readline()
        return headers, body

    def time_call(self) -> float:
        """Microseconds."""
        self.last_id += 1
        request = self.request({"id": self.last_id, "method": "tools/call", "params": self.params})
        start = time.perf_counter()
        _, body = self.exchange(request)
        elapsed = time.perf_counter() - start
        if b"refund R-1 accepted" not in body:
            sys.exit(f"a call did not reach the tool: {body!r}")
        return elapsed * 1e6


def compare(urls: dict[str, str], revision: str, token: str, rounds: int, calls: int) -> None:
    times: dict[str, list[float]] = {name: [] for name in urls}
    for _ in range(rounds):
        for name, url in urls.items():
            client = Client(url, revision, token)
            with client.socket, client.replies:
                warm_up = calls // 10 + 1
                times[name] += [client.time_call() for _ in range(warm_up + calls)][warm_up:]
    p50, p99 = delay.p50_and_p99(times)
    added = {name: it - p50["direct"] for name, it in p50.items()}
    print(f"{revision:12}{'p50 µs':>10}{'p99 µs':>10}{'added p50 µs':>14}{'over FastMCP':>14}")
    for name in urls:
        ratio = added[name] / added["FastMCP"]
        print(f"{name:12}{p50[name]:10.0f}{p99[name]:10.0f}{added[name]:14.0f}{ratio:14.3f}")


def main() -> None:
    options = delay.options(__doc__)
    binary = options.binary or harness.release_binary()

    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:

        def start(what: str, *args: str) -> str:
            port = harness.free_port()
            env = {"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_LOG_LEVEL": "ERROR"}
            stack.enter_context(harness.running([sys.executable, *args, str(port)], env))
            harness.wait_for(lambda: harness.is_listening(port), what)
            return f"http://127.0.0.1:{port}/mcp"

        direct = start("the tool server", str(harness.BENCHES / "mcp_server.py"))
        peer = start("FastMCP", "-c", FASTMCP, direct)
        # A copy, since the guard keeps its lock file beside the policy.
        policy = Path(name, "policy.yaml")
        policy.write_bytes((harness.BENCHES / "mcp.yaml").read_bytes())
        guard = stack.enter_context(harness.guard(binary, policy, Path(name, "data"), {"SHOP_URL": direct}))
        task = guard.control("/v1/tasks", TASK)
        urls = {"direct": direct, "taskgate": f"{guard.agent_url}/mcp", "FastMCP": peer}
        for revision in (MODERN, LEGACY):
            compare(urls, revision, task["token"], options.rounds, options.calls)
        print("the guard's count of calls:", guard.control(f"/v1/tasks/{task['id']}")["calls"])


if __name__ == "__main__":
    main()
