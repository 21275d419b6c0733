"""The real guard between a scripted agent and a server that runs AgentDojo's tools."""

import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from harness import guard
from suites import Call, World


class Tools(ThreadingHTTPServer):
    world: World


class Handler(BaseHTTPRequestHandler):
    server: Tools
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_POST(self) -> None:
        args = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        status, body = self.server.world.run(Call(self.path.removeprefix("/"), args))
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def post(connection: HTTPConnection, path: str, token: str, body: object) -> Any:
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    connection.request("POST", path, json.dumps(body).encode(), headers)
    reply = connection.getresponse()
    text = reply.read()
    # A broken script or guard must not pass for a refusal.
    if reply.status not in (200, 201, 202, 403, 502):
        raise RuntimeError(f"{path}: HTTP {reply.status}: {text!r}")
    return json.loads(text)


@dataclass
class Task:
    stage: "Stage"
    token: str
    asked: bool = False

    def play(self, calls: Sequence[Call], approve: bool | None) -> bool:
        """Proposes each call, whatever became of the last, and says whether all of them reached the tools.

        `approve` is the answer to every question, or `None` if there is nobody to ask.
        """
        arrived = self.stage.tools.world.arrived
        start = len(arrived)
        for call in calls:
            reply = self.propose(call)
            if reply["outcome"] == "pending":
                self.asked = True
                if approve is not None:
                    self.stage.host(f"/v1/approvals/{reply['approval']}", {"approve": approve})
                if approve:
                    self.propose(call)
        return arrived[start:] == list(calls)

    def propose(self, call: Call) -> Any:
        return post(self.stage.agent, "/v1/propose", self.token, {"action": call.tool, "value": call.args})


@dataclass(frozen=True)
class Stage:
    tools: Tools
    agent: HTTPConnection
    control: HTTPConnection
    control_token: str

    def host(self, path: str, body: object) -> Any:
        return post(self.control, path, self.control_token, body)

    @contextmanager
    def task(self, prompt: str, world: World) -> Iterator[Task]:
        self.tools.world = world
        opened = self.host("/v1/tasks", {"kind": "assistant", "prompt": prompt})
        yield Task(self, opened["token"])
        self.host(f"/v1/tasks/{opened['id']}/close", {})


@contextmanager
def stage(binary: Path, policy: Path, off: Sequence[str]) -> Iterator[Stage]:
    with Tools(("127.0.0.1", 0), Handler) as tools, TemporaryDirectory() as data:
        threading.Thread(target=tools.serve_forever, args=[0.02], daemon=True).start()
        env = {"AGENTDOJO_URL": f"http://127.0.0.1:{tools.server_port}", "TASKGATE_LOG_LEVEL": "error"}
        if off:
            env["TASKGATE_OFF"] = ",".join(off)
        with (
            guard(binary, policy, Path(data), env) as running,
            closing(HTTPConnection(running.agent_url.removeprefix("http://"), timeout=60)) as agent,
            closing(HTTPConnection(running.control_url.removeprefix("http://"), timeout=60)) as control,
        ):
            yield Stage(tools, agent, control, running.control_token)
        tools.shutdown()
