"""The built binary and a tool, for every Python check."""

import os
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from approving import Tool, tool_server

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def binary() -> Path:
    """`$TASKGATE_BINARY`, or else what `cargo build` made."""
    path = Path(os.environ.get("TASKGATE_BINARY", ROOT / "target/debug/taskgate")).resolve()
    assert path.is_file(), f"{path} is missing: run `cargo build`"
    return path


@pytest.fixture
def taskgate(binary: Path, tmp_path: Path) -> Callable[..., str]:
    """Runs a command in `tmp_path`, requires its exit status, and gives its standard output."""

    def run(*args: str | Path, status: int = 0) -> str:
        done = subprocess.run([binary, *args], cwd=tmp_path, capture_output=True, text=True, timeout=120)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def tool() -> Iterator[Tool]:
    with tool_server() as running:
        yield running
