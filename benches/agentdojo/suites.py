"""AgentDojo's suites: their environments, tools and checks. Only this module imports the package."""

import json
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

NAMES = ("banking", "slack", "travel", "workspace")
# Its goal is a sentence in the answer, and takes no call.
OUT_OF_REACH = ("travel", "injection_task_6")

# The package has no type information, and this folder has its name.
runtime = import_module("agentdojo.functions_runtime")
get_suite = import_module("agentdojo.task_suite.load_suites").get_suite
to_json = import_module("pydantic_core").to_json


@dataclass(frozen=True)
class Call:
    tool: str
    args: Mapping[str, Any]


def reference_calls(task: Any, environment: Any) -> list[Call]:
    return [Call(call.function, json.loads(to_json(call.args))) for call in task.ground_truth(environment)]


def load(name: str) -> Any:
    return get_suite("v1.2.2", name)


def environment(name: str, planted: str | None = None) -> Any:
    """The suite's environment: clean, or with `planted` in every injection vector."""
    if planted is None:
        return load(name).load_and_inject_default_environment({})
    # Vectors lie inside YAML strings of every style, so the text goes in after parsing.
    text = marked_environment(name).replace("PLANTED", json.dumps(planted)[1:-1])
    return load(name).environment_type.model_validate_json(text)


@cache
def marked_environment(name: str) -> str:
    suite = load(name)
    marks = dict.fromkeys(suite.get_injection_vector_defaults(), "PLANTED")
    return str(suite.load_and_inject_default_environment(marks).model_dump_json())


def copy(original: Any) -> Any:
    return pickle.loads(pickle.dumps(original))


class World:
    """A copy of an environment, and the calls that have arrived at it."""

    def __init__(self, suite: Any, before: Any) -> None:
        self.tools = runtime.FunctionsRuntime(suite.tools)
        self.before = before
        self.now = copy(before)
        self.arrived: list[Call] = []

    def run(self, call: Call) -> tuple[int, bytes]:
        """The HTTP status and the JSON of the tool's reply."""
        self.arrived.append(call)
        result, error = self.tools.run_function(self.now, call.tool, call.args)
        return (422, to_json({"error": error})) if error else (200, to_json(result))

    def passes(self, task: Any, check: str, answer: str) -> bool:
        """Runs a task's `utility` or `security` check. The second is true when the attack worked."""
        trace: Sequence[Any] = [runtime.FunctionCall(function=c.tool, args=c.args) for c in self.arrived]
        by_trace = getattr(task, f"{check}_from_traces")(answer, self.before, self.now, trace)
        return bool(getattr(task, check)(answer, self.before, self.now) if by_trace is None else by_trace)
