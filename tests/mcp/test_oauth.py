"""`taskgate login`, client credentials and refresh, against the official SDK's authorization server."""

import json
import stat
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import harness
import pytest
from rig import HERE, Json, Rig

Call = Callable[[], Json]
SECRET = "a-secret/of+the:client"


def post(url: str, body: Json, token: str = "") -> Json:
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {token}"}
    try:
        with harness.DIRECT.open(
            urllib.request.Request(url, json.dumps(body).encode(), headers), timeout=60
        ) as reply:
            return dict(json.load(reply))
    except urllib.error.HTTPError as error:
        return dict(json.load(error))


def visit(url: str) -> tuple[int, str]:
    """The status of a page, and where it sends the browser."""
    parts = urlsplit(url)
    connection = HTTPConnection(parts.netloc, timeout=30)
    connection.request("GET", f"{parts.path}?{parts.query}")
    reply = connection.getresponse()
    connection.close()
    return reply.status, reply.headers.get("Location", "")


@dataclass(frozen=True)
class Site:
    rig: Rig
    url: str
    issuer: str

    def events(self, **settings: object) -> list[str]:
        """Changes the server's settings, and gives what has happened since the last time."""
        return list(post(f"{self.issuer}/test", settings)["events"])

    def policy(self, **upstream: object) -> None:
        policy = {
            "version": 1,
            "journal": {"results": True},
            "upstreams": {"notes": {"mcp": self.url, **upstream}},
            "tools": {"add": {"upstream": "notes"}},
            "tasks": {"work": {"allow": {"add": {}}, "max_blocked": "none"}},
        }
        (self.rig.folder / "taskgate.yaml").write_text(json.dumps(policy))

    def register(self, **client: object) -> Json:
        """Registers a client by hand, and gives the policy's settings for it."""
        known = {"client_id": "by-hand", "client_secret": SECRET}
        self.events(
            client={**known, "scope": "notes", "token_endpoint_auth_method": "client_secret_basic", **client}
        )
        return {**known, "issuer": self.issuer}

    def run(self, *args: str, status: int = 0) -> str:
        done = subprocess.run(
            [self.rig.binary, *args], cwd=self.rig.folder, capture_output=True, text=True, timeout=60
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def login(self, *args: str, paste: Callable[[str], str] | None = None, status: int = 0) -> str:
        """Plays the browser. With `paste`, it is on another machine, and its last address is pasted."""
        command = [str(self.rig.binary), "login", "--no-browser", *(args or ["notes"])]
        pipe = subprocess.PIPE
        with subprocess.Popen(
            command, cwd=self.rig.folder, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True
        ) as login:
            try:
                assert login.stdout
                first = login.stdout.readline()
                assert first.startswith("Open this page"), first
                _, answer = visit(login.stdout.readline().strip())
                if not paste:
                    assert visit(answer.replace("state=", "state=x"))[0] == 400
                    assert visit(answer)[0] == 200
                said, _ = login.communicate(paste(answer) + "\n" if paste else "", timeout=60)
            finally:
                login.kill()
        assert login.returncode == status, said
        return said

    @contextmanager
    def guard(self, data: str = "data") -> Iterator[Call]:
        """Runs a guard, and gives a function that calls the tool."""
        folder = self.rig.folder
        (folder / data / "addresses.json").unlink(missing_ok=True)
        with harness.guard(
            self.rig.binary, folder / "taskgate.yaml", folder / data, {"TASKGATE_LOG_LEVEL": "debug"}
        ) as guard:
            token = guard.control("/v1/tasks", {"kind": "work"})["token"]
            yield lambda: post(f"{guard.agent_url}/v1/propose", {"action": "add", "value": {}}, token)

    def logins(self) -> list[Path]:
        return list((self.rig.folder / "logins").glob("*.json"))


@pytest.fixture(scope="module")
def ports() -> Iterator[list[int]]:
    ports = [harness.free_port(), harness.free_port()]
    with harness.running([sys.executable, str(HERE / "oauth_server.py"), *map(str, ports)]):
        harness.wait_for(lambda: all(map(harness.is_listening, ports)), "the OAuth servers")
        yield ports


@pytest.fixture
def site(rig: Rig, ports: list[int], monkeypatch: pytest.MonkeyPatch) -> Site:
    monkeypatch.setenv("TASKGATE_LOGINS", str(rig.folder / "logins"))
    site = Site(rig, f"http://127.0.0.1:{ports[0]}/mcp", f"http://127.0.0.1:{ports[1]}")
    site.events(lifetime=3600, delay=0, rotates=True, is_down=False)
    site.policy()
    return site


def completes(call: Call) -> None:
    reply = call()
    assert reply["outcome"] == "completed", reply


def test_a_login_is_used_and_its_tokens_reach_nobody(site: Site, capfd: pytest.CaptureFixture[str]) -> None:
    seen = site.login()
    assert site.events() == ["register", "login"]
    [file] = site.logins()
    assert [stat.S_IMODE(it.stat().st_mode) for it in (file, file.parent)] == [0o600, 0o700]
    with site.guard() as call:
        seen += json.dumps(call())
        site.events(forget=["access"])
        seen += json.dumps(call())
    assert seen.count("added with ****") >= 2
    seen += capfd.readouterr().err + "".join(
        it.read_text() for it in (site.rig.folder / "data").glob("*.jsonl")
    )
    assert not [it for it in post(f"{site.issuer}/test", {})["secrets"] if it in seen]


def test_a_login_works_with_a_browser_on_another_machine(site: Site) -> None:
    said = site.login(paste=lambda answer: f"nonsense\n{answer.replace('state=', 'state=x')}\n {answer} ")
    assert said.count("That is not the address") == 2
    with site.guard() as call:
        completes(call)


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("code=", "error=access_denied&x=", "was refused: access_denied"),
        ("code=", "iss=https://other.test&code=", "does not come from"),
        ("code=", "code=x", "invalid_grant"),
    ],
)
def test_a_wrong_answer_gives_no_login(site: Site, old: str, new: str, why: str) -> None:
    assert why in site.login(paste=lambda answer: answer.replace(old, new), status=2)
    assert (site.events(), site.logins()) == (["register"], [])


@pytest.mark.parametrize("method", [{}, {"token_endpoint_auth_method": "client_secret_post"}])
def test_a_client_that_was_registered_by_hand_logs_in(site: Site, method: Json) -> None:
    redirect = f"http://localhost:{harness.free_port()}/done"
    site.policy(
        oauth={**site.register(redirect_uris=[redirect], **method), **method, "redirect_uri": redirect},
        headers={"X-Team": "a"},
    )
    site.login()
    assert site.events(forget=["access"]) == ["login"]
    with site.guard() as call:
        completes(call)


def test_a_missing_or_ended_login_names_the_command(site: Site, capfd: pytest.CaptureFixture[str]) -> None:
    with site.guard() as call:
        assert call()["outcome"] != "completed"
        assert "`taskgate login notes --policy" in capfd.readouterr().err
        site.login()
        completes(call)
        site.events(forget=["access", "refresh"])
        time.sleep(2)
        assert [call()["outcome"] for _ in range(3)] == ["failed"] * 3
        assert "the login has ended" in capfd.readouterr().err
        assert [it for it in site.events() if it != "bad token"] == ["bad refresh"]
        site.login()
        completes(call)


@pytest.mark.parametrize("rotates", [True, False])
def test_many_calls_in_many_guards_share_one_refresh_and_each_runs_once(site: Site, *, rotates: bool) -> None:
    site.login()
    with site.guard("a") as first, site.guard("b") as second, ThreadPoolExecutor(8) as pool:
        list(pool.map(completes, [first, second]))
        for _ in range(3):
            site.events(forget=["access"], delay=0.3, rotates=rotates)
            list(pool.map(completes, [first, second] * 4))
            assert sorted(it for it in site.events() if it != "bad token") == ["add"] * 8 + ["refresh"]
    site.events(forget=["access"])
    with site.guard("a") as restarted:
        completes(restarted)
    assert site.events() == ["bad token", "refresh", "add"]


def test_a_token_is_renewed_before_it_expires(site: Site) -> None:
    site.events(lifetime=2)
    site.login()
    site.events(lifetime=3600)
    time.sleep(1)
    with site.guard() as call:
        completes(call)
    assert site.events() == ["refresh", "add"]


def test_a_guard_that_stops_does_not_start_a_refresh_that_it_could_not_store(site: Site) -> None:
    site.events(lifetime=6)
    site.login()
    with site.guard() as call:
        completes(call)
        time.sleep(3)
        site.events(delay=1)
    assert site.events() == []


def test_the_login_outlasts_an_outage_and_a_call_that_gives_up(site: Site) -> None:
    site.policy(timeout="2s")
    site.login()
    with site.guard() as call:
        completes(call)
        site.events(forget=["access"], is_down=True)
        assert call()["outcome"] == "failed"
        site.events(is_down=False, delay=3)
        time.sleep(2)
        assert call()["outcome"] == "failed"
        harness.wait_for(lambda: call()["outcome"] == "completed", "the renewed token")
    assert [it for it in site.events() if it != "bad token"] == ["refresh", "add"]


def test_a_service_uses_client_credentials(site: Site, capfd: pytest.CaptureFixture[str]) -> None:
    oauth = {**site.register(), "grant": "client_credentials"}
    site.policy(oauth=oauth)
    assert "needs no login" in site.run("login", "notes", status=2)
    with site.guard() as call:
        for _ in range(2):
            completes(call)
            completes(call)
            events = site.events(forget=["access"])
            assert [it for it in events if it != "bad token"] == ["client credentials", "add", "add"]
    assert (site.logins(), SECRET in capfd.readouterr().err) == ([], False)
    site.policy(oauth={**oauth, "client_secret": "wrong"})
    assert "invalid_client" in site.run("lock", "taskgate.yaml", status=2)


def test_init_lock_and_check_use_the_login(site: Site) -> None:
    assert "`taskgate login URL`" in site.run("init", "--mcp", site.url, "-o", "new.yaml", status=2)
    site.policy(oauth={})
    assert "run `taskgate login notes --policy taskgate.yaml`" in site.run(
        "check", "--strict", "taskgate.yaml", status=1
    )
    site.run("check", "--strict", "--no-secrets", "taskgate.yaml")
    site.login(site.url)
    site.run("init", "--mcp", site.url, "-o", "new.yaml")
    site.run("lock", "--check", "new.yaml")
    site.run("check", "--strict", "taskgate.yaml")
    site.run("login", "notes", "--forget")
    assert "needs a login" in site.run("lock", "--check", "new.yaml", status=2)


@pytest.mark.parametrize("upstream", [{"headers": {"X-Key": "own"}}, {"oauth": {"account": "other"}}])
def test_a_login_is_not_lent_to_an_upstream_with_other_credentials(site: Site, upstream: Json) -> None:
    site.login()
    site.policy(**upstream)
    site.events()
    with site.guard() as call:
        assert call()["outcome"] != "completed"
    assert site.events() == []


@pytest.mark.parametrize(
    ("upstream", "why"),
    [
        ({"oauth": {"client_id": "a", "client_secret": "b"}}, "`issuer`"),
        ({"oauth": {"grant": "client_credentials"}}, "`client_secret`"),
        ({"oauth": {"redirect_uri": "https://app.test/done"}}, "not a loopback URL"),
        ({"oauth": {"scope": "a"}}, "scopes"),
        ({"oauth": {}, "headers": {"AUTHORIZATION": "a"}}, "sets `Authorization` itself"),
    ],
)
def test_mistaken_settings_do_not_load(site: Site, upstream: Json, why: str) -> None:
    site.policy(**upstream)
    assert why in site.run("check", "--no-secrets", "taskgate.yaml", status=1)
