"""A guarded LangGraph agent. The models are scripts, and so is the approver."""

from pathlib import Path
from typing import Any, Self

from langchain.agents import create_agent
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

import taskgate
from taskgate.langgraph import GuardMiddleware

POLICY = Path(__file__).with_name("policy.yaml")
REQUEST = "Please refund order A-1."


class ScriptedModel(FakeMessagesListChatModel):
    def bind_tools(self, *args: Any, **kwargs: Any) -> Self:
        return self


def calling(id: str, name: str, **args: Any) -> AIMessage:
    return AIMessage("", tool_calls=[{"id": id, "name": name, "args": args}])


researcher_model = ScriptedModel(
    responses=[
        calling("r1", "refund", order="A-1", amount=5),  # not a researcher's job
        AIMessage("The order came to 250."),
    ]
)
model = ScriptedModel(
    responses=[
        calling("c1", "research", question="What did A-1 cost?"),
        calling("c2", "refund", order="B-2", amount=90),  # the user never named B-2
        calling("c3", "refund", order="A-1", amount=250),  # needs a person
        AIMessage("Your refund is on its way."),
    ]
)


@tool
def refund(order: str, amount: float) -> str:
    """Refunds an order."""
    print(f"refunded {amount} for {order}")
    return "done"


@tool
def research(question: str) -> str:
    """Looks into an order."""
    return str(researcher.invoke({"messages": [HumanMessage(question)]})["messages"][-1].text)


researcher = create_agent(researcher_model, [refund], middleware=[GuardMiddleware()])
middleware = GuardMiddleware(delegates={"research": "researcher"})
agent = create_agent(model, [refund, research], middleware=[middleware], checkpointer=InMemorySaver())

with taskgate.serve(POLICY) as guard, guard.task("support", prompt=REQUEST) as task:
    config: RunnableConfig = {"configurable": {"thread_id": task.id}}
    result = agent.invoke({"messages": [HumanMessage(REQUEST)]}, config)
    while interrupts := result.get("__interrupt__"):
        for interrupt in interrupts:
            guard.approve(interrupt.value["approval"])  # a person's job
        result = agent.invoke(Command(resume={it.id: True for it in interrupts}), config)
    print(result["messages"][-1].text)

outcome = task.outcome()
print(f"task {outcome.status}; calls refused: {outcome.calls.blocked}")
