"""The adapters, each with its real framework and a scripted model."""

import asyncio
from contextlib import nullcontext
from typing import Annotated

import agents
import pydantic
import pydantic_ai
import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, tools_condition
from pydantic_ai.models.test import TestModel
from python_sdk_frameworks import AsyncLangGraph, LangChainAgent, OpenAIAgents, PydanticAI

import taskgate
from taskgate.langgraph import route_tools, tool_node
from taskgate.openai_agents import guard_tools
from taskgate.pydantic_ai import GuardCapability, run_subagent

ASK = ("ask", {"input": "Look into it"})
LOOKUP = ("lookup", {"name": "bob"})
REFUND = ("refund", {"amount": 5})
REFUNDED = ("refund", 5, "none")


@pytest.fixture(params=[OpenAIAgents, LangChainAgent, AsyncLangGraph, PydanticAI])
def framework(request):
    return request.param


def test_refusals_are_tool_results_and_use_no_retries(framework, task):
    agent = framework([[("send", {"to": "eve@example.com"})], [("send", {})], [("send", {"to": "x"})]])
    assert agent.start() == [] and agent.output == "done" and agent.ran == []
    assert ["refused (argument_not_allowed)" in it for it in agent.told] == [True] * 3
    assert task.outcome().calls.blocked == 3


def test_a_result_is_captured(framework, task):
    mail = ("send", {"to": "bob@example.com"})
    agent = framework([[mail], [LOOKUP], [mail]])
    agent.start()
    assert agent.ran == [("lookup", "bob"), ("send", "bob@example.com")]


def test_a_failure_is_reported_and_left_to_the_framework(framework, task):
    agent = framework([[("lookup", {"name": "eve"})]])
    if framework is OpenAIAgents:
        agent.start()
        assert agent.told == ["An error occurred while running the tool."]
    else:
        with pytest.raises(KeyError):
            agent.start()
    assert (task.outcome().calls.failed, task.outcome().calls.completed) == (1, 0)


def test_an_approved_call_runs_once_when_another_process_resumes_it(framework, guard, task):
    agent = framework([[REFUND]])
    [approval] = agent.start()
    assert [(it.id, it.args) for it in guard.approvals(task=task.id)] == [
        (approval, {"amount": 5, "note": "none"})
    ]
    assert agent.ran == [] and task.token not in agent.saved
    guard.approve(approval)
    with guard.attach(id=task.id, token=task.token).as_current():
        assert agent.resume() == []
    assert (agent.ran, agent.told, agent.output) == ([REFUNDED], ["refunded"], "done")
    assert (task.outcome().calls.completed, task.outcome().calls.pending) == (1, 0)


def test_a_denial_is_told_to_the_model(framework, guard, task):
    agent = framework([[REFUND]])
    guard.deny(agent.start()[0], reason="too much")
    assert agent.resume() == [] and agent.ran == [] and agent.output == "done"
    assert "approval_denied" in agent.told[0] and "too much" in agent.told[0]
    assert task.outcome().calls.blocked == 1


def test_approving_in_the_framework_alone_runs_nothing(framework, guard, task):
    agent = framework([[REFUND]])
    waiting = agent.start()
    if framework is OpenAIAgents:
        # This SDK cannot interrupt a call that it has approved, so the model is told.
        assert agent.resume() == [] and "has not run (approval_required)" in agent.told[0]
        assert agent.ran == []
    else:
        assert agent.resume() == agent.resume() == waiting and agent.ran == []
        guard.approve(waiting[0])
        assert agent.resume() == [] and agent.ran == [REFUNDED]


def test_parallel_calls_each_run_once_or_not_at_all(framework, guard, task):
    calls = [LOOKUP, REFUND, ("refund", {"amount": 6}), ("send", {"to": "eve@example.com"})]
    agent = framework([calls])
    assert len(agent.start()) == 2 and agent.ran == [("lookup", "bob")]
    for approval in guard.approvals(task=task.id):
        (guard.approve if approval.args["amount"] == 5 else guard.deny)(approval.id)
    assert agent.resume() == [] and agent.ran == [("lookup", "bob"), REFUNDED] and len(agent.told) == 4
    calls = task.outcome().calls
    assert (calls.completed, calls.blocked, calls.pending) == (2, 2, 0)


def test_one_approval_covers_one_of_two_equal_calls(framework, guard, task):
    agent = framework([[REFUND, REFUND]])
    [approval] = set(agent.start())
    guard.approve(approval)
    agent.resume()
    assert agent.ran == [REFUNDED] and task.outcome().calls.completed == 1


def test_a_reworded_call_runs_with_the_approved_words(framework, guard, task):
    with pytest.raises(taskgate.ApprovalPending) as caught:
        task.propose("refund", {"amount": 5, "note": "seen"})
    guard.approve(caught.value.approval)
    agent = framework([[("refund", {"amount": 5, "note": "unseen"})]])
    assert agent.start() == [] and agent.ran == [("refund", 5, "seen")]


def test_a_subagent_cannot_do_what_its_kind_forbids(framework, task):
    mail = ("send", {"to": "ann@example.com"})
    agent = framework([[ASK], [mail]], "researcher", [[LOOKUP, mail]])
    assert agent.start() == [] and agent.ran == [("lookup", "bob"), ("send", "ann@example.com")]
    assert "action_not_allowed" in agent.subagent_told[1] and agent.told == ["done", "sent"]
    [child] = task.outcome().children
    assert (child.kind, child.calls.completed, child.calls.blocked) == ("researcher", 1, 1)


def test_a_subagents_approval_interrupts_the_whole_run(framework, guard, task):
    agent = framework([[ASK]], "clerk", [[LOOKUP], [REFUND]])
    [approval] = agent.start()
    guard.approve(approval)
    assert agent.resume() == [] and agent.ran == [("lookup", "bob"), REFUNDED] and agent.told == ["done"]
    [child] = task.outcome().children
    assert child.calls.completed == 2


def test_a_subagent_of_a_kind_that_is_not_delegated_does_not_start(framework, task):
    agent = framework([[ASK]], "support", [[LOOKUP]])
    assert agent.start() == [] and agent.ran == [] and "kind_not_delegated" in agent.told[0]


def test_without_a_task_or_a_guard_the_run_stops(framework, mock):
    mock.canned = 502, b""
    for context, words in (
        (nullcontext(), "no current task"),
        (taskgate.attach(agent_url=mock.url, token="t"), "not a guard's"),
    ):
        agent = framework([[LOOKUP]])
        with context, pytest.raises((taskgate.TaskgateError, agents.UserError), match=words):
            agent.start()
        assert agent.ran == []


def test_a_tool_whose_upstream_answers_nothing_does_not_also_run_here(framework, mock, tmp_path):
    mock.canned = 200, b""
    (tmp_path / "policy.yaml").write_text(f"""
version: 1
upstreams: {{ book: {{ http: "{mock.url}" }} }}
tools: {{ lookup: {{ upstream: book, request: POST /find }} }}
tasks: {{ job: {{ allow: {{ lookup: {{ args: any }} }} }} }}
""")
    agent = framework([[LOOKUP]])
    stops = pytest.raises((taskgate.TaskgateError, agents.UserError), match="upstream")
    with taskgate.serve(tmp_path / "policy.yaml") as guard, guard.task("job"), stops:
        agent.start()
    assert agent.ran == [] and len(mock.received) == 1


def test_openai_agents_arguments_that_are_not_json_have_no_approval(task):
    agent = OpenAIAgents([[("lookup", '{"name": ')]])
    assert agent.start() == [None]
    assert agent.resume() == [] and agent.ran == [] and "one JSON object" in agent.told[0]


def test_openai_agents_call_that_a_guardrail_stops_does_not_count_as_done(task):
    agent = OpenAIAgents([[LOOKUP]])
    reject = agents.tool_input_guardrail(lambda data: agents.ToolGuardrailFunctionOutput.reject_content("no"))
    agent.agent.tools[0].tool_input_guardrails = [reject]
    agent.start()
    calls = task.close().calls
    assert agent.ran == [] and (calls.completed, calls.failed) == (0, 1)


def test_openai_agents_tools_that_cannot_be_guarded_are_rejected():
    def refund() -> None: ...

    with pytest.raises(TypeError, match="WebSearchTool"):
        guard_tools([agents.WebSearchTool()])
    with pytest.raises(ValueError, match="needs_approval"):
        guard_tools([agents.function_tool(refund, needs_approval=True)])
    with pytest.raises(ValueError, match="`reserch`"):
        guard_tools([agents.function_tool(refund)], delegates={"reserch": "researcher"})


def test_langgraph_calls_that_would_share_a_step_are_an_error(task):
    class Shared(AsyncLangGraph):
        route = staticmethod(tools_condition)

    agent = Shared([[LOOKUP, REFUND]])
    with pytest.raises(taskgate.TaskgateError, match="route_tools"):
        agent.start()
    assert agent.ran == []


def test_langgraph_injects_state_and_leaves_unguarded_tools_alone(task):
    @tool
    def send(to: str, state: Annotated[dict, InjectedState]) -> str:
        """Sends a mail."""
        return f"{to} after {len(state['messages'])}"

    @tool
    def think() -> str:
        """Is not in the policy."""
        return "thought"

    graph = StateGraph(MessagesState).add_node("tools", tool_node([send, think], unguarded=["think"]))
    calls = [
        {"id": "1", "name": "send", "args": {"to": "ann@example.com"}},
        {"id": "2", "name": "think", "args": {}},
    ]
    graph = graph.add_conditional_edges(START, route_tools).compile()
    result = asyncio.run(graph.ainvoke({"messages": [AIMessage("", tool_calls=calls)]}))
    assert [it.text for it in result["messages"][1:]] == ["ann@example.com after 1", "thought"]


def test_pydantic_ai_subagent_needs_a_child_task(task):
    with pytest.raises(taskgate.TaskgateError, match="delegates"):
        asyncio.run(run_subagent(pydantic_ai.Agent(TestModel()), "Hello"))


def test_pydantic_ai_checks_a_lone_model_as_the_model_writes_it(task):
    class Mail(pydantic.BaseModel):
        to: str = "ann@example.com"

    def send(mail: Mail) -> str:
        return f"sent to {mail.to}"

    agent = pydantic_ai.Agent(TestModel(), tools=[send], capabilities=[GuardCapability()])
    assert "sent to ann@example.com" in asyncio.run(agent.run("Hello")).output
