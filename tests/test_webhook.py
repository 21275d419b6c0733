"""The webhook's signature, as the Standard Webhooks library checks it."""

import base64
import json
import os
import queue
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import harness
import pytest
from approving import Task, Tool
from standardwebhooks import Webhook, WebhookVerificationError

Delivery = tuple[bytes, dict[str, str]]


@pytest.fixture
def receiver() -> Iterator[tuple[str, queue.Queue[Delivery]]]:
    """Its URL and what it is sent. It fails the first delivery."""
    deliveries: queue.Queue[Delivery] = queue.Queue()
    statuses = iter([500])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            deliveries.put((self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers)))
            self.send_response(next(statuses, 204))
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", deliveries
        server.shutdown()


def test_each_delivery_is_signed_with_every_secret(
    binary: Path,
    tmp_path: Path,
    tool: Tool,
    receiver: tuple[str, queue.Queue[Delivery]],
    capfd: pytest.CaptureFixture[str],
) -> None:
    url, deliveries = receiver
    keys = [base64.b64encode(os.urandom(size)).decode() for size in (24, 32, 32)]
    old, new, unrelated = (f"whsec_{key}" for key in keys)
    hook = {"upstream": "chat", "request": "POST /", "secret": "${SECRET}", "events": ["requested", "denied"]}
    upstreams = {"mail": {"http": tool.url}, "chat": {"http": url}}
    policy = tool.policy(tmp_path, upstreams=upstreams, approvals={"webhook": hook})
    env = {"SECRET": f"{new} {old}", "TASKGATE_LOG_LEVEL": "trace"}
    with harness.guard(binary, policy, tmp_path / "data", env) as guard:
        approval = Task(guard).call("send", {"to": "ada"})["approval"]
        failed, repeated = deliveries.get(timeout=30), deliveries.get(timeout=30)
        guard.control(f"/v1/approvals/{approval}", {"approve": False, "reason": "Nej, för dyrt 🙂"})
        denial = deliveries.get(timeout=30)

    for body, headers in (failed, repeated, denial):
        assert Webhook(old).verify(body, headers) == Webhook(new).verify(body, headers) == json.loads(body)
        for secret, payload in ((unrelated, body), (new, body.replace(b"send", b"wipe"))):
            with pytest.raises(WebhookVerificationError):
                Webhook(secret).verify(payload, headers)
    assert failed[1]["webhook-id"] == repeated[1]["webhook-id"] != denial[1]["webhook-id"]
    assert int(failed[1]["webhook-timestamp"]) < int(repeated[1]["webhook-timestamp"])
    assert [json.loads(it[0])["type"] for it in (failed, denial)] == ["approval.requested", "approval.denied"]

    stored = (it.read_text(errors="replace") for it in (tmp_path / "data").rglob("*") if it.is_file())
    written = capfd.readouterr().err + "".join(stored)
    assert "waits for a person" in written
    assert not any(key.rstrip("=") in written for key in keys)
