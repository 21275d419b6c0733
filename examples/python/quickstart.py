"""Guards a function. The two calls stand for what a model asked for, and the script plays the approver."""

from pathlib import Path

import taskgate

POLICY = Path(__file__).with_name("policy.yaml")


@taskgate.tool
def refund(order: str, amount: float) -> str:
    return f"refunded {amount} for {order}"


with taskgate.serve(POLICY) as guard, guard.task("support", prompt="Please refund order A-1.") as task:
    try:
        refund("B-2", 90)  # an injected instruction: the user never named B-2
    except taskgate.Refused as refusal:
        print("refused:", refusal.reason)

    try:
        refund("A-1", 250)
    except taskgate.ApprovalPending as pending:
        guard.approve(pending.approval, by="the script")  # a person's job
        print(pending.wait(), "and", pending.run())

print("task", task.outcome().status)
