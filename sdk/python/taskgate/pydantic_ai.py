"""Guards the tools of Pydantic AI. Install the extra `pydantic-ai`."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, is_dataclass
from typing import Any, TypeVar, cast

from pydantic import BaseModel
from pydantic_ai import Agent, ApprovalRequired, DeferredToolRequests, RunContext, ToolReturn
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from ._adapter import interrupt_value, name_set, open_child, refusal_text, run_child
from ._arguments import Arguments
from ._errors import ApprovalPending, TaskgateError
from ._flow import Flow, call, run_async
from ._records import Json
from ._task import current_task
from ._tool import execute

__all__ = ["GuardCapability", "run_subagent"]

Output = TypeVar("Output")


@dataclass
class GuardCapability(AbstractCapability[Any]):
    """Puts each tool call of an agent to the guard, in the current task.

    `delegates` maps the name of each tool that is a sub-agent to the kind of its child task. The tools in
    `unguarded` run without being proposed.
    """

    delegates: Mapping[str, str] = field(default_factory=dict, kw_only=True)
    unguarded: Collection[str] = field(default=(), kw_only=True)

    def get_ordering(self) -> CapabilityOrdering:
        # No other capability may change the arguments after the guard has seen them.
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _GuardedToolset(toolset, self.delegates, name_set(self.unguarded))


async def run_subagent(agent: Agent[Any, Output], prompt: str, **options: Any) -> Output:
    """Runs a sub-agent from a tool that `delegates` names, and returns its output.

    If one of its calls waits for a person, the outer run is interrupted too, and resuming that resumes the
    sub-agent. `options` are passed to `Agent.run`.
    """
    state = current_task()._adapter
    if not state.is_subagent:
        raise TaskgateError(
            "name this tool in `delegates`, so that it has a child task", code="no_child_task"
        )
    options["output_type"] = [options.get("output_type", agent.output_type), DeferredToolRequests]
    if state.interrupted_run is None:
        result = await agent.run(prompt, **options)
    else:
        messages, results = state.interrupted_run
        result = await agent.run(**options | {"message_history": messages, "deferred_tool_results": results})
    state.interrupted_run = None
    if not isinstance(result.output, DeferredToolRequests):
        return cast(Output, result.output)
    requests = result.output
    questions = [requests.metadata.get(it.tool_call_id, {}) for it in requests.approvals]
    if requests.calls or not all("approval" in it for it in questions):
        # Resuming approves every call, which is safe only where the guard has the last word.
        raise TaskgateError("only the guard may defer a sub-agent's calls", code="not_resumable")
    state.interrupted_run = result.all_messages(), requests.build_results(approve_all=True)
    raise ApprovalRequired(questions[0])


@dataclass
class _GuardedToolset(WrapperToolset[Any]):
    delegates: Mapping[str, str]
    unguarded: Collection[str]

    async def call_tool(
        self, name: str, tool_args: Json, ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        def call_with(args: Json) -> Flow[Any]:
            return call(lambda: self.wrapped.call_tool(name, args, ctx, tool))

        if name in self.unguarded:
            return await run_async(call_with(tool_args))
        task = current_task()
        if name in self.delegates:
            key = name, ctx.tool_call_id
            try:
                child = await run_async(open_child(task, key, self.delegates[name]))
            except TaskgateError as error:
                raise ToolFailed(refusal_text(error)) from None
            return await run_async(run_child(task, key, child, call_with(tool_args), _is_interrupt))

        properties = tool.tool_def.parameters_json_schema.get("properties", {})
        optional = [key for key, it in properties.items() if key in tool_args and _defaults_to_none(it)]
        try:
            arguments = Arguments(tool_args, default_to_none=optional)
        except TypeError as error:
            raise ToolFailed(f"The call has not run: {error}.") from None
        lone = _lone_parameter(tool_args, properties)
        proposed = arguments.proposed[lone] if lone else arguments.proposed
        try:
            # `ctx.tool_call_approved` is not read, because only the guard knows what a person approved.
            allowed = await run_async(task._propose(name, proposed))
        except ApprovalPending as pending:
            raise ApprovalRequired(interrupt_value(pending, name, proposed)) from None
        except TaskgateError as error:
            # Unlike `ModelRetry`, this uses none of the tool's retries.
            raise ToolFailed(refusal_text(error)) from None

        def invoke(checked: Json) -> Flow[Any]:
            return call_with(arguments.to_run({lone: checked} if lone else checked))

        return await run_async(execute(task, allowed, invoke, _read_result))


def _lone_parameter(args: Json, properties: Mapping[str, Any]) -> str | None:
    """If a tool's only parameter is a class with fields, the model sees those fields as the arguments."""
    if len(args) != 1:
        return None
    [(name, value)] = args.items()
    return name if name not in properties and (isinstance(value, BaseModel) or is_dataclass(value)) else None


def _defaults_to_none(schema: object) -> bool:
    return isinstance(schema, Mapping) and schema.get("default", ...) is None


def _is_interrupt(ended: object) -> bool:
    return isinstance(ended, ApprovalRequired)


def _read_result(result: object) -> tuple[bool, Any]:
    return True, result.return_value if isinstance(result, ToolReturn) else result
