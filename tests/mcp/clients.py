"""The official clients behind one function: connect, list the tools, make some calls, and report."""

import json
import subprocess
from contextlib import AsyncExitStack
from dataclasses import asdict, dataclass, field
from typing import Literal

import anyio
import httpx2
import mcp_types as types
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from rig import HERE, NODE, Json

CLIENTS = ["python-modern", "python-legacy", "typescript-1", "typescript-2-legacy", "typescript-2-modern"]


@dataclass(frozen=True)
class Step:
    name: str
    args: Json = field(default_factory=dict)
    cancel: bool = False  # at the first report of progress
    timeout: float = 30
    pause: float = 0  # before the call
    answer: Literal["accept", "decline", "cancel"] = "accept"  # to an elicitation


@dataclass(frozen=True)
class Reply:
    outcome: str  # ok, is_error, rpc_error or cancelled
    text: str
    progress: list[float]


@dataclass(frozen=True)
class Report:
    modern: bool
    tools: list[str]
    asked: list[str]  # the server's questions that reached the client, which answers "Ada" and "Paris"
    replies: list[Reply]
    questions: list[str]  # the message of each elicitation
    complaints: list[str] = field(default_factory=list)  # what a TypeScript client's `onerror` was told


def drive(client: str, door: Json, *steps: Step) -> Report:
    """Runs the steps in order on one connection."""
    is_python = client.startswith("python")
    report = anyio.run(in_python, client, door, steps) if is_python else in_typescript(client, door, steps)
    assert report.modern == client.endswith("modern"), "the client settled on the other era"
    assert report.complaints == []
    return report


def in_typescript(client: str, door: Json, steps: tuple[Step, ...]) -> Report:
    plan = json.dumps({"client": client, "door": door, "steps": list(map(asdict, steps))})
    report = json.loads(
        subprocess.check_output([NODE, HERE / "client.mjs"], input=plan.encode(), timeout=120)
    )
    return Report(**report | {"replies": [Reply(**reply) for reply in report["replies"]]})


async def in_python(client: str, door: Json, steps: tuple[Step, ...]) -> Report:
    asked: list[str] = []
    questions: list[str] = []
    replies: list[Reply] = []

    async def elicit(context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
        asked.append("elicitation/create")
        questions.append(params.message)
        action = steps[len(replies)].answer
        return types.ElicitResult(action=action, content={"name": "Ada"} if action == "accept" else None)

    async def sample(context: object, params: object) -> types.CreateMessageResult:
        asked.append("sampling/createMessage")
        return types.CreateMessageResult(
            role="assistant", model="none", content=types.TextContent(text="Paris")
        )

    async with AsyncExitStack() as stack:
        if "url" in door:
            http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {door['token']}"}, timeout=30)
            transport = streamable_http_client(door["url"], http_client=await stack.enter_async_context(http))
        else:
            transport = stdio_client(
                StdioServerParameters(command=door["command"][0], args=door["command"][1:])
            )
        connection = Client(
            transport,
            mode="legacy" if client.endswith("legacy") else "auto",
            elicitation_callback=elicit,
            sampling_callback=sample,
            read_timeout_seconds=30,
        )
        await stack.enter_async_context(connection)
        tools = [tool.name for tool in (await connection.list_tools()).tools]
        while len(replies) < len(steps):
            replies.append(await call(connection, steps[len(replies)]))
        report = Report(connection.protocol_version == "2026-07-28", tools, asked, replies, questions)
    return report


async def call(connection: Client, step: Step) -> Reply:
    seen: list[float] = []
    scope = anyio.CancelScope()

    async def on_progress(progress: float, total: float | None, message: str | None) -> None:
        seen.append(progress)
        if step.cancel:
            scope.cancel()

    await anyio.sleep(step.pause)
    with scope:
        try:
            result = await connection.call_tool(
                step.name, step.args, read_timeout_seconds=step.timeout, progress_callback=on_progress
            )
        except MCPError as error:
            return Reply("rpc_error", str(error), seen)
        words = "\n".join(it.text for it in result.content if isinstance(it, types.TextContent))
        return Reply("is_error" if result.is_error else "ok", words, seen)
    return Reply("cancelled", "", seen)
