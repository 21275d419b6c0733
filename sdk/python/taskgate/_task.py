"""A task: proposing calls, guarding functions, child tasks, and the settings for the other front doors."""

from __future__ import annotations

import functools
import logging
import math
import os
import ssl
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from typing import Any, Self, overload
from urllib.parse import quote

from ._arguments import Arguments, to_json
from ._errors import ApprovalPending, Refused, TaskgateError, ToolFailed
from ._flow import Flow, operation, run, run_async
from ._http import DEFAULT_TIMEOUT, Client, Listener
from ._records import ApprovalState, Completed, Json, Outcome, read_completed, read_outcome
from ._tool import Function, decorate

log = logging.getLogger("taskgate")

# The tasks whose `with` blocks enclose the running code. The last one is current.
_entered: ContextVar[tuple[Task, ...]] = ContextVar("taskgate_tasks", default=())

# A longer wait is made of several requests, since proxies drop connections that stay silent.
_LONGEST_POLL = 30.0


class Settings(dict[str, Any]):
    """A dictionary that holds a token, and so shows only its keys."""

    def __repr__(self) -> str:
        return "{" + ", ".join(f"{key!r}: …" for key in self) + "}"


class Task:
    """One request from a user. Get one from `Guard.task`, `Task.delegate` or `attach`.

    In a `with` or `async with` block it is the current task, and the end of the block closes it.
    """

    def __init__(
        self,
        agent: Client,
        control: Client | None,
        id: str | None,
        expires_at: datetime | None = None,
        parent: Task | None = None,
    ) -> None:
        self._agent = agent
        self._control = control
        self._id = id
        #: When the task ends by itself. It is None for a task that was attached to.
        self.expires_at = expires_at
        self._closed: Outcome | None = None
        # What the adapters keep between the steps of a framework's tool call, under that call's key.
        self._children: dict[object, Task] = {}
        self._decided: dict[object, Completed | TaskgateError] = {}
        self._is_subagent = False
        self._suspended: Any = None
        self._asked: dict[object, str] = parent._asked if parent else {}

    def __repr__(self) -> str:
        return f"<Task {self._id or 'attached'} at {self._agent.listener.url}>"

    @property
    def id(self) -> str:
        if self._id is None:
            raise TaskgateError("a token does not tell its task's id", code="host_only")
        return self._id

    @property
    def token(self) -> str:
        """The task token, which is all that an agent in another process needs."""
        return self._agent.token

    @property
    def mcp(self) -> dict[str, Any]:
        """The `url` and `headers` for an MCP client."""
        headers = Settings(Authorization=f"Bearer {self.token}")
        return Settings(url=f"{self._agent.listener.url}/mcp", headers=headers)

    def model(self, upstream: str) -> dict[str, Any]:
        """The `base_url` and `api_key` for OpenAI's or Anthropic's client, as in `OpenAI(**settings)`."""
        url = f"{self._agent.listener.url}/llm/{quote(upstream, safe='')}"
        return Settings(base_url=url, api_key=self.token)

    @operation
    def propose(
        self, action: str, args: Mapping[str, Any] | None = None, *, idempotency_key: str | None = None
    ) -> Flow[Completed]:
        """Proposes a call. The guard sends it if it is allowed and its tool has an upstream."""
        return self._propose(action, Arguments(args or {}).proposed, idempotency_key)

    @overload
    def tool(self, function: Function, /) -> Function: ...
    @overload
    def tool(
        self, /, *, name: str | None = None, unchecked: Collection[str] = ()
    ) -> Callable[[Function], Function]: ...
    def tool(
        self, function: Any = None, /, *, name: str | None = None, unchecked: Collection[str] = ()
    ) -> Any:
        """Like `taskgate.tool`, but every call belongs to this task, whichever is current."""
        decorator = functools.partial(decorate, find_task=lambda: self, name=name, unchecked=unchecked)
        return decorator if function is None else decorator(function)

    @operation
    def delegate(
        self, kind: str, *, params: Mapping[str, Any] | None = None, ttl: int | None = None
    ) -> Flow[Task]:
        """Opens a child task, which can do no more than this one."""
        body = {"kind": kind, "params": to_json(params), "ttl_seconds": ttl}
        opened = yield from self._agent.request("POST", "/v1/delegate", body=body)
        return read_task(opened, self._agent.listener, self._control, parent=self)

    @operation
    def add_message(self, text: str, *, replace: bool = False) -> Flow[None]:
        """Adds what the user has written. With `replace`, their earlier messages stop vouching."""
        body = {"text": text, "replace": replace}
        yield from self._host().request("POST", "/v1/tasks/{id}/prompt", id=self.id, body=body)

    @operation
    def report(self, call: str, result: Any = None, *, ok: bool = True) -> Flow[None]:
        """Says how a proposed call went when you ran its tool. A guarded function does this by itself."""
        body = {"call": call, "ok": ok, "result": to_json(result)}
        yield from self._host().request("POST", "/v1/tasks/{id}/results", id=self.id, body=body)

    @operation
    def outcome(self) -> Flow[Outcome]:
        """Returns the task's outcome so far. Once it is closed, this needs no guard."""
        return self._closed or read_outcome(
            (yield from self._host().request("GET", "/v1/tasks/{id}", id=self.id))
        )

    @operation
    def close(self, *, completed: bool | None = None) -> Flow[Outcome]:
        """Ends the task and its token. `completed` is your word on whether the work was done."""
        host = self._host()
        if self._closed is None or completed is not None:
            while self._decided:
                # A framework asked about these calls, and then did not run them.
                if isinstance(decided := self._decided.popitem()[1], Completed):
                    yield from self._try_report(decided.call, None, ok=False)
            body = {"completed": completed}
            closed = yield from host.request("POST", "/v1/tasks/{id}/close", id=self.id, body=body)
            self._closed = read_outcome(closed)
        return self._closed

    @contextmanager
    def as_current(self) -> Iterator[Self]:
        """Makes this the current task for a block, and leaves it open afterwards."""
        self.__enter__()
        try:
            yield self
        finally:
            self._leave()

    def __enter__(self) -> Self:
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        run(self._exit(error))

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        await run_async(self._exit(error))

    def _leave(self) -> None:
        entered = _entered.get()
        if self in entered:
            last = len(entered) - 1 - entered[::-1].index(self)
            _entered.set(entered[:last] + entered[last + 1 :])

    def _exit(self, error: BaseException | None) -> Flow[None]:
        self._leave()
        try:
            if self._control is not None:
                yield from self.close._flow()
        except TaskgateError as failure:
            if error is None:
                raise
            log.warning("task %s could not be closed: %s", self._id, failure)

    def _host(self) -> Client:
        if self._control is None:
            raise TaskgateError("this takes the control token, and not only a task's", code="host_only")
        return self._control

    def _propose(self, action: str, args: Json, idempotency_key: str | None = None) -> Flow[Completed]:
        headers = self._prefer() | ({} if idempotency_key is None else {"Idempotency-Key": idempotency_key})
        proposal = {"action": action, "value": args}
        body = yield from self._agent.request("POST", "/v1/propose", body=proposal, headers=headers)
        return self._read_decision(body)

    def _run_approved(self, approval: str) -> Flow[Completed]:
        route = "/v1/approvals/{id}/run"
        body = yield from self._agent.request("POST", route, id=approval, headers=self._prefer())
        return self._read_decision(body)

    def _prefer(self) -> dict[str, str]:
        """Has the guard end any wait for an approver before this client gives up."""
        return {"Prefer": f"wait={math.floor(self._agent.listener.timeout)}"}

    def _read_decision(self, body: Json) -> Completed:
        match body.get("outcome") if "call" in body else None:
            case "completed":
                return read_completed(body)
            case "pending":
                raise ApprovalPending(
                    body["message"],
                    call=body["call"],
                    approval=body["approval"],
                    wait=functools.partial(self._wait, body["approval"]),
                    run=functools.partial(self._run_approved, body["approval"]),
                )
            case "blocked":
                raise Refused(
                    body["message"],
                    call=body["call"],
                    gate=body["gate"],
                    reason=body["reason"],
                    allowed=body["allowed"],
                    attempts_left=body["task"]["attempts_left"],
                    handoff=body["task"].get("handoff"),
                )
            case "failed" | "unknown":
                raise ToolFailed(
                    body["message"],
                    code=body["outcome"],
                    call=body["call"],
                    upstream_status=body.get("upstream_status"),
                    result=body.get("result") if body["outcome"] == "failed" else None,
                )
        raise self._agent.bad_response("it holds no decision")

    def _wait(self, approval: str, timeout: float | None) -> Flow[ApprovalState]:
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while True:
            wait = round(max(0.0, min(_LONGEST_POLL, deadline - time.monotonic())), 3)
            route = "/v1/approvals/{id}"
            body = yield from self._agent.request(
                "GET", route, id=approval, query={"wait": wait}, held_for=wait
            )
            state: ApprovalState = body["state"]
            if state != "pending" or time.monotonic() >= deadline:
                return state

    def _try_report(self, call: str, result: Any, *, ok: bool) -> Flow[None]:
        """The tool has acted by now, so an error here must not make its caller try again."""
        if self._control is None:
            return
        try:
            yield from self.report._flow(call, result, ok=ok)
        except (TaskgateError, TypeError, ValueError, RecursionError) as error:
            # Many results are not JSON, and that matters only to a tool with `trusts`.
            level = logging.WARNING if isinstance(error, TaskgateError) else logging.INFO
            log.log(level, "the result of call %s was not reported, so nothing is captured: %s", call, error)


def read_task(opened: Json, agent: Listener, control: Client | None, parent: Task | None = None) -> Task:
    expires_at = datetime.fromisoformat(opened["expires_at"])
    return Task(Client(agent, opened["token"]), control, opened["id"], expires_at, parent)


def attach(
    token: str | None = None,
    *,
    agent: str | None = None,
    tls: ssl.SSLContext | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Task:
    """Returns the task of a token, for a process that does not have the control token.

    The defaults are `TASKGATE_TOKEN`, and `TASKGATE_LISTEN` for the address of the agent listener.
    """
    token = os.environ.get("TASKGATE_TOKEN") if token is None else token
    agent = os.environ.get("TASKGATE_LISTEN") if agent is None else agent
    if not token or not agent:
        raise ValueError("give `token` and `agent`, or set TASKGATE_TOKEN and TASKGATE_LISTEN")
    return Task(Client(Listener(agent, tls, timeout), token), None, None)


def current_task() -> Task:
    """Returns the task of the innermost `with` block around the running code."""
    if entered := _entered.get():
        return entered[-1]
    message = "there is no current task; call this inside `with guard.task(…)` or `with task.as_current()`"
    raise TaskgateError(message, code="no_task")


@overload
def tool(function: Function, /) -> Function: ...
@overload
def tool(*, name: str | None = None, unchecked: Collection[str] = ()) -> Callable[[Function], Function]: ...
def tool(function: Any = None, /, *, name: str | None = None, unchecked: Collection[str] = ()) -> Any:
    """Guards a function, so that it runs only when the guard allows that call in the current task.

    `name` is the action in the policy, and is the function's name by default. The guard does not see the
    parameters in `unchecked`, so list only those that an agent cannot choose, such as a connection.
    """
    decorator = functools.partial(decorate, find_task=current_task, name=name, unchecked=unchecked)
    return decorator if function is None else decorator(function)
