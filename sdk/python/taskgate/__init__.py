"""A client for taskgate, the runtime guard between an AI agent and its tools.

Every decision is made by the `taskgate` program. This package starts or reaches it, and asks.
"""

from ._errors import ApprovalPending, GuardUnavailable, Refused, TaskgateError, ToolFailed
from ._guard import Guard, connect, serve
from ._records import Approval, ApprovalState, Completed, Gate, Outcome, Reason, Status
from ._task import Task, attach, current_task, tool

__all__ = [
    "Approval",
    "ApprovalPending",
    "ApprovalState",
    "Completed",
    "Gate",
    "Guard",
    "GuardUnavailable",
    "Outcome",
    "Reason",
    "Refused",
    "Status",
    "Task",
    "TaskgateError",
    "ToolFailed",
    "attach",
    "connect",
    "current_task",
    "serve",
    "tool",
]
