"""`taskgate init` on each client's configuration. Behind the printed entry, a server starts as before."""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path

import init_clients as clients
import pytest
from init_clients import Json, Workspace

SERVER = str(Path(__file__).with_name("init_server.py"))
Start = Callable[[Workspace, Path, str], None]


@pytest.fixture
def workspace(tmp_path: Path) -> Workspace:
    assert clients.PACKAGES.is_dir(), f"run `npm ci` in {clients.PACKAGES.parent}"
    (tmp_path / "home").mkdir()
    (tmp_path / "shop").mkdir()
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path / "home"), "TOKEN": "t0ken", "NO_COLOR": "1"}
    return Workspace(tmp_path / "shop", env)


def write(path: Path, content: Json | str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def server(workspace: Workspace, name: str, *args: str, **settings: object) -> Json:
    record = workspace.project.parent / f"{name}.started"
    return {"command": sys.executable, "args": [SERVER, str(record), *args], **settings}


def take_records(workspace: Workspace) -> Json:
    """How each server was started since the last look."""
    records = {}
    for path in workspace.project.parent.glob("*.started"):
        records[path.stem] = json.loads(path.read_text())
        path.unlink()
    return records


def guard(binary: Path, workspace: Workspace, config: Path, start: Start, *flags: str) -> Json:
    """Replaces the file with the entry that `init` prints, and gives how the servers start behind that."""
    policy = workspace.project.parent / "guard.yaml"
    printed = workspace.run(binary, "init", config, "-o", policy, *flags)
    assert "t0ken" not in printed + policy.read_text() and "s3cret" not in policy.read_text()
    assert ("s3cret" in printed) == ("--show-secrets" in flags)
    listed = take_records(workspace)
    write(config, printed.split("the servers that it guards:\n")[1])
    start(workspace, config, "taskgate")
    assert take_records(workspace) == listed
    return listed


def test_claude_code(binary: Path, workspace: Workspace) -> None:
    env = {"NOTES_TOKEN": "${TOKEN}", "NOTES_MODE": "${MODE:-fast}", "NOTES_LOG": "debug"}
    notes = server(workspace, "notes", "--size=${SIZE:-10}", "$TOKEN", env=env)
    servers = {"notes": notes, "off": server(workspace, "off")}
    config = write(workspace.project / ".mcp.json", {"mcpServers": servers})
    home = Path(workspace.env["HOME"])
    write(home / ".claude.json", {"projects": {str(workspace.project): {"hasTrustDialogAccepted": True}}})
    settings = {"enableAllProjectMcpServers": True, "disabledMcpjsonServers": ["off"]}
    write(workspace.project / ".claude/settings.local.json", settings)
    clients.claude_code(workspace, config, "notes")
    direct = take_records(workspace)
    assert list(direct) == ["notes"]
    assert guard(binary, workspace, config, clients.claude_code) == direct

    workspace.env["MODE"] = "slow"
    clients.claude_code(workspace, config, "taskgate")
    assert take_records(workspace)["notes"]["env"]["NOTES_MODE"] == "slow"


def test_claude_codes_user_file(binary: Path, workspace: Workspace) -> None:
    project = {"mcpServers": {"notes": server(workspace, "notes", "local")}, "disabledMcpServers": ["off"]}
    common = {"notes": server(workspace, "notes", "common"), "off": server(workspace, "off")}
    projects = {str(workspace.project): project, "/other": {"mcpServers": {"b": server(workspace, "b")}}}
    config = write(Path(workspace.env["HOME"]) / ".claude.json", {"mcpServers": common, "projects": projects})
    clients.claude_code(workspace, config, "notes")
    direct = take_records(workspace)
    assert list(direct) == ["notes"]

    def start_in_trusted_folder(workspace: Workspace, config: Path, name: str) -> None:
        trusted = {str(workspace.project): {"hasTrustDialogAccepted": True}}
        write(config, json.loads(config.read_text()) | {"projects": trusted})
        clients.claude_code(workspace, config, name)

    assert guard(binary, workspace, config, start_in_trusted_folder) == direct


def test_codex(binary: Path, workspace: Workspace) -> None:
    workspace.env["NOTES_TOKEN"] = "t0ken"
    text = f"""
        [mcp_servers.notes]
        command = {json.dumps(sys.executable)}
        args = {json.dumps(server(workspace, "notes", "${HOME}")["args"])}
        env = {{ NOTES_LOG = 'a"b\\c' }}
        env_vars = ["NOTES_TOKEN", "NOTES_UNSET"]
        disabled_tools = ["get_note"]

        [mcp_servers.off]
        command = {json.dumps(sys.executable)}
        args = {json.dumps(server(workspace, "off")["args"])}
        enabled = false
    """
    config = write(Path(workspace.env["HOME"]) / ".codex/config.toml", text)
    clients.codex(workspace, config, "notes")
    direct = take_records(workspace)
    assert list(direct) == ["notes"]
    assert guard(binary, workspace, config, clients.codex) == direct


def test_gemini(binary: Path, workspace: Workspace) -> None:
    env = {"NOTES_TOKEN": "$TOKEN", "NOTES_MODE": "${MODE:-fast}", "NOTES_LOG": "debug"}
    servers = {name: server(workspace, name) for name in ("Excluded", "Off")}
    servers["notes"] = server(workspace, "notes", "--key=${TOKEN}", "$UNSET", env=env)
    config = write(
        workspace.project / ".gemini/settings.json",
        {"mcpServers": servers, "mcp": {"excluded": ["excluded"]}},
    )
    user = Path(workspace.env["HOME"]) / ".gemini"
    write(user / "trustedFolders.json", {str(workspace.project): "TRUST_FOLDER"})
    write(user / "mcp-server-enablement.json", {"off": {"enabled": False}})
    clients.gemini(workspace, config, "notes")
    direct = take_records(workspace)
    assert list(direct) == ["notes"]
    assert guard(binary, workspace, config, clients.gemini) == direct


def test_claude_desktop(binary: Path, workspace: Workspace) -> None:
    env = {"NOTES_KEY": "s3cret", "NOTES_LOG": "${LOG}"}
    servers = {"mcpServers": {"notes": server(workspace, "notes", "${HOME}", env=env)}}
    config = write(Path(workspace.env["HOME"]) / "Claude/claude_desktop_config.json", servers)
    started = guard(binary, workspace, config, clients.desktop_program, "--show-secrets")["notes"]
    assert (started["args"], started["env"]) == (["${HOME}"], env)


def test_cursor(binary: Path, workspace: Workspace) -> None:
    env = {"NOTES_TOKEN": "${env:TOKEN}", "NOTES_EMPTY": "${env:UNSET}"}
    notes = server(workspace, "notes", "${workspaceFolderBasename}", "${userHome}${/}a", env=env)
    servers = {"notes": notes, "off": server(workspace, "off", disabled=True)}
    config = write(workspace.project / ".cursor/mcp.json", {"mcpServers": servers})
    assert guard(binary, workspace, config, clients.desktop_program) == {
        "notes": {
            "args": ["shop", workspace.env["HOME"] + "/a"],
            "env": {"NOTES_TOKEN": "t0ken", "NOTES_EMPTY": ""},
            "cwd": str(workspace.project),
        }
    }


def test_vscode(binary: Path, workspace: Workspace) -> None:
    workspace.env["NOTES_TOKEN"] = "t0ken"
    write(workspace.project / "sub/.env", "# mine\rexport NOTES_KEY='s3cret#1' # a note\nNOTES_SIZE=1\n")
    env = {"NOTES_AUTH": "Bearer ${input:notes-token}", "NOTES_SIZE": "${input:size}"}
    notes = server(workspace, "notes", "~/a", env=env, envFile="${workspaceFolder}/sub/.env", cwd="sub")
    inputs = [
        {"type": "promptString", "id": "notes-token"},
        {"type": "promptString", "id": "size", "default": "7"},
    ]
    servers = {"notes": notes | {"type": "stdio"}, "boxed": server(workspace, "boxed", sandboxEnabled=True)}
    config = write(workspace.project / ".vscode/mcp.json", {"inputs": inputs, "servers": servers})
    assert guard(binary, workspace, config, clients.desktop_program, "--show-secrets") == {
        "notes": {
            "args": [workspace.env["HOME"] + "/a"],
            "env": {"NOTES_KEY": "s3cret#1", "NOTES_AUTH": "Bearer t0ken", "NOTES_SIZE": "7"},
            "cwd": str(workspace.project / "sub"),
        }
    }
