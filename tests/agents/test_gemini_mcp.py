"""Gemini CLI's MCP client, unchanged, through the guard to the Python SDK's server. The model is a script."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import harness
import pytest

Json = dict[str, Any]

HERE = Path(__file__).resolve().parent
GEMINI = HERE / "node_modules/.bin/gemini"
NOTES = HERE.parent / "mcp/notes_server.py"
CALLS = [
    ("add", {"book": "mine", "stars": 1}),
    ("add", {"book": "theirs", "stars": 2}),
    ("erase", {"book": "mine"}),
]


@pytest.mark.parametrize("door", ["http", "stdio"])
def test_a_call_runs_one_is_refused_and_one_is_approved(binary: Path, tmp_path: Path, door: str) -> None:
    assert GEMINI.is_file(), f"run `npm ci` in {HERE}"
    policy, data, log = tmp_path / "policy.yaml", tmp_path / "data", tmp_path / "ran.jsonl"
    allow = {
        "add": {"args": {"book": {"is": "mine"}, "stars": "any"}},
        "erase": {"args": "any", "approve": True},
    }
    sections = {
        "version": 1,
        "upstreams": {"notes": {"command": [sys.executable, str(NOTES), "--log", str(log)]}},
        "tools": {"*": {"upstream": "notes"}},
        "tasks": {"work": {"allow": allow}},
        "approvals": {"wait": "2m"},
    }
    policy.write_text(json.dumps(sections))

    with ExitStack() as stack:
        if door == "http":
            guard = stack.enter_context(harness.guard(binary, policy, data, {}))
            token = guard.control("/v1/tasks", {"kind": "work"})["token"]
            entry: Json = {
                "httpUrl": f"{guard.agent_url}/mcp",
                "headers": {"Authorization": f"Bearer {token}"},
            }
        else:
            args = ["mcp", "--policy", str(policy), "--task", "work", "--data", str(data)]
            entry = {"command": str(binary), "args": args}
        url, requests = stack.enter_context(scripted_model())
        ran_before_approval = stack.enter_context(approver(data, log))
        done = run_gemini(tmp_path, url, entry)

    assert done.returncode == 0 and "Finished." in done.stdout, done.stdout + done.stderr
    assert sorted(guarded_tools(requests[0])) == ["add", "erase"]
    allowed, refused, approved = map(json.dumps, results(requests[-1]))
    assert "add: done" in allowed and "argument_not_allowed" in refused and "erase: done" in approved
    assert ran_before_approval == [[dict([CALLS[0]])]]
    assert ran(log) == [dict([CALLS[0]]), dict([CALLS[2]])]


def run_gemini(folder: Path, model_url: str, server: Json) -> subprocess.CompletedProcess[str]:
    home, work = folder / "home", folder / "work"
    (home / ".gemini").mkdir(parents=True)
    work.mkdir()
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "general": {"enableAutoUpdate": False},
        "tools": {"useRipgrep": False},
        "mcpServers": {"guard": server},
    }
    (home / ".gemini/settings.json").write_text(json.dumps(settings))
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "GOOGLE_GEMINI_BASE_URL": model_url,
        "GEMINI_API_KEY": "dummy",
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
    }
    command = [str(GEMINI), "-m", "gemini-2.5-pro", "--yolo", "-p", "Tidy my notes."]
    return subprocess.run(
        command, cwd=work, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300
    )


@contextmanager
def scripted_model() -> Iterator[tuple[str, list[Json]]]:
    """Makes the next of `CALLS` in each turn. Gives its URL and the requests that had tools."""
    requests: list[Json] = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            part: Json = {"text": "Finished."}
            if tools := guarded_tools(request):
                requests.append(request)
                for name, args in CALLS[len(results(request)) :][:1]:
                    part = {"functionCall": {"name": tools[name], "args": args}}
            candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            self.wfile.write(f"data: {json.dumps({'candidates': [candidate]})}\n\n".encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


@contextmanager
def approver(data: Path, log: Path) -> Iterator[list[list[Json]]]:
    """Approves each request while the block runs, and notes what the server had run by then."""
    seen: list[list[Json]] = []
    has_ended = threading.Event()

    def approve() -> None:
        while not has_ended.wait(0.2):
            # Over stdio, there is no guard until the agent has started it.
            with suppress(OSError):
                if (data / "addresses.json").exists():
                    guard = harness.Guard(0, *harness.addresses(data), (data / "control-token").read_text())
                    for request in guard.control("/v1/approvals")["approvals"]:
                        seen.append(ran(log))
                        guard.control(f"/v1/approvals/{request['id']}", {"approve": True})

    thread = threading.Thread(target=approve)
    thread.start()
    try:
        yield seen
    finally:
        has_ended.set()
        thread.join()


def guarded_tools(request: Json) -> dict[str, str]:
    """The agent's name for each of the guard's tools, by the server's name for it."""
    names = [it["name"] for tool in request.get("tools", []) for it in tool.get("functionDeclarations", [])]
    return {name.removeprefix("mcp_guard_"): name for name in names if name.startswith("mcp_guard_")}


def results(request: Json) -> list[Json]:
    parts = (part for turn in request["contents"] for part in turn["parts"])
    return [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]


def ran(log: Path) -> list[Json]:
    return [json.loads(line) for line in log.read_text().splitlines()]
