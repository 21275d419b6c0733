"""Two approvers, each at the console of their own replica, over TLS and with a webhook."""

import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import harness
import pytest
from approving import Tool
from console_rig import Agent, approver_settings, frozen, go, press, send, signed_in, write_policy
from playwright.sync_api import Browser, expect

CONTROL_TOKEN = "both-replicas-have-this-control-token"


@pytest.fixture
def replicas(binary: Path, tool: Tool, tmp_path: Path) -> Iterator[list[harness.Guard]]:
    port, cert, key = harness.free_port(), str(tmp_path / "cert.pem"), str(tmp_path / "key.pem")
    certify = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=127.0.0.1"]
    subprocess.run([*certify, "-out", cert, "-keyout", key], check=True, capture_output=True)
    policy = write_policy(
        tmp_path, tool, approvals={"webhook": {"upstream": "mail", "request": "POST /hook"}}
    )
    settings = approver_settings(tmp_path) | {
        "TASKGATE_STORE": f"redis://127.0.0.1:{port}",
        "TASKGATE_CONTROL_TOKEN": CONTROL_TOKEN,
        "TASKGATE_CONTROL_TLS_CERT": cert,
        "TASKGATE_CONTROL_TLS_KEY": key,
        "TASKGATE_LOG_LEVEL": "error",
    }
    with ExitStack() as stack:
        store = [
            "valkey-server",
            "--bind",
            "127.0.0.1",
            "--port",
            str(port),
            "--save",
            "",
            "--loglevel",
            "warning",
        ]
        stack.enter_context(harness.running([*store, "--dir", str(tmp_path)]))
        harness.wait_for(lambda: harness.is_listening(port), "valkey")
        guards = []
        for data in [tmp_path / "a", tmp_path / "b"]:
            command = [str(binary), "serve", "--policy", str(policy), "--data", str(data), "--workers", "1"]
            listeners = ["--listen", "127.0.0.1:0", "--control", "127.0.0.1:0"]
            pid = stack.enter_context(harness.running([*command, *listeners], settings))
            guards.append(harness.Guard(pid, *harness.addresses(data), CONTROL_TOKEN))
        yield guards


def test_the_second_approver_is_told_who_decided(
    browser: Browser, replicas: list[harness.Guard], tool: Tool
) -> None:
    first, second = replicas
    assert second.control_url.startswith("https://")
    task = Agent.open(first)
    task.call("note", text="only the first journal has this")
    request = task.call("send", to="a")["approval"]
    harness.wait_for(lambda: any(it.get("id") == request for it in tool.received), "the webhook")
    with signed_in(browser, first, "Dana") as dana, signed_in(browser, second, "Omar") as omar:
        go(dana, f"#/request?id={request}")
        expect(omar.locator(".request")).to_contain_text("Send an email, for Ada")
        with frozen(omar):
            dana.get_by_label("Reason").fill("Checked")
            press(dana, "Approve")
            expect(dana.locator(".result")).to_contain_text("Approved by Dana")
            press(omar, "Approve")
        footer = omar.locator(".request footer")
        expect(footer).to_contain_text("Your click changed nothing")
        expect(footer).to_contain_text("Approved by Dana")

        assert send(f"{second.agent_url}/v1/approvals/{request}?wait=5", task.token)["state"] == "approved"
        assert (
            send(f"{second.agent_url}/v1/approvals/{request}/run", task.token, {})["outcome"] == "completed"
        )
        assert tool.received.count({"to": "a"}) == 1
        task.host("close", completed=True)
        expect(dana.locator(".result")).to_contain_text("The agent has gone ahead.")

        # The task has closed, and the decision is not in this replica's journal.
        go(omar, "#/decisions")
        expect(omar.locator("#decisions li")).to_contain_text(["Approved by Dana: “Checked”"])
        expect(omar.locator(".gap")).to_contain_text("Several servers")
        go(omar, f"#/task?id={task.id}")
        expect(omar.locator("#calls .tag")).to_have_text(["Done", "Approved", "Done", "Ended"])
        expect(omar.locator("#calls > li").first).to_contain_text("Another server handled this call")
        go(dana, f"#/task?id={task.id}")
        expect(dana.locator("#calls > li").first).to_contain_text("only the first journal has this")
        go(dana, "#/decisions")
        expect(dana.locator("#decisions li")).to_have_count(1)


def test_a_replica_reads_many_waiting_tasks_a_part_at_a_time(replicas: list[harness.Guard]) -> None:
    first, second = replicas
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: Agent.open(first).call("send", to=n), range(530)))
    views = [send(f"{second.control_url}/console/view/waiting", CONTROL_TOKEN) for _ in range(2)]
    assert [(view["waiting"], len(view["cards"])) for view in views] == [(530, 30)] * 2
    assert "512 so far, and still loading" in views[0]["content"]["above"]
    assert "1 to 30 of 530" in views[1]["content"]["above"]
