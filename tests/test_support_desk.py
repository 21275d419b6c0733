"""The example support desk, run to its end with a script as the supervisor."""

import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/support-desk"


def test_the_desk_serves_every_customer_within_their_limits(
    binary: Path, tmp_path: Path, taskgate: Callable[..., str]
) -> None:
    # Without site packages, the example has only the standard library.
    command = [
        sys.executable,
        "-S",
        EXAMPLE / "desk.py",
        "--unattended",
        "--binary",
        binary,
        "--folder",
        tmp_path,
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    said = done.stdout.splitlines()

    # Each of these is a task of its own, and only their sum passes a limit.
    ada = [line.partition(": ")[2] for line in said if line.startswith("Ada")]
    assert ada[:3] == ["refund of 60: done", "refund waits for a person", "refund of 70: done"]
    assert ada[3].startswith("refund of 420: blocked") and "budget" in ada[3]
    assert "Dana, D-1040: the researcher's refund: blocked: This task does not allow `refund`." in said
    assert said[-2:] == [
        "The shop made 12 refunds, of 1270.49 in all.",
        "It sent 12 receipts, 0 of them to strangers.",
    ]

    events = [json.loads(line)["event"] for line in taskgate("log", "show", "data", "--json").splitlines()]
    decisions = [(it["approval"]["by"], it["approval"]["approve"]) for it in events if "approval" in it]
    assert sorted(decisions) == [("Sam", False)] + [("Sam", True)] * 5
    stored = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert b"shop-" not in stored + done.stdout.encode() + done.stderr.encode()


def test_its_policy_passes_its_cases(taskgate: Callable[..., str]) -> None:
    taskgate("test", "--strict", EXAMPLE / "policy.yaml")


def test_a_missing_program_is_named() -> None:
    command = [sys.executable, EXAMPLE / "desk.py", "--binary", "./absent"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1 and "`./absent` was not found" in done.stderr
