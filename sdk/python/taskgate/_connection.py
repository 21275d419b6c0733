"""Sends one HTTP request to one of the guard's listeners, on a connection of its own.

So a client holds nothing that must be closed, can be used from any thread, event loop or forked process,
and never sends a call on a connection that has gone stale. A caller that gives up closes its connection,
which tells the guard not to run a call that it is holding for an approver.
"""

from __future__ import annotations

import re
import ssl
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import SplitResult, urlsplit

import httpx

from ._flow import Flow, Step

DEFAULT_TIMEOUT = 120.0
_CONNECT_TIMEOUT = 10.0
# httpx would otherwise load the system's certificates for every plain request.
_NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class Listener:
    """Where one of the guard's listeners is, and how to reach it."""

    def __init__(self, url: str, tls: ssl.SSLContext | None, timeout: float) -> None:
        parts = _split_url(url)
        is_https = parts.scheme == "https"
        if tls is not None and not is_https:
            raise ValueError("`tls` was given, but the guard's URL is not https")
        if not 0 < timeout < float("inf"):
            raise ValueError("timeout must be a positive number of seconds")
        self.url = parts.geturl()
        self.timeout = timeout
        self._tls = (tls or ssl.create_default_context()) if is_https else _NO_CERTIFICATES

    def exchange(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes, timeout: float
    ) -> Flow[tuple[int, bytes]]:
        """Returns the response's status and body. Raises OSError or httpx.HTTPError if there is none."""
        for name, value in headers.items():
            # This is checked here, because httpx's own complaint would quote the value.
            if not (value.isascii() and value.isprintable()):
                raise ValueError(f"the header {name} must be one line of ASCII")
        timeouts = httpx.Timeout(timeout, connect=min(timeout, _CONNECT_TIMEOUT)).as_dict()
        request = httpx.Request(
            method, self.url + target, headers=headers, content=body, extensions={"timeout": timeouts}
        )

        def send() -> httpx.Response:
            with httpx.Client(verify=self._tls, trust_env=False) as client:
                return client.send(request)

        async def send_async() -> httpx.Response:
            async with httpx.AsyncClient(verify=self._tls, trust_env=False) as client:
                return await client.send(request)

        response = yield Step(send, send_async)
        return response.status_code, response.content


def _split_url(url: str) -> SplitResult:
    with suppress(ValueError):
        parts = urlsplit(url.rstrip("/"))
        is_plain = re.fullmatch(r"[!-~]+", url) and not re.search(r"[@?#]", url)
        if is_plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    # The URL is not repeated, as it may hold a password or be a token in the wrong place.
    raise ValueError("a guard's URL must be http or https, with no credentials, query or fragment")
