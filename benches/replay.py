"""Times `taskgate replay --json` on one core, beside Python's json.loads over the same file.

Needs Linux, and about 1.3 GB of temporary space for each million calls.
"""

import argparse
import hashlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

import harness

POLICY = harness.BENCHES / "refund.yaml"
TASK = {"kind": "support", "params": {"order": "A-100245"}, "facts": {"order_total": 120}}
CALLS_IN_A_TASK = 10
OPEN_AT_ONCE = 100
PEER = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)"


class Shop(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\n{}")


def record_one_task(binary: Path, data: Path) -> list[dict[str, Any]]:
    """The records of a task that a real guard served."""
    with HTTPServer(("127.0.0.1", 0), Shop) as shop:
        threading.Thread(target=shop.serve_forever, daemon=True).start()
        with harness.guard(
            binary, POLICY, data, {"SHOP_URL": f"http://127.0.0.1:{shop.server_port}"}
        ) as guard:
            task = guard.control("/v1/tasks", TASK)
            headers = {"Authorization": f"Bearer {task['token']}", "Content-Type": "application/json"}
            call = (harness.BENCHES / "refund.json").read_bytes()
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            for _ in range(CALLS_IN_A_TASK):
                request = urllib.request.Request(f"{guard.agent_url}/v1/propose", call, headers)
                opener.open(request, timeout=30).close()
            guard.control(f"/v1/tasks/{task['id']}/close", {})
        shop.shutdown()
    exported = subprocess.run([binary, "log", "export", data], check=True, stdout=subprocess.PIPE)
    return [json.loads(line) for line in exported.stdout.splitlines()]


def write_trace(path: Path, records: list[dict[str, Any]], tasks: int) -> None:
    """Repeats the task under new ids, with the records of several tasks interleaved."""

    def middle(record: dict[str, Any]) -> bytes:
        fields = {key: record[key] for key in ("at", "task", "event") if key in record}
        return json.dumps(fields, separators=(",", ":")).encode()[1:-1]

    seq, head, original = 0, b"0" * 64, records[-1]["task"].encode()
    with path.open("wb") as out:

        def append(fields: bytes) -> None:
            nonlocal seq, head
            seq += 1
            line = b'{"v":1,"seq":%d,%s' % (seq, fields)
            head = hashlib.sha256(head + line).hexdigest().encode()
            out.write(b'%s,"hash":"%s"}\n' % (line, head))

        for record in records:
            if "task" not in record:
                append(middle(record))
        of_the_task = [middle(record) for record in records if "task" in record]
        for first in range(0, tasks, OPEN_AT_ONCE):
            ids = [b"t_%0*d" % (len(original) - 2, n) for n in range(first, min(first + OPEN_AT_ONCE, tasks))]
            for fields in of_the_task:
                for task_id in ids:
                    append(fields.replace(original, task_id))


@dataclass(frozen=True)
class Usage:
    seconds: float = 0
    megabytes: float = 0


def measure(command: list[object], output: Path) -> Usage:
    """CPU time, and peak memory as last sampled: the kernel's own figure would count this script's too."""
    usage, core = Usage(), min(os.sched_getaffinity(0))
    with output.open("wb") as out, subprocess.Popen(harness.pinned(core, command), stdout=out) as process:
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            if "VmHWM" in (status := Path(f"/proc/{process.pid}/status").read_text()):
                usage = replace(usage, megabytes=harness.peak_megabytes_in(status))
            time.sleep(0.005)
        process.returncode = os.waitstatus_to_exitcode(ended[1])
    if process.returncode:
        sys.exit(f"{command[0]} exited with {process.returncode}")
    return replace(usage, seconds=ended[2].ru_utime + ended[2].ru_stime)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 21), metavar="1..20")
    parser.add_argument("--binary", type=Path, help="a taskgate to time, in place of a new release build")
    options = parser.parse_args()
    binary = (options.binary or harness.release_binary()).resolve()

    with tempfile.TemporaryDirectory() as name:
        trace, output = Path(name, "trace.jsonl"), Path(name, "output")
        records = record_one_task(binary, Path(name, "data"))
        print(f"{'calls':>10}{'file MB':>9}{'calls/CPU s':>13}{'peak MB':>9}{'CPU over json.loads':>21}")
        for asked in options.calls:
            tasks = max(1, asked // CALLS_IN_A_TASK)
            calls, own, ratios = tasks * CALLS_IN_A_TASK, [], []
            write_trace(trace, records, tasks)
            for _ in range(options.rounds):
                own.append(measure([binary, "replay", trace, "--policy", POLICY, "--json"], output))
                totals = json.loads(output.read_bytes())["totals"]
                if (totals["calls"]["completed"], totals["changed"]) != (calls, 0):
                    sys.exit(f"the replay did not complete {calls} calls: {totals}")
                ratios.append(own[-1].seconds / measure([sys.executable, "-c", PEER, trace], output).seconds)
            rate = calls / statistics.median(usage.seconds for usage in own)
            print(f"{calls:10}{trace.stat().st_size / 1e6:9.0f}{rate:13.0f}", end="")
            print(
                f"{max(usage.megabytes for usage in own):9.1f}{statistics.median(ratios):21.2f}", flush=True
            )


if __name__ == "__main__":
    main()
