"""What the benchmarks share: the release binary, child processes and a running guard."""

import json
import os
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BENCHES = Path(__file__).resolve().parent
#: Opens URLs without the proxy that the environment may name.
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def release_binary() -> Path:
    """Builds taskgate with optimizations, and returns the program."""
    command = ["cargo", "build", "--release", "--locked", "--message-format=json-render-diagnostics"]
    built = subprocess.run(command, cwd=BENCHES.parent, check=True, stdout=subprocess.PIPE, text=True)
    messages = [json.loads(line) for line in built.stdout.splitlines()]
    return next(Path(message["executable"]) for message in messages if message.get("executable"))


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def wait_for(ready: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + 20
    while not ready():
        if time.monotonic() > deadline:
            raise TimeoutError(f"{what} did not start")
        time.sleep(0.02)


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def pinned(core: int | None, command: Sequence[object]) -> list[str]:
    return [*([] if core is None else ["taskset", "-c", str(core)]), *map(str, command)]


@contextmanager
def running(command: Sequence[str], env: Mapping[str, str] | None = None) -> Iterator[int]:
    """Runs a server for the length of the block, and gives its process id."""
    with subprocess.Popen(command, env={**os.environ, **(env or {})}) as process:
        try:
            yield process.pid
        finally:
            process.terminate()


def cpu_seconds(pid: int) -> float:
    """User and system time of all of a process's threads."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def stolen_seconds() -> float:
    """How long a virtual machine's cores have waited for its host, on average."""
    ticks = int(Path("/proc/stat").read_text().split()[8])
    return ticks / os.sysconf("SC_CLK_TCK") / (os.cpu_count() or 1)


def peak_megabytes(pid: int) -> float:
    return peak_megabytes_in(Path(f"/proc/{pid}/status").read_text())


def peak_megabytes_in(status: str) -> float:
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


@dataclass(frozen=True)
class Guard:
    pid: int
    agent_url: str
    control_url: str
    control_token: str

    def control(self, path: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {self.control_token}"}
        with DIRECT.open(urllib.request.Request(self.control_url + path, data, headers), timeout=30) as reply:
            return json.load(reply)


def addresses(data: Path) -> tuple[str, str]:
    """Waits for the guard that has this data folder, and gives its agents' URL and its control URL."""
    wait_for((data / "addresses.json").exists, "taskgate")
    written = json.loads((data / "addresses.json").read_text())
    return written["agent"], written["control"]


@contextmanager
def guard(
    binary: Path, policy: Path, data: Path, env: Mapping[str, str], core: int | None = None
) -> Iterator[Guard]:
    """Runs `taskgate serve` with one worker on free loopback ports."""
    listeners = ["--listen", "127.0.0.1:0", "--control", "127.0.0.1:0"]
    command = [binary, "serve", "--policy", policy, "--data", data, *listeners, "--workers", 1]
    with running(pinned(core, command), {"TASKGATE_LOG_LEVEL": "warn", **env}) as pid:
        yield Guard(pid, *addresses(data), (data / "control-token").read_text())
