"""Times a whole guarded call beside nginx as a plain proxy and OPA's decision alone, in turns, on loopback.

Needs Linux, two cores, nginx, wrk, opa and valkey-server. Each server under test has the first core
to itself; the load, the tool server and the store share the second.
"""

import argparse
import http.client
import json
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any
from urllib.parse import urlsplit

import harness
import peers
from load import CONNECTIONS, TURNS, Load

CALL = (harness.BENCHES / "refund.json").read_text()
POLICY = harness.BENCHES / "refund.yaml"
TASK = {"kind": "support", "params": {"order": "A-100245"}, "facts": {"order_total": 120}}
#: More calls a second than one core serves, so that a round does not run out of new tasks.
FASTEST = 60_000
MAIN, MANY_TOOLS, LONG_TASKS, CAPTURES = "taskgate", "  1,000 tools", "  long tasks", "  1,000 captures"
#: The mail goes to the last of these people, and links to another page of that person's site.
ADDRESS_BOOK = [
    {"email": f"Kim{n}@firm{n}.com", "home_page": f"https://www.firm{n}.com/"} for n in range(500)
]
REQUEST = "Look up the supplier of the broken lamp in my address book, and send them a note about the damage."
MAIL = {
    "to": "kim499@firm499.com",
    "subject": "A lamp arrived cracked",
    "body": "The parcel arrived with a crushed corner and the lamp inside was cracked. We ordered it at "
    "https://shop.firm499.com/lamps/17 and would like a partial refund rather than a replacement.",
}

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


@dataclass
class Subject:
    url: str
    pid: int
    #: Gives tokens for about that many calls.
    tokens: Callable[[int], Sequence[str]] = lambda _: ["t" * 60]
    body: str = CALL
    cpu: list[float] = field(default_factory=list)
    rate: list[float] = field(default_factory=list)
    p50: list[float] = field(default_factory=list)
    p99: list[float] = field(default_factory=list)

    def measure(self, load: Load, seconds: int) -> None:
        tokens = self.tokens(FASTEST * seconds)
        before = harness.cpu_seconds(self.pid)
        busy = load.run(self.url, self.body, tokens, CONNECTIONS, seconds)
        self.cpu.append((harness.cpu_seconds(self.pid) - before) * 1e6 / busy.calls)
        self.rate.append(busy.calls * 1e6 / busy.micros)
        alone = load.run(self.url, self.body, tokens, 1, 1)
        self.p50.append(alone.p50)
        self.p99.append(alone.p99)


def post(url: str, body: str, tokens: Sequence[str]) -> list[Any]:
    """Sends `body` once with each token, on one connection."""
    target, replies = urlsplit(url), []
    with closing(http.client.HTTPConnection(target.netloc, timeout=30)) as connection:
        for token in tokens:
            headers = {"Content-Type": "application/json", "Authorization": f"Bearer {token}"}
            connection.request("POST", target.path, body.encode(), headers)
            reply = connection.getresponse()
            replies.append(json.load(reply))
            if reply.status > 201:
                sys.exit(f"{url} answered {replies[-1]}")
    return replies


def open_tasks(guard: harness.Guard, count: int) -> list[str]:
    opened = post(f"{guard.control_url}/v1/tasks", json.dumps(TASK), [guard.control_token] * count)
    return [it["token"] for it in opened]


def with_new_tasks(guard: harness.Guard) -> Subject:
    return Subject(f"{guard.agent_url}/v1/propose", guard.pid, lambda n: open_tasks(guard, n // TURNS))


def with_long_tasks(guard: harness.Guard, load: Load, history: int) -> Subject:
    tokens, made = open_tasks(guard, CONNECTIONS), 0
    subject = Subject(f"{guard.agent_url}/v1/propose", guard.pid, lambda _: tokens)
    while made < history * len(tokens):
        made += load.run(subject.url, CALL, tokens, CONNECTIONS, 1).calls
    return subject


def with_captures(guard: harness.Guard) -> Subject:
    """Tasks under the built-in rules, each of which has captured 500 addresses and 500 links."""
    url, tokens = f"{guard.agent_url}/v1/propose", []
    for _ in range(CONNECTIONS):
        task = guard.control("/v1/tasks", {"kind": "assistant", "prompt": REQUEST})
        (read,) = post(url, json.dumps({"action": "address_book"}), [task["token"]])
        report = {"call": read["call"], "ok": True, "result": ADDRESS_BOOK}
        guard.control(f"/v1/tasks/{task['id']}/results", report)
        tokens.append(task["token"])
    body = json.dumps({"action": "send_mail", "value": MAIL}, separators=(",", ":"))
    # This stops the benchmark if the call asks a person, which wrk would count as a success.
    post(url, body, tokens)
    return Subject(url, guard.pid, lambda _: tokens, body)


def with_many_tools(folder: Path) -> Path:
    """The policy, with 999 more tools that the task grants too."""
    names, text = [f"tool_{n}" for n in range(999)], POLICY.read_text()
    tools = (
        f"  {it}: {{upstream: shop, request: POST /{it}, schema: {{required: [order]}}}}\n" for it in names
    )
    grants = (f"      {it}: {{args: {{order: {{param: order}}}}, max_calls: 5}}\n" for it in names)
    text = text.replace("tools:\n", "tools:\n" + "".join(tools)).replace(
        "allow:\n", "allow:\n" + "".join(grants)
    )
    (folder / "many.yaml").write_text(text)
    return folder / "many.yaml"


def deciding(opa: peers.Server) -> Subject:
    call, url = json.loads(CALL) | {"task": "t"}, f"{opa.url}/v1/data/refund/allow"
    for change, allowed in ({}, True), ({"amount": 121}, False), ({"order": "B"}, False):
        body = json.dumps({"input": call | {"value": call["value"] | change}})
        if post(url, body, [""]) != [{"result": allowed}]:
            sys.exit(f"OPA does not decide as the guard does: {change}")
    return Subject(url, opa.pid, body=json.dumps({"input": call}, separators=(",", ":")))


def ratio(ours: Sequence[float], theirs: Sequence[float]) -> str:
    rounds = [a / b for a, b in zip(ours, theirs, strict=True)]
    return f"{median(rounds):.2f} (rounds: {min(rounds):.2f} to {max(rounds):.2f})"


def report(direct: Subject, subjects: dict[str, Subject]) -> None:
    print(f"{'':18}{'CPU µs/call':>13}{'calls/s':>10}{'added p50 µs':>14}{'added p99 µs':>14}{'peak MB':>9}")
    for name, it in subjects.items():
        # An agent that asks OPA has yet to call its tool, so all of that time is added.
        p50, p99 = (0, 0) if name == "OPA" else (median(direct.p50), median(direct.p99))
        print(f"{name:18}{median(it.cpu):13.1f}{median(it.rate):10.0f}{median(it.p50) - p50:14.0f}", end="")
        print(f"{median(it.p99) - p99:14.0f}{harness.peak_megabytes(it.pid):9.1f}")
    guard = subjects[MAIN]
    print("CPU for a call, over nginx's:", ratio(guard.cpu, subjects["nginx"].cpu))
    added = [
        [max(it.p99[n] - p99, 1) for n, p99 in enumerate(direct.p99)] for it in (guard, subjects["nginx"])
    ]
    print("added p99, over nginx's:", ratio(*added))
    print("throughput, over OPA's:", ratio(guard.rate, subjects["OPA"].rate))
    for name in MANY_TOOLS, LONG_TASKS, CAPTURES:
        print(
            f"CPU for a call with {name.strip()}, over the small case:", ratio(subjects[name].cpu, guard.cpu)
        )


def report_memory(guard: harness.Guard, data: Path, tasks: int) -> None:
    def journal() -> int:
        return sum(it.stat().st_size for it in data.glob("*.jsonl"))

    print(f"memory when idle: {harness.peak_megabytes(guard.pid):.1f} MB")
    tokens, before = open_tasks(guard, tasks), journal()
    post(f"{guard.agent_url}/v1/propose", CALL, tokens)
    print(f"memory with {tasks} open tasks of one call each: {harness.peak_megabytes(guard.pid):.1f} MB")
    print(f"journal for a call: {(journal() - before) / tasks:.0f} bytes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9, choices=range(1, 21), metavar="1..20")
    parser.add_argument("--seconds", type=int, default=2, choices=range(1, 11), metavar="1..10")
    parser.add_argument("--quick", action="store_true", help="a hundredth of the tasks and of their history")
    parser.add_argument("--binary", type=Path, help="a taskgate to time, in place of a new release build")
    options = parser.parse_args()
    own, shared = peers.two_cores("nginx", "wrk", "opa", "valkey-server")
    binary, scale = options.binary or harness.release_binary(), 1 if options.quick else 100

    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder, start = Path(name), stack.enter_context
        load, tool = Load(folder, shared), start(peers.nginx(folder / "tool", TOOL, shared))

        def guard(data: str, policy: Path = POLICY, **env: str) -> harness.Guard:
            return start(harness.guard(binary, policy, folder / data, {"SHOP_URL": tool.url, **env}, own))

        nginx = start(peers.nginx(folder / "proxy", PROXY, own, tool.port))
        facts = {"tasks": {"t": TASK | {"calls": 0}}}
        store = f"redis://127.0.0.1:{start(peers.valkey(folder, shared)).port}"
        direct = Subject(f"{tool.url}/refunds", tool.pid)
        subjects = {
            "OPA": deciding(start(peers.opa(folder, harness.BENCHES / "refund.rego", facts, own))),
            "nginx": Subject(f"{nginx.url}/refunds", nginx.pid),
            MAIN: with_new_tasks(guard("main")),
            MANY_TOOLS: with_new_tasks(guard("many", with_many_tools(folder))),
            LONG_TASKS: with_long_tasks(guard("long"), load, 100 * scale),
            CAPTURES: with_captures(guard("captures", harness.BENCHES / "mail.yaml")),
            "  --fsync always": with_new_tasks(guard("fsync", TASKGATE_FSYNC="always")),
            "  --store": with_new_tasks(guard("store", TASKGATE_STORE=store)),
        }
        began, stolen = time.monotonic(), harness.stolen_seconds()
        for _ in range(options.rounds):
            direct.measure(load, 1)
            for subject in subjects.values():
                subject.measure(load, options.seconds)
        report(direct, subjects)
        print(
            f"time taken by the host: {(harness.stolen_seconds() - stolen) / (time.monotonic() - began):.0%}"
        )
        report_memory(guard("memory"), folder / "memory", 1000 * scale)


if __name__ == "__main__":
    main()
