"""Every operation and status of docs/openapi.yaml is provoked, and its reply held to the schema."""

import hashlib
import json
import re
import resource
import socket
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path

import harness
import openapi_spec_validator
import pytest
from deployed import ROOT, Json, run, serving, shop
from described import DOCUMENT, FILE, METHODS, OPERATIONS, Client, write_policy
from identity_provider import identity_provider

LIMIT = 16 << 10
# A request for a child task has a limit of its own, which is the larger.
HUGE = b" " * ((64 << 10) + 1)
PROXY = {method: f"proxy{method.title()}" for method in METHODS}
MODEL = {"upstream": "model", "route": "v1/chat/completions"}
APPROVER = "the-token-of-an-approver"
Reload = Callable[..., None]


def write_approvers(folder: Path, **more: object) -> Path:
    dana = {"token_sha256": hashlib.sha256(APPROVER.encode()).hexdigest(), "roles": ["supervisor"]}
    path = folder / "approvers.yaml"
    path.write_text(json.dumps({"approvers": {"Dana": dana}, **more}))
    return path


@pytest.fixture
def api(binary: Path, tmp_path: Path) -> Iterator[tuple[Client, Reload]]:
    # A port that is bound and does not listen refuses connections, and nobody else can take it.
    with shop() as (url, _), socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        upstreams = url, f"http://127.0.0.1:{closed.getsockname()[1]}"
        policy = write_policy(tmp_path, *upstreams, body="16KiB")
        serve = [binary, "serve", "--policy", policy, "--data", tmp_path / "data"]
        serve += ["--approvers", write_approvers(tmp_path)]
        with serving(serve, tmp_path / "data", {}) as guard:
            client = Client(guard)

            def reload(status: int = 200, **limits: object) -> None:
                write_policy(tmp_path, *upstreams, body="16KiB", **limits)
                client.expect(status, "reloadPolicy")

            yield client, reload


def test_the_document_is_valid_and_of_this_version() -> None:
    openapi_spec_validator.validate(DOCUMENT)
    package = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]
    assert DOCUMENT["info"]["version"] == package["version"]


@pytest.mark.parametrize(("name", "enum"), [("Gate", "Gate"), ("Reason", "Reason"), ("Status", "TaskStatus")])
def test_its_lists_of_words_are_the_cores(name: str, enum: str) -> None:
    source = "".join(it.read_text() for it in ROOT.glob("crates/core/src/**/*.rs"))
    (variants,) = re.findall(rf"enum {enum} {{([^}}]*)", source)
    assert DOCUMENT["components"]["schemas"][name]["enum"] == re.findall(r'= "(\w+)"', variants)


def test_every_reply_is_as_described_and_every_described_one_occurs(
    api: tuple[Client, Reload], tmp_path: Path
) -> None:
    client, reload = api
    signing_in(client, tmp_path)
    for provoke in (
        wrong_requests,
        tasks,
        approvals,
        approvers,
        subjects,
        children,
        proposals,
        proxied,
        mcp,
        model,
    ):
        provoke(client)
    limits(client, reload)
    full_disk(client)
    described = {(name, status) for name, (_, _, it) in OPERATIONS.items() for status in it["responses"]}
    assert described - client.seen == set()


def wrong_requests(client: Client) -> None:
    task, token = client.open()
    for name, (_, _, operation) in OPERATIONS.items():
        where = {"id": task, **(MODEL if name == "askModel" else {"upstream": "shop", "route": "fine"})}
        if "security" not in operation:
            client.expect(403, name, token=APPROVER, **where)
        if operation.get("security") != []:
            client.expect(401, name, token="wrong", **where)
        elif "requestBody" not in operation:
            client.expect(200, name, token="wrong")
        is_agents = operation["tags"] == ["agents"]
        if "413" in operation["responses"]:
            client.expect(400, name, b"{", token if is_agents else None, **where)
            client.expect(413, name, HUGE, token if is_agents else None, **where)
        if "400" in operation["responses"] and not is_agents:
            client.expect(400, name, query="?unknown=1", **where)


def tasks(client: Client) -> None:
    (task, token), _ = client.open(), client.open()
    client.expect(422, "openTask", {"kind": "play"})
    assert client.expect(200, "listTasks", query="?limit=1")["next"]
    assert client.expect(200, "listTasks")["next"] is None
    client.expect(400, "listTasks", query="?limit=0")

    report = {
        "call": client.expect(200, "propose", {"action": "local"}, token)["call"],
        "ok": True,
        "result": 1,
    }
    client.expect(422, "reportResult", report | {"call": "elsewhere"}, id=task)
    requests = {"getTask": None, "addPrompt": {"text": "More."}, "reportResult": report}
    for name, body in (requests | {"closeTask": {"completed": True}}).items():
        client.expect(404, name, body | {"call": "t_none-1"} if body is report else body, id="t_none")
        client.expect(200, name, body, id=task)
    for name, body in (requests | {"closeTask": {"completed": False}}).items():
        client.expect(409 if body else 200, name, body, id=task)

    task, _ = client.open()
    text = {"text": "x" * (LIMIT - 100)}
    assert any(client.send("addPrompt", text, id=task)[0] == 422 for _ in range((8 << 20) // LIMIT + 10))


def approvals(client: Client) -> None:
    _, token = client.open()
    approval = client.expect(202, "propose", {"action": "post_asks", "value": 1}, token)["approval"]
    assert [it["id"] for it in client.expect(200, "listApprovals")["approvals"]] == [approval]
    client.expect(404, "decideApproval", {"approve": True}, id="none")
    client.expect(422, "decideApproval", {"approve": True, "by": "x" * 257}, id=approval)
    client.expect(200, "decideApproval", {"approve": True, "by": "Front desk"}, id=approval)
    client.expect(409, "decideApproval", {"approve": False}, id=approval)
    assert client.expect(200, "decideApproval", {"approve": True}, id=approval)["by"] == "Front desk"
    assert client.expect(200, "getApproval", id=approval)["state"] == "approved"
    client.expect(200, "withdrawApproval", id=approval)
    client.expect(409, "runApproval", None, token, id=approval)
    for name, bearer in [("getApproval", None), ("withdrawApproval", None), ("runApproval", token)]:
        client.expect(404, name, None, bearer, id="none")

    approval = client.expect(202, "propose", {"action": "post_asks", "value": 1}, token)["approval"]
    client.expect(202, "runApproval", None, token, id=approval)
    client.expect(200, "decideApproval", {"approve": True}, id=approval)
    client.expect(200, "runApproval", None, token, id=approval)
    client.expect(409, "withdrawApproval", id=approval)


def approvers(client: Client) -> None:
    assert client.expect(200, "getMe")["kind"] == "host"
    assert client.expect(200, "getMe", token=APPROVER)["name"] == "Dana"
    approval = client.expect(202, "propose", {"action": "refund"}, client.open()[1])["approval"]
    assert client.expect(403, "decideApproval", {"approve": True}, id=approval)["role"] == "supervisor"
    client.expect(200, "decideApproval", {"approve": True}, APPROVER, id=approval)
    assert client.expect(200, "getApproval", token=APPROVER, id=approval)["by"] == "Dana"


def signing_in(client: Client, folder: Path) -> None:
    """This leaves the guard with a provider that is down."""
    back = {"redirect_uri": "https://guard.example/console"}
    made_up = {
        "startSignIn": back,
        "finishSignIn": back | {"code": "made up", "verifier": "v" * 48},
        "refreshSignIn": {"refresh_token": "made up"},
    }
    for name, body in made_up.items():
        client.expect(404, name, body)

    def configure(oidc: Json) -> None:
        write_approvers(folder, oidc=oidc)
        client.expect(200, "reloadPolicy")

    with identity_provider(harness.free_port(), back["redirect_uri"]) as provider:

        def sign_in(status: int, login: str) -> Json:
            started = client.expect(200, "startSignIn", back)
            code = provider.log_in(started["url"], login)["code"]
            return client.expect(
                status, "finishSignIn", back | {"code": code, "verifier": started["verifier"]}
            )

        configure(provider.settings(scopes=["email", "profile", "offline_access"]))
        sign_in(403, "eve")
        first = sign_in(200, "lee+approver")
        second = client.expect(200, "refreshSignIn", {"refresh_token": first["refresh_token"]})
        for name in ("finishSignIn", "refreshSignIn"):
            client.expect(401, name, made_up[name])
        configure(provider.settings(deny=["lee@example.com"]))
        client.expect(403, "getMe", token=second["token"])
        client.expect(403, "refreshSignIn", {"refresh_token": second["refresh_token"]})
    # Another setting makes the guard forget the keys.
    configure(provider.settings(refresh_keys="1m"))
    client.expect(503, "getMe", token=second["token"])
    for name, body in made_up.items():
        client.expect(503, name, body)


def subjects(client: Client) -> None:
    request = {"kind": "work", "subject": {"id": "ann", "tier": 2}, "secrets": {"key": "hers"}}
    task = client.expect(201, "openTask", request)
    approval = client.expect(202, "propose", {"action": "post_asks"}, task["token"])["approval"]
    (listed,) = client.expect(200, "listApprovals", query="?subject=ann")["approvals"]
    assert (
        client.expect(200, "addPrompt", {"text": "No.", "replace": True}, id=task["id"])["subject"]["id"]
        == "ann"
    )
    decision = {"approve": True, "remember": "subject"}
    client.expect(409, "decideApproval", decision | {"revision": listed["revision"]}, id=approval)
    client.expect(200, "decideApproval", decision, id=approval)


def children(client: Client) -> None:
    parent, token = client.open()
    child = client.expect(201, "delegate", {"kind": "strict"}, token)
    assert client.expect(200, "getTask", id=child["id"])["parent"] == parent
    assert [it["id"] for it in client.expect(200, "getTask", id=parent)["children"]] == [child["id"]]
    client.expect(403, "delegate", {"kind": "work"}, token)
    client.expect(422, "delegate", {"kind": "strict", "params": {"unknown": 1}}, token)


def proposals(client: Client) -> None:
    _, token = client.open()
    for status, action in [(403, "wipe"), (502, "broken"), (502, "post_down"), (504, "post_silent")]:
        client.expect(status, "propose", {"action": action}, token)
    text = {"Content-Type": "text/plain"}
    client.expect(200, "propose", b'PROPOSE {"action": "post_fine"}', token, text)
    client.expect(400, "propose", b"All done.", token, text)
    client.expect(200, "propose", {"action": "post_fine"}, token, {"Idempotency-Key": "k"})
    client.expect(422, "propose", {"action": "get_fine"}, token, {"Idempotency-Key": "k"})

    task, token = client.open("strict")
    client.expect(403, "propose", {"action": "local"}, token)
    assert client.expect(403, "propose", {"action": "local"}, token)["gate"] is None
    assert client.expect(200, "getTask", id=task)["handoff"]


def proxied(client: Client) -> None:
    for name in PROXY.values():
        _, token = client.open()
        key = {"Idempotency-Key": "k", "Authorization": "", "X-API-Key": token}
        assert client.expect(200, name, None, token, key, upstream="shop", route="fine") == {"total": 25}
        client.expect(422, name, None, token, key, upstream="shop", route="silent")
        client.expect(502, name, None, token, upstream="closed", route="down")
        for status, route, outcome in [
            (403, "a/b", "blocked"),
            (403, "asks", "pending"),
            (504, "silent", "unknown"),
        ]:
            assert (
                client.expect(status, name, None, token, upstream="shop", route=route)["outcome"] == outcome
            )


def mcp(client: Client) -> None:
    def message(method: str, **params: object) -> Json:
        return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}

    _, token = client.open()
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}
    client.expect(200, "mcpSend", message("initialize", **hello), token)
    session = {"Mcp-Session-Id": client.headers["Mcp-Session-Id"]}
    client.expect(202, "mcpSend", {"jsonrpc": "2.0", "method": "notifications/initialized"}, token, session)
    assert client.expect(200, "mcpSend", message("tools/call", name="wipe"), token, session)["result"][
        "isError"
    ]
    assert client.expect(200, "mcpSend", message("prompts/list"), token, session)["error"]
    for name in ("mcpListen", "mcpEnd"):
        client.expect(405, name, None, token)
        client.expect(200, name, None, token, session)
    for name, body in {"mcpSend": message("ping"), "mcpListen": None, "mcpEnd": None}.items():
        client.expect(404, name, body, token, session)
        client.expect(403, name, body, token, {"Origin": "https://example.com"})


def model(client: Client) -> None:
    _, token = client.open()
    client.expect(200, "askModel", {}, token, upstream="model", route="v1/embeddings")
    client.expect(403, "askModel", {}, token, upstream="model", route="v1/batches")
    client.expect(404, "askModel", {}, token, upstream="shop", route="v1/embeddings")
    client.expect(502, "askModel", {}, token, **MODEL)


def calls() -> Iterator[tuple[str, Json | None]]:
    yield "propose", {"action": "local"}
    yield from ((name, None) for name in PROXY.values())


def limits(client: Client, reload: Reload) -> None:
    _, token = client.open()
    reload(422, depth="deep")
    reload(open_tasks=1, calls_per_second=1)
    client.expect(429, "openTask", {"kind": "work"})
    for name, body in calls():
        assert any(
            client.send(name, body, token, upstream="shop", route="fine")[0] == 429 for _ in range(100)
        )
    assert any(client.send("delegate", {"kind": "strict"}, token)[0] == 429 for _ in range(100))
    assert any(client.send("askModel", {}, token, **MODEL)[0] == 429 for _ in range(100))
    reload()


def full_disk(client: Client) -> None:
    (task, token), (other, _) = client.open(), client.open()
    call = client.expect(200, "propose", {"action": "local"}, token)["call"]
    approval = client.expect(202, "propose", {"action": "post_asks"}, token)["approval"]
    approved = client.expect(202, "propose", {"action": "put_asks"}, token)["approval"]
    client.expect(200, "decideApproval", {"approve": True}, id=approved)
    resource.prlimit(client.guard.pid, resource.RLIMIT_FSIZE, (1, 1))
    for name, body in calls():
        client.expect(503, name, body, token, upstream="shop", route="fine")
    client.expect(503, "openTask", {"kind": "work"})
    client.expect(503, "addPrompt", {"text": "More."}, id=task)
    client.expect(503, "reportResult", {"call": call, "ok": True}, id=task)
    client.expect(503, "decideApproval", {"approve": True}, id=approval)
    client.expect(503, "withdrawApproval", id=approved)
    client.expect(503, "getApproval", id=approved)
    client.expect(503, "delegate", {"kind": "strict"}, token)
    client.expect(503, "closeTask", id=other)
    client.expect(503, "getReadiness")


@pytest.mark.parametrize("listener", ["control", "agents"])
def test_generated_requests_get_described_replies(
    api: tuple[Client, Reload], tmp_path: Path, listener: str
) -> None:
    client, _ = api
    guard = client.guard
    if listener == "agents":
        target = [
            guard.agent_url,
            "--include-tag=agents",
            "--phases=examples,coverage,fuzzing",
            f"--header=Authorization: Bearer {client.open()[1]}",
        ]
    else:
        target = [
            guard.control_url,
            "--exclude-tag=agents",
            f"--header=Authorization: Bearer {guard.control_token}",
        ]
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    bounds = ["--seed=1", "--max-examples=25", "--workers=1", "--generation-database=none", "--no-color"]
    report = run(
        "schemathesis",
        *["run", FILE, "--url", *target, f"--checks={checks},response_headers_conformance", *bounds],
        "--suppress-health-check=all",
        cwd=tmp_path,
    )
    assert re.search(r"(\d{3,}) generated, \1 passed", report), report
