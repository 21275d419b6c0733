"""What the console's tests share: a policy, approvers, agents, and a browser tab that is signed in."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import harness
import httpx
from approving import Json, Tool
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import Browser, Locator, Page, expect

expect.set_options(timeout=20_000)

#: Dana is a supervisor, and Omar has no role.
TOKENS = {"Dana": "dana-has-a-long-token", "Omar": "omar-has-a-long-token"}
ADA = {"id": "c-1", "name": "Ada", "email": "ada@example.com"}
# The guard's certificate is made by the test that uses it.
WEB = httpx.Client(trust_env=False, timeout=60, verify=False)


def write_policy(folder: Path, tool: Tool, **more: object) -> Path:
    def rest(name: str, **settings: object) -> Json:
        return {"upstream": "mail", "request": f"POST /{name}", **settings}

    daily = {"amount": {"is": 500, "across": "subject", "window": "24h"}}
    allow = {
        "send": {"args": "any", "approve": True},
        "note": {"args": "any"},
        "read": {"args": "any", "max_calls": 5},
        "share": {"args": {"to": {"any_of": ["prompt", "ask"]}, "text": "any"}},
        "refund": {"args": {"amount": {"at_most": 900}}, "max_total": daily, "approve": {"by": "supervisor"}},
        "file": {"args": {"text": {"is": "minutes"}}},
    }
    tools = {name: rest(name) for name in [*allow, "wipe"]}
    tools["send"] = rest("send", description="Send an email. It cannot be recalled.")
    tools["read"] = {"description": "Read a web page", "labels": ["untrusted"]}
    kinds = {
        "mail": {"allow": allow, "max_blocked": "none", "params": {"desk": {}}, "delegates": ["research"]},
        "research": {"allow": {"note": {"args": "any"}}, "delegates": ["research"]},
    }
    policy = {"version": 1, "upstreams": {"mail": {"http": tool.url}}, "tools": tools, "tasks": kinds}
    (folder / "policy.yaml").write_text(json.dumps(policy | more))
    return folder / "policy.yaml"


def approver_settings(folder: Path, **more: object) -> dict[str, str]:
    people = {"Dana": {"token": "${DANA}", "roles": ["supervisor"]}, "Omar": {"token": "${OMAR}"}}
    (folder / "approvers.yaml").write_text(json.dumps({"approvers": people, **more}))
    tokens = {name.upper(): token for name, token in TOKENS.items()}
    return {"TASKGATE_APPROVERS": str(folder / "approvers.yaml"), **tokens}


def send(url: str, token: str, body: object = None) -> Any:
    method = "GET" if body is None else "POST"
    return WEB.request(method, url, json=body, headers={"Authorization": f"Bearer {token}"}).json()


class Agent:
    def __init__(self, guard: harness.Guard, opened: Json) -> None:
        assert "id" in opened, opened
        self.guard, self.id, self.token = guard, opened["id"], opened["token"]

    @classmethod
    def open(cls, guard: harness.Guard, prompt: str = "Send the minutes.", subject: Json = ADA) -> "Agent":
        task = {"kind": "mail", "prompt": prompt, "subject": subject, "params": {"desk": "North"}}
        return cls(guard, send(f"{guard.control_url}/v1/tasks", guard.control_token, task))

    def post(self, path: str, body: object) -> Any:
        return send(self.guard.agent_url + path, self.token, body)

    def call(self, action: str, **value: object) -> Any:
        return self.post("/v1/propose", {"action": action, "value": value})

    def delegate(self) -> "Agent":
        return Agent(self.guard, self.post("/v1/delegate", {"kind": "research"}))

    def host(self, route: str, **body: object) -> None:
        reply = send(f"{self.guard.control_url}/v1/tasks/{self.id}/{route}", self.guard.control_token, body)
        assert "error" not in reply, reply


def decide(guard: harness.Guard, request: str, name: str, **decision: object) -> None:
    reply = send(f"{guard.control_url}/v1/approvals/{request}", TOKENS[name], decision)
    assert "approved" in reply, reply


@contextmanager
def tab(browser: Browser, guard: harness.Guard, *other_sites: str) -> Iterator[Page]:
    """The test fails on a dialog, a script error, a breach of the CSP, a stray request or a cookie."""
    faults: list[str] = []
    urls: list[str] = []
    with browser.new_context(viewport={"width": 1100, "height": 900}, ignore_https_errors=True) as context:
        page = context.new_page()
        page.on("request", lambda request: urls.append(request.url))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda it: faults.append(it.text) if "Security Policy" in it.text else None)
        page.goto(guard.control_url)
        yield page
        assert other_sites or not context.cookies()
    assert not faults
    assert all(url.startswith((f"{guard.control_url}/", *other_sites)) for url in urls)
    assert not any(token in url for url in urls for token in [guard.control_token, *TOKENS.values()])


def sign_in(page: Page, token: str) -> None:
    page.get_by_label("Access token").fill(token)
    page.get_by_role("button", name="Sign in", exact=True).click()


@contextmanager
def signed_in(browser: Browser, guard: harness.Guard, name: str = "Dana") -> Iterator[Page]:
    with tab(browser, guard) as page:
        sign_in(page, TOKENS[name])
        expect(page.locator("#who-name")).to_have_text(name)
        yield page


def go(page: Page, address: str) -> None:
    page.evaluate("address => { location.hash = address }", address)


def press(within: Locator | Page, name: str) -> None:
    within.get_by_role("button", name=name).click()


@contextmanager
def frozen(page: Page) -> Iterator[None]:
    """Keeps the page from learning anything new, as between two refreshes."""
    page.route("**/console/view*/**", lambda route: route.abort())
    expect(page.locator("#notice")).to_contain_text("out of date")
    yield
    page.unroute("**/console/view*/**")


def assert_usable(page: Page) -> None:
    """The page passes axe-core and needs no sideways scrolling: light on a desktop, and dark on a phone."""
    for scheme, width in [("dark", 360), ("light", 1100)]:
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 900})
        found = Axe().run(page, options={"resultTypes": ["violations"], "preload": False})
        assert found.violations_count == 0, found.generate_report()
        assert page.evaluate("document.documentElement.scrollWidth") <= width
