"""Who can use the console, and who cannot."""

from collections.abc import Callable
from pathlib import Path

import harness
from approving import Tool
from console_rig import Agent, approver_settings, assert_usable, go, press, sign_in, tab, write_policy
from identity_provider import identity_provider
from playwright.sync_api import Browser, Page, expect


def test_the_control_token_needs_a_name_and_has_no_role(
    browser: Browser, guard: harness.Guard, taskgate: Callable[..., str]
) -> None:
    task = Agent.open(guard)
    task.call("send", to="a")
    task.call("refund", amount=5)
    with tab(browser, guard) as page:
        sign_in(page, task.token)
        expect(page.locator("#refusal")).to_have_text("This token is not valid here.")
        sign_in(page, guard.control_token)
        page.get_by_label("Your name").fill("Night desk")
        assert_usable(page)
        page.keyboard.press("Enter")
        refund = page.locator(".request").nth(1)
        expect(refund).to_contain_text("Only somebody with the role “supervisor” can decide this.")
        expect(refund.get_by_role("button")).to_have_count(0)
        page.reload()
        press(page, "Approve")
        expect(page.locator(".result")).to_contain_text("Approved by Night desk")
        assert 'approved by "Night desk"' in taskgate("log", "show", "data")
        press(page, "Sign out")
        expect(page.get_by_label("Access token")).to_be_visible()
        assert task.id not in page.content()
        assert guard.control_token not in page.evaluate("JSON.stringify(sessionStorage)")


def test_a_person_signs_in_at_the_provider_and_returns_to_their_page(
    browser: Browser, binary: Path, tool: Tool, tmp_path: Path
) -> None:
    port, control = harness.free_port(), f"127.0.0.1:{harness.free_port()}"
    policy = write_policy(tmp_path, tool)
    with identity_provider(port, f"http://{control}/console") as provider:
        oidc = provider.settings(scopes=["email", "profile", "offline_access"])
        listeners = ["--listen", "127.0.0.1:0", "--control", control, "--log-level", "warn"]
        command = [
            str(binary),
            "serve",
            "--policy",
            str(policy),
            "--data",
            str(tmp_path / "data"),
            *listeners,
        ]
        with harness.running(command, approver_settings(tmp_path, oidc=oidc)) as pid:
            urls = harness.addresses(tmp_path / "data")
            guard = harness.Guard(pid, *urls, (tmp_path / "data/control-token").read_text())
            request = Agent.open(guard).call("refund", amount=5)["approval"]
            with tab(browser, guard, provider.issuer) as page:
                page.goto(f"{guard.control_url}/console?code=planted&state=planted")
                expect(page.locator("#refusal")).to_contain_text("not started here")
                go(page, f"#/request?id={request}")
                press(page, "Sign in with your organization")
                page.locator("[name=login]").fill("rosa+approver+supervisor")
                page.locator("[name=password]").fill("any")
                press(page, "Sign-in")
                press(page, "Continue")
                expect(page.locator("#who")).to_contain_text("rosa@example.com")
                assert page.url == f"{guard.control_url}/console#/request?id={request}"

                # The first try meets a token that has run out, so the page renews it.
                page.route("**/v1/approvals/*", lambda it: it.fulfill(status=401, json={}), times=1)
                with page.expect_response("**/v1/sign-in/refresh"):
                    press(page, "Approve")
                expect(page.locator(".result")).to_contain_text("Approved by rosa@example.com")


def test_another_site_can_neither_decide_nor_read_nor_frame(
    console: Page, guard: harness.Guard, tool: Tool
) -> None:
    task = Agent.open(guard)
    url = f"{guard.control_url}/v1/approvals/{task.call('send', to='a')['approval']}"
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
    assert task.call("send", to="a")["outcome"] == "pending" and not tool.received
