"""What passes during a call, for each client and door and a server of each era and transport."""

import json

import pytest
from clients import CLIENTS, Step, drive
from rig import Rig, Upstream

ELICIT = Step("test_input_required_result_elicitation")
SAMPLE = Step("test_input_required_result_sampling")
PUSHY = Step("ask_regardless")

pytestmark = [pytest.mark.parametrize("door", ["http", "stdio"]), pytest.mark.parametrize("client", CLIENTS)]


@pytest.fixture(params=["legacy-url", "legacy-command", "modern-url", "modern-command"])
def server(rig: Rig, request: pytest.FixtureRequest) -> Upstream:
    era, transport = request.param.split("-")
    return rig.server("fixture", transport, "--era", era)


def test_progress_and_cancellation_pass(rig: Rig, server: Upstream, client: str, door: str) -> None:
    steps = [Step("test_tool_with_progress"), Step("wait_for_cancel", cancel=True), Step("was_cancelled")]
    whole, stopped, after = drive(client, rig.guard_one(door, server, "*"), *steps).replies
    # The TypeScript clients drop a report that they read together with the result.
    assert whole.outcome == "ok" and whole.progress in ([0, 50, 100], [0, 50])
    assert (stopped.outcome, stopped.progress) == ("cancelled", [0])
    assert (after.outcome, after.text) == ("ok", "yes")
    assert server.calls() == [step.name for step in steps]


def test_questions_are_refused_unless_granted(rig: Rig, server: Upstream, client: str, door: str) -> None:
    report = drive(client, rig.guard_one(door, server, "*"), ELICIT, SAMPLE, PUSHY, Step("test_simple_text"))
    *refused, pushed, after = report.replies
    assert report.asked == []
    for reply in refused:
        # A server is told only of the capabilities that the task grants, so this one does not ask.
        assert reply.outcome != "ok" and "lacks a capability" in reply.text, reply
    assert pushed.outcome != "ok" and "action_not_allowed" in pushed.text, pushed
    assert after.outcome == "ok"
    assert "Ada" not in (received := json.dumps(server.received())) and "Paris" not in received


def test_granted_questions_are_answered(rig: Rig, server: Upstream, client: str, door: str) -> None:
    guard = rig.guard_one(door, server, "*", "elicitation/create", "sampling/createMessage")
    report = drive(client, guard, ELICIT, SAMPLE, Step("test_input_required_result_multi_round"))
    elicited, sampled, twice = report.replies
    assert elicited.outcome == "ok" and "Ada" in elicited.text
    assert sampled.outcome == "ok" and "Paris" in sampled.text
    assert twice.outcome == "ok" and "step2" in twice.text
    assert report.asked == ["elicitation/create", "sampling/createMessage", *["elicitation/create"] * 2]
