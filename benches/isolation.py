"""Checks that no task can hurt another: the CPU of the worst calls, how each matcher grows, the delay of a
task beside eight hostile ones, and what a handed-off task can store. Everything runs on loopback.

Needs Linux, an otherwise idle machine, and valkey-server for --replicas.
Exits with 1 if a target is missed, unless --quick is given.
"""

import argparse
import json
import math
import shutil
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import delay
import harness
import isolation_cases as cases
import isolation_clients as clients
from isolation_guards import CAP, Deployment, Setup, cgroup_prefix

MAX_CALL_SECONDS, MAX_GROWTH, MAX_SLOWDOWN, MAX_STORED_BYTES = 0.25, 15, 5, 1 << 20
#: The size n of each matcher's smaller input.
MATCHER_SIZE = 1000
#: Requests a second.
ORDINARY_RATE, PROBE_RATE = 100, 10
#: How long the hostile tasks run before the ordinary one starts.
HEAD_START = 1

T = TypeVar("T")


@dataclass(frozen=True)
class Row:
    subject: str
    measured: str
    target: str = ""
    #: This is None for a figure that has no target.
    is_met: bool | None = None

    def __str__(self) -> str:
        result = {None: "", True: "met", False: "MISSED"}[self.is_met]
        return f"  {self.subject:38} {self.target:>12}  {result:7} {self.measured}"


def verdict(answer: clients.Answer) -> str:
    if answer.status in ("200", "202", clients.NO_ANSWER):
        return {"200": "allowed", "202": "pending"}.get(answer.status, answer.status)
    try:
        body = json.loads(answer.start_of_body)
    except ValueError:
        return answer.status
    return f"{answer.status} {body.get('reason') or body.get('error') or body.get('outcome')}"


def time_call(deployment: Deployment, index: int) -> tuple[float, str]:
    """The guards' CPU seconds for the first call of a new task, and the verdict on it."""
    task, guard = deployment.open(index), deployment.guards[0]
    with closing(clients.Client(guard.agent_url, task.call(deployment.cases[index]))) as client:
        before = deployment.cpu_seconds()
        answer = client.send()
        if answer.status == clients.NO_ANSWER:
            return math.inf, verdict(answer)
        seconds = deployment.cpu_seconds() - before
    guard.control(f"/v1/tasks/{task.id}/close", {})
    return seconds, verdict(answer)


def batches(items: list[T], is_quick: bool) -> list[list[T]]:
    """Each item gets new guards, so that a crash or a peak of memory is its own. A quick run shares them."""
    return [items] if is_quick else [[item] for item in items]


def worst_calls(setup: Setup, shrink: int) -> Iterator[Row]:
    for batch in batches(cases.worst_calls(shrink), shrink > 1):
        with setup.deploy(batch) as deployment:
            for index, case in enumerate(batch):
                seconds, said = time_call(deployment, index)
                has_crashed = deployment.crashes() > 0
                measured = (
                    f"{seconds * 1e3:.1f} ms, {said}, peak {deployment.watches[0].peak / 2**20:.0f} MiB"
                )
                measured += ", a crash" if has_crashed else ""
                is_met = seconds <= MAX_CALL_SECONDS and not has_crashed
                yield Row(case.name, measured, f"{MAX_CALL_SECONDS * 1e3:.0f} ms", is_met)


def matcher_growth(setup: Setup, shrink: int, rounds: int) -> Iterator[Row]:
    n = MATCHER_SIZE // shrink
    pairs = list(zip(cases.matcher_calls(n), cases.matcher_calls(10 * n), strict=True))
    for batch in batches(pairs, shrink > 1):
        with setup.deploy([case for pair in batch for case in pair]) as deployment:
            yield from (growth(deployment, 2 * index, rounds) for index in range(len(batch)))


def growth(deployment: Deployment, index: int, rounds: int) -> Row:
    """Compares the least CPU of the case at `index` with that of the next, which is ten times as large."""
    smaller, larger = [], []
    for _ in range(rounds):
        smaller.append(time_call(deployment, index))
        larger.append(time_call(deployment, index + 1))
        # Noise does not matter to a call this slow, so it is not repeated.
        if larger[-1][0] > 10 * MAX_CALL_SECONDS:
            break
    (small, small_verdict), (large, large_verdict) = min(smaller), min(larger)
    # A refusal may have skipped the work, so it shows nothing about growth.
    did_the_work = all(said in ("allowed", "pending") for _, said in smaller + larger)
    sizes = f"{small * 1e3:.2f} ms {small_verdict}, {large * 1e3:.2f} ms {large_verdict}"
    is_met = did_the_work and large <= MAX_GROWTH * small
    return Row(
        deployment.cases[index].name, f"{large / small:.1f} times ({sizes})", f"{MAX_GROWTH} times", is_met
    )


def counts(statuses: Counter[str]) -> str:
    return ", ".join(f"{status}: {count}" for status, count in sorted(statuses.items()))


def run_ordinary(
    deployment: Deployment, prober: Executor, call: bytes, rate: int, start: float, end: float
) -> tuple[list[tuple[str, float]], int]:
    """The ordinary task's answers, and how many health checks failed meanwhile."""
    guards, checks = (
        deployment.guards,
        [clients.request(f"GET {path}", {}) for path in ("/healthz", "/metrics")],
    )
    probes = [(guard.control_url, check) for guard in guards for check in checks]
    probing = prober.submit(clients.at_fixed_rate, probes, PROBE_RATE, start, end, clients.PROBE_TIMEOUT)
    answers = clients.at_fixed_rate([(it.agent_url, call) for it in guards], rate, start, end, 10)
    return answers, sum(status != "200" or took > clients.PROBE_TIMEOUT for status, took in probing.result())


def beside_hostile_tasks(setup: Setup, shrink: int, rate: int, seconds: int) -> Iterator[Row]:
    hostile = cases.hostile_tasks(shrink)
    with (
        setup.deploy([cases.ORDINARY, *hostile]) as deployment,
        clients.processes(len(hostile), niceness=19) as pool,
        clients.processes(1, niceness=0) as prober,
    ):
        first_task, second_task = (deployment.open(0).call(cases.ORDINARY) for _ in range(2))
        start = time.monotonic()
        alone, failed_alone = run_ordinary(deployment, prober, first_task, rate, start, start + seconds)
        calls = [deployment.open(index).call(case) for index, case in enumerate(hostile, 1)]
        urls, start = [it.agent_url for it in deployment.guards], time.monotonic() + HEAD_START
        loads = [
            pool.submit(clients.without_pause, urls, call, case.hangs_up, start + seconds)
            for case, call in zip(hostile, calls, strict=True)
        ]
        beside, failed_beside = run_ordinary(deployment, prober, second_task, rate, start, start + seconds)
        sent = [load.result() for load in loads]
        for case, statuses in zip(hostile, sent, strict=True):
            yield Row(
                f"answers to {case.name}", counts(statuses) or "it sent nothing, so the run shows nothing"
            )
        crashes, peak = deployment.crashes(), max(watch.peak for watch in deployment.watches)

    runs = {"alone": alone, "beside them": beside}
    p50, p99 = delay.p50_and_p99({name: [took for _, took in answers] for name, answers in runs.items()})
    for name, answers in runs.items():
        yield Row(
            f"ordinary task, {name}",
            f"p50 {p50[name] * 1e3:.2f} ms, p99 {p99[name] * 1e3:.2f} ms, {len(answers)} calls",
        )
    slowdown = p99["beside them"] / p99["alone"]
    yield Row(
        "p99 beside them, over p99 alone",
        f"{slowdown:.1f} times",
        f"{MAX_SLOWDOWN} times",
        all(sent) and slowdown <= MAX_SLOWDOWN,
    )
    failures = Counter(status for status, _ in alone + beside if status != "200")
    yield Row("ordinary calls that did not complete", counts(failures) or "0", "0", not failures)
    yield Row(
        "failed health checks", str(failed_alone + failed_beside), "0", failed_alone + failed_beside == 0
    )
    yield Row("crashes", str(crashes), "0", crashes == 0)
    yield Row("peak memory of a guard", f"{peak / 2**20:.0f} MiB", f"{CAP >> 20} MiB", peak <= CAP)


def handed_off_task(setup: Setup, shrink: int) -> Iterator[Row]:
    calls = cases.after_handoff(shrink)
    with setup.deploy([calls[0][0]]) as deployment:
        task, statuses = deployment.open(0), Counter[str]()

        def send(case: cases.Case, times: int) -> None:
            for guard in deployment.guards:
                with closing(clients.Client(guard.agent_url, task.call(case))) as client:
                    statuses.update(
                        client.send().status for _ in range(math.ceil(times / len(deployment.guards)))
                    )

        def stored() -> Sequence[int]:
            # By then each guard has written what it holds in memory.
            time.sleep(1)
            return deployment.journal_bytes(), deployment.store_bytes()

        send(calls[0][0], 1)
        if deployment.guards[0].control(f"/v1/tasks/{task.id}")["status"] != "handed_off":
            sys.exit("the task was not handed off")
        before = stored()
        statuses.clear()
        for case, times in calls:
            send(case, times)
        journal, store = (after - start for start, after in zip(before, stored(), strict=True))
        crashes = deployment.crashes()
    yield Row("answers", counts(statuses))
    for place, added in [("the journal", journal), *([("the store", store)] if setup.has_replicas else [])]:
        yield Row(f"bytes added to {place}", f"{added:,}", "under 1 MiB", added < MAX_STORED_BYTES)
    yield Row("crashes", str(crashes), "0", crashes == 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, help="a taskgate to time, in place of a new release build")
    parser.add_argument("--replicas", action="store_true", help="two replicas on a valkey-server of 64 MiB")
    parser.add_argument("--quick", action="store_true", help="tiny inputs, only to check that it runs")
    parser.add_argument("--only", choices=["calls", "matchers", "load", "storage"], help="run one part")
    parser.add_argument("--workers", type=int, help="the guard's --workers, in place of its default")
    parser.add_argument(
        "--seconds", type=int, default=15, choices=range(1, 31), metavar="1..30", help="of each load"
    )
    options = parser.parse_args()
    if options.replicas and not shutil.which("valkey-server"):
        sys.exit("not on the PATH: valkey-server; docs/measurements.md says where to get it")
    setup = Setup(options.binary or harness.release_binary(), options.replicas, options.workers)
    shrink, rounds, rate, seconds = (
        (1000, 1, 10, 1) if options.quick else (1, 5, ORDINARY_RATE, options.seconds)
    )
    parts = {
        "calls": ("CPU for one call", worst_calls(setup, shrink)),
        "matchers": (
            f"CPU for ten times the input, from n = {MATCHER_SIZE // shrink}",
            matcher_growth(setup, shrink, rounds),
        ),
        "load": (
            "An ordinary task beside 8 hostile ones",
            beside_hostile_tasks(setup, shrink, rate, seconds),
        ),
        "storage": ("A task that was handed off", handed_off_task(setup, shrink)),
    }

    cap = (
        "a cgroup" if cgroup_prefix() else "no cgroup, so a higher peak of resident memory counts as a crash"
    )
    print(
        "Two replicas on a store of 64 MiB." if options.replicas else "One guard.",
        f"Cap: {CAP >> 20} MiB, with {cap}.",
    )
    print(f"  {'':38} {'target':>12}  {'result':7} measured")
    missed = 0
    for name, (title, rows) in parts.items():
        if options.only in (None, name):
            print(title, flush=True)
            for row in rows:
                print(row, flush=True)
                missed += row.is_met is False
    print(
        "With --quick, these figures say nothing about the targets."
        if options.quick
        else f"Targets missed: {missed}"
    )
    sys.exit(1 if missed and not options.quick else 0)


if __name__ == "__main__":
    main()
