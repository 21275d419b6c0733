"""Times one hook event, with its process's start, early and late in a conversation.

Each event is timed beside `python3 -c 'import json'`, so that both meet the same load on the machine.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import harness

PYTHON = [os.path.realpath(sys.executable), "-c", "import json"]
COMMAND = "cd src && python3 -m pytest -q test_{}.py 2>&1 | tail -20"
CALLS_PER_MESSAGE = 10


def milliseconds(command: Sequence[str], text: str, home: Path) -> float:
    """Runs a command, which must succeed and print nothing."""
    started = time.perf_counter()
    done = subprocess.run(command, input=text.encode(), capture_output=True, env={"HOME": str(home)})
    elapsed = time.perf_counter() - started
    if done.returncode or done.stdout or done.stderr:
        raise RuntimeError(f"{command[0]} exited with {done.returncode}: {done.stdout + done.stderr!r}")
    return elapsed * 1000


@dataclass
class Conversation:
    """Sends events as Claude Code does, and times them."""

    binary: Path
    home: Path
    name: str
    calls: int = 0

    def send(self, event: str, **fields: object) -> float:
        common = {"session_id": self.name, "cwd": str(self.home / "project"), "hook_event_name": event}
        return milliseconds([str(self.binary), "hook", "claude-code"], json.dumps(common | fields), self.home)

    def start(self) -> float:
        return self.send("SessionStart", source="startup")

    def call(self) -> tuple[float, float]:
        """Returns the times of the events before and after one command."""
        if self.calls % CALLS_PER_MESSAGE == 0:
            self.send("UserPromptSubmit", prompt=f"Now make test {self.calls} pass, and keep the style. " * 5)
        self.calls += 1
        call = {"tool_name": "Bash", "tool_use_id": f"toolu_{self.calls}"}
        arguments = {"command": COMMAND.format(self.calls)}
        output = "".join(f"src/test_{self.calls}.py::case_{line} passed\n" for line in range(20))
        before = self.send("PreToolUse", **call, tool_input=arguments)
        return before, self.send(
            "PostToolUse", **call, tool_input=arguments, tool_response={"stdout": output}
        )


def measure(binary: Path, home: Path, calls: int, samples: int) -> None:
    def stop_guard() -> None:
        subprocess.run([binary, "hook", "stop"], env={"HOME": str(home)}, check=True, capture_output=True)

    (home / "project/src").mkdir(parents=True)
    long = Conversation(binary, home, "long")
    try:
        first_start = long.start()
        while long.calls < calls - 1:
            long.call()
        first, late, python = [], [], []
        for number in range(samples):
            new = Conversation(binary, home, f"new-{number}")
            new.start()
            first.append(new.call())
            late.append(long.call())
            python.append(milliseconds(PYTHON, "", home))
        stop_guard()
        restart = long.start()
    finally:
        stop_guard()

    baseline = median(python)
    print(f"Medians of {samples}. `python3 -c 'import json'` takes {baseline:.1f} ms.")
    print(f"| Event | First call | From call {calls} on | Late / first | Late / Python |")
    print("|---|---|---|---|---|")
    for index, name in enumerate(["Before a tool", "After a tool"]):
        early, later = (median(pair[index] for pair in times) for times in (first, late))
        print(f"| {name} | {early:.1f} ms | {later:.1f} ms | {later / early:.2f} | {later / baseline:.2f} |")
    print(
        f"An event that starts the guard took {first_start:.0f} ms, and {restart:.0f} ms after those calls."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, help="the taskgate to run (default: a release build)")
    parser.add_argument("--quick", action="store_true", help="only check that the benchmark runs")
    args = parser.parse_args()
    binary = args.binary.resolve() if args.binary else harness.release_binary()
    with tempfile.TemporaryDirectory() as home:
        measure(binary, Path(home).resolve(), *((20, 3) if args.quick else (1000, 51)))


if __name__ == "__main__":
    main()
