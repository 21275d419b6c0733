"""A guarded Pydantic AI agent. The models are scripts, and so is the approver."""

import os
from pathlib import Path

from pydantic_ai import Agent, DeferredToolRequests, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

import taskgate
from taskgate.pydantic_ai import GuardCapability, run_subagent

POLICY = Path(__file__).with_name("policy.yaml")
REQUEST = "Please refund order A-1."
# Pydantic AI would otherwise print a banner, and ask its makers for the latest version.
os.environ.update(PYDANTIC_AI_NO_BANNER="1", PYDANTIC_AI_NO_VERSION_CHECK="1")


def scripted(*parts: ToolCallPart | TextPart) -> FunctionModel:
    replies = iter(parts)
    return FunctionModel(lambda messages, info: ModelResponse([next(replies)]))


researcher_model = scripted(
    ToolCallPart("refund", {"order": "A-1", "amount": 5}),  # not a researcher's job
    TextPart("The order came to 250."),
)
model = scripted(
    ToolCallPart("research", {"question": "What did A-1 cost?"}),
    ToolCallPart("refund", {"order": "B-2", "amount": 90}),  # the user never named B-2
    ToolCallPart("refund", {"order": "A-1", "amount": 250}),  # needs a person
    TextPart("Your refund is on its way."),
)


def refund(order: str, amount: float) -> str:
    """Refunds an order."""
    print(f"refunded {amount} for {order}")
    return "done"


async def research(question: str) -> str:
    """Looks into an order."""
    return await run_subagent(researcher, question)


researcher = Agent(researcher_model, tools=[refund], capabilities=[GuardCapability()])
agent = Agent(
    model,
    tools=[refund, research],
    capabilities=[GuardCapability(delegates={"research": "researcher"})],
    output_type=[str, DeferredToolRequests],
)

with taskgate.serve(POLICY) as guard, guard.task("support", prompt=REQUEST) as task:
    result = agent.run_sync(REQUEST)
    while isinstance(requests := result.output, DeferredToolRequests):
        for call in requests.approvals:
            guard.approve(requests.metadata[call.tool_call_id]["approval"])  # a person's job
        resumed = requests.build_results(approve_all=True)  # the guard still has the last word
        result = agent.run_sync(message_history=result.all_messages(), deferred_tool_results=resumed)
    print(result.output)

outcome = task.outcome()
print(f"task {outcome.status}; calls refused: {outcome.calls.blocked}")
