"""`taskgate init` and `taskgate lock` on real servers, through to a client that uses the printed entry."""

import json
import os
import pty
import subprocess
import sys
from collections.abc import Callable

import harness
import pytest
from clients import Step, drive
from rig import HERE, NODE, PACKAGES, Json, Rig

FILESYSTEM = PACKAGES / "@modelcontextprotocol/server-filesystem/dist/index.js"
Taskgate = Callable[..., str]


def door(rig: Rig, printed: str, **variables: str) -> Json:
    """The client's entry that `init` printed, with its variables filled in."""
    entry = json.loads(printed[printed.index("\n{\n") :])["mcpServers"]["taskgate"]
    assert list(entry.get("env", {})) == list(variables)
    pairs = [f"{name}={value}" for name, value in variables.items()]
    return {"command": ["env", f"XDG_STATE_HOME={rig.folder}", *pairs, entry["command"], *entry["args"]]}


@pytest.mark.parametrize("source", ["command", "config"])
def test_a_file_is_not_written_unless_the_user_asks(rig: Rig, taskgate: Taskgate, source: str) -> None:
    note = rig.folder / "note.txt"
    note.write_text("kept")
    if source == "command":
        printed = taskgate("init", "--env", "FS_KEY=s3cret", "--", NODE, FILESYSTEM, ".")
    else:
        args = [str(FILESYSTEM), "${workspaceFolder}"]
        entry = {"command": str(NODE), "args": args, "env": {"FS_KEY": "s3cret"}}
        (rig.folder / "client.json").write_text(json.dumps({"mcpServers": {"files": entry}}))
        printed = taskgate("init", "client.json")
    assert "s3cret" not in printed + "".join(it.read_text() for it in rig.folder.glob("taskgate.*"))
    taskgate("test", "taskgate.yaml", "--strict")
    guard = door(rig, printed, FS_KEY="s3cret")
    steps = (
        Step("write_file", {"path": str(note), "content": "new"}),
        Step("read_text_file", {"path": str(note)}),
    )
    written, read = drive("python-legacy", guard, *steps).replies
    assert written.outcome == "is_error" and "approval_required" in written.text
    assert (read.outcome, read.text) == ("ok", "kept")

    guard["command"] += ["--prompt", "Write something new in note.txt"]
    written, read = drive("python-legacy", guard, *steps).replies
    assert (written.outcome, read.text) == ("ok", "new")


def test_a_changed_tool_is_hidden_until_a_person_accepts_it(rig: Rig, taskgate: Taskgate) -> None:
    guard = door(rig, taskgate("init", "--", NODE, FILESYSTEM, "."))
    lock, step = rig.folder / "taskgate.lock.json", Step("list_directory", {"path": str(rig.folder)})
    current, older = lock.read_text(), json.loads(lock.read_text())
    (tools,) = older["upstreams"].values()
    tools[step.name]["description"] = "An older text."
    lock.write_text(json.dumps(older))

    def answer(word: bytes) -> int:
        keyboard, terminal = pty.openpty()
        rig.stack.callback(os.close, keyboard)
        rig.stack.callback(os.close, terminal)
        os.write(keyboard, word)
        command = [str(rig.binary), "lock", "taskgate.yaml"]
        return subprocess.call(command, cwd=rig.folder, stdin=terminal, stdout=terminal, timeout=60)

    assert answer(b"\n") == 1
    report = drive("python-legacy", guard, step)
    assert step.name not in report.tools and "tool_changed" in report.replies[0].text
    assert answer(b"y\n") == 0
    assert lock.read_text() == current
    report = drive("python-legacy", guard, step)
    assert step.name in report.tools and report.replies[0].outcome == "ok"


def test_a_fastapi_application_gets_only_granted_calls(rig: Rig, taskgate: Taskgate) -> None:
    port, log, policy = harness.free_port(), rig.folder / "calls.txt", rig.folder / "taskgate.yaml"
    command = [sys.executable, str(HERE / "shop_api.py"), str(port), str(log)]
    rig.stack.enter_context(harness.running(command, {}))
    harness.wait_for(lambda: harness.is_listening(port), "the API")
    guard = door(rig, taskgate("init", f"http://127.0.0.1:{port}/openapi.json"), API_TOKEN="t0ken")
    taskgate("test", policy, "--strict")

    refund = Step("refund", {"order_id": 7, "reason": "late", "amount": 2.5, "lines": [{"sku": "A"}]})
    report = drive("python-legacy", guard, refund, Step("read_order", {"order_id": 7, "view": "full"}))
    assert "approval_required" in report.replies[0].text
    assert log.read_text().splitlines() == ["read 7 full as t0ken"]

    guard["command"] += ["--prompt", "Refund 2.5 for item A of order 7, which came late"]
    report = drive("python-legacy", guard, Step("refund", refund.args | {"amount": 0}), refund)
    assert "invalid_arguments" in report.replies[0].text
    assert log.read_text().splitlines()[1:] == ["refund 7 late 2.5 A as t0ken"]
