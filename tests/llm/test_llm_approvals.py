"""A model's call that waits for a person, and how the conversation goes on afterwards."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import harness
import pytest
from llm_clients import HERE, WAYS, Clients
from llm_provider import Provider, Tap
from llm_responses import RESPONSES
from llm_rig import PROVIDER_KEY, USER, Guarded, meanings, over, send
from llm_wire import Api, Call, Json, Turn, text_of

GO_ON = {"role": "user", "content": "Go on."}
WAITING = "This needs a person's approval, which I have asked for. It has not been done yet."
SHOWN = send("call_1", "bob@example.com", "The meeting is at three.")


def reworded(n: int) -> Call:
    return send(f"call_{n}", "bob@example.com", f"We meet at three, says try {n}.")


def as_shown(n: int) -> list[object]:
    return meanings([Call(f"call_{n}", SHOWN.name, SHOWN.arguments)])


def waiting(guarded: Guarded) -> list[Json]:
    return list(guarded.guard.control(f"/v1/approvals?task={guarded.task}")["approvals"])


def decide(guarded: Guarded, **decision: object) -> None:
    harness.wait_for(lambda: bool(waiting(guarded)), "the request")
    (request,) = waiting(guarded)
    guarded.guard.control(f"/v1/approvals/{request['id']}", decision)


def ask_for_approval(guarded: Guarded, **more: object) -> list[Json]:
    """Returns the client's history after a turn whose call waits."""
    guarded.open("supervised")
    guarded.script(Turn(calls=[SHOWN]), Turn("I have asked."))
    reply = guarded.ask([USER], len, **more)
    assert (reply.text, reply.calls) == ("I have asked.", [])
    assert "waits for a person" in guarded.api.results_in(guarded.requests[-1].body)[SHOWN.id]
    return [USER, *reply.history]


def last_sent(guarded: Guarded) -> list[Json]:
    return list(guarded.requests[-1].body[guarded.api.conversation])


@over(WAYS)
@pytest.mark.parametrize("resent", [False, True], ids=["go_on", "sent_again"])
def test_the_client_gets_the_approved_call_once(guarded: Guarded, resent: bool) -> None:
    history = [*ask_for_approval(guarded), GO_ON]
    history = [USER] if resent else history
    decide(guarded, approve=True)
    guarded.script(Turn(calls=[reworded(2)]))
    reply = guarded.ask(history)
    assert (meanings(reply.calls), reply.stop) == (as_shown(2), guarded.api.stop_for_calls)
    assert "taskgate" not in reply.text and waiting(guarded) == []
    seen = last_sent(guarded)
    noted = text_of(seen[-1]["content"])
    assert noted.startswith(history[-1]["content"]), "it joins the user's message, so the roles alternate"
    assert "has approved" in noted and "The meeting is at three." in noted

    guarded.script(Turn(calls=[reworded(3)]), Turn("That needs another approval."))
    assert guarded.ask([*history, *reply.history, *guarded.api.results({"call_2": "sent"})]).calls == []
    assert last_sent(guarded)[: len(seen)] == seen, "the provider finds the history that it saw"
    assert json.dumps(last_sent(guarded)).count("has approved") == 1
    assert guarded.outcome()["calls"]["completed"] == 1


@over(WAYS)
def test_a_model_that_insists_asks_once_and_the_user_reads_a_plain_sentence(guarded: Guarded) -> None:
    guarded.open("supervised")
    guarded.script(Turn(calls=[SHOWN]), Turn(calls=[reworded(2)]))
    reply = guarded.ask()
    assert (reply.text, reply.calls, reply.stop) == (WAITING, [], guarded.api.stop_for_text)
    assert [it["args"] for it in waiting(guarded)] == [json.loads(SHOWN.arguments)]


@over(WAYS)
def test_the_model_hears_a_denial_with_its_reason_once(guarded: Guarded) -> None:
    history = [*ask_for_approval(guarded), GO_ON]
    decide(guarded, approve=False, reason="Bob has left.")
    guarded.script(Turn("I may not."), Turn("You are welcome."))
    history += [*guarded.ask(history).history, {"role": "user", "content": "Thanks."}]
    assert "has denied" in text_of(last_sent(guarded)[-1]["content"])
    assert guarded.ask(history).calls == []
    assert json.dumps(last_sent(guarded)).count("Bob has left.") == 1
    assert last_sent(guarded)[-1] == history[-1]


@over(["py-create"])
def test_nothing_is_released_unless_a_model_that_has_the_tool_calls_it(guarded: Guarded) -> None:
    history = ask_for_approval(guarded)
    decide(guarded, approve=True)
    guarded.script(Turn("A title"), Turn("As you wish."))
    assert guarded.ask(tools=[]).calls == [] and last_sent(guarded) == [USER]
    assert guarded.ask([*history, {"role": "user", "content": "No, do not send it."}]).calls == []
    assert guarded.outcome()["calls"]["completed"] == 0


@over(WAYS, [RESPONSES])
def test_a_chain_of_responses_resumes(guarded: Guarded) -> None:
    ask_for_approval(guarded, store=True)
    decide(guarded, approve=True)
    guarded.script(Turn(calls=[reworded(2)]), Turn("Sent."))
    assert meanings(guarded.ask(input="Go on.", previous_response_id="resp_1").calls) == as_shown(2)
    assert "has approved" in last_sent(guarded)[0]["content"]
    results = RESPONSES.results({"call_2": "sent"})
    assert guarded.ask(results, previous_response_id="resp_2").text == "Sent."
    assert last_sent(guarded) == results


@pytest.fixture
def patient(
    api: Api, way: str, clients: Clients, provider: Provider, binary: Path, tmp_path: Path
) -> Iterator[Guarded]:
    """As `guarded`, under `approvals.wait`."""
    policy, data = tmp_path / "policy.yaml", tmp_path / "data"
    policy.write_text((HERE / "policy.yaml").read_text() + "approvals: { wait: 10m }\n")
    provider.reset()
    with (
        harness.guard(
            binary, policy, data, {"PROVIDER_URL": provider.url, "PROVIDER_KEY": PROVIDER_KEY}
        ) as guard,
        (tap := Tap(urlsplit(guard.agent_url).port or 0)).running(),
    ):
        it = Guarded(api, way, clients, provider, tap, guard=guard, data=data)
        it.open("supervised")
        yield it
    assert provider.complaints == []


@over(WAYS)
def test_a_held_reply_brings_the_call_or_the_denial(patient: Guarded) -> None:
    patient.script(Turn(calls=[SHOWN]), Turn(calls=[reworded(2)]), Turn("I may not."))
    with ThreadPoolExecutor() as pool:
        held = pool.submit(patient.ask)
        decide(patient, approve=True)
        assert meanings(held.result().calls) == as_shown(1)
        held = pool.submit(patient.ask)
        decide(patient, approve=False, reason="Once is enough.")
        assert (held.result().text, held.result().calls) == ("I may not.", [])
    assert "Once is enough." in patient.api.results_in(patient.requests[-1].body)["call_2"]


@over(["py-create"])
def test_the_wait_ends_before_the_timeout_that_the_sdk_announces(patient: Guarded) -> None:
    patient.script(Turn(calls=[SHOWN]), Turn("I have asked."), Turn(calls=[reworded(2)]))
    assert patient.ask(timeout=3).text == "I have asked."
    decide(patient, approve=True)
    assert patient.outcome()["calls"]["completed"] == 0
    assert meanings(patient.ask().calls) == as_shown(2)
