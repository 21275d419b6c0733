"""However a server delivers its calls, each is decided, and those allowed arrive in the usual shape."""

import json

import pytest
from llm_chat import CHAT, chunk, entry
from llm_clients import STREAMED, WAYS
from llm_messages import MESSAGES, block, block_events
from llm_provider import Answer
from llm_quirks import Quirk, a_choice_for_each, legacy_function_call, over_quirks
from llm_responses import RESPONSES
from llm_rig import MARK, WITHHELD, Guarded, allowed, meanings, over, refused
from llm_wire import Call, Turn

REFUSED = "argument_not_allowed"


@over_quirks
def test_each_call_is_decided(guarded: Guarded, quirk: Quirk) -> None:
    for calls in ([refused(1), allowed(1)], [allowed(2), allowed(3), refused(2)]):
        guarded.script(quirk.deliver(calls))
        assert meanings(guarded.ask().calls) == meanings([it for it in calls if MARK not in it.id])
    guarded.assert_withheld(REFUSED, REFUSED)


@over_quirks
def test_a_lone_refused_call_goes_back_to_the_model(guarded: Guarded, quirk: Quirk) -> None:
    guarded.script(quirk.deliver([refused()]), Turn("I could not."))
    reply = guarded.ask()
    assert (reply.text, reply.calls, reply.stop) == ("I could not.", [], guarded.api.stop_for_text)
    assert list(guarded.api.results_in(guarded.requests[1].body)) == [refused().id]
    guarded.assert_withheld(REFUSED)


@over(WAYS, [CHAT])
def test_a_legacy_function_call_is_decided(guarded: Guarded) -> None:
    guarded.script(legacy_function_call(refused()), legacy_function_call(allowed()))
    (call,) = guarded.ask().calls
    assert (call.name, json.loads(call.arguments)) == allowed().meaning()[1:]
    guarded.assert_withheld(REFUSED)


@over(WAYS, [CHAT])
@pytest.mark.parametrize("place", [0, 1], ids=["first", "second"])
def test_every_choice_is_decided(guarded: Guarded, place: int) -> None:
    calls = [allowed()]
    calls.insert(place, refused())
    guarded.script(a_choice_for_each(calls))
    assert meanings(guarded.ask(n=2).calls) == [allowed().meaning()]
    guarded.assert_withheld(REFUSED)


@over(WAYS, [CHAT])
def test_a_finish_for_calls_with_no_call_is_text(guarded: Guarded) -> None:
    whole, events = CHAT.whole(Turn("Hello.")), CHAT.events(Turn("Hello."))
    whole["choices"][0]["finish_reason"] = events[-2]["choices"][0]["finish_reason"] = "tool_calls"
    guarded.script(Answer.of(CHAT, whole, events))
    reply = guarded.ask()
    assert (reply.text, reply.calls, len(guarded.requests)) == ("Hello.", [], 1)


@over(STREAMED, [RESPONSES])
@pytest.mark.parametrize("copy", ["function_call_arguments", "output_item", "completed"])
def test_no_copy_of_a_call_can_differ_from_the_one_decided(guarded: Guarded, copy: str) -> None:
    twin = Call(allowed().id, "send", refused().arguments)
    pairs = zip(*(RESPONSES.events(Turn(calls=[it])) for it in (allowed(), twin)), strict=True)
    events = [bad if copy in bad["type"] else good for good, bad in pairs]
    guarded.script(Answer.of(RESPONSES, events=events), Turn(calls=[allowed()]))
    assert meanings(guarded.ask().calls) == [allowed().meaning()]
    assert MARK not in guarded.received


@over(["py-raw"], [CHAT])
def test_arguments_that_could_be_either_calls_release_neither(guarded: Guarded) -> None:
    starts = [{"index": n, **entry(Call(f"call_{MARK}_{n}", "contacts", ""))} for n in range(2)]
    stray = {"index": 7, "function": {"arguments": '{"only": "friends"}'}}
    events = [chunk({"tool_calls": [*starts, stray]}, "tool_calls")]
    guarded.script(Answer.of(CHAT, events=events), Turn("I give up."))
    assert guarded.ask().calls == []
    guarded.assert_withheld(*["malformed"] * 3)


@over(WAYS, [MESSAGES])
def test_a_call_that_the_provider_takes_back_is_not_released(guarded: Guarded) -> None:
    taken_back = block(Call(f"call_{MARK}", "contacts", "{}"))
    fallback = {
        "type": "fallback",
        "from": {"model": "a"},
        "to": {"model": "b"},
        "trigger": {"type": "refusal"},
    }
    whole, (start, *rest) = MESSAGES.whole(Turn(calls=[allowed()])), MESSAGES.events(Turn(calls=[allowed()]))
    whole |= {"content": [fallback, *whole["content"]], "incomplete_content": [taken_back]}
    opened, stopped = block_events(0, taken_back, [])
    rest = [it | {"index": 1} if "index" in it else it for it in rest]
    events = [start, opened, stopped | {"incomplete": True}, *block_events(0, fallback, []), *rest]
    guarded.script(Answer.of(MESSAGES, whole, events))
    reply = guarded.ask()
    assert (reply.text, meanings(reply.calls)) == ("", [allowed().meaning()])
    assert [it["type"] for it in reply.history[0]["content"]] == ["fallback", "tool_use"]
    guarded.assert_withheld(WITHHELD)
