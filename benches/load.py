"""Calls from wrk, for a bounded time, each under one of many tasks' tokens."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import harness

CONNECTIONS = 32
#: How many calls a token gets before the next takes its place. CONNECTIONS of them are in use at once.
TURNS = 100

SCRIPT = """
local requests, sent = {}, 0
function init()
  local body = os.getenv("BODY")
  for token in io.lines(os.getenv("TOKENS")) do
    local headers = { ["Content-Type"] = "application/json", Authorization = "Bearer " .. token }
    requests[#requests + 1] = wrk.format("POST", nil, headers, body)
  end
end
function request()
  sent = sent + 1
  return requests[(math.floor(sent / (WIDTH * TURNS)) * WIDTH + sent % WIDTH) % #requests + 1]
end
function done(summary, latency)
  local e = summary.errors
  print(string.format('{"calls":%d,"micros":%d,"errors":%d,"p50":%d,"p99":%d}', summary.requests,
    summary.duration, e.connect + e.read + e.write + e.status + e.timeout,
    latency:percentile(50), latency:percentile(99)))
end
""".replace("WIDTH", str(CONNECTIONS)).replace("TURNS", str(TURNS))


@dataclass(frozen=True)
class Result:
    calls: int
    micros: int
    errors: int
    p50: int
    p99: int


@dataclass(frozen=True)
class Load:
    folder: Path
    core: int

    def run(self, url: str, body: str, tokens: Sequence[str], connections: int, seconds: int) -> Result:
        (self.folder / "call.lua").write_text(SCRIPT)
        (self.folder / "tokens").write_text("\n".join(tokens))
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "-s", self.folder / "call.lua", url]
        env = {**os.environ, "BODY": body, "TOKENS": str(self.folder / "tokens")}
        output = subprocess.check_output(harness.pinned(self.core, command), env=env, text=True)
        result = Result(**json.loads(output.splitlines()[-1]))
        if result.errors or not result.calls:
            sys.exit(f"{url} did not answer every call with success: {result}")
        return result
