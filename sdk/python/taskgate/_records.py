"""The values that the guard sends. Their fields have the names that they have in the HTTP API."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, Literal, TypeAlias

Json: TypeAlias = dict[str, Any]

Gate: TypeAlias = Literal["parse", "schema", "permission", "reference", "budget", "approval", "format"]
Reason: TypeAlias = Literal[
    "no_proposal",
    "malformed",
    "too_large",
    "reply_unusable",
    "invalid_arguments",
    "tool_changed",
    "unknown_action",
    "action_not_allowed",
    "argument_not_allowed",
    "flow_not_allowed",
    "contradicted",
    "fact_missing",
    "fact_stale",
    "fact_disputed",
    "fact_unavailable",
    "budget_spent",
    "approval_required",
    "approval_denied",
    "contract_broken",
    "task_handed_off",
]
Status: TypeAlias = Literal["failed", "completed", "handed_off", "incomplete", "unevaluated"]
ApprovalState: TypeAlias = Literal["pending", "approved", "denied", "used", "expired", "withdrawn"]


@dataclass(frozen=True, kw_only=True)
class Completed:
    """A call that the guard has allowed and charged."""

    call: str
    #: What the guard checked, or what an approver saw if the call was a rewording of that.
    args: Json
    #: The upstream's result, or None for a tool with no upstream.
    result: Any
    #: Whether you are to run the tool yourself, with `args`. It is false for an upstream and for a repeat.
    run_by_caller: bool


@dataclass(frozen=True, kw_only=True)
class CallCounts:
    """The number of a task's calls with each outcome."""

    completed: int
    blocked: int
    failed: int
    pending: int
    unknown: int
    expired: int = 0


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """A task's status, and the counts of its calls. Both include its descendants."""

    id: str
    kind: str
    status: Status
    calls: CallCounts
    parent: str | None = None
    subject: Json | None = None
    children: list[Outcome] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    handoff: str | None = None
    replies: dict[str, int] | None = None
    unauthorized_executed: int
    unsupported_executed: int
    unapproved_executed: int = 0
    over_budget_executed: int = 0
    invalid_executed: int = 0
    unchecked_executed: int = 0


@dataclass(frozen=True, kw_only=True)
class Approval:
    """An approval request. An agent wrote `args`, so show them only as text."""

    id: str
    task: str
    kind: str
    parent: str | None = None
    subject: Json | None
    params: Json
    prompts: list[str]
    action: str
    args: Json | None
    redacted: bool
    why: str
    doubts: list[Json]
    roles: list[str]
    state: ApprovalState
    revision: int
    by: str | None
    verified: bool
    reason: str | None
    expires_at: datetime


def _known(record: Any, body: Mapping[str, Any]) -> Json:
    """Leaves out any field that a newer guard has added."""
    return {it.name: body[it.name] for it in fields(record) if it.name in body}


def read_outcome(body: Json) -> Outcome:
    known = _known(Outcome, body)
    known["calls"] = CallCounts(**_known(CallCounts, body["calls"]))
    known["children"] = [read_outcome(child) for child in body.get("children", [])]
    return Outcome(**known)


def read_approval(body: Json) -> Approval:
    known = _known(Approval, body)
    known["expires_at"] = datetime.fromisoformat(body["expires_at"])
    return Approval(**known)
