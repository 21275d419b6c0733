"""A rig for each test."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest
from rig import HERE, NODE, Rig


@pytest.fixture
def rig(binary: Path, tmp_path: Path) -> Iterator[Rig]:
    assert NODE.is_file(), f"run `npm ci` in {HERE}"
    with ExitStack() as stack:
        yield Rig(binary, tmp_path, stack)
