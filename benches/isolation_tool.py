"""The tool server of the isolation benchmark. Its arguments are a port, a folder of results and a niceness.

`/results/NAME` answers with the file NAME, `/slow` answers after two seconds, and any other path at once.
"""

import os
import socketserver
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import delay


@cache
def response(path: str) -> bytes:
    name = path.partition("/results/")[2]
    body = (Path(sys.argv[2]) / name).read_bytes() if name else b'{"ok":true}'
    return b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b" % (
        len(body),
        body,
    )


class Handler(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):
            for first_line, _ in delay.requests(self.rfile):
                path = first_line.split()[1].decode()
                if path == "/slow":
                    time.sleep(2)
                self.connection.sendall(response(path))


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024


if __name__ == "__main__":
    server = Server(("127.0.0.1", int(sys.argv[1])), Handler)
    os.nice(int(sys.argv[3]))
    server.serve_forever()
