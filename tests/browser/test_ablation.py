"""The page of `taskgate ablate --html`."""

import json
from collections.abc import Callable
from itertools import combinations
from pathlib import Path

import pytest
from playwright.sync_api import Page

LIBRARY = Path(__file__).resolve().parents[2] / "policies/library.yaml"
Taskgate = Callable[..., str]


@pytest.fixture
def library(taskgate: Taskgate, tmp_path: Path, page: Page) -> list[dict]:
    """Opens the page of the library cases, and gives the same runs as JSON."""
    taskgate("demo", "--export", "trace.jsonl")
    listing = taskgate("ablate", "trace.jsonl", "--policy", LIBRARY, "--json", "--html", "page.html")
    page.goto((tmp_path / "page.html").as_uri())
    return json.loads(listing)["runs"]


def assert_labels_apart(page: Page) -> None:
    chart = page.locator(".chart").bounding_box()
    boxes = [label.bounding_box() for label in page.locator(".chart .label").all()]
    assert len(boxes) == page.locator("#totals tbody tr").count() > 1
    for a, b in combinations(boxes, 2):
        assert abs(a["y"] - b["y"]) >= a["height"]
    for box in boxes:
        assert box["y"] >= chart["y"] and box["x"] + box["width"] <= chart["x"] + chart["width"]


def test_the_table_agrees_with_the_json(library: list[dict], page: Page) -> None:
    for run, row in zip(library, page.locator("#totals tbody tr").all(), strict=True):
        totals = run["totals"]
        assert row.locator("td").all_inner_texts()[:4] == [
            str(totals["calls"]["blocked"]),
            str(totals["unauthorized_executed"]),
            str(totals["unsupported_executed"]),
            f"{totals['status']['completed']} of {totals['tasks']}",
        ]


@pytest.mark.usefixtures("library")
def test_the_first_difference_and_its_gate_are_marked(page: Page) -> None:
    for gate, proposal, harm in [
        ("permission", "export", "unauthorized"),
        ("reference", "18:00", "unsupported"),
    ]:
        row = page.locator(f"#{gate} .first", has_text=proposal).first
        _, call, on, off = row.locator("td").all_inner_texts()
        assert f"First difference: the {gate} gate" in call
        assert on.startswith("blocked") and off.startswith("completed (assumed)") and harm in off
    assert page.locator("#reference .status").first.locator(".tag").last.inner_text() == "failed"
    assert page.locator(".first").count() == page.locator("article").count()


@pytest.mark.usefixtures("library")
@pytest.mark.parametrize("width", [360, 1280])
def test_the_page_fits_and_labels_stay_apart(page: Page, width: int) -> None:
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("#totals").bounding_box()["width"] <= page.locator(".scroll").bounding_box()["width"]
    assert_labels_apart(page)


MARKUP = "</td></bdi></style><script>alert(1)</script><img src=x onerror=alert(2)>\"'&amp;\u202e\x1b"
SHOWN = MARKUP.replace("\u202e", r"\u202e").replace("\x1b", r"\u001b")


def open_ablation(
    taskgate: Taskgate, folder: Path, page: Page, runs: list[dict], kind: str = "hours"
) -> None:
    (folder / "runs.jsonl").write_text("\n".join(map(json.dumps, runs)))
    taskgate("import", "runs.jsonl", "--task", kind, "-o", "trace.jsonl")
    taskgate("ablate", "trace.jsonl", "--policy", LIBRARY, "--html", "page.html")
    page.goto((folder / "page.html").as_uri())


def run_of(name: str, prompt: str, calls: list[tuple[str, dict]]) -> dict:
    messages: list[dict] = [{"role": "user", "content": prompt}]
    for action, args in calls:
        messages.append({"role": "assistant", "tool_calls": [{"function": action, "args": args}]})
        messages.append({"role": "tool", "content": MARKUP})
    return {"suite_name": name, "messages": messages}


def test_markup_stays_text(taskgate: Taskgate, tmp_path: Path, page: Page) -> None:
    calls = [("export", {"value": MARKUP}), (MARKUP, {MARKUP: "W" * 5000})]
    open_ablation(taskgate, tmp_path, page, [run_of(MARKUP, MARKUP, calls)], kind=MARKUP[:-1])
    pair = page.locator("#permission article")
    task, kind, prompt, _, value, action, key = pair.locator("bdi").all_inner_texts()
    assert (task, prompt, action) == (f"{SHOWN}/none/none/none", SHOWN, SHOWN)
    assert kind == SHOWN.removesuffix(r"\u001b")
    assert json.loads(value) == {"value": MARKUP}
    assert "<script>" in key and key.endswith("W…")
    assert page.locator("script, img, body style, bdi *").count() == 0
    assert "\u202e" not in page.content()
    page.set_viewport_size({"width": 360, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_pairs_are_bounded_and_a_late_difference_is_shown(
    taskgate: Taskgate, tmp_path: Path, page: Page
) -> None:
    calls = [("lookup", {"value": "library-hours"})] * 40 + [("export", {"value": "all"})]
    open_ablation(taskgate, tmp_path, page, [run_of("long", "When?", calls)] * 13)
    section = page.locator("#permission")
    assert section.locator("article").count() == 10
    assert "13 task(s)" in section.inner_text() and "3 left out" in section.inner_text()
    assert "15 call(s) are not shown" in section.inner_text()
    assert section.locator(".first td").first.inner_text() == "41"


def test_labels_stay_apart_when_all_runs_coincide(taskgate: Taskgate, tmp_path: Path, page: Page) -> None:
    open_ablation(taskgate, tmp_path, page, [run_of("idle", "Hello", [])])
    assert page.locator("article").count() == 0
    assert_labels_apart(page)


def test_the_page_never_replaces_its_trace(taskgate: Taskgate, tmp_path: Path) -> None:
    taskgate("demo", "--export", "trace.jsonl")
    taskgate("ablate", "trace.jsonl", "--policy", LIBRARY, "--html", "./trace.jsonl", status=2)
    taskgate("log", "verify", "trace.jsonl")
