"""Sends one HTTP request to one of the guard's listeners, on a connection of its own.

So a client holds nothing that must be closed, can be used from any thread, event loop or forked process,
and never sends a call on a connection that has gone stale. A caller that gives up closes its connection,
which tells the guard not to run a call that it is holding for an approver.
"""

from __future__ import annotations

import asyncio
import http.client
import io
import re
import socket
import ssl
from collections.abc import Mapping
from contextlib import suppress
from typing import cast
from urllib.parse import SplitResult, urlsplit

from ._flow import Flow, Step

DEFAULT_TIMEOUT = 120.0
_CONNECT_TIMEOUT = 10.0


class Listener:
    """Where one of the guard's listeners is, and how to reach it."""

    def __init__(self, url: str, tls: ssl.SSLContext | None, timeout: float) -> None:
        self._parts = _split_url(url)
        is_https = self._parts.scheme == "https"
        if tls is not None and not is_https:
            raise ValueError("`tls` was given, but the guard's URL is not https")
        if not 0 < timeout < float("inf"):
            raise ValueError("timeout must be a positive number of seconds")
        self.url = self._parts.geturl()
        self.timeout = timeout
        self._host = self._parts.hostname
        self._port = self._parts.port or (443 if is_https else 80)
        self._tls = (tls or ssl.create_default_context()) if is_https else None

    def exchange(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes, timeout: float
    ) -> Flow[tuple[int, bytes]]:
        """Returns the response's status and body. Raises OSError or HTTPException if there is none."""
        lines = [
            f"{method} {self._parts.path}{target} HTTP/1.1",
            f"Host: {self._parts.netloc}",
            f"Content-Length: {len(body)}",
            "Connection: close",
        ]
        for name, value in headers.items():
            if not (value.isascii() and value.isprintable()):
                raise ValueError(f"the header {name} must be one line of ASCII")
            lines.append(f"{name}: {value}")
        request = "\r\n".join(lines).encode() + b"\r\n\r\n" + body
        received = yield Step(
            lambda: self._send(request, timeout), lambda: self._send_async(request, timeout)
        )
        with http.client.HTTPResponse(cast(socket.socket, _ReceivedBytes(received))) as response:
            response.begin()
            return response.status, response.read()

    def _send(self, request: bytes, timeout: float) -> bytes:
        connection = socket.create_connection((self._host, self._port), min(timeout, _CONNECT_TIMEOUT))
        if self._tls is not None:
            connection = self._tls.wrap_socket(connection, server_hostname=self._host)
        with connection, connection.makefile("rb") as reader:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            connection.settimeout(timeout)
            connection.sendall(request)
            return reader.read()

    async def _send_async(self, request: bytes, timeout: float) -> bytes:
        async with asyncio.timeout(min(timeout, _CONNECT_TIMEOUT)):
            reader, writer = await asyncio.open_connection(self._host, self._port, ssl=self._tls)
        try:
            async with asyncio.timeout(timeout):
                writer.write(request)
                return await reader.read()
        finally:
            writer.transport.abort()


class _ReceivedBytes(io.BytesIO):
    """Stands in for the socket from which `http.client` parses a response."""

    def makefile(self, mode: str) -> io.BytesIO:
        return self


def _split_url(url: str) -> SplitResult:
    with suppress(ValueError):
        parts = urlsplit(url.rstrip("/"))
        is_plain = re.fullmatch(r"[!-~]+", url) and not re.search(r"[@?#]", url)
        if is_plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    # The URL is not repeated, as it may hold a password or be a token in the wrong place.
    raise ValueError("a guard's URL must be http or https, with no credentials, query or fragment")
