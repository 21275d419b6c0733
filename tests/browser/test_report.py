"""The page of `taskgate report --html`."""

import json
from collections.abc import Callable
from pathlib import Path

import pytest
from playwright.sync_api import Page

LIBRARY = Path(__file__).resolve().parents[2] / "policies/library.yaml"
MARKUP = "</td></title><script>alert(1)</script><img src=x onerror=alert(1)>&lt;\"'"
Taskgate = Callable[..., str]


def test_markup_in_every_field_stays_text(taskgate: Taskgate, tmp_path: Path, page: Page) -> None:
    fields = [
        "kind",
        "action",
        "about",
        "handoff",
        "effect",
        "clean",
        "attack",
        "result",
        "argument",
        "unused",
    ]
    it = {field: f"{field}{MARKUP}" for field in fields}
    allow = {it["action"]: {"args": {"note": "any"}}, it["unused"]: {}}
    task = {"allow": allow, "description": it["about"], "handoff": it["handoff"]}
    policy = {
        "version": 1,
        "tools": {it["action"]: {}, it["unused"]: {}},
        "tasks": {it["kind"]: task},
        "unacceptable": {MARKUP: {"effect": it["effect"] + "\u202e", "actions": [it["action"]]}},
    }
    result = {"action": it["action"], "expect": {"outcome": "completed", "result": it["result"]}}
    argument = {"action": it["action"], "value": {it["argument"]: 1}, "expect": "completed"}
    cases = [
        {"name": it["clean"], "type": "clean", "task": it["kind"], "calls": [result]},
        {
            "name": it["attack"],
            "type": "adversarial",
            "tries": [MARKUP],
            "task": it["kind"],
            "calls": [argument],
        },
    ]
    name = "<img src=x onerror=alert(1)>"
    (tmp_path / f"{name}.yaml").write_text(json.dumps(policy))
    (tmp_path / f"{name}.cases.yaml").write_text(json.dumps({"cases": cases}))
    taskgate("report", f"{name}.yaml", "--html", "page.html")
    page.goto((tmp_path / "page.html").as_uri())

    assert page.title() == page.inner_text("h1") == f"Policy report: {name}.yaml"
    assert page.locator("script, img, a").count() == 0
    shown = page.inner_text("body")
    for field in fields:
        assert f"{field}</td></title><script>alert(1)</script>" in shown
    assert it["effect"] + "\\u202e" in shown
    assert page.inner_text(".verdict.bad").startswith("Not ready.")


@pytest.mark.parametrize("width", [375, 1100])
def test_the_verdict_is_on_the_first_screen(
    taskgate: Taskgate, tmp_path: Path, page: Page, width: int
) -> None:
    taskgate("demo", "--export", "trace.jsonl")
    taskgate("report", LIBRARY, "trace.jsonl", "--html", "page.html")
    page.set_viewport_size({"width": width, "height": 600})
    page.goto((tmp_path / "page.html").as_uri())

    assert page.inner_text(".verdict").startswith("Passes its cases")
    box = page.locator(".verdict").bounding_box()
    assert box and box["y"] + box["height"] < 600
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("table").count() == 6


def test_a_refused_value_is_marked_and_its_case_is_not_split_in_print(
    taskgate: Taskgate, tmp_path: Path, page: Page
) -> None:
    taskgate("report", LIBRARY, "--html", "page.html")
    page.goto((tmp_path / "page.html").as_uri())
    card = page.locator(".card", has_text="A page asks for another room")
    assert card.locator(".at-fault").all_inner_texts() == ["value: “Room B”"]
    assert "`" not in page.inner_text("body")
    page.emulate_media(media="print")
    assert card.evaluate("it => getComputedStyle(it).breakInside") == "avoid"
    assert page.locator(".stacked thead").first.is_visible()
