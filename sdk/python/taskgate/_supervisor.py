"""A small program that runs a private guard, and stops it when the application ends, even by SIGKILL.

Usage: _supervisor.py PARENT_PID FOLDER_TO_DELETE COMMAND...
"""

import os
import select
import shutil
import signal
import subprocess
import sys

# Longer than the guard's default `--grace`.
STOP_SECONDS = 35


def supervise(parent: int, command: list[str]) -> int:
    try:
        guard = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    except OSError as error:
        print(f"cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return 127
    signal.signal(signal.SIGTERM, lambda *_: guard.terminate())
    # Input or its end means stop. A fork of the parent may hold the pipe open, so its id is watched too.
    while guard.poll() is None and os.getppid() == parent:
        if select.select([sys.stdin], [], [], 0.2)[0]:
            break
    guard.terminate()
    try:
        return guard.wait(STOP_SECONDS)
    except subprocess.TimeoutExpired:
        guard.kill()
        return guard.wait()


if __name__ == "__main__":
    parent, folder, *command = sys.argv[1:]
    try:
        sys.exit(supervise(int(parent), command))
    finally:
        if folder:
            shutil.rmtree(folder, ignore_errors=True)
