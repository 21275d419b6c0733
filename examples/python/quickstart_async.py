"""The same as quickstart.py, in asynchronous code."""

import asyncio
from pathlib import Path

import taskgate

POLICY = Path(__file__).with_name("policy.yaml")


@taskgate.tool
async def refund(order: str, amount: float) -> str:
    return f"refunded {amount} for {order}"


async def handle(guard: taskgate.Guard, request: str) -> None:
    async with await guard.task.aio("support", prompt=request) as task:
        try:
            await refund("B-2", 90)  # an injected instruction: the user never named B-2
        except taskgate.Refused as refusal:
            print("refused:", refusal.reason)

        try:
            await refund("A-1", 250)
        except taskgate.ApprovalPending as pending:
            await guard.approve.aio(pending.approval, by="the script")  # a person's job
            print(await pending.wait.aio(), "and", await pending.run.aio())

    print("task", (await task.outcome.aio()).status)


with taskgate.serve(POLICY) as guard:
    asyncio.run(handle(guard, "Please refund order A-1."))
