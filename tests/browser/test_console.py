"""The operator's console."""

import json
import os
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness
import pytest
from approving import Task, Tool
from playwright.sync_api import Browser, Page, expect

MARKUP = "</dd></bdi><script>alert(1)</script><img src=x onerror=alert(2)>\"'&amp;\u202e\u200b\u2066\x1b"
expect.set_options(timeout=20_000)


@pytest.fixture
def guard(binary: Path, tool: Tool, tmp_path: Path) -> Iterator[harness.Guard]:
    small_files = {"TASKGATE_SEGMENT_SIZE": "256KiB"}
    with harness.guard(binary, tool.policy(tmp_path), tmp_path / "data", small_files) as running:
        yield running


@pytest.fixture
def console(browser: Browser, guard: harness.Guard) -> Iterator[Page]:
    """Signed in. The test fails on a dialog, a script error, a breach of the CSP or a stray request."""
    faults: list[str] = []
    urls: list[str] = []
    with browser.new_context(viewport={"width": 1100, "height": 900}) as context:
        page = context.new_page()
        page.on("request", lambda request: urls.append(request.url))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda it: faults.append(it.text) if "Security Policy" in it.text else None)
        page.goto(guard.control_url)
        sign_in(page, guard.control_token)
        expect(page.locator("#idle")).to_be_visible()
        yield page
        assert not context.cookies()
    assert not faults
    assert all(url.startswith(f"{guard.control_url}/") and guard.control_token not in url for url in urls)


def sign_in(page: Page, token: str) -> None:
    page.get_by_label("Your name").fill("Night desk")
    page.get_by_label("Control token").fill(token)
    page.get_by_role("button", name="Sign in").click()


def test_a_held_call_is_approved_and_completes(
    console: Page, guard: harness.Guard, tool: Tool, tmp_path: Path, taskgate: Callable[..., str]
) -> None:
    tool.policy(tmp_path, approvals={"wait": "50s"})
    guard.control("/v1/policy/reload", {})
    task, mail = Task(guard), {"to": "ada@example.com", "body": "The minutes."}
    task.call("wipe", {})
    with ThreadPoolExecutor() as pool:
        held = pool.submit(task.call, "send", mail)
        card = console.locator(".approval")
        expect(card.locator("blockquote")).to_have_text("Send Ada the minutes.")
        expect(card.locator("dd")).to_have_text([json.dumps(it) for it in mail.values()])
        expect(card.locator(".why")).to_contain_text("approve every `send`")
        assert not tool.received
        card.get_by_role("button", name="Approve").click()
        assert held.result()["outcome"] == "completed"
    assert tool.received == [mail]
    expect(console.locator("#allowed .tag")).to_have_text(["completed"])
    expect(console.locator("#stopped .tag")).to_have_text(["approved", "blocked"])
    expect(console.locator("#tasks td.number")).to_have_text(["1", "1", "0"])
    assert 'approved by "Night desk"' in taskgate("log", "show", "data")


def test_what_an_agent_writes_stays_text_and_whole(console: Page, guard: harness.Guard, tool: Tool) -> None:
    task = Task(guard, MARKUP)
    arguments = {MARKUP: MARKUP, "deep": [{MARKUP: "\ufe01\U000e0041"}], "long": "W" * 20_000 + "end"}
    task.call(MARKUP, {MARKUP: MARKUP})
    task.call("note", {MARKUP: MARKUP})
    task.call("send", arguments)
    expect(console.locator("#calls li")).to_have_count(3)
    expect(console.locator("dd")).to_have_count(3)
    assert [json.loads(it) for it in console.locator("dd").all_inner_texts()] == list(arguments.values())
    assert json.loads(console.locator("dt").first.inner_text()) == MARKUP
    assert console.locator("dd mark").first.inner_text() == r"\u202e\u200b\u2066"
    assert console.locator("main script, main img").count() == 0
    assert not set("\u202e\u200b\u2066\x1b\ufe01\U000e0041") & set(console.content())
    console.set_viewport_size({"width": 360, "height": 800})
    assert console.evaluate("document.documentElement.scrollWidth") <= 360

    console.get_by_role("button", name="Deny").click()
    expect(console.locator("output")).to_have_text("Denied")
    assert task.call("send", arguments)["reason"] == "approval_denied"
    assert tool.received == [{MARKUP: MARKUP}]


def test_no_button_moves_by_itself(console: Page, guard: harness.Guard) -> None:
    first, second = Task(guard), Task(guard)
    elsewhere = first.call("send", {"to": "a"})["approval"]
    second.call("send", {"to": "b"})
    button = console.locator(".approve").nth(1)
    expect(button).to_be_enabled()
    place = button.bounding_box()

    guard.control(f"/v1/approvals/{elsewhere}", {"approve": False})
    first.call("send", {"to": "c"})
    expect(console.locator("output")).to_have_text(["No longer waits.", "", ""])
    assert button.bounding_box() == place
    guard.control(f"/v1/tasks/{second.id}/prompt", {"text": "Do not send it."})
    expect(console.locator(".approval").nth(3)).to_contain_text("Do not send it.")
    expect(button).to_be_disabled()
    os.kill(guard.pid, signal.SIGKILL)
    expect(console.locator("#notice")).to_contain_text("Out of date")
    assert button.bounding_box() == place
    console.get_by_role("button", name="Clear finished").click()
    expect(console.locator("dd")).to_have_text(['"c"', '"b"'])


def test_another_site_can_neither_decide_nor_read_nor_frame(
    console: Page, guard: harness.Guard, tool: Tool
) -> None:
    task = Task(guard)
    url = f"{guard.control_url}/v1/approvals/{task.call('send', {'to': 'a'})['approval']}"
    other = console.context.new_page()
    other.goto(tool.url)
    assert other.evaluate("document.cookie + sessionStorage.length + localStorage.length") == "00"
    post = """([url, more]) => fetch(url, {method: 'POST', body: '{"approve": true}', ...more})
        .then(() => 'sent', () => 'refused')"""
    with other.expect_response(url) as plain:
        other.evaluate(post, [url, {"mode": "no-cors", "credentials": "include"}])
    assert plain.value.status == 401
    with_token = {"headers": {"Authorization": f"Bearer {guard.control_token}"}}
    assert other.evaluate(post, [url, with_token]) == "refused"
    with other.expect_event("requestfailed") as framed:
        other.set_content(f'<iframe src="{guard.control_url}/console"></iframe>')
    assert "BLOCKED_BY_RESPONSE" in framed.value.failure
    assert other.goto(f"{guard.control_url}/console/view").status == 401
    assert task.call("send", {"to": "a"})["outcome"] == "pending" and not tool.received


def test_only_the_control_token_signs_in(console: Page, guard: harness.Guard) -> None:
    task = Task(guard)
    console.reload()
    expect(console.locator("#tasks")).to_contain_text(task.id)
    with console.expect_navigation():
        console.get_by_role("button", name="Sign out").click()
    sign_in(console, task.token)
    expect(console.locator("#refusal")).to_contain_text("not this guard's control token")
    assert task.id not in console.content()


def test_recent_calls_span_journal_files(console: Page, guard: harness.Guard, tmp_path: Path) -> None:
    task = Task(guard)
    for n in range(55):
        task.call("note", {"n": n, "pad": "x" * (300_000 if n % 20 == 0 else 9)})
    harness.wait_for(lambda: len(list(tmp_path.glob("data/journal-*"))) > 1, "a second file")
    task.call("note", {"n": 55, "pad": ""})
    expect(console.locator("#allowed li code")).to_contain_text([f'"n":{n},' for n in range(55, 5, -1)])
    expect(console.locator("#allowed .tag")).to_have_text(["completed"] * 50)
