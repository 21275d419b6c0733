"""The conformance suite's scenarios for an OAuth client that has no settings."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import harness
import pytest
from rig import HERE, NODE, Rig
from test_conformance import SUITE

SCENARIOS = [
    "metadata-default",
    "metadata-var1",
    "metadata-var2",
    "metadata-var3",
    "metadata-issuer-mismatch",
    "resource-mismatch",
    "2025-03-26-oauth-metadata-backcompat",
    "scope-from-www-authenticate",
    "scope-from-scopes-supported",
    "scope-omitted-when-undefined",
    "offline-access-scope",
    "offline-access-not-supported",
    "token-endpoint-auth-basic",
    "token-endpoint-auth-post",
    "token-endpoint-auth-none",
    "iss-supported",
    "iss-not-advertised",
    "iss-supported-missing",
    "iss-wrong-issuer",
    "iss-unexpected",
    "iss-normalized",
]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_login_conforms(rig: Rig, scenario: str) -> None:
    client = shlex.join([sys.executable, str(HERE / "oauth_client.py")])
    env = {
        **os.environ,
        "PYTHONPATH": str(Path(harness.__file__).parent),
        "TASKGATE_BINARY": str(rig.binary),
        "TASKGATE_LOGINS": str(rig.folder),
    }
    command = [str(NODE), str(SUITE), "client", "--command", client, "--scenario", f"auth/{scenario}"]
    done = subprocess.run(command, cwd=rig.folder, env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
