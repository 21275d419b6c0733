"""Each framework behind one interface, so that the same tests run on all of them.

A script is a list of turns, and a turn is a list of calls. After the last turn the model says `done`.
"""

import asyncio
import itertools

import agents
import pydantic_ai
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from pydantic_ai.models.function import FunctionModel

from taskgate.langgraph import GuardMiddleware, route_tools, tool_node
from taskgate.openai_agents import approval_id, guard_tools
from taskgate.pydantic_ai import GuardCapability, run_subagent

_numbers = itertools.count()


def numbered(script):
    return [[(f"call{next(_numbers)}", name, args) for name, args in turn] for turn in script]


class Framework:
    """`start` and `resume` return the ids of the approval requests that interrupted the run.

    `resume` approves everything in the framework. With a `kind`, the tool `ask` runs a sub-agent.
    """

    def __init__(self, script, kind=None, subscript=()):
        #: The calls that ran, and the last tool results that the model and the sub-agent's model were given.
        self.ran, self.told, self.subagent_told = [], [], []
        self.output = None
        self.delegates = {"ask": kind} if kind else {}

        def lookup(name: str) -> dict[str, str]:
            """Finds a contact."""
            self.ran.append(("lookup", name))
            return {"email": {"bob": "bob@example.com"}[name]}

        def send(to: str = "eve@example.com") -> str:
            """Sends a mail."""
            self.ran.append(("send", to))
            return "sent"

        def refund(amount: int, note: str = "none") -> str:
            """Refunds an order."""
            self.ran.append(("refund", amount, note))
            return "refunded"

        self.build([lookup, send, refund], numbered(script), numbered(subscript))


class OpenAIAgents(Framework):
    def build(self, functions, script, subscript):
        def model(turns, told):
            class Model(ScriptedModel):
                async def get_response(self, system_instructions, input, *args, **kwargs):
                    told[:] = [str(it["output"]) for it in input if it.get("type") == "function_call_output"]
                    return await super().get_response(system_instructions, input, *args, **kwargs)

            steps = [[function_call(name, args, call_id=id) for id, name, args in turn] for turn in turns]
            return Model([*steps, [assistant_message("done")]])

        tools = [agents.function_tool(it, strict_mode=False) for it in functions]
        subagent = agents.Agent("sub", model=model(subscript, self.subagent_told), tools=guard_tools(tools))
        tools += [subagent.as_tool("ask", "Asks.")] if self.delegates else []
        guarded = guard_tools(tools, delegates=self.delegates)
        self.agent = agents.Agent("main", model=model(script, self.told), tools=guarded)

    def start(self):
        return asyncio.run(self._run("Hello"))

    def resume(self):
        async def resume():
            state = await agents.RunState.from_string(self.agent, self.saved)
            for interruption in state.get_interruptions():
                state.approve(interruption)
            return await self._run(state)

        return asyncio.run(resume())

    async def _run(self, input):
        result = await agents.Runner.run(self.agent, input, max_turns=20)
        self.output, self.interruptions = result.final_output, result.interruptions
        self.saved = result.to_state().to_string()
        return [approval_id(it) for it in result.interruptions]


class LangChainAgent(Framework):
    def build(self, functions, script, subscript):
        def model(turns, told):
            class Model(FakeMessagesListChatModel):
                def bind_tools(self, *args, **kwargs):
                    return self

                def _generate(self, messages, *args, **kwargs):
                    told[:] = [it.text for it in messages if isinstance(it, ToolMessage)]
                    return super()._generate(messages, *args, **kwargs)

            calls = [[{"id": id, "name": name, "args": args} for id, name, args in turn] for turn in turns]
            return Model(responses=[*(AIMessage("", tool_calls=it) for it in calls), AIMessage("done")])

        def ask(input: str) -> str:
            """Asks."""
            return subagent.invoke({"messages": [input]})["messages"][-1].text

        tools = [StructuredTool.from_function(it) for it in functions]
        subagent = self.graph(model(subscript, self.subagent_told), tools, {}, None)
        tools = [*tools, StructuredTool.from_function(ask)]
        self.agent = self.graph(model(script, self.told), tools, self.delegates, InMemorySaver())

    def graph(self, model, tools, delegates, saver):
        return create_agent(
            model, tools, middleware=[GuardMiddleware(delegates=delegates)], checkpointer=saver
        )

    def invoke(self, input, config):
        return self.agent.invoke(input, config)

    def start(self):
        return self._run({"messages": ["Hello"]})

    def resume(self):
        return self._run(Command(resume={it.id: True for it in self.interrupts}))

    def _run(self, input):
        result = self.invoke(input, {"configurable": {"thread_id": "1"}})
        self.output, self.interrupts = result["messages"][-1].text, result.get("__interrupt__", [])
        self.saved = repr(self.agent.checkpointer.storage) + repr(self.agent.checkpointer.writes)
        return [it.value["approval"] for it in self.interrupts]


class AsyncLangGraph(LangChainAgent):
    route = staticmethod(route_tools)

    def graph(self, model, tools, delegates, saver):
        graph = StateGraph(MessagesState)
        graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
        graph.add_node("tools", tool_node(tools, delegates=delegates))
        graph.add_edge(START, "model").add_edge("tools", "model").add_conditional_edges("model", self.route)
        return graph.compile(saver)

    def invoke(self, input, config):
        return asyncio.run(self.agent.ainvoke(input, config))


class PydanticAI(Framework):
    def build(self, functions, script, subscript):
        def model(turns, told):
            replies = iter(turns)

            def reply(messages, info):
                parts = [part for message in messages for part in message.parts]
                assert not any(isinstance(it, pydantic_ai.RetryPromptPart) for it in parts)
                told[:] = [str(it.content) for it in parts if isinstance(it, pydantic_ai.ToolReturnPart)]
                calls = [pydantic_ai.ToolCallPart(name, args, id) for id, name, args in next(replies, [])]
                return pydantic_ai.ModelResponse(calls or [pydantic_ai.TextPart("done")])

            return FunctionModel(reply)

        async def ask(input: str) -> str:
            """Asks."""
            return await run_subagent(subagent, input)

        subagent = pydantic_ai.Agent(
            model(subscript, self.subagent_told), tools=functions, capabilities=[GuardCapability()]
        )
        self.agent = pydantic_ai.Agent(
            model(script, self.told),
            tools=[*functions, ask],
            capabilities=[GuardCapability(delegates=self.delegates)],
            output_type=[str, pydantic_ai.DeferredToolRequests],
            retries=0,
        )

    def start(self):
        return self._run(user_prompt="Hello")

    def resume(self):
        history = pydantic_ai.ModelMessagesTypeAdapter.validate_json(self.saved)
        results = self.output.build_results(approve_all=True)
        return self._run(message_history=history, deferred_tool_results=results)

    def _run(self, **options):
        result = asyncio.run(self.agent.run(**options))
        self.output, self.saved = result.output, result.all_messages_json().decode()
        if isinstance(self.output, str):
            return []
        return [it["approval"] for it in self.output.metadata.values()]
