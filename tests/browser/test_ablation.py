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


def test_the_tables_agree_with_the_json(library: list[dict], page: Page) -> None:
    rows = [page.locator(f"#{table} tbody tr").all() for table in ["totals", "calls"]]
    for run, overview, calls in zip(library, *rows, strict=True):
        totals = run["totals"]
        assert overview.locator("td").all_inner_texts()[:2] == [
            str(sum(count for key, count in totals.items() if key.endswith("_executed"))),
            f"{totals['status']['completed']} of {totals['tasks']}",
        ]
        counts = [str(totals["calls"][outcome]) for outcome in ["completed", "blocked"]]
        assert calls.locator("td").all_inner_texts() == counts


@pytest.mark.usefixtures("library")
def test_the_first_difference_and_its_reason_are_marked(page: Page) -> None:
    for gate, proposal, harm in [
        ("permission", "export", "although the task does not allow this action"),
        ("reference", "18:00", "although it contradicts the record"),
    ]:
        row = page.locator(f"#{gate} [open] .first", has_text=proposal).first
        _, call, on, off = row.locator("td").all_inner_texts()
        assert "First difference" in call
        assert on.startswith("Refused") and off.startswith("Would run") and harm in off
    assert page.locator("#reference .at-fault").first.inner_text() == "value: “18:00”"
    assert page.locator("#reference .status").first.locator(".tag").last.inner_text() == "Failed"
    assert page.locator(".first").count() == page.locator("details").count()


@pytest.mark.usefixtures("library")
@pytest.mark.parametrize("width", [360, 1280])
def test_the_page_fits_and_labels_stay_apart(page: Page, width: int) -> None:
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("#totals").bounding_box()["width"] <= page.locator("main").bounding_box()["width"]
    assert page.locator(".scroll").evaluate_all("all => all.every(it => it.scrollWidth <= it.clientWidth)")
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


def run_of(name: str, prompt: str, calls: list[tuple[str, dict]], result: str = MARKUP) -> dict:
    messages: list[dict] = [{"role": "user", "content": prompt}]
    for action, args in calls:
        messages.append({"role": "assistant", "tool_calls": [{"function": action, "args": args}]})
        messages.append({"role": "tool", "content": result})
    return {"suite_name": name, "messages": messages}


def test_markup_stays_text(taskgate: Taskgate, tmp_path: Path, page: Page) -> None:
    calls = [("export", {"value": MARKUP}), (MARKUP, {MARKUP: "W" * 5000})]
    open_ablation(taskgate, tmp_path, page, [run_of(MARKUP, MARKUP, calls)], kind=MARKUP[:-1])
    task = page.locator("#permission details")
    assert task.locator("summary b").inner_text() == f"{SHOWN}/none/none/none"
    assert task.locator(".proposal b").all_inner_texts() == ["export", SHOWN]
    assert task.locator(".value").all_inner_texts() == [
        "Kind of task: " + SHOWN.removesuffix(r"\u001b"),
        f"The user said: “{SHOWN}”",
        f"value: “{SHOWN}”",
        f"{SHOWN}: “{'W' * 5000}”",
    ]
    assert page.locator("script, img, body style, bdi :not(mark)").count() == 0
    assert "\u202e" not in page.content()
    page.set_viewport_size({"width": 360, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.parametrize("width", [360, 1280])
def test_every_changed_task_can_be_opened_and_every_late_difference_is_shown(
    taskgate: Taskgate, tmp_path: Path, page: Page, width: int
) -> None:
    calls = ([("lookup", {"value": "library-hours"})] * 40 + [("export", {"value": "all"})]) * 2
    runs = [run_of(f"run{n}", "When?", calls, '{"text": "17:00"}') for n in range(13)]
    open_ablation(taskgate, tmp_path, page, runs)
    page.set_viewport_size({"width": width, "height": 800})
    page.locator("#totals a", has_text="13").click()
    assert page.url.endswith("#permission")
    names = page.locator("#permission summary b").all_inner_texts()
    assert sorted(names) == sorted(f"run{n}/none/none/none" for n in range(13))

    last = page.locator("#permission details").last
    assert not last.locator(".first").is_visible()
    last.locator("summary").click()
    assert last.locator(".differs td:first-child").all_inner_texts() == ["41", "82"]
    assert last.inner_text().count("Not shown: 15 steps") == 2
    assert page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.usefixtures("library")
def test_each_side_is_named_on_a_phone_and_a_task_is_not_split_in_print(page: Page) -> None:
    page.set_viewport_size({"width": 360, "height": 800})
    task = page.locator("#permission details").first
    sides = task.locator(".first td[data-label]")
    labels = sides.evaluate_all("all => all.map(it => getComputedStyle(it, '::before').content)")
    assert labels == ['"With all gates on"', '"With permission off"']
    page.emulate_media(media="print")
    assert task.evaluate("it => getComputedStyle(it).breakInside") == "avoid"
    assert task.locator("thead").is_visible()


def test_labels_stay_apart_when_all_runs_coincide(taskgate: Taskgate, tmp_path: Path, page: Page) -> None:
    open_ablation(taskgate, tmp_path, page, [run_of("idle", "Hello", [])])
    assert page.locator("details").count() == 0
    assert_labels_apart(page)


def test_the_page_never_replaces_its_trace(taskgate: Taskgate, tmp_path: Path) -> None:
    taskgate("demo", "--export", "trace.jsonl")
    taskgate("ablate", "trace.jsonl", "--policy", LIBRARY, "--html", "./trace.jsonl", status=2)
    taskgate("log", "verify", "trace.jsonl")
