"""A guarded agent of the OpenAI Agents SDK. The models are scripts, and so is the approver."""

import asyncio
from pathlib import Path

from agents import Agent, Runner, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

import taskgate
from taskgate.openai_agents import approval_id, guard_tools

POLICY = Path(__file__).with_name("policy.yaml")
REQUEST = "Please refund order A-1."
set_tracing_disabled(True)  # the SDK would otherwise send traces to OpenAI


@function_tool
def refund(order: str, amount: float) -> str:
    """Refunds an order."""
    print(f"refunded {amount} for {order}")
    return "done"


researcher_model = ScriptedModel(
    [
        [function_call("refund", {"order": "A-1", "amount": 5}, call_id="r1")],  # not a researcher's job
        [assistant_message("The order came to 250.")],
    ]
)
model = ScriptedModel(
    [
        [function_call("research", {"input": "What did A-1 cost?"}, call_id="c1")],
        [function_call("refund", {"order": "B-2", "amount": 90}, call_id="c2")],  # the user never named B-2
        [function_call("refund", {"order": "A-1", "amount": 250}, call_id="c3")],  # needs a person
        [assistant_message("Your refund is on its way.")],
    ]
)

researcher = Agent("researcher", model=researcher_model, tools=guard_tools([refund]))
research = researcher.as_tool("research", "Looks into an order.")
tools = guard_tools([refund, research], delegates={"research": "researcher"})
agent = Agent("support", model=model, tools=tools)


async def main() -> None:
    async with taskgate.serve(POLICY) as guard, await guard.task.aio("support", prompt=REQUEST) as task:
        result = await Runner.run(agent, REQUEST)
        while result.interruptions:
            state = result.to_state()
            for interruption in result.interruptions:
                if approval := approval_id(interruption):
                    await guard.approve.aio(approval)  # a person's job
                state.approve(interruption)  # the guard still has the last word
            result = await Runner.run(agent, state)
        print(result.final_output)
    outcome = task.outcome()
    print(f"task {outcome.status}; calls refused: {outcome.calls.blocked}")


asyncio.run(main())
