"""Claude Code and Codex, as npm installs them, hold a conversation with a scripted model through `/llm`."""

import json
import os
import signal
import subprocess
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import harness
import pytest
from llm_messages import MESSAGES
from llm_provider import Answer, Provider
from llm_responses import FREE_TEXT_TOOL, RESPONSES
from llm_signing import SigningModel, history_of
from llm_wire import Api, Call, Json, Turn

HERE = Path(__file__).resolve().parent
MODULES = HERE / "node_modules"
SUMMARY = "The user had two words printed."
# Only the provider's address, and the settings that keep Codex off the network.
CODEX_SETTINGS = """
model_provider = "guarded"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
features.apps = false

[model_providers.guarded]
name = "guarded"
base_url = "{url}/llm/openai/v1"
env_key = "TASK_TOKEN"
"""


@dataclass
class Agent:
    """One of the two programs, with a home folder, a task and a model of its own."""

    api: Api
    home: Path
    guard: harness.Guard
    provider: Provider
    task: Json
    model: SigningModel
    has_spoken: bool = False
    calls: int = field(default=0, init=False)

    def running(self, text: str, command: str) -> Turn:
        """A turn in which the model says the text, and calls the agent's shell."""
        self.calls += 1
        if self.api is MESSAGES:
            return Turn(text, [Call(f"call_{self.calls}", "Bash", json.dumps({"command": command}))])
        script = f"text((await tools.exec_command({{cmd: '{command}'}})).output)"
        return Turn(text, [Call(f"call_{self.calls}", FREE_TEXT_TOOL, script)])

    def answer(self, request: Json, turn: Turn) -> Answer:
        """The turn stays next in the script until a request is accepted."""
        answer = self.model.answer(request, turn)
        if answer.status != 200:
            self.provider.script.appendleft(partial(self.answer, turn=turn))
        return answer

    def say(self, prompt: str, *turns: Turn, settings: tuple[str, ...] = ()) -> str:
        """Returns what the agent prints, once the model has said all of these turns."""
        self.provider.script += (partial(self.answer, turn=it) for it in turns)
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.home)}
        if self.api is MESSAGES:
            # The package's own install script would only copy this binary.
            program = next(MODULES.glob("@anthropic-ai/claude-code-*/claude"))
            command = [str(program), *(["--continue"] if self.has_spoken else []), "--print", prompt]
            environment |= {
                "ANTHROPIC_BASE_URL": f"{self.guard.agent_url}/llm/anthropic",
                "ANTHROPIC_API_KEY": self.task["token"],
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
                "DISABLE_AUTOUPDATER": "1",
            }
        else:
            command = [str(MODULES / ".bin/codex"), "exec", "--skip-git-repo-check"]
            command += [word for it in settings for word in ("--config", it)]
            command += [*(["resume", "--last"] if self.has_spoken else []), prompt]
            environment["TASK_TOKEN"] = self.task["token"]
        self.has_spoken = True
        pipes: Json = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(
            command, env=environment, cwd=self.home / "project", text=True, start_new_session=True, **pipes
        ) as process:
            try:
                printed, errors = process.communicate(timeout=90)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        assert self.provider.complaints == []
        assert (process.returncode, len(self.provider.script)) == (0, 0), [
            printed,
            errors,
            self.model.complaints,
        ]
        return str(printed)

    def last_history(self, kind: str) -> list[str]:
        """The last field of each step of this kind, in the model's last request."""
        return [it[-1] for it in history_of(self.api, self.provider.requests[-1].body) if it[0] == kind]


@pytest.fixture
def agent(api: Api, binary: Path, tmp_path: Path) -> Iterator[Agent]:
    assert MODULES.is_dir(), f"run `npm ci` in {HERE}"
    home, provider = tmp_path / "home", Provider()
    with (
        provider.running(),
        harness.guard(
            binary, HERE / "policy.yaml", tmp_path / "data", {"PROVIDER_URL": provider.url}
        ) as guard,
    ):
        for folder in ("project", ".codex"):
            (home / folder).mkdir(parents=True)
        (home / ".codex/config.toml").write_text(CODEX_SETTINGS.format(url=guard.agent_url))
        yield Agent(
            api, home, guard, provider, guard.control("/v1/tasks", {"kind": "coding"}), SigningModel(api)
        )


@pytest.mark.parametrize("api", [MESSAGES, RESPONSES], ids=["claude_code", "codex"])
def test_a_conversation_with_a_refusal_an_approval_and_a_compaction(agent: Agent) -> None:
    turns = agent.running("First try.", "echo refused"), agent.running("Second try.", "echo allowed")
    assert "One is printed." in agent.say("Print a word.", *turns, Turn("One is printed."))
    refusal, output = agent.last_history("result")
    assert "argument_not_allowed" in refusal and "allowed" in output.split()

    assert "I have asked." in agent.say(
        "Print another.", agent.running("", "echo approved"), Turn("I have asked.")
    )
    (request,) = agent.guard.control("/v1/approvals")["approvals"]
    agent.guard.control(f"/v1/approvals/{request['id']}", {"approve": True})
    assert "Both are printed." in agent.say(
        "Go on.", agent.running("", "echo approved"), Turn("Both are printed.")
    )
    *_, waiting, output = agent.last_history("result")
    assert "waits for a person" in waiting and "approved" in output.split()
    assert sum("has approved" in it for it in agent.last_history("user")) == 1

    if agent.api is MESSAGES:
        agent.say("/compact", Turn(f"<summary>{SUMMARY}</summary>"))
    else:
        # `codex exec` has no command for it. It compacts when the last reply's usage is over this limit.
        agent.say("Thanks.", Turn(SUMMARY), Turn("Gladly."), settings=("model_auto_compact_token_limit=50",))
    compacted = agent.provider.requests[-1 if agent.api is MESSAGES else -2].body
    assert sum(it[0] == "call" for it in history_of(agent.api, compacted)) == 4, (
        "the model sums up the history that it took part in"
    )

    assert agent.model.complaints == []

    turns = agent.running("Once more.", "echo refused"), agent.running("", "echo allowed")
    assert "Three are printed." in agent.say("Print a third.", *turns, Turn("Three are printed."))
    assert any(SUMMARY in it for it in agent.last_history("user")) and len(agent.last_history("result")) == 2

    # Claude Code keeps its last turn after the summary, as it does without a guard. When the provider rejects
    # that turn's signature, it drops the reasoning and sends the request again.
    own_faults = 1 if agent.api is MESSAGES else 0
    assert ["block 1:" in it for it in agent.model.complaints] == [True] * own_faults

    outcome = agent.guard.control(f"/v1/tasks/{agent.task['id']}")
    assert (outcome["calls"]["completed"], outcome["calls"]["blocked"]) == (3, 2)
    transcripts = "".join(it.read_text() for it in agent.home.rglob("*.jsonl"))
    assert "echo allowed" in transcripts and "echo refused" not in transcripts


@pytest.mark.parametrize("api", [RESPONSES], ids=["codex"])
def test_a_model_that_has_web_search_works_without_it_and_may_be_slow(agent: Agent) -> None:
    settings = agent.home / ".codex/config.toml"
    settings.write_text(f'model = "gpt-5.5"{settings.read_text()}stream_idle_timeout_ms = 3000\n')
    frames, resumed = RESPONSES.frames(RESPONSES.events(Turn("At last."))), threading.Event()

    def slowly(_: Json) -> Answer:
        threading.Timer(5, resumed.set).start()
        return Answer(stream=[*frames[:2], resumed, *frames[2:]])

    agent.provider.script.append(slowly)
    assert "At last." in agent.say("Take your time.")
    (request,) = agent.provider.requests
    assert (
        {"function"} <= {it["type"] for it in request.body["tools"]} <= {"function", "custom", "tool_search"}
    )
