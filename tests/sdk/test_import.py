"""Transcripts as the official SDKs serialize them."""

import json
from collections.abc import Callable
from pathlib import Path

import pytest
from anthropic.types import Message, TextBlock, ToolUseBlock, Usage
from openai.types.chat import (
    ChatCompletionMessage,
    ChatCompletionMessageCustomToolCall,
    ChatCompletionMessageFunctionToolCall,
)
from openai.types.responses import ResponseCustomToolCall, ResponseFunctionToolCall, ResponseReasoningItem
from pydantic import BaseModel

CITIES = {"a": {"city": "Tromsø"}, "b": {"city": "Kraków"}}
RESULTS = {"b": '{"celsius": 9}', "a": "snow", "c": "done"}


def chat() -> list[object]:
    calls = [
        ChatCompletionMessageFunctionToolCall(
            id=key, type="function", function={"name": "weather", "arguments": json.dumps(args)}
        )
        for key, args in CITIES.items()
    ]
    custom = ChatCompletionMessageCustomToolCall(id="c", type="custom", custom={"name": "sql", "input": "x"})
    return [
        ChatCompletionMessage(role="assistant", tool_calls=[*calls, custom]),
        *({"role": "tool", "tool_call_id": key, "content": text} for key, text in RESULTS.items()),
        ChatCompletionMessage(role="assistant", content="Cold."),
    ]


def responses() -> list[object]:
    return [
        ResponseReasoningItem(id="r", type="reasoning", summary=[]),
        *(
            ResponseFunctionToolCall(
                type="function_call", id=f"fc_{key}", call_id=key, name="weather", arguments=json.dumps(args)
            )
            for key, args in CITIES.items()
        ),
        ResponseCustomToolCall(type="custom_tool_call", call_id="c", name="sql", input="x"),
        *({"type": "function_call_output", "call_id": key, "output": RESULTS[key]} for key in "ba"),
        {"type": "custom_tool_call_output", "call_id": "c", "output": RESULTS["c"]},
    ]


def anthropic() -> list[object]:
    blocks = [
        TextBlock(type="text", text="Looking."),
        *(ToolUseBlock(type="tool_use", id=key, name="weather", input=args) for key, args in CITIES.items()),
        ToolUseBlock(type="tool_use", id="c", name="sql", input={"value": "x"}),
    ]
    usage = Usage(input_tokens=1, output_tokens=1)
    results = [{"type": "tool_result", "tool_use_id": key, "content": text} for key, text in RESULTS.items()]
    return [
        Message(id="m", type="message", role="assistant", model="m", content=blocks, usage=usage),
        {"role": "user", "content": results},
    ]


@pytest.mark.parametrize("exclude_none", [False, True])
@pytest.mark.parametrize(
    ("turns", "key"), [(chat, "messages"), (responses, "input"), (anthropic, "messages")]
)
def test_parallel_calls_import_alike(
    taskgate: Callable[..., str],
    tmp_path: Path,
    turns: Callable[[], list[object]],
    key: str,
    exclude_none: bool,
) -> None:
    dumped = [it.model_dump(exclude_none=exclude_none) if isinstance(it, BaseModel) else it for it in turns()]
    transcript = {key: [{"role": "user", "content": "How cold?"}, *dumped]}
    (tmp_path / "t.json").write_text(json.dumps(transcript, indent=2))
    events = [json.loads(line)["event"] for line in taskgate("import", "t.json").splitlines()]

    assert events[1]["open"]["prompt"] == "How cold?"
    assert [it["call"]["proposal"] for it in events if "call" in it] == [
        *({"action": "weather", "args": args} for args in CITIES.values()),
        {"action": "sql", "args": {"value": "x"}},
    ]
    results = {it["result"]["n"]: it["result"]["result"] for it in events if "result" in it}
    assert results == {1: "snow", 2: {"celsius": 9}, 3: "done"}
    assert not any("prompt" in it for it in events)
