"""Makes requests of the guard's HTTP API, and turns its errors into exceptions."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

import httpx

from ._connection import Listener
from ._errors import GuardUnavailable, TaskgateError
from ._flow import Flow
from ._records import Json


class Client:
    """A listener, together with the token for it."""

    def __init__(self, listener: Listener, token: str) -> None:
        if not (isinstance(token, str) and re.fullmatch(r"[ -~]+", token.strip())):
            raise ValueError("a token must be one line of ASCII, and must not be empty")
        self.listener = listener
        self.token = token.strip()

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
        if "{id}" in route and not (isinstance(id, str) and id.strip(".")):
            raise ValueError("an id must be the string that the guard gave")
        target = route.format(id=quote(id, safe=""))
        if query is not None:
            target += "?" + urlencode(_without_none(query))
        headers = {"Authorization": f"Bearer {self.token}", **_trace_headers(), **(headers or {})}
        content = b""
        if body is not None:
            headers["Content-Type"] = "application/json"
            content = json.dumps(_without_none(body), allow_nan=False).encode()
        timeout = self.listener.timeout + held_for
        try:
            status, content = yield from self.listener.exchange(method, target, headers, content, timeout)
        except (httpx.HTTPError, OSError) as error:
            problem = f"{type(error).__name__}: {error}".replace(self.token, "…").rstrip(": ")
        else:
            return self._read(status, content)
        # Raised out here, so that it is not chained to an exception which may quote the token.
        raise GuardUnavailable(
            f"no answer from the guard at {self.listener.url} ({problem})", code="unreachable"
        )

    def _read(self, status: int, content: bytes) -> Json:
        try:
            body = json.loads(content)
        except (ValueError, RecursionError):
            body = None
        if isinstance(body, dict):
            if isinstance(body.get("error"), str) and "message" in body:
                kind = GuardUnavailable if status >= 500 else TaskgateError
                raise kind(body["message"], code=body["error"])
            if 200 <= status < 300 or body.get("outcome") in ("blocked", "failed", "unknown"):
                return body
        raise self.bad_response(f"status {status}")

    def bad_response(self, detail: str) -> GuardUnavailable:
        message = f"the response from {self.listener.url} is not a guard's ({detail})"
        return GuardUnavailable(message, code="bad_response")


def _without_none(fields: Mapping[str, Any]) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _trace_headers() -> dict[str, str]:
    # No span can be current unless the application has imported OpenTelemetry itself.
    if "opentelemetry.trace" not in sys.modules:
        return {}
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    headers: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(headers)
    return headers
