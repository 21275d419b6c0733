"""The client that the conformance suite runs with a server's URL. It logs in, and then lists the tools."""

import os
import subprocess
import sys

import harness

binary, url = os.environ["TASKGATE_BINARY"], sys.argv[1]
command = [binary, "login", "--no-browser", url]
with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as login:
    for line in login.stdout or []:
        if line.startswith("  http"):
            harness.DIRECT.open(line.strip(), timeout=30).close()
sys.exit(login.returncode or subprocess.run([binary, "init", "--mcp", url], check=False).returncode)
