"""An ordinary `httpx` client, with only its base URL and its key changed, under the ready support policy."""

import json
import os
import subprocess
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest

POLICY = Path(__file__).resolve().parents[2] / "policies/support.yaml"
CONTROL_TOKEN = "control-token-of-the-tests"
Refunds = list[tuple[str, str, bytes]]


@pytest.fixture
def shop() -> Iterator[tuple[str, Refunds]]:
    """A shop whose every order totals 25: its URL, and each refund's path, key and body."""
    refunds: Refunds = []

    class Shop(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.answer(200, b'{"total": 25}')

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            refunds.append((self.path, self.headers["Authorization"], body))
            self.answer(201, b'{"id": "R-1"}')

        def answer(self, status: int, body: bytes) -> None:
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Shop) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", refunds
        server.shutdown()


@pytest.fixture
def client(binary: Path, tmp_path: Path, shop: tuple[str, Refunds]) -> Iterator[httpx.Client]:
    """The agent's client, in a task for the order A-1."""
    env = os.environ | {"SHOP_URL": shop[0], "SHOP_KEY": "real-key", "TASKGATE_CONTROL_TOKEN": CONTROL_TOKEN}
    flags = ["--data", str(tmp_path), "--listen", "127.0.0.1:0", "--control", "127.0.0.1:0"]
    with subprocess.Popen([binary, "serve", "--policy", POLICY, *flags], env=env) as guard:
        try:
            file, deadline = tmp_path / "addresses.json", time.monotonic() + 30
            while not file.exists():
                assert guard.poll() is None and time.monotonic() < deadline, "the guard did not start"
                time.sleep(0.02)
            addresses = json.loads(file.read_text())
            task = httpx.post(
                f"{addresses['control']}/v1/tasks",
                json={"kind": "refund", "params": {"order": "A-1"}},
                headers={"Authorization": f"Bearer {CONTROL_TOKEN}"},
                trust_env=False,
            ).json()
            key = {"Authorization": f"Bearer {task['token']}"}
            with httpx.Client(
                base_url=f"{addresses['agent']}/proxy/shop", headers=key, trust_env=False
            ) as it:
                yield it
        finally:
            guard.terminate()


@pytest.mark.parametrize("as_form", [False, True])
def test_refunds_up_to_the_total(client: httpx.Client, shop: tuple[str, Refunds], as_form: bool) -> None:
    def refund(amount: int) -> httpx.Response:
        url, fields = "/orders/A-1/refunds", {"amount": amount}
        return client.post(url, data=fields) if as_form else client.post(url, json=fields)

    assert client.get("/orders/A-1").json() == {"total": 25}
    replies = [refund(26), refund(25), refund(25)]
    assert [reply.status_code for reply in replies] == [403, 201, 403]
    assert [reply.json().get("reason") for reply in replies] == ["contradicted", None, "budget_spent"]
    assert shop[1] == [
        ("/orders/A-1/refunds", "Bearer real-key", b"amount=25" if as_form else b'{"amount":25}')
    ]
