"""Other projects' servers, which the benchmarks run beside the guard."""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import harness

NGINX = """
daemon off; master_process off; pid {folder}/pid; error_log stderr;
events {{ worker_connections 1024; }}
http {{
  client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
  uwsgi_temp_path {folder}; scgi_temp_path {folder};
  keepalive_requests 100000000;
  {body}
}}
"""


@dataclass(frozen=True)
class Server:
    pid: int
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"


def two_cores(*programs: str) -> list[int]:
    """Gives two cores, or stops if they or one of these programs are missing."""
    os.environ["PATH"] += os.pathsep + "/usr/sbin"
    cores = sorted(os.sched_getaffinity(0))
    missing = [it for it in ("taskset", *programs) if not shutil.which(it)]
    if missing:
        sys.exit(f"not on the PATH: {', '.join(missing)}; docs/measurements.md says where to get them")
    if len(cores) < 2:
        sys.exit("this benchmark needs two cores")
    return cores[:2]


@contextmanager
def serving(core: int | None, port: int, *command: object) -> Iterator[Server]:
    with harness.running(harness.pinned(core, command)) as pid:
        harness.wait_for(lambda: harness.is_listening(port), str(command[0]))
        yield Server(pid, port)


@contextmanager
def nginx(folder: Path, body: str, core: int, tool: int = 0) -> Iterator[Server]:
    """`body` is its `http` block, with places for the `folder`, its `port` and the `tool`'s."""
    folder.mkdir()
    port, config = harness.free_port(), folder / "nginx.conf"
    config.write_text(NGINX.format(folder=folder, body=body.format(folder=folder, port=port, tool=tool)))
    with serving(core, port, "nginx", "-e", "stderr", "-c", config) as server:
        yield server


@contextmanager
def opa(folder: Path, rules: Path, data: object, core: int) -> Iterator[Server]:
    port, file = harness.free_port(), folder / "opa.json"
    file.write_text(json.dumps(data))
    flags = ["--server", "--skip-version-check", "--log-level=error", f"--addr=127.0.0.1:{port}"]
    with serving(core, port, "opa", "run", *flags, rules, file) as server:
        yield server


@contextmanager
def valkey(folder: Path, core: int | None, *more_flags: str) -> Iterator[Server]:
    """With the persistence that docs/reference/replicas.md asks for."""
    port = harness.free_port()
    durable = ["--appendonly", "yes", "--appendfsync", "always", "--save", "", "--dir", folder]
    flags = ["--bind", "127.0.0.1", "--port", port, "--logfile", "valkey.log", *durable]
    with serving(core, port, "valkey-server", *flags, *more_flags) as server:
        yield server
