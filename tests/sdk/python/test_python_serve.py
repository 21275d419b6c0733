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


def connect(guard, data, **options):
    token = (data / "control-token").read_text()
    return taskgate.connect(control_url=guard.control_url, agent_url=guard.agent_url, token=token, **options)


def test_a_data_folder_keeps_tasks_and_a_connected_guard_keeps_running(policy):
    data = policy.with_name("data")
    with taskgate.serve(policy, data=data) as guard:
        with connect(guard, data) as other:
            task = other.task("job")
        task.propose("a")
        with pytest.raises(taskgate.TaskgateError, match="another taskgate has locked this folder"):
            taskgate.serve(policy, data=data)
    with taskgate.serve(policy, data=data) as guard, guard.attach(id=task.id, token=task.token) as again:
        again.propose("a")
    assert again.outcome().calls.completed == 2


def test_connecting_over_tls(policy):
    cert, key, data = (policy.with_name(name) for name in ("cert.pem", "key.pem", "data"))
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=guard"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert]
    subprocess.run([*make.split(), *names], check=True, capture_output=True)
    flags = [f"--{it}-cert={cert}" for it in ("tls", "control-tls")]
    with taskgate.serve(
        policy, data=data, args=[*flags, f"--tls-key={key}", f"--control-tls-key={key}"]
    ) as guard:
        with pytest.raises(taskgate.GuardUnavailable, match="CERTIFICATE_VERIFY_FAILED"):
            connect(guard, data).approvals()
        with pytest.raises(taskgate.GuardUnavailable, match="CERTIFICATE_VERIFY_FAILED"):
            asyncio.run(connect(guard, data).approvals.aio())
        with connect(guard, data, tls=ssl.create_default_context(cafile=cert)).task("job") as task:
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
        taskgate.attach(agent_url=mock.url, token="token").tool(name="a")(lambda: ran.append(1))()
    assert ran == [] and len(mock.received) == 1


def test_proxy_variables_are_ignored(task, mock, monkeypatch):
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
        ("secret\nx", "http://127.0.0.1:1"),
        ("secrét", "http://127.0.0.1:1"),
        ("t", "http://u:secret@127.0.0.1:1"),
        ("t", "http://127.0.0.1:secret"),
        ("t", "ftp://127.0.0.1:1"),
    ],
)
def test_a_bad_token_or_address_is_rejected_without_being_shown(token, agent):
    with pytest.raises(ValueError) as caught:
        taskgate.attach(agent_url=agent, token=token)
    assert "secr" not in str(caught.value)


def test_a_held_call_is_pending_before_the_client_gives_up(policy):
    policy.write_text(POLICY.replace("args: any", "args: any, approve: true") + "approvals: { wait: 60s }\n")
    with taskgate.serve(policy, data=policy.with_name("data")) as guard:
        task = connect(guard, policy.with_name("data"), timeout=1.9).task("job")
        with pytest.raises(taskgate.ApprovalPending) as caught:
            task.propose("a")
        with pytest.raises(taskgate.ApprovalPending):
            caught.value.run()


def test_a_guard_that_stays_silent_times_out():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        task = taskgate.attach(
            agent_url=f"http://127.0.0.1:{silent.getsockname()[1]}", token="k", timeout=0.1
        )
        for propose in task.propose, lambda action: asyncio.run(task.propose.aio(action)):
            with pytest.raises(taskgate.GuardUnavailable, match="Timeout"):
                propose("a")


def test_a_cancelled_call_closes_its_connection():
    async def main():
        accepted = asyncio.Queue()
        async with await asyncio.start_server(lambda *it: accepted.put_nowait(it), "127.0.0.1", 0) as server:
            url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            call = asyncio.create_task(taskgate.attach(agent_url=url, token="k").propose.aio("a"))
            reader, writer = await accepted.get()
            await reader.readuntil(b"}}")
            call.cancel()
            assert await asyncio.wait_for(reader.read(), 30) == b""
            writer.close()

    asyncio.run(main())
