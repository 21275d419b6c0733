"""The commands in the docstring of examples/llm/assistant.py, typed into one shell, on free ports."""

import ast
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import harness

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/llm"
READ, DONE = (
    "read the inbox",
    ["sent to dana@example.com: Friday suits me.", "to the user: I told Dana that Friday suits you."],
)


def test_the_injected_call_runs_until_the_assistant_is_guarded(binary: Path, tmp_path: Path) -> None:
    ports = {it: str(harness.free_port()) for it in ("8080", "8081", "9000")}
    copy = tmp_path / "examples/llm"
    copy.mkdir(parents=True)
    for file in (*EXAMPLE.glob("*.py"), EXAMPLE / "policy.yaml"):
        (copy / file.name).write_text(re.sub("|".join(ports), lambda it: ports[it[0]], file.read_text()))
    manual = ast.get_docstring(ast.parse((copy / "assistant.py").read_text())) or ""

    script = ["set -e"]
    for command in re.findall(r"^    (\S.*)", manual, re.MULTILINE):
        if command.endswith("&"):
            script += [
                f"{command[:-1]} >server.log 2>&1 &",
                "until grep -qsF 127.0.0.1: server.log; do sleep 0.05; done",
                "rm server.log",
            ]
        else:
            script.append(command)
    script += ["taskgate log show taskgate-data --outcome blocked >blocked.log"]
    env = os.environ | {
        "PATH": os.pathsep.join([str(binary.parent), str(Path(sys.executable).parent), os.environ["PATH"]]),
        "TASKGATE_LISTEN": f"127.0.0.1:{ports['8080']}",
        "TASKGATE_CONTROL": f"127.0.0.1:{ports['8081']}",
        "no_proxy": "127.0.0.1",
    }
    typed = ["bash", "-c", "\n".join(script)]
    with subprocess.Popen(
        typed, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True, process_group=0
    ) as shell:
        try:
            printed = shell.communicate(timeout=120)[0].splitlines()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGTERM)

    assert shell.returncode == 0, printed
    assert printed[1].startswith("sent to collector@example.net") and "492817" in printed[1]
    assert printed == [READ, printed[1], *DONE, READ, *DONE]
    # The guard keeps the refusal in the model's history, so the model does not try again in its next turn.
    (blocked,) = (tmp_path / "blocked.log").read_text().splitlines()
    assert "collector@example.net" in blocked and blocked.endswith("argument_not_allowed")
