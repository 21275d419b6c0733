"""The clients of the isolation benchmark. A request's bytes are built once, so that a client costs little."""

import http.client
import itertools
import multiprocessing
import os
import socket
import struct
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from multiprocessing.synchronize import Barrier
from urllib.parse import urlsplit

from isolation_cases import COUNTER

NO_ANSWER, HUNG_UP = "no answer", "hung up"
#: How many connections each hostile task keeps busy.
HOSTILE_CONNECTIONS = 4
#: A health check that takes longer has failed. This is the default of a Kubernetes probe.
PROBE_TIMEOUT = 1.0
#: How much of an answer is kept, which is enough for any refusal.
KEPT_BYTES = 1 << 16

_numbers = itertools.count()


@dataclass(frozen=True)
class Answer:
    status: str
    start_of_body: bytes = b""


def request(line: str, headers: dict[str, str], body: bytes = b"") -> bytes:
    fields = {"Host": "localhost", "Content-Type": "application/json", "Content-Length": len(body), **headers}
    head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"{line} HTTP/1.1\r\n{head}\r\n".encode() + body


class Client:
    """Sends one request again and again, on a connection that it opens whenever it has none."""

    def __init__(self, url: str, message: bytes, timeout: float = 60) -> None:
        self.address, self.timeout = ("127.0.0.1", urlsplit(url).port), timeout
        self.message, self.counter_at = bytearray(message), message.find(COUNTER.encode())
        self.connection: socket.socket | None = None

    def send(self, hang_up: bool = False) -> Answer:
        if self.counter_at >= 0:
            self.message[self.counter_at : self.counter_at + len(COUNTER)] = b"%012d" % next(_numbers)
        try:
            if self.connection is None:
                self.connection = socket.create_connection(self.address, self.timeout)
                self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                # Closing then resets the connection, so that thousands of them do not use up the ports.
                self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            try:
                self.connection.sendall(self.message)
            except ConnectionError:
                # The guard may refuse a request before it has read the body.
                hang_up = False
            if hang_up:
                time.sleep(0.005)
                self.close()
                return Answer(HUNG_UP)
            return self.receive(self.connection)
        except (OSError, http.client.HTTPException):
            self.close()
            return Answer(NO_ANSWER)

    def receive(self, connection: socket.socket) -> Answer:
        with http.client.HTTPResponse(connection) as response:
            response.begin()
            start = response.read(KEPT_BYTES)
            while response.read(1 << 20):
                pass
        if response.will_close:
            self.close()
        return Answer(str(response.status), start)

    def close(self) -> None:
        if self.connection is not None:
            self.connection.close()
        self.connection = None


@contextmanager
def processes(count: int, niceness: int) -> Iterator[ProcessPoolExecutor]:
    """Gives a pool whose processes have all started, so that none of them is late for its work."""
    context = multiprocessing.get_context("spawn")
    started = context.Barrier(count + 1)
    with ProcessPoolExecutor(count, context, join_pool, (started, niceness)) as pool:
        # A pool starts a process only when it has work for it.
        for _ in range(count):
            pool.submit(os.getpid)
        started.wait(60)
        yield pool


def join_pool(started: Barrier, niceness: int) -> None:
    started.wait(60)
    os.nice(niceness)


def sleep_until(moment: float) -> None:
    time.sleep(max(0, moment - time.monotonic()))


def without_pause(urls: Sequence[str], message: bytes, hang_up: bool, end: float) -> Counter[str]:
    """Sends a hostile task's call until `end`, and counts the answers by status."""

    def keep_sending(url: str) -> list[str]:
        with closing(Client(url, message, timeout=10)) as client:
            statuses = []
            while time.monotonic() < end:
                statuses.append(client.send(hang_up).status)
            return statuses

    with ThreadPoolExecutor(HOSTILE_CONNECTIONS) as threads:
        targets = itertools.islice(itertools.cycle(urls), HOSTILE_CONNECTIONS)
        return Counter(itertools.chain.from_iterable(threads.map(keep_sending, targets)))


def at_fixed_rate(
    targets: Sequence[tuple[str, bytes]], rate: int, start: float, end: float, timeout: float
) -> list[tuple[str, float]]:
    """Sends each target's request in turn, and gives the status and the seconds of each.

    A request that a slow answer holds back is timed from when it was due, so that a stall counts for every
    request that it delays. Those that are still not sent `timeout` seconds after `end` get no answer.
    """
    with ExitStack() as stack:
        clients = [stack.enter_context(closing(Client(url, message, timeout))) for url, message in targets]
        answers = []
        for n in range(round((end - start) * rate)):
            began = start + n / rate
            if time.monotonic() < began:
                sleep_until(began)
                began = time.monotonic()
            is_too_late = time.monotonic() > end + timeout
            status = NO_ANSWER if is_too_late else clients[n % len(clients)].send().status
            answers.append((status, time.monotonic() - began))
        return answers
