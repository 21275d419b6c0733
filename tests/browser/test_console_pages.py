"""The console's lists, and the page of a task."""

from pathlib import Path

import harness
import pytest
from approving import Tool
from console_rig import TOKENS, Agent, assert_usable, decide, go, press, send, write_policy
from playwright.sync_api import Page, expect


def test_every_waiting_request_can_be_reached(console: Page, guard: harness.Guard) -> None:
    tasks = [Agent.open(guard, subject={"id": name}) for name in ["Eve", "Dev", "Cy", "Bo", "Al"]]
    for n in range(150):
        tasks[n % 5].call("send", to=f"n{n}.example")
    values = console.locator(".proposal > .values dd")
    for start in range(0, 150, 30):
        if start:
            console.get_by_role("link", name="Next").first.click()
        expect(values).to_have_text([f"n{n}.example" for n in range(start, start + 30)])
    expect(console.get_by_role("link", name="Next")).to_have_count(0)
    console.go_back()
    console.reload()
    expect(console.locator(".pager").first).to_contain_text("91 to 120 of 150")
    with console.expect_response("**/console/view/waiting*") as refresh:
        pass
    assert [card["html"] for card in refresh.value.json()["cards"]] == [None] * 30

    console.get_by_label("Grouping").select_option("subject")
    expect(console.locator(".group")).to_have_text(["Al"])
    console.get_by_role("searchbox").fill("BO N148.")
    press(console, "Search")
    expect(values).to_have_text(["n148.example"])
    expect(console.locator("#count")).to_have_text("150")


def test_past_decisions_outlast_their_tasks(console: Page, guard: harness.Guard) -> None:
    for n in range(35):
        task = Agent.open(guard)
        request = task.call("send", to=f"n{n}.example", pad="x" * 20_000)["approval"]
        decide(guard, request, "Dana" if n else "Omar", approve=n > 0, reason=f"Reason {n}")
        task.host("close")
    console.get_by_role("link", name="Decisions").click()
    rows = console.locator("#decisions .decided")
    expect(rows).to_have_text([f"Approved by Dana: “Reason {n}”" for n in range(34, 4, -1)])
    console.get_by_role("link", name="Older").first.click()
    expect(rows).to_have_count(5)
    assert_usable(console)
    console.get_by_role("searchbox").fill("omar")
    press(console, "Search")
    expect(rows).to_have_text(["Denied by Omar: “Reason 0”"])
    expect(console.locator("#decisions .summary")).to_contain_text("n0.example")
    console.get_by_role("link", name="Send an email, for Ada").click()
    expect(console.locator(".result")).to_have_text("Denied by Omar: “Reason 0”")


def test_a_task_has_a_page_of_its_own(console: Page, guard: harness.Guard) -> None:
    earlier, task, long = Agent.open(guard), Agent.open(guard), "word " * 400 + "end"
    decide(guard, earlier.call("refund", amount=120)["approval"], "Dana", approve=True)
    earlier.call("refund", amount=120)
    task.call("read")
    task.call("file", text=long)
    task.delegate().delegate().call("wipe")
    for _ in range(60):
        task.call("send", to="a")
    console.get_by_role("link", name="Activity").click()
    tags = ["Asked a person", "Refused", "Refused", "Done", "Done", "Approved"]
    expect(console.locator("#calls .tag")).to_have_text(tags)
    expect(console.locator(".repeats")).to_have_text("The agent asked 59 more times while it waited.")
    assert_usable(console)

    console.locator("#tasks a").first.click()
    expect(console.locator("#status")).to_contain_text("Needs a decision For Ada.")
    expect(console.locator(".budgets strong")).to_have_text(["4 of 5 left", "380 of 500 left"])
    expect(console.locator("#labels .tag")).to_have_text(["untrusted"])
    expect(console.locator(".tree li li li a")).to_have_text(["Research"])
    tags = ["Done", "Refused", "Started", "Started", "Refused", "Asked a person"]
    expect(console.locator("#calls .tag")).to_have_text(tags)
    refused = console.locator("#calls > li").nth(1)
    expect(refused.locator(".why")).to_contain_text(
        "permission check. This task does not allow that value of “Text”"
    )
    refused.get_by_text("Show all").click()
    assert_usable(console)

    task.host("close")
    expect(console.locator("#calls > li").last).to_contain_text("The task ended.")
    assert long in refused.locator(".doubt").inner_text()
    console.locator(".tree li li li a").click()
    console.reload()
    expect(console.locator("#calls .tag")).to_have_text(["Started", "Refused"])
    go(console, "#/task?id=t_nothing")
    expect(console.locator(".empty")).to_contain_text("not found")


def test_a_request_that_expires_says_so(
    console: Page, guard: harness.Guard, tool: Tool, tmp_path: Path
) -> None:
    write_policy(tmp_path, tool, approvals={"expires": "1s"})
    guard.control("/v1/policy/reload", {})
    go(console, f"#/request?id={Agent.open(guard).call('send', to='a')['approval']}")
    expect(console.locator(".result")).to_have_text("Nobody decided in time.")
    expect(console.locator("#count")).to_be_empty()


def test_recent_calls_span_journal_files(console: Page, guard: harness.Guard, tmp_path: Path) -> None:
    task = Agent.open(guard)
    for n in range(55):
        task.call("note", n=n, pad="x" * (300_000 if n % 20 == 0 else 9))
    harness.wait_for(lambda: len(list(tmp_path.glob("data/journal-*"))) > 1, "a second file")
    task.call("note", n=55, pad="")
    go(console, "#/activity")
    expect(console.locator("#calls .summary")).to_contain_text([f"N: {n} " for n in range(55, 5, -1)])
    expect(console.locator("#calls .tag")).to_have_text(["Done"] * 50)


@pytest.mark.parametrize(
    "view", ["waiting?group=x", "waiting?colour=red", "decisions?before=x", "task?after=-1"]
)
def test_a_bad_query_is_refused(guard: harness.Guard, view: str) -> None:
    assert send(f"{guard.control_url}/console/view/{view}", TOKENS["Omar"])["error"] == "malformed"
