"""The host application's side: starting or reaching a guard, opening tasks and deciding approvals."""

from __future__ import annotations

import asyncio
import os
import ssl
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

from ._arguments import to_json
from ._connection import DEFAULT_TIMEOUT, Listener
from ._flow import Flow, operation
from ._http import Client
from ._process import GuardProcess
from ._records import Approval, ApprovalState, read_approval
from ._task import Task


class Guard:
    """A running guard, from `serve` or `connect`. It holds the control token, so keep it from the agent."""

    def __init__(self, control: Client, agent: Listener, process: GuardProcess | None = None) -> None:
        self._control = control
        self._agent = agent
        self._process = process

    def __repr__(self) -> str:
        return f"<Guard at {self.control_url}>"

    @property
    def control_url(self) -> str:
        return self._control.listener.url

    @property
    def agent_url(self) -> str:
        return self._agent.url

    @operation
    def task(
        self,
        kind: str,
        *,
        prompt: str | None = None,
        params: Mapping[str, Any] | None = None,
        facts: Mapping[str, Any] | None = None,
        subject: Mapping[str, Any] | None = None,
        secrets: Mapping[str, str] | None = None,
        ttl_seconds: int | None = None,
    ) -> Flow[Task]:
        """Opens a task. Its arguments are its authority, so they never come from a model."""
        body = {
            "kind": kind,
            "prompt": prompt,
            "params": params,
            "facts": facts,
            "subject": subject,
            "secrets": secrets,
            "ttl_seconds": ttl_seconds,
        }
        opened = yield from self._control.request("POST", "/v1/tasks", body=to_json(body))
        return self.attach(id=opened["id"], token=opened["token"])

    def attach(self, *, id: str, token: str) -> Task:
        """Returns a task that was opened earlier, perhaps by another process."""
        return Task(Client(self._agent, token), self._control, id)

    @operation
    def approvals(
        self,
        *,
        task: str | None = None,
        subject: str | None = None,
        kind: str | None = None,
        state: ApprovalState = "pending",
    ) -> Flow[list[Approval]]:
        """Lists approval requests, with those that expire soonest first."""
        query = {"task": task, "subject": subject, "kind": kind, "state": state}
        if not all(isinstance(it, str | None) for it in query.values()):
            raise TypeError("each filter is a string, such as `task=task.id`")
        listed = yield from self._control.request("GET", "/v1/approvals", query=query)
        return [read_approval(it) for it in listed["approvals"]]

    @operation
    def approve(
        self,
        id: str,
        *,
        by: str | None = None,
        reason: str | None = None,
        revision: int | None = None,
        remember: Literal["task", "subject"] | None = None,
    ) -> Flow[None]:
        """Lets one call through. Given the `revision` that the approver saw, it fails if that is outdated."""
        body = {"approve": True, "by": by, "reason": reason, "revision": revision, "remember": remember}
        yield from self._control.request("POST", "/v1/approvals/{id}", id=id, body=body)

    @operation
    def deny(
        self, id: str, *, by: str | None = None, reason: str | None = None, revision: int | None = None
    ) -> Flow[None]:
        """Refuses a call for the rest of its task. The agent is told the reason."""
        body = {"approve": False, "by": by, "reason": reason, "revision": revision}
        yield from self._control.request("POST", "/v1/approvals/{id}", id=id, body=body)

    def close(self) -> None:
        """Stops the guard if `serve` started it."""
        if self._process is not None:
            self._process.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)


def serve(
    policy: str | os.PathLike[str],
    *,
    data: str | os.PathLike[str] | None = None,
    env: Mapping[str, str] | None = None,
    args: Sequence[str] = (),
    timeout: float = DEFAULT_TIMEOUT,
) -> Guard:
    """Starts a private guard on free loopback ports. It stops with its `with` block, or with this process.

    Its journal is kept only if you name a `data` folder. `env` adds variables for the policy, and `args`
    adds flags of `taskgate serve`.
    """
    if isinstance(args, str):
        raise TypeError("`args` is a list of words, such as ['--shadow']")
    process = GuardProcess(Path(policy), None if data is None else Path(data), args, env or {}, timeout)
    try:
        control = Client(Listener(process.control, None, timeout), process.token)
        return Guard(control, Listener(process.agent, None, timeout), process)
    except BaseException:
        process.stop()
        raise


def connect(
    *,
    control_url: str,
    agent_url: str,
    token: str,
    tls: ssl.SSLContext | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Guard:
    """Reaches a running guard with its control token. An approver's token can only list and decide."""
    return Guard(Client(Listener(control_url, tls, timeout), token), Listener(agent_url, tls, timeout))
