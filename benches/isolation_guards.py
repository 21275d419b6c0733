"""Starts what the isolation benchmark measures: guards with a memory cap, their tools and their store."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import harness
import peers
from isolation_cases import ORDINARY, Case, compact
from isolation_clients import Client, request

CAP = 512 << 20
STORE_FLAGS = ["--maxmemory", "64mb", "--maxmemory-policy", "noeviction"]
STORE_BYTES = (
    "local sum = 0 for _, key in ipairs(redis.call('KEYS', '*')) do "
    "sum = sum + (redis.call('MEMORY', 'USAGE', key, 'SAMPLES', 0) or 0) end return sum"
)


@cache
def cgroup_prefix() -> list[str]:
    """What runs a command in a cgroup of `CAP` bytes. It is empty if systemd cannot make one here."""
    if not shutil.which("systemd-run"):
        return []
    manager = ["--user"] if os.getuid() else []
    prefix = [
        "systemd-run",
        *manager,
        "--scope",
        "--quiet",
        "-p",
        f"MemoryMax={CAP}",
        "-p",
        "MemorySwapMax=0",
    ]
    show_limit = 'cat "/sys/fs/cgroup$(sed -n "s/^0:://p" /proc/self/cgroup)/memory.max"'
    probe = subprocess.run([*prefix, "sh", "-c", show_limit], capture_output=True, text=True)
    return prefix if probe.stdout.strip() == str(CAP) else []


class MemoryWatch:
    """Follows a child's peak resident memory. Without a cgroup, going over the cap counts as a crash."""

    def __init__(self, pid: int) -> None:
        self.pid, self.peak, self.has_exited = pid, 0.0, False

    def update(self) -> None:
        status = Path(f"/proc/{self.pid}/status").read_text()
        # A child that has exited keeps its entry, without the lines on memory, until it is waited for.
        self.has_exited = "VmHWM" not in status
        if not self.has_exited:
            self.peak = harness.peak_megabytes_in(status) * 1e6
        if self.peak > 4 * CAP:
            os.kill(self.pid, signal.SIGKILL)

    def has_crashed(self) -> bool:
        self.update()
        return self.has_exited or self.peak > CAP


@contextmanager
def watched(pid: int) -> Iterator[MemoryWatch]:
    """Kills the child at the end, because a guard would first finish the calls that are under way."""
    watch, done = MemoryWatch(pid), threading.Event()

    def follow() -> None:
        while not done.wait(0.1):
            watch.update()

    thread = threading.Thread(target=follow)
    thread.start()
    try:
        yield watch
    finally:
        done.set()
        thread.join()
        os.kill(pid, signal.SIGKILL)


@dataclass(frozen=True)
class Task:
    id: str
    token: str
    action: str

    def call(self, case: Case) -> bytes:
        body = compact({"action": self.action, "value": {"it": case.value}})
        return request("POST /v1/propose", {"Authorization": f"Bearer {self.token}", **case.headers}, body)


@dataclass(frozen=True)
class Deployment:
    folder: Path
    cases: Sequence[Case]
    guards: Sequence[harness.Guard]
    watches: Sequence[MemoryWatch]
    store: peers.Server | None

    def open(self, index: int) -> Task:
        """Opens a task for the case at this index, and has it capture what the case needs."""
        case, guard = self.cases[index], self.guards[0]
        params, facts = ({} if it is None else {"list": it} for it in (case.param, case.fact))
        body = {"kind": f"kind_{index}", "prompt": case.prompt, "params": params, "facts": facts}
        opened = guard.control("/v1/tasks", body)
        if case.captured is not None:
            load = Task(opened["id"], opened["token"], f"load_{index}").call(Case("load"))
            with closing(Client(guard.agent_url, load)) as client:
                if (answer := client.send()).status != "200":
                    sys.exit(f"{case.name}: its values were not captured: {answer}")
        return Task(opened["id"], opened["token"], f"call_{index}")

    def cpu_seconds(self) -> float:
        """The guards' CPU time, once they are idle. /proc would give it only to the nearest 10 ms."""

        def read() -> float:
            # This is the id that clock_getcpuclockid(3) gives on Linux.
            return sum(time.clock_gettime(~guard.pid << 3 | 2) for guard in self.guards)

        for _ in range(1000):
            before = read()
            time.sleep(0.01)
            if read() - before < 0.0005:
                break
        return read()

    def crashes(self) -> int:
        return sum(watch.has_crashed() for watch in self.watches)

    def journal_bytes(self) -> int:
        return sum(it.stat().st_size for it in self.folder.glob("data-*/**/*") if it.is_file())

    def store_bytes(self) -> int:
        if self.store is None:
            return 0
        with socket.create_connection(("127.0.0.1", self.store.port), 10) as connection:
            connection.sendall(f'EVAL "{STORE_BYTES}" 0\r\n'.encode())
            return int(connection.recv(1024).removeprefix(b":"))


def write_policy(folder: Path, cases: Sequence[Case], upstreams: dict[str, str]) -> Path:
    """Also writes the files that the tool servers answer with."""
    tools: dict[str, object] = {}
    kinds: dict[str, object] = {}

    def add_tool(name: str, case: Case, result: object, is_trusted: bool) -> None:
        path = "/slow" if case.hangs_up else "/" if result is None else f"/results/{name}"
        (folder / name).write_bytes(compact(result))
        trusts = {"trusts": {"item": ["$[*]"]}} if is_trusted else {}
        upstream = "ordinary" if case == ORDINARY else "hostile"
        tools[name] = {"upstream": upstream, "request": f"POST {path}", **trusts}

    for index, case in enumerate(cases):
        add_tool(f"call_{index}", case, case.result, case.is_trusted)
        allow = {f"call_{index}": {"args": {"it": case.matcher}}}
        if case.captured is not None:
            add_tool(f"load_{index}", case, case.captured, True)
            allow[f"load_{index}"] = {"args": {"it": "any"}}
        params = {} if case.param is None else {"params": {"list": {"type": "array"}}}
        kinds[f"kind_{index}"] = {"allow": allow, "max_blocked": case.max_blocked, **params}
    policy = {
        "version": 1,
        "upstreams": {name: {"http": url} for name, url in upstreams.items()},
        "tools": tools,
        "facts": {"list": {"given": True}},
        "tasks": kinds,
    }
    (folder / "policy.yaml").write_bytes(compact(policy))
    return folder / "policy.yaml"


@dataclass(frozen=True)
class Setup:
    binary: Path
    has_replicas: bool
    workers: int | None

    @contextmanager
    def deploy(self, cases: Sequence[Case]) -> Iterator[Deployment]:
        with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
            folder, start = Path(name), stack.enter_context

            def tool_server(niceness: int) -> str:
                port, program = harness.free_port(), harness.BENCHES / "isolation_tool.py"
                return start(peers.serving(None, port, sys.executable, program, port, folder, niceness)).url

            # The ordinary task has a tool server of its own, so that it never waits for a starved process.
            upstreams = {"hostile": tool_server(19)} | (
                {"ordinary": tool_server(0)} if ORDINARY in cases else {}
            )
            policy = write_policy(folder, cases, upstreams)
            store = start(peers.valkey(folder, None, *STORE_FLAGS)) if self.has_replicas else None
            flags = ["--policy", str(policy), "--listen", "127.0.0.1:0", "--control", "127.0.0.1:0"]
            flags += ["--workers", str(self.workers)] if self.workers else []
            flags += ["--store", f"redis://127.0.0.1:{store.port}"] if store else []
            guards, watches = [], []
            for n in range(2 if store else 1):
                data = folder / f"data-{n}"
                command = [*cgroup_prefix(), str(self.binary), "serve", "--data", str(data), *flags]
                pid = start(harness.running(command, {"TASKGATE_LOG_LEVEL": "error"}))
                watches.append(start(watched(pid)))
                guards.append(
                    harness.Guard(pid, *harness.addresses(data), (data / "control-token").read_text())
                )
            yield Deployment(folder, cases, guards, watches, store)
