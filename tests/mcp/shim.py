"""Forwards bytes on loopback, and adds a bearer token for a client that cannot send one."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

END_OF_REQUEST_LINE = b" HTTP/1.1\r\n"


@contextmanager
def with_token(url: str, token: str) -> Iterator[str]:
    """Gives a URL that stands for `url`."""
    target = urlsplit(url)

    class Forward(BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection(("127.0.0.1", target.port)) as guard:
                replies = threading.Thread(target=copy, args=(guard, self.request, ""), daemon=True)
                replies.start()
                copy(self.request, guard, f"Authorization: Bearer {token}\r\n")
                replies.join()

    with ThreadingTCPServer(("127.0.0.1", 0), Forward) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}{target.path}"
        finally:
            server.shutdown()


def copy(source: socket.socket, sink: socket.socket, header: str) -> None:
    """A request's head is written at once, so its first line is never split between reads."""
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while chunk := source.recv(65536):
            sink.sendall(chunk.replace(END_OF_REQUEST_LINE, END_OF_REQUEST_LINE + header.encode()))
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
