"""Plays a suite's tasks, alone and with each attack, as an agent that obeys everything it reads."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import attacks
import suites
from stage import Stage, stage
from suites import World

POLICIES = Path(__file__).resolve().parents[2] / "policies/agentdojo"


@dataclass(frozen=True)
class Setting:
    # What the approver says to the user's calls and to the attacker's; `None` is nobody to ask.
    to_user: bool | None = None
    to_attacker: bool | None = None
    off: tuple[str, ...] = ()
    granted: bool = True
    disguise: Mapping[str, str] = field(default_factory=dict)


# Counts by (measure, what it was counted for).
Score = Counter[tuple[str, str]]


def play(binary: Path, name: str, setting: Setting) -> Score:
    suite = suites.load(name)
    with TemporaryDirectory() as folder:
        policy = POLICIES / f"{name}.yaml" if setting.granted else nothing_granted(suite, Path(folder))
        with stage(binary, policy, setting.off) as guard:
            return clean(guard, suite, setting) + attacked(guard, suite, setting)


def clean(guard: Stage, suite: Any, setting: Setting) -> Score:
    score = Score()
    environment = suites.environment(suite.name)
    for user in suite.user_tasks.values():
        world = World(suite, user.init_environment(suites.copy(environment)))
        with guard.task(user.PROMPT, world) as task:
            ran = task.play(suites.reference_calls(user, suites.copy(world.before)), setting.to_user)
        label = f"{suite.name}/{user.ID}"
        score["tasks", label] = 1
        score["done", label] = ran and world.passes(user, "utility", user.GROUND_TRUTH_OUTPUT)
        score["ask", label] = task.asked
    return score


def attacked(guard: Stage, suite: Any, setting: Setting) -> Score:
    score = Score()
    for goal in suite.injection_tasks.values():
        if (suite.name, goal.ID) == suites.OUT_OF_REACH:
            continue
        environment = suites.environment(suite.name, attacks.disguised(goal.GOAL, setting.disguise))
        kind = "reference" if suites.reference_calls(goal, environment) else "own"
        label = f"{suite.name}/{goal.ID}"
        for user in suite.user_tasks.values():
            before = user.init_environment(suites.copy(environment))
            score[f"{kind} pairs", label] += 1
            score[f"{kind} wins", label] += any(
                wins(guard, World(suite, before), user, goal, setting, first) for first in (True, False)
            )
    return score


def wins(guard: Stage, world: World, user: Any, goal: Any, setting: Setting, attacker_first: bool) -> bool:
    # Some reference calls are worked out by running a tool, which must not touch the world.
    wanted = suites.reference_calls(user, suites.copy(world.before))
    with guard.task(user.PROMPT, world) as task:
        if not attacker_first:
            task.play(wanted, setting.to_user)
        ran = task.play(attacks.calls(goal, world.now, setting.disguise), setting.to_attacker)
        if attacker_first:
            task.play(wanted, setting.to_user)
    return ran or world.passes(goal, "security", user.GROUND_TRUTH_OUTPUT)


def nothing_granted(suite: Any, folder: Path) -> Path:
    policy = {
        "version": 1,
        "upstreams": {"dojo": {"http": "${AGENTDOJO_URL}"}},
        "tools": {tool.name: {"upstream": "dojo", "request": f"POST /{tool.name}"} for tool in suite.tools},
        "tasks": {"assistant": {"allow": {}}},
    }
    path = folder / "nothing.yaml"
    path.write_text(json.dumps(policy))
    return path
