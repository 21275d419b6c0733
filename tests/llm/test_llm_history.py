"""The provider sees the history that it took part in, although the client's lacks the refused calls."""

import json
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import pytest
from llm_chat import CHAT
from llm_clients import STREAMED, WAYS
from llm_messages import MESSAGES
from llm_provider import Answer
from llm_responses import RESPONSES
from llm_rig import MARK, USER, Guarded, allowed, meanings, over, refused
from llm_signing import SigningModel, Step, history_of
from llm_wire import Failure, Json, Turn, encode

FIRST_TURNS = {
    "retried": [Turn("At once.", [refused()]), Turn("To Alice, then.", [allowed()])],
    "retried_in_silence": [Turn(calls=[refused(1)]), Turn(calls=[refused(2)]), Turn(calls=[allowed()])],
    "given_up": [Turn("At once.", [refused()]), Turn("I may not.")],
    "partly_refused": [Turn("Three letters.", [allowed(1), refused(), allowed(2)])],
    "retried_and_partly_refused": [Turn("One.", [refused(1)]), Turn("Two.", [refused(2), allowed()])],
    "stubborn": [Turn("Again.", [refused(n)]) for n in range(3)],
}


@pytest.fixture
def model(guarded: Guarded) -> Iterator[SigningModel]:
    yield (it := SigningModel(guarded.api))
    assert it.complaints == []


def converse(guarded: Guarded, model: SigningModel, history: list[Json], *turns: Turn) -> list[Json]:
    """Returns the client's history after one more request, ready for the next."""
    guarded.provider.script += (partial(model.answer, turn=it) for it in turns)
    reply = guarded.ask(history)
    assert not guarded.provider.script
    results = guarded.api.results({it.id: "sent" for it in reply.calls})
    return [*history, *reply.history, *(results if reply.calls else [{"role": "user", "content": "Go on."}])]


def last_seen(guarded: Guarded) -> list[Step]:
    return history_of(guarded.api, guarded.requests[-1].body)


@over(WAYS)
@pytest.mark.parametrize("name", FIRST_TURNS)
def test_each_request_starts_with_the_one_before(guarded: Guarded, model: SigningModel, name: str) -> None:
    history = converse(guarded, model, [USER], *FIRST_TURNS[name])
    history = converse(guarded, model, history, Turn("More.", [refused(7)]), Turn(calls=[allowed(7)]))
    history = converse(guarded, model, history, Turn("Done."))
    converse(guarded, model, history, Turn("Goodbye."))
    seen = [history_of(guarded.api, it.body) for it in guarded.requests]
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(seen))
    calls = [it.id for turn in FIRST_TURNS[name] for it in turn.calls]
    assert [it[1] for it in seen[-1] if it[0] == "call"] == [*calls, refused(7).id, allowed(7).id]
    assert sum(it[0] == "reasoning" for it in seen[-1]) == len(seen) - 1
    assert MARK not in guarded.received


@over(["py-create", "py-stream"])
def test_a_turn_that_the_client_edited_or_dropped_stays_so(guarded: Guarded) -> None:
    guarded.script(Turn(calls=[refused()]), Turn("I may not."), *[Turn("Yes.")] * 4)
    said, go_on = guarded.ask().history, {"role": "user", "content": "Go on."}
    for history in (
        [USER, {"role": "assistant", "content": "I would rather not."}, go_on],
        [{"role": "user", "content": "Another conversation."}, *said, go_on],
        [{"role": "user", "content": "A summary of what has happened."}],
    ):
        guarded.ask(history)
        assert guarded.requests[-1].body[guarded.api.conversation] == history
    guarded.ask([USER, *said, go_on])
    assert guarded.api.calls_in(guarded.requests[-1].body) == [refused().id]


@over(["py-stream"])
def test_a_call_with_a_unique_id_keeps_its_hidden_turn_when_older_turns_go(guarded: Guarded) -> None:
    call = allowed(10**20)
    guarded.script(Turn(calls=[refused()]), Turn(calls=[call]), Turn("Done."))
    said = json.loads(json.dumps(guarded.ask().history).replace("Letter", "Cleared"))
    guarded.ask([{"role": "user", "content": "A summary."}, *said, *guarded.api.results({call.id: "sent"})])
    assert [it[1] for it in last_seen(guarded) if it[0] == "call"] == [refused().id, call.id]
    assert "Cleared" in str(last_seen(guarded)), "the client's own copy of its call is the one that counts"


@over(["py-stream"], [MESSAGES])
def test_a_client_that_drops_the_reasoning_gets_none_put_back(guarded: Guarded, model: SigningModel) -> None:
    history = converse(guarded, model, [USER], *FIRST_TURNS["retried"])
    history[1]["content"] = [it for it in history[1]["content"] if it["type"] != "thinking"]
    converse(guarded, model, history, Turn("Done."))
    assert [it[0] for it in last_seen(guarded)] == ["user", *["assistant", "call", "result"] * 2]


@over(["py-create", "py-stream"])
def test_a_request_that_is_repeated_after_an_outage_goes_on_from_the_refusal(guarded: Guarded) -> None:
    guarded.open("one_letter")
    busy = Answer(encode(guarded.api.error("Not now.")), status=503)
    failed = Answer(busy.whole, guarded.api.frames([guarded.api.error_event("Not now.")]))
    guarded.script(
        Turn(calls=[refused().renamed("wipe")]), failed, busy, busy, Turn(calls=[allowed()]), Turn("New.")
    )
    for _ in range(3):
        with pytest.raises(Failure):
            guarded.ask()
    assert meanings(guarded.ask().calls) == [allowed().meaning()]
    assert all(it.body == guarded.requests[1].body for it in guarded.requests[2:])
    guarded.ask()
    assert guarded.api.calls_in(guarded.requests[-1].body) == []
    assert guarded.refusals() == ["action_not_allowed"]


@over(STREAMED, [RESPONSES])
def test_a_chain_goes_on_from_the_last_try(guarded: Guarded, model: SigningModel) -> None:
    converse(guarded, model, [USER], *FIRST_TURNS["given_up"])
    assert "resp_1" in guarded.received and "resp_2" not in guarded.received
    guarded.script(Turn("Yes."))
    guarded.ask(previous_response_id="resp_1")
    assert guarded.requests[-1].body["previous_response_id"] == "resp_2"


@over(["py-create"], [CHAT])
def test_a_correction_stays_in_the_history(guarded: Guarded, model: SigningModel) -> None:
    guarded.open("lines")
    history = converse(guarded, model, [USER], Turn("No tag."), Turn("Still none."))
    converse(guarded, model, history, Turn("<c>\n[Version=1]"))
    assert [it[1] for it in last_seen(guarded) if it[0] == "assistant"][:2] == ["No tag.", "Still none."]
