"""Lets each operation be written once, for both synchronous and asynchronous callers.

A flow is a generator that yields a step wherever it would block, and receives that step's result.
`run` does each step by blocking, and `run_async` by awaiting.
"""

from __future__ import annotations

import functools
from collections.abc import Awaitable, Callable, Generator
from dataclasses import dataclass
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeAlias, TypeVar, cast, overload

T = TypeVar("T")
P = ParamSpec("P")
Owner = TypeVar("Owner")


@dataclass(frozen=True, repr=False)
class Step:
    """The same piece of work in its two forms."""

    blocking: Callable[[], Any]
    awaitable: Callable[[], Awaitable[Any]]


Flow: TypeAlias = Generator[Step, Any, T]


def run(flow: Flow[T]) -> T:
    resume: Callable[[Any], Step] = flow.send
    value: Any = None
    while True:
        try:
            step = resume(value)
        except StopIteration as end:
            return cast(T, end.value)
        try:
            resume, value = flow.send, step.blocking()
        except BaseException as error:
            resume, value = flow.throw, error


async def run_async(flow: Flow[T]) -> T:
    resume: Callable[[Any], Step] = flow.send
    value: Any = None
    while True:
        try:
            step = resume(value)
        except StopIteration as end:
            return cast(T, end.value)
        try:
            resume, value = flow.send, await step.awaitable()
        except BaseException as error:
            resume, value = flow.throw, error


def call(function: Callable[[], Any]) -> Flow[Any]:
    """Calls a function that returns an awaitable exactly when the flow is being run asynchronously."""
    return (yield Step(function, function))


def is_async() -> Flow[bool]:
    """Whether `run_async` is running this flow."""

    async def yes() -> bool:
        return True

    return bool((yield Step(lambda: False, yes)))


class Operation(Generic[P, T]):
    """A method that talks to the guard. Call it to block, or await its `aio`."""

    def __init__(self, flow: Callable[P, Flow[T]]) -> None:
        self._flow = flow

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> T:
        return run(self._flow(*args, **kwargs))

    async def aio(self, *args: P.args, **kwargs: P.kwargs) -> T:
        return await run_async(self._flow(*args, **kwargs))


class operation(Generic[Owner, P, T]):
    """Turns a method that is a flow into an `Operation`."""

    def __init__(self, method: Callable[Concatenate[Owner, P], Flow[T]]) -> None:
        self._method = method
        self.__doc__ = method.__doc__

    @overload
    def __get__(self, owner: None, kind: type, /) -> Self: ...
    @overload
    def __get__(self, owner: Owner, kind: type, /) -> Operation[P, T]: ...
    def __get__(self, owner: Owner | None, kind: type | None = None, /) -> Self | Operation[P, T]:
        if owner is None:
            return self
        method = self._method.__get__(owner)
        bound: Operation[P, T] = Operation(method)
        functools.update_wrapper(bound, method)
        return bound
