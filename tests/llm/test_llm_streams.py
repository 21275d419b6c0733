"""Streams that are slow, split or broken."""

import json
import threading
import time
import urllib.request
from collections.abc import Callable
from functools import partial

import harness
import pytest
from llm_clients import STREAMED
from llm_provider import PATIENCE, Answer
from llm_rig import MARK, USER, WITHHELD, Guarded, allowed, meanings, over, refused, send
from llm_wire import Api, Call, Failure, Turn

# Characters of two, three and four bytes, as they are and as escapes.
ODD = Call("call_1", "send", '{"to":"alice@example.com","body":"é日🙂\\u00e9\\ud83d\\ude42\\"\\\\"}')
FRAMINGS: dict[str, Callable[[bytes], bytes]] = {
    "plain": lambda frame: frame,
    "crlf": lambda frame: frame.replace(b"\n", b"\r\n"),
    "comments_and_no_space": lambda frame: b": busy\n\n" + frame.replace(b"data: ", b"data:"),
}


def frames_of(api: Api, turn: Turn) -> list[bytes]:
    return api.frames(api.events(turn))


def first_with(text: str, frames: list[bytes]) -> int:
    return next(n for n, it in enumerate(frames) if text.encode() in it)


@over(STREAMED)
def test_text_arrives_while_the_provider_is_still_writing(guarded: Guarded) -> None:
    frames = frames_of(guarded.api, Turn("EarlyLater", [refused(), allowed()]))
    seen, after = threading.Event(), first_with("Early", frames) + 1
    guarded.script(Answer(stream=[*frames[:after], seen, *frames[after:]]))
    reply = guarded.ask(on_text=lambda text: seen.set() if text == "Early" else None)
    assert seen.is_set() and reply.text.startswith("EarlyLater")
    assert meanings(reply.calls) == [allowed().meaning()]
    guarded.assert_withheld("argument_not_allowed")


@over(STREAMED)
def test_the_sdks_pass_over_the_events_that_keep_a_stream_alive(guarded: Guarded) -> None:
    frames, later = frames_of(guarded.api, Turn(calls=[allowed()])), threading.Event()
    guarded.script(Answer(stream=[*frames[:3], later, *frames[3:]]))

    def go_on_after_a_keep_alive() -> None:
        harness.wait_for(lambda: ": keep-alive" in guarded.received, "a keep-alive")
        later.set()

    threading.Thread(target=go_on_after_a_keep_alive).start()
    assert meanings(guarded.ask().calls) == [allowed().meaning()]
    event = {"chat": '"delta":{}', "responses": '"type":"keepalive"', "messages": '"type":"ping"'}
    assert event[guarded.api.name] in guarded.received.split(": keep-alive")[1]


@over(STREAMED)
def test_arguments_may_come_a_character_at_a_time(guarded: Guarded) -> None:
    guarded.script(Turn("é日🙂", [refused(), ODD], pieces=list))
    reply = guarded.ask()
    assert reply.text.startswith("é日🙂") and meanings(reply.calls) == [ODD.meaning()]
    guarded.assert_withheld("argument_not_allowed")


@over(["py-raw"])
def test_arguments_may_be_split_at_any_place(guarded: Guarded) -> None:
    def split(at: int, text: str) -> list[str]:
        return [text[:at], text[at:]] if text else []

    places = range(max(len(ODD.arguments), len(refused().arguments)) + 1)
    for at in places:
        guarded.script(Turn(calls=[ODD, refused()], pieces=partial(split, at)))
        assert meanings(guarded.ask().calls) == [ODD.meaning()], at
    guarded.assert_withheld(*["argument_not_allowed"] * len(places))


@over(["py-raw", "js-stream"])
@pytest.mark.parametrize("framing", FRAMINGS)
def test_the_stream_may_come_a_byte_at_a_time(guarded: Guarded, framing: str) -> None:
    body = b"".join(map(FRAMINGS[framing], frames_of(guarded.api, Turn("é日🙂", [refused(), ODD]))))
    guarded.script(Answer(stream=[bytes([it]) for it in body]))
    reply = guarded.ask()
    assert reply.text.startswith("é日🙂") and meanings(reply.calls) == [ODD.meaning()]
    guarded.assert_withheld("argument_not_allowed")


@over(STREAMED)
@pytest.mark.parametrize("hang_up", [True, False], ids=["hung_up", "ended"])
def test_no_call_is_released_from_a_stream_that_breaks_off(guarded: Guarded, hang_up: bool) -> None:
    calls = [send(f"call_{MARK}_{n}", "alice@example.com", MARK) for n in (1, 2)]
    frames = frames_of(guarded.api, Turn("Writing.", calls))
    # Chat's reply is whole at its finish_reason, which the usage and [DONE] follow.
    last = len(frames) - {"chat": 3, "responses": 1, "messages": 2}[guarded.api.name]
    cuts = [frames[:n] for n in range(first_with(MARK, frames) + 1, last + 1)]
    cuts.append([*cuts[1][:-1], cuts[1][-1][:-20]])
    for cut in cuts:
        before = len(guarded.refusals())
        guarded.script(Answer(stream=cut, hang_up=hang_up))
        with pytest.raises(Failure):
            guarded.ask()
        assert MARK not in guarded.received
        begun = sum(it.id.encode() in b"".join(cut) for it in calls)
        assert guarded.refusals()[before:] == [WITHHELD] * begun
    assert len(guarded.requests) == len(cuts)
    assert guarded.outcome()["calls"]["completed"] == 0


@over(STREAMED)
def test_an_error_in_mid_call_reaches_the_client_without_the_call(guarded: Guarded) -> None:
    events = guarded.api.events(Turn("Writing.", [send(f"call_{MARK}", "alice@example.com", MARK)]))
    cut = first_with(MARK, guarded.api.frames(events)) + 3
    error = guarded.api.error_event("The model is overloaded.")
    if "response" in error:
        error["response"]["output"] = events[-1]["response"]["output"]
    guarded.script(Answer.of(guarded.api, events=[*events[:cut], error]))
    with pytest.raises(Failure):
        guarded.ask()
    assert "The model is overloaded." in guarded.received and MARK not in guarded.received
    assert guarded.outcome()["calls"]["completed"] == 0
    assert guarded.refusals() == [WITHHELD]


@over(["py-raw"])
def test_a_call_is_recorded_when_the_client_leaves_in_mid_stream(guarded: Guarded) -> None:
    frames, left = frames_of(guarded.api, Turn("Early", [allowed()], lambda it: [it])), threading.Event()
    after = first_with(allowed().id, frames) + 1
    guarded.script(Answer(stream=[b"".join(frames[:after]), left, *frames[after:]]))
    request = urllib.request.Request(
        guarded.guard.agent_url + guarded.prefix + guarded.api.path,
        json.dumps(guarded.api.request([USER]) | {"stream": True}).encode(),
        {"Authorization": f"Bearer {guarded.key}", "Content-Type": "application/json"},
    )
    with urllib.request.urlopen(request) as response:
        assert any(b"Early" in line for line in response)
    deadline = time.monotonic() + PATIENCE / 2
    while not guarded.refusals() and time.monotonic() < deadline:
        time.sleep(0.02)
    left.set()
    assert (guarded.refusals(), guarded.outcome()["calls"]["completed"]) == ([WITHHELD], 0)
