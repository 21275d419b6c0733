"""Runs Claude Code, Codex and Gemini CLI as npm installs them, with a new home folder and a dummy key."""

import json
import os
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from scripted_model import Call, Json, Server, serving

MODULES = Path(__file__).resolve().parent / "node_modules"
NAMES = ["claude-code", "codex", "gemini"]
# These keep each agent off the network.
CODEX_SETTINGS = """
model = "gpt-5.5"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
features.apps = false

[model_providers.scripted]
name = "scripted"
env_key = "MODEL_KEY"
wire_api = "responses"
"""
GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False},
}


@dataclass
class Agent:
    """Its own permission prompts are off, so only the hook can stop a call."""

    name: str
    home: Path

    def __post_init__(self) -> None:
        assert MODULES.is_dir(), f"run `npm ci` in {MODULES.parent}"
        for folder in ("project", ".codex", ".gemini"):
            (self.home / folder).mkdir(parents=True)
        (self.home / ".codex/config.toml").write_text(CODEX_SETTINGS)
        (self.home / ".gemini/settings.json").write_text(json.dumps(GEMINI_SETTINGS))

    @property
    def project(self) -> Path:
        return self.home / "project"

    @property
    def environment(self) -> dict[str, str]:
        return {"PATH": os.environ["PATH"], "HOME": str(self.home)}

    def shell(self, command: str) -> Call:
        if self.name == "codex":
            return Call("exec_command", {"cmd": command})
        return Call("Bash" if self.name == "claude-code" else "run_shell_command", {"command": command})

    def read(self, path: str) -> Call:
        if self.name == "codex":
            return self.shell(f"cat {path}")
        name = "Read" if self.name == "claude-code" else "read_file"
        return Call(name, {"file_path": str(self.project / path)})

    def edit(self, path: str, old_line: str, new_line: str) -> Call:
        if self.name == "codex":
            change = f"*** Update File: {path}\n@@\n-{old_line}\n+{new_line}"
            return Call("apply_patch", f"*** Begin Patch\n{change}\n*** End Patch\n")
        arguments = {"file_path": str(self.project / path), "old_string": old_line, "new_string": new_line}
        if self.name == "gemini":
            return Call("replace", {**arguments, "instruction": "Change the line"})
        return Call("Edit", arguments)

    def say(self, prompt: str, script: list[Call], *, resume: bool = False, piped: str = "") -> Server:
        """Runs the agent until its model has made all these calls. Returns the model's server."""
        with serving(script) as model:
            command, variables = self.command(model.url, resume)
            with subprocess.Popen(
                [*command, prompt],
                env=self.environment | variables,
                cwd=self.project,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                start_new_session=True,
            ) as process:
                try:
                    printed, _ = process.communicate(piped, timeout=180)
                finally:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
        assert (process.returncode, model.script) == (0, []), printed
        return model

    def codex_hooks(self) -> list[Json]:
        """Codex's own list of its hooks, as an editor gets it."""
        requests = {"initialize": {"clientInfo": {"name": "test", "version": "1"}}, "hooks/list": {}}
        pipes: Json = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with serving([]) as model:
            address = f'model_providers.scripted.base_url="{model.url}/v1"'
            command = [str(MODULES / ".bin/codex"), "--config", address, "app-server"]
            with subprocess.Popen(command, env=self.environment, cwd=self.project, **pipes) as codex:
                assert codex.stdin and codex.stdout
                for method, params in requests.items():
                    print(json.dumps({"id": method, "method": method, "params": params}), file=codex.stdin)
                    codex.stdin.flush()
                    reply = next(it for it in map(json.loads, codex.stdout) if it.get("id") == method)
                codex.stdin.close()
                codex.stdout.read()
        return list(reply["result"]["data"][0]["hooks"])

    def command(self, url: str, resume: bool) -> tuple[list[str], dict[str, str]]:
        if self.name == "claude-code":
            # The package's own install script would only copy this binary.
            command = [str(next(MODULES.glob("@anthropic-ai/claude-code-*/claude")))]
            command += ["--permission-mode", "default", "--allowedTools", "Bash,Read,Edit,Write"]
            return [*command, *(["--continue"] if resume else []), "--print"], {
                "ANTHROPIC_BASE_URL": url,
                "ANTHROPIC_API_KEY": "dummy",
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
                "DISABLE_AUTOUPDATER": "1",
            }
        if self.name == "codex":
            # A user trusts the hook in `/hooks`, which a run without a terminal does not have.
            command = [str(MODULES / ".bin/codex"), "exec", "--dangerously-bypass-hook-trust"]
            command += ["--skip-git-repo-check", "--sandbox", "danger-full-access"]
            command += ["--config", f'model_providers.scripted.base_url="{url}/v1"']
            return [*command, *(["resume", "--last"] if resume else [])], {"MODEL_KEY": "dummy"}
        command = [str(MODULES / ".bin/gemini"), "--model", "gemini-2.5-pro", "--yolo"]
        return [*command, *(["--resume", "latest"] if resume else []), "--prompt"], {
            "GOOGLE_GEMINI_BASE_URL": url,
            "GEMINI_API_KEY": "dummy",
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        }
