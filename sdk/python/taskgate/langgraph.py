"""Guards the tools of LangGraph, and of LangChain's `create_agent`. Install the extra `langgraph`."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, Send, interrupt

from ._adapter import interrupt_value, name_set, open_child, refusal_text, run_child, with_defaults
from ._arguments import Arguments
from ._errors import ApprovalPending, TaskgateError
from ._flow import Flow, call, run, run_async
from ._records import Json
from ._task import current_task
from ._tool import execute

__all__ = ["GuardMiddleware", "route_tools", "tool_node"]

_Result = ToolMessage | Command[Any]


class GuardMiddleware(AgentMiddleware[Any, Any]):
    """Puts each tool call of `create_agent` to the guard, in the current task. List it last.

    `delegates` maps the name of each tool that is a sub-agent to the kind of its child task. The tools in
    `unguarded` run without being proposed.
    """

    def __init__(
        self, *, delegates: Mapping[str, str] | None = None, unguarded: Collection[str] = ()
    ) -> None:
        super().__init__()
        self._delegates = dict(delegates or {})
        self._unguarded = name_set(unguarded)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _Result]
    ) -> _Result:
        result: _Result = run(self._guard(request, handler))
        return result

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_Result]]
    ) -> _Result:
        result: _Result = await run_async(self._guard(request, handler))
        return result

    def _guard(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Flow[Any]:
        _require_own_step(request)
        name, call_id = request.tool_call["name"], request.tool_call["id"]
        if name in self._unguarded:
            return (yield from call(lambda: handler(request)))
        task = current_task()
        if name in self._delegates:
            try:
                child = yield from open_child(task, (name, call_id), self._delegates[name])
            except TaskgateError as error:
                return _tell_model(request, refusal_text(error))
            subagent = call(lambda: handler(request))
            return (yield from run_child(task, (name, call_id), child, subagent, _is_interrupt))

        try:
            properties = request.tool.args if request.tool else {}
            args = Arguments(with_defaults(request.tool_call["args"], properties)).proposed
        except TypeError as error:
            return _tell_model(request, f"The call has not run: {error}.")
        try:
            allowed = yield from task._propose(name, args)
        except ApprovalPending as pending:
            # A resumed node starts again from the top, so it gets here only if the request still waits.
            # `interrupt` returns each earlier answer once, and then raises. No answer can allow the call.
            while True:
                interrupt(interrupt_value(pending, name, args))
        except TaskgateError as error:
            return _tell_model(request, refusal_text(error))

        def invoke(checked: Json) -> Flow[Any]:
            tool_call = request.tool_call.copy()
            tool_call["args"] = checked
            return call(lambda: handler(request.override(tool_call=tool_call)))

        return (yield from execute(task, allowed, invoke, _read_result))


def tool_node(
    tools: Sequence[BaseTool | Callable[..., Any]],
    *,
    delegates: Mapping[str, str] | None = None,
    unguarded: Collection[str] = (),
) -> ToolNode:
    """Returns a guarded `ToolNode` for your own graph. Name it `tools`, and reach it by `route_tools`."""
    guard = GuardMiddleware(delegates=delegates, unguarded=unguarded)
    return ToolNode(tools, wrap_tool_call=guard.wrap_tool_call, awrap_tool_call=guard.awrap_tool_call)


def route_tools(state: Any) -> list[Send] | Literal["__end__"]:
    """Takes the place of `tools_condition`, and sends each call to the node `tools` by itself."""
    messages = state["messages"] if isinstance(state, Mapping) else getattr(state, "messages", state)
    return [Send("tools", [it]) for it in getattr(messages[-1], "tool_calls", [])] or "__end__"


def _require_own_step(request: ToolCallRequest) -> None:
    """Resuming runs a whole node again, so the other calls in an interrupted node would run twice."""
    path = request.runtime.config.get("metadata", {}).get("langgraph_path") or ("",)
    if path[0] != "__pregel_push":
        message = "each guarded call needs a step of its own; use `route_tools` in place of `tools_condition`"
        raise TaskgateError(message, code="shared_step")


def _is_interrupt(ended: object) -> bool:
    return isinstance(ended, GraphInterrupt)


def _tell_model(request: ToolCallRequest, text: str) -> ToolMessage:
    return ToolMessage(
        text, name=request.tool_call["name"], tool_call_id=request.tool_call["id"], status="error"
    )


def _read_result(result: object) -> tuple[bool, Any]:
    if not isinstance(result, ToolMessage):
        return True, None
    if result.status == "error":
        return False, None
    if isinstance(result.content, str):
        # LangChain has already written a structured result as JSON.
        with suppress(ValueError, RecursionError):
            return True, json.loads(result.content)
    return True, result.content
