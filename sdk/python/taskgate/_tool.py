"""Runs a function in this process when the guard allows it, and reports how it went."""

from __future__ import annotations

import asyncio
import functools
import inspect
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, TypeVar

from ._arguments import FunctionArguments
from ._errors import TaskgateError
from ._flow import Flow, Step, is_async, run, run_async
from ._records import Completed, Json

if TYPE_CHECKING:
    from ._task import Task

Function = TypeVar("Function", bound=Callable[..., Any])


def execute(
    task: Task,
    allowed: Completed,
    invoke: Callable[[Json], Flow[Any]],
    read_result: Callable[[Any], tuple[bool, Any]] = lambda result: (True, result),
) -> Flow[Any]:
    """Runs an allowed call by passing its arguments to `invoke`, and reports how it went.

    `read_result` says whether a result is a success, and what to report of it.
    """
    if not allowed.run_by_caller:
        raise TaskgateError(
            "the function was not run, because the guard has already let this call through; either this is "
            "a repeat, or the policy gives the tool an `upstream` and the guard has sent the call there",
            code="already_run",
        )
    try:
        result = yield from invoke(allowed.args)
    except GeneratorExit:
        raise  # The flow is being destroyed, and may take no further step.
    except BaseException:
        yield from task._try_report(allowed.call, None, ok=False)
        raise
    ok, reported = read_result(result)
    yield from task._try_report(allowed.call, reported, ok=ok)
    return result


def _call_guarded(
    task: Task, action: str, function: Callable[..., Any], arguments: FunctionArguments
) -> Flow[Any]:
    def invoke(checked: Json) -> Flow[Any]:
        bound = arguments.bind(checked)
        call = functools.partial(function, *bound.args, **bound.kwargs)
        return (yield Step(call, call if _is_async(function) else lambda: asyncio.to_thread(call)))

    def attempt(idempotency_key: str | None) -> Flow[Any]:
        if _is_async(function) and not (yield from is_async()):
            raise TypeError(f"`{action}` is asynchronous, so use `await pending.run.aio()`")
        allowed = yield from task._propose(action, arguments.proposed, idempotency_key, resume=attempt)
        return (yield from execute(task, allowed, invoke))

    return attempt(None)


def decorate(
    function: Callable[..., Any], find_task: Callable[[], Task], name: str | None, unchecked: Collection[str]
) -> Callable[..., Any]:
    if not callable(function):
        raise TypeError("`tool` takes a function; to name the action, write `tool(name=…)`")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError("a generator cannot be guarded, because it runs after its call has returned")
    action = name or getattr(function, "__name__", None)
    if action is None:
        raise TypeError("this callable has no name, so write `tool(name=…)`")
    signature = inspect.signature(function)
    hidden = {unchecked} if isinstance(unchecked, str) else set(unchecked)
    if unknown := hidden - signature.parameters.keys():
        raise TypeError(f"`{action}` has no parameter `{min(unknown)}`")
    if _is_unbound_method(function):
        hidden |= {"self", "cls"} & set(list(signature.parameters)[:1])

    def start(args: tuple[Any, ...], kwargs: Json) -> Flow[Any]:
        arguments = FunctionArguments(signature.bind(*args, **kwargs), hidden)
        return _call_guarded(find_task(), action, function, arguments)

    def guarded(*args: Any, **kwargs: Any) -> Any:
        return run(start(args, kwargs))

    async def guarded_async(*args: Any, **kwargs: Any) -> Any:
        return await run_async(start(args, kwargs))

    return functools.wraps(function)(guarded_async if _is_async(function) else guarded)


def _is_unbound_method(function: Callable[..., Any]) -> bool:
    """Whether it was defined in a class body. Anywhere else, a parameter called `cls` is an ordinary one."""
    scope = function.__qualname__.rpartition(".")[0] if inspect.isfunction(function) else ""
    return scope != "" and not scope.endswith("<locals>")


def _is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
