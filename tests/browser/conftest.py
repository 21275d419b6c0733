"""Chromium from PATH, a page that must load nothing and run nothing, and a guard with its console."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import harness
import pytest
from approving import Tool
from console_rig import approver_settings, signed_in, write_policy
from playwright.sync_api import Browser, Dialog, Page, Route, sync_playwright

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    chromium = shutil.which("chromium")
    assert chromium, "these tests need `chromium` on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    """Opens files. The test fails on a dialog, a console error or a request for anything else."""
    faults: list[str] = []

    def on_dialog(dialog: Dialog) -> None:
        faults.append(f"dialog: {dialog.message}")
        dialog.dismiss()

    def on_request(route: Route) -> None:
        request = route.request
        is_page = request.is_navigation_request() and request.frame.parent_frame is None
        if is_page and request.url.startswith("file:"):
            route.continue_()
        else:
            faults.append(f"request: {request.url}")
            route.abort()

    with browser.new_context() as context:
        context.route("**/*", on_request)
        page = context.new_page()
        page.on("dialog", on_dialog)
        page.on("pageerror", lambda error: faults.append(f"script: {error}"))
        page.on("console", lambda it: faults.append(f"console: {it.text}") if it.type == "error" else None)
        yield page
    assert not faults


@pytest.fixture
def guard(binary: Path, tool: Tool, tmp_path: Path) -> Iterator[harness.Guard]:
    settings = approver_settings(tmp_path) | {"TASKGATE_SEGMENT_SIZE": "256KiB"}
    with harness.guard(binary, write_policy(tmp_path, tool), tmp_path / "data", settings) as running:
        yield running


@pytest.fixture
def console(browser: Browser, guard: harness.Guard) -> Iterator[Page]:
    """Dana, who is a supervisor, is signed in."""
    with signed_in(browser, guard) as page:
        yield page
