"""The exceptions. None of them holds a token in its message or its attributes' reprs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal

from ._flow import Flow, operation
from ._records import ApprovalState, Gate, Reason


class TaskgateError(Exception):
    """The base of all errors here. `code` is for programs, and is the API's `error` if the guard sent one."""

    def __init__(self, message: str, *, code: str) -> None:
        super().__init__(message)
        self.message = message
        self.code = code

    def __reduce__(self) -> tuple[Any, ...]:
        # The default would call `__init__` without its keyword arguments, and so break process pools.
        return functools.partial(Exception.__new__, type(self)), self.args, self.__dict__


class GuardUnavailable(TaskgateError):
    """The guard could not be reached or could not decide. No guarded function has run."""


class Refused(TaskgateError):
    """The guard refused a call, or a person denied it. The tool did not run."""

    def __init__(
        self,
        message: str,
        *,
        call: str,
        gate: Gate | None,
        reason: Reason,
        allowed: Sequence[str] = (),
        attempts_left: int | None = None,
        handoff: str | None = None,
    ) -> None:
        super().__init__(message, code="blocked")
        self.call = call
        self.gate = gate
        self.reason = reason
        self.allowed = list(allowed)
        self.attempts_left = attempts_left
        self.handoff = handoff


class ToolFailed(TaskgateError):
    """An allowed call to an upstream failed. If `code` is `unknown`, the tool may have acted."""

    def __init__(
        self,
        message: str,
        *,
        code: Literal["failed", "unknown"],
        call: str,
        upstream_status: int | None = None,
        result: Any = None,
    ) -> None:
        super().__init__(message, code=code)
        self.call = call
        self.upstream_status = upstream_status
        self.result = result


class ApprovalPending(TaskgateError):
    """A call waits for a person, and has not run. `approval` is the id of the approval request."""

    def __init__(
        self,
        message: str,
        *,
        call: str,
        approval: str,
        wait: Callable[[float | None], Flow[ApprovalState]],
        run: Callable[[], Flow[Any]],
    ) -> None:
        super().__init__(message, code="pending")
        self.call = call
        self.approval = approval
        self._wait = wait
        self._run = run

    def __reduce__(self) -> tuple[Any, ...]:
        # Another process has neither the function nor the token, so it gets only the message.
        return TaskgateError(self.message, code=self.code).__reduce__()

    @operation
    def wait(self, timeout: float | None = None) -> Flow[ApprovalState]:
        """Waits for a decision, and returns the request's state. That is `pending` if the time ran out."""
        return self._wait(timeout)

    @operation
    def run(self) -> Flow[Any]:
        """Proposes the call again, and returns or raises as the first try would have.

        The tool runs at most once, however often this is called.
        """
        return self._run()
