"""Guards the function tools of the OpenAI Agents SDK. Install the extra `openai-agents`."""

from __future__ import annotations

import copy
import json
from collections.abc import Iterable, Mapping
from typing import Any

from agents import FunctionTool, RunContextWrapper, Tool, ToolApprovalItem
from agents.tool import (
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext

from ._adapter import open_child, refusal_text, run_child, with_defaults
from ._errors import ApprovalPending, Refused, TaskgateError
from ._flow import Flow, call, run_async
from ._records import Completed, Json
from ._task import current_task
from ._tool import execute

__all__ = ["approval_id", "guard_tools"]


def guard_tools(tools: Iterable[Tool], *, delegates: Mapping[str, str] | None = None) -> list[Tool]:
    """Returns copies of the tools that run only when the guard allows the call in the current task.

    `delegates` maps the name of each tool that is a sub-agent to the kind of its child task.
    """
    kinds = dict(delegates or {})
    guarded: list[Tool] = []
    for tool in tools:
        if not isinstance(tool, FunctionTool):
            raise TypeError(f"only function tools can be guarded, and this is a {type(tool).__name__}")
        if tool.needs_approval is not False:
            raise ValueError(f"`{tool.name}` sets needs_approval; ask with `approve` in the policy instead")
        # The copy keeps what the SDK knows about the tool, such as the agent behind it.
        wrapped = copy.copy(tool)
        if tool.name in kinds:
            wrapped.on_invoke_tool = _Subagent(tool, kinds.pop(tool.name)).invoke
        else:
            guard = _GuardedTool(tool)
            wrapped.needs_approval, wrapped.on_invoke_tool = guard.needs_approval, guard.invoke
        guarded.append(wrapped)
    if kinds:
        raise ValueError(f"`delegates` names `{min(kinds)}`, which is not one of the tools")
    return guarded


def approval_id(interruption: ToolApprovalItem) -> str | None:
    """Returns the id of the approval request behind an interruption in the current task.

    It is None if the SDK interrupted by itself, as it does for arguments that are not a JSON object.
    """
    key = _key(interruption.name, interruption.call_id, interruption.arguments)
    return current_task()._adapter.approval_ids.get(key)


def _key(name: str | None, call_id: str | None, arguments: str | None) -> object:
    return name, call_id, json.dumps(_parse(arguments))


def _parse(arguments: str | None) -> Json | None:
    try:
        parsed = json.loads(arguments or "{}")
        json.dumps(parsed, allow_nan=False)
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None


class _GuardedTool:
    """The SDK can interrupt only from `needs_approval`, so the call is proposed there.

    The decision is kept for `invoke`, which uses it once, or else asks the guard itself.
    """

    def __init__(self, tool: FunctionTool) -> None:
        self._tool = tool
        # This copy raises what the function raises, so that a failure is not reported as a result.
        self._raising = set_function_tool_failure_error_function(copy.copy(tool), None)
        self._properties = tool.params_json_schema.get("properties", {})

    async def needs_approval(self, context: RunContextWrapper[Any], args: Json, call_id: str) -> bool:
        task, arguments = current_task(), json.dumps(args)
        key = _key(self._tool.name, call_id, arguments)
        if key not in task._adapter.decisions and _parse(arguments) is not None:
            try:
                task._adapter.decisions[key] = await run_async(self._propose(args))
            except Refused as refusal:
                task._adapter.decisions[key] = refusal
            except ApprovalPending as pending:
                task._adapter.approval_ids[key] = pending.approval
                return True
        return False

    async def invoke(self, context: ToolContext[Any], arguments: str) -> Any:
        task, args = current_task(), _parse(arguments)
        if args is None:
            return "The call has not run: its arguments must be one JSON object."
        try:
            kept = task._adapter.decisions.pop(_key(self._tool.name, context.tool_call_id, arguments), None)
            decided = kept or await run_async(self._propose(args))
        except TaskgateError as error:
            decided = error
        if isinstance(decided, TaskgateError):
            return refusal_text(decided)

        def invoke(checked: Json) -> Flow[Any]:
            return call(lambda: self._raising.on_invoke_tool(context, json.dumps(checked)))

        try:
            return await run_async(execute(task, decided, invoke))
        except TaskgateError:
            raise
        except Exception as error:
            # Only a tool that the SDK built has a handler for its errors.
            if self._raising.on_invoke_tool is self._tool.on_invoke_tool:
                raise
            handled = await maybe_invoke_function_tool_failure_error_function(
                function_tool=self._tool, context=context, error=error
            )
            if handled is None:
                raise
            return handled

    def _propose(self, args: Json) -> Flow[Completed]:
        return current_task()._propose(self._tool.qualified_name, with_defaults(args, self._properties))


class _Subagent:
    def __init__(self, tool: FunctionTool, kind: str) -> None:
        self._tool = tool
        self._kind = kind

    async def invoke(self, context: ToolContext[Any], arguments: str) -> Any:
        parent, key = current_task(), _key(self._tool.name, context.tool_call_id, arguments)
        try:
            child = await run_async(open_child(parent, key, self._kind))
        except TaskgateError as error:
            return refusal_text(error)
        subagent = call(lambda: self._tool.on_invoke_tool(context, arguments))
        # An agent's tool has no output while its run is interrupted.
        return await run_async(run_child(parent, key, child, subagent, lambda ended: ended is None))
