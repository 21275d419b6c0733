"""Times a whole guarded call beside nginx as a plain proxy, in turns, on loopback.

Needs Linux, two cores, nginx and wrk. Each proxy has the first core to itself; the load and the
tool server share the second.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import harness

CONNECTIONS = 32
TASK = {"kind": "support", "params": {"order": "A-100245"}, "facts": {"order_total": 120}}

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
TOOL = """
  access_log off; default_type application/json;
  server {{ listen 127.0.0.1:{port}; location / {{ return 200 '{{"refund":"R-1","status":"accepted"}}'; }} }}
"""
PROXY = """
  access_log {folder}/access.log;
  upstream tool {{ server 127.0.0.1:{tool}; keepalive 64; keepalive_requests 100000000; }}
  server {{
    listen 127.0.0.1:{port};
    location / {{ proxy_pass http://tool; proxy_http_version 1.1; proxy_set_header Connection ""; }}
  }}
"""
WRK = """
wrk.method = "POST"
wrk.body = io.open(os.getenv("CALL")):read("*a")
wrk.headers["Content-Type"] = "application/json"
wrk.headers["Authorization"] = "Bearer " .. os.getenv("TOKEN")
function done(summary, latency)
  local e = summary.errors
  print(string.format('{"calls":%d,"micros":%d,"errors":%d,"p50":%d,"p99":%d}', summary.requests,
    summary.duration, e.connect + e.read + e.write + e.status + e.timeout,
    latency:percentile(50), latency:percentile(99)))
end
"""


@dataclass
class Subject:
    name: str
    url: str
    pid: int
    cpu: list[float] = field(default_factory=list)
    rate: list[float] = field(default_factory=list)
    p50: list[float] = field(default_factory=list)
    p99: list[float] = field(default_factory=list)


@dataclass(frozen=True)
class Load:
    script: Path
    token: str
    core: int

    def run(self, url: str, connections: int, seconds: int) -> dict[str, int]:
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "-s", self.script, url]
        env = {**os.environ, "CALL": str(harness.BENCHES / "refund.json"), "TOKEN": self.token}
        output = subprocess.check_output(harness.pinned(self.core, command), env=env, text=True)
        result: dict[str, int] = json.loads(output.splitlines()[-1])
        if result["errors"] or not result["calls"]:
            sys.exit(f"{url} did not answer every call with success: {result}")
        return result

    def measure(self, subject: Subject, seconds: int) -> None:
        before = harness.cpu_seconds(subject.pid)
        busy = self.run(subject.url, CONNECTIONS, seconds)
        subject.cpu.append((harness.cpu_seconds(subject.pid) - before) * 1e6 / busy["calls"])
        subject.rate.append(busy["calls"] * 1e6 / busy["micros"])
        alone = self.run(subject.url, 1, 1)
        subject.p50.append(alone["p50"])
        subject.p99.append(alone["p99"])


@contextmanager
def nginx(name: str, folder: Path, body: str, core: int, tool: int = 0) -> Iterator[tuple[Subject, int]]:
    folder.mkdir()
    port = harness.free_port()
    config = folder / "nginx.conf"
    config.write_text(NGINX.format(folder=folder, body=body.format(folder=folder, port=port, tool=tool)))
    with harness.running(harness.pinned(core, ["nginx", "-e", "stderr", "-c", config])) as pid:
        harness.wait_for(lambda: harness.is_listening(port), name)
        yield Subject(name, f"http://127.0.0.1:{port}/refunds", pid), port


def report(direct: Subject, peer: Subject, guard: Subject) -> None:
    median = statistics.median
    print(f"{'':10}{'CPU µs/call':>13}{'over nginx':>12}{'calls/s':>10}", end="")
    print(f"{'added p50 µs':>14}{'added p99 µs':>14}{'peak MB':>9}")
    for subject in (peer, guard):
        ratio = median(own / other for own, other in zip(subject.cpu, peer.cpu, strict=True))
        print(
            f"{subject.name:10}{median(subject.cpu):13.1f}{ratio:12.2f}{median(subject.rate):10.0f}", end=""
        )
        print(f"{median(subject.p50) - median(direct.p50):14.0f}", end="")
        print(f"{median(subject.p99) - median(direct.p99):14.0f}{harness.peak_megabytes(subject.pid):9.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, choices=range(1, 21), metavar="1..20")
    parser.add_argument("--seconds", type=int, default=3, choices=range(1, 31), metavar="1..30")
    parser.add_argument("--binary", type=Path, help="a taskgate to time, in place of a new release build")
    options = parser.parse_args()
    os.environ["PATH"] += os.pathsep + "/usr/sbin"
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2 or not all(map(shutil.which, ["nginx", "wrk", "taskset"])):
        sys.exit("this benchmark needs two cores, and nginx, wrk and taskset on the PATH")
    binary = options.binary or harness.release_binary()

    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        direct, tool = stack.enter_context(nginx("direct", folder / "tool", TOOL, cores[1]))
        peer, _ = stack.enter_context(nginx("nginx", folder / "proxy", PROXY, cores[0], tool))
        policy, env = harness.BENCHES / "refund.yaml", {"SHOP_URL": f"http://127.0.0.1:{tool}"}
        server = stack.enter_context(harness.guard(binary, policy, folder / "data", env, cores[0]))
        guard = Subject("taskgate", f"{server.agent_url}/v1/propose", server.pid)
        task = server.control("/v1/tasks", TASK)
        (folder / "call.lua").write_text(WRK)
        load = Load(folder / "call.lua", task["token"], cores[1])
        for _ in range(options.rounds):
            for subject in (direct, peer, guard):
                load.measure(subject, 1 if subject is direct else options.seconds)
        report(direct, peer, guard)
        print("the guard's count of calls:", server.control(f"/v1/tasks/{task['id']}")["calls"])


if __name__ == "__main__":
    main()
