"""What the adapters for agent frameworks have in common."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any

from ._errors import ApprovalPending, Refused, TaskgateError
from ._flow import Flow
from ._records import Json
from ._task import Task, log

# The guard's answers to an agent that may not start this sub-agent.
_NOT_DELEGATED = ("kind_not_delegated", "task_handed_off", "too_many_children")


def refusal_text(error: TaskgateError) -> str:
    """Returns the tool result that tells a model about a decision. Any other error is raised again."""
    if isinstance(error, Refused):
        handoff = f"\nStop, and tell the user: {error.handoff}" if error.handoff else ""
        return f"The call was refused ({error.reason}): {error.message}{handoff}"
    if isinstance(error, ApprovalPending):
        return f"The call has not run (approval_required): {error.message}"
    if error.code in _NOT_DELEGATED:
        return f"The call was refused ({error.code}): {error.message}"
    raise error


def interrupt_value(pending: ApprovalPending, action: str, args: Json) -> Json:
    """What a framework's interrupt carries. It may be saved, so it holds no token."""
    return {"approval": pending.approval, "action": action, "args": args, "message": pending.message}


def with_defaults(args: Mapping[str, Any], properties: Mapping[str, Any]) -> Json:
    """Adds the defaults of a tool's JSON Schema, since the guard must see what the tool will get."""
    defaults = {
        name: schema["default"]
        for name, schema in properties.items()
        if isinstance(schema, Mapping) and schema.get("default") is not None
    }
    return {**defaults, **args}


def name_set(tools: Collection[str]) -> frozenset[str]:
    """Accepts one name as well, since `in` would match each substring of a string."""
    return frozenset([tools] if isinstance(tools, str) else tools)


def open_child(parent: Task, key: object, kind: str) -> Flow[Task]:
    """Returns the child task for a sub-agent. One that was interrupted gets its earlier child again.

    That matters because only the task that asked for an approval can use it.
    """
    child = parent._adapter.interrupted_children.pop(key, None)
    if child is None:
        child = yield from parent.delegate._flow(kind)
    child._adapter.is_subagent = True
    return child


def run_child(
    parent: Task, key: object, child: Task, subagent: Flow[Any], is_interrupt: Callable[[Any], bool]
) -> Flow[Any]:
    """Runs a sub-agent with its child as the current task, and closes that unless it will be resumed.

    `is_interrupt` is given what the sub-agent returned or raised.
    """
    try:
        with child.as_current():
            ended = yield from subagent
    except GeneratorExit:
        raise
    except BaseException as error:
        yield from _suspend_or_close(parent, key, child, is_interrupt(error))
        raise
    yield from _suspend_or_close(parent, key, child, is_interrupt(ended))
    return ended


def _suspend_or_close(parent: Task, key: object, child: Task, interrupted: bool) -> Flow[None]:
    if interrupted:
        parent._adapter.interrupted_children[key] = child
    elif child._control is not None:
        try:
            yield from child.close._flow()
        except TaskgateError as error:
            log.warning("task %s could not be closed, and will end with its parent: %s", child.id, error)
