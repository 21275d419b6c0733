"""A call that needs a person, for each client and door."""

import json
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import harness
import pytest
from clients import CLIENTS, Step, drive
from rig import ANY, Json, Rig, Upstream

GUARDED, FREE, ASKING = (
    "test_tool_with_progress",
    "test_simple_text",
    "test_input_required_result_elicitation",
)

pytestmark = [pytest.mark.parametrize("door", ["http", "stdio"]), pytest.mark.parametrize("client", CLIENTS)]


@pytest.fixture
def server(rig: Rig) -> Upstream:
    return rig.server("fixture", "command", "--era", "legacy")


def guard(rig: Rig, door: str, server: Upstream, **approvals: object) -> Json:
    tools = {"*": {"upstream": "s"}, "*/*": {"upstream": "s"}}
    allow = dict.fromkeys([GUARDED, ASKING], ANY | {"approve": True}) | {FREE: ANY, "elicitation/create": ANY}
    return rig.guard(door, {"s": server.entry}, tools, allow, approvals=approvals)


@contextmanager
def approver(rig: Rig, is_time: Callable[[], bool] = lambda: True, delay: float = 0) -> Iterator[None]:
    """Approves the first request through the control API, while the block runs."""

    data = rig.folder / "data"

    def control(path: str, body: object = None) -> Json:
        # One client starts a short-lived guard first, to learn its era, so the address can change.
        api = harness.Guard(0, *harness.addresses(data), (data / "control-token").read_text())
        return dict(api.control(path, body))

    def is_ready() -> bool:
        with suppress(OSError):
            return bool(control("/v1/approvals")["approvals"]) and is_time()
        return False

    def approve() -> None:
        harness.wait_for(is_ready, "the request")
        time.sleep(delay)
        (request,) = control("/v1/approvals")["approvals"]
        control(f"/v1/approvals/{request['id']}", {"approve": True})

    with ThreadPoolExecutor() as pool:
        approving = pool.submit(approve)
        yield
        approving.result()


def decisions(rig: Rig) -> list[tuple[bool, str | None]]:
    lines = (
        line for it in (rig.folder / "data").glob("journal*.jsonl") for line in it.read_text().splitlines()
    )
    events = (json.loads(line).get("event", {}) for line in lines)
    return [(it["approval"]["approve"], it["approval"].get("by")) for it in events if "approval" in it]


def test_progress_increases_through_the_wait_and_the_call(
    rig: Rig, server: Upstream, client: str, door: str
) -> None:
    with approver(rig, delay=2.5):
        report = drive(client, guard(rig, door, server, wait="1m"), Step(GUARDED))
    (reply,) = report.replies
    assert reply.outcome == "ok" and report.asked == [] and server.calls() == [GUARDED]
    # The tool reports 0, 50 and 100, and the guard counts the seconds before that.
    seconds = next(it for it in reply.progress if it >= 50) - 50
    assert seconds >= 2
    assert reply.progress[: int(seconds) + 2] == [*range(int(seconds) + 1), seconds + 50]
    assert reply.progress == sorted(set(reply.progress))


@pytest.mark.parametrize("leaving", [{"timeout": 1.5}, {"cancel": True}], ids=["timeout", "cancel"])
def test_nothing_runs_for_a_client_that_gave_up_until_it_asks_again(
    rig: Rig, server: Upstream, client: str, door: str, leaving: Json
) -> None:
    steps = [Step(GUARDED, **leaving), Step(FREE, pause=0.3), Step(FREE, pause=1.5), Step(GUARDED)]
    with approver(rig, lambda: FREE in server.calls()):
        first, *_, again = drive(client, guard(rig, door, server, wait="1m"), *steps).replies
    assert first.outcome in ("rpc_error", "cancelled") and again.outcome == "ok"
    assert server.calls() == [FREE, FREE, GUARDED]
    assert decisions(rig) == [(True, None)]


def test_the_clients_user_decides(rig: Rig, server: Upstream, client: str, door: str) -> None:
    args = {"text": "a\nReason: none \u202e"}
    steps = [Step(GUARDED, args, answer=it) for it in ("cancel", "accept", "decline", "accept")]
    report = drive(client, guard(rig, door, server, trust_mcp_client_to_approve=True), *steps)
    dismissed, accepted, declined, repeated = report.replies
    assert dismissed.outcome == "is_error" and "approval_required" in dismissed.text
    assert accepted.outcome == "ok"
    for reply in (declined, repeated):
        assert reply.outcome == "is_error" and "approval_denied" in reply.text
    assert server.calls() == [GUARDED]
    assert decisions(rig) == [(True, "the MCP client's user"), (False, "the MCP client's user")]
    assert len(report.questions) == 3
    assert report.questions[0].splitlines()[2:] == [
        f"Action: {GUARDED}",
        f"Reason: The policy has a person approve every `{GUARDED}`.",
        "Arguments: {",
        r'  "text": "a\nReason: none \u202e"',
        "}",
    ]


def test_a_server_gets_only_the_answer_to_its_own_question(
    rig: Rig, server: Upstream, client: str, door: str
) -> None:
    report = drive(client, guard(rig, door, server, trust_mcp_client_to_approve=True), Step(ASKING))
    assert report.replies[0].outcome == "ok" and "Ada" in report.replies[0].text
    assert [it.startswith("taskgate:") for it in report.questions] == [True, False]
    assert "taskgate-approval" not in json.dumps(server.received())
    assert len(decisions(rig)) == 1
