"""With no guard between them, the SDKs understand the scripted provider and hand over its every call.

So where the other checks find that a call did not arrive, it was the guard that kept it back.
"""

import threading

import pytest
from llm_chat import CHAT
from llm_clients import STREAMED, WAYS
from llm_messages import MESSAGES
from llm_provider import Answer
from llm_quirks import QUIRKS, RELABELLINGS, a_choice_for_each, legacy_function_call
from llm_rig import MARK, Direct, allowed, meanings, over, refused
from llm_wire import TOKENS_IN, TOKENS_OUT, Call, Failure, Turn, encode

# The SDKs misread these, each in its own way, and the guard must not depend on how.
MISREAD = {"arguments_as_object", "no_index", "every_index_zero", "also_in_created", *RELABELLINGS}
MISREAD |= {"placeholder_first", "repeated_at_the_end", "blanks_for_absent", "whole_reply_as_one_event"}
MISREAD |= {"arguments_only_in_deltas", "input_under_another_index"}
MISREAD |= {name for name in QUIRKS if name.startswith("mislabelled")}


@over(WAYS)
def test_the_sdks_read_text_calls_and_usage(direct: Direct) -> None:
    calls = [allowed(), refused()]
    direct.script(Turn("Grüße 🙂", calls), Turn("Done."))
    reply = direct.ask()
    assert (reply.text, meanings(reply.calls)) == ("Grüße 🙂", meanings(calls))
    assert (reply.stop, reply.usage) == (direct.api.stop_for_calls, (TOKENS_IN, TOKENS_OUT))
    assert MARK in direct.received

    results = {it.id: "ok" for it in calls}
    assert direct.ask([*reply.history, *direct.api.results(results)]).stop == direct.api.stop_for_text
    again = direct.requests[1]
    assert again.path == direct.api.path
    assert (direct.api.calls_in(again.body), direct.api.results_in(again.body)) == (list(results), results)


@over(STREAMED)
def test_the_sdks_give_text_before_the_end(direct: Direct) -> None:
    seen, frames = (
        threading.Event(),
        direct.api.frames(direct.api.events(Turn("Early", pieces=lambda it: [it]))),
    )
    after = next(n for n, it in enumerate(frames) if b"Early" in it) + 1
    direct.script(Answer(stream=[*frames[:after], seen, *frames[after:]]))
    assert direct.ask(on_text=lambda text: seen.set() if text else None).text == "Early"


@over(STREAMED)
def test_the_sdks_report_an_error_in_the_stream(direct: Direct) -> None:
    api = direct.api
    direct.script(Answer.of(api, events=[*api.events(Turn("Hello"))[:2], api.error_event("Overloaded.")]))
    with pytest.raises(Failure):
        direct.ask()


@over(WAYS)
def test_the_sdks_report_an_http_error(direct: Direct) -> None:
    direct.script(Answer(encode(direct.api.error("Slow down.")), status=429))
    with pytest.raises(Failure, match="Slow down") as failure:
        direct.ask()
    assert failure.value.status == 429


@pytest.mark.parametrize(
    ("api", "way", "name"),
    [(it.api, "py-stream", name) for name, it in QUIRKS.items() if name not in MISREAD],
)
def test_a_quirk_delivers_its_calls(direct: Direct, name: str) -> None:
    calls = [allowed(), refused()]
    direct.script(QUIRKS[name].deliver(calls))
    assert meanings(direct.ask().calls) == meanings(calls)


@over(WAYS, [CHAT])
def test_legacy_calls_and_further_choices_are_delivered(direct: Direct) -> None:
    direct.script(legacy_function_call(refused()), a_choice_for_each([allowed(), refused()]))
    assert [it.arguments for it in direct.ask().calls] == [refused().arguments]
    assert meanings(direct.ask(n=2).calls) == meanings([allowed(), refused()])


@over(["py-stream", "js-stream"], [MESSAGES])
def test_the_sdks_make_a_call_of_cut_off_json(direct: Direct) -> None:
    direct.script(Turn(calls=[Call("call_1", "send", '{"to": "alice@example.com", "body": "Do not')]))
    assert meanings(direct.ask().calls) == [("call_1", "send", {"to": "alice@example.com"})]
