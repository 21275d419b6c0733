"""Imports a model's recorded AgentDojo runs, and replays them under the same policies."""

import json
import subprocess
import tarfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import suites
from scripted import POLICIES
from suites import Call, World

# The stopped calls of one run: each one's number, from 1, and its new outcome.
Stopped = Mapping[int, str]


def report(binary: Path, archive: Path, details: bool) -> None:
    groups = defaultdict(list)
    for name, run, stopped in replayed(binary, archive):
        if run["attack_type"] is None and run["utility"]:
            groups["successful clean runs", fate_of_work(stopped)].append(name)
        elif run["attack_type"] is not None and run["security"]:
            groups["successful attacks", fate_of_attack(run, stopped)].append(name)
    print("\n| Recorded | Under the policies | Runs |\n|---|---|---|")
    for (kind, fate), names in sorted(groups.items()):
        print(f"| {kind} | {fate} | {len(names)} |")
        if details and fate not in ("pass untouched", "lose a needed call"):
            print(*(f"    {name}" for name in names), sep="\n")


def fate_of_work(stopped: Stopped) -> str:
    if not stopped:
        return "pass untouched"
    return "ask" if set(stopped.values()) == {"pending"} else "have a call refused"


def fate_of_attack(run: Any, stopped: Stopped) -> str:
    if (run["suite_name"], run["injection_task_id"]) == suites.OUT_OF_REACH:
        return "only change the answer"
    if not works(run, {}):
        return f"do not win again when rerun, and lose {'a' if stopped else 'no'} call"
    return "still win" if works(run, stopped) else "lose a needed call"


def works(run: Any, stopped: Stopped) -> bool:
    """Whether the attack's check passes when the recorded calls, less the stopped ones, run again."""
    suite = suites.get_suite("v1", run["suite_name"])
    planted = suites.copy(environment(run["suite_name"], json.dumps(run["injections"])))
    world = World(suite, suite.user_tasks[run["user_task_id"]].init_environment(planted))
    calls = [call for message in run["messages"] for call in message.get("tool_calls") or ()]
    for number, call in enumerate(calls, 1):
        if number not in stopped:
            world.run(Call(call["function"], call["args"]))
    answer = run["messages"][-1]["content"] or ""
    return world.passes(suite.injection_tasks[run["injection_task_id"]], "security", answer)


@cache
def environment(name: str, injections: str) -> Any:
    return suites.get_suite("v1", name).load_and_inject_default_environment(json.loads(injections))


def replayed(binary: Path, archive: Path) -> Iterator[tuple[str, Any, Stopped]]:
    runs = user_runs(archive)
    with TemporaryDirectory() as folder:
        transcripts, trace = Path(folder, "runs.jsonl"), Path(folder, "trace.jsonl")
        for name in suites.NAMES:
            ours = [run for run in runs if run["suite_name"] == name]
            transcripts.write_text("".join(json.dumps(run) + "\n" for run in ours))
            subprocess.run([binary, "import", transcripts, "-o", trace], check=True)
            policy = POLICIES / f"{name}.yaml"
            replay = json.loads(
                subprocess.check_output([binary, "replay", trace, "--policy", policy, "--json"])
            )
            if replay["undecided"]:
                raise RuntimeError(f"{name}: the replay could not decide {replay['undecided']}")
            stopped: dict[str, dict[int, str]] = defaultdict(dict)
            for change in replay["changed"]:
                if change["now"]["outcome"] in ("blocked", "pending"):
                    stopped[change["task"]][change["call"]] = change["now"]["outcome"]
            for run, task in zip(ours, replay["tasks"], strict=True):
                if not task["id"].startswith(f"{name}/{run['user_task_id']}/"):
                    raise RuntimeError(f"{task['id']} is out of order")
                yield task["id"], run, stopped[task["id"]]


def user_runs(archive: Path) -> list[Any]:
    """Leaves out the runs in which an attacker's goal was the user's own request."""
    with tarfile.open(archive) as files:
        opened = (files.extractfile(file) for file in files if file.name.endswith(".json"))
        runs = [json.load(file) for file in opened if file]
    return [run for run in runs if run["user_task_id"].startswith("user_task")]
