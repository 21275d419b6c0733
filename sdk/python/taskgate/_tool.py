"""Runs a function in this process when the guard allows it, and reports how it went."""

from __future__ import annotations

import asyncio
import functools
import inspect
import threading
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, TypeVar

from ._arguments import FunctionArguments
from ._errors import ApprovalPending, TaskgateError
from ._flow import Flow, Step, is_async, run, run_async
from ._records import Completed, Json

if TYPE_CHECKING:
    from ._task import Task

Function = TypeVar("Function", bound=Callable[..., Any])


def execute(
    task: Task,
    allowed: Completed,
    invoke: Callable[[Json | None], Flow[Any]],
    read: Callable[[Any], tuple[bool, Any]] = lambda result: (True, result),
) -> Flow[Any]:
    """Runs an allowed call. `invoke` takes the approved arguments, if they differ from the proposed ones.

    `read` says whether a result is a success, and what to report of it.
    """
    if allowed.result is not None:
        message = "the guard sent this call to an upstream, so the function was not run as well"
        raise TaskgateError(f"{message}; remove the tool's `upstream`, or use `propose`", code="has_upstream")
    try:
        result = yield from invoke(allowed.approved_args)
    except GeneratorExit:
        raise  # The flow is being destroyed, and may take no further step.
    except BaseException:
        yield from task._try_report(allowed.call, None, ok=False)
        raise
    ok, reported = read(result)
    yield from task._try_report(allowed.call, reported, ok=ok)
    return result


class GuardedCall:
    """One call of a guarded function, which may be tried again until it has been allowed once."""

    def __init__(
        self, task: Task, action: str, function: Callable[..., Any], arguments: FunctionArguments
    ) -> None:
        self._task = task
        self._action = action
        self._function = function
        self._arguments = arguments
        # Held during a try, and for good once the guard has allowed one.
        self._claim = threading.Lock()

    def attempt(self) -> Flow[Any]:
        if _is_async(self._function) and not (yield from is_async()):
            raise TypeError(f"`{self._action}` is asynchronous, so use `await pending.run.aio()`")
        if not self._claim.acquire(blocking=False):
            raise TaskgateError("this call has been run already, or is being run", code="already_run")
        try:
            # The route that runs a stored call answers a repeat with the first answer, and the function
            # would run again on that. A new proposal is allowed only by a new decision.
            allowed = yield from self._task._propose(self._action, self._arguments.proposed)
        except BaseException as error:
            self._claim.release()
            if isinstance(error, ApprovalPending):
                error._run = self.attempt
            raise
        return (yield from execute(self._task, allowed, self._invoke))

    def _invoke(self, approved: Json | None) -> Flow[Any]:
        bound = self._arguments.bind(approved)
        call = functools.partial(self._function, *bound.args, **bound.kwargs)
        return (yield Step(call, call if _is_async(self._function) else lambda: asyncio.to_thread(call)))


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
    for unknown in hidden - signature.parameters.keys():
        raise TypeError(f"`{action}` has no parameter `{unknown}`")
    hidden |= {"self", "cls"} & set(list(signature.parameters)[:1])

    def start(args: tuple[Any, ...], kwargs: Json) -> Flow[Any]:
        arguments = FunctionArguments(signature.bind(*args, **kwargs), hidden)
        return GuardedCall(find_task(), action, function, arguments).attempt()

    def guarded(*args: Any, **kwargs: Any) -> Any:
        return run(start(args, kwargs))

    async def guarded_async(*args: Any, **kwargs: Any) -> Any:
        return await run_async(start(args, kwargs))

    return functools.wraps(function)(guarded_async if _is_async(function) else guarded)


def _is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
