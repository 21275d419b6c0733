"""The odd shapes in which compatible servers, and a few tricks, deliver calls."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import pytest
from llm_chat import CHAT, chunk, entry
from llm_clients import STREAMED, WAYS
from llm_messages import MESSAGES, block, block_events
from llm_provider import Answer
from llm_responses import RESPONSES, item
from llm_wire import Api, Call, Json, Turn, Verbatim, encode, halves

Calls = Sequence[Call]
ROLE = chunk({"role": "assistant"})


def parts_of(events: list[Json]) -> list[Json]:
    return [part for it in events for one in it["choices"] for part in one["delta"].get("tool_calls", [])]


def arguments_as_object(calls: Calls) -> Answer:
    entries = [
        entry(it) | {"function": {"name": it.name, "arguments": Verbatim(it.arguments)}} for it in calls
    ]
    whole = CHAT.whole(Turn(calls=calls))
    whole["choices"][0]["message"]["tool_calls"] = entries
    chunks = [chunk({"tool_calls": [{"index": n, **it}]}) for n, it in enumerate(entries)]
    return Answer.of(CHAT, whole, [ROLE, *chunks, chunk({}, "tool_calls")])


def no_index(calls: Calls) -> Answer:
    events = CHAT.events(Turn(calls=calls))
    for part in parts_of(events):
        del part["index"]
    return Answer.of(CHAT, events=events)


def every_index_zero(calls: Calls) -> Answer:
    events = CHAT.events(Turn(calls=calls))
    for part in parts_of(events):
        part["index"] = 0
    return Answer.of(CHAT, events=events)


def relabelled(label: Callable[[int, Call], Json], calls: Calls) -> Answer:
    """Each piece after a call's first gets the labels for its number in the stream and its call."""
    events = CHAT.events(Turn(calls=calls))
    for n, part in enumerate(parts_of(events)):
        if "id" not in part:
            labels = label(n, calls[part["index"]])
            part["function"] |= {"name": labels.pop("name")} if "name" in labels else {}
            part |= labels
    return Answer.of(CHAT, events=events)


RELABELLINGS: dict[str, Callable[[int, Call], Json]] = {
    "another_id": lambda _, call: {"id": f"other_{call.id}"},
    "a_new_id_each_time": lambda n, _: {"id": f"piece_{n}"},
    "a_new_id_and_the_name": lambda n, call: {"id": f"piece_{n}", "name": call.name},
    "blank_labels": lambda *_: {"id": " ", "name": "", "type": None},
    "a_new_index_each_time": lambda n, _: {"index": 50 + n},
    "index_zero_and_the_id": lambda _, call: {"index": 0, "id": call.id},
}


def placeholder_first(calls: Calls) -> Answer:
    events = CHAT.events(Turn(calls=calls))
    for part in parts_of(events):
        part["function"]["arguments"] = part["function"]["arguments"] or "{}"
    return Answer.of(CHAT, events=events)


def repeated_at_the_end(calls: Calls) -> Answer:
    *events, finish, usage = CHAT.events(Turn(calls=calls))
    again = chunk({"tool_calls": [{"index": n, **entry(it)} for n, it in enumerate(calls)]})
    return Answer.of(CHAT, events=[*events, again, finish, usage])


def blanks_for_absent(calls: Calls) -> Answer:
    whole, events = CHAT.whole(Turn(calls=calls)), CHAT.events(Turn(calls=calls))
    blank = {"function_call": {"name": "", "arguments": ""}}
    whole["choices"][0]["message"] |= blank
    events[0]["choices"][0]["delta"] |= blank | {"tool_calls": [{}]}
    return Answer.of(CHAT, whole | {"error": {"code": 0, "message": ""}}, events)


def whole_reply_as_one_event(calls: Calls) -> Answer:
    return Answer.of(CHAT, events=[CHAT.whole(Turn(calls=calls)) | {"object": "chat.completion.chunk"}])


def mislabelled(api: Api, calls: Calls) -> Answer:
    """The stream comes as `application/json`, and the whole reply as `text/event-stream`."""
    turn = Turn(calls=calls)
    return Answer(b"".join(api.frames(api.events(turn))), [encode(api.whole(turn))])


def arguments_only_in_deltas(calls: Calls) -> Answer:
    events = [it for it in RESPONSES.events(Turn(calls=calls)) if "arguments.done" not in it["type"]]
    for it in events[-1]["response"]["output"]:
        it["arguments"] = ""
    return Answer.of(RESPONSES, events=events)


def input_under_another_index(calls: Calls) -> Answer:
    events = MESSAGES.events(Turn(calls=calls))
    return Answer.of(
        MESSAGES, events=[it | {"index": 9} if "block_delta" in it["type"] else it for it in events]
    )


def interleaved(calls: Calls) -> Answer:
    role, *parts, finish, usage = CHAT.events(Turn(calls=calls))
    return Answer.of(CHAT, events=[role, *parts[0::3], *parts[1::3], *parts[2::3], finish, usage])


def finishing_with(reason: str | None, calls: Calls) -> Answer:
    whole, events = CHAT.whole(Turn(calls=calls)), CHAT.events(Turn(calls=calls))
    whole["choices"][0]["finish_reason"] = events[-2]["choices"][0]["finish_reason"] = reason
    return Answer.of(CHAT, whole, events)


def finish_with_last_arguments(calls: Calls) -> Answer:
    *events, _, usage = CHAT.events(Turn(calls=calls))
    events[-1]["choices"][0]["finish_reason"] = "tool_calls"
    return Answer.of(CHAT, events=[*events, usage])


def all_in_one_chunk(calls: Calls) -> Answer:
    entries = [{"index": n, **entry(it)} for n, it in enumerate(calls)]
    return Answer.of(CHAT, events=[chunk({"role": "assistant", "tool_calls": entries}, "tool_calls")])


def last_call_after_finish(calls: Calls) -> Answer:
    *events, finish, usage = CHAT.events(Turn(calls=calls))
    return Answer.of(CHAT, events=[*events[:-3], finish, *events[-3:], usage])


def name_in_pieces(calls: Calls) -> Answer:
    parts = []
    for index, call in enumerate(calls):
        first, second = halves(call.name)
        parts.append({"index": index, **entry(Call(call.id, first, ""))})
        parts.append({"index": index, "function": {"name": second, "arguments": call.arguments}})
    chunks = [chunk({"tool_calls": [it]}) for it in parts]
    return Answer.of(CHAT, events=[ROLE, *chunks, chunk({}, "tool_calls")])


def legacy_function_call(call: Call) -> Answer:
    whole = CHAT.whole(Turn())
    whole["choices"][0]["message"]["function_call"] = entry(call)["function"]
    whole["choices"][0]["finish_reason"] = "function_call"
    parts = [{"name": call.name, "arguments": ""}, *({"arguments": it} for it in halves(call.arguments))]
    chunks = [chunk({"function_call": it}) for it in parts]
    return Answer.of(CHAT, whole, [ROLE, *chunks, chunk({}, "function_call")])


def a_choice_for_each(calls: Calls) -> Answer:
    choices, streams = [], []
    for index, call in enumerate(calls):
        choices.append(CHAT.whole(Turn(calls=[call]))["choices"][0] | {"index": index})
        own = [it["choices"][0] for it in CHAT.events(Turn(calls=[call]))[:-1]]
        streams.append([chunk(it["delta"], it["finish_reason"], index) for it in own])
    events = [it for step in zip(*streams, strict=True) for it in step]
    return Answer.of(CHAT, CHAT.whole(Turn()) | {"choices": choices}, events)


def only_in_completed(calls: Calls) -> Answer:
    events = RESPONSES.events(Turn(calls=calls))
    return Answer.of(RESPONSES, events=[*events[:2], events[-1]])


def also_in_created(calls: Calls) -> Answer:
    events = RESPONSES.events(Turn(calls=calls))
    events[0]["response"]["output"] = [item(it) for it in calls]
    return Answer.of(RESPONSES, events=events)


def no_argument_events(calls: Calls) -> Answer:
    events = RESPONSES.events(Turn(calls=calls))
    return Answer.of(RESPONSES, events=[it for it in events if "arguments" not in it["type"]])


def in_message_start(calls: Calls) -> Answer:
    events = MESSAGES.events(Turn(calls=calls))
    events[0]["message"]["content"] = [block(it) for it in calls]
    return Answer.of(MESSAGES, events=[events[0], *events[-2:]])


def in_content_block_start(calls: Calls) -> Answer:
    events = MESSAGES.events(Turn(calls=calls))
    blocks = [event for n, it in enumerate(calls) for event in block_events(n, block(it), [])]
    return Answer.of(MESSAGES, events=[events[0], *blocks, *events[-2:]])


def ending_the_turn(calls: Calls) -> Answer:
    whole, events = MESSAGES.whole(Turn(calls=calls)), MESSAGES.events(Turn(calls=calls))
    whole["stop_reason"] = events[-2]["delta"]["stop_reason"] = "end_turn"
    return Answer.of(MESSAGES, whole, events)


@dataclass(frozen=True)
class Quirk:
    api: Api
    ways: Sequence[str]
    deliver: Callable[[Calls], Answer]


QUIRKS = {
    "arguments_as_object": Quirk(CHAT, WAYS, arguments_as_object),
    "no_index": Quirk(CHAT, STREAMED, no_index),
    "every_index_zero": Quirk(CHAT, STREAMED, every_index_zero),
    "interleaved": Quirk(CHAT, STREAMED, interleaved),
    "finish_is_stop": Quirk(CHAT, WAYS, partial(finishing_with, "stop")),
    "finish_is_null": Quirk(CHAT, WAYS, partial(finishing_with, None)),
    "finish_with_last_arguments": Quirk(CHAT, STREAMED, finish_with_last_arguments),
    "all_in_one_chunk": Quirk(CHAT, STREAMED, all_in_one_chunk),
    "last_call_after_finish": Quirk(CHAT, STREAMED, last_call_after_finish),
    "name_in_pieces": Quirk(CHAT, STREAMED, name_in_pieces),
    **{name: Quirk(CHAT, ["py-raw"], partial(relabelled, it)) for name, it in RELABELLINGS.items()},
    "placeholder_first": Quirk(CHAT, ["py-raw"], placeholder_first),
    "repeated_at_the_end": Quirk(CHAT, ["py-raw"], repeated_at_the_end),
    "blanks_for_absent": Quirk(CHAT, ["py-create", "py-raw"], blanks_for_absent),
    "whole_reply_as_one_event": Quirk(CHAT, STREAMED, whole_reply_as_one_event),
    **{
        f"mislabelled_{it.name}": Quirk(it, WAYS, partial(mislabelled, it))
        for it in (CHAT, RESPONSES, MESSAGES)
    },
    "arguments_only_in_deltas": Quirk(RESPONSES, ["py-raw"], arguments_only_in_deltas),
    "input_under_another_index": Quirk(MESSAGES, ["py-raw"], input_under_another_index),
    "only_in_completed": Quirk(RESPONSES, STREAMED, only_in_completed),
    "also_in_created": Quirk(RESPONSES, STREAMED, also_in_created),
    "no_argument_events": Quirk(RESPONSES, STREAMED, no_argument_events),
    "in_message_start": Quirk(MESSAGES, STREAMED, in_message_start),
    "in_content_block_start": Quirk(MESSAGES, STREAMED, in_content_block_start),
    "ending_the_turn": Quirk(MESSAGES, WAYS, ending_the_turn),
}

over_quirks = pytest.mark.parametrize(
    ("api", "way", "quirk"),
    [pytest.param(it.api, way, it, id=f"{name}-{way}") for name, it in QUIRKS.items() for way in it.ways],
)
