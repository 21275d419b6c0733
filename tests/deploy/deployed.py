"""What the checks of deploy/ share: its files, other projects' programs, and a guard with a tool."""

import functools
import json
import os
import shutil
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import harness
import httpx
import yaml

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"
CONTROL_TOKEN = "a-control-token-for-the-checks"

WEB = httpx.Client(trust_env=False, timeout=60)

Json = dict[str, Any]


def program(name: str) -> str:
    found = shutil.which(name)
    assert found, f"{name} is not on PATH: see .ci/tools"
    return found


def run(
    name: str | Path, *args: object, env: Mapping[str, str] | None = None, status: int = 0, cwd: Path = ROOT
) -> str:
    """Gives standard output, or standard error if a failure is expected."""
    command = [program(str(name)), *map(str, args)]
    environment = {**os.environ, **(env or {})}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr if status else done.stdout


@functools.cache
def manifests(name: str) -> list[Json]:
    return list(yaml.safe_load_all(run("kustomize", "build", DEPLOY / "kubernetes" / name)))


def pod(name: str, stateful_set: str) -> Json:
    sets = {it["metadata"]["name"]: it for it in manifests(name) if it["kind"] == "StatefulSet"}
    return sets[stateful_set]["spec"]["template"]["spec"]


def containers(spec: Json) -> dict[str, Json]:
    return {it["name"]: it for it in [*spec.get("initContainers", []), *spec["containers"]]}


@contextmanager
def process(command: Sequence[object], env: Mapping[str, str] | None = None, **more: Any) -> Iterator[int]:
    # Python ignores SIGXFSZ. A child that does too takes a limit on file size as it would a full disk.
    with subprocess.Popen(
        [*map(str, command)], env={**os.environ, **(env or {})}, restore_signals=False, **more
    ) as child:
        try:
            yield child.pid
        finally:
            child.kill()


@contextmanager
def serving(command: Sequence[object], data: Path, env: Mapping[str, str]) -> Iterator[harness.Guard]:
    """Runs a guard whose data folder is `data` on free loopback ports, whatever `env` says."""
    listeners = {"TASKGATE_LISTEN": "127.0.0.1:0", "TASKGATE_CONTROL": "127.0.0.1:0"}
    env = {"TASKGATE_CONTROL_TOKEN": CONTROL_TOKEN, "TASKGATE_LOG_LEVEL": "warn", **env, **listeners}
    with process(command, env) as pid:
        yield harness.Guard(pid, *harness.addresses(data), env["TASKGATE_CONTROL_TOKEN"])


@contextmanager
def valkey(folder: Path) -> Iterator[str]:
    port = harness.free_port()
    with process([program("valkey-server"), "--bind", "127.0.0.1", "--port", port], cwd=folder):
        harness.wait_for(lambda: harness.is_listening(port), "valkey")
        yield f"redis://127.0.0.1:{port}"


class Shop(BaseHTTPRequestHandler):
    """Any route gives an order, but `/broken` fails and `/silent` hangs up."""

    def answer(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.received.append(f"{self.command} {self.path}")
        if self.path.startswith("/silent"):
            return
        body = json.dumps({"total": 25}).encode()
        self.send_response(500 if self.path.startswith("/broken") else 200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *_: object) -> None:
        """Keeps a failure's output for the guard's log."""


@contextmanager
def shop() -> Iterator[tuple[str, list[str]]]:
    """Gives its URL, and the requests that it has had."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Shop) as server:
        server.received = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", server.received
        finally:
            server.shutdown()


def propose(guard: harness.Guard, token: str, action: str, value: object = None) -> Json:
    headers = {"Authorization": f"Bearer {token}"}
    call = {"action": action, "value": {} if value is None else value}
    return WEB.post(f"{guard.agent_url}/v1/propose", json=call, headers=headers).json()
