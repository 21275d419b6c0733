"""Approvers sign in at a real provider. tests/e2e/control/jwt.rs has the tokens that none would issue."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import harness
import httpx
import pytest
from approving import Json, Task, Tool
from identity_provider import CLIENT_SECRET, IdentityProvider, identity_provider

# The tests stop at the redirect, so nothing is ever sent here.
CONSOLE = "https://guard.example/console"
WEB = httpx.Client(trust_env=False, timeout=60)


class Console:
    """Does what the console's page does."""

    def __init__(self, guard: harness.Guard) -> None:
        self.guard = guard

    def ask(self, status: int, path: str, body: Json | None = None, token: str | None = None) -> Any:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        method = "GET" if body is None else "POST"
        reply = WEB.request(method, self.guard.control_url + path, json=body, headers=headers)
        assert reply.status_code == status, reply.text
        return reply.json()

    def log_in(self, provider: IdentityProvider, login: str) -> Json:
        started = self.ask(200, "/v1/sign-in/start", {"redirect_uri": CONSOLE})
        returned = provider.log_in(started["url"], login)
        assert returned["state"] == started["state"]
        return {"code": returned["code"], "verifier": started["verifier"], "redirect_uri": CONSOLE}

    def sign_in(self, provider: IdentityProvider, login: str, status: int = 200) -> Any:
        return self.ask(status, "/v1/sign-in/finish", self.log_in(provider, login))


@pytest.fixture(scope="module")
def provider() -> Iterator[IdentityProvider]:
    with identity_provider(harness.free_port(), CONSOLE) as running:
        yield running


@contextmanager
def guarded(binary: Path, tool: Tool, folder: Path, oidc: Json, **env: str) -> Iterator[Console]:
    (folder / "approvers.yaml").write_text(json.dumps({"oidc": oidc}))
    env |= {"TASKGATE_APPROVERS": str(folder / "approvers.yaml"), "TASKGATE_LOG_LEVEL": "debug"}
    with harness.guard(binary, tool.policy(folder), folder / "data", env) as guard:
        yield Console(guard)


@pytest.mark.parametrize("client", [{}, {"client_id": "confidential", "client_secret": "${SECRET}"}])
def test_a_person_signs_in_and_decides_under_their_own_name(
    binary: Path,
    taskgate: Callable[..., str],
    tool: Tool,
    provider: IdentityProvider,
    tmp_path: Path,
    capfd: pytest.CaptureFixture[str],
    client: Json,
) -> None:
    settings = provider.settings(scopes=["email", "profile", "offline_access"], **client)
    with guarded(binary, tool, tmp_path, settings, SECRET=CLIENT_SECRET) as console:
        assert console.ask(200, "/v1/sign-in") == {"oidc": True}
        first = console.sign_in(provider, "dana+approver+supervisor")
        assert (first["name"], first["roles"]) == ("dana@example.com", ["approver", "supervisor"])
        second = console.ask(200, "/v1/sign-in/refresh", {"refresh_token": first["refresh_token"]})
        me = console.ask(200, "/v1/me", token=second["token"])
        assert me == {key: second[key] for key in ["kind", "name", "roles", "expires_at"]}

        task = Task(console.guard)
        approval = task.call("send", {"to": "a"})["approval"]
        assert console.ask(403, "/v1/tasks", {"kind": "mail"}, second["token"])["error"] == "host_only"
        console.ask(200, f"/v1/approvals/{approval}", {"approve": True, "by": "the boss"}, second["token"])
        assert task.call("send", {"to": "a"})["outcome"] == "completed"
        assert 'approved by "dana@example.com"' in taskgate("log", "show", "data")

    written = capfd.readouterr().err + "".join(it.read_text() for it in (tmp_path / "data").glob("*.json*"))
    assert "approvers loaded" in written and "dana@example.com" in written
    tokens = [it[key] for it in (first, second) for key in ("token", "refresh_token")]
    assert not [it for it in [CLIENT_SECRET, *tokens] if it[-20:] in written]


def test_an_account_at_the_provider_is_not_enough(
    binary: Path, tool: Tool, provider: IdentityProvider, tmp_path: Path
) -> None:
    with guarded(binary, tool, tmp_path, provider.settings()) as console:
        assert "may not approve" in console.sign_in(provider, "eve+staff", 403)["message"]
        assert "not verified" in console.sign_in(provider, "unverified+approver", 403)["message"]
        token = console.sign_in(provider, "dana+approver")["token"]
        removed = {"oidc": provider.settings(deny=["Dana@example.com"])}
        (tmp_path / "approvers.yaml").write_text(json.dumps(removed))
        console.guard.control("/v1/policy/reload", {})
        assert console.ask(403, "/v1/approvals", token=token)["error"] == "not_an_approver"


def test_a_code_works_once_and_only_with_its_verifier(
    binary: Path, tool: Tool, provider: IdentityProvider, tmp_path: Path
) -> None:
    with guarded(binary, tool, tmp_path, provider.settings()) as console:
        mine, other = console.log_in(provider, "dana+approver"), console.log_in(provider, "lee+approver")
        console.ask(401, "/v1/sign-in/finish", other | {"verifier": mine["verifier"]})
        assert console.ask(200, "/v1/sign-in/finish", mine)["refresh_token"] is None
        console.ask(401, "/v1/sign-in/finish", mine)
        console.ask(401, "/v1/sign-in/refresh", {"refresh_token": "made up"})


def test_a_wrong_client_secret_is_named(
    binary: Path, tool: Tool, provider: IdentityProvider, tmp_path: Path
) -> None:
    settings = provider.settings(client_id="confidential", client_secret="${SECRET}")
    with guarded(binary, tool, tmp_path, settings, SECRET="wrong") as console:
        assert "`invalid_client`" in console.sign_in(provider, "dana+approver", 503)["message"]


def test_a_rotated_key_is_taken_up_at_once_and_the_old_one_dropped(
    binary: Path, tool: Tool, provider: IdentityProvider, tmp_path: Path
) -> None:
    with guarded(binary, tool, tmp_path, provider.settings()) as console:
        old = console.sign_in(provider, "dana+approver")["token"]
        provider.rotate_key()
        console.ask(200, "/v1/me", token=console.sign_in(provider, "dana+approver")["token"])
        assert "not signed by a key" in console.ask(401, "/v1/me", token=old)["message"]


def test_the_guard_starts_before_its_provider_and_outlasts_it(
    binary: Path, tool: Tool, tmp_path: Path
) -> None:
    port = harness.free_port()
    with guarded(binary, tool, tmp_path, IdentityProvider(f"http://127.0.0.1:{port}").settings()) as console:
        refusal = console.ask(503, "/v1/sign-in/start", {"redirect_uri": CONSOLE})
        assert refusal["error"] == "provider_unavailable"
        with identity_provider(port, CONSOLE) as provider:
            token = console.sign_in(provider, "dana+approver")["token"]
        console.guard.control("/v1/policy/reload", {})
        assert console.ask(200, "/v1/me", token=token)["name"] == "dana@example.com"
