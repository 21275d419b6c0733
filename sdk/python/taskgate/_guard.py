"""The host application's side: starting or reaching a guard, opening tasks and deciding approvals."""

from __future__ import annotations

import asyncio
import fcntl
import json
import os
import ssl
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

from ._arguments import to_json
from ._errors import GuardUnavailable
from ._flow import Flow, operation
from ._http import DEFAULT_TIMEOUT, Client, Listener
from ._process import GuardProcess
from ._records import Approval, ApprovalState, Json, read_approval
from ._task import Task, read_task


class Guard:
    """A running guard, from `serve` or `connect`. It holds the control token, so keep it from the agent."""

    def __init__(self, control: Client, agent: Listener | None, process: GuardProcess | None = None) -> None:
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
        return self._agent_listener().url

    @operation
    def task(
        self,
        kind: str,
        *,
        prompt: str | None = None,
        params: Mapping[str, Any] | None = None,
        facts: Mapping[str, Any] | None = None,
        subject: str | Mapping[str, Any] | None = None,
        secrets: Mapping[str, str] | None = None,
        ttl: int | None = None,
    ) -> Flow[Task]:
        """Opens a task. Its arguments are its authority, so they never come from a model."""
        agent = self._agent_listener()
        body = {
            "kind": kind,
            "prompt": prompt,
            "params": params,
            "facts": facts,
            "subject": {"id": subject} if isinstance(subject, str) else subject,
            "secrets": secrets,
            "ttl_seconds": ttl,
        }
        opened = yield from self._control.request("POST", "/v1/tasks", body=to_json(body))
        return read_task(opened, agent, self._control)

    def attach(self, id: str, token: str) -> Task:
        """Returns a task that was opened earlier, perhaps by another process."""
        return Task(Client(self._agent_listener(), token), self._control, id)

    @operation
    def approvals(
        self,
        *,
        task: Task | str | None = None,
        subject: str | None = None,
        kind: str | None = None,
        state: ApprovalState = "pending",
    ) -> Flow[list[Approval]]:
        """Lists approval requests, with those that expire soonest first."""
        query = {"task": task.id if isinstance(task, Task) else task, "subject": subject, "kind": kind}
        listed = yield from self._control.request("GET", "/v1/approvals", query=query | {"state": state})
        return [read_approval(it) for it in listed["approvals"]]

    @operation
    def approve(
        self,
        approval: Approval | str,
        *,
        by: str | None = None,
        reason: str | None = None,
        remember: Literal["task", "subject"] | None = None,
    ) -> Flow[None]:
        """Approves a request. Given an `Approval`, it fails if the user has written since that was listed."""
        return self._decide(approval, {"approve": True, "by": by, "reason": reason, "remember": remember})

    @operation
    def deny(
        self, approval: Approval | str, *, by: str | None = None, reason: str | None = None
    ) -> Flow[None]:
        """Denies a request. The agent is told the reason."""
        return self._decide(approval, {"approve": False, "by": by, "reason": reason})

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

    def _decide(self, approval: Approval | str, body: Json) -> Flow[None]:
        if isinstance(approval, Approval):
            body["revision"] = approval.revision
            approval = approval.id
        yield from self._control.request("POST", "/v1/approvals/{id}", id=approval, body=body)

    def _agent_listener(self) -> Listener:
        if self._agent is None:
            raise ValueError(
                "tasks need the agent listener; give `connect` an `agent`, or set TASKGATE_LISTEN"
            )
        return self._agent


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
    control: str | None = None,
    *,
    token: str | None = None,
    agent: str | None = None,
    data: str | os.PathLike[str] | None = None,
    tls: ssl.SSLContext | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Guard:
    """Reaches a running guard, either by its addresses and token, or through its data folder.

    With neither `control` nor `data`, it reads `TASKGATE_CONTROL`, and then `TASKGATE_DATA`.
    """
    variable = os.environ.get
    if control is not None and data is not None:
        raise ValueError("give `control` or `data`, and not both")
    if control is None and data is None:
        control = variable("TASKGATE_CONTROL") or None
    token = variable("TASKGATE_CONTROL_TOKEN") if token is None else token
    if control is None:
        # A folder's token goes only to the address that the same folder records.
        folder = Path(data or variable("TASKGATE_DATA") or "taskgate-data")
        try:
            addresses = _running_addresses(folder)
            control, agent = addresses["control"], agent or addresses.get("agent")
            token = token or (folder / "control-token").read_text().strip()
        except (OSError, ValueError, KeyError) as error:
            raise GuardUnavailable(f"cannot use the guard in {folder}: {error}", code="unreachable") from None
    elif not token:
        raise ValueError("give `token`, or set TASKGATE_CONTROL_TOKEN")
    else:
        agent = agent or variable("TASKGATE_LISTEN")
    return Guard(
        Client(Listener(control, tls, timeout), token), Listener(agent, tls, timeout) if agent else None
    )


def _running_addresses(folder: Path) -> dict[str, str]:
    """Once a guard has ended, another program may have its ports, and must not be sent the token."""
    with (folder / "lock").open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return dict(json.loads((folder / "addresses.json").read_text()))
    raise OSError("it is not running")
