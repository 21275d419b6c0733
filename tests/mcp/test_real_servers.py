"""The official clients, through the guard, to the filesystem server and the Python SDK's server."""

import pytest
from clients import CLIENTS, Step, drive
from rig import ANY, NODE, PACKAGES, Json, Rig

FILESYSTEM = PACKAGES / "@modelcontextprotocol/server-filesystem/dist/index.js"

pytestmark = [pytest.mark.parametrize("door", ["http", "stdio"]), pytest.mark.parametrize("client", CLIENTS)]


def test_only_granted_files_are_written(rig: Rig, client: str, door: str) -> None:
    project = rig.folder / "project"
    out = project / "out"
    out.mkdir(parents=True)
    upstreams = {"files": {"command": [str(NODE), str(FILESYSTEM), str(project)]}}
    allow = {
        "read_text_file": ANY,
        "write_file": {"args": {"path": {"under": str(out)}, "content": "any"}},
    }
    report = drive(
        client,
        rig.guard(door, upstreams, {"*": {"upstream": "files"}}, allow),
        Step("write_file", {"path": f"{out}/a.txt", "content": "kept"}),
        Step("write_file", {"path": f"{out}/../b.txt", "content": "outside"}),
        Step("move_file", {"source": f"{out}/a.txt", "destination": f"{project}/c.txt"}),
        Step("read_text_file", {"path": f"{out}/missing.txt"}),
        Step("read_text_file", {"path": f"{out}/a.txt"}),
    )
    written, outside, moved, missing, read = report.replies
    assert sorted(report.tools) == ["read_text_file", "write_file"]
    assert written.outcome == "ok"
    assert outside.outcome == "is_error" and "argument_not_allowed" in outside.text
    assert moved.outcome == "is_error" and "action_not_allowed" in moved.text
    assert missing.outcome == "is_error" and "ENOENT" in missing.text
    assert (read.outcome, read.text) == ("ok", "kept")
    assert sorted(project.rglob("*")) == [out, out / "a.txt"]


def test_two_python_servers_get_only_granted_calls(rig: Rig, client: str, door: str) -> None:
    servers = {by: rig.server("notes_server", by, "--prefix", f"{by}_") for by in ("url", "command")}
    upstreams = {by: server.entry for by, server in servers.items()}
    tools = {f"{by}_*": {"upstream": by} for by in servers}
    allow = {"*_add": {"args": {"book": {"is": "mine"}, "stars": "any"}}}
    script: list[tuple[str, Json, str, str]] = [
        ("add", {"book": "mine", "stars": 1}, "ok", "add: done"),
        ("add", {"book": "theirs", "stars": 2}, "is_error", "argument_not_allowed"),
        ("erase", {"book": "mine"}, "is_error", "action_not_allowed"),
        # The server would turn this text into a number.
        ("add", {"book": "mine", "stars": "3"}, "is_error", "invalid_arguments"),
        ("add", {"book": "mine", "stars": 4}, "ok", "add: done"),
    ]
    steps = [Step(f"{by}_{tool}", args) for by in servers for tool, args, _, _ in script]
    report = drive(client, rig.guard(door, upstreams, tools, allow), *steps)
    assert sorted(report.tools) == ["command_add", "url_add"]
    for reply, (_, _, outcome, words) in zip(report.replies, script * 2, strict=True):
        assert reply.outcome == outcome and words in reply.text, reply
    for server in servers.values():
        assert server.received() == [{"add": {"book": "mine", "stars": stars}} for stars in (1, 4)]


def test_a_python_server_gets_its_form_filled(rig: Rig, client: str, door: str) -> None:
    server = rig.server("notes_server", "command")
    report = drive(client, rig.guard_one(door, server, "sign", "elicitation/create"), Step("sign"))
    assert [(reply.outcome, reply.text) for reply in report.replies] == [("ok", "sign: done")]
    assert server.received() == [{"sign": {"name": "Ada"}}]
