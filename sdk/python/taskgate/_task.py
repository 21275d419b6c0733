"""A task: proposing calls, guarding functions, child tasks, and the settings for the other front doors."""

from __future__ import annotations

import functools
import logging
import math
import ssl
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Self, overload
from urllib.parse import quote

from ._arguments import Arguments, to_json
from ._connection import DEFAULT_TIMEOUT, Listener
from ._errors import ApprovalPending, Refused, TaskgateError, ToolFailed
from ._flow import Flow, operation, run, run_async
from ._http import Client
from ._records import ApprovalState, Completed, Json, Outcome, read_outcome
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


@dataclass(repr=False)
class AdapterState:
    """What the adapters keep about a task between the steps of a framework's tool calls.

    Each dictionary's key identifies one tool call.
    """

    #: The approval request behind each interrupted call. A task shares this with its children.
    approval_ids: dict[object, str]
    #: Decisions that a framework has asked for, and has not acted on yet.
    decisions: dict[object, Completed | TaskgateError] = field(default_factory=dict)
    #: The child task of each sub-agent that has been interrupted.
    interrupted_children: dict[object, Task] = field(default_factory=dict)
    is_subagent: bool = False
    #: What this task's sub-agent needs in order to resume, while it is interrupted.
    interrupted_run: Any = None


class Task:
    """One request from a user. Get one from `Guard.task`, `Task.delegate` or `attach`.

    In a `with` or `async with` block it is the current task, and the end of the block closes it.
    """

    def __init__(
        self, agent: Client, control: Client | None, id: str | None, parent: Task | None = None
    ) -> None:
        self._agent = agent
        self._control = control
        self._id = id
        self._final_outcome: Outcome | None = None
        self._adapter: AdapterState = AdapterState(parent._adapter.approval_ids if parent else {})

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
        self, kind: str, *, params: Mapping[str, Any] | None = None, ttl_seconds: int | None = None
    ) -> Flow[Task]:
        """Opens a child task, which can do no more than this one."""
        body = {"kind": kind, "params": to_json(params), "ttl_seconds": ttl_seconds}
        opened = yield from self._agent.request("POST", "/v1/delegate", body=body)
        return Task(Client(self._agent.listener, opened["token"]), self._control, opened["id"], parent=self)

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
        return self._final_outcome or read_outcome(
            (yield from self._host().request("GET", "/v1/tasks/{id}", id=self.id))
        )

    @operation
    def close(self, *, completed: bool | None = None) -> Flow[Outcome]:
        """Ends the task and its token. `completed` is your word on whether the work was done."""
        host = self._host()
        if self._final_outcome is None or completed is not None:
            while self._adapter.decisions:
                # A framework asked about these calls, and then did not run them.
                _, decision = self._adapter.decisions.popitem()
                if isinstance(decision, Completed) and decision.run_by_caller:
                    yield from self._try_report(decision.call, None, ok=False)
            body = {"completed": completed}
            closed = yield from host.request("POST", "/v1/tasks/{id}/close", id=self.id, body=body)
            self._final_outcome = read_outcome(closed)
        return self._final_outcome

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
            if failure.code in ("already_closed", "unknown_task"):
                return  # It was closed elsewhere.
            if error is None:
                raise
            log.warning("task %s could not be closed: %s", self._id, failure)

    def _host(self) -> Client:
        if self._control is None:
            raise TaskgateError("this takes the control token, and not only a task's", code="host_only")
        return self._control

    def _propose(
        self,
        action: str,
        args: Json,
        idempotency_key: str | None = None,
        *,
        resume: Callable[[str], Flow[Any]] | None = None,
    ) -> Flow[Completed]:
        """Asks the guard to decide a call, and raises unless it is allowed.

        If the call is pending, its `run` calls `resume` with an idempotency key, or else proposes it again.
        """
        # The guard then ends any wait for an approver before this client gives up.
        headers = {"Prefer": f"wait={math.floor(self._agent.listener.timeout)}"}
        if idempotency_key is not None:
            headers["Idempotency-Key"] = idempotency_key
        proposal = {"action": action, "value": args}
        body = yield from self._agent.request("POST", "/v1/propose", body=proposal, headers=headers)
        match body.get("outcome") if "call" in body else None:
            case "completed":
                return Completed(
                    call=body["call"],
                    args=body.get("approved_args", args),
                    result=body.get("result"),
                    run_by_caller=body.get("run_by_caller") is True,
                )
            case "pending":
                resume = resume or functools.partial(self._propose, action, args)
                raise ApprovalPending(
                    body["message"],
                    call=body["call"],
                    approval=body["approval"],
                    wait=functools.partial(self._wait, body["approval"]),
                    # Every further try has the same key, so the guard lets only one of them through.
                    run=functools.partial(resume, idempotency_key or body["call"]),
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


def attach(
    *, agent_url: str, token: str, tls: ssl.SSLContext | None = None, timeout: float = DEFAULT_TIMEOUT
) -> Task:
    """Gives an agent's process the task whose token it holds. Such a task reports no results."""
    return Task(Client(Listener(agent_url, tls, timeout), token), None, None)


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
