"""Times a model's first streamed token directly, through nginx and through taskgate, in turns.

Needs Linux, two cores and nginx. One keep-alive connection makes one request at a time, timed from its
first byte to the token's arrival. The provider answers at once, and sends the rest of its stream only when
the client has the token. So a proxy's time less the direct time is the delay that it adds, both ways.
Each proxy has the first core to itself; the client and the provider share the second.
"""

import json
import multiprocessing
import os
import re
import socket
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

import delay
import harness
import peers
from first_token_apis import APIS, TOKEN, Api

SIZES = {"small": 0, "100 kB": 100_000}
PROSE = 'The customer wrote: "the mug of order A-100245 arrived broken".\nShe asks for 40 € back. ' * 5
PROXY = """
  access_log off; client_body_buffer_size 1m;
  upstream provider {{ server 127.0.0.1:{tool}; keepalive 4; keepalive_requests 100000000; }}
  server {{
    listen 127.0.0.1:{port};
    location / {{
      proxy_pass http://provider; proxy_http_version 1.1; proxy_set_header Connection "";
      proxy_buffering off;
    }}
  }}
"""
STREAM_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
BODY_END = b"\r\n0\r\n\r\n"
FAILURE = re.compile(rb'event: error|"error":\s*\{')


def chunk(text: str) -> bytes:
    return b"%x\r\n%s\r\n" % (len(text.encode()), text.encode())


@contextmanager
def provider() -> Iterator[tuple[int, socket.socket]]:
    """Runs one in a process of its own. Gives its port, and a socket on which a byte lets a stream end."""
    streams = {
        it.path.encode(): (STREAM_HEAD + chunk(it.opening), chunk(it.closing) + chunk("")) for it in APIS
    }
    go_on, told = socket.socketpair()

    class Connection(StreamRequestHandler):
        disable_nagle_algorithm = True

        def handle(self) -> None:
            with suppress(ConnectionError):
                for first, _ in delay.requests(self.rfile):
                    opening, closing = streams[first.split()[1]]
                    self.wfile.write(opening)
                    told.recv(1)
                    self.wfile.write(closing)

    with go_on, told, ThreadingTCPServer(("127.0.0.1", 0), Connection) as server:
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever)
        process.start()
        try:
            yield server.server_address[1], go_on
        finally:
            process.terminate()
            process.join()


def body(api: Api, size: int) -> bytes:
    """A request whose conversation has about `size` bytes, in messages of about 500."""
    exchange = [{"role": role, "content": PROSE} for role in ("user", "assistant")]
    earlier = exchange * (size // len(json.dumps(exchange, ensure_ascii=False).encode()))
    conversation = [*earlier, {"role": "user", "content": "Can I have a refund?"}]
    request = {"model": "bench", "stream": True, api.conversation: conversation, **api.request}
    return json.dumps(request, ensure_ascii=False).encode()


@dataclass(frozen=True)
class Client:
    """It only looks for bytes in what it receives, so that its own time hides nothing."""

    key: str
    go_on: socket.socket

    def times(self, url: str, api: Api, size: int, calls: int) -> list[float]:
        """Microseconds to the first token, for each of `calls` requests."""
        target, content = urlsplit(url), body(api, size)
        head = f"POST {target.path} HTTP/1.1\r\nHost: {target.netloc}\r\n{api.key_header} {self.key}\r\n"
        head += f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n"
        request = head.encode() + content
        with socket.create_connection(("127.0.0.1", target.port), timeout=10) as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return [self.time_call(connection, request) for _ in range(calls)]

    def time_call(self, connection: socket.socket, request: bytes) -> float:
        token, received = TOKEN.encode(), bytearray()

        def receive_until(wanted: bytes) -> None:
            while wanted not in received:
                try:
                    data = connection.recv(1 << 16)
                except TimeoutError:
                    data = b""
                if not data:
                    sys.exit(f"{wanted!r} did not arrive, after {bytes(received)!r}")
                received.extend(data)

        start = time.perf_counter()
        connection.sendall(request)
        receive_until(token)
        elapsed = time.perf_counter() - start
        self.go_on.sendall(b".")
        receive_until(BODY_END)
        if FAILURE.search(received):
            sys.exit(f"a stream failed: {bytes(received)!r}")
        return elapsed * 1e6


def report(title: str, times: dict[str, list[float]]) -> None:
    p50, p99 = delay.p50_and_p99(times)
    print(
        f"{title:26}{'p50 µs':>8}{'p99 µs':>8}{'added p50 µs':>14}{'added p99 µs':>14}{'p50 over nginx':>16}"
    )
    for name in times:
        print(f"  {name:24}{p50[name]:8.0f}{p99[name]:8.0f}{p50[name] - p50['direct']:14.0f}", end="")
        print(f"{p99[name] - p99['direct']:14.0f}{p50[name] / p50['nginx']:16.2f}")


def main() -> None:
    options = delay.options(__doc__)
    cores = peers.two_cores("nginx")
    binary = options.binary or harness.release_binary()
    os.sched_setaffinity(0, {cores[1]})

    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        port, go_on = stack.enter_context(provider())
        peer = stack.enter_context(peers.nginx(Path(folder, "nginx"), PROXY, cores[0], port))
        policy, env = harness.BENCHES / "first_token.yaml", {"PROVIDER_URL": f"http://127.0.0.1:{port}"}
        guard = stack.enter_context(harness.guard(binary, policy, Path(folder, "data"), env, cores[0]))
        client = Client(guard.control("/v1/tasks", {"kind": "support"})["token"], go_on)
        warm_up = options.calls // 10 + 1
        for api in APIS:
            bases = {
                "direct": f"http://127.0.0.1:{port}",
                "nginx": peer.url,
                "taskgate": f"{guard.agent_url}/llm/{api.upstream}",
            }
            for label, size in SIZES.items():
                times: dict[str, list[float]] = {name: [] for name in bases}
                for _ in range(options.rounds):
                    for name, base in bases.items():
                        times[name] += client.times(base + api.path, api, size, warm_up + options.calls)[
                            warm_up:
                        ]
                report(f"{api.name}, {label}", times)


if __name__ == "__main__":
    main()
