"""The MCP conformance suite: what passes against the fixture must pass through the guard."""

import json
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from rig import NODE, PACKAGES, Json, Rig
from shim import with_token

SUITE = PACKAGES / "@modelcontextprotocol/conformance/dist/index.js"
# The suite also calls tools that the fixture does not list, and the guard passes no such call on.
NOT_OFFERED = {"test_reconnection", "test_tool_with_task"}
UNTRANSLATED = {
    # Subscriptions do not cross eras, and the guard does not advertise them then.
    "resources-subscribe",
    "resources-unsubscribe",
    # A server of the handshake era asks one question at a time, gives it no name, and takes no answer early.
    "sep-2322-elicitation-incomplete",
    "sep-2322-multiple-inputs-incomplete",
    "sep-2322-ignore-unexpected-params",
    # A child is told of capabilities once for all its clients, and words its own error if one is lacking.
    "sep-2322-respect-client-capabilities",
    "sep-2575-server-rejects-undeclared-capability",
    "sep-2575-missing-capability-http-400",
}


@pytest.mark.parametrize("revision", ["2025-11-25", "2026-07-28"])
def test_no_pass_is_lost_through_the_guard(rig: Rig, revision: str) -> None:
    fixture = rig.server("fixture", "url")
    direct = run_suite(fixture.entry["mcp"], revision, rig.folder / "direct")
    asked_directly = fixture.received()
    assert passes(direct).total() >= 70

    door = rig.guard_one("http", fixture, "*", "*/*")
    with with_token(door["url"], door["token"]) as url:
        guarded = run_suite(url, revision, rig.folder / "guarded")
    print(f"{revision}: {passes(direct).total()} pass directly, {passes(guarded).total()} through the guard")

    lost = passes(direct) - passes(guarded)
    why = [f"{key(it)}: {it.get('errorMessage')}" for it in guarded if key(it) in lost]
    assert not lost, "\n".join([*why, *lost])
    # Some checks pass on any answer, even a refusal.
    assert work(asked_directly) - work(fixture.received()[len(asked_directly) :]) == set()


@pytest.mark.parametrize(
    ("revision", "era", "transport"), [("2025-11-25", "modern", "url"), ("2026-07-28", "legacy", "command")]
)
def test_a_server_of_the_other_era_conforms(rig: Rig, revision: str, era: str, transport: str) -> None:
    door = rig.guard_one("http", rig.server("fixture", transport, "--era", era), "*", "*/*")
    with with_token(door["url"], door["token"]) as url:
        checks = run_suite(url, revision, rig.folder / "guarded")
    print(f"{revision}: {passes(checks).total()} pass through the guard to a {era} server")
    assert passes(checks).total() >= 70
    assert {it["id"] for it in checks if it["status"] in ("FAILURE", "WARNING")} <= UNTRANSLATED


def run_suite(url: str, revision: str, output: Path) -> list[Json]:
    """Every check, but for those of extensions that the fixture does not have."""
    command = [str(NODE), str(SUITE), "server", "--url", url, "--requirements", revision, "-o", str(output)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    checks = [
        check | {"scenario": re.sub(r"^server-|-\d{4}-\d\d-\d\dT.*", "", path.parent.name)}
        for path in sorted(output.glob("*/checks.json"))
        for check in json.loads(path.read_text())
    ]
    assert checks, done.stdout + done.stderr
    return [check for check in checks if not check["scenario"].startswith("tasks-")]


def key(check: Json) -> str:
    return f"{check['scenario']}/{check['id']}"


def passes(checks: list[Json]) -> Counter[str]:
    return Counter(key(check) for check in checks if check["status"] == "SUCCESS")


def work(messages: list[Json]) -> set[tuple[str, str]]:
    """The tools, prompts and resources of the fixture that were asked for."""
    named = ((it.get("method", ""), it.get("params", {})) for it in messages)
    pairs = ((method, params.get("name") or params.get("uri") or "") for method, params in named)
    return {pair for pair in pairs if pair[1].startswith("test") and pair[1] not in NOT_OFFERED}
