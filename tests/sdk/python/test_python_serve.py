"""Starting a private guard, reaching a running one, and failing closed without one."""

import asyncio
import signal
import socket
import ssl
import subprocess
import sys
import time
import traceback

import pytest

import taskgate

POLICY = "version: 1\ntools: { a: {}, b: {} }\ntasks: { job: { allow: { a: { args: any } } } }\n"


@pytest.fixture
def policy(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temp"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temp"))
    (tmp_path / "temp").mkdir()
    (tmp_path / "my policy.yaml").write_text(POLICY)
    return tmp_path / "my policy.yaml"


def listens(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(url.rpartition(":")[2]))) == 0


def temporary(policy):
    return list((policy.parent / "temp").iterdir())


def test_a_guard_stops_with_its_block_and_leaves_nothing(policy):
    with taskgate.serve(policy) as guard, guard.task("job") as task:
        task.propose("a")
        assert listens(guard.agent_url) and temporary(policy)
    assert not listens(guard.agent_url) and not temporary(policy)
    assert task.outcome().calls.completed == 1
    guard.close()


def test_the_same_in_asynchronous_code(policy):
    async def main():
        async with taskgate.serve(policy) as guard, await guard.task.aio("job") as task:
            await asyncio.gather(*(task.propose.aio("a") for _ in range(5)))
        return guard, await task.outcome.aio()

    guard, outcome = asyncio.run(main())
    assert outcome.calls.completed == 5 and not listens(guard.agent_url)


def test_a_policy_error_has_the_binarys_message(policy):
    policy.write_text("version: 1\ntool: {}\n")
    with pytest.raises(
        taskgate.TaskgateError, match=r"policy.yaml:2:1: unknown key `tool`.*try `tools`"
    ) as caught:
        taskgate.serve(policy)
    assert type(caught.value) is taskgate.TaskgateError and not temporary(policy)
    with pytest.raises(taskgate.TaskgateError, match=r"absent\.yaml"):
        taskgate.serve(policy.with_name("absent.yaml"))


def test_a_missing_binary_is_named(policy, monkeypatch):
    monkeypatch.setenv("TASKGATE_BINARY", str(policy.with_name("absent")))
    with pytest.raises(taskgate.GuardUnavailable, match=r"cannot run .*absent"):
        taskgate.serve(policy)
    assert not temporary(policy)


def test_a_guard_does_not_outlive_a_killed_parent_even_one_with_a_fork(policy):
    program = """
import os, sys, taskgate
guard = taskgate.serve(sys.argv[1])
if os.fork() == 0:
    guard.close()  # This is not the fork's to stop.
    print(guard.agent_url, flush=True)
sys.stdin.read()
"""
    command = [sys.executable, "-c", program, policy]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as parent:
        url = parent.stdout.readline().strip()
        assert listens(url)
        parent.send_signal(signal.SIGKILL)
        deadline = time.monotonic() + 30
        while temporary(policy) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert not listens(url) and not temporary(policy)


def test_only_explicit_settings_weaken_a_private_guard(policy, monkeypatch, caplog):
    monkeypatch.setenv("TASKGATE_SHADOW", "1")
    with taskgate.serve(policy) as guard, guard.task("job") as task, pytest.raises(taskgate.Refused):
        task.propose("b")
    with taskgate.serve(policy, args=["--shadow"]) as guard, guard.task("job") as task:
        task.propose("b")
    assert task.outcome().unauthorized_executed == 1 and "SHADOW MODE" in caplog.text


def test_a_data_folder_keeps_tasks_and_leads_to_its_running_guard(policy):
    data = policy.with_name("data")
    with taskgate.serve(policy, data=data):
        task = taskgate.connect(data=data).task("job")
        task.propose("a")
        with pytest.raises(taskgate.TaskgateError, match="another taskgate has locked this folder"):
            taskgate.serve(policy, data=data)
    with pytest.raises(taskgate.GuardUnavailable, match="not running"):
        taskgate.connect(data=data)
    with taskgate.serve(policy, data=data) as guard, guard.attach(task.id, task.token) as again:
        again.propose("a")
    assert again.outcome().calls.completed == 2


def test_connecting_by_variables(policy, monkeypatch):
    token = "a-control-token-that-is-long-enough"
    with taskgate.serve(policy, env={"TASKGATE_CONTROL_TOKEN": token}) as guard:
        monkeypatch.setenv("TASKGATE_CONTROL", guard.control_url.removeprefix("http://"))
        with pytest.raises(ValueError, match="TASKGATE_CONTROL_TOKEN"):
            taskgate.connect()
        monkeypatch.setenv("TASKGATE_CONTROL_TOKEN", token)
        assert taskgate.connect().approvals() == []
        with pytest.raises(ValueError, match="TASKGATE_LISTEN"):
            taskgate.connect().task("job")
        monkeypatch.setenv("TASKGATE_LISTEN", guard.agent_url)
        with taskgate.connect() as other, other.task("job") as task:
            monkeypatch.setenv("TASKGATE_TOKEN", task.token)
            taskgate.attach().propose("a")
        assert task.outcome().calls.completed == 1 and listens(guard.agent_url)


def test_connecting_over_tls(policy):
    cert, key, data = (policy.with_name(name) for name in ("cert.pem", "key.pem", "data"))
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=guard"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert]
    subprocess.run([*make.split(), *names], check=True, capture_output=True)
    flags = [f"--{it}-cert={cert}" for it in ("tls", "control-tls")]
    with taskgate.serve(policy, data=data, args=[*flags, f"--tls-key={key}", f"--control-tls-key={key}"]):
        with pytest.raises(taskgate.GuardUnavailable, match="CERTIFICATE_VERIFY_FAILED"):
            taskgate.connect(data=data).approvals()
        with taskgate.connect(data=data, tls=ssl.create_default_context(cafile=cert)).task("job") as task:
            assert asyncio.run(task.propose.aio("a")).call


def test_without_a_guard_nothing_runs_and_no_token_is_shown(policy):
    ran = []
    with taskgate.serve(policy) as guard:
        task = guard.task("job")
    with pytest.raises(taskgate.GuardUnavailable) as caught:
        task.tool(name="a")(lambda: ran.append(1))()
    assert caught.value.code == "unreachable" and ran == []
    assert caught.value.__context__ is None
    assert task.token not in "".join(traceback.format_exception(caught.value))
    with pytest.raises(KeyError), task:  # The failure to close does not hide the block's own error.
        raise KeyError


@pytest.mark.parametrize(
    "canned",
    [
        (200, b"<html>"),
        (200, b"{}"),
        (200, b"[]"),
        (200, b'{"outcome": "maybe", "call": "c"}'),
        (500, b'{"outcome": "completed", "call": "c"}'),
        (302, b""),
        (503, b'{"error": "unrecorded", "message": "the disk is full"}'),
    ],
)
def test_an_answer_that_is_no_decision_runs_nothing(mock, canned):
    ran, mock.canned = [], canned
    with pytest.raises(taskgate.GuardUnavailable):
        taskgate.attach("token", agent=mock.url).tool(name="a")(lambda: ran.append(1))()
    assert ran == [] and len(mock.received) == 1


def test_loopback_ignores_proxy_variables(task, mock, monkeypatch):
    for name in "HTTP_PROXY", "http_proxy", "ALL_PROXY":
        monkeypatch.setenv(name, mock.url)
    for name in "NO_PROXY", "no_proxy":
        monkeypatch.delenv(name, raising=False)
    task.propose("anything")
    asyncio.run(task.propose.aio("anything"))
    assert mock.received == [] and task.outcome().calls.completed == 2


@pytest.mark.parametrize(
    ("token", "agent"),
    [
        ("secret\n", "127.0.0.1:1"),
        ("secrét", "127.0.0.1:1"),
        ("t", "http://u:secret@127.0.0.1:1"),
        ("t", "ftp://x"),
    ],
)
def test_a_bad_token_or_address_is_rejected_without_being_shown(token, agent):
    with pytest.raises(ValueError) as caught:
        taskgate.attach(token, agent=agent)
    assert "secr" not in str(caught.value)


def test_a_held_call_is_pending_before_the_client_gives_up(policy):
    policy.write_text(POLICY.replace("args: any", "args: any, approve: true") + "approvals: { wait: 60s }\n")
    with taskgate.serve(policy, data=policy.with_name("data")):
        task = taskgate.connect(data=policy.with_name("data"), timeout=1.9).task("job")
        with pytest.raises(taskgate.ApprovalPending) as caught:
            task.propose("a")
        with pytest.raises(taskgate.ApprovalPending):
            caught.value.run()
