"""Chromium from PATH, and a page that must load nothing and run nothing."""

import shutil
from collections.abc import Iterator

import pytest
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
