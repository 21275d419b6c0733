"""docs/openapi.yaml, and a client that holds every reply to it."""

import json
from pathlib import Path
from typing import Any

import harness
import httpx
import yaml
from deployed import ROOT, WEB, Json
from jsonschema import Draft202012Validator

FILE = ROOT / "docs/openapi.yaml"
DOCUMENT = yaml.safe_load(FILE.read_text())
OPERATIONS = {
    operation["operationId"]: (method.upper(), path, operation)
    for path, item in DOCUMENT["paths"].items()
    for method, operation in item.items()
    if method in ("get", "post", "put", "patch", "delete")
}
METHODS = ["GET", "DELETE", "POST", "PUT", "PATCH"]


def validate(value: object, schema: Json) -> None:
    whole = {**schema, "components": DOCUMENT["components"]}
    Draft202012Validator(whole, format_checker=Draft202012Validator.FORMAT_CHECKER).validate(value)


def resolved(item: Json) -> Json:
    if "$ref" not in item:
        return item
    _, components, kind, name = item["$ref"].split("/")
    return DOCUMENT[components][kind][name]


def write_policy(folder: Path, shop: str, closed: str, **limits: object) -> Path:
    """Each method has a route that works, one that asks a person, one that hangs up and one that is down."""
    routes = {"fine": "shop", "asks": "shop", "silent": "shop", "down": "closed"}
    tools = {
        f"{method}_{route}".lower(): {"upstream": upstream, "request": f"{method} /{route}"}
        for method in METHODS
        for route, upstream in routes.items()
    }
    tools |= {"broken": {"upstream": "shop", "request": "POST /broken"}, "local": {}, "refund": {}}
    allow = {name: {"args": "any"} | ({"approve": True} if "asks" in name else {}) for name in tools}
    allow["refund"] = {"args": "any", "approve": {"by": "supervisor"}}
    policy = {
        "version": 1,
        "upstreams": {"shop": {"http": shop}, "closed": {"http": closed}, "model": {"openai": shop}},
        "tools": tools | {"get_order": {}},
        "tasks": {
            "work": {"allow": allow, "delegates": ["strict"], "max_blocked": "none"},
            "strict": {"allow": {}, "max_blocked": 1, "handoff": "Ask a person."},
            # For the document's own examples.
            "refund": {"params": {"order": {"type": "string"}}, "allow": {"get_order": {"args": "any"}}},
        },
        "limits": limits,
    }
    path = folder / "policy.yaml"
    path.write_text(json.dumps(policy))
    return path


class Client:
    def __init__(self, guard: harness.Guard) -> None:
        self.guard = guard
        self.seen: set[tuple[str, str]] = set()
        self.headers = httpx.Headers()

    def send(
        self,
        name: str,
        body: object = None,
        token: str | None = None,
        headers: Json | None = None,
        **where: str,
    ) -> tuple[int, Any]:
        """`body` is JSON, unless it is bytes. `where` fills in the path, and may have a `query`."""
        method, path, operation = OPERATIONS[name]
        base = self.guard.agent_url if "servers" in DOCUMENT["paths"][path] else self.guard.control_url
        sent = {
            "Authorization": f"Bearer {token or self.guard.control_token}",
            "Content-Type": "application/json",
            **(headers or {}),
        }
        content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        url = base + path.format(**where) + where.get("query", "")
        with WEB.stream(method, url, headers=sent, content=content) as reply:
            status = str(reply.status_code) if str(reply.status_code) in operation["responses"] else "default"
            assert status in operation["responses"], f"{name} gave {reply.status_code}: {reply.read()}"
            value = self.checked(reply, resolved(operation["responses"][status]))
        if reply.is_success and isinstance(body, dict):
            validate(body, resolved(operation["requestBody"])["content"]["application/json"]["schema"])
        self.seen.add((name, status))
        self.headers = reply.headers
        return reply.status_code, value

    def expect(self, status: int, name: str, *args: Any, **more: Any) -> Any:
        got, value = self.send(name, *args, **more)
        assert got == status, f"{name}: {value}"
        return value

    def open(self, kind: str = "work") -> tuple[str, str]:
        task = self.expect(201, "openTask", {"kind": kind, "prompt": "Do it."})
        return task["id"], task["token"]

    @staticmethod
    def checked(reply: httpx.Response, described: Json) -> Any:
        for name, header in described.get("headers", {}).items():
            validate(reply.headers[name], header["schema"])
        if "content" not in described:
            assert reply.read() == b""
            return None
        kind = reply.headers["Content-Type"].partition(";")[0]
        media = described["content"]["*/*" if "*/*" in described["content"] else kind]
        if kind == "text/event-stream":
            return None
        value = json.loads(reply.read()) if kind == "application/json" else reply.read().decode()
        validate(value, media.get("schema", {}))
        return value
