"""`taskgate approvals`, against `taskgate serve` and `taskgate mcp`."""

import hashlib
import json
import os
import signal
import socket
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import harness
import httpx
import pytest
from approving import Json, Task, Tool

Taskgate = Callable[..., str]


@pytest.fixture(autouse=True)
def state(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """The default folder of `taskgate mcp`."""
    for name in [name for name in os.environ if name.startswith("TASKGATE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return tmp_path / "state/taskgate"


@contextmanager
def stdio(binary: Path, policy: Path, prompt: str) -> Iterator[Callable[[Json], Any]]:
    """Runs `taskgate mcp`, and gives a function that calls `send`."""
    command = [str(binary), "mcp", "--policy", str(policy), "--task", "mail", "--prompt", prompt]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def ask(method: str, params: Json) -> Any:
            assert process.stdin and process.stdout
            message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            print(json.dumps(message), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())["result"]

        client = {"name": "test", "version": "1"}
        ask("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client})
        yield lambda arguments: ask("tools/call", {"name": "send", "arguments": arguments})


def test_every_guard_is_found_with_no_flags(
    binary: Path, taskgate: Taskgate, tool: Tool, tmp_path: Path, state: Path
) -> None:
    policy = tool.policy(tmp_path)
    with (
        harness.guard(binary, policy, tmp_path / "taskgate-data", {}) as guard,
        stdio(binary, policy, "first") as first,
        stdio(binary, policy, "second") as second,
    ):
        assert taskgate("approvals", "list") == "No call waits for a person.\n"
        task = Task(guard, "served")
        task.call("send", {"to": "a"})
        assert first({"to": "b"})["isError"] and second({"to": "c"})["isError"]
        listed = json.loads(taskgate("approvals", "list", "--json"))["approvals"]
        ids = {it["prompts"][0]: it["id"] for it in listed}
        assert list(ids) == ["served", "first", "second"] and not tool.received

        assert taskgate("approvals", "approve", ids["second"], "--by", "ops") == f"approved {ids['second']}\n"
        taskgate("approvals", "deny", ids["first"])
        taskgate("approvals", "approve", ids["first"], status=2)
        taskgate("approvals", "approve", "t_0-a1", status=2)
        assert not second({"to": "c"}).get("isError")
        assert "approval_denied" in first({"to": "b"})["content"][0]["text"]
        assert task.call("send", {"to": "a"})["outcome"] == "pending"
        assert tool.received == [{"to": "c"}]
        assert 'approved by "ops"' in taskgate("log", "show", state / "instance-2")

        consoles = taskgate("approvals", "console").splitlines()
        assert consoles[0] == f"{guard.control_url}/console  token in taskgate-data/control-token"
        assert len(consoles) == 3 and consoles[2].endswith(str(state / "instance-2/control-token"))
        assert len(taskgate("approvals", "console", "--data", state).splitlines()) == 2
        assert ids["served"] in taskgate("approvals", "list", "--control", guard.control_url)
    taskgate("approvals", "list", status=2)


def test_the_list_is_whole_and_safe_on_a_terminal(
    binary: Path, taskgate: Taskgate, tool: Tool, tmp_path: Path
) -> None:
    with harness.guard(binary, tool.policy(tmp_path), tmp_path / "taskgate-data", {}) as guard:
        Task(guard, "Hi\n  why  none\x1b[2J").call("send", {"to\u202e": "a\x9b\ufe01", "body": "x" * 9000})
        shown = taskgate("approvals", "list")
    assert shown.isascii() and "\x1b" not in shown
    for part in [r'"Hi\n  why  none\u001b[2J"', r'"to\u202e": "a\u009b\ufe01"', "x" * 9000, "every `send`"]:
        assert part in shown


def test_a_token_goes_to_no_address_but_its_running_guard(
    binary: Path, taskgate: Taskgate, tool: Tool, tmp_path: Path
) -> None:
    policy, data = tool.policy(tmp_path), tmp_path / "taskgate-data"
    with harness.guard(binary, policy, data, {}) as guard:
        os.kill(guard.pid, signal.SIGKILL)
    with socket.create_server(("127.0.0.1", 0)) as stranger, stdio(binary, policy, "alive") as send:
        address = f"http://127.0.0.1:{stranger.getsockname()[1]}"
        (data / "addresses.json").write_text(json.dumps({"agent": address, "control": address}))
        send({"to": "a"})
        assert '"alive"' in taskgate("approvals", "list")
        taskgate("approvals", "list", "--control", address, status=2)
        stranger.setblocking(False)
        with pytest.raises(BlockingIOError):
            stranger.accept()


def test_an_approver_pages_decides_and_withdraws_with_their_own_token(
    binary: Path, taskgate: Taskgate, tool: Tool, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    token, file = taskgate("approvals", "new-token", "Dana").strip(), tmp_path / "approvers.yaml"
    dana = {"token_sha256": hashlib.sha256(token.encode()).hexdigest()}
    file.write_text(json.dumps({"approvers": {"Dana": dana}}))
    data, env = tmp_path / "taskgate-data", {"TASKGATE_APPROVERS": str(file)}
    with harness.guard(binary, tool.policy(tmp_path), data, env) as guard:
        monkeypatch.setenv("TASKGATE_APPROVER_TOKEN", token)
        task, other = Task(guard), Task(guard)
        ids = [it.call("send", {"to": to})["approval"] for it, to in [(task, "a"), (task, "b"), (other, "c")]]

        def listed(*flags: str) -> list[str]:
            return [
                it["id"] for it in json.loads(taskgate("approvals", "list", "--json", *flags))["approvals"]
            ]

        page = taskgate("approvals", "list", "--limit", "2")
        assert (
            ids[2] not in page
            and listed("--after", page.split()[-1]) == listed("--task", other.id) == ids[2:]
        )
        assert listed("--kind", "mail") == ids and not listed("--kind", "other")

        shown = next(line for line in page.splitlines() if "to approve" in line).split("taskgate ")[1].split()
        taskgate("task", "prompt", task.id, "Stop.")
        taskgate(*shown, status=2)
        assert taskgate("approvals", "approve", ids[0], "--by", "Lee") == f"approved {ids[0]}\n"
        assert taskgate("approvals", "approve", ids[0]) == f'approved {ids[0]} already, by "Dana"\n'
        assert 'decided by "Dana"' in taskgate("approvals", "list", "--state", "approved")
        assert taskgate("approvals", "withdraw", ids[0]) == f"withdrawn {ids[0]}\n"
        assert listed("--state", "withdrawn") == ids[:1]
        assert task.call("send", {"to": "a"})["outcome"] == "pending" and not tool.received

        monkeypatch.setenv("TASKGATE_APPROVER_TOKEN", "wrong")
        taskgate("approvals", "approve", ids[1], status=2)


def test_a_subject_is_opened_with_a_secret_and_a_value_is_remembered_for_them(
    binary: Path, taskgate: Taskgate, tool: Tool, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    upstreams = {"mail": {"http": tool.url, "headers": {"X-Key": "{secrets.mail_key}"}}}
    tasks = {"mail": {"allow": {"send": {"args": {"to": {"any_of": ["prompt", "ask"]}}}}}}
    policy = tool.policy(tmp_path, upstreams=upstreams, tasks=tasks)
    with harness.guard(binary, policy, tmp_path / "taskgate-data", {}):
        opening = ["task", "open", "mail", "--subject", "7", "--attribute", "tier=2", "--secret", "mail_key"]
        taskgate(*opening, status=2)
        taskgate(*opening[:-1], "mail_key=hers", status=2)
        monkeypatch.setenv("TASKGATE_SECRET_MAIL_KEY", "hers")
        first, second = (json.loads(taskgate(*opening, "--prompt", "Write to Ada.")) for _ in range(2))
        assert json.loads(taskgate("task", "show", first["id"]))["subject"] == {"id": "7", "tier": 2}

        def send(task: Json, to: str, status: int) -> Any:
            call = ["task", "propose", "--token", task["token"], "send", json.dumps({"to": to})]
            return json.loads(taskgate(*call, status=status))

        bob, cy = (send(first, to, 1)["approval"] for to in ["Bob", "Cy"])
        assert 'in doubt   "to": "Bob"' in taskgate("approvals", "list", "--subject", "7")
        assert taskgate("approvals", "list", "--subject", "8") == "No request matches.\n"
        remembered = taskgate("approvals", "approve", bob, "--remember", "subject")
        assert "for the subject" in remembered and '"to": "Bob"' in remembered
        assert "for the task" in taskgate("approvals", "approve", "--remember", cy)
        send(second, "Bob", 0)
        send(second, "Cy", 1)
        send(second, "Ada", 0)
        taskgate("task", "prompt", second["id"], "Write to nobody.", "--replace")
        assert send(second, "Ada", 1)["outcome"] == "pending"
        assert tool.received == [{"to": "Bob"}, {"to": "Ada"}]


def test_a_guard_on_stdio_takes_approvers(
    binary: Path, taskgate: Taskgate, tool: Tool, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    dana = {"token": "${TASKGATE_APPROVER_TOKEN}", "roles": "lead"}
    (tmp_path / "approvers.yaml").write_text(json.dumps({"approvers": {"Dana": dana}}))
    monkeypatch.setenv("TASKGATE_APPROVERS", str(tmp_path / "approvers.yaml"))
    monkeypatch.setenv("TASKGATE_APPROVER_TOKEN", "the-token-of-a-team-lead")
    tasks = {"mail": {"allow": {"send": {"args": "any", "approve": {"by": "lead"}}}}}
    with stdio(binary, tool.policy(tmp_path, tasks=tasks), "Write.") as send:
        approval = send({"to": "a"})["_meta"]["taskgate"]["approval"]
        assert "needs role lead" in taskgate("approvals", "list") and not tool.received
        taskgate("approvals", "approve", approval)
        assert not send({"to": "a"}).get("isError")


def test_a_task_is_shown_with_its_children(
    binary: Path, taskgate: Taskgate, tool: Tool, tmp_path: Path
) -> None:
    tasks = {"mail": {"allow": {"send": {"args": "any", "approve": True}}, "delegates": ["mail"]}}
    with harness.guard(binary, tool.policy(tmp_path, tasks=tasks), tmp_path / "taskgate-data", {}) as guard:
        parent = Task(guard)
        headers = {"Authorization": f"Bearer {parent.token}"}
        url = f"{guard.agent_url}/v1/delegate"
        child = httpx.post(url, json={"kind": "mail"}, headers=headers, trust_env=False).json()
        assert [it["id"] for it in json.loads(taskgate("task", "show", parent.id))["children"]] == [
            child["id"]
        ]
        asked = json.loads(taskgate("task", "propose", "--token", child["token"], "send", status=1))
        assert f"child of   {parent.id}" in taskgate("approvals", "list", "--task", child["id"])
        taskgate("approvals", "deny", asked["approval"])
