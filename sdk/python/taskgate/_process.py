"""Finds the binary, and runs it as a private guard."""

from __future__ import annotations

import importlib.metadata
import json
import logging
import os
import queue
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ._errors import GuardUnavailable, TaskgateError

log = logging.getLogger("taskgate.guard")

_READY = re.compile(r"ready: agents at (\S+), control at (\S+) ")
_LEVELS = {"ERROR": logging.ERROR, "WARN": logging.WARNING, "INFO": logging.INFO}


def find_binary() -> str:
    """`TASKGATE_BINARY`, or else the wheel's own binary, or else the one on the PATH."""
    if chosen := os.environ.get("TASKGATE_BINARY"):
        return chosen
    with suppress(importlib.metadata.PackageNotFoundError):
        for file in importlib.metadata.files("taskgate") or []:
            if file.name == "taskgate":
                # `pip install --target` moves the binary after it has recorded the path.
                for path in Path(file.locate()), Path(__file__).parent.parent / "bin/taskgate":
                    if path.is_file():
                        return str(path)
    if found := shutil.which("taskgate"):
        return found
    raise GuardUnavailable("the taskgate program is not installed; set TASKGATE_BINARY", code="not_started")


class GuardProcess:
    """A running `taskgate serve`. Its log goes to the logger `taskgate.guard`."""

    def __init__(
        self, policy: Path, data: Path | None, args: Sequence[str], env: Mapping[str, str], timeout: float
    ) -> None:
        command = [
            find_binary(),
            "serve",
            f"--policy={policy}",
            "--log-format=json",
            "--log-level=info",
            *args,
        ]
        self.data = data or Path(tempfile.mkdtemp(prefix="taskgate-"))
        command.append(f"--data={self.data}")
        # A variable that was meant for another guard, such as TASKGATE_SHADOW, must not change this one.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("TASKGATE_")}
        env = {**inherited, "TASKGATE_LISTEN": "127.0.0.1:0", "TASKGATE_CONTROL": "127.0.0.1:0", **env}
        self._owner = os.getpid()
        supervisor = [sys.executable, "-I", "-S", str(Path(__file__).with_name("_supervisor.py"))]
        self._supervisor = subprocess.Popen(
            [*supervisor, str(self._owner), "" if data else str(self.data), *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            env=env,
            # Ctrl-C then reaches only the application, which can still close its tasks.
            start_new_session=True,
        )
        started: queue.SimpleQueue[re.Match[str] | str] = queue.SimpleQueue()
        threading.Thread(target=self._read_log, args=(started,), name="taskgate-log", daemon=True).start()
        try:
            self.agent, self.control = self._await_addresses(started, timeout)
            self.token = (
                env.get("TASKGATE_CONTROL_TOKEN") or (self.data / "control-token").read_text().strip()
            )
        except BaseException:
            self.stop()
            raise

    def _await_addresses(
        self, started: queue.SimpleQueue[re.Match[str] | str], timeout: float
    ) -> tuple[str, str]:
        try:
            ready = started.get(timeout=timeout)
        except queue.Empty:
            raise GuardUnavailable(
                f"the guard was not ready after {timeout:g} s", code="not_started"
            ) from None
        if isinstance(ready, str):
            # The binary's status for bad input, such as a mistake in the policy, is 2.
            kind = TaskgateError if self._supervisor.wait() == 2 else GuardUnavailable
            raise kind(ready.removeprefix("error: ") or "the guard ended as it started", code="not_started")
        return ready[1], ready[2]

    def _read_log(self, started: queue.SimpleQueue[re.Match[str] | str]) -> None:
        """Puts the guard's addresses in the queue, or else what it printed as it failed to start."""
        assert self._supervisor.stderr is not None
        printed: list[str] | None = []
        with self._supervisor.stderr as lines:
            for line in (it.decode(errors="replace").rstrip() for it in lines):
                try:
                    fields = json.loads(line)
                    level, message = fields.pop("level"), fields.pop("message")
                except (ValueError, KeyError, TypeError, AttributeError):
                    if printed is None:
                        log.warning("%s", line)
                    else:
                        printed.append(line)
                    continue
                details = "".join(
                    f" {name}={value!r}" for name, value in fields.items() if name != "timestamp"
                )
                log.log(_LEVELS.get(level, logging.DEBUG), "%s%s", message, details)
                if printed is not None and (ready := _READY.match(message)):
                    printed = None
                    started.put(ready)
        started.put("\n".join(printed or []))

    def stop(self) -> None:
        """Returns once the guard has ended. In a fork of the process that started it, does nothing."""
        stdin = self._supervisor.stdin
        if os.getpid() != self._owner or stdin is None:
            return
        with suppress(BrokenPipeError, ValueError), stdin:
            stdin.write(b"stop")
        self._supervisor.wait()
