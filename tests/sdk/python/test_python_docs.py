"""The examples print what the guide shows, and the pages show the package as it is."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import taskgate
from taskgate import langgraph, openai_agents, pydantic_ai

ROOT = Path(__file__).parents[3]
GUIDE = (ROOT / "docs/guides/python.md").read_text()
REFERENCE = (ROOT / "docs/reference/python.md").read_text()


def blocks(page, mark):
    """The value of the mark, and the text, of each fenced block that has it."""
    return re.findall(rf"^```\w+ {mark}=(\S+)\n(.*?)^```", page, re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("example", sorted((ROOT / "examples/python").glob("*.py")), ids=lambda it: it.name)
def test_an_example_prints_what_the_guide_shows(example, tmp_path):
    [shown] = [text for files, text in blocks(GUIDE, "output") if example.match(files)]
    done = subprocess.run(
        [sys.executable, example], cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, shown, "")


def test_the_guides_code_is_taken_from_the_examples():
    assert "```python\n" not in GUIDE and len(blocks(GUIDE, "excerpt")) >= 4
    for file, text in blocks(GUIDE, "excerpt"):
        rest = (line.strip() for line in (ROOT / file).read_text().splitlines())
        for line in text.splitlines():
            assert line.strip() in rest, f"{file} lacks {line!r}"


def test_every_public_name_is_in_the_reference():
    names = [name for it in (taskgate, langgraph, openai_agents, pydantic_ai) for name in it.__all__]
    for kind in taskgate.Guard, taskgate.Task, taskgate.ApprovalPending:
        names += [name for name in vars(kind) if not name.startswith("_")]
    assert [name for name in names if not re.search(rf"`[\w.@]*\b{name}\b", REFERENCE)] == []
