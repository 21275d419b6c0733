"""Holds the client to docs/openapi.yaml, so that neither can change without the other."""

import dataclasses
import json
import re
from pathlib import Path
from typing import get_args, get_type_hints
from urllib.parse import parse_qsl, urlsplit

import pytest
import yaml
from jsonschema import Draft202012Validator

import taskgate
from taskgate import _adapter, _connection, _http, _records

API = yaml.safe_load((Path(__file__).parents[3] / "docs/openapi.yaml").read_text())
SCHEMAS = API["components"]["schemas"]
OPERATIONS = {
    operation["operationId"]: (method.upper(), path, item.get("parameters", []), operation)
    for path, item in API["paths"].items()
    for method, operation in item.items()
    if isinstance(operation, dict) and "operationId" in operation
}
LEFT_OUT = {
    "for operators": "listTasks reloadPolicy getMetrics getHealth getReadiness",
    "for the console": "getMe getSignIn startSignIn finishSignIn refreshSignIn withdrawApproval",
    "since the client proposes a call again, so that it runs only what it has had checked": "runApproval",
    "for an API's own client": "proxyGet proxyPost proxyPut proxyPatch proxyDelete",
    "for the SDKs that take `task.mcp` and `task.model`": "mcpSend mcpListen mcpEnd askModel",
}
# What any HTTP client sends, and what OpenTelemetry adds.
ORDINARY_HEADERS = {"content-type", "authorization", "traceparent", "tracestate"}


def resolve(node):
    """Follows `$ref`, and keeps what stands beside it."""
    if "$ref" not in node:
        return node
    target = API
    for key in node["$ref"].split("/")[1:]:
        target = target[key]
    target = resolve(target)
    return (
        target | {"properties": target["properties"] | node["properties"]} if "properties" in node else target
    )


def validate(value, schema):
    Draft202012Validator(schema | {"components": API["components"]}).validate(value)


class Watched(dict):
    """A response from which only the fields in its schema may be read."""

    def __init__(self, body, schema):
        super().__init__(body)
        self.schema = resolve(schema)

    def __getitem__(self, key):
        return self.watch(key, super().__getitem__(key))

    def get(self, key, default=None):
        return self.watch(key, super().get(key, default))

    def watch(self, key, value):
        assert key in self.schema["properties"], f"the client reads `{key}`, which the API does not describe"
        schema = resolve(self.schema["properties"][key])
        return Watched(value, schema) if isinstance(value, dict) and "properties" in schema else value


@pytest.fixture
def used(monkeypatch):
    """Checks every exchange, and collects the operations that were used."""
    seen, schemas = set(), {}
    exchange, read = _connection.Listener.exchange, _http.Client._read

    def checked_exchange(listener, method, target, headers, body, timeout):
        status, content = yield from exchange(listener, method, target, headers, body, timeout)
        name, schemas[content] = check_exchange(method, urlsplit(target), headers, body, status, content)
        seen.add(name)
        return status, content

    def checked_read(client, status, content):
        return Watched(read(client, status, content), schemas[content])

    monkeypatch.setattr(_connection.Listener, "exchange", checked_exchange)
    monkeypatch.setattr(_http.Client, "_read", checked_read)
    return seen


def check_exchange(sent_method, url, headers, body, status, content):
    [(name, shared, operation)] = [
        (name, shared, operation)
        for name, (method, path, shared, operation) in OPERATIONS.items()
        if method == sent_method and re.fullmatch(re.sub(r"{\w+}", "[^/]+", path), url.path)
    ]
    parameters = [resolve(it) for it in shared + operation.get("parameters", [])]
    described = {(it["in"], it["name"].lower()): it["schema"] for it in parameters}
    for key, value in parse_qsl(url.query):
        schema = described["query", key]
        validate(json.loads(value) if schema.get("type") in ("number", "integer") else value, schema)
    for key, value in headers.items():
        if key.lower() not in ORDINARY_HEADERS:
            validate(value, described["header", key.lower()])
    if body:
        validate(json.loads(body), operation["requestBody"]["content"]["application/json"]["schema"])
    else:
        assert not operation.get("requestBody", {}).get("required")
    schema = resolve(operation["responses"][str(status)])["content"]["application/json"]["schema"]
    if name == "getApproval":
        # The agent listener sends only these fields, as the operation's description says.
        schema = resolve(schema) | {"required": ["id", "state", "reason", "expires_at"]}
    validate(json.loads(content), schema)
    return name, schema


def test_every_request_and_every_field_that_is_read_fits_and_no_operation_is_forgotten(guard, mock, used):
    subject = {"id": "u1", "email": "ann@example.com"}
    options = {"params": {}, "facts": {"limit": 1}, "secrets": {"shop": "key"}, "ttl_seconds": 60}
    with guard.task("support", prompt="Hello", subject=subject, **options) as task:
        task.add_message("Again", replace=True)
        task.report(
            task.propose("lookup", {"name": "bob"}, idempotency_key="k").call, {"email": "b"}, ok=True
        )
        for kind, action, args in [
            (taskgate.Refused, "price", {}),
            (taskgate.ToolFailed, "ping", {"how": "broken"}),
            (taskgate.ToolFailed, "ping", {"how": "slow"}),
        ]:
            with pytest.raises(kind):
                task.propose(action, args)
        with task.delegate("researcher", params={}, ttl_seconds=30):
            pass
        with pytest.raises(taskgate.ApprovalPending) as first:
            task.propose("ship", {"box": 1})
        [approval] = guard.approvals(task=task.id, subject="u1", kind="support", state="pending")
        guard.approve(approval.id, revision=approval.revision, by="ann", reason="fine", remember="task")
        assert first.value.wait(1) == "approved" and first.value.run().result
        with pytest.raises(taskgate.ApprovalPending) as second:
            task.propose("ship", {"box": 2})
        guard.deny(second.value.approval, by="ann", reason="no", revision=approval.revision)
        assert task.outcome().children
        task.close(completed=True)
    left_out = set(" ".join(LEFT_OUT.values()).split())
    assert used.isdisjoint(left_out) and used | left_out == OPERATIONS.keys()


@pytest.mark.parametrize("name", ["Gate", "Reason", "Status", "ApprovalState"])
def test_the_enums_are_equal(name):
    assert list(get_args(getattr(taskgate, name))) == SCHEMAS[name]["enum"]


def test_the_other_words_that_the_client_knows_are_the_apis():
    decision = OPERATIONS["decideApproval"][3]["requestBody"]["content"]["application/json"]["schema"]
    remember = get_args(get_args(get_type_hints(taskgate.Guard.approve._method)["remember"])[0])
    assert [*remember, None] == decision["properties"]["remember"]["enum"]
    refusal = OPERATIONS["delegate"][3]["responses"]["403"]["content"]["application/json"]["schema"]
    assert list(_adapter._NOT_DELEGATED) == refusal["properties"]["error"]["enum"]


@pytest.mark.parametrize(
    ("record", "schema"),
    [
        (taskgate.Approval, SCHEMAS["Approval"]),
        (taskgate.Outcome, SCHEMAS["Outcome"]),
        (_records.CallCounts, SCHEMAS["Outcome"]["properties"]["calls"]),
    ],
)
def test_each_record_has_the_apis_fields_and_needs_only_the_required_ones(record, schema):
    fields = dataclasses.fields(record)
    assert {it.name for it in fields} == schema["properties"].keys()
    needed = {it.name for it in fields if it.default is it.default_factory is dataclasses.MISSING}
    assert needed <= set(schema["required"])


def test_the_settings_lead_to_described_routes(guard, task):
    assert task.mcp["url"] == guard.agent_url + OPERATIONS["mcpSend"][1]
    route = OPERATIONS["askModel"][1].format(upstream="gpt", route="responses")
    assert task.model("gpt")["base_url"] + "/responses" == guard.agent_url + route
