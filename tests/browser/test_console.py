"""The console's cards: what they show, and what a click on one does."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness
import pytest
from approving import Tool
from console_rig import Agent, assert_usable, decide, frozen, go, press, write_policy
from playwright.sync_api import Page, Route, expect

MARKUP = "</dd></bdi><script>alert(1)</script><img src=x onerror=alert(2)>\"'&amp;\u202e\u200b\u2066\x1b"
SHOWN = MARKUP[:-4] + r"\u202e\u200b\u2066\u001b"


def test_a_held_call_is_approved_by_keyboard_and_completes(
    console: Page, guard: harness.Guard, tool: Tool, tmp_path: Path
) -> None:
    write_policy(tmp_path, tool, approvals={"wait": "50s"})
    guard.control("/v1/policy/reload", {})
    task, mail = Agent.open(guard), {"replyTo": "ada@example.com", "copies": 2, "code": "2", "urgent": True}
    with ThreadPoolExecutor() as pool:
        held = pool.submit(task.call, "send", **mail)
        card = console.get_by_role("article", name="Send an email, for Ada")
        expect(card.locator(".message")).to_have_text("Send the minutes.")
        rows = ["Reply toada@example.com", "Copies2", "Code“2”", "Urgentyes"]
        expect(card.locator(".proposal > .values > div")).to_have_text(rows)
        expect(card.locator(".context .values > div")).to_have_text(["Emailada@example.com", "DeskNorth"])
        expect(card.locator(".why")).to_have_text("This always needs a person's approval.")
        expect(card.locator(".due")).to_have_text("Expires in 59 minutes")
        expect(card.locator(".remember")).to_have_count(0)
        assert task.id not in card.inner_text() and not tool.received

        expect(card.get_by_role("button", name="Approve")).to_be_enabled()
        card.get_by_label("Reason").focus()
        console.keyboard.type("As agreed")
        for key in ["Enter", "Tab", "Tab", "Enter"]:
            console.keyboard.press(key)
        assert held.result()["outcome"] == "completed"
    task.host("close")
    expect(card.locator(".result")).to_have_text("Approved by Dana: “As agreed” The agent has gone ahead.")
    expect(card).to_be_focused()
    assert tool.received == [mail]


def test_a_value_in_doubt_is_traced_remembered_and_taken_back(
    console: Page, guard: harness.Guard, tool: Tool
) -> None:
    task, address = Agent.open(guard), "claims@example.net"
    task.host("results", call=task.call("read")["call"], ok=True, result=f"Write to {address} today.")
    task.call("share", to=address, text="Hello")
    card = console.locator(".request").first
    expect(card.locator(".doubt dd")).to_have_text(
        [
            address,
            "This first appeared in what the agent read when it used “Read a web page”, "
            "and is not in the user's request.",
        ]
    )
    assert_usable(console)
    card.locator(".remember").select_option("subject")
    press(card, "Approve")
    expect(card.locator(".result")).to_contain_text("Remembered for this person.")
    assert Agent.open(guard).call("share", to=address, text="Again")["outcome"] == "completed"

    press(card, "Take back")
    expect(card.locator(".result")).to_contain_text("Taken back by Dana")
    assert Agent.open(guard).call("share", to=address, text="Third")["outcome"] == "pending"
    assert tool.received == [{"to": address, "text": "Again"}]


def test_what_an_agent_writes_stays_text_and_whole(console: Page, guard: harness.Guard, tool: Tool) -> None:
    task, long = Agent.open(guard, MARKUP, {"id": MARKUP, MARKUP: MARKUP}), "W" * 20_000 + "end"
    arguments = {MARKUP: MARKUP, "deep": [{MARKUP: "\ufe01\U000e0041"}], "long": long}
    task.call(MARKUP, **{MARKUP: MARKUP})
    task.call("send", **arguments)
    values = console.locator(".proposal > .values > div > dd")
    expect(values.first).to_have_text(SHOWN)
    assert long not in values.last.inner_text()
    values.last.get_by_text("Show all 20003 characters").click()
    assert long in values.last.inner_text()
    expect(console.get_by_role("button", name="Deny")).to_be_in_viewport()
    console.get_by_label("Reason").fill("<b>No</b>")
    press(console, "Deny")
    expect(console.locator(".result")).to_have_text("Denied by Dana: “<b>No</b>”")
    refusal = task.call("send", **arguments)
    assert refusal["reason"] == "approval_denied" and "<b>No</b>" in refusal["message"] and not tool.received

    console.set_viewport_size({"width": 360, "height": 800})
    for address, part in [("", ".result"), ("#/decisions", "#decisions"), ("#/activity", "#tasks")]:
        go(console, address)
        assert_is_text(console, part)
    go(console, f"#/task?id={task.id}")
    assert_is_text(console, "#status")


def assert_is_text(page: Page, part: str) -> None:
    expect(page.locator(part)).to_be_attached()
    assert SHOWN in page.locator("main").inner_text()
    assert page.locator("main script, main img, main b").count() == 0
    assert not set("\u202e\u200b\u2066\x1b\ufe01\U000e0041") & set(page.content())
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_other_scripts_read_normally_and_look_alikes_are_marked(console: Page, guard: harness.Guard) -> None:
    hebrew, persian, family = "שלום PDF עולם", "می\u200cخواهم", "👩\u200d👩\u200d👧"  # noqa: RUF001
    task = Agent.open(guard, persian)
    task.call("send", text=f"Hello\n{hebrew}", more=family)
    task.call("send", to="ada@ex\u0430mple.com")
    ordinary, deceptive = console.locator(".request").first, console.locator(".request").nth(1)
    expect(deceptive.locator(".proposal > .values mark")).to_have_text(["\u0430"])
    expect(deceptive.locator(".warning")).to_contain_text("only look like")
    expect(ordinary.locator("mark, .warning")).to_have_count(0)
    assert persian in ordinary.inner_text() and family in ordinary.inner_text()
    left_edges = """(element, words) => words.map((word) => {
        const [range, text] = [new Range(), element.firstChild];
        range.setStart(text, text.data.indexOf(word));
        range.setEnd(text, text.data.indexOf(word) + word.length);
        return range.getBoundingClientRect().left;
    })"""
    first, second, third = ordinary.locator("dd .untrusted").first.evaluate(left_edges, hebrew.split())
    assert first > second > third


def test_no_button_moves_by_itself(console: Page, guard: harness.Guard) -> None:
    first, second, third = Agent.open(guard), Agent.open(guard), Agent.open(guard)
    elsewhere = first.call("send", to="a")["approval"]
    second.call("send", to="b")
    third.call("send", to="c")
    go(console, "#/waiting?group=task")
    expect(console.locator(".group")).to_have_count(3)
    button = console.locator(".request").nth(2).get_by_role("button", name="Approve")
    button.hover()
    expect(button).to_be_enabled()
    place = button.bounding_box()

    decide(guard, elsewhere, "Omar", approve=False, reason="A long reason. " * 60)
    first.call("send", to="between")
    second.host("prompt", text="Wait.\n" * 5)
    third.call("send", to="last")
    expect(console.locator(".request")).to_have_count(4)
    expect(console.locator(".request").first).to_contain_text("Denied by Omar")
    expect(console.locator(".unread")).to_have_count(1)
    assert button.bounding_box() == place

    # A click on a card that has only just come is ignored.
    console.evaluate("""new MutationObserver(() => document.querySelector("[data-action=approve]")?.click())
        .observe(document.getElementById("cards"), { childList: true })""")
    press(console, "Show 1 more")
    expect(console.locator(".proposal > .values dd")).to_have_text(["between", "b", "c", "last"])
    expect(console.get_by_role("button", name="Approve").first).to_be_enabled()
    assert len(guard.control("/v1/approvals")["approvals"]) == 4


def test_a_new_message_must_be_read_first(console: Page, guard: harness.Guard, tool: Tool) -> None:
    task = Agent.open(guard)
    task.call("send", to="a")
    console.get_by_label("Reason").fill("Typed before")
    with frozen(console):
        task.host("prompt", text="STOP", replace=True)
        with console.expect_response("**/v1/approvals/*") as answer:
            press(console, "Approve")
    assert answer.value.status == 409
    expect(console.locator(".status")).to_contain_text("Your decision was not recorded. The user has written")
    expect(console.locator(".message.latest")).to_have_text("STOP")
    expect(console.locator(".message.latest")).to_be_in_viewport(ratio=1)
    expect(console.locator(".message.replaced")).to_contain_text("Send the minutes.")
    expect(console.get_by_role("button", name="Approve")).to_be_hidden()
    press(console, "I have read it")
    press(console, "Deny")
    expect(console.locator(".result")).to_have_text("Denied by Dana: “Typed before”")
    assert task.call("send", to="a")["reason"] == "approval_denied" and not tool.received


@pytest.mark.parametrize("arrives", [True, False])
def test_after_an_unclear_answer_the_page_finds_out(
    console: Page, guard: harness.Guard, arrives: bool
) -> None:
    def spoil(route: Route) -> None:
        if arrives:
            route.fetch()
            route.fulfill(status=503, json={"error": "outcome_unknown"})
        else:
            route.abort()

    request = Agent.open(guard).call("send", to="a")["approval"]
    expect(console.locator(".request")).to_have_count(1)
    console.route("**/v1/approvals/*", spoil)
    with frozen(console):
        press(console, "Approve")
        expect(console.locator(".status")).to_contain_text("may or may not be recorded")
        expect(console.get_by_role("button", name="Deny")).to_be_disabled()
    if arrives:
        expect(console.locator(".request footer")).to_contain_text("now confirms this:Approved by Dana.")
    else:
        expect(console.locator(".status")).to_contain_text("Nothing has been recorded so far")
        expect(console.get_by_role("button", name="Approve")).to_be_enabled()
    assert guard.control(f"/v1/approvals/{request}")["state"] == ("approved" if arrives else "pending")
