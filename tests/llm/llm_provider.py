"""A provider on loopback that plays a script, and a relay that keeps what clients were sent."""

import json
import select
import socket
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from socketserver import BaseRequestHandler, ThreadingTCPServer

from llm_wire import Api, Json, Turn, encode

PATIENCE = 30


@dataclass(frozen=True)
class Answer:
    whole: bytes | None = None
    stream: Sequence[bytes | threading.Event] | None = None
    """Each part is one HTTP chunk. At an event, the provider waits until it is set."""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    hang_up: bool = False
    """Closes the connection in place of ending the stream's body."""

    @staticmethod
    def of(api: Api, whole: Json | None = None, events: list[Json] | None = None) -> "Answer":
        return Answer(
            None if whole is None else encode(whole), None if events is None else api.frames(events)
        )

    @staticmethod
    def saying(api: Api, turn: Turn) -> "Answer":
        return Answer.of(api, api.whole(turn), api.events(turn))


@dataclass(frozen=True)
class Request:
    path: str
    headers: list[tuple[str, str]]
    body: Json

    def header(self, name: str) -> list[str]:
        return [value for key, value in self.headers if key.lower() == name]


class Server(ThreadingTCPServer):
    daemon_threads = True

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_address[1]}"

    @contextmanager
    def running(self) -> Iterator[None]:
        with self:
            threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
            try:
                yield
            finally:
                self.shutdown()


class Provider(Server):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Exchange)
        self.reset()

    def reset(self) -> None:
        self.script: deque[Answer | Callable[[Json], Answer]] = deque()
        self.requests: list[Request] = []
        self.complaints: list[str] = []


class Exchange(BaseHTTPRequestHandler):
    server: Provider
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        self.server.requests.append(Request(self.path, self.headers.items(), body))
        answer = self.server.script.popleft() if self.server.script else Answer()
        answer = answer if isinstance(answer, Answer) else answer(body)
        if body.get("stream") and answer.stream is not None:
            self.send_stream(answer, answer.stream)
        elif answer.whole is not None:
            self.send_head(answer, "application/json", {"Content-Length": str(len(answer.whole))})
            self.wfile.write(answer.whole)
        else:
            self.server.complaints.append(f"a request that the script does not foresee: {self.path} {body}")
            self.send_error(418)

    do_GET = do_POST

    def send_head(self, answer: Answer, kind: str, framing: dict[str, str]) -> None:
        self.send_response_only(answer.status)
        for name, value in {"Content-Type": kind, **framing, **answer.headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def send_stream(self, answer: Answer, parts: Sequence[bytes | threading.Event]) -> None:
        self.send_head(answer, "text/event-stream; charset=utf-8", {"Transfer-Encoding": "chunked"})
        for part in parts:
            if isinstance(part, bytes):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))
            elif not part.wait(PATIENCE):
                self.server.complaints.append("the client never got what was sent before the pause")
        if answer.hang_up:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")


class Tap(Server):
    """Relays to a loopback port. `received` has every byte that came back, whatever an SDK made of it."""

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", 0), Relay)
        self.port = port
        self.received = bytearray()


class Relay(BaseRequestHandler):
    server: Tap

    def handle(self) -> None:
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", self.server.port)) as far:
            other = {far: self.request, self.request: far}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                for end in select.select(list(other), [], [])[0]:
                    if not (data := end.recv(1 << 16)):
                        return
                    if end is far:
                        self.server.received += data
                    other[end].sendall(data)
