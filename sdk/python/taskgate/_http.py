"""Sends one request to one of the guard's listeners.

Each request has its own connection. So a client holds nothing that must be closed, can be used from any
thread, event loop or forked process, and never sends a call on a connection that has gone stale.
"""

from __future__ import annotations

import ipaddress
import json
import re
import ssl
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

import httpx

from ._errors import GuardUnavailable, TaskgateError
from ._flow import Flow, Step
from ._records import Json

DEFAULT_TIMEOUT = 120.0
_CONNECT_TIMEOUT = 10.0
# httpx would otherwise load the system's certificates for every plain request.
_NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class Listener:
    """Where one of the guard's listeners is, and how to reach it."""

    def __init__(self, address: str, tls: ssl.SSLContext | None, timeout: float) -> None:
        try:
            url = httpx.URL(address if "://" in address else f"{'https' if tls else 'http'}://{address}")
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query or url.fragment:
            # The address is not repeated, as it may hold a password or be a token in the wrong place.
            raise ValueError("a guard's address is HOST:PORT, or an HTTP(S) URL with no user or query")
        if not 0 < timeout < float("inf"):
            raise ValueError("timeout must be a positive number of seconds")
        self.url = str(url).rstrip("/")
        self.timeout = timeout
        self._use_proxy = not _is_local(url.host)
        self._tls = tls or (ssl.create_default_context() if url.scheme == "https" else _NO_CERTIFICATES)

    def exchange(self, request: httpx.Request) -> Step:
        options: Json = {"verify": self._tls, "trust_env": self._use_proxy}

        def blocking() -> httpx.Response:
            with httpx.Client(**options) as client:
                return client.send(request)

        async def awaitable() -> httpx.Response:
            async with httpx.AsyncClient(**options) as client:
                return await client.send(request)

        return Step(blocking, awaitable)


@dataclass(frozen=True)
class Client:
    """A listener, together with the token for it."""

    listener: Listener
    token: str = field(repr=False)

    def __post_init__(self) -> None:
        # Checked here, because an HTTP library's own complaint would quote the header.
        if not re.fullmatch(r"[!-~]([ -~]*[!-~])?", self.token):
            raise ValueError("a token must be one line of ASCII, with no space around it")

    def request(
        self,
        method: str,
        route: str,
        *,
        id: str = "",
        query: Mapping[str, Any] | None = None,
        body: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        held_for: float = 0,
    ) -> Flow[Json]:
        """Returns the response's body, or raises if that is an error. Fields that are None are not sent."""
        if "{id}" in route and not id.strip("."):
            raise ValueError(f"{id!r} is not an id")
        timeout = self.listener.timeout
        request = httpx.Request(
            method,
            self.listener.url + route.format(id=quote(id, safe="")),
            params=_given(query or {}),
            content=None if body is None else json.dumps(_given(body), allow_nan=False),
            headers={
                "Authorization": f"Bearer {self.token}",
                **({} if body is None else {"Content-Type": "application/json"}),
                **_trace_headers(),
                **(headers or {}),
            },
            extensions={
                "timeout": httpx.Timeout(timeout + held_for, connect=min(timeout, _CONNECT_TIMEOUT)).as_dict()
            },
        )
        try:
            response = yield self.listener.exchange(request)
        except (httpx.HTTPError, OSError) as error:
            problem = f"{type(error).__name__}: {error}".replace(self.token, "…").rstrip(": ")
        else:
            return self._read(response)
        # Raised out here, so that it is not chained to an exception which holds the request's headers.
        raise GuardUnavailable(
            f"no answer from the guard at {self.listener.url} ({problem})", code="unreachable"
        )

    def _read(self, response: httpx.Response) -> Json:
        try:
            body = response.json()
        except (ValueError, RecursionError):
            body = None
        if isinstance(body, dict):
            if isinstance(body.get("error"), str) and "message" in body:
                kind = GuardUnavailable if response.status_code >= 500 else TaskgateError
                raise kind(body["message"], code=body["error"])
            if response.is_success or body.get("outcome") in ("blocked", "failed", "unknown"):
                return body
        raise self.bad_response(f"status {response.status_code}")

    def bad_response(self, detail: str) -> GuardUnavailable:
        message = f"the response from {self.listener.url} is not a guard's ({detail})"
        return GuardUnavailable(message, code="bad_response")


def _given(fields: Mapping[str, Any]) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _is_local(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".") == "localhost"
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def _trace_headers() -> dict[str, str]:
    # No span can be current unless the application has imported OpenTelemetry itself.
    if "opentelemetry.trace" not in sys.modules:
        return {}
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    headers: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(headers)
    return headers
